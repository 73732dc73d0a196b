//! A sample as `offset + coefficients · basis`, by alternating robust fits of its features and rows.
//!
//! Fitting every feature to a row factor that was found on some of them is the generalized Nyström
//! extension (the paper's equation 5), with a robust fit in place of the pseudo-inverse. Repeating
//! it removes the bias that the nuclear norm leaves in small clusters.

use super::robust::{column_spreads, row_sizes, row_weights};
use super::row_fit::{RELATIVE_ROUNDING, RowFit};
use super::svd::{ThinSvd, leverage, project_out, subtract, without_lone_directions};
use crate::math::stats::{SIGMAS_PER_MAD, median};
use crate::math::{Matrix, Random, dense, vector};
use crate::runtime::Tasks;
use crate::{Result, Runtime};

/// A residual within this many of its feature's noise levels has full weight in a row's fit.
pub const FULL_WEIGHT_SIGMAS: f32 = 3.0;

/// The most sweeps of a polish. On exact data each gains several digits.
const MAX_SWEEPS: usize = 5;

/// A sweep is kept if it lowers the mean log residual of the rows, or of the features, by this much. Sweeps
/// that gain less only let the basis creep toward corruption that is dense in places.
const MIN_LOG_GAIN: f32 = 0.15;

/// A sweep is also kept if it lowers one feature's noise by this factor, or lowers the rank, and harms
/// neither mean.
const MIN_NOISE_DROP: f32 = 10.0;

/// A direction is noise unless its singular value is this many times the largest that noise gives.
const NOISE_EDGE_FACTOR: f32 = 1.25;

/// Ten times what rounding gives. It is the smallest singular value of a direction, as a share of the
/// largest, and the smallest noise of a feature, in standard units.
pub const RESOLUTION: f32 = 10.0 * RELATIVE_ROUNDING;

/// A residual under this share of a typical cell is exact for any purpose.
pub const NEGLIGIBLE_RESIDUAL: f32 = 1e-3;

/// A row with more leverage than this is lone: no other can confirm or correct it.
const MAX_ROW_LEVERAGE: f32 = 0.7;

/// A feature with more leverage than this is lone. The limit is higher because features may be few.
const MAX_FEATURE_LEVERAGE: f32 = 0.9;

/// The share of a direction that the other features must hold. With less, it is one feature's spikes.
const MIN_SUPPORT: f32 = 0.05;

/// Times that lone rows are looked for, since leaving some out can leave others alone.
const MAX_EXCLUSION_ROUNDS: usize = 4;

/// No feature's noise is under this share of the typical one: a constant has no scale of its own.
const MIN_NOISE_SHARE: f32 = 0.25;

/// Sampled rows in standard units.
pub struct StandardizedSample {
    pub values: Matrix,
    /// The typical size of a cell in each row.
    pub sizes: Vec<f32>,
}

impl StandardizedSample {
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
    /// The standard deviation with which a row's other cells predict each feature; infinite where too
    /// little is observed.
    pub noise: Vec<f32>,
}

/// How a sample's factors were found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FitKind {
    /// By least squares, which left no residual.
    Exact,
    /// With corrupted cells set aside.
    Robust,
}

/// Whether a polish may drop directions that are noise, or that rest on one row or feature.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RankPolicy {
    MayDrop,
    Keep,
}

/// Features in a band, whose noise one task measures.
const TASK_FEATURES: usize = 64;

/// What a worker holds for one band of the features in that many `rows`.
pub fn band_bytes(rows: usize, rank: usize) -> usize {
    4 * rows * (2 * TASK_FEATURES + rank)
}

