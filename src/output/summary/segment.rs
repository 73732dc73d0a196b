//! What a summary says of clusters.

use serde::{Deserialize, Serialize};

use super::{Applied, figure, figures};

/// The clusters of a table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SegmentFindings {
    /// The count of directions along which rows are compared.
    pub rank: usize,
    /// The count of clusters.
    pub clusters: usize,
    /// The count of groups at each level of the tree, coarsest first. A summary of 0.1 has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub levels: Option<Vec<usize>>,
    /// Which of those levels the clusters are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<usize>,
    /// Rows that fit no cluster.
    pub outliers: usize,
    /// Rows without a cluster: they are zeros, or too little of them is observed.
    pub unassigned: usize,
    /// Cells that are null or NaN.
    pub missing_cells: u64,
    /// Each cluster, by rising number.
    pub cluster_details: Vec<Cluster>,
    /// From `segment`: how the clusters were found.
    #[serde(flatten)]
    pub fit: Option<SegmentFit>,
    /// From `apply`: this table's shares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shares: Option<RowShares>,
    /// From `apply`: the clusters whose share has risen by half or more, past chance; the largest change first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grown: Option<Vec<i32>>,
    /// Those whose share has fallen as far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shrunk: Option<Vec<i32>>,
    /// From `apply`: the model, and its shares.
    #[serde(flatten)]
    pub applied: Option<Applied<RowShares>>,
}

/// How the clusters were found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SegmentFit {
    /// Whether the rows decided the count.
    pub clusters_estimated: bool,
    /// How clear the count is, from 0 to 1, where the rows decided or confirmed it.
    pub clarity: Option<f64>,
    /// The count of true subspaces, if the rows lie in such.
    pub subspaces: Option<usize>,
    /// How many of those were found among the worst fitted rows.
    pub rare_subspaces: usize,
    /// What gave the rows their clusters.
    pub labelled_by: LabelledBy,
    /// Any of `repaired`, `rescaled` and `recentred`.
    pub preparation: Vec<String>,
    /// What makes two rows alike. A summary of 0.1, which compared only directions, does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compared_by: Option<ComparedBy>,
    /// The count of directions brought to one size, if any were.
    pub whitened: Option<usize>,
    /// The neighbour graph that was cut.
    pub graph: Graph,
    /// What became of the clusters' numbers.
    pub numbers: Numbers,
    /// Of the prepared rows, largest first.
    #[serde(deserialize_with = "figures")]
    pub singular_values: Vec<f64>,
}

/// What makes two rows alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ComparedBy {
    /// They lie along one line, whatever their sign and size.
    Directions,
    /// They lie near each other.
    Positions,
}

/// What gave the rows their clusters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LabelledBy {
    /// Each row took its likeliest subspace.
    Subspaces,
    /// The clusters are groups of the graph.
    Graph,
}

/// The size and quality of a neighbour graph.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Graph {
    /// One for each distinct row.
    pub nodes: usize,
    /// Pairs of neighbours.
    pub edges: usize,
    /// The hash tables that were searched.
    pub tables: usize,
    /// The share of the true nearest neighbours that it has, on a sample of rows.
    #[serde(deserialize_with = "figure")]
    pub recall: f64,
}

/// Cluster numbers, beside those of an earlier result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Numbers {
    /// In both.
    pub kept: Vec<i32>,
    /// Retired by a fit before that, and there again. A summary of 0.1 does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returned: Option<Vec<i32>>,
    /// Only in this one.
    pub new: Vec<i32>,
    /// Only in the earlier one.
    pub retired: Vec<i32>,
}

/// One cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cluster {
    /// Its number.
    pub cluster: i32,
    /// Its count of rows.
    pub size: u64,
    /// If it has an earlier cluster's number: of the rows that either model gives it, the share that both do.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub overlap: Option<f64>,
    /// That of its largest subspace.
    pub dimension: usize,
    /// Of its rows, if it has any.
    pub median_residual: Option<f64>,
    /// The residual above which a row of its largest subspace is an outlier.
    pub outlier_threshold: f64,
    /// The features that hold most of its length.
    pub features: Vec<FeatureWeight>,
    /// Rows of least residual, spread over its subgroups.
    pub typical_rows: Vec<usize>,
}

/// A feature's part in a cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FeatureWeight {
    /// Its place among the features.
    pub feature: usize,
    /// Its name.
    pub name: String,
    /// Its share of the cluster's squared length.
    #[serde(deserialize_with = "figure")]
    pub weight: f64,
}

/// The figures by which one table's labels are compared with another's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RowShares {
    /// The count of rows behind them. A summary of 0.1 does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<usize>,
    /// The share of assigned rows that are outliers.
    pub outliers: f64,
    /// The share of them that fit worse than most of their cluster's did. A model of 0.1 has no baseline for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loose: Option<f64>,
    /// The share of rows without a cluster.
    pub unassigned: f64,
    /// The share of cells that are missing.
    pub missing: f64,
    /// Of the assigned rows.
    pub median_residual: f64,
    /// Each cluster's number and its share of the rows that are not outliers.
    pub clusters: Vec<(i32, f64)>,
}
