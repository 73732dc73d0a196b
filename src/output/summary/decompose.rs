//! What a summary says of a decomposition. What 0.1.0 did not write is `None` or empty in its summaries.

use serde::{Deserialize, Serialize};

use super::{Applied, figure, figures};

/// The low rank and the corruptions of a table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DecomposeFindings {
    /// The count of directions beside the offset.
    pub rank: usize,
    /// Cells that are wrong. `sample` estimates this from its sample.
    pub corrupted_cells: u64,
    /// From `decompose` and `apply`: what a pass over every row tells.
    #[serde(flatten)]
    pub decomposed: Option<DecomposedRows>,
    /// How much of the table is bad.
    pub shares: CellShares,
    /// Whether a row is judged and filled by its neighbours too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uses_order: Option<bool>,
    /// One for each feature.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub feature_details: Vec<FeatureDetails>,
    /// From `apply`: the names of the features that are broken, stuck, empty or shifted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drifted_features: Option<Vec<String>>,
    /// From `decompose` and `sample`: how the model was found.
    #[serde(flatten)]
    pub slices: Option<Slices>,
    /// From `apply`: the model, and its shares.
    #[serde(flatten)]
    pub applied: Option<Applied<CellShares>>,
}

/// What one feature is like.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FeatureDetails {
    /// Its name.
    pub name: String,
    /// The share of its variance that the other cells predict; `None` if it has none, or that is not known.
    pub predictability: Option<f32>,
    /// The root mean square error of that prediction, in the input's units; `None` if it is not modelled.
    pub noise: Option<f64>,
    /// The share of its observed cells that are wrong.
    pub listed: f32,
    /// The share of its cells that are missing.
    pub missing: f32,
    /// The values that stand for no reading in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub codes: Vec<f64>,
    /// From `apply`: `broken`, `stuck`, `empty` or `shifted`, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<String>,
}

/// Counts over every row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DecomposedRows {
    /// Cells that are null, NaN or a code for no reading.
    pub missing_cells: u64,
    /// Rows in which most cells are far from the fit.
    pub unexplained_rows: usize,
    /// Rows whose score is past what sound rows reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anomalous_rows: Option<usize>,
    /// Rows with too little observed to fit.
    pub unfitted_rows: usize,
    /// The worst rows, worst first.
    pub highest_scores: Vec<RowScore>,
    /// The worst features, worst first.
    pub most_corrupted_features: Vec<FeatureCount>,
}

/// A row and its score.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RowScore {
    /// Its number, from 0.
    pub row: usize,
    /// Its distance from the model's centre, in deviations for each cell.
    #[serde(deserialize_with = "figure")]
    pub score: f64,
}

/// A feature and its corrupted cells.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FeatureCount {
    /// Its place among the features.
    pub feature: usize,
    /// Its name.
    pub name: String,
    /// Its count of corrupted cells.
    pub corrupted: u64,
}

/// How much of a table is bad.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CellShares {
    /// The share of observed cells that are wrong.
    pub corrupted_cells: f64,
    /// The share of cells that are missing.
    pub missing_cells: f64,
    /// The share of rows in which most cells are far from the fit.
    pub unexplained_rows: f64,
    /// The share of rows whose score is past what sound rows reach, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anomalous_rows: Option<f64>,
}

/// The slices that a model was found from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Slices {
    /// The rows behind the basis, rising.
    pub sampled_rows: Vec<usize>,
    /// The features that span it, rising.
    pub sampled_features: Vec<usize>,
    /// Rounds of sampling, the uniform one included.
    pub rounds: usize,
    /// The rank after each.
    pub rank_by_round: Vec<usize>,
    /// The typical coefficient along each direction.
    #[serde(deserialize_with = "figures")]
    pub strengths: Vec<f64>,
    /// The error of predicting a cell from the rest of its row, over that of its feature's centre.
    #[serde(deserialize_with = "figure")]
    pub held_out_error: f64,
}
