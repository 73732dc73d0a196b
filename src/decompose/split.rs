//! What comes out of cleaning a block of rows.

use crate::math::Matrix;

/// Which of the outputs that are as large as the input are wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parts {
    /// The table with its gaps filled and its wrong cells repaired.
    pub clean: bool,
    /// The low-rank part of every cell.
    pub low_rank: bool,
}

impl Parts {
    /// Both.
    pub const ALL: Self = Self { clean: true, low_rank: true };
    /// Neither: only the wrong cells and the scores.
    pub const NONE: Self = Self { clean: false, low_rank: false };
}

impl From<bool> for Parts {
    /// From whether the low-rank part is wanted beside the clean table.
    fn from(low_rank: bool) -> Self {
        Self { clean: true, low_rank }
    }
}

/// A block of rows, cleaned. Values are in the input's units.
#[derive(Debug, Clone, Default)]
pub struct Split<T> {
    /// The rows with their gaps filled and their wrong cells repaired, if they were asked for. A gap that
    /// could not be filled is NaN.
    pub clean: Matrix<T>,
    /// The places in `clean` of the cells that are not the input's, rising.
    pub replaced: Vec<u32>,
    /// The low-rank rows, if they were asked for. A row that could not be fitted is as it was read.
    pub low_rank: Matrix<T>,
    /// The wrong cells, in the order of rows and features.
    pub sparse: SparseCells<T>,
    /// Each row's coordinates in the basis; NaN where too little is observed.
    pub coefficients: Matrix,
    /// Each row's Mahalanobis distance over the root of its count of cells; NaN where too little is observed.
    pub scores: Vec<f32>,
    /// Whether that is past what sound rows reach.
    pub anomalous: Vec<bool>,
    /// Each row's count of cells in `sparse`.
    pub corrupted: Vec<i32>,
    /// Each row's count of gaps.
    pub missing: Vec<i32>,
    /// The count of rows in which most cells are far from the subspace.
    pub unexplained: usize,
    pub tally: FeatureTally,
}

/// Wrong cells, as columns of one length.
#[derive(Debug, Clone, Default)]
pub struct SparseCells<T> {
    /// The row within the block.
    pub row: Vec<u32>,
    pub feature: Vec<i32>,
    pub observed: Vec<T>,
    /// Its conditional mean.
    pub expected: Vec<T>,
    /// The difference, in units of the feature's noise where the cell stands.
    pub z: Vec<f32>,
}

impl<T> SparseCells<T> {
    pub fn with_capacity(cells: usize) -> Self {
        Self {
            row: Vec::with_capacity(cells),
            feature: Vec::with_capacity(cells),
            observed: Vec::with_capacity(cells),
            expected: Vec::with_capacity(cells),
            z: Vec::with_capacity(cells),
        }
    }
}

/// Sums over the cells of each feature.
#[derive(Debug, Clone, Default)]
pub struct FeatureTally {
    pub counts: Vec<CellCounts>,
    /// Of the sound cells and of their squares, in standard units.
    pub sums: Vec<f64>,
    pub squares: Vec<f64>,
    /// The least and the greatest sound cell, in the input's units.
    pub lows: Vec<f64>,
    pub highs: Vec<f64>,
}

/// The cells of a feature that are not plainly sound.
#[derive(Debug, Clone, Copy, Default)]
pub struct CellCounts {
    pub missing: u64,
    /// Those in `sparse`.
    pub listed: u64,
    /// Those of them that are frozen.
    pub frozen: u64,
    /// Those that stood out, but were not found wrong.
    pub unusual: u64,
}

impl FeatureTally {
    /// Bytes for each feature.
    pub const BYTES: usize = size_of::<CellCounts>() + 4 * size_of::<f64>();

    pub fn new(features: usize) -> Self {
        Self {
            counts: vec![CellCounts::default(); features],
            sums: vec![0.0; features],
            squares: vec![0.0; features],
            lows: vec![f64::INFINITY; features],
            highs: vec![f64::NEG_INFINITY; features],
        }
    }

    /// Adds the `sound` cells of a row, which has NaN for the others, and the same row in `standard` units.
    #[inline(always)]
    pub fn add_row(&mut self, sound: &[f64], standard: &[f64]) {
        for ((sum, square), (cell, &standard)) in
            self.sums.iter_mut().zip(&mut self.squares).zip(sound.iter().zip(standard))
        {
            let standard = if cell.is_nan() { 0.0 } else { standard };
            *sum += standard;
            *square += standard * standard;
        }
        for ((low, high), &cell) in self.lows.iter_mut().zip(&mut self.highs).zip(sound) {
            *low = if cell < *low { cell } else { *low };
            *high = if cell > *high { cell } else { *high };
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (j, (own, more)) in self.counts.iter_mut().zip(&other.counts).enumerate() {
            own.missing += more.missing;
            own.listed += more.listed;
            own.frozen += more.frozen;
            own.unusual += more.unusual;
            self.sums[j] += other.sums[j];
            self.squares[j] += other.squares[j];
            self.lows[j] = self.lows[j].min(other.lows[j]);
            self.highs[j] = self.highs[j].max(other.highs[j]);
        }
    }
}
