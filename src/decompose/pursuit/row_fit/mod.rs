//! The robust fit of one row to an orthonormal basis, by iteratively reweighted least squares.
//!
//! A cell's weight is 1 up to a threshold and falls off beyond it, more steeply with each step.
//! The threshold follows the median residual down, so on exact data it ends at rounding error and
//! the corrupted cells keep no weight at all.
//!
//! A step is two thin products. While few cells are set aside, the normal matrix is near a multiple
//! of the identity and is not formed; otherwise it is the identity less those cells' share.
//! A row's result does not depend on the rows beside it.

mod kernels;

use pulp::{Arch, Simd, WithSimd};

use crate::math::{Matrix, vector};
use crate::runtime::Tasks;
use crate::{Result, Runtime};
use kernels::{AlignedValues, padded, registers, registers_mut};

/// The threshold, in median residuals: 1.7 σ of Gaussian noise. A wider one lets dense corruption into the
/// fit.
const THRESHOLD_MEDIANS: f32 = 2.5;

/// What `f32` arithmetic leaves of an exact fit, as a share of the row's typical cell.
pub const RELATIVE_ROUNDING: f32 = 2e-6;

/// In a gradual fit, the least share of the threshold that one step keeps.
const MIN_THRESHOLD_RATIO: f32 = 0.3;

/// A basis with a cell of more leverage than this is fitted gradually: a spike there drags the few
/// other cells of its direction along, and a sudden fall would drop them all.
const HIGH_LEVERAGE: f32 = 0.2;

/// Added to the normal matrix, so that a direction with no cell left stays where it is.
const DAMPING: f32 = 1e-5;

/// The most steps of a fit. Most take five to eight.
const MAX_STEPS: usize = 30;

/// Cells are clamped to this size, so that their squares stay finite.
const MAX_CELL: f32 = 1e15;

/// Stands for a missing cell: beyond every threshold, yet zero when its weight is.
const MISSING_CELL: f32 = 1e30;

/// A basis laid out for fitting. Rows should be in units in which a typical cell is about 1.
#[derive(Debug, Clone)]
pub struct RowFit {
    arch: Arch,
    rank: usize,
    cells: usize,
    /// A padded row for each direction.
    directions: AlignedValues,
    /// The transpose: a padded row for each cell.
    loadings: AlignedValues,
    leverage: AlignedValues,
    tolerance: AlignedValues,
    min_tolerance: f32,
    /// Whether some cell has high leverage.
    gradual: bool,
    /// A fit ends once its level is under this share of the row's typical cell.
    stop_share: f32,
}

/// How well a row was fitted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RowFitQuality {
    /// The median size of the residuals; NaN if there are fewer cells than directions, or none.
    pub level: f32,
    /// The count of cells that are not missing.
    pub observed: usize,
}

/// One thread's buffers, which hold the last fit.
#[derive(Debug, Clone)]
pub struct RowFitState {
    coefficients: Vec<f32>,
    step: Vec<f32>,
    row: AlignedValues,
    fitted: AlignedValues,
    sizes: AlignedValues,
    weights: AlignedValues,
    weighted_residuals: AlignedValues,
    normal: AlignedValues,
    downweighted: Vec<u32>,
}

impl RowFitState {
    /// The coordinates of the last row in the basis.
    pub fn coefficients(&self) -> &[f32] {
        &self.coefficients
    }

    /// The fitted value of each of its cells.
    pub fn fitted(&self) -> &[f32] {
        &self.fitted[..self.downweighted.len()]
    }
}

impl RowFit {
    /// For a `basis` of orthonormal rows.
    pub fn new(basis: &Matrix) -> Self {
        let rank = basis.rows();
        let cells = basis.cols();
        let mut directions = AlignedValues::filled(rank * padded(cells), 0.0);
        let mut loadings = AlignedValues::filled(cells * padded(rank), 0.0);
        let mut leverage = AlignedValues::filled(cells, 0.0);
        for (k, direction) in basis.iter_rows().enumerate() {
            directions[k * padded(cells)..][..cells].copy_from_slice(direction);
            for (j, &value) in direction.iter().enumerate() {
                loadings[j * padded(rank) + k] = value;
                leverage[j] += value * value;
            }
        }
        Self {
            arch: Arch::new(),
            gradual: leverage.iter().any(|&share| share > HIGH_LEVERAGE),
            tolerance: AlignedValues::filled(cells, 0.0),
            min_tolerance: 0.0,
            stop_share: 0.0,
            rank,
            cells,
            directions,
            loadings,
            leverage,
        }
    }

