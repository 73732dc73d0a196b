//! What the summary says of a segmentation.

use serde::Serialize;

use crate::math::dense;
use crate::segment::Segmentation;
use crate::segment::fit::GraphFigures;
use crate::segment::label::census::{Census, TYPICAL};
use crate::segment::model::{Part, SegmentModel};
use crate::segment::numbering::Lineage;

/// Weightiest features named for each cluster.
const WEIGHTIEST: usize = 5;

/// Singular values listed beyond the rank, so that a gap shows.
const BEYOND_RANK: usize = 32;

#[derive(Debug, Serialize)]
pub struct Findings {
    pub rank: usize,
    pub clusters: usize,
    pub clusters_estimated: bool,
    /// How clear the count is, from 0 to 1, where the rows decided or confirmed it.
    pub clarity: Option<f64>,
    /// The count of true subspaces, if the rows lie in such.
    pub subspaces: Option<usize>,
    pub outliers: usize,
    pub unassigned: usize,
    pub missing_cells: u64,
    pub labelled_by: &'static str,
    pub rare_subspaces: usize,
    pub preparation: Vec<&'static str>,
    pub whitened: Option<usize>,
    pub graph: GraphFigures,
    pub numbers: Lineage,
    pub cluster_details: Vec<Cluster>,
    pub singular_values: Vec<f64>,
}

#[derive(Debug, Serialize)]
pub struct Cluster {
    pub cluster: i32,
    pub size: u64,
    /// Of its largest part.
    pub dimension: usize,
    pub median_residual: Option<f32>,
    /// Of its largest part.
    pub outlier_threshold: f32,
    pub features: Vec<Weight>,
    pub typical_rows: Vec<usize>,
}

/// A feature's share of a cluster's squared length.
#[derive(Debug, Serialize)]
pub struct Weight {
    pub feature: usize,
    pub name: String,
    pub weight: f32,
}

pub fn findings(found: &Segmentation) -> Findings {
    let Segmentation { model, survey, labelled, .. } = found;
    let rank = survey.settings.embedding.rank();
    let cluster_details = clusters(model, &labelled.census);
    Findings {
        rank,
        clusters: cluster_details.len(),
        clusters_estimated: found.estimated,
        subspaces: labelled.subspaces,
        clarity: labelled.clarity,
        outliers: found.outliers,
        unassigned: labelled.census.unassigned,
        missing_cells: labelled.census.missing_cells,
        labelled_by: if labelled.refitted { "subspaces" } else { "graph" },
        rare_subspaces: labelled.rare,
        preparation: model.preparation.changes(),
        whitened: survey.settings.whitened,
        graph: found.graph.clone(),
        numbers: found.lineage.clone(),
        cluster_details,
        singular_values: survey.spectrum.values.iter().copied().take(rank + BEYOND_RANK).collect(),
    }
}

impl Segmentation {
    /// What `summary.json` would say of the clusters.
    pub fn findings(&self) -> serde_json::Value {
        serde_json::json!(findings(self))
    }
}

/// Each cluster, by rising number.
pub fn clusters(model: &SegmentModel, census: &Census) -> Vec<Cluster> {
    let describe = |(cluster, size)| {
        let own = |part: &usize| model.parts[*part].cluster == cluster;
        let parts: Vec<&Part> = (0..model.parts.len()).filter(own).map(|part| &model.parts[part]).collect();
        let largest = parts[crate::math::vector::argmax(parts.iter().map(|part| part.component.size))];
        let mut typical: Vec<_> =
            (0..model.parts.len()).filter(own).flat_map(|part| &census.parts[part].typical).collect();
        typical.sort_by(|a, b| a.0.total_cmp(&b.0));
        Cluster {
            cluster,
            size,
            dimension: largest.component.dimension(),
            median_residual: (size > 0).then(|| census.residuals(|part| own(&part)).median()),
            outlier_threshold: largest.threshold,
            features: weightiest(model, &parts),
            typical_rows: typical.iter().take(TYPICAL).map(|typical| typical.1).collect(),
        }
    };
    census.sizes(model).into_iter().map(describe).collect()
}

fn weightiest(model: &SegmentModel, parts: &[&Part]) -> Vec<Weight> {
    let mut weights = vec![0.0; model.features.len()];
    for Part { component, .. } in parts {
        for (axis, variance) in
            dense::product(&component.basis, &model.basis).iter_rows().zip(&component.variances)
        {
            weights
                .iter_mut()
                .zip(axis)
                .for_each(|(weight, cell)| *weight += component.size * variance * cell * cell);
        }
    }
    let total: f32 = weights.iter().sum();
    let mut order: Vec<usize> = (0..weights.len()).collect();
    order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    let weight =
        |feature| Weight { feature, name: model.features.name(feature), weight: weights[feature] / total };
    order.into_iter().take(WEIGHTIEST).map(weight).collect()
}
