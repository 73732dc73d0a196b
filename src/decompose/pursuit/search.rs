//! The rounds of Algorithm 1: survey a slice of the features, read the rows that it points to, and refit.

use super::directions::{DirectionFinder, unexplained};
use super::factors::{Factors, FitKind, StandardizedSample};
use super::informative::informative;
use super::outcome::{Provenance, Pursuit};
use super::row_fit::RELATIVE_ROUNDING;
use super::sampling::{
    CORE_FEATURES, INFORMATIVE_SETS, SAMPLES_PER_DIRECTION, UniformSample, batch_rows, initial_bytes,
    row_bytes,
};
use super::survey::{RowsToRead, SliceSurvey, slice_features};
use super::units::{ScaleSource, Units};
use crate::decompose::low_rank::LowRank;
use crate::decompose::{DecomposeOptions, Sampling};
use crate::math::{Matrix, dense, vector};
use crate::runtime::{Reservation, Stage};
use crate::table::{MissingCode, Table, View};
use crate::{Result, Runtime};

/// The most rounds. The paper needs fewer than four.
const MAX_ROUNDS: usize = 8;

/// What the memory is for, in a refusal.
const MEMORY_PURPOSE: &str = "the sampled rows";

/// The state of Algorithm 1.
pub struct SubspaceSearch<'a> {
    table: &'a Table,
    codes: &'a [MissingCode],
    runtime: &'a Runtime,
    sampling: Sampling,
    finder: DirectionFinder<'a>,
    units: Units,
    /// The table's number for each row of the sample.
    rows: Vec<usize>,
    /// How many of those, from the first, are the uniform sample.
    uniform_rows: usize,
    /// The features streamed so far, rising.
    features: Vec<usize>,
    sample: StandardizedSample,
    factors: Factors,
    fit_kind: FitKind,
    held_out_error: f32,
    ranks: Vec<usize>,
    memory: Vec<Reservation>,
}

impl<'a> SubspaceSearch<'a> {
    /// Finds the common directions of a uniform sample.
    pub fn start(
        table: &'a Table,
        mut uniform: UniformSample,
        codes: &'a [MissingCode],
        options: &DecomposeOptions,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let width = table.features().len();
        let memory =
            vec![runtime.reserve(initial_bytes(uniform.rows.len(), width, options.rank), MEMORY_PURPOSE)?];
        uniform.thin();
        let UniformSample { rows, cells, mut random } = uniform;
        let stage = runtime.stage("pursue", 1, "samples");
        let (units, scale_source) = Units::estimate(&cells, runtime)?;
        let sample = StandardizedSample::new(units.standardize(&cells));
        drop(cells);

        let core = match options.sampling {
            Sampling::Adaptive => CORE_FEATURES.max(SAMPLES_PER_DIRECTION * options.rank.unwrap_or(0)),
            // The paper's baseline draws as many features as rows.
            Sampling::Uniform => rows.len(),
        };
        let mut finder =
            DirectionFinder { core: random.choose(width, core), rank: options.rank, random, runtime };
        let uncorrupted = finder.uncorrupted(&sample)?;
        let fit_kind = if uncorrupted.is_some() { FitKind::Exact } else { FitKind::Robust };
        let (factors, held_out_error) =
            uncorrupted.map_or_else(|| finder.common(&sample), |factors| Ok((factors, 0.0)))?;
        stage.advance(1);

        let mut search = Self {
            table,
            codes,
            runtime,
            sampling: options.sampling,
            finder,
            units,
            uniform_rows: rows.len(),
            rows,
            features: Vec::new(),
            sample,
            ranks: vec![factors.rank()],
            factors,
            fit_kind,
            held_out_error,
            memory,
        };
        if scale_source == ScaleSource::PerFeature {
            search.rescale_noisy_features()?;
        }
        Ok(search)
    }

