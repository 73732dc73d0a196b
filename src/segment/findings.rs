//! What the summary says of a segmentation.

use super::fit::GraphSize;
use super::label::{Census, ClusterShares, Drift, Tally};
use super::prepare::{Geometry, Survey};
use super::previous::Lineage;
use super::select::Structure;
use super::{SegmentModel, SegmentOptions};
use crate::Runtime;
use crate::math::dense;
use crate::math::vector::argmax;
use crate::output::summary::{
    Cluster, ComparedBy, FeatureWeight, Graph, LabelledBy, Numbers, RowShares, SegmentFindings, SegmentFit,
};

/// Weightiest features named for each cluster.
const NAMED_FEATURES: usize = 5;

/// Singular values listed beyond the rank, so that a gap shows.
const VALUES_BEYOND_RANK: usize = 32;

/// How a model came about.
pub struct Fit<'a> {
    pub options: &'a SegmentOptions,
    pub survey: &'a Survey,
    pub graph: GraphSize,
}

/// Of the fit that made `model`. `tally` has its rows.
pub fn fitted(
    model: &SegmentModel,
    tally: &Tally,
    Fit { options, survey, graph }: Fit,
    structure: Structure,
    lineage: Lineage,
) -> SegmentFindings {
    let geometry = survey.preparation.geometry;
    // The constant that positions get takes the first direction, which says nothing of the table.
    let rank = survey.settings.embedding.rank() - geometry.constants();
    let singular_values = survey.spectrum.values.iter().copied().skip(geometry.constants());
    let GraphSize { nodes, edges, tables, recall } = graph;
    let Lineage { kept, returned, new, retired, matches } = lineage;
    let (labelled_by, rare_subspaces) = match structure {
        Structure::Subspaces { rare, .. } => (LabelledBy::Subspaces, rare),
        Structure::Graph { .. } => (LabelledBy::Graph, 0),
    };
    let fit = SegmentFit {
        clusters_estimated: options.clusters.is_none(),
        clarity: structure.clarity(),
        subspaces: structure.subspaces(),
        rare_subspaces,
        labelled_by,
        preparation: survey.preparation.changes().into_iter().map(String::from).collect(),
        compared_by: Some(geometry.into()),
        whitened: survey.settings.whitened,
        graph: Graph { nodes, edges, tables, recall },
        numbers: Numbers { kept, returned: Some(returned), new, retired },
        singular_values: singular_values.take(rank + VALUES_BEYOND_RANK).collect(),
    };
    let mut findings = SegmentFindings { rank, fit: Some(fit), ..of_tally(model, tally) };
    findings
        .cluster_details
        .iter_mut()
        .for_each(|cluster| cluster.overlap = matches.get(&cluster.cluster).copied());
    findings
}

/// Of other rows, beside the baseline of `model`. It warns if they have drifted.
pub fn compared(model: &SegmentModel, tally: &Tally, runtime: &Runtime) -> SegmentFindings {
    let (shares, Drift { grown, shrunk, .. }) = model.compare(tally, runtime);
    SegmentFindings {
        shares: Some(shares.into()),
        grown: Some(grown),
        shrunk: Some(shrunk),
        ..of_tally(model, tally)
    }
}

fn of_tally(model: &SegmentModel, tally: &Tally) -> SegmentFindings {
    let census = &tally.census;
    let sizes = census.sizes(&model.classifier.clusters);
    let leaves = model.classifier.tree.groups(model.level());
    SegmentFindings {
        rank: model.classifier.basis.rows() - model.classifier.preparation.geometry.constants(),
        levels: Some(model.levels()),
        level: Some(model.level()),
        clusters: sizes.len(),
        outliers: tally.misfits.outlier_count(),
        unassigned: census.unassigned,
        missing_cells: census.missing_cells,
        cluster_details: sizes
            .into_iter()
            .map(|(cluster, size)| details(cluster, size, &leaves[&cluster], model, census))
            .collect(),
        fit: None,
        shares: None,
        grown: None,
        shrunk: None,
        applied: None,
    }
}

fn details(cluster: i32, size: u64, leaves: &[usize], model: &SegmentModel, census: &Census) -> Cluster {
    let components = &model.classifier.components;
    let places: Vec<usize> = model.classifier.components_of(cluster).collect();
    let largest = places[argmax(places.iter().map(|&place| components[place].size))];
    Cluster {
        cluster,
        size,
        overlap: None,
        dimension: components[largest].dimension(),
        median_residual: (size > 0).then(|| census.residuals_of(places.iter().copied()).median().into()),
        outlier_threshold: model.thresholds.outlier[largest].into(),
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
        ClusterShares { rows, outliers, loose, unassigned, missing, median_residual, clusters, .. }: ClusterShares,
    ) -> Self {
        Self { rows: Some(rows), outliers, loose, unassigned, missing, median_residual, clusters }
    }
}