    /// Gives full weight to any residual within its cell's `tolerance`, which for noise of known
    /// size is nearly as efficient as least squares.
    pub fn tolerating(mut self, tolerance: impl IntoIterator<Item = f32>) -> Self {
        self.tolerance.iter_mut().zip(tolerance).for_each(|(own, given)| *own = given.min(MAX_CELL));
        self.min_tolerance = self.tolerance[..self.cells].iter().copied().fold(MAX_CELL, f32::min);
        self
    }

    /// Ends a fit as soon as its level is under `share` of the row's typical cell: for asking only
    /// whether the basis explains a row.
    pub fn stopping_below(self, share: f32) -> Self {
        Self { stop_share: share, ..self }
    }

    /// The bytes of a fit to a basis of this shape, and a bound on those of one [`RowFitState`].
    pub fn bytes(rank: usize, cells: usize) -> usize {
        4 * (padded(cells) + rank) * (2 * padded(rank) + 8)
    }

    pub fn state(&self) -> RowFitState {
        let line = AlignedValues::filled(self.cells, 0.0);
        RowFitState {
            coefficients: vec![0.0; self.rank],
            step: vec![0.0; self.rank],
            row: AlignedValues::filled(self.cells, MISSING_CELL),
            fitted: line.clone(),
            sizes: line.clone(),
            weights: line.clone(),
            weighted_residuals: line,
            normal: AlignedValues::filled((self.cells + self.rank) * padded(self.rank), 0.0),
            downweighted: vec![0; self.cells],
        }
    }

    /// Fits `row`, in which NaN is a missing cell, and leaves the result in `state`.
    pub fn fit(&self, state: &mut RowFitState, row: &[f32]) -> RowFitQuality {
        assert_eq!(row.len(), self.cells);
        self.arch.dispatch(RowFitKernel { basis: self, state, row })
    }

    /// Fits `count` rows on all threads, and returns their coefficients and levels.
    /// `load(i, row)` writes the `i`th.
    pub fn fit_each(
        &self,
        count: usize,
        load: &(dyn Fn(usize, &mut [f32]) + Sync),
        runtime: &Runtime,
    ) -> Result<(Matrix, Vec<f32>)> {
        /// Cells in a task: under a millisecond of work at a low rank.
        const TASK_CELLS: usize = 1 << 15;
        let each = TASK_CELLS.div_ceil(self.cells.max(1));
        let mut coefficients = Matrix::zeros(0, self.rank);
        let mut levels = Vec::with_capacity(count);
        runtime.map_ordered(
            Tasks { count: count.div_ceil(each), worker_bytes: Self::bytes(self.rank, self.cells) },
            || (self.state(), vec![0.0; self.cells]),
            |(state, row), task| {
                let mut coefficients = Matrix::zeros(0, self.rank);
                let mut levels = Vec::new();
                for i in task * each..count.min((task + 1) * each) {
                    load(i, row);
                    levels.push(self.fit(state, row).level);
                    coefficients.push_row(state.coefficients());
                }
                Ok((coefficients, levels))
            },
            |(more_coefficients, more_levels)| {
                coefficients.append(&more_coefficients);
                levels.extend(more_levels);
                Ok(())
            },
        )?;
        Ok((coefficients, levels))
    }
}

/// How the threshold falls.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Schedule {
    /// To its target at once.
    Direct,
    /// To no less than `MIN_THRESHOLD_RATIO` of itself a step, while cells cross it.
    Gradual,
}

/// Where a series of steps ended.
struct Descent {
    level: f32,
    /// Whether the cells that kept their weight still determine every direction.
    determined: bool,
}

struct RowFitKernel<'a> {
    basis: &'a RowFit,
    state: &'a mut RowFitState,
    row: &'a [f32],
}

