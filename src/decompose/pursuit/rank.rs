//! The rank of a sample, by the error with which each cell is predicted from all the others.
//!
//! Real tables have no gap in their spectrum, but this error stops falling. It needs no refit: a
//! cell's residual, divided by one less its row's leverage and one less its column's, approximates
//! the residual with that cell held out (Josse and Husson's smoothing approximation).

use super::robust::{column_spreads, spread};
use super::spectrum::{Spectrum, leverage, project_out};
use crate::Result;
use crate::math::{Matrix, Random, vector};

/// A cell this many noise levels from the low-rank part is corrupted, and is not predicted.
const CORRUPTED: f32 = 4.0;

/// Errors under this share of the first are all the same. The low-rank part is no more precise, and
/// a direction that fits its errors points at the corrupted cells.
pub const PRECISION: f32 = 3e-3;

/// The least noise level, where a typical cell is 1: rounding.
const EXACT: f32 = 1e-5;

/// A ratio of neighbouring singular values that marks the end of the structure, however little each
/// of its many directions helps.
const GAP: f32 = 1.5;

/// A ratio after which further directions must together take off much of the error. The pursuit
/// leaves a trace of each feature's spikes, and a direction that fits one lowers the error a little.
const CLIFF: f32 = 6.0;

/// A row with more leverage than this predicts itself, so it gains from no further direction.
const LONE_ROW: f32 = 0.6;

/// The same for a column, of which there may be few.
const LONE_COLUMN: f32 = 0.8;

/// A sample whose corrupted and missing cells are replaced by its low-rank part.
pub struct Repaired {
    values: Matrix,
    /// 1 for a cell that was kept, else 0.
    sound: Matrix,
}

/// What is known, and what is asked, when a rank is chosen.
pub struct Question<'a> {
    /// The row factor of a free offset, if there is one.
    pub offset: Option<&'a [f32]>,
    /// Directions that are in the model already.
    pub known: &'a Matrix,
    /// A guess at the new directions; one more than these may be chosen.
    pub guess: &'a Matrix,
    pub most: usize,
    /// The share by which a direction must lower the error.
    pub price: f32,
}

/// The directions that are worth their price.
pub struct Choice {
    pub spectrum: Spectrum,
    /// The held-out error with them, over that without.
    pub error: f32,
    /// The same for each row.
    pub row_errors: Vec<f32>,
}

