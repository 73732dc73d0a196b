//! Standard units: each feature less its median, over a robust scale.

use serde::{Deserialize, Serialize};

use crate::math::Matrix;
use crate::math::stats::{ColumnScale, SIGMAS_PER_MAD, median};
use crate::{Result, Runtime};

/// Features whose spreads are within this factor of the typical one share its scale. They are likely
/// in one unit with one noise, as pixels are, and equalising them would magnify the noise of the narrow ones.
const MAX_SPREAD_RATIO: f64 = 3.0;

/// When a larger share of the features is beyond that factor, no unit is common.
const MAX_UNUSUAL_SHARE: f64 = 0.25;

/// Under this many features each has its own scale, or the widest would dominate a fit.
const MIN_FEATURES_TO_SHARE: usize = 16;

/// Rows from which a median is taken. It need not be exact: the model has an offset of its own.
const MAX_MEDIAN_ROWS: usize = 256;

/// The largest size of a cell, in standard units.
const MAX_CELL: f64 = 1e12;

/// A cell in standard units is `(cell - centre) / scale`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Units {
    /// One for each feature.
    pub centre: Vec<f64>,
    /// One for each feature; positive.
    pub scale: Vec<f64>,
}

/// How the features came by their scales.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScaleSource {
    /// All but a few unusual features share one.
    Shared,
    /// Each has its own.
    PerFeature,
}

impl Units {
    /// From a uniform sample of rows.
    pub(super) fn estimate(sample: &Matrix<f64>, runtime: &Runtime) -> Result<(Self, ScaleSource)> {
        let mut centre = Vec::new();
        let mut spreads = Vec::new();
        for j in 0..sample.cols() {
            runtime.check()?;
            let cells: Vec<f64> = sample.column(j).filter(|cell| !cell.is_nan()).collect();
            let step = cells.len().div_ceil(MAX_MEDIAN_ROWS).max(1);
            // The stride is not even, so that it does not fall in step with a period of the rows.
            let column = ColumnScale::of(cells.chunks(step).enumerate().map(|(i, run)| run[i % run.len()]));
            // A feature that is mostly one value has a spread all the same, unless it so seldom
            // leaves that value that those cells may be corrupted.
            let spread = if column.mad == 0.0 && column.varying > 0.25 {
                column.nonzero_mad
            } else {
                f64::from(SIGMAS_PER_MAD) * column.mad
            };
            centre.push(column.median);
            spreads.push(if spread.is_normal() { spread } else { 0.0 });
        }

        let varying: Vec<f64> = spreads.iter().copied().filter(|&spread| spread > 0.0).collect();
        let typical = if varying.is_empty() { 1.0 } else { median(varying.iter().copied()) };
        let unusual =
            |spread: f64| spread > MAX_SPREAD_RATIO * typical || spread < typical / MAX_SPREAD_RATIO;
        let others = varying.iter().filter(|&&spread| unusual(spread)).count();
        let mixed =
            varying.len() < MIN_FEATURES_TO_SHARE || others as f64 > MAX_UNUSUAL_SHARE * varying.len() as f64;
        let scale = |&spread: &f64| if spread > 0.0 && (mixed || unusual(spread)) { spread } else { typical };
        let source = if mixed { ScaleSource::PerFeature } else { ScaleSource::Shared };
        Ok((Self { centre, scale: spreads.iter().map(scale).collect() }, source))
    }

    /// Clamps `rows`, which stay in their own units, as [`standardize`](Self::standardize) would.
    pub(super) fn clamp(&self, rows: &mut Matrix<f64>) {
        for row in rows.iter_rows_mut() {
            for ((cell, centre), scale) in row.iter_mut().zip(&self.centre).zip(&self.scale) {
                *cell = cell.clamp(centre - MAX_CELL * scale, centre + MAX_CELL * scale);
            }
        }
    }

    /// `rows` in standard units, clamped so that sums of their squares stay finite.
    pub(super) fn standardize(&self, rows: &Matrix<f64>) -> Matrix {
        let mut standard = Matrix::zeros(rows.rows(), rows.cols());
        for (out, row) in standard.iter_rows_mut().zip(rows.iter_rows()) {
            for (((out, cell), centre), scale) in out.iter_mut().zip(row).zip(&self.centre).zip(&self.scale) {
                *out = ((cell - centre) / scale).clamp(-MAX_CELL, MAX_CELL) as f32;
            }
        }
        standard
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    fn units(spread: impl Fn(usize) -> f64) -> Units {
        let mut random = Random::new(0, "test");
        let sample = Matrix::from_fn(500, 40, |_, j| 1e9 + spread(j) * random.normal());
        Units::estimate(&sample, &Runtime::default()).unwrap().0
    }

    #[test]
    fn like_features_share_a_scale_and_an_odd_one_has_its_own() {
        let Units { centre, scale } = units(|j| [1e4, 0.0].get(j).copied().unwrap_or(1.0 + j as f64 / 40.0));
        assert!((0.7e4..1.3e4).contains(&scale[0]) && scale[1..].iter().all(|&other| other == scale[1]));
        assert_eq!(centre[1], 1e9);
    }

    #[test]
    fn mixed_units_each_have_their_own() {
        let spread = |j| 1.5f64.powi(j as i32);
        let scales = units(spread).scale;
        assert!(scales.iter().enumerate().all(|(j, scale)| (0.7..1.3).contains(&(scale / spread(j)))));
    }
}
