//! Robust PCA from a few rows and features: Rahmani and Atia's column and row subspace pursuit.
//!
//! [`pursue`] is their Algorithm 1. It reads a uniform sample of rows and finds their common directions.
//! Then, while the rank grows, it streams the informative features of every row, reads the rows that the
//! basis does not explain, and finds the directions that those share. [`RowFit`] fits any row to the
//! basis that results.
//!
//! The table is read in slices only: one pass over a few features for each round in which the rank
//! grew. Memory is a few copies of the sampled rows, whose count does not depend on the table's.

mod convex;
mod directions;
mod factors;
mod informative;
mod rank;
mod robust;
mod row_fit;
mod sampling;
mod search;
mod survey;
mod svd;
#[cfg(test)]
pub(crate) mod testing;
mod units;

pub(crate) use directions::{OUTLIER_SIGMAS, UNEXPLAINED_LEVEL_RATIO};
pub(crate) use factors::{FULL_WEIGHT_SIGMAS, NEGLIGIBLE_RESIDUAL};
#[cfg(feature = "bench")]
pub use informative::informative;
pub(crate) use row_fit::RELATIVE_ROUNDING;
pub use row_fit::{RowFit, RowFitQuality, RowFitState};
pub(crate) use sampling::{min_bytes, uniform_sample_rows};
use search::SubspaceSearch;
pub use units::Units;

use crate::decompose::{DecomposeOptions, Sampling};
use crate::math::Matrix;
use crate::table::Table;
use crate::{Error, Result, Runtime};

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
    /// The root mean square of the sample's coefficients along each direction.
    pub strengths: Vec<f32>,
    /// The error of predicting held-out cells by the common directions, over that by the offset alone.
    pub held_out_error: f32,
    /// The rank after each round.
    pub ranks: Vec<usize>,
    /// The rows behind the basis, rising.
    pub rows: Vec<usize>,
    /// The features that span it, rising.
    pub features: Vec<usize>,
    /// The rows of the uniform sample, in standard units.
    pub uniform_sample: Matrix,
}

/// Finds the subspace of `table`. The uniform sample is from its first `eligible` rows, usually all.
pub fn pursue(
    table: &Table,
    eligible: usize,
    options: &DecomposeOptions,
    runtime: &Runtime,
) -> Result<Pursuit> {
    let rows = table.rows();
    let features = table.features().len();
    if let Some(rank) = options.rank.filter(|&rank| rank == 0 || rank > rows.min(features)) {
        return Err(Error::Options(format!(
            "--rank {rank} does not suit {rows} rows of {features} features; give 1 to {}, or leave it out",
            rows.min(features)
        )));
    }
    let mut search = SubspaceSearch::start(table, eligible, options, runtime)?;
    if options.sampling == Sampling::Adaptive {
        search.alternate()?;
    }
    search.finish()
}
