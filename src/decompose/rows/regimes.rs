//! A mixture of Gaussians, for a narrow table whose rows are of several kinds or lie on a curve.
//!
//! It only corrects fills. How far it is trusted over the one Gaussian is measured on rows that it has not
//! seen, and a table on which it gains nothing has none.

use serde::{Deserialize, Serialize};

use super::gaussian::centre;
use crate::math::{Matrix, Random, dense, kmeans, vector};
use crate::runtime::Tasks;
use crate::{Result, Runtime};

/// The most regimes, and the most cells of their precisions together: what filling a row costs.
const MAX_REGIMES: usize = 24;
const MAX_CELLS: usize = 24_000;

/// Rows that a regime needs for each feature, and the most rows that are fitted.
const ROWS_PER_FEATURE: usize = 8;
const MAX_ROWS: usize = 4096;

/// Times that rows are moved to their likeliest regime, before the trust is measured.
const STEPS: usize = 2;

/// One of this many groups of rows is held out. Groups are of neighbours, which would tell of each other.
const FOLDS: usize = 6;
const GROUP_ROWS: usize = 16;

/// Cells of a held-out row that are predicted.
const TRIED_CELLS: usize = 4;

/// The share of the squared error that the mixture must remove.
const MIN_GAIN: f64 = 0.02;

/// Regimes are estimates too, so their likelihoods count for only this much.
const TEMPERING: f64 = 0.5;

