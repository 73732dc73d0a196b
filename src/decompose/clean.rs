//! Rows through a fitted model: their low-rank part, the cells that stand out, and their scores.
//!
//! One robust fit a row, which depends on no other row. Memory is the basis and one block's results.

use super::DecomposeModel;
use super::pursuit::{
    FULL_WEIGHT_SIGMAS, NEGLIGIBLE_RESIDUAL, OUTLIER_SIGMAS, RELATIVE_ROUNDING, RowFit, RowFitQuality,
    RowFitState, UNEXPLAINED_LEVEL_RATIO,
};
use crate::Result;
use crate::math::{Matrix, Real, vector};
use crate::runtime::Stage;
use crate::table::{Block, Scan, Table, View};

/// `z` is clamped to this size, so that the sum of its squares stays finite.
const MAX_Z: f32 = 1e15;

/// The rank that memory is planned for, before the real one is known.
const USUAL_RANK: usize = 16;

/// Which parts of a decomposition are wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parts {
    /// The low-rank rows, the sparse cells and the scores.
    All,
    /// All but the low-rank rows, which are as large as the input.
    WithoutLowRank,
}

impl From<bool> for Parts {
    /// From whether the low-rank rows are wanted.
    fn from(low_rank: bool) -> Self {
        if low_rank { Self::All } else { Self::WithoutLowRank }
    }
}

/// A block of rows, decomposed. Values are in the input's units.
#[derive(Debug, Clone, Default)]
pub struct Split<T> {
    /// The clean rows, if they were asked for. A cell that could not be filled is NaN.
    pub low_rank: Matrix<T>,
    /// The observed cells that stand out of the noise, in the order of rows and features.
    pub sparse: SparseCells<T>,
    /// Each row's coordinates in the basis; NaN where too little is observed.
    pub coefficients: Matrix,
    /// The root mean square of `z` over each row's observed cells; NaN where too little is observed.
    pub scores: Vec<f32>,
    /// Each row's count of cells in `sparse`.
    pub corrupted: Vec<i32>,
    /// Each row's count of missing cells.
    pub missing: Vec<i32>,
    /// The rows in which most cells are far from the fit.
    pub unexplained: Vec<usize>,
}

/// Cells that stand out, as columns of one length.
#[derive(Debug, Clone, Default)]
pub struct SparseCells<T> {
    /// The row within the block.
    pub row: Vec<u32>,
    pub feature: Vec<i32>,
    pub observed: Vec<T>,
    /// Its fitted value.
    pub expected: Vec<T>,
    /// The difference, in units of the feature's noise.
    pub z: Vec<f32>,
}

/// `scale · value + shift` for each feature.
#[derive(Debug, Clone)]
struct Affine {
    scale: Vec<f64>,
    shift: Vec<f64>,
}

impl Affine {
    #[inline(always)]
    fn at(&self, j: usize, value: f32) -> f64 {
        self.scale[j] * f64::from(value) + self.shift[j]
    }

    #[inline(always)]
    fn map<T: Real>(&self, values: &[f32], out: &mut [T]) {
        for (((out, &value), scale), shift) in out.iter_mut().zip(values).zip(&self.scale).zip(&self.shift) {
            *out = T::of(scale * f64::from(value) + shift);
        }
    }
}

/// A model made ready for blocks that were read under one [`View`].
#[derive(Debug, Clone)]
pub struct Cleaner<'a> {
    model: &'a DecomposeModel,
    fit: RowFit,
    read_to_standard: Affine,
    read_to_input: Affine,
    standard_to_input: Affine,
    unmodelled: Vec<usize>,
}

/// One thread's buffers.
#[derive(Debug, Clone)]
pub struct CleanerState {
    fit: RowFitState,
    standard: Vec<f32>,
    z: Vec<f32>,
}

impl<'a> Cleaner<'a> {
    /// For blocks of all the model's features, centred and scaled as `view` says.
    pub fn new(model: &'a DecomposeModel, view: View) -> Self {
        assert!(view.features.is_none(), "a model needs all its features");
        let count = model.scale().len();
        let read_to_input = Affine {
            scale: view
                .factor
                .map_or_else(|| vec![1.0; count], |factor| factor.iter().map(|f| f.recip()).collect()),
            shift: view.centre.map_or_else(|| vec![0.0; count], <[f64]>::to_vec),
        };
        let read_to_standard = Affine {
            scale: (0..count).map(|j| read_to_input.scale[j] / model.scale()[j]).collect(),
            shift: (0..count)
                .map(|j| (read_to_input.shift[j] - model.centre()[j]) / model.scale()[j])
                .collect(),
        };
        Self {
            fit: RowFit::new(model.basis())
                .tolerating(model.noise().iter().map(|noise| FULL_WEIGHT_SIGMAS * noise)),
            standard_to_input: Affine { scale: model.scale().to_vec(), shift: model.centre().to_vec() },
            unmodelled: model.unmodelled(),
            read_to_standard,
            read_to_input,
            model,
        }
    }