impl Factors {
    /// The factors of `sample`, from a guess at its `coefficients` and at the `level` of its residuals.
    pub fn polish(
        sample: &StandardizedSample,
        coefficients: &Matrix,
        level: f32,
        policy: RankPolicy,
        runtime: &Runtime,
    ) -> Result<Self> {
        let mean_log = |sizes: &[f32]| {
            let logs: Vec<f32> = sizes
                .iter()
                .filter(|size| size.is_finite())
                .map(|size| (size + RELATIVE_ROUNDING).ln())
                .collect();
            logs.iter().sum::<f32>() / logs.len().max(1) as f32
        };
        let mut best = Self::sweep(sample, coefficients, level, &[], policy, runtime)?;
        for _ in 1..MAX_SWEEPS {
            let rounded =
                |(&level, size): (&f32, &f32)| level.is_nan() || level <= RELATIVE_ROUNDING * size.max(0.5);
            if best.levels.iter().zip(&sample.sizes).all(rounded)
                && best.noise.iter().all(|&noise| noise <= RESOLUTION)
            {
                break;
            }
            let next = Self::sweep(sample, &best.coefficients, best.level(), &best.noise, policy, runtime)?;
            let gains = [
                mean_log(&best.levels) - mean_log(&next.levels),
                mean_log(&best.noise) - mean_log(&next.noise),
            ];
            // One feature among hundreds hardly moves a mean.
            let improves_one = next.rank() < best.rank()
                || best.noise.iter().zip(&next.noise).any(|(old, new)| *old > MIN_NOISE_DROP * new);
            if gains[0].max(gains[1]) < MIN_LOG_GAIN
                && !(improves_one && gains[0].min(gains[1]) > -MIN_LOG_GAIN)
            {
                break;
            }
            best = next;
        }
        // The first fit knows no noise, and passes too closely through the features of most leverage.
        if best.level() > RESOLUTION {
            (best.coefficients, best.levels) =
                fit_rows(&sample.values, &best.offset, &best.basis, &best.noise, runtime)?;
            let measured = best.measure_noise(sample, runtime)?;
            for (noise, new) in best.noise.iter_mut().zip(measured).filter(|(noise, _)| noise.is_finite()) {
                *noise = new;
            }
        }
        Ok(best)
    }

    /// The least-squares factors of `sample`, if at most `rank` directions fit it exactly.
    pub fn exact(
        sample: &StandardizedSample,
        rank: usize,
        random: &mut Random,
        runtime: &Runtime,
    ) -> Result<Option<Self>> {
        let rows = sample.values.rows();
        let features = sample.values.cols();
        if 2 * rank > rows.min(features) || sample.values.values().iter().any(|cell| cell.is_nan()) {
            return Ok(None);
        }
        let mut offset = Matrix::zeros(1, features);
        for row in sample.values.iter_rows() {
            offset.values_mut().iter_mut().zip(row).for_each(|(mean, cell)| *mean += cell / rows as f32);
        }
        let mut rest = Matrix::from_fn(rows, features, |i, j| sample.values[(i, j)] - offset[(0, j)]);
        let svd = ThinSvd::leading(&rest, &offset.select_rows(0..0), rank + 1, random)?;
        let basis = svd.above(RELATIVE_ROUNDING * svd.values.first().unwrap_or(&0.0)).right;
        if !(1..=rank).contains(&basis.rows()) {
            return Ok(None);
        }
        runtime.check()?;
        let coefficients = dense::row_products(&rest, &basis);
        subtract(&mut rest, &dense::product(&coefficients, &basis));
        let has_residual = |i: usize| {
            let largest = sample.values.row(i).iter().fold(0.0, |largest, cell| cell.abs().max(largest));
            rest.row(i).iter().any(|cell| cell.abs() > NEGLIGIBLE_RESIDUAL + RESOLUTION * largest)
        };
        if (0..rows).any(has_residual) {
            return Ok(None);
        }
        let levels = rest.iter_rows().map(|row| median(row.iter().map(|cell| cell.abs()))).collect();
        let mut factors =
            Self { offset: offset.into_values(), basis, coefficients, levels, noise: Vec::new() };
        factors.noise = factors.measure_noise(sample, runtime)?;
        Ok(Some(factors))
    }

