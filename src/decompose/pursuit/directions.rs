//! Finding directions in a sample: the common ones in all its rows, then rare ones in the rows that
//! those leave unexplained.
//!
//! The paper pursues the whole sample anew in each round. There a rare cluster still looks like
//! corruption beside the common ones; among the residuals of the unexplained rows it is not rare.

use super::convex::pursue;
use super::factors::{Factors, NEGLIGIBLE_RESIDUAL, RESOLUTION, RankPolicy, StandardizedSample};
use super::rank::{MIN_RELATIVE_ERROR, RankChoice, RankQuery, RepairedSample};
use super::robust::{row_sizes, row_weights};
use super::svd::{ThinSvd, scale_rows};
use crate::math::{Matrix, Random, dense, vector};
use crate::{Result, Runtime};

/// The most directions that one pursuit looks for when no rank is given.
pub const MAX_DIRECTIONS: usize = 160;

/// The share by which a direction must lower the held-out error. Neighbouring pixels predict one
/// another a little at any rank, and each such direction lets more of the foreground in.
const RANK_PENALTY: f32 = 0.03;

/// The penalty when a rank is given: any direction that helps comes before rare ones are looked for.
const GIVEN_RANK_PENALTY: f32 = 0.003;

/// A row is unexplained when its level is this many times a typical row's.
pub const UNEXPLAINED_LEVEL_RATIO: f32 = 3.0;

/// A cell stands out of the noise from this many standard deviations on: one Gaussian in 1.7 million.
pub const OUTLIER_SIGMAS: f32 = 5.0;

/// The search for directions in one table's samples.
pub struct DirectionFinder<'a> {
    /// The features that principal component pursuit looks at.
    pub core: Vec<usize>,
    /// The rank, if it is given.
    pub rank: Option<usize>,
    pub random: Random,
    pub runtime: &'a Runtime,
}