    /// A bound on the bytes of a cleaner, and on those of one state.
    pub fn bytes(rank: usize, features: usize) -> usize {
        RowFit::bytes(rank, features) + 48 * features
    }

    /// A cell of feature `j` as it was read, in standard units.
    pub fn standardize(&self, j: usize, cell: f32) -> f32 {
        self.read_to_standard.at(j, cell) as f32
    }

    pub fn state(&self) -> CleanerState {
        let row = vec![0.0; self.model.scale().len()];
        CleanerState { fit: self.fit.state(), standard: row.clone(), z: row }
    }

    pub fn split<T: Real>(&self, state: &mut CleanerState, block: &Matrix, parts: Parts) -> Split<T> {
        let mut split = Split {
            low_rank: Matrix::zeros(if parts == Parts::All { block.rows() } else { 0 }, block.cols()),
            coefficients: Matrix::zeros(block.rows(), self.model.rank()),
            ..Split::default()
        };
        // Room for a quarter more cells than are usual saves growing five lists by doubling.
        let share = 1.25 * self.model.baseline.corrupted_cells.clamp(0.0, 0.8);
        let usual = (share * block.values().len() as f64) as usize;
        split.sparse = SparseCells {
            row: Vec::with_capacity(usual),
            feature: Vec::with_capacity(usual),
            observed: Vec::with_capacity(usual),
            expected: Vec::with_capacity(usual),
            z: Vec::with_capacity(usual),
        };
        vector::vectorized(
            #[inline(always)]
            || {
                for (i, row) in block.iter_rows().enumerate() {
                    self.split_row(state, i, row, &mut split);
                }
            },
        );
        split
    }

    /// Replaces the corrupted and missing cells of a block with their fitted values, in the block's
    /// own units. The other cells keep their noise, and a row with too little observed stays as it is.
    pub fn repair(&self, state: &mut CleanerState, block: &mut Matrix) {
        let Affine { scale, shift } = &self.read_to_standard;
        vector::vectorized(
            #[inline(always)]
            || {
                for row in block.iter_rows_mut() {
                    if self.judge(state, row).0.level.is_nan() {
                        continue;
                    }
                    for (j, cell) in row.iter_mut().enumerate() {
                        if state.z[j].abs() > OUTLIER_SIGMAS
                            || (cell.is_nan() && self.model.noise()[j].is_finite())
                        {
                            *cell = ((f64::from(state.fit.fitted()[j]) - shift[j]) / scale[j]) as f32;
                        }
                    }
                }
            },
        );
    }

    /// Fits a row and sets each cell's `z`, which is 0 if it is missing. Also returns the row's size.
    #[inline(always)]
    fn judge(&self, state: &mut CleanerState, row: &[f32]) -> (RowFitQuality, f32) {
        self.read_to_standard.map(row, &mut state.standard);
        self.unmodelled.iter().for_each(|&j| state.standard[j] = f32::NAN);
        let quality = self.fit.fit(&mut state.fit, &state.standard);
        let size = (state.fit.coefficients().iter().map(|value| value * value).sum::<f32>()
            / row.len() as f32)
            .sqrt();
        let cells = state.standard.iter().zip(state.fit.fitted()).zip(self.model.noise());
        for (z, ((cell, fitted), &noise)) in state.z.iter_mut().zip(cells) {
            let rounding = RELATIVE_ROUNDING * size;
            let ratio = (cell - fitted) / if noise > rounding { noise } else { rounding };
            *z = if ratio.is_nan() { 0.0 } else { ratio.clamp(-MAX_Z, MAX_Z) };
        }
        (quality, size)
    }

