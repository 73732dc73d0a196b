//! A sample as `offset + coefficients · basis`, by alternating robust fits of its features and rows.
//!
//! Fitting every feature to a row factor that was found on some of them is the generalized Nyström
//! extension (the paper's equation 5), with a robust fit in place of the pseudo-inverse. Repeating
//! it removes the bias that the nuclear norm leaves in small clusters.

use super::robust::{SIGMAS_PER_MEDIAN, column_spreads, median, row_sizes, row_weights};
use super::row_fit::{ROUNDING, RowFit};
use super::spectrum::{Spectrum, leverage, project_out, subtract, without_lone_directions};
use crate::math::{Matrix, dense, vector};
use crate::{Result, Runtime};

/// A residual within this many of its feature's noise levels has full weight in a row's fit.
pub const TOLERATED: f32 = 3.0;

/// Sweeps at most. On exact data each gains several digits.
const SWEEPS: usize = 5;

/// A sweep is kept if it lowers the rows' mean log level by this much. Sweeps that gain less only
/// let the basis creep toward corruption that is dense in places.
const GAIN: f32 = 0.15;

/// A direction is noise unless its singular value is this many times the largest that noise gives.
const ABOVE_NOISE: f32 = 1.25;

/// A row with more leverage than this stands alone, and others must hold this share of a direction.
const LONE_ROWS: (f32, f32) = (0.7, 0.2);

/// The same for features, which may be few.
const LONE_FEATURES: (f32, f32) = (0.9, 0.05);

/// No feature's noise is under this share of the typical one: a constant has no scale of its own.
const QUIETEST: f32 = 0.25;

/// Rows in standard units, and what is needed to weigh them.
pub struct Sample {
    pub values: Matrix,
    /// The typical size of a cell in each row.
    pub sizes: Vec<f32>,
}

impl Sample {
    pub fn new(values: Matrix) -> Self {
        Self { sizes: row_sizes(&values), values }
    }

    pub fn append(&mut self, other: &Self) {
        self.values.append(&other.values);
        self.sizes.extend(&other.sizes);
    }
}

/// A model of a sample.
#[derive(Debug, Clone)]
pub struct Factors {
    pub offset: Vec<f32>,
    /// Orthonormal rows, strongest first.
    pub basis: Matrix,
    /// A row for each of the sample's.
    pub coefficients: Matrix,
    /// The median residual of each row; NaN where too little is observed.
    pub levels: Vec<f32>,
    /// The standard deviation of each feature's residuals; infinite where too little is observed.
    pub noise: Vec<f32>,
}

/// Whether a polish may drop directions that are noise, or that rest on one row or feature.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rank {
    AtMost,
    Exactly,
}

impl Factors {
    /// The factors of `sample`, from a guess at its `coefficients` and at the `level` of its residuals.
    pub fn polish(
        sample: &Sample,
        coefficients: &Matrix,
        level: f32,
        rank: Rank,
        runtime: &Runtime,
    ) -> Result<Self> {
        let badness = |factors: &Self| {
            let known = factors.levels.iter().zip(&sample.sizes).filter(|(level, _)| !level.is_nan());
            let logs: Vec<f32> =
                known.map(|(level, size)| (level + ROUNDING * size + f32::MIN_POSITIVE).ln()).collect();
            logs.iter().sum::<f32>() / logs.len().max(1) as f32
        };
        let mut best = Self::sweep(sample, coefficients, level, None, rank, runtime)?;
        for _ in 1..SWEEPS {
            if best
                .levels
                .iter()
                .zip(&sample.sizes)
                .all(|(&level, size)| level.is_nan() || level <= ROUNDING * size.max(0.5))
            {
                break;
            }
            let next =
                Self::sweep(sample, &best.coefficients, best.level(), Some(&best.noise), rank, runtime)?;
            if badness(&next) > badness(&best) - GAIN {
                break;
            }
            best = next;
        }
        Ok(best)
    }

    /// The count of directions.
    pub fn rank(&self) -> usize {
        self.basis.rows()
    }

    /// The level of a typical row.
    pub fn level(&self) -> f32 {
        median(self.levels.iter().copied())
    }

    /// Fits more rows to the basis, and appends their coefficients and levels.
    pub fn extend(&mut self, rows: &Matrix, runtime: &Runtime) -> Result<()> {
        let (coefficients, levels) = fit_rows(rows, &self.offset, &self.basis, Some(&self.noise), runtime)?;
        self.coefficients.append(&coefficients);
        self.levels.extend(levels);
        Ok(())
    }

    /// What the model leaves of these `rows` and `features` of the sample.
    pub fn residuals(&self, sample: &Sample, rows: &[usize], features: &[usize]) -> Matrix {
        let cell = |i: usize, j: usize| sample.values[(rows[i], features[j])] - self.offset[features[j]];
        let mut residuals = Matrix::from_fn(rows.len(), features.len(), cell);
        let coefficients = self.coefficients.select_rows(rows.iter().copied());
        subtract(&mut residuals, &dense::product(&coefficients, &self.basis.select_cols(features)));
        residuals
    }

