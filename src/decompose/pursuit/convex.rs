//! Principal component pursuit on a sample (the paper's equation 2), by the inexact augmented
//! Lagrange multiplier method of Lin, Chen and Ma.
//!
//! Each iteration needs only the singular values above a threshold, so it takes one step of subspace
//! iteration from the last one's directions. Holds three copies of the sample.

use super::svd::{ThinSvd, scale_rows, widened};
use crate::math::{Matrix, Random, dense, vector};
use crate::{Result, Runtime};

/// λ · √max(rows, columns). The textbook's 1 takes small clusters of rows for corruption.
const SPARSITY_WEIGHT: f32 = 1.5;

/// Cells are clipped to this many typical sizes, since the inexact method stalls on huge spikes.
const MAX_CELL_SIZE: f32 = 6.0;

/// The factor by which the penalty grows, and the thresholds fall, in each iteration.
const PENALTY_GROWTH: f32 = 1.5;

/// The relative change at which to stop. The polish that follows supplies the other digits.
const TOLERANCE: f32 = 3e-4;

/// The most iterations: enough for the thresholds to fall by 1e7.
const MAX_ITERATIONS: usize = 40;

/// Directions followed below the threshold, which are the next to rise above it.
const EXTRA_DIRECTIONS: usize = 6;

/// The low-rank part of a sample.
pub struct LowRankEstimate {
    pub values: Matrix,
    /// A basis of its rows.
    pub basis: Matrix,
}

/// The low-rank part of `sample`, whose typical cell is about 1 and whose missing cells are NaN.
///
/// On noisy data the rank climbs without end once the threshold is down at the noise, so the
/// iteration also stops before it would exceed `max_rank`.
pub fn pursue(
    sample: &Matrix,
    max_rank: usize,
    random: &mut Random,
    runtime: &Runtime,
) -> Result<LowRankEstimate> {
    let rows = sample.rows();
    let cols = sample.cols();
    let lambda = SPARSITY_WEIGHT / (rows.max(cols) as f32).sqrt();
    let mut low = LowRankEstimate { values: Matrix::zeros(rows, cols), basis: Matrix::zeros(0, cols) };
    let mut target =
        sample.map(|cell| if cell.is_nan() { 0.0 } else { cell.clamp(-MAX_CELL_SIZE, MAX_CELL_SIZE) });
    let norm = vector::energy(target.values()).sqrt();
    let start = widened(&low.basis, (2 * EXTRA_DIRECTIONS).min(rows).min(cols), random);
    let svd = ThinSvd::refine(&target, &ThinSvd::refine(&target, &start)?.right)?;
    let Some(&largest) = svd.values.first() else { return Ok(low) };

    let mut threshold = 0.8 * largest;
    target.values_mut().fill(0.0);
    let mut start = svd.right;
    for iteration in 0..MAX_ITERATIONS {
        runtime.check()?;
        update_target(&mut target, sample, &low.values, lambda * threshold);
        let svd = ThinSvd::refine(&target, &start)?;
        let rank = svd.values.iter().take_while(|&&value| value > threshold).count();
        if rank > max_rank {
            break;
        }
        let followed = if rank < start.rows() { rank + EXTRA_DIRECTIONS } else { 2 * rank };
        start = widened(&svd.right, followed.min(max_rank + EXTRA_DIRECTIONS).min(rows).min(cols), random);

        let ThinSvd { mut left, values, right } = svd.truncated(rank);
        scale_rows(&mut left, values.iter().map(|value| value - threshold));
        let values = dense::column_products(&left, &right);
        let change = vector::vectorized(
            #[inline(always)]
            || vector::sum_pairs(values.values(), low.values.values(), |new, old| (new - old) * (new - old)),
        );
        low = LowRankEstimate { values, basis: right };
        threshold /= PENALTY_GROWTH;
        if iteration > 3 && rank > 0 && change.sqrt() < TOLERANCE * norm {
            break;
        }
    }
    Ok(low)
}

/// Sets `target` to `sample − sparse + multiplier / μ`, the matrix whose singular values are shrunk.
/// The scaled multiplier is what the last shrinkage took from the last target, and the sparse part
/// is what lies beyond `limit`, so neither is stored.
fn update_target(target: &mut Matrix, sample: &Matrix, low: &Matrix, limit: f32) {
    vector::vectorized(
        #[inline(always)]
        || {
            for ((target, &cell), &low) in
                target.values_mut().iter_mut().zip(sample.values()).zip(low.values())
            {
                let rest = cell.clamp(-MAX_CELL_SIZE, MAX_CELL_SIZE) - low
                    + (*target - low) * PENALTY_GROWTH.recip();
                *target = low + if cell.is_nan() { 0.0 } else { rest.max(-limit).min(limit) };
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decompose::pursuit::testing::{corrupt, error, low_rank};

    /// The method as published, with every matrix stored and a full decomposition each time.
    fn plain(sample: &Matrix<f64>) -> Matrix<f64> {
        let rows = sample.rows();
        let cols = sample.cols();
        let lambda = f64::from(SPARSITY_WEIGHT) / (rows.max(cols) as f64).sqrt();
        let mut mu = 1.25 / dense::svd(sample).unwrap().values[0];
        let mut low = Matrix::<f64>::zeros(rows, cols);
        let mut dual = Matrix::<f64>::zeros(rows, cols);
        let shrink = |value: f64, by: f64| value.signum() * (value.abs() - by).max(0.0);
        for _ in 0..40 {
            let shifted = |i, j| sample[(i, j)] + dual[(i, j)] / mu;
            let sparse = Matrix::from_fn(rows, cols, |i, j| shrink(shifted(i, j) - low[(i, j)], lambda / mu));
            let svd =
                dense::svd(&Matrix::from_fn(rows, cols, |i, j| shifted(i, j) - sparse[(i, j)])).unwrap();
            let right =
                Matrix::from_fn(cols, cols, |k, j| shrink(svd.values[k], 1.0 / mu) * svd.right[(k, j)]);
            low = dense::product(&svd.left, &right);
            let gap = |i, j| sample[(i, j)] - low[(i, j)] - sparse[(i, j)];
            dual = Matrix::from_fn(rows, cols, |i, j| dual[(i, j)] + mu * gap(i, j));
            mu *= f64::from(PENALTY_GROWTH);
        }
        low
    }

    #[test]
    fn matches_the_method_as_published() {
        for seed in 0..4 {
            let mut random = Random::new(seed, "test");
            let truth = low_rank(120, 80, 3, &mut random).map(|cell| 0.3 * cell);
            let sample = corrupt(&truth, 0.05, &mut random);
            let found = pursue(&sample, 40, &mut random, &Runtime::default()).unwrap();
            assert!(error(&found.values, &plain(&sample.cast()).cast()) < 3e-3);
            assert!(error(&found.values, &truth) < 3e-3);
        }
    }

    #[test]
    fn fills_missing_cells() {
        let mut random = Random::new(9, "test");
        let truth = low_rank(150, 100, 3, &mut random).map(|cell| 0.3 * cell);
        let sample = truth.map(|cell| if random.uniform() < 0.2 { f32::NAN } else { cell });
        assert!(error(&pursue(&sample, 50, &mut random, &Runtime::default()).unwrap().values, &truth) < 0.01);
    }
}
