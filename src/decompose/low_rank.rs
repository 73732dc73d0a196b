//! The subspace that the pursuit finds, and a row's robust fit to it.

use serde::{Deserialize, Serialize};

use super::DecomposeOptions;
use super::pursuit::{
    self, FULL_WEIGHT_SIGMAS, NEGLIGIBLE_RESIDUAL, OUTLIER_SIGMAS, RELATIVE_ROUNDING, RowFit, RowFitState,
    UNEXPLAINED_LEVEL_RATIO, UniformSample, Units,
};
use crate::math::{Matrix, vector};
use crate::runtime::Stage;
use crate::table::{Block, Scan, Table, View};
use crate::{Result, Runtime};

/// Cells are clamped to this size in standard units, so that sums of their squares keep some precision.
const MAX_CELL: f64 = 1e9;

/// An affine subspace. A row of it is `centre + scale ⊙ (coefficients · basis)`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LowRank {
    /// Standard units, whose origin lies in the subspace.
    pub units: Units,
    /// Orthonormal rows in standard units, strongest first.
    pub basis: Matrix,
    /// The standard deviation of each feature about the subspace, in standard units. It is infinite for a
    /// feature that the sample observed too seldom to place.
    pub noise: Vec<f32>,
    /// The median residual of a typical row, in standard units.
    pub level: f32,
}

impl LowRank {
    /// The subspace of `table`, with no row model.
    pub fn fit(table: &Table, options: &DecomposeOptions, runtime: &Runtime) -> Result<Self> {
        table.require_cells()?;
        pursuit::check_rank(table, options)?;
        let sample = UniformSample::draw(table, options, &runtime.uncounted_stage("draw rows"))?;
        Ok(pursuit::pursue(table, sample, &[], options, runtime)?.low_rank)
    }

    pub fn rank(&self) -> usize {
        self.basis.rows()
    }

    pub fn features(&self) -> usize {
        self.noise.len()
    }

    pub fn is_modelled(&self, feature: usize) -> bool {
        self.noise[feature].is_finite()
    }

    /// The rows of `table` in which most cells are far from the fit.
    pub fn unexplained_rows(&self, table: &Table, stage: &Stage) -> Result<Vec<usize>> {
        let Units { centre, scale } = &self.units;
        let factor: Vec<f64> = scale.iter().map(|scale| scale.recip()).collect();
        let view = View { centre: Some(centre), factor: Some(&factor), ..View::default() };
        let state_bytes = Projector::bytes(self.rank(), self.features());
        let _memory = stage.runtime().reserve(state_bytes, "the basis")?;
        let projector = Projector::new(self, view);
        let pick = |state: &mut ProjectorState, block: Block| {
            let mut is_unexplained = |row: &[f32]| {
                projector.standardize(state, row);
                projector.fit(state).unexplained
            };
            let rows = (block.first_row..).zip(block.values.iter_rows());
            Ok(Vec::from_iter(rows.filter_map(|(number, row)| is_unexplained(row).then_some(number))))
        };
        let mut rows = Vec::new();
        let scan = Scan { stage, view, state_bytes, result_bytes: size_of::<usize>() * table.block_rows() };
        table.scan(
            scan,
            || projector.state(),
            pick,
            |more| {
                rows.extend(more);
                Ok(())
            },
        )?;
        Ok(rows)
    }
}

/// A subspace made ready for rows that were read under one [`View`].
#[derive(Debug, Clone)]
pub struct Projector<'a> {
    low_rank: &'a LowRank,
    fit: RowFit,
    /// A cell in standard units is `(cell - centre) * factor`. The centre of an unmodelled feature is NaN.
    centre: Vec<f64>,
    factor: Vec<f64>,
}

/// One thread's buffers, which hold the last row and its fit.
#[derive(Debug, Clone)]
pub struct ProjectorState {
    /// In standard units, with NaN for gaps.
    pub row: Vec<f64>,
    narrow: Vec<f32>,
    pub fit: RowFitState,
}