    /// Each feature's noise over the typical one where that is high, and else 1; `None` if none is high.
    /// Unless its unit grows by that factor, a feature that is mostly noise has as much influence on a
    /// row's fit as a precise one.
    pub fn noise_ratios(&self) -> Option<Vec<f32>> {
        /// Noise within this factor of the typical costs a fit little.
        const MAX_NOISE_RATIO: f32 = 2.0;
        let typical =
            median(self.noise.iter().copied().filter(|noise| noise.is_finite())).max(NEGLIGIBLE_RESIDUAL);
        let ratio = |&noise: &f32| {
            if noise.is_finite() && noise > MAX_NOISE_RATIO * typical { noise / typical } else { 1.0 }
        };
        let ratios: Vec<f32> = self.noise.iter().map(ratio).collect();
        ratios.iter().any(|&ratio| ratio > 1.0).then_some(ratios)
    }

    /// Whether some direction rests on one row or one feature alone.
    pub fn has_lone_cell(&self) -> Result<bool> {
        let design = design_of(&self.coefficients, &vec![1.0; self.levels.len()])?;
        Ok(leverage(&design).into_iter().chain(leverage(&self.basis)).any(|share| share > 0.999))
    }

    pub fn rank(&self) -> usize {
        self.basis.rows()
    }

    /// The level of a typical row.
    pub fn level(&self) -> f32 {
        median(self.levels.iter().copied())
    }

    /// Fits more rows to the basis, and appends their coefficients and levels.
    pub fn extend(&mut self, rows: &Matrix, runtime: &Runtime) -> Result<()> {
        let (coefficients, levels) = fit_rows(rows, &self.offset, &self.basis, &self.noise, runtime)?;
        self.coefficients.append(&coefficients);
        self.levels.extend(levels);
        Ok(())
    }

    /// What the model leaves of these `rows` and `features` of the sample.
    pub fn residuals(&self, sample: &StandardizedSample, rows: &[usize], features: &[usize]) -> Matrix {
        let cell = |i: usize, j: usize| sample.values[(rows[i], features[j])] - self.offset[features[j]];
        let mut residuals = Matrix::from_fn(rows.len(), features.len(), cell);
        let coefficients = self.coefficients.select_rows(rows.iter().copied());
        subtract(&mut residuals, &dense::product(&coefficients, &self.basis.select_cols(features)));
        residuals
    }

    /// Fits the features to `coefficients`, then the rows to the basis that results. `noise` is empty
    /// until it is known.
    fn sweep(
        sample: &StandardizedSample,
        coefficients: &Matrix,
        level: f32,
        noise: &[f32],
        policy: RankPolicy,
        runtime: &Runtime,
    ) -> Result<Self> {
        let rows = sample.values.rows();
        let features = sample.values.cols();
        let mut weights = row_weights(&sample.sizes, level);
        let design = match policy {
            RankPolicy::MayDrop => design_without_lone_rows(coefficients, &mut weights)?,
            RankPolicy::Keep => design_of(coefficients, &weights)?,
        };

        let load = |j: usize, column: &mut [f32]| {
            for ((out, cell), weight) in column.iter_mut().zip(sample.values.column(j)).zip(&weights) {
                *out = if *weight > 0.0 { cell * weight } else { f32::NAN };
            }
        };
        let (loadings, feature_levels) = RowFit::new(&design).fit_each(features, &load, runtime)?;
        let length = vector::energy(&weights).sqrt();
        let offset: Vec<f32> = loadings.column(0).map(|value| value / length).collect();
        let loadings = Matrix::from_fn(design.rows() - 1, features, |k, j| loadings[(j, k + 1)]);
        let svd = ThinSvd::of(&loadings)?;
        let basis = if policy == RankPolicy::MayDrop {
            let energy: f32 =
                feature_levels.iter().filter(|level| !level.is_nan()).map(|level| level * level).sum();
            let sigma = SIGMAS_PER_MAD * (energy / features as f32).sqrt();
            let edge = NOISE_EDGE_FACTOR * sigma * ((rows as f32).sqrt() + (features as f32).sqrt());
            let floor = edge.max(RESOLUTION * svd.values.first().unwrap_or(&0.0));
            without_lone_directions(svd.above(floor).right, MAX_FEATURE_LEVERAGE, MIN_SUPPORT)?
        } else {
            svd.right
        };

        let (coefficients, levels) = fit_rows(&sample.values, &offset, &basis, noise, runtime)?;
        let mut factors = Self { offset, basis, coefficients, levels, noise: Vec::new() };
        factors.noise = factors.measure_noise(sample, runtime)?;
        for (noise, _) in factors.noise.iter_mut().zip(feature_levels).filter(|(_, level)| level.is_nan()) {
            *noise = f32::INFINITY;
        }
        Ok(factors)
    }

