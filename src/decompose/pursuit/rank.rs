//! The rank of a sample, by the error with which each cell is predicted from all the others.
//!
//! Real tables have no gap in their spectrum, but this error stops falling. It needs no refit: a
//! cell's residual, divided by one less its row's leverage and one less its column's, approximates
//! the residual with that cell held out (Josse and Husson's smoothing approximation).

use super::robust::{column_spreads, spread};
use super::svd::{ThinSvd, leverage, project_out, subtract};
use crate::Result;
use crate::math::{Matrix, Random, vector};

/// A cell this many noise levels from the low-rank part is corrupted, and is not predicted.
const CORRUPTED_SIGMAS: f32 = 4.0;

/// Errors under this share of the first are all the same. The low-rank part is no more precise, and
/// a direction that fits its errors points at the corrupted cells.
pub const MIN_RELATIVE_ERROR: f32 = 3e-3;

/// The smallest noise level, where a typical cell is 1: rounding.
const MIN_NOISE: f32 = 1e-5;

/// A ratio of neighbouring singular values that marks the end of the structure, however little each
/// of its many directions helps.
const GAP_RATIO: f32 = 1.5;

/// A ratio after which further directions must together take off much of the error. The pursuit
/// leaves a trace of each feature's spikes, and a direction that fits one lowers the error a little.
const WIDE_GAP_RATIO: f32 = 6.0;

/// A row with more leverage than this predicts itself, so it gains from no further direction.
const MAX_ROW_LEVERAGE: f32 = 0.6;

/// A column with more leverage than this predicts itself. The limit is higher because columns may be few.
const MAX_COLUMN_LEVERAGE: f32 = 0.8;

/// A sample whose corrupted and missing cells are replaced by its low-rank part.
pub struct RepairedSample {
    values: Matrix,
    /// 1 for a cell that was kept, else 0.
    kept: Matrix,
}

/// The inputs to a choice of rank, beside the sample.
pub struct RankQuery<'a> {
    /// The row factor of a free offset, if there is one.
    pub offset: Option<&'a [f32]>,
    /// Directions that are in the model already.
    pub known: &'a Matrix,
    /// A guess at the new directions; one more than these may be chosen.
    pub guess: &'a Matrix,
    pub max_rank: usize,
    /// The share by which a direction must lower the error.
    pub penalty: f32,
}

/// The directions that lower the held-out error by more than their penalty.
pub struct RankChoice {
    pub svd: ThinSvd,
    /// The held-out error with them, over that without.
    pub error: f32,
    /// The same for each row.
    pub row_errors: Vec<f32>,
}

impl RepairedSample {
    /// From a sample and its low-rank part.
    pub fn new(sample: &Matrix, mut low: Matrix) -> Self {
        let mut kept = sample.clone();
        subtract(&mut kept, &low);
        let columns = column_spreads(&kept, 128);
        let mut buffer = Vec::new();
        for ((residuals, low), cells) in kept.iter_rows_mut().zip(low.iter_rows_mut()).zip(sample.iter_rows())
        {
            let row = spread(residuals.iter().step_by(cells.len().div_ceil(64)).copied(), &mut buffer)
                .max(MIN_NOISE);
            for (((residual, low), &cell), column) in residuals.iter_mut().zip(low).zip(cells).zip(&columns) {
                let keep = residual.abs() <= CORRUPTED_SIGMAS * row.max(*column);
                *low = if keep { cell } else { *low };
                *residual = f32::from(keep);
            }
        }
        Self { values: low, kept }
    }

    /// The repaired cells, less the offset and the known directions.
    fn remainder(mut self, offset: &[f32], known: &Matrix) -> Self {
        project_out(&mut self.values, known);
        let mut mean = vec![0.0; self.values.cols()];
        for (row, share) in self.values.iter_rows().zip(offset) {
            mean.iter_mut().zip(row).for_each(|(mean, cell)| *mean += share * cell);
        }
        for (row, share) in self.values.iter_rows_mut().zip(offset) {
            row.iter_mut().zip(&mean).for_each(|(cell, mean)| *cell -= share * mean);
        }
        self
    }

    /// The first `count` directions beyond `known`, whether or not they lower the error.
    pub fn next_directions(self, known: &Matrix, count: usize, random: &mut Random) -> Result<ThinSvd> {
        ThinSvd::leading(&self.remainder(&[], known).values, &known.select_rows(0..0), count, random)
    }

