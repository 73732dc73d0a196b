//! A Gaussian whose covariance is a noise level for each feature, and a few directions.
//!
//! In units of the noise the covariance is the identity but along those directions. They are the ones that
//! sampling alone would not give, so a narrow table with many rows keeps them all and has a full covariance,
//! and a wide one has factor analysis.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::decompose::pursuit::RESOLUTION;
use crate::math::stats::median;
use crate::math::{Matrix, Random, dense};

/// Up to this many features, every direction is looked at, and not only the strongest.
pub const MAX_NARROW_FEATURES: usize = 64;

/// Directions that a wide table may have beyond its rank: each costs a product with every row.
pub const MAX_EXTRA_DIRECTIONS: usize = 48;

/// Directions that are tried beyond those kept so far.
const SPARE_DIRECTIONS: usize = 8;

/// Rows that it takes to tell one direction.
const ROWS_PER_DIRECTION: usize = 4;

/// No noise is under this share of the typical feature's. It keeps exact relations, such as a sum beside its
/// terms, from making the precision singular.
const MIN_NOISE_SHARE: f64 = 0.01;

/// Times that the noise and the directions are fitted to each other in one call.
const STEPS: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Gaussian {
    pub mean: Vec<f64>,
    /// The reciprocal of each feature's noise.
    pub sharpness: Vec<f64>,
    /// Orthonormal rows, in units of the noise.
    pub directions: Matrix<f64>,
    /// The variance along each, in those units.
    pub variances: Vec<f64>,
}

/// Whether rows are points, from which the mean is taken, or differences of points.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Mean,
    Zero,
}

impl Gaussian {
    /// Noise of these sizes around the span of `basis`, in which a typical cell is about 1.
    pub fn around(basis: &Matrix, noise: &[f32]) -> Result<Self> {
        let sharp =
            |noise: f32| if noise.is_finite() { f64::from(noise.max(RESOLUTION)).recip() } else { 1.0 };
        let sharpness: Vec<f64> = noise.iter().copied().map(sharp).collect();
        let strength = (basis.cols() as f64 / basis.rows().max(1) as f64).sqrt();
        let loading = |k, j| strength * f64::from(basis[(k, j)]) * sharpness[j];
        let loadings = Matrix::from_fn(basis.rows(), basis.cols(), loading);
        let (directions, variances) = match basis.rows() {
            0 => (loadings, Vec::new()),
            _ => {
                let svd = dense::svd(&loadings)?;
                (svd.right, svd.values.iter().map(|value| 1.0 + value * value).collect())
            }
        };
        Ok(Self { mean: vec![0.0; basis.cols()], sharpness, directions, variances })
    }

    pub fn features(&self) -> usize {
        self.mean.len()
    }

    /// The Gaussian of `rows`, starting from this one. A row counts with the square of its weight. At least
    /// `rank` directions are looked for.
    pub fn refit(
        &self,
        mut rows: Matrix<f64>,
        weights: &[f64],
        rank: usize,
        random: &mut Random,
    ) -> Result<Self> {
        let features = self.features();
        let count = weights.iter().map(|weight| weight * weight).sum::<f64>().max(1.0);
        let mut fitted = Self { mean: centre(&mut rows, weights), ..self.clone() };
        let affordable = (count as usize / ROWS_PER_DIRECTION).max(rank).min(features);
        let most = if features <= MAX_NARROW_FEATURES {
            affordable
        } else {
            affordable.min(rank + MAX_EXTRA_DIRECTIONS)
        };
        let scaled_by = |rows: &mut Matrix<f64>, factors: &[f64]| {
            rows.iter_rows_mut()
                .for_each(|row| row.iter_mut().zip(factors).for_each(|(cell, by)| *cell *= by));
        };
        scaled_by(&mut rows, &Vec::from_iter(self.sharpness.iter().map(|sharp| sharp / count.sqrt())));
        for step in 1..=STEPS {
            let kept = fitted.directions.rows().max(rank);
            let tried = if most == features { most } else { most.min(2 * kept + SPARE_DIRECTIONS) };
            let floor = fitted.noise_floor();
            fitted.find_directions(&rows, tried, &floor, features as f64 / count, random)?;
            if step < STEPS {
                let factors = fitted.noise_factors(&rows, &floor, count);
                scaled_by(&mut rows, &factors);
                scaled_by(&mut fitted.directions, &factors);
                fitted.sharpness.iter_mut().zip(&factors).for_each(|(sharp, factor)| *sharp *= factor);
            }
        }
        Ok(fitted)
    }