    /// Fits the features to `coefficients`, then the rows to the basis that results.
    fn sweep(
        sample: &Sample,
        coefficients: &Matrix,
        level: f32,
        noise: Option<&[f32]>,
        rank: Rank,
        runtime: &Runtime,
    ) -> Result<Self> {
        let (rows, features) = (sample.values.rows(), sample.values.cols());
        let weights = row_weights(&sample.sizes, level);
        let mut design = Matrix::from_vec(1, rows, weights.clone());
        let length = vector::normalize(design.values_mut());
        let mut row_factor =
            Matrix::from_fn(coefficients.cols(), rows, |k, i| coefficients[(i, k)] * weights[i]);
        project_out(&mut row_factor, &design);
        let mut row_factor = Spectrum::of(&row_factor)?.right;
        // Whitening magnifies what rounding left of the offset in a weak direction.
        project_out(&mut row_factor, &design);
        row_factor = Spectrum::of(&row_factor)?.right;
        if rank == Rank::AtMost {
            row_factor = without_lone_directions(row_factor, LONE_ROWS.0, LONE_ROWS.1)?;
        }
        design.append(&row_factor);

        let load = |j: usize, column: &mut [f32]| {
            for ((out, cell), weight) in column.iter_mut().zip(sample.values.column(j)).zip(&weights) {
                *out = cell * weight;
            }
        };
        let (loadings, feature_levels) = RowFit::new(&design).fit_each(features, &load, runtime)?;
        let offset: Vec<f32> = loadings.column(0).map(|value| value / length).collect();
        let spectrum =
            Spectrum::of(&Matrix::from_fn(row_factor.rows(), features, |k, j| loadings[(j, k + 1)]))?;
        let basis = if rank == Rank::AtMost {
            let energy: f32 =
                feature_levels.iter().filter(|level| !level.is_nan()).map(|level| level * level).sum();
            let sigma = SIGMAS_PER_MEDIAN * (energy / features as f32).sqrt();
            let edge = ABOVE_NOISE * sigma * ((rows as f32).sqrt() + (features as f32).sqrt());
            let least = edge.max(10.0 * ROUNDING * spectrum.values.first().unwrap_or(&0.0));
            let strong =
                spectrum.truncated(spectrum.values.iter().take_while(|&&value| value > least).count());
            without_lone_directions(strong.right, LONE_FEATURES.0, LONE_FEATURES.1)?
        } else {
            spectrum.right
        };

        let (coefficients, levels) = fit_rows(&sample.values, &offset, &basis, noise, runtime)?;
        let mut factors = Self { offset, basis, coefficients, levels, noise: Vec::new() };
        factors.noise = factors.measure_noise(sample, runtime)?;
        for (noise, _) in factors.noise.iter_mut().zip(feature_levels).filter(|(_, level)| level.is_nan()) {
            *noise = f32::INFINITY;
        }
        Ok(factors)
    }

    fn measure_noise(&self, sample: &Sample, runtime: &Runtime) -> Result<Vec<f32>> {
        /// Features in a task.
        const BAND: usize = 64;
        let rows: Vec<usize> = (0..self.levels.len()).filter(|&i| !self.levels[i].is_nan()).collect();
        let features: Vec<usize> = (0..self.offset.len()).collect();
        let bands: Vec<&[usize]> = features.chunks(BAND).collect();
        let band =
            |task: usize| Ok(column_spreads(&self.residuals(sample, &rows, bands[task]), rows.len().max(1)));
        let mut noise =
            runtime.collect(bands.len(), 4 * rows.len() * (2 * BAND + self.rank()), band)?.concat();
        // A fit absorbs its leverage's share of a cell's noise.
        noise
            .iter_mut()
            .zip(leverage(&self.basis))
            .for_each(|(noise, share)| *noise /= (1.0 - share).max(0.05).sqrt());
        let least =
            (QUIETEST * median(noise.iter().copied().filter(|&noise| noise > 0.0))).max(ROUNDING / 2.0);
        Ok(noise.iter().map(|noise| noise.max(least)).collect())
    }
}

fn fit_rows(
    rows: &Matrix,
    offset: &[f32],
    basis: &Matrix,
    noise: Option<&[f32]>,
    runtime: &Runtime,
) -> Result<(Matrix, Vec<f32>)> {
    let fit = RowFit::new(basis).tolerating(noise.unwrap_or_default().iter().map(|noise| TOLERATED * noise));
    let load = |i: usize, out: &mut [f32]| {
        out.iter_mut().zip(rows.row(i)).zip(offset).for_each(|((out, cell), offset)| *out = cell - offset);
    };
    fit.fit_each(rows.rows(), &load, runtime)
}
