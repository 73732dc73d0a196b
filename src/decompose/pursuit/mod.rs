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
mod outcome;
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
mod whole;

pub(crate) use directions::{MAX_DIRECTIONS, OUTLIER_SIGMAS, UNEXPLAINED_LEVEL_RATIO};
pub(crate) use factors::{FULL_WEIGHT_SIGMAS, NEGLIGIBLE_RESIDUAL, RESOLUTION};
#[cfg(feature = "bench")]
pub use informative::informative;
pub use outcome::{Provenance, Pursuit};
pub(crate) use row_fit::RELATIVE_ROUNDING;
pub use row_fit::{RowFit, RowFitState};
pub(crate) use sampling::{
    MAX_RUNS, TARGET_CELLS, UniformSample, drawn_rows, fitting_bytes, initial_bytes, round_rows, row_bytes,
    uniform_sample,
};
use search::SubspaceSearch;
pub(crate) use survey::survey_bytes;
pub use units::Units;
pub use whole::{MAX_WHOLE_CELLS, pursue_whole, whole_bytes};

use crate::decompose::{DecomposeOptions, Sampling};
use crate::table::{MissingCode, Table};
use crate::{Error, Result, Runtime};

/// Finds the subspace of `table`. `codes` are gaps in the rows that it goes on to read.
pub fn pursue(
    table: &Table,
    sample: UniformSample,
    codes: &[MissingCode],
    options: &DecomposeOptions,
    runtime: &Runtime,
) -> Result<Pursuit> {
    let mut search = SubspaceSearch::start(table, sample, codes, options, runtime)?;
    if options.sampling == Sampling::Adaptive {
        search.alternate()?;
    }
    search.finish()
}

/// Refuses a rank that `table` cannot have. It comes before the sample, whose size follows the rank.
pub fn check_rank(table: &Table, options: &DecomposeOptions) -> Result<()> {
    let rows = table.rows();
    let features = table.features().len();
    if let Some(rank) = options.rank.filter(|&rank| rank == 0 || rank > rows.min(features)) {
        return Err(Error::Options(format!(
            "--rank {rank} does not suit {rows} rows of {features} features; give 1 to {}, or leave it out",
            rows.min(features)
        )));
    }
    Ok(())
}