    /// The variance that is added to each feature, in units of its noise.
    fn noise_floor(&self) -> Vec<f64> {
        let least = (MIN_NOISE_SHARE / median(self.sharpness.iter().copied())).max(f64::from(RESOLUTION));
        self.sharpness.iter().map(|sharp| (least * sharp).powi(2)).collect()
    }

    /// Keeps those of the `tried` strongest directions of `rows` that stand out of sampling noise. `aspect`
    /// is features over rows.
    fn find_directions(
        &mut self,
        rows: &Matrix<f64>,
        tried: usize,
        floor: &[f64],
        aspect: f64,
        random: &mut Random,
    ) -> Result<()> {
        let features = self.features();
        let span = if tried == features {
            Matrix::from_fn(features, features, |i, j| f64::from(i == j))
        } else {
            let mut guess = self.directions.select_rows(0..self.directions.rows().min(tried));
            guess.append(&random.gaussian(tried - guess.rows(), features));
            // Orthogonal first, or the strong directions would drown the new ones in rounding error.
            let along = dense::row_products(rows, &dense::orthonormal_rows(&guess));
            dense::orthonormal_rows(&dense::column_products(&along, rows))
        };
        let mut covariance = dense::gram(&dense::row_products(rows, &span));
        let floored = Matrix::from_fn(tried, features, |k, j| span[(k, j)] * floor[j]);
        dense::add_row_products(floored.values(), &span, covariance.values_mut());
        let eigen = dense::eigen(&covariance)?;

        // Marchenko and Pastur's edges, and the inverse of the bias that sampling gives a variance beyond them.
        let unbiased = |variance: f64| {
            let sum = variance + 1.0 - aspect;
            if variance > (1.0 + aspect.sqrt()).powi(2) {
                Some((sum + (sum * sum - 4.0 * variance).max(0.0).sqrt()) / 2.0)
            } else if tried == features && aspect < 1.0 && variance < (1.0 - aspect.sqrt()).powi(2) {
                Some(variance.max(f64::EPSILON.sqrt()) / (1.0 - aspect))
            } else {
                None
            }
        };
        let kept = (0..tried).filter_map(|k| Some((k, unbiased(eigen.values[k])?)));
        let (places, variances): (Vec<usize>, Vec<f64>) = kept.unzip();
        self.directions = dense::product(&eigen.vectors.select_rows(places), &span);
        self.variances = variances;
        Ok(())
    }

    /// What each feature's sharpness must be multiplied by, for the model to have the variance of `rows`.
    fn noise_factors(&self, rows: &Matrix<f64>, floor: &[f64], count: f64) -> Vec<f64> {
        /// Rows whose residuals are held at once.
        const CHUNK_ROWS: usize = 32;
        let features = self.features();
        let mut energies = vec![0.0; features];
        for chunk in rows.values().chunks(CHUNK_ROWS * features) {
            let mut along = vec![0.0; chunk.len() / features * self.directions.rows()];
            let mut residuals = chunk.to_vec();
            dense::add_row_products(chunk, &self.directions, &mut along);
            dense::add_product(-1.0, &along, &self.directions, &mut residuals);
            for row in residuals.chunks_exact(features) {
                energies.iter_mut().zip(row).for_each(|(energy, cell)| *energy += cell * cell);
            }
        }
        let inflation = self.inflation(count);
        let factor = |j: usize| {
            let leverage: f64 = self.directions.column(j).map(|cell| cell * cell).sum();
            let variance = inflation * energies[j] + leverage + floor[j] * (1.0 - leverage);
            variance.max(floor[j]).sqrt().recip()
        };
        (0..features).map(factor).collect()
    }

