//! What the rows before predict of a row: a vector autoregression, shrunk towards each feature's own.

use serde::{Deserialize, Serialize};

use super::gaussian::{Gaussian, MAX_NARROW_FEATURES, Origin, centre};
use crate::Result;
use crate::math::{Matrix, dense};

/// Earlier rows that a row depends on. Two give a level and a slope; a third gained nothing.
pub const LAGS: usize = 2;

/// The directions of a wide row that the next rows depend on, beside each feature's own cell.
const MAX_SUMMARY_DIRECTIONS: usize = 24;

/// Penalties on the other features' weights, in rows. Each feature takes the one that validates best.
const RIDGES: [f64; 7] = [0.1, 1.0, 10.0, 1e2, 1e3, 1e4, 1e9];

/// Each weight is charged this many degrees of freedom, since neighbouring rows are not independent evidence.
const FREEDOM_PER_WEIGHT: f64 = 2.0;

/// A row is predicted as `Σ own[l] ⊙ x + (x · summaryᵀ) · shared[l]`, where `x` is `l + 1` rows before it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lags {
    /// A row for each lag.
    pub own: Matrix<f64>,
    pub summary: Matrix<f64>,
    /// For each lag, a row for each of `summary`.
    pub shared: Vec<Matrix<f64>>,
}

impl Lags {
    /// Fits each of `targets`, which are rows of `rows` that follow their lags, with its weight. `alone` is
    /// the Gaussian of the rows.
    pub fn fit(rows: &Matrix<f64>, targets: &[usize], weights: &[f64], alone: &Gaussian) -> Result<Self> {
        let features = rows.cols();
        let summary = summary_of(rows, alone);
        let width = summary.rows();
        let lagged = |lag: usize| {
            let mut lagged = rows.select_rows(targets.iter().map(|row| row - lag));
            centre(&mut lagged, weights);
            lagged
        };
        let summarized = dense::row_products(rows, &summary);
        let cell = |i: usize, k: usize| summarized[(targets[i] - 1 - k / width, k % width)];
        let mut design = Matrix::from_fn(targets.len(), LAGS * width, cell);
        centre(&mut design, weights);
        let eigen = dense::eigen(&dense::gram(&design))?;
        let design = dense::row_products(&design, &eigen.vectors);
        let columns: Vec<Matrix<f64>> = (0..=LAGS).map(lagged).collect();
        let products: Vec<Matrix<f64>> =
            columns.iter().map(|own| dense::column_products(own, &design)).collect();
        let mut moments = vec![[[0.0; LAGS + 1]; LAGS + 1]; features];
        for (a, b) in (0..=LAGS).flat_map(|a| (0..=LAGS).map(move |b| (a, b))) {
            for (first, second) in columns[a].iter_rows().zip(columns[b].iter_rows()) {
                moments
                    .iter_mut()
                    .zip(first.iter().zip(second))
                    .for_each(|(sums, (x, y))| sums[a][b] += x * y);
            }
        }

        let mut own = Matrix::zeros(LAGS, features);
        let mut rotated = Matrix::zeros(0, LAGS * width);
        for (j, moments) in moments.into_iter().enumerate() {
            let regression = Regression {
                moments,
                products: std::array::from_fn(|lag| products[lag].row(j)),
                variances: &eigen.values,
                rows: targets.len() as f64,
            };
            let best = RIDGES
                .map(|ridge| regression.solve(ridge))
                .into_iter()
                .min_by(|a, b| a.error.total_cmp(&b.error));
            let best = best.expect("there are penalties to choose from");
            (0..LAGS).for_each(|lag| own[(lag, j)] = best.own[lag]);
            rotated.push_row(&best.shared);
        }
        let shared = dense::product(&rotated, &eigen.vectors).transposed();
        let shared = (0..LAGS).map(|lag| shared.select_rows(lag * width..(lag + 1) * width)).collect();
        Ok(Self { own, summary, shared })
    }

    /// Takes from `later`, which has a row for each of `rows` but the first [`LAGS`], what the rows before
    /// each predict.
    #[inline(always)]
    pub fn subtract(&self, rows: &[f64], later: &mut [f64], buffer: &mut Vec<f64>) {
        let (features, width) = (self.own.cols(), self.summary.rows());
        let count = later.len() / features;
        buffer.clear();
        buffer.resize(rows.len() / features * width, 0.0);
        dense::add_row_products(rows, &self.summary, buffer);
        for (lag, (own, shared)) in self.own.iter_rows().zip(&self.shared).enumerate() {
            let first = LAGS - 1 - lag;
            dense::add_product(-1.0, &buffer[first * width..][..count * width], shared, later);
            subtract_scaled(later, own, &rows[first * features..]);
        }
    }

    /// The transpose of [`subtract`](Self::subtract): takes from `rows` what `later` passes back to them.
    #[inline(always)]
    pub fn subtract_back(&self, later: &[f64], rows: &mut [f64], buffer: &mut Vec<f64>) {
        let (features, width) = (self.own.cols(), self.summary.rows());
        let count = later.len() / features;
        buffer.clear();
        buffer.resize(rows.len() / features * width, 0.0);
        for (lag, (own, shared)) in self.own.iter_rows().zip(&self.shared).enumerate() {
            let first = LAGS - 1 - lag;
            dense::add_row_products(later, shared, &mut buffer[first * width..][..count * width]);
            subtract_scaled(&mut rows[first * features..], own, later);
        }
        dense::add_product(-1.0, buffer, &self.summary, rows);
    }