impl WithSimd for RowFitKernel<'_> {
    type Output = RowFitQuality;

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) -> RowFitQuality {
        let mut observed = 0u32;
        for (own, &cell) in self.state.row.iter_mut().zip(self.row) {
            observed += u32::from(!cell.is_nan());
            *own = if cell.is_nan() { MISSING_CELL } else { cell.clamp(-MAX_CELL, MAX_CELL) };
        }
        let observed = observed as usize;
        let mut schedule = if self.basis.gradual && self.basis.stop_share == 0.0 {
            Schedule::Gradual
        } else {
            Schedule::Direct
        };
        loop {
            self.state.coefficients.fill(0.0);
            self.state.fitted.fill(0.0);
            if observed < self.basis.rank.max(1) {
                return RowFitQuality { level: f32::NAN, observed };
            }
            let Descent { level, determined } = self.descend(simd, observed, schedule);
            if determined || schedule == Schedule::Gradual {
                return RowFitQuality { level, observed };
            }
            schedule = Schedule::Gradual;
        }
    }
}

impl RowFitKernel<'_> {
    /// Reweights until the fit stops changing.
    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, observed: usize, schedule: Schedule) -> Descent {
        let gradual = schedule == Schedule::Gradual;
        let basis = self.basis;
        let rank = basis.rank;
        let typical = self.typical_cell(simd, observed);
        let rounding = RELATIVE_ROUNDING * typical;
        let floor = rounding.max(basis.min_tolerance);
        // A fit can pass through `rank` cells exactly, so the median is taken among the others.
        let middle = ((observed + rank) / 2 + 1).min(observed);
        let mut threshold = (THRESHOLD_MEDIANS * typical).max(floor);
        let mut level = typical;
        let mut last_move = f32::MAX;
        let mut solve_normal = gradual || basis.gradual;
        // Noise alone moves the fit by √(rank / cells) of its size; a third of that is not worth a step.
        let precision = (0.3 * (rank as f32 / observed as f32).sqrt()).max(0.03);
        for step in 0..MAX_STEPS {
            let kept = self.reweight(simd, threshold, step);
            solve_normal |= kept < 0.7 * rank as f32;
            kernels::project(simd, &basis.directions, &self.state.weighted_residuals, &mut self.state.step);
            let mut pivot = None;
            if solve_normal {
                let (count, least) = self.factor(simd);
                kernels::solve(&self.state.normal[count * padded(rank)..], &mut self.state.step);
                pivot = Some(least);
            } else {
                vector::scale(&mut self.state.step, rank as f32 / kept);
            }
            let RowFitState { coefficients, step: change, row, fitted, sizes, .. } = &mut *self.state;
            let mut energy = 0.0;
            for (coefficient, change) in coefficients.iter_mut().zip(change.iter()) {
                *coefficient += change;
                energy += change * change;
            }
            let moved = (energy / basis.cells as f32).sqrt();
            if !moved.is_finite() {
                coefficients.fill(0.0);
                fitted.fill(0.0);
                return Descent { level: typical, determined: false };
            }
            kernels::combine(simd, &basis.directions, coefficients, fitted);
            let guess = kernels::measure(simd, row, fitted, threshold, sizes);
            level = kernels::order_statistic(sizes, observed, middle, guess, rounding / 8.0);
            if level < basis.stop_share * typical {
                return Descent { level, determined: true };
            }

            let target = (THRESHOLD_MEDIANS * level).max(floor);
            let settled = target > 0.8 * threshold;
            // Steps shrink geometrically, so the last two tell how far there is still to go.
            let remaining = moved * (2.0 * moved / last_move).clamp(0.2, 1.0);
            let exact_fit = !gradual && remaining < rounding;
            if step > 0 && (exact_fit || (settled && remaining < (precision * level).max(rounding))) {
                // No direction can have lost more than all directions together have.
                let determined = kept > rank as f32 - 0.6 || {
                    let pivot = if let Some(pivot) = pivot { pivot } else { self.factor(simd).1 };
                    pivot > 0.3 * kept / rank as f32
                };
                let determined = determined && (basis.stop_share == 0.0 || target == floor || exact_fit);
                return Descent { level, determined };
            }
            if !settled {
                let crosses =
                    || kernels::count_within(sizes, target) < kernels::count_within(sizes, threshold);
                threshold =
                    if gradual && crosses() { target.max(MIN_THRESHOLD_RATIO * threshold) } else { target };
            }
            solve_normal |= moved > 0.5 * last_move;
            last_move = moved;
        }
        Descent { level, determined: false }
    }

    /// The median size of the row's cells, or for a row that is mostly zeros about their mean.
    #[inline(always)]
    fn typical_cell<S: Simd>(&mut self, simd: S, observed: usize) -> f32 {
        let RowFitState { row, fitted, sizes, .. } = &mut *self.state;
        let mean = kernels::measure(simd, row, fitted, MAX_CELL, sizes);
        let least = (0.25 * mean.min(1.0)).max(MAX_CELL.recip());
        kernels::order_statistic(sizes, observed, observed / 2 + 1, 0.7 * mean, least)
    }

    /// Sets each cell's weight and its weighted residual, and returns the leverage that is kept.
    /// The first step has Huber's weights, which are convex and so need no good start.
    #[inline(always)]
    fn reweight<S: Simd>(&mut self, simd: S, threshold: f32, step: usize) -> f32 {
        let RowFitState { row, fitted, weights, weighted_residuals, .. } = &mut *self.state;
        let weights = registers_mut::<S>(weights);
        let weighted_residuals = registers_mut::<S>(weighted_residuals);
        let length = weights.len();
        let row = &registers::<S>(row)[..length];
        let fitted = &registers::<S>(fitted)[..length];
        let tolerance = &registers::<S>(&self.basis.tolerance)[..length];
        let leverage = &registers::<S>(&self.basis.leverage)[..length];
        let weighted_residuals = &mut weighted_residuals[..length];
        let zero = simd.splat_f32s(0.0);
        let threshold = simd.splat_f32s(threshold);
        // Cells this many limits away get no weight: their powers would be slow subnormal numbers.
        let reach = simd.splat_f32s(if step == 0 { 1e12 } else { 1e6 });
        let mut kept = zero;
        for place in 0..length {
            let residual = simd.sub_f32s(row[place], fitted[place]);
            let size = simd.abs_f32s(residual);
            let limit = simd.max_f32s(threshold, tolerance[place]);
            let near = simd.less_than_f32s(
                size,
                simd.min_f32s(simd.mul_f32s(limit, reach), simd.splat_f32s(0.5 * MISSING_CELL)),
            );
            let mut weight = simd.div_f32s(simd.select_f32s(near, limit, zero), simd.max_f32s(size, limit));
            if step >= 1 {
                weight = simd.mul_f32s(weight, weight);
            }
            if step >= 3 {
                weight = simd.mul_f32s(weight, weight);
            }
            weights[place] = weight;
            weighted_residuals[place] = simd.mul_f32s(weight, residual);
            kept = simd.mul_add_e_f32s(weight, leverage[place], kept);
        }
        simd.reduce_sum_f32s(kept)
    }

    /// Factors the normal matrix of the present weights. Returns how many rows of `normal` come
    /// before the factor, and its least pivot.
    #[inline(always)]
    fn factor<S: Simd>(&mut self, simd: S) -> (usize, f32) {
        let RowFitState { weights, normal, downweighted, .. } = &mut *self.state;
        let width = padded(self.basis.rank);
        let mut count = 0;
        for (cell, &weight) in weights[..downweighted.len()].iter().enumerate() {
            downweighted[count] = cell as u32;
            count += usize::from(weight < 1.0);
        }
        for (place, &cell) in downweighted[..count].iter().enumerate() {
            let share = simd.splat_f32s((1.0 - weights[cell as usize]).sqrt());
            let loading = registers::<S>(&self.basis.loadings[cell as usize * width..][..width]);
            for (out, &value) in
                registers_mut::<S>(&mut normal[place * width..][..width]).iter_mut().zip(loading)
            {
                *out = simd.mul_f32s(share, value);
            }
        }
        (count, kernels::factor(simd, normal, count, self.basis.rank, DAMPING))
    }
}

#[cfg(test)]
mod tests;