impl Repaired {
    /// From a sample and its low-rank part.
    pub fn new(sample: &Matrix, mut low: Matrix) -> Self {
        let mut sound = sample.clone();
        super::spectrum::subtract(&mut sound, &low);
        let columns = column_spreads(&sound, 128);
        let mut buffer = Vec::new();
        for ((residuals, low), cells) in
            sound.iter_rows_mut().zip(low.iter_rows_mut()).zip(sample.iter_rows())
        {
            let row =
                spread(residuals.iter().step_by(cells.len().div_ceil(64)).copied(), &mut buffer).max(EXACT);
            for (((residual, low), &cell), column) in residuals.iter_mut().zip(low).zip(cells).zip(&columns) {
                let keep = residual.abs() <= CORRUPTED * row.max(*column);
                (*low, *residual) = if keep { (cell, 1.0) } else { (*low, 0.0) };
            }
        }
        Self { values: low, sound }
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

    /// The first `count` directions beyond `known`, whatever they are worth.
    pub fn next_directions(self, known: &Matrix, count: usize, random: &mut Random) -> Result<Spectrum> {
        Spectrum::leading(&self.remainder(&[], known).values, &known.select_rows(0..0), count, random)
    }

    /// Answers `question`.
    pub fn choose(self, question: &Question, random: &mut Random) -> Result<Choice> {
        let mut offset = question.offset.map_or_else(|| vec![0.0; self.values.rows()], <[f32]>::to_vec);
        vector::normalize(&mut offset);
        let sample = self.remainder(&offset, question.known);
        let most = question.most.min(question.guess.rows() + 1);
        let spectrum = Spectrum::leading(&sample.values, question.guess, most + 1, random)?;
        let errors = sample.held_out_errors(&spectrum.truncated(most), &offset, question.known);

        let total = |rank| errors.column(rank).sum::<f32>();
        let first = total(0).max(f32::MIN_POSITIVE);
        let curve: Vec<f32> = (0..errors.cols()).map(|rank| (total(rank) / first).max(PRECISION)).collect();
        let cheapest = vector::argmax(
            curve.iter().zip(0..).map(|(error, rank)| -error.ln() - question.price * rank as f32),
        );
        let at_gap = |&rank: &usize| {
            let next = spectrum.values.get(rank).copied().unwrap_or(0.0);
            spectrum.values[rank - 1] > GAP * next
                && curve[rank] < 0.995 * curve[rank - 1]
                && curve[rank] < 0.9 * curve[cheapest]
        };
        let at_cliff = |&rank: &usize| {
            spectrum.values[rank - 1] > CLIFF * spectrum.values[rank] && curve[cheapest] > 0.7 * curve[rank]
        };
        let rank =
            (cheapest + 1..curve.len()).rfind(at_gap).or((1..cheapest).find(at_cliff)).unwrap_or(cheapest);
        Ok(Choice {
            spectrum: spectrum.truncated(rank),
            error: if rank == 0 { 1.0 } else { curve[rank] },
            row_errors: errors.iter_rows().map(|row| row[rank] / row[0]).collect(),
        })
    }

    /// For each row, its mean held-out error at each rank from 0 on.
    fn held_out_errors(&self, spectrum: &Spectrum, offset: &[f32], known: &Matrix) -> Matrix {
        let rows = self.values.rows();
        let cols = self.values.cols();
        let ranks = spectrum.values.len();
        // Replaced cells lie in the span already, so the sound ones carry all the leverage.
        let inflation = (rows * cols) as f32 / vector::energy(self.sound.values()).max(1.0);
        let mut shares = leverage(known);
        let magnified = Matrix::from_fn(ranks + 1, cols, |rank, j| {
            shares[j] += if rank > 0 { spectrum.right[(rank - 1, j)].powi(2) } else { 0.0 };
            let share = shares[j] * inflation;
            if rank > 0 && share > LONE_COLUMN { 0.0 } else { (1.0 - share).max(0.01).recip() }
        });

        let mut errors = Matrix::zeros(rows, ranks + 1);
        let mut residuals = vec![0.0; cols];
        let mut cell_errors = vec![0.0; cols];
        vector::vectorized(
            #[inline(always)]
            || {
                for i in 0..rows {
                    let sound = self.sound.row(i);
                    let mut share = offset[i] * offset[i] * inflation;
                    let count = vector::energy(sound).max(1.0);
                    residuals.copy_from_slice(self.values.row(i));
                    for rank in 0..=ranks {
                        if let Some(k) = rank.checked_sub(1) {
                            share += spectrum.left[(k, i)].powi(2) * inflation;
                            let factor = spectrum.left[(k, i)] * spectrum.values[k];
                            residuals
                                .iter_mut()
                                .zip(spectrum.right.row(k))
                                .for_each(|(cell, value)| *cell -= factor * value);
                        }
                        if rank == 0 || share <= LONE_ROW {
                            let by_row = (1.0 - share).max(0.01).recip();
                            for ((error, residual), &by_column) in
                                cell_errors.iter_mut().zip(&residuals).zip(magnified.row(rank))
                            {
                                *error = if by_column > 0.0 {
                                    residual.abs() * by_row * by_column
                                } else {
                                    *error
                                };
                            }
                        }
                        errors[(i, rank)] = vector::dot(&cell_errors, sound) / count;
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

    fn choose(sample: &Matrix, random: &mut Random) -> Choice {
        let repaired = Repaired { values: sample.clone(), sound: sample.map(|_| 1.0) };
        let known = sample.select_rows(0..0);
        let guess = random.gaussian(sample.cols() / 2, sample.cols());
        repaired
            .choose(&Question { offset: None, known: &known, guess: &guess, most: 99, price: 0.03 }, random)
            .unwrap()
    }

    #[test]
    fn finds_the_rank_under_noise() {
        let mut random = Random::new(0, "test");
        for (rank, noise) in [(1, 0.0), (4, 0.0), (4, 0.5), (25, 2.5)] {
            let sample = noisy(&low_rank(600, 100, rank, &mut random), noise, &mut random);
            assert_eq!(choose(&sample, &mut random).spectrum.values.len(), rank, "noise {noise}");
        }
    }

    #[test]
    fn noise_has_no_rank() {
        let mut random = Random::new(1, "test");
        for (rows, cols) in [(500, 60), (60, 60), (40, 300)] {
            let choice = choose(&random.gaussian(rows, cols), &mut random);
            assert_eq!((choice.spectrum.values.len(), choice.error), (0, 1.0));
        }
    }
}
