//! Finding directions in a sample: the common ones in all its rows, then rare ones in the rows that
//! those leave unexplained.
//!
//! The paper pursues the whole sample anew in each round. There a rare cluster still looks like
//! corruption beside the common ones; among the residuals of the unexplained rows it is not rare.

use super::convex::pursue;
use super::factors::{Factors, Rank, Sample};
use super::rank::{Choice, Question, Repaired};
use super::robust::{median, row_sizes, row_weights};
use super::spectrum::{Spectrum, scale_rows};
use crate::math::{Matrix, Random, dense};
use crate::{Result, Runtime};

/// The most directions that one pursuit looks for when no rank is given.
pub const MOST_DIRECTIONS: usize = 160;

/// The share by which a direction must lower the held-out error. Neighbouring pixels predict one
/// another a little at any rank, and each such direction lets more of the foreground in.
const PRICE: f32 = 0.03;

/// The same when a rank is given: any direction that helps comes before rare ones are looked for.
const GIVEN_PRICE: f32 = 0.003;

/// A row is unexplained when its level is this many times a typical row's.
pub const UNEXPLAINED: f32 = 3.0;

/// Unless the level is under this share of its own size, which is exact for any purpose.
pub const NEGLIGIBLE: f32 = 1e-3;

/// A cell stands out of the noise from this many standard deviations on: one Gaussian in 1.7 million.
pub const STANDS_OUT: f32 = 5.0;

/// The search for directions in one table's samples.
pub struct Growth<'a> {
    /// The features that principal component pursuit looks at.
    pub core: Vec<usize>,
    /// The rank, if it is given.
    pub rank: Option<usize>,
    pub random: Random,
    pub runtime: &'a Runtime,
}

impl Growth<'_> {
    /// The directions common in `sample`, and the held-out error with them over that without.
    pub fn common(&mut self, sample: &Sample) -> Result<(Factors, f32)> {
        let weights = row_weights(&sample.sizes, f32::INFINITY);
        let none = Matrix::zeros(0, self.core.len());
        let choice = self.directions(sample.values.select_cols(&self.core), &weights, true, &none, 0)?;
        let factors = self.polish(sample, &coefficients(&choice.spectrum, &weights), 0.0)?;

        // The polished fit tells corrupted cells better, so the rank is judged again.
        let (mut cells, guess) =
            (sample.values.select_cols(&self.core), factors.basis.select_cols(&self.core));
        let mut low = dense::product(&factors.coefficients, &guess);
        for row in low.iter_rows_mut() {
            row.iter_mut().zip(&self.core).for_each(|(cell, &j)| *cell += factors.offset[j]);
        }
        scale_rows(&mut cells, weights.iter().copied());
        scale_rows(&mut low, weights.iter().copied());
        let question = Question {
            offset: Some(&weights),
            known: &none,
            guess: &guess,
            most: factors.rank(),
            price: self.price(),
        };
        let Choice { spectrum, error, .. } =
            Repaired::new(&cells, low).choose(&question, &mut self.random)?;
        if spectrum.values.len() == factors.rank() {
            return Ok((factors, error));
        }
        Ok((self.polish(sample, &coefficients(&spectrum, &weights), factors.level())?, error))
    }

    /// The coefficients of `factors`, with further columns if its unexplained rows share directions.
    pub fn rare(&mut self, sample: &Sample, factors: &Factors) -> Result<Option<Matrix>> {
        if self.rank.is_some_and(|rank| factors.rank() >= rank) {
            return Ok(None);
        }
        let known = Spectrum::of(&factors.basis.select_cols(&self.core))?.right;
        let found = self.widen(sample, factors, &unexplained(sample, factors), &self.core.clone(), &known)?;
        // A few rows that stray together in a few features are corruption, such as an outage of some
        // sensors, unless the rank that was given says that there is more structure.
        if found.is_some() || self.rank.is_none() {
            return Ok(found);
        }
        let (rows, mut features) = self.stray_block(sample, factors)?;
        features.truncate(self.core.len());
        self.widen(sample, factors, &rows, &features, &Matrix::zeros(0, features.len()))
    }

    /// `factors` with the next principal directions added up to the given rank, as far as the sample
    /// has any.
    pub fn fill(&mut self, sample: &Sample, factors: Factors) -> Result<Factors> {
        let wanted = self.rank.unwrap_or(0).saturating_sub(factors.rank());
        if wanted == 0 || factors.level() <= NEGLIGIBLE.powi(2) * median(sample.sizes.iter().copied()) {
            return Ok(factors);
        }
        let (all, weights) =
            (Vec::from_iter(0..sample.sizes.len()), row_weights(&sample.sizes, f32::INFINITY));
        let mut residuals = factors.residuals(sample, &all, &self.core);
        scale_rows(&mut residuals, weights.iter().copied());
        let known = Spectrum::of(&factors.basis.select_cols(&self.core))?.right;
        let repaired = Repaired::new(&residuals, Matrix::zeros(all.len(), self.core.len()));
        let next = repaired.next_directions(&known, wanted, &mut self.random)?;
        let wider = beside(&factors.coefficients, &all, &coefficients(&next, &weights));
        Factors::polish(sample, &wider, factors.level(), Rank::Exactly, self.runtime)
    }

    /// [`Factors::polish`], free to drop directions.
    pub fn polish(&self, sample: &Sample, coefficients: &Matrix, level: f32) -> Result<Factors> {
        Factors::polish(sample, coefficients, level, Rank::AtMost, self.runtime)
    }

    fn price(&self) -> f32 {
        if self.rank.is_some() { GIVEN_PRICE } else { PRICE }
    }

    /// Pursues `cells`, each row times its weight, and chooses the rank. The model has `held` directions.
    fn directions(
        &mut self,
        mut cells: Matrix,
        weights: &[f32],
        offset: bool,
        known: &Matrix,
        held: usize,
    ) -> Result<Choice> {
        scale_rows(&mut cells, weights.iter().copied());
        let limit = (cells.rows().min(cells.cols()) / 2).max(1) + usize::from(offset);
        let wanted = self.rank.map_or(MOST_DIRECTIONS, |rank| MOST_DIRECTIONS.max(2 * rank));
        let low = pursue(&cells, limit.min(wanted), &mut self.random, self.runtime)?;
        let most = self.rank.map_or(MOST_DIRECTIONS, |rank| rank - held);
        let question = Question {
            offset: offset.then_some(weights),
            known,
            guess: &low.basis,
            most,
            price: self.price(),
        };
        Repaired::new(&cells, low.values).choose(&question, &mut self.random)
    }

    /// Looks for directions in the residuals of a block of the sample.
    fn widen(
        &mut self,
        sample: &Sample,
        factors: &Factors,
        rows: &[usize],
        features: &[usize],
        known: &Matrix,
    ) -> Result<Option<Matrix>> {
        if rows.len().min(features.len()) < 3 {
            return Ok(None);
        }
        let residuals = factors.residuals(sample, rows, features);
        let weights = row_weights(&row_sizes(&residuals), 0.0);
        let Choice { spectrum, row_errors, .. } =
            self.directions(residuals, &weights, false, known, factors.rank())?;
        // Any two rows span a plane: structure halves the error of more than two rows a direction.
        let (rank, helped) = (spectrum.values.len(), row_errors.iter().filter(|&&error| error < 0.5).count());
        Ok((rank > 0 && helped > 2 * rank)
            .then(|| beside(&factors.coefficients, rows, &coefficients(&spectrum, &weights))))
    }

    /// The rows with far more outlying cells than a typical one, and the features where those gather.
    fn stray_block(&self, sample: &Sample, factors: &Factors) -> Result<(Vec<usize>, Vec<usize>)> {
        /// The share of those rows in which a feature must be outlying.
        const GATHERED: f32 = 0.3;
        let row = |i: usize| self.runtime.check().map(|()| outlying_cells(sample, factors, i));
        let outlying = (0..sample.sizes.len()).map(row).collect::<Result<Vec<_>>>()?;
        let limit = excess(median(outlying.iter().map(|cells| cells.len() as f32)));
        let rows: Vec<usize> = (0..outlying.len()).filter(|&i| outlying[i].len() > limit).collect();
        let mut counts = vec![0; factors.offset.len()];
        rows.iter().flat_map(|&i| &outlying[i]).for_each(|&j| counts[j as usize] += 1);
        let gathered =
            (0..counts.len()).filter(|&j| counts[j] as f32 > GATHERED * rows.len() as f32).collect();
        Ok((rows, gathered))
    }
}