    /// Equalising the features' spreads magnifies those that are mostly noise. This enlarges their
    /// units, and fits the sample again.
    fn rescale_noisy_features(&mut self) -> Result<()> {
        let Some(noise_ratios) = self.factors.noise_ratios().filter(|_| self.factors.rank() > 0) else {
            return Ok(());
        };
        for (scale, &factor) in self.units.scale.iter_mut().zip(&noise_ratios) {
            *scale *= f64::from(factor);
        }
        let mut values = std::mem::take(&mut self.sample.values);
        for row in values.iter_rows_mut() {
            row.iter_mut().zip(&noise_ratios).for_each(|(cell, factor)| *cell /= factor);
        }
        self.sample = StandardizedSample::new(values);
        self.factors = self.finder.polish(&self.sample, &self.factors.coefficients, self.factors.level())?;
        Ok(())
    }

    /// Alternates between features and rows, until no row is unexplained or the rank has not grown
    /// for two rounds.
    pub fn alternate(&mut self) -> Result<()> {
        let mut wanted = RowsToRead::default();
        let mut idle_rounds = 0;
        while self.ranks.len() < MAX_ROUNDS && idle_rounds < 2 {
            let round = self.ranks.len() + 1;
            let rank = self.factors.rank();
            // The same basis would give the same survey.
            if idle_rounds == 0 && self.rows.len() < self.table.rows() {
                wanted = self.survey(round)?;
            }
            let batch = batch_rows(self.rows.len(), rank).min(wanted.unexplained.len());
            let informative = std::mem::take(&mut wanted.informative);
            let stage = self.runtime.stage(&format!("pursue {round}"), 1, "samples");
            let rows = RowsToRead { unexplained: wanted.unexplained.drain(..batch).collect(), informative };
            let confirmed = self.absorb(&rows, &stage)?;
            stage.advance(1);
            self.ranks.push(self.factors.rank());
            if self.factors.rank() > rank {
                idle_rounds = 0;
            } else if wanted.unexplained.is_empty() || 2 * confirmed < batch {
                // None is left, or most only looked unexplained, from corrupted cells in the slice.
                break;
            } else {
                idle_rounds += 1;
            }
        }
        Ok(())
    }

    /// Streams the informative features of every row.
    fn survey(&mut self, round: usize) -> Result<RowsToRead> {
        let rank = self.factors.rank();
        let width = self.factors.offset.len();
        let count = slice_features(rank).min(width);
        // Features already read stay, since their pages may be cached. Random ones show new directions.
        self.add_informative_features()?;
        let mut others: Vec<usize> = (0..width).filter(|j| self.features.binary_search(j).is_err()).collect();
        self.finder.random.shuffle(&mut others);
        others.sort_by_key(|&j| !self.factors.basis.column(j).any(|value| value != 0.0));
        self.features.extend(others.iter().take(count.saturating_sub(self.features.len())));
        self.features.sort_unstable();

        let stage = self.runtime.stage(&format!("survey {round}"), self.table.rows(), "rows");
        let survey = SliceSurvey::new(
            &self.features,
            &self.units,
            &self.sample,
            &self.factors,
            self.fit_kind,
            self.runtime,
        )?;
        let mut sampled = self.rows.clone();
        sampled.sort_unstable();
        survey.run(self.table, self.codes, &sampled, self.finder.random.bits(), &stage)
    }

    /// Adds sets of features that each span the basis: three at first, and then one a call.
    fn add_informative_features(&mut self) -> Result<()> {
        let sets = if self.features.is_empty() { INFORMATIVE_SETS } else { 1 };
        let basis = &self.factors.basis;
        self.features.extend(informative(&basis.transposed(), sets * basis.rows(), self.runtime)?);
        self.features.sort_unstable();
        self.features.dedup();
        Ok(())
    }