/// The share of a feature's variance that it has in every regime, even one in which it is constant.
const MIN_VARIANCE_SHARE: f64 = 1e-4;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Regimes {
    /// The one Gaussian of the same rows.
    pub whole: Regime,
    pub parts: Vec<Regime>,
    /// The share of the difference between their fills that is added to the row model's.
    pub trust: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Regime {
    pub mean: Vec<f64>,
    pub precision: Matrix<f64>,
    /// The logarithm of its share of the rows, times its density at its mean.
    pub height: f64,
}

/// One thread's buffers.
#[derive(Debug, Clone, Default)]
pub struct RegimeBuffers {
    centred: Vec<f64>,
    pull: Vec<f64>,
    covariance: Vec<f64>,
    /// Each regime's fills, one after the other, and its log likelihood.
    fills: Vec<f64>,
    likelihoods: Vec<f64>,
    corrections: Vec<f64>,
}

impl Regime {
    /// From rows, and the `prior` covariance that counts as one row for each feature.
    fn of(mut rows: Matrix<f64>, prior: &Matrix<f64>) -> Self {
        let (count, features) = (rows.rows(), rows.cols());
        let mean = centre(&mut rows, &vec![1.0; count]);
        let mut precision = dense::gram(&rows);
        for (cell, prior) in precision.values_mut().iter_mut().zip(prior.values()) {
            *cell = (*cell + features as f64 * prior) / (count + features) as f64;
        }
        let height = (count as f64).ln() - dense::invert_small(precision.values_mut(), features) / 2.0;
        Self { mean, precision, height }
    }

    /// Appends the conditional means of the `unknown` cells to the buffers, and the likelihood of the others.
    #[inline(always)]
    fn condition(&self, row: &[f64], unknown: &[usize], buffers: &mut RegimeBuffers) {
        let RegimeBuffers { centred, pull, covariance, fills, likelihoods, .. } = buffers;
        centred.clear();
        centred.extend(row.iter().zip(&self.mean).map(|(cell, mean)| cell - mean));
        unknown.iter().for_each(|&j| centred[j] = 0.0);
        pull.clear();
        pull.resize(row.len(), 0.0);
        dense::add_product(1.0, centred, &self.precision, pull);
        covariance.clear();
        unknown.iter().for_each(|&a| covariance.extend(unknown.iter().map(|&b| self.precision[(a, b)])));
        let mut energy = dense::dot(centred, pull) + dense::invert_small(covariance, unknown.len());
        for (&j, covariance) in unknown.iter().zip(covariance.chunks_exact(unknown.len().max(1))) {
            let fill = -unknown.iter().zip(covariance).map(|(&other, cell)| cell * pull[other]).sum::<f64>();
            energy += fill * pull[j];
            fills.push(self.mean[j] + fill);
        }
        likelihoods.push(self.height - energy / 2.0);
    }
}

impl Regimes {
    /// Of `rows`, in which the `unknown` cells of each hold guesses. `None` unless it fills better.
    pub fn fit(
        rows: &Matrix<f64>,
        unknown: &[Vec<usize>],
        random: &mut Random,
        runtime: &Runtime,
    ) -> Result<Option<Self>> {
        let features = rows.cols();
        let chosen = random.choose(rows.rows(), MAX_ROWS);
        let count =
            (chosen.len() / (ROWS_PER_FEATURE * features)).min(MAX_CELLS / features.pow(2)).min(MAX_REGIMES);
        if count < 2 || features < 2 {
            return Ok(None);
        }
        let mut rows = rows.select_rows(chosen.iter().copied());
        let mut centred = rows.clone();
        centre(&mut centred, &vec![1.0; rows.rows()]);
        let variance =
            |j| centred.column(j).map(|cell| cell * cell).sum::<f64>() / rows.rows() as f64 + 1e-12;
        let variances: Vec<f64> = (0..features).map(variance).collect();
        let point = |i, j| (centred[(i, j)] / (variances[j] * features as f64).sqrt()) as f32;
        let points = Matrix::from_fn(rows.rows(), features, point);
        let mut labels = kmeans(&points, &vec![1.0; rows.rows()], count, random);

        let (held_out, fitted): (Vec<usize>, Vec<usize>) =
            (0..rows.rows()).partition(|&i| (chosen[i] / GROUP_ROWS) % FOLDS == FOLDS / 2);
        let mut regimes = Self::of(&rows, &fitted, &labels, &variances);
        for _ in 0..STEPS {
            let moved = each_row(rows.rows(), runtime, |i, buffers| {
                regimes.likeliest(rows.row(i), &unknown[chosen[i]], buffers)
            })?;
            for (i, (label, fills)) in moved.into_iter().enumerate() {
                labels[i] = label;
                unknown[chosen[i]].iter().zip(fills).for_each(|(&j, fill)| rows[(i, j)] = fill);
            }
            regimes = Self::of(&rows, &fitted, &labels, &variances);
        }
        let trial = |place: usize, buffers: &mut _| {
            let i = held_out[place];
            let tried = (0..TRIED_CELLS.min(features)).map(|k| (place * TRIED_CELLS + k) % features);
            let tried = tried.filter(|j| !unknown[chosen[i]].contains(j));
            let errors = tried.map(|j| {
                regimes
                    .errors(rows.row(i), &unknown[chosen[i]], j, buffers)
                    .map(|error| error / variances[j].sqrt())
            });
            Vec::from_iter(errors)
        };
        let trust = trust(&each_row(held_out.len(), runtime, trial)?.concat());
        Ok(trust.map(|trust| Self {
            trust,
            ..Self::of(&rows, &Vec::from_iter(0..rows.rows()), &labels, &variances)
        }))
    }

    /// Of the `used` rows, each in the regime of its label.
    fn of(rows: &Matrix<f64>, used: &[usize], labels: &[u32], variances: &[f64]) -> Self {
        let features = rows.cols();
        let floor =
            Matrix::from_fn(features, features, |a, b| f64::from(a == b) * MIN_VARIANCE_SHARE * variances[a]);
        let members = |label| rows.select_rows(used.iter().copied().filter(|&i| labels[i] == label));
        let groups: Vec<Matrix<f64>> =
            (0..MAX_REGIMES as u32).map(members).filter(|group| group.rows() > 0).collect();
        let mut pooled = floor.clone();
        for mut group in groups.iter().cloned() {
            let weights = vec![1.0; group.rows()];
            centre(&mut group, &weights);
            dense::add_product(
                (used.len() as f64).recip(),
                group.transposed().values(),
                &group,
                pooled.values_mut(),
            );
        }
        Self {
            whole: Regime::of(rows.select_rows(used.iter().copied()), &floor),
            parts: groups.into_iter().map(|group| Regime::of(group, &pooled)).collect(),
            trust: 1.0,
        }
    }

    #[inline(always)]
    fn condition(&self, row: &[f64], unknown: &[usize], buffers: &mut RegimeBuffers) {
        buffers.fills.clear();
        buffers.likelihoods.clear();
        self.parts.iter().for_each(|part| part.condition(row, unknown, buffers));
    }

    /// The regime that a row is likeliest in, and its fills there.
    fn likeliest(&self, row: &[f64], unknown: &[usize], buffers: &mut RegimeBuffers) -> (u32, Vec<f64>) {
        self.condition(row, unknown, buffers);
        let best = vector::argmax(buffers.likelihoods.iter().copied());
        (best as u32, buffers.fills[best * unknown.len()..][..unknown.len()].to_vec())
    }

    /// With feature `j` hidden too: what the one Gaussian's fill lacks, and what the mixture adds to it.
    fn errors(&self, row: &[f64], unknown: &[usize], j: usize, buffers: &mut RegimeBuffers) -> [f64; 2] {
        let hidden = [unknown, &[j]].concat();
        let correction = self.corrections(row, &hidden, buffers)[unknown.len()];
        [row[j] - buffers.fills[buffers.fills.len() - 1], correction]
    }

    /// What to add to the fill of each of the `unknown` cells of `row`.
    #[inline(always)]
    pub fn corrections<'a>(
        &self,
        row: &[f64],
        unknown: &[usize],
        buffers: &'a mut RegimeBuffers,
    ) -> &'a [f64] {
        self.condition(row, unknown, buffers);
        let best = buffers.likelihoods.iter().copied().fold(f64::MIN, f64::max);
        buffers.likelihoods.iter_mut().for_each(|own| *own = (TEMPERING * (*own - best)).exp());
        let total: f64 = buffers.likelihoods.iter().sum();
        self.whole.condition(row, unknown, buffers);
        let (fills, plain) = buffers.fills.split_at(self.parts.len() * unknown.len());
        let correction = |place: usize| {
            let weighted = fills.iter().skip(place).step_by(unknown.len()).zip(&buffers.likelihoods);
            let change = weighted.map(|(fill, weight)| fill * weight).sum::<f64>() / total - plain[place];
            if change.is_finite() { self.trust * change } else { 0.0 }
        };
        buffers.corrections.clear();
        buffers.corrections.extend((0..unknown.len()).map(correction));
        &buffers.corrections
    }
}