/// The rows of the sample that the basis does not explain.
pub fn unexplained(sample: &Sample, factors: &Factors) -> Vec<usize> {
    let limit = UNEXPLAINED * factors.level();
    (0..sample.sizes.len()).filter(|&i| factors.levels[i] > limit.max(NEGLIGIBLE * sample.sizes[i])).collect()
}

/// The count of outlying cells that chance does not give a row when a `typical` one has so many.
pub fn excess(typical: f32) -> usize {
    (typical + 5.0 * typical.sqrt() + 3.0) as usize
}

/// The features in which row `i` of the sample stands out.
fn outlying_cells(sample: &Sample, factors: &Factors, i: usize) -> Vec<u32> {
    let mut residuals: Vec<f32> =
        sample.values.row(i).iter().zip(&factors.offset).map(|(a, b)| a - b).collect();
    for (direction, coefficient) in factors.basis.iter_rows().zip(factors.coefficients.row(i)) {
        residuals.iter_mut().zip(direction).for_each(|(cell, value)| *cell -= coefficient * value);
    }
    let stands_out =
        |&j: &usize| residuals[j].abs() > STANDS_OUT * factors.noise[j].max(NEGLIGIBLE * sample.sizes[i]);
    (0..residuals.len()).filter(stands_out).map(|j| j as u32).collect()
}

/// The coefficients, before weighting, of the rows that `spectrum` was found in.
fn coefficients(spectrum: &Spectrum, weights: &[f32]) -> Matrix {
    Matrix::from_fn(weights.len(), spectrum.values.len(), |i, k| spectrum.left[(k, i)] / weights[i])
}

/// `old` with further columns, which hold `new` in the given `rows` and zero elsewhere.
fn beside(old: &Matrix, rows: &[usize], new: &Matrix) -> Matrix {
    let mut wider = Matrix::from_fn(old.rows(), old.cols() + new.cols(), |i, k| {
        old.row(i).get(k).copied().unwrap_or(0.0)
    });
    rows.iter()
        .zip(new.iter_rows())
        .for_each(|(&i, new)| wider.row_mut(i)[old.cols()..].copy_from_slice(new));
    wider
}
