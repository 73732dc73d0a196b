//! What a pursuit finds.

use serde::{Deserialize, Serialize};

use super::units::Units;
use crate::math::Matrix;

/// The affine subspace that a table's rows lie near, and the slices that it was found from.
#[derive(Debug, Clone)]
pub struct Pursuit {
    /// Standard units, whose origin lies in the subspace.
    pub units: Units,
    /// Orthonormal rows in standard units, strongest first.
    pub basis: Matrix,
    /// The standard deviation of each feature's noise, in standard units. It is infinite for a
    /// feature that the sample observed too seldom to place.
    pub noise: Vec<f32>,
    /// The median residual of a typical row, in standard units.
    pub level: f32,
    pub provenance: Provenance,
    /// The rows of the uniform sample, in standard units.
    pub uniform_sample: Matrix,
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
