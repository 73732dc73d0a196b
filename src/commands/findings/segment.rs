//! What the summary says of a segmentation.

use super::Origin;
use crate::math::dense;
use crate::math::vector::argmax;
use crate::output::summary::{
    Cluster, ComparedBy, FeatureWeight, Findings, Graph, LabelledBy, Numbers, RowShares, SegmentFindings,
    SegmentFit,
};
use crate::segment::fit::GraphSize;
use crate::segment::label::{Census, ClusterShares};
use crate::segment::numbering::Lineage;
use crate::segment::prepare::Geometry;
use crate::segment::select::Structure;
use crate::segment::{SegmentModel, Segmentation};

/// Weightiest features named for each cluster.
const NAMED_FEATURES: usize = 5;

/// Singular values listed beyond the rank, so that a gap shows.
const VALUES_BEYOND_RANK: usize = 32;

impl From<&Segmentation> for SegmentFindings {
    fn from(found: &Segmentation) -> Self {
        let geometry = found.settings.sample.geometry;
        // The constant that positions get takes the first direction, which says nothing of the table.
        let rank = found.settings.embedding.rank() - geometry.constants();
        let singular_values = found.singular_values.iter().copied().skip(geometry.constants());
        let GraphSize { nodes, edges, tables, recall } = found.graph;
        let Lineage { kept, new, retired } = found.lineage.clone();
        let (labelled_by, rare_subspaces) = match found.structure {
            Structure::Subspaces { rare, .. } => (LabelledBy::Subspaces, rare),
            Structure::Graph { .. } => (LabelledBy::Graph, 0),
        };
        let fit = SegmentFit {
            clusters_estimated: found.count_estimated,
            clarity: found.structure.clarity(),
            subspaces: found.structure.subspaces(),
            rare_subspaces,
            labelled_by,
            preparation: found.model.classifier.preparation.changes().into_iter().map(String::from).collect(),
            compared_by: Some(geometry.into()),
            whitened: found.settings.whitened,
            graph: Graph { nodes, edges, tables, recall },
            numbers: Numbers { kept, new, retired },
            singular_values: singular_values.take(rank + VALUES_BEYOND_RANK).collect(),
        };
        Self { rank, fit: Some(fit), ..of_census(&found.model, &found.census, found.outliers) }
    }
}

/// Of a pass with an earlier model.
pub fn applied(
    model: &SegmentModel,
    origin: Origin,
    census: &Census,
    outliers: usize,
    shares: ClusterShares,
) -> Findings {
    Findings::Segment(Box::new(SegmentFindings {
        shares: Some(shares.into()),
        applied: Some(origin.applied("segment", model.baseline.clone().into())),
        ..of_census(model, census, outliers)
    }))
}

fn of_census(model: &SegmentModel, census: &Census, outliers: usize) -> SegmentFindings {
    let sizes = census.sizes(&model.classifier.clusters);
    let leaves = model.classifier.tree.groups(model.level());
    SegmentFindings {
        rank: model.classifier.basis.rows() - model.classifier.preparation.geometry.constants(),
        levels: Some(model.levels()),
        level: Some(model.level()),
        clusters: sizes.len(),
        outliers,
        unassigned: census.unassigned,
        missing_cells: census.missing_cells,
        cluster_details: sizes
            .into_iter()
            .map(|(cluster, size)| describe(cluster, size, &leaves[&cluster], model, census))
            .collect(),
        fit: None,
        shares: None,
        applied: None,
    }
}

fn describe(cluster: i32, size: u64, leaves: &[usize], model: &SegmentModel, census: &Census) -> Cluster {
    let components = &model.classifier.components;
    let places: Vec<usize> = model.classifier.components_of(cluster).collect();
    let largest = places[argmax(places.iter().map(|&place| components[place].size))];
    Cluster {
        cluster,
        size,
        dimension: components[largest].dimension(),
        median_residual: (size > 0).then(|| census.residuals_of(places.iter().copied()).median().into()),
        outlier_threshold: model.thresholds[largest].into(),
        features: weightiest(model, &places),
        typical_rows: census.typical_rows(leaves),
    }
}

/// The features that hold most of the variance of the components at `places`.
fn weightiest(model: &SegmentModel, places: &[usize]) -> Vec<FeatureWeight> {
    let mut weights = vec![0.0; model.features().len()];
    for component in places.iter().map(|&place| &model.classifier.components[place]) {
        let axes = dense::product(&component.basis, &model.classifier.basis);
        for (axis, variance) in axes.iter_rows().zip(&component.variances) {
            for (weight, cell) in weights.iter_mut().zip(axis) {
                *weight += component.size * variance * cell * cell;
            }
        }
    }
    let total: f32 = weights.iter().sum();
    let mut order: Vec<usize> = (0..weights.len()).collect();
    order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    let weigh = |feature: usize| FeatureWeight {
        feature,
        name: model.features().name(feature),
        weight: (weights[feature] / total).into(),
    };
    order.into_iter().take(NAMED_FEATURES).map(weigh).collect()
}

impl From<Geometry> for ComparedBy {
    fn from(geometry: Geometry) -> Self {
        match geometry {
            Geometry::Directions => Self::Directions,
            Geometry::Positions => Self::Positions,
        }
    }
}

impl From<ClusterShares> for RowShares {
    fn from(
        ClusterShares { outliers, unassigned, missing, median_residual, clusters }: ClusterShares,
    ) -> Self {
        Self { outliers, unassigned, missing, median_residual, clusters }
    }
}