    /// How much larger the residuals of new rows are than those of the `rows` that it was fitted to.
    pub fn inflation(&self, rows: f64) -> f64 {
        (rows + 1.0) / (rows - self.directions.rows() as f64 - 1.0).max(1.0)
    }

    /// Multiplies each of `rows` by the precision matrix. `along` is a buffer.
    #[inline(always)]
    pub fn pull(&self, rows: &mut [f64], origin: Origin, along: &mut Vec<f64>) {
        self.whiten(rows, origin, along);
        for row in along.chunks_exact_mut(self.variances.len().max(1)) {
            row.iter_mut().zip(&self.variances).for_each(|(cell, variance)| *cell -= *cell / variance);
        }
        dense::add_product(-1.0, along, &self.directions, rows);
        for row in rows.chunks_exact_mut(self.features()) {
            row.iter_mut().zip(&self.sharpness).for_each(|(cell, sharp)| *cell *= sharp);
        }
    }

    /// The squared Mahalanobis distance of `row`, which it overwrites. `along` is a buffer.
    #[inline(always)]
    pub fn distance(&self, row: &mut [f64], along: &mut Vec<f64>) -> f64 {
        self.whiten(row, Origin::Mean, along);
        let spared =
            along.iter().zip(&self.variances).map(|(cell, variance)| (cell - cell / variance) * cell);
        (dense::dot(row, row) - spared.sum::<f64>()).max(0.0)
    }

    /// Puts `rows` in units of the noise, and their coordinates in `along`.
    #[inline(always)]
    fn whiten(&self, rows: &mut [f64], origin: Origin, along: &mut Vec<f64>) {
        let share = f64::from(origin == Origin::Mean);
        for row in rows.chunks_exact_mut(self.features()) {
            for ((cell, mean), sharp) in row.iter_mut().zip(&self.mean).zip(&self.sharpness) {
                *cell = (*cell - share * mean) * sharp;
            }
        }
        along.clear();
        along.resize(rows.len() / self.features() * self.variances.len(), 0.0);
        dense::add_row_products(rows, &self.directions, along);
    }

    /// The share of each feature's precision that the directions account for.
    pub fn leverage(&self) -> Vec<f64> {
        let mut shares = vec![0.0; self.features()];
        for (direction, variance) in self.directions.iter_rows().zip(&self.variances) {
            let spared = 1.0 - variance.recip();
            shares.iter_mut().zip(direction).for_each(|(share, cell)| *share += spared * cell * cell);
        }
        shares
    }

    /// The diagonal of the precision matrix.
    pub fn diagonal(&self) -> Vec<f64> {
        let cell = |(share, sharp): (f64, &f64)| (1.0 - share).max(f64::EPSILON) * sharp * sharp;
        self.leverage().into_iter().zip(&self.sharpness).map(cell).collect()
    }
}

/// Takes the weighted mean out of `rows`, multiplies each by its weight, and returns the mean.
pub fn centre(rows: &mut Matrix<f64>, weights: &[f64]) -> Vec<f64> {
    let squares: Vec<f64> = weights.iter().map(|weight| weight * weight).collect();
    let mut mean = vec![0.0; rows.cols()];
    dense::add_product(squares.iter().sum::<f64>().max(f64::EPSILON).recip(), &squares, rows, &mut mean);
    for (row, weight) in rows.iter_rows_mut().zip(weights) {
        row.iter_mut().zip(&mean).for_each(|(cell, mean)| *cell = (*cell - mean) * weight);
    }
    mean
}