    /// The precision that each cell has from the rows after it, whose innovations follow `gaussian`.
    pub fn diagonal(&self, gaussian: &Gaussian) -> Vec<f64> {
        let alone = gaussian.diagonal();
        let mut total = vec![0.0; alone.len()];
        for (own, shared) in self.own.iter_rows().zip(&self.shared) {
            let mut pulled = shared.clone();
            gaussian.pull(pulled.values_mut(), Origin::Zero, &mut Vec::new());
            let through = dense::product(&dense::row_products(&pulled, shared), &self.summary);
            for (j, total) in total.iter_mut().enumerate() {
                let term = |k| self.summary[(k, j)] * (2.0 * own[j] * pulled[(k, j)] + through[(k, j)]);
                *total += (own[j] * own[j] * alone[j] + (0..shared.rows()).map(term).sum::<f64>()).max(0.0);
            }
        }
        total
    }
}

/// `out -= factors ⊙ rows`, row by row, as far as both go.
#[inline(always)]
fn subtract_scaled(out: &mut [f64], factors: &[f64], rows: &[f64]) {
    for (out, row) in out.chunks_exact_mut(factors.len()).zip(rows.chunks_exact(factors.len())) {
        out.iter_mut().zip(factors.iter().zip(row)).for_each(|(out, (factor, cell))| *out -= factor * cell);
    }
}

/// What a row is reduced to, each part of about unit variance: all its cells, or its strongest coefficients.
fn summary_of(rows: &Matrix<f64>, alone: &Gaussian) -> Matrix<f64> {
    let features = rows.cols();
    if features <= MAX_NARROW_FEATURES {
        let variance =
            |j| rows.column(j).map(|cell| (cell - alone.mean[j]).powi(2)).sum::<f64>() / rows.rows() as f64;
        let factor = |j: usize| variance(j).sqrt().recip().min(alone.sharpness[j]);
        return Matrix::from_fn(features, features, |i, j| if i == j { factor(j) } else { 0.0 });
    }
    let cell = |k: usize, j: usize| alone.directions[(k, j)] * alone.sharpness[j] / alone.variances[k].sqrt();
    Matrix::from_fn(alone.variances.len().min(MAX_SUMMARY_DIRECTIONS), features, cell)
}

/// One feature on its own lags, which are free, and on an orthogonal design, which is penalised.
struct Regression<'a> {
    /// The inner products of the feature and its lags.
    moments: [[f64; LAGS + 1]; LAGS + 1],
    /// Their inner products with the design's columns.
    products: [&'a [f64]; LAGS + 1],
    /// The squared lengths of those columns.
    variances: &'a [f64],
    rows: f64,
}

struct Solution {
    own: [f64; LAGS],
    shared: Vec<f64>,
    /// By generalised cross-validation.
    error: f64,
}

impl Regression<'_> {
    fn solve(&self, ridge: f64) -> Solution {
        /// Keeps the weights of a constant feature at zero.
        const DAMPING: f64 = 1e-6;
        let Self { moments, products, variances, rows } = self;
        let shrink: Vec<f64> = variances.iter().map(|variance| (variance.max(0.0) + ridge).recip()).collect();
        let left = |a: usize, b: usize| {
            moments[a][b]
                - (0..shrink.len()).map(|k| products[a][k] * shrink[k] * products[b][k]).sum::<f64>()
        };
        let damping = DAMPING * moments[0][0] / rows + f64::from(f32::EPSILON).powi(2);
        let mut normal: [f64; LAGS * LAGS] = std::array::from_fn(|c| {
            left(1 + c / LAGS, 1 + c % LAGS) + damping * f64::from(c / LAGS == c % LAGS)
        });
        dense::invert_small(&mut normal, LAGS);
        let own: [f64; LAGS] =
            std::array::from_fn(|a| (0..LAGS).map(|b| normal[a * LAGS + b] * left(0, 1 + b)).sum());

        let filter = |lag: usize| if lag == 0 { 1.0 } else { -own[lag - 1] };
        let filtered = |of: &dyn Fn(usize) -> f64| (0..=LAGS).map(|lag| filter(lag) * of(lag)).sum::<f64>();
        let shared: Vec<f64> =
            (0..shrink.len()).map(|k| shrink[k] * filtered(&|lag| products[lag][k])).collect();
        let explained: f64 =
            (0..shrink.len()).map(|k| shared[k].powi(2) * (variances[k] + 2.0 * ridge)).sum();
        let freedom =
            LAGS as f64 + variances.iter().zip(&shrink).map(|(variance, by)| variance * by).sum::<f64>();
        let error = filtered(&|a| filtered(&|b| moments[a][b])) - explained;
        Solution { own, shared, error: error / (1.0 - FREEDOM_PER_WEIGHT * freedom / rows).max(0.01).powi(2) }
    }
}
