//! The choices that a decomposition depends on.

use serde::{Deserialize, Serialize};

/// How rows and features are chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sampling {
    /// In rounds, by what the basis so far does not explain.
    #[default]
    Adaptive,
    /// In one uniform sample, which misses rare directions.
    Uniform,
}

/// The options of [`decompose`](crate::decompose()) and [`sample`](crate::sample).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DecomposeOptions {
    /// The count of directions beside the offset; estimated if `None`.
    pub rank: Option<usize>,
    /// How rows and features are chosen.
    pub sampling: Sampling,
    /// The seed of every random choice.
    pub seed: u64,
}
