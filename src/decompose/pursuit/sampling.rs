//! The uniform sample that the search starts from, and the memory that sampled rows take.

use super::directions::MAX_DIRECTIONS;
use super::factors::band_bytes;
use super::row_fit::RowFit;
use crate::Result;
use crate::decompose::DecomposeOptions;
use crate::math::{Matrix, Random};
use crate::runtime::Stage;
use crate::table::{Table, View};

/// The most runs of consecutive rows in the uniform sample. In a columnar file each costs a page of every
/// column, however short it is.
pub const MAX_RUNS: usize = 128;

/// Cells in the uniform sample, within the limits below. Noise in the basis falls as rank over rows.
pub const TARGET_CELLS: usize = 300_000;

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
const BATCH_ROWS: usize = 160;

/// Sets of informative rows or features that are chosen at once. Each spans the basis.
pub const INFORMATIVE_SETS: usize = 3;

/// The most features that principal component pursuit looks at; the basis is extended to the rest.
pub const CORE_FEATURES: usize = 2048;

/// The rank that memory is set aside for in the features outside the core.
const RESERVED_RANK: usize = 16;

/// The rows that a pursuit starts from.
pub struct UniformSample {
    /// Their numbers in the table, rising.
    pub rows: Vec<usize>,
    /// In the input's units.
    pub cells: Matrix<f64>,
    /// The stream that chose them, which the pursuit goes on with.
    pub random: Random,
}

impl UniformSample {
    pub fn draw(table: &Table, options: &DecomposeOptions, stage: &Stage) -> Result<Self> {
        let width = table.features().len();
        let mut random = Random::new(options.seed, "pursuit");
        let rows = uniform_sample(table.rows(), width, options.rank.unwrap_or(0), &mut random);
        let _memory = stage.runtime().reserve(row_bytes(width) * rows.len(), "the sampled rows")?;
        let cells = table.read::<f64>(stage, &rows, View::default())?;
        Ok(Self { rows, cells, random })
    }

    /// Leaves out the copies of a row beyond a few. The rows of an idle plant would else be the median of
    /// everything, and its noise would be zero.
    pub(super) fn thin(&mut self) {
        let most = max_copies(self.rows.len());
        let keys = self.cells.hashed_rows();
        let mut kept = Vec::from_iter(
            keys.chunk_by(|a, b| a.0 == b.0).flat_map(|copies| copies.iter().take(most).map(|&(_, i)| i)),
        );
        kept.sort_unstable();
        if kept.len() < self.rows.len() {
            self.rows = kept.iter().map(|&i| self.rows[i]).collect();
            self.cells = self.cells.select_rows(kept);
        }
    }
}

/// The copies of one row that are pursued among that many rows: enough for a direction, and few of the whole.
pub(super) fn max_copies(rows: usize) -> usize {
    (rows / 20).max(8)
}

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

/// The count of rows in the uniform sample of `table`.
pub fn drawn_rows(table: &Table, rank: Option<usize>) -> usize {
    uniform_sample(table.rows(), table.features().len(), rank.unwrap_or(0), &mut Random::new(0, "")).len()
}

/// The most unexplained rows that a round adds to a sample of that many `rows`.
pub fn batch_rows(rows: usize, rank: usize) -> usize {
    BATCH_ROWS.max(SAMPLES_PER_DIRECTION * rank).min(rows)
}

/// The same, with the informative ones.
pub fn round_rows(rows: usize, rank: usize) -> usize {
    batch_rows(rows, rank) + INFORMATIVE_SETS * rank
}

/// What a worker holds while a sample of that shape is fitted.
pub fn fitting_bytes(rows: usize, features: usize, rank: usize) -> usize {
    RowFit::bytes(rank, features.max(rows)).max(band_bytes(rows, rank))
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