    /// Chooses the rank of lowest penalized error, or one at which the spectrum has a gap.
    pub fn choose(self, query: &RankQuery, random: &mut Random) -> Result<RankChoice> {
        let mut offset = query.offset.map_or_else(|| vec![0.0; self.values.rows()], <[f32]>::to_vec);
        vector::normalize(&mut offset);
        let sample = self.remainder(&offset, query.known);
        let max_rank = query.max_rank.min(query.guess.rows() + 1);
        let svd = ThinSvd::leading(&sample.values, query.guess, max_rank + 1, random)?;
        let errors = sample.held_out_errors(&svd.truncated(max_rank), &offset, query.known);

        let total = |rank| errors.column(rank).sum::<f32>();
        let first = total(0).max(f32::MIN_POSITIVE);
        let curve: Vec<f32> =
            (0..errors.cols()).map(|rank| (total(rank) / first).max(MIN_RELATIVE_ERROR)).collect();
        let penalized_best = vector::argmax(
            curve.iter().zip(0..).map(|(error, rank)| -error.ln() - query.penalty * rank as f32),
        );
        let at_gap = |&rank: &usize| {
            let next = svd.values.get(rank).copied().unwrap_or(0.0);
            svd.values[rank - 1] > GAP_RATIO * next
                && curve[rank] < 0.995 * curve[rank - 1]
                && curve[rank] < 0.9 * curve[penalized_best]
        };
        let at_wide_gap = |&rank: &usize| {
            svd.values[rank - 1] > WIDE_GAP_RATIO * svd.values[rank]
                && curve[penalized_best] > 0.7 * curve[rank]
        };
        let rank = (penalized_best + 1..curve.len())
            .rfind(at_gap)
            .or((1..penalized_best).find(at_wide_gap))
            .unwrap_or(penalized_best);
        Ok(RankChoice {
            svd: svd.truncated(rank),
            error: if rank == 0 { 1.0 } else { curve[rank] },
            row_errors: errors.iter_rows().map(|row| row[rank] / row[0]).collect(),
        })
    }

    /// For each row, its mean held-out error at each rank from 0 on.
    fn held_out_errors(&self, svd: &ThinSvd, offset: &[f32], known: &Matrix) -> Matrix {
        let rows = self.values.rows();
        let cols = self.values.cols();
        let ranks = svd.values.len();
        // Replaced cells lie in the span already, so the kept ones carry all the leverage.
        let inflation = (rows * cols) as f32 / vector::energy(self.kept.values()).max(1.0);
        let mut shares = leverage(known);
        let column_factors = Matrix::from_fn(ranks + 1, cols, |rank, j| {
            shares[j] += if rank > 0 { svd.right[(rank - 1, j)].powi(2) } else { 0.0 };
            let share = shares[j] * inflation;
            if rank > 0 && share > MAX_COLUMN_LEVERAGE { 0.0 } else { (1.0 - share).max(0.01).recip() }
        });

        let mut errors = Matrix::zeros(rows, ranks + 1);
        let mut residuals = vec![0.0; cols];
        let mut cell_errors = vec![0.0; cols];
        vector::vectorized(
            #[inline(always)]
            || {
                for i in 0..rows {
                    let kept = self.kept.row(i);
                    let mut share = offset[i] * offset[i] * inflation;
                    let count = vector::energy(kept).max(1.0);
                    residuals.copy_from_slice(self.values.row(i));
                    for rank in 0..=ranks {
                        if let Some(k) = rank.checked_sub(1) {
                            share += svd.left[(k, i)].powi(2) * inflation;
                            let factor = svd.left[(k, i)] * svd.values[k];
                            for (cell, value) in residuals.iter_mut().zip(svd.right.row(k)) {
                                *cell -= factor * value;
                            }
                        }
                        if rank == 0 || share <= MAX_ROW_LEVERAGE {
                            let row_factor = (1.0 - share).max(0.01).recip();
                            for ((error, residual), &column_factor) in
                                cell_errors.iter_mut().zip(&residuals).zip(column_factors.row(rank))
                            {
                                *error = if column_factor > 0.0 {
                                    residual.abs() * row_factor * column_factor
                                } else {
                                    *error
                                };
                            }
                        }
                        errors[(i, rank)] = vector::dot(&cell_errors, kept) / count;
                    }
                }
            },
        );
        errors
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decompose::pursuit::testing::{low_rank, noisy};

    fn choose(sample: &Matrix, random: &mut Random) -> RankChoice {
        let repaired = RepairedSample { values: sample.clone(), kept: sample.map(|_| 1.0) };
        let known = sample.select_rows(0..0);
        let guess = random.gaussian(sample.cols() / 2, sample.cols());
        let query = RankQuery { offset: None, known: &known, guess: &guess, max_rank: 99, penalty: 0.03 };
        repaired.choose(&query, random).unwrap()
    }

    #[test]
    fn finds_the_rank_under_noise() {
        let mut random = Random::new(0, "test");
        for (rank, noise) in [(1, 0.0), (4, 0.0), (4, 0.5), (25, 2.5)] {
            let sample = noisy(&low_rank(600, 100, rank, &mut random), noise, &mut random);
            assert_eq!(choose(&sample, &mut random).svd.values.len(), rank, "noise {noise}");
        }
    }

    #[test]
    fn noise_has_no_rank() {
        let mut random = Random::new(1, "test");
        for (rows, cols) in [(500, 60), (60, 60), (40, 300)] {
            let choice = choose(&random.gaussian(rows, cols), &mut random);
            assert_eq!((choice.svd.values.len(), choice.error), (0, 1.0));
        }
    }
}