impl DirectionFinder<'_> {
    /// The factors of a sample that has nothing to remove, because it is within the given rank as it is.
    ///
    /// A direction that lies in few rows and few features at once looks like corruption, such as an
    /// outage of some sensors. Only a given rank that has room for it shows that it is structure.
    pub fn uncorrupted(&mut self, sample: &StandardizedSample) -> Result<Option<Factors>> {
        let Some(rank) = self.rank else { return Ok(None) };
        Factors::exact(sample, rank, &mut self.random, self.runtime)
    }

    /// The directions common in `sample`, and the held-out error with them over that without.
    pub fn common(&mut self, sample: &StandardizedSample) -> Result<(Factors, f32)> {
        let weights = row_weights(&sample.sizes, f32::INFINITY);
        let none = Matrix::zeros(0, self.core.len());
        let choice = self.directions(sample.values.select_cols(&self.core), &weights, None)?;
        let mut factors = self.polish(sample, &coefficients(&choice.svd, &weights), 0.0)?;

        // The polished fit tells corrupted cells better, so the rank is judged again.
        let mut cells = sample.values.select_cols(&self.core);
        let guess = factors.basis.select_cols(&self.core);
        let mut low = dense::product(&factors.coefficients, &guess);
        for row in low.iter_rows_mut() {
            row.iter_mut().zip(&self.core).for_each(|(cell, &j)| *cell += factors.offset[j]);
        }
        scale_rows(&mut cells, weights.iter().copied());
        scale_rows(&mut low, weights.iter().copied());
        let query = RankQuery {
            offset: Some(&weights),
            known: &none,
            guess: &guess,
            max_rank: factors.rank(),
            penalty: self.penalty(),
        };
        let RankChoice { svd, error, .. } =
            RepairedSample::new(&cells, low).choose(&query, &mut self.random)?;
        if svd.values.len() < factors.rank() {
            factors = self.polish(sample, &coefficients(&svd, &weights), factors.level())?;
        }

        // Directions too weak for the first pursuit's precision show in what the polish leaves.
        if error <= 3.0 * MIN_RELATIVE_ERROR
            && factors.level() > RESOLUTION
            && let Some(wider) = self.widen(sample, &factors, &Vec::from_iter(0..weights.len()))?
        {
            let polished = self.polish(sample, &wider, factors.level())?;
            if polished.level() < factors.level() {
                factors = polished;
            }
        }
        Ok((factors, error))
    }

    /// The coefficients of `factors`, with further columns if its unexplained rows share directions.
    pub fn rare(&mut self, sample: &StandardizedSample, factors: &Factors) -> Result<Option<Matrix>> {
        let rows = unexplained(sample, factors);
        if let Some(wider) = self.widen(sample, factors, &rows)? {
            return Ok(Some(wider));
        }
        // Among many lone rows, a small cluster hardly lowers the mean error.
        let parallel = self.parallel_rows(sample, factors, &rows);
        if 2 * parallel.len() > rows.len() { Ok(None) } else { self.widen(sample, factors, &parallel) }
    }

    /// Those of `rows` whose residuals are nearly parallel to another's.
    fn parallel_rows(&self, sample: &StandardizedSample, factors: &Factors, rows: &[usize]) -> Vec<usize> {
        /// The rows compared: the last that were read.
        const MAX_COMPARED_ROWS: usize = 512;
        /// A cosine that chance does not give in more than about twenty features.
        const MIN_COSINE: f32 = 0.8;
        let rows = &rows[rows.len().saturating_sub(MAX_COMPARED_ROWS)..];
        let mut residuals = factors.residuals(sample, rows, &self.core);
        for (row, &i) in residuals.iter_rows_mut().zip(rows) {
            let limit = 4.0 * factors.levels[i];
            row.iter_mut()
                .for_each(|cell| *cell = if cell.is_nan() { 0.0 } else { cell.clamp(-limit, limit) });
            vector::normalize(row);
        }
        let cosines = dense::row_products(&residuals, &residuals);
        // Each is parallel to itself.
        let has_parallel =
            |&i: &usize| cosines.row(i).iter().filter(|cosine| cosine.abs() > MIN_COSINE).count() > 1;
        (0..rows.len()).filter(has_parallel).map(|i| rows[i]).collect()
    }

    /// The coefficients of `factors`, with further columns if the residuals of `rows` share directions.
    fn widen(
        &mut self,
        sample: &StandardizedSample,
        factors: &Factors,
        rows: &[usize],
    ) -> Result<Option<Matrix>> {
        if rows.len() < 3 || self.rank.is_some_and(|rank| factors.rank() >= rank) {
            return Ok(None);
        }
        let residuals = factors.residuals(sample, rows, &self.core);
        let weights = row_weights(&row_sizes(&residuals), 0.0);
        let RankChoice { svd, row_errors, .. } = self.directions(residuals, &weights, Some(factors))?;
        // Any two rows span a plane: structure halves the error of more than two rows a direction.
        let rank = svd.values.len();
        let helped = row_errors.iter().filter(|&&error| error < 0.5).count();
        Ok((rank > 0 && helped > 2 * rank)
            .then(|| with_columns(&factors.coefficients, rows, &coefficients(&svd, &weights))))
    }

    /// `factors` with the next principal directions added up to the given rank, as far as the sample
    /// has any.
    pub fn fill(&mut self, sample: &StandardizedSample, factors: Factors) -> Result<Factors> {
        let wanted = self.rank.unwrap_or(0).saturating_sub(factors.rank());
        if wanted == 0 || factors.level() <= RESOLUTION {
            return Ok(factors);
        }
        let all = Vec::from_iter(0..sample.sizes.len());
        let weights = row_weights(&sample.sizes, f32::INFINITY);
        let mut residuals = factors.residuals(sample, &all, &self.core);
        scale_rows(&mut residuals, weights.iter().copied());
        let known = self.core_basis(&factors)?;
        let repaired = RepairedSample::new(&residuals, Matrix::zeros(all.len(), self.core.len()));
        let next = repaired.next_directions(&known, wanted, &mut self.random)?;
        let wider = with_columns(&factors.coefficients, &all, &coefficients(&next, &weights));
        Factors::polish(sample, &wider, factors.level(), RankPolicy::Keep, self.runtime)
    }

    /// [`Factors::polish`], free to drop directions.
    pub fn polish(&self, sample: &StandardizedSample, coefficients: &Matrix, level: f32) -> Result<Factors> {
        Factors::polish(sample, coefficients, level, RankPolicy::MayDrop, self.runtime)
    }

    /// An orthonormal basis of what `factors` span on the core features.
    fn core_basis(&self, factors: &Factors) -> Result<Matrix> {
        Ok(ThinSvd::of(&factors.basis.select_cols(&self.core))?.right)
    }

    /// The share by which a direction must lower the held-out error.
    fn penalty(&self) -> f32 {
        if self.rank.is_some() { GIVEN_RANK_PENALTY } else { RANK_PENALTY }
    }

    /// Pursues `cells`, each row times its weight, and chooses the rank. They are the residuals of
    /// `fitted`, or without it the sample itself, which needs an offset.
    fn directions(
        &mut self,
        mut cells: Matrix,
        weights: &[f32],
        fitted: Option<&Factors>,
    ) -> Result<RankChoice> {
        let known = match fitted {
            Some(factors) => self.core_basis(factors)?,
            None => Matrix::zeros(0, self.core.len()),
        };
        let offset = fitted.is_none().then_some(weights);
        scale_rows(&mut cells, weights.iter().copied());
        let limit = (cells.rows().min(cells.cols()) / 2).max(1) + usize::from(offset.is_some());
        let wanted = self.rank.map_or(MAX_DIRECTIONS, |rank| MAX_DIRECTIONS.max(2 * rank));
        let low = pursue(&cells, limit.min(wanted), &mut self.random, self.runtime)?;
        let max_rank = self.rank.map_or(MAX_DIRECTIONS, |rank| rank - fitted.map_or(0, Factors::rank));
        let query = RankQuery { offset, known: &known, guess: &low.basis, max_rank, penalty: self.penalty() };
        RepairedSample::new(&cells, low.values).choose(&query, &mut self.random)
    }
}

/// The rows of the sample that the basis does not explain.
pub fn unexplained(sample: &StandardizedSample, factors: &Factors) -> Vec<usize> {
    let limit = UNEXPLAINED_LEVEL_RATIO * factors.level();
    (0..sample.sizes.len())
        .filter(|&i| factors.levels[i] > limit.max(NEGLIGIBLE_RESIDUAL * sample.sizes[i]))
        .collect()
}

/// The coefficients, before weighting, of the rows that `svd` was found in.
fn coefficients(svd: &ThinSvd, weights: &[f32]) -> Matrix {
    Matrix::from_fn(weights.len(), svd.values.len(), |i, k| svd.left[(k, i)] / weights[i])
}

/// `old` with further columns, which hold `new` in the given `rows` and zero elsewhere.
fn with_columns(old: &Matrix, rows: &[usize], new: &Matrix) -> Matrix {
    let mut wider = Matrix::from_fn(old.rows(), old.cols() + new.cols(), |i, k| {
        old.row(i).get(k).copied().unwrap_or(0.0)
    });
    for (&i, new) in rows.iter().zip(new.iter_rows()) {
        wider.row_mut(i)[old.cols()..].copy_from_slice(new);
    }
    wider
}