    /// Adds whole rows to the sample, and returns them.
    fn read(&mut self, mut rows: Vec<usize>, stage: &Stage) -> Result<Matrix> {
        let width = self.factors.offset.len();
        if rows.is_empty() {
            return Ok(Matrix::zeros(0, width));
        }
        rows.sort_unstable();
        self.memory.push(self.runtime.reserve(rows.len() * row_bytes(width), MEMORY_PURPOSE)?);
        let values = self.units.standardize(&self.table.read(
            stage,
            &rows,
            View { codes: self.codes, ..View::default() },
        )?);
        let new = StandardizedSample::new(values);
        self.sample.append(&new);
        self.rows.extend(rows);
        Ok(new.values)
    }

    /// Reads `rows` into the sample and updates the factors. Returns how many of them the old factors did
    /// not explain.
    fn absorb(&mut self, rows: &RowsToRead, stage: &Stage) -> Result<usize> {
        let new = self.read([&rows.unexplained[..], &rows.informative].concat(), stage)?;
        let was_exact = self.fit_kind == FitKind::Exact;
        if was_exact && new.rows() == 0 {
            return Ok(0);
        }
        if was_exact && let Some(factors) = self.finder.uncorrupted(&self.sample)? {
            self.factors = factors;
            return Ok(0);
        }
        self.fit_kind = FitKind::Robust;
        self.factors.extend(&new, self.runtime)?;
        let first_new = self.rows.len() - new.rows();
        let confirmed = unexplained(&self.sample, &self.factors).iter().filter(|&&i| i >= first_new).count();
        let wider = self.finder.rare(&self.sample, &self.factors)?;
        if wider.is_some() || !rows.informative.is_empty() || was_exact {
            let coefficients = wider.as_ref().unwrap_or(&self.factors.coefficients);
            let polished = self.finder.polish(&self.sample, coefficients, self.factors.level())?;
            // Directions that did not survive the polish may have left it worse off.
            let no_worse = polished.level() <= 2.0 * self.factors.level() + RELATIVE_ROUNDING;
            if was_exact || no_worse || polished.rank() > self.factors.rank() {
                self.factors = polished;
            }
        }
        Ok(confirmed)
    }

    /// Fills up a given rank, and moves the offset into the units.
    pub fn finish(mut self) -> Result<Pursuit> {
        if self.fit_kind == FitKind::Exact && self.factors.has_lone_cell()? {
            // Such directions fit a few corrupted cells, for which the given rank had room.
            self.factors = self.finder.common(&self.sample)?.0;
        }
        self.factors = self.finder.fill(&self.sample, self.factors)?;
        match self.sampling {
            Sampling::Adaptive => self.add_informative_features()?,
            Sampling::Uniform => self.features.clone_from(&self.finder.core),
        }
        let rare = self.rare_rows();
        let Self { mut units, mut rows, factors, uniform_rows, .. } = self;
        for ((centre, scale), &offset) in units.centre.iter_mut().zip(&units.scale).zip(&factors.offset) {
            *centre += scale * f64::from(offset);
        }
        rows.sort_unstable();
        let strength = |along: &[f32]| (vector::energy(&along[..uniform_rows]) / uniform_rows as f32).sqrt();
        let provenance = Provenance {
            sampled_rows: rows,
            sampled_features: self.features,
            rank_by_round: self.ranks,
            strengths: factors.coefficients.transposed().iter_rows().map(strength).collect(),
            held_out_error: self.held_out_error,
        };
        let level = factors.level();
        let low_rank = LowRank { units, basis: factors.basis, noise: factors.noise, level };
        Ok(Pursuit { low_rank, provenance, rare })
    }

    /// The fits of the explained rows beyond the uniform sample, if the rank grew by them.
    fn rare_rows(&self) -> Matrix {
        let lone = unexplained(&self.sample, &self.factors);
        let grew = self.factors.rank() > self.ranks[0];
        let later = (self.uniform_rows..self.rows.len()).filter(|i| grew && lone.binary_search(i).is_err());
        dense::product(&self.factors.coefficients.select_rows(later), &self.factors.basis)
    }
}
