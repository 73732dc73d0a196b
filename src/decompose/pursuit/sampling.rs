//! The uniform sample that the search starts from, and the memory that sampled rows take.

use super::directions::MAX_DIRECTIONS;
use super::row_fit::RowFit;
use crate::math::Random;

/// The most runs of consecutive rows in the uniform sample. In a columnar file each costs a page of every
/// column, however short it is.
const MAX_RUNS: usize = 128;

/// Cells in the uniform sample, within the limits below. Noise in the basis falls as rank over rows.
const TARGET_CELLS: usize = 300_000;

/// The fewest rows in the uniform sample, unless they are very wide.
const MIN_ROWS: usize = 384;

/// The most rows in the uniform sample, unless a given rank needs more.
const MAX_ROWS: usize = 4096;

/// Where `MIN_ROWS` would hold more cells than this, fewer rows are drawn.
const MAX_CELLS: usize = 16 << 20;

/// The fewest rows however wide they are: enough to outvote the foreground of a video.
const MIN_WIDE_ROWS: usize = 48;

/// Rows and features for each direction, so that a few corrupted cells are outvoted.
pub const SAMPLES_PER_DIRECTION: usize = 4;

/// Unexplained rows read in a round, at a low rank. Each is a separate read.
pub const BATCH_ROWS: usize = 160;

/// The most features that principal component pursuit looks at; the basis is extended to the rest.
pub const CORE_FEATURES: usize = 2048;

/// The rank that memory is set aside for in the features outside the core.
const RESERVED_RANK: usize = 16;

/// A run of rows at a random place in each of [`MAX_RUNS`] equal strata of the table, or all of a small one.
pub fn uniform_sample(rows: usize, features: usize, rank: usize, random: &mut Random) -> Vec<usize> {
    let count =
        (TARGET_CELLS / features).clamp(MIN_ROWS, MAX_ROWS).min((MAX_CELLS / features).max(MIN_WIDE_ROWS));
    let count = count.max((SAMPLES_PER_DIRECTION + 1) * rank);
    let runs = count.min(MAX_RUNS);
    let run_rows = count.div_ceil(MAX_RUNS);
    if 2 * rows <= 3 * runs * run_rows {
        return (0..rows).collect();
    }
    let run_in = |stratum: usize| {
        let start = stratum * rows / runs;
        let end = (stratum + 1) * rows / runs;
        let first = start + random.below(end - start - run_rows + 1);
        first..first + run_rows
    };
    (0..runs).flat_map(run_in).collect()
}

/// The count of rows in a long table's uniform sample.
pub(crate) fn uniform_sample_rows(features: usize, rank: usize) -> usize {
    uniform_sample(u32::MAX as usize, features, rank, &mut Random::new(0, "")).len()
}

/// The memory that [`pursue`](super::pursue) takes beside the table's, for the uniform sample and one round
/// at a low rank.
pub(crate) fn min_bytes(rows: usize, features: usize) -> usize {
    let drawn = uniform_sample(rows, features, 0, &mut Random::new(0, "")).len();
    let later = (rows - drawn).min(BATCH_ROWS.min(drawn));
    initial_bytes(drawn, features, None)
        + later * row_bytes(features)
        + RowFit::bytes(RESERVED_RANK, features.max(drawn))
}

/// The bytes of a first sample, and of the bases that are found from it.
pub fn initial_bytes(rows: usize, features: usize, rank: Option<usize>) -> usize {
    /// Bytes for each cell of a basis: its loadings, their `f64` copies, and two layouts for fitting.
    const BASIS_CELL_BYTES: usize = 32;
    let directions = rank.unwrap_or(MAX_DIRECTIONS).min(rows.min(features) / 2 + 1);
    let bases = directions * (rows + features.min(CORE_FEATURES))
        + rank.unwrap_or(RESERVED_RANK).min(rows) * features;
    row_bytes(features) * rows + BASIS_CELL_BYTES * bases
}

/// A sampled row as it is read in `f64` and kept in `f32`, and the five copies of its core.
pub fn row_bytes(features: usize) -> usize {
    12 * features + 20 * features.min(CORE_FEATURES)
}