/// The share of the corrections that best makes up the errors, if it gains enough. Each pair is an error and
/// its correction, in deviations. They are clipped, so that a few wild cells do not decide.
fn trust(pairs: &[[f64; 2]]) -> Option<f64> {
    const MAX_ERROR: f64 = 3.0;
    let loss = |trust: f64| -> f64 {
        pairs
            .iter()
            .map(|[error, correction]| (error - trust * correction).abs().min(MAX_ERROR).powi(2))
            .sum()
    };
    let best =
        (1..=10).map(|tenths| f64::from(tenths) / 10.0).min_by(|&a, &b| loss(a).total_cmp(&loss(b)))?;
    (loss(best) < (1.0 - MIN_GAIN) * loss(0.0)).then_some(best)
}

/// `work` for each of that many rows, on all threads.
fn each_row<R: Send>(
    rows: usize,
    runtime: &Runtime,
    work: impl Fn(usize, &mut RegimeBuffers) -> R + Sync,
) -> Result<Vec<R>> {
    const TASK_ROWS: usize = 256;
    let task = |task: usize| {
        let mut buffers = RegimeBuffers::default();
        Ok(Vec::from_iter(
            (task * TASK_ROWS..rows.min((task + 1) * TASK_ROWS)).map(|i| work(i, &mut buffers)),
        ))
    };
    Ok(runtime
        .collect(Tasks { count: rows.div_ceil(TASK_ROWS), worker_bytes: TASK_ROWS * size_of::<R>() }, task)?
        .into_iter()
        .flatten()
        .collect())
}