    fn measure_noise(&self, sample: &StandardizedSample, runtime: &Runtime) -> Result<Vec<f32>> {
        let rows: Vec<usize> = (0..self.levels.len()).filter(|&i| !self.levels[i].is_nan()).collect();
        let features: Vec<usize> = (0..self.offset.len()).collect();
        let bands: Vec<&[usize]> = features.chunks(TASK_FEATURES).collect();
        let band =
            |task: usize| Ok(column_spreads(&self.residuals(sample, &rows, bands[task]), rows.len().max(1)));
        let worker_bytes = band_bytes(rows.len(), self.rank());
        let mut noise = runtime.collect(Tasks { count: bands.len(), worker_bytes }, band)?.concat();
        // A cell that is set aside does not draw the fit toward itself, so its residual is this much larger.
        for (noise, share) in noise.iter_mut().zip(leverage(&self.basis)) {
            *noise /= (1.0 - share).max(0.1);
        }
        let floor =
            (MIN_NOISE_SHARE * median(noise.iter().copied().filter(|&noise| noise > 0.0))).max(RESOLUTION);
        Ok(noise.iter().map(|noise| noise.max(floor)).collect())
    }
}

/// An orthonormal basis of the weighted columns of `coefficients`, after a first row for the offset.
fn design_of(coefficients: &Matrix, weights: &[f32]) -> Result<Matrix> {
    let mut design = Matrix::from_vec(1, weights.len(), weights.to_vec());
    vector::normalize(design.values_mut());
    let mut others =
        Matrix::from_fn(coefficients.cols(), weights.len(), |k, i| coefficients[(i, k)] * weights[i]);
    // Twice, because whitening magnifies what rounding left of the offset in a weak direction.
    for _ in 0..2 {
        project_out(&mut others, &design);
        others = ThinSvd::of(&others)?.right;
    }
    design.append(&others.select_rows(0..others.rows().min(weights.len() - 1)));
    Ok(design)
}

/// [`design_of`], after the weights of lone rows are set to zero. The rows are left out rather than their
/// directions, which other rows may hold weakly but truly.
fn design_without_lone_rows(coefficients: &Matrix, weights: &mut [f32]) -> Result<Matrix> {
    let mut design = design_of(coefficients, weights)?;
    for _ in 0..MAX_EXCLUSION_ROUNDS {
        let shares = leverage(&design);
        let none_lone = shares.iter().all(|&share| share <= MAX_ROW_LEVERAGE);
        let all_lone = shares.iter().all(|&share| share > MAX_ROW_LEVERAGE || share == 0.0);
        if none_lone || all_lone {
            break;
        }
        for (weight, _) in weights.iter_mut().zip(shares).filter(|(_, share)| *share > MAX_ROW_LEVERAGE) {
            *weight = 0.0;
        }
        design = design_of(coefficients, weights)?;
    }
    Ok(design)
}

/// The coefficients and the level of each of `rows`.
fn fit_rows(
    rows: &Matrix,
    offset: &[f32],
    basis: &Matrix,
    noise: &[f32],
    runtime: &Runtime,
) -> Result<(Matrix, Vec<f32>)> {
    let fit = RowFit::new(basis).tolerating(noise.iter().map(|noise| FULL_WEIGHT_SIGMAS * noise));
    let load = |i: usize, out: &mut [f32]| {
        out.iter_mut().zip(rows.row(i)).zip(offset).for_each(|((out, cell), offset)| *out = cell - offset);
    };
    fit.fit_each(rows.rows(), &load, runtime)
}