/// How a row lies to the subspace.
#[derive(Debug, Clone, Copy, Default)]
pub struct Projection {
    /// The median size of its residuals; NaN if it has fewer cells than the rank, or none.
    pub level: f32,
    /// The residual that rounding alone may leave in a row of this size.
    pub rounding: f32,
    /// The count of its cells that are not gaps.
    pub observed: usize,
    /// Whether most cells are far from the fit.
    pub unexplained: bool,
}

impl<'a> Projector<'a> {
    /// For rows of all the features, centred and scaled as `view` says.
    pub fn new(low_rank: &'a LowRank, view: View) -> Self {
        let Units { centre, scale } = &low_rank.units;
        let read_factor = |j: usize| view.factor.map_or(1.0, |factor| factor[j]);
        let read_centre = |j: usize| match low_rank.is_modelled(j) {
            true => (centre[j] - view.centre.map_or(0.0, |centre| centre[j])) * read_factor(j),
            false => f64::NAN,
        };
        Self {
            fit: RowFit::new(&low_rank.basis)
                .tolerating(low_rank.noise.iter().map(|noise| FULL_WEIGHT_SIGMAS * noise)),
            centre: (0..scale.len()).map(read_centre).collect(),
            factor: (0..scale.len()).map(|j| (read_factor(j) * scale[j]).recip()).collect(),
            low_rank,
        }
    }

    /// A bound on the bytes of a projector, and on those of one state.
    pub fn bytes(rank: usize, features: usize) -> usize {
        RowFit::bytes(rank, features) + 16 * features
    }

    pub fn state(&self) -> ProjectorState {
        let features = self.centre.len();
        ProjectorState { row: vec![0.0; features], narrow: vec![0.0; features], fit: self.fit.state() }
    }

    /// A cell of feature `j`, in standard units.
    pub fn standard(&self, j: usize, cell: f64) -> f64 {
        ((cell - self.centre[j]) * self.factor[j]).clamp(-MAX_CELL, MAX_CELL)
    }

    /// Makes `row` the state's.
    #[inline(always)]
    pub fn standardize<T: Copy + Into<f64>>(&self, state: &mut ProjectorState, row: &[T]) {
        for (((out, &cell), centre), factor) in
            state.row.iter_mut().zip(row).zip(&self.centre).zip(&self.factor)
        {
            *out = ((cell.into() - centre) * factor).clamp(-MAX_CELL, MAX_CELL);
        }
    }

    /// Fits the state's row.
    #[inline(always)]
    pub fn fit(&self, state: &mut ProjectorState) -> Projection {
        state.narrow.iter_mut().zip(&state.row).for_each(|(out, &cell)| *out = cell as f32);
        let quality = self.fit.fit(&mut state.fit, &state.narrow);
        let size = (vector::energy(state.fit.coefficients()) / state.row.len() as f32).sqrt();
        let limit = (UNEXPLAINED_LEVEL_RATIO * self.low_rank.level).max(NEGLIGIBLE_RESIDUAL * size);
        Projection {
            level: quality.level,
            rounding: RELATIVE_ROUNDING * size,
            observed: quality.observed,
            unexplained: quality.level > limit,
        }
    }

    /// Replaces the gaps of `block`, and the cells that stand out of the noise, with their fitted values.
    /// A row with too little observed stays as it is.
    pub fn repair(&self, block: &mut Matrix) {
        let mut state = self.state();
        for row in block.iter_rows_mut() {
            self.standardize(&mut state, row);
            let Projection { level, rounding, .. } = self.fit(&mut state);
            let fitted = state.fit.fitted();
            for (j, cell) in row.iter_mut().enumerate() {
                let limit = OUTLIER_SIGMAS * self.low_rank.noise[j].max(rounding);
                let is_bad = cell.is_nan() || (state.narrow[j] - fitted[j]).abs() > limit;
                if is_bad && limit.is_finite() && !level.is_nan() {
                    *cell = (f64::from(fitted[j]) / self.factor[j] + self.centre[j]) as f32;
                }
            }
        }
    }
}
