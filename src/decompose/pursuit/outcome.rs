//! What a pursuit finds.

use serde::{Deserialize, Serialize};

use crate::decompose::low_rank::LowRank;
use crate::math::Matrix;

/// The affine subspace that a table's rows lie near, and the slices that it was found from.
#[derive(Debug, Clone)]
pub struct Pursuit {
    pub low_rank: LowRank,
    pub provenance: Provenance,
    /// The rows that later rounds found more directions in, as they are fitted, in standard units.
    pub rare: Matrix,
}

/// How a model was found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The rows behind the basis, rising.
    pub sampled_rows: Vec<usize>,
    /// The features that span it, rising.
    pub sampled_features: Vec<usize>,
    /// The rank after each round of sampling, the uniform one included.
    pub rank_by_round: Vec<usize>,
    /// The root mean square of the coefficients along each direction, in the uniform sample.
    pub strengths: Vec<f32>,
    /// The error of predicting held-out cells by the common directions, over that by the offset alone.
    pub held_out_error: f32,
}