    #[inline(always)]
    fn split_row<T: Real>(&self, state: &mut CleanerState, i: usize, row: &[f32], split: &mut Split<T>) {
        let (RowFitQuality { level, observed }, size) = self.judge(state, row);
        let passed = self.unmodelled.iter().filter(|&&j| !row[j].is_nan()).count();
        split.missing.push((row.len() - observed - passed) as i32);
        let low_rank = (i < split.low_rank.rows()).then(|| split.low_rank.row_mut(i));
        if level.is_nan() {
            if let Some(out) = low_rank {
                self.read_to_input.map(row, out);
            }
            split.coefficients.row_mut(i).fill(f32::NAN);
            split.scores.push(f32::NAN);
            split.corrupted.push(0);
            return;
        }

        let fitted = state.fit.fitted();
        if let Some(out) = low_rank {
            self.standard_to_input.map(fitted, out);
            self.unmodelled.iter().for_each(|&j| out[j] = T::of(self.read_to_input.at(j, row[j])));
        }
        split.coefficients.row_mut(i).copy_from_slice(state.fit.coefficients());
        split.scores.push((vector::energy(&state.z) / observed as f32).sqrt());
        if level > (UNEXPLAINED_LEVEL_RATIO * self.model.level).max(NEGLIGIBLE_RESIDUAL * size) {
            split.unexplained.push(i);
        }

        let sparse = &mut split.sparse;
        let mut count = 0;
        for (word, zs) in state.z.chunks(32).enumerate() {
            let mut marks = 0u32;
            for (bit, z) in zs.iter().enumerate() {
                marks |= u32::from(z.abs() > OUTLIER_SIGMAS) << bit;
            }
            count += marks.count_ones();
            while marks != 0 {
                let j = 32 * word + marks.trailing_zeros() as usize;
                marks &= marks - 1;
                sparse.row.push(i as u32);
                sparse.feature.push(j as i32);
                sparse.observed.push(T::of(self.read_to_input.at(j, row[j])));
                sparse.expected.push(T::of(self.standard_to_input.at(j, fitted[j])));
                sparse.z.push(state.z[j]);
            }
        }
        split.corrupted.push(count as i32);
    }
}

/// The bytes of a block's [`Split`] at worst, when every cell stands out, less its coefficients.
fn split_bytes(table: &Table) -> usize {
    table.block_rows() * (table.features().len() * (12 + 3 * cell_bytes(table)) + 12)
}

/// The size of a cell in a table's results, which keep its precision.
pub fn cell_bytes(table: &Table) -> usize {
    if table.is_double() { size_of::<f64>() } else { size_of::<f32>() }
}

/// The bytes of a scan on one thread, at a usual rank.
pub fn scan_bytes(table: &Table) -> usize {
    2 * (Cleaner::bytes(USUAL_RANK, table.features().len()) + split_bytes(table))
}

impl DecomposeModel {
    /// Decomposes every row of `table`, in one pass. `work` sees each block and its split in parallel, and
    /// `consume` gets its results in order.
    pub(crate) fn scan<T: Real, R: Send>(
        &self,
        table: &Table,
        parts: Parts,
        stage: &Stage,
        work: impl Fn(Split<T>, &Block, &Cleaner) -> R + Sync,
        consume: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        self.features.require_in(table)?;
        // SparseCells that `f32` holds are read as they are, so that `observed` is the input's own value.
        let factor = self.factor();
        let view = if table.is_double() { self.standard_view(&factor) } else { View::default() };
        let state_bytes = Cleaner::bytes(self.rank(), self.features.len());
        let result_bytes = split_bytes(table) + 4 * table.block_rows() * self.rank();
        let _memory = stage.runtime().reserve(state_bytes, "the basis")?;
        let cleaner = Cleaner::new(self, view);
        let split = |state: &mut _, block: Block| {
            Ok(work(cleaner.split(state, block.values, parts), &block, &cleaner))
        };
        table.scan(Scan { stage, view, state_bytes, result_bytes }, || cleaner.state(), split, consume)
    }

    /// The rows of `table` in which most cells are far from the fit.
    pub(crate) fn unexplained_rows(&self, table: &Table, stage: &Stage) -> Result<Vec<usize>> {
        let mut rows = Vec::new();
        let pick = |split: Split<f32>, block: &Block, _: &Cleaner| (block.first_row, split.unexplained);
        self.scan(table, Parts::WithoutLowRank, stage, pick, |(first_row, unexplained)| {
            rows.extend(unexplained.iter().map(|row| first_row + row));
            Ok(())
        })?;
        Ok(rows)
    }
}
