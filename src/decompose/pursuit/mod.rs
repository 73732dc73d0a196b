//! Robust PCA from a few rows and features: Rahmani and Atia's column and row subspace pursuit.
//!
//! [`pursue`] is their Algorithm 1. It reads a blind draw of rows and finds their common directions.
//! Then, while the rank grows, it streams the informative features of every row, reads the rows that
//! the basis does not explain, and finds the directions that those share. [`RowFit`] fits any row to
//! the basis that results.
//!
//! The table is read in slices only: one pass over a few features for each round in which the rank
//! grew. Memory is a few copies of the sampled rows, whose count does not depend on the table's.

mod convex;
mod factors;
mod growth;
mod informative;
mod rank;
mod robust;
mod row_fit;
mod spectrum;
mod survey;
#[cfg(test)]
pub(crate) mod testing;
mod units;

use crate::decompose::{DecomposeOptions, Sampling};

use factors::{Factors, Sample};
pub(crate) use factors::{NEGLIGIBLE, TOLERATED};
use growth::{Growth, MOST_DIRECTIONS};
pub(crate) use growth::{STANDS_OUT, UNEXPLAINED};
pub use informative::informative;
pub(crate) use row_fit::ROUNDING;
pub use row_fit::{FitState, Quality, RowFit};
use survey::{Survey, Wanted};
pub use units::Units;

use crate::math::{Matrix, Random, vector};
use crate::runtime::{Reservation, Stage};
use crate::table::{Table, View};
use crate::{Error, Result, Runtime};

/// Places at which the blind draw reads a run of rows. In a columnar file each costs a page of
/// every column, however short the run.
const PLACES: usize = 128;

/// Cells in the blind draw, within the limits below. Noise in the basis falls as rank over rows.
const CELLS: usize = 300_000;

/// The least and the most rows in the blind draw.
const ROWS: (usize, usize) = (384, 4096);

/// Rows so wide that the least would hold more cells than this are drawn fewer, down to `FEWEST_ROWS`.
const MOST_CELLS: usize = 16 << 20;

/// Enough to outvote the foreground of a video.
const FEWEST_ROWS: usize = 48;

/// Rows and features for each direction, so that a few corrupted cells are outvoted.
const PER_DIRECTION: usize = 4;

/// Unexplained rows read in a round, at a low rank. Each is a place of its own.
const BATCH: usize = 160;

/// Features streamed, at a low rank: enough for a robust fit with a fifth of them corrupted.
const SLICE: usize = 56;

/// The most features that principal component pursuit looks at; the basis is extended to the rest.
const CORE: usize = 2048;

/// The rank that memory is set aside for in the features beyond those.
const WIDE_RANK: usize = 16;

/// What the memory is for, in a refusal.
const PURPOSE: &str = "the sampled rows";

/// Rounds at most. The paper needs fewer than four.
const ROUNDS: usize = 8;

/// The affine subspace that a table's rows lie near, and the slices that it was found from.
#[derive(Debug, Clone)]
pub struct Pursuit {
    /// Standard units, whose origin lies in the subspace.
    pub units: Units,
    /// Orthonormal rows in standard units, strongest first.
    pub basis: Matrix,
    /// The standard deviation of each feature's noise, in standard units. It is infinite for a
    /// feature that the sample observed too seldom to place.
    pub noise: Vec<f32>,
    /// The median residual of a typical row, in standard units.
    pub level: f32,
    /// The root mean square of the sample's coefficients along each direction.
    pub strengths: Vec<f32>,
    /// The error of predicting held-out cells by the common directions, over that by the offset alone.
    pub held_out_error: f32,
    /// The rank after each round.
    pub ranks: Vec<usize>,
    /// The rows behind the basis, rising.
    pub rows: Vec<usize>,
    /// The features that span it, rising.
    pub features: Vec<usize>,
    /// The rows of the blind draw, in standard units: a fair picture of the table.
    pub blind: Matrix,
}

/// Finds the subspace of `table`. The blind draw is among its first `fair` rows, which are usually all.
pub fn pursue(table: &Table, fair: usize, options: &DecomposeOptions, runtime: &Runtime) -> Result<Pursuit> {
    let rows = table.rows();
    let features = table.features().len();
    if let Some(rank) = options.rank.filter(|&rank| rank == 0 || rank > rows.min(features)) {
        return Err(Error::Options(format!(
            "--rank {rank} does not suit {rows} rows of {features} features; give 1 to {}, or leave it out",
            rows.min(features)
        )));
    }
    let mut search = Search::start(table, fair, options, runtime)?;
    let blind = search.rows.len();
    if options.sampling == Sampling::Adaptive {
        search.alternate()?;
    }
    search.finish(blind)
}

/// The state of Algorithm 1.
struct Search<'a> {
    table: &'a Table,
    runtime: &'a Runtime,
    sampling: Sampling,
    growth: Growth<'a>,
    units: Units,
    /// The table's number for each row of the sample.
    rows: Vec<usize>,
    /// The features streamed so far, rising.
    features: Vec<usize>,
    sample: Sample,
    factors: Factors,
    /// Whether the factors fit every cell of the sample, with nothing removed.
    exact: bool,
    held_out_error: f32,
    ranks: Vec<usize>,
    memory: Vec<Reservation>,
}

impl<'a> Search<'a> {
    /// Draws rows blindly and finds their common directions.
    fn start(
        table: &'a Table,
        fair: usize,
        options: &DecomposeOptions,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let width = table.features().len();
        let mut random = Random::new(options.seed, "pursuit");
        let rows = blind_draw(fair, width, options.rank.unwrap_or(0), &mut random);
        let memory = vec![runtime.reserve(first_bytes(rows.len(), width, options.rank), PURPOSE)?];
        let stage = runtime.stage("draw rows", rows.len(), "rows");
        let cells = table.read::<f64>(&stage, &rows, View::default())?;
        let (units, equalised) = Units::estimate(&cells, runtime)?;
        let sample = Sample::new(units.standardize(&cells));
        stage.advance(rows.len());
        drop((cells, stage));

        let stage = runtime.stage("pursue", 1, "samples");
        let core = match options.sampling {
            Sampling::Adaptive => CORE.max(PER_DIRECTION * options.rank.unwrap_or(0)),
            // The paper's baseline draws as many features as rows.
            Sampling::Uniform => rows.len(),
        };
        let mut growth = Growth { core: random.choose(width, core), rank: options.rank, random, runtime };
        let uncorrupted = growth.uncorrupted(&sample)?;
        let exact = uncorrupted.is_some();
        let (factors, held_out_error) =
            uncorrupted.map_or_else(|| growth.common(&sample), |factors| Ok((factors, 0.0)))?;
        stage.advance(1);
        let ranks = vec![factors.rank()];
        let features = Vec::new();
        let sampling = options.sampling;
        let mut search = Self {
            table,
            runtime,
            sampling,
            growth,
            units,
            rows,
            features,
            sample,
            factors,
            exact,
            held_out_error,
            ranks,
            memory,
        };
        if equalised {
            search.quieten()?;
        }
        Ok(search)
    }

    /// Equalising the features' spreads magnifies those that are mostly noise. This enlarges their
    /// units, and fits the sample again.
    fn quieten(&mut self) -> Result<()> {
        let Some(loudness) = self.factors.loudness().filter(|_| self.factors.rank() > 0) else {
            return Ok(());
        };
        self.units.scale.iter_mut().zip(&loudness).for_each(|(scale, &factor)| *scale *= f64::from(factor));
        let mut values = std::mem::take(&mut self.sample.values);
        for row in values.iter_rows_mut() {
            row.iter_mut().zip(&loudness).for_each(|(cell, factor)| *cell /= factor);
        }
        self.sample = Sample::new(values);
        self.factors = self.growth.polish(&self.sample, &self.factors.coefficients, self.factors.level())?;
        Ok(())
    }

    /// Alternates between features and rows, until no row is unexplained or the rank has not grown
    /// for two rounds.
    fn alternate(&mut self) -> Result<()> {
        let mut wanted = Wanted::default();
        let mut idle_rounds = 0;
        while self.ranks.len() < ROUNDS && idle_rounds < 2 {
            let round = self.ranks.len() + 1;
            let rank = self.factors.rank();
            // The same basis would give the same survey.
            if idle_rounds == 0 && self.rows.len() < self.table.rows() {
                wanted = self.survey(round)?;
            }
            let batch = BATCH.max(PER_DIRECTION * rank).min(self.rows.len()).min(wanted.unexplained.len());
            let informative = std::mem::take(&mut wanted.informative);
            let stage = self.runtime.stage(&format!("pursue {round}"), 1, "samples");
            let new = self.read(
                wanted.unexplained.drain(..batch).chain(informative.iter().copied()).collect(),
                &stage,
            )?;
            let confirmed = self.absorb(&new, !informative.is_empty())?;
            stage.advance(1);
            self.ranks.push(self.factors.rank());
            if self.factors.rank() > rank {
                idle_rounds = 0;
            } else if wanted.unexplained.is_empty() || 2 * confirmed < batch {
                // Too many corrupted cells in the slice, and no new direction, made them look unexplained.
                break;
            } else {
                idle_rounds += 1;
            }
        }
        Ok(())
    }

    /// Streams the informative features of every row.
    fn survey(&mut self, round: usize) -> Result<Wanted> {
        let rank = self.factors.rank();
        let width = self.factors.offset.len();
        let count = SLICE.max(PER_DIRECTION * (rank + 4)).min(width);
        // Features already read stay, since their pages may be cached. Random ones show new directions.
        self.add_informative_features(if self.features.is_empty() { 3 } else { 1 })?;
        let mut others: Vec<usize> = (0..width).filter(|j| self.features.binary_search(j).is_err()).collect();
        self.growth.random.shuffle(&mut others);
        others.sort_by_key(|&j| !self.factors.basis.column(j).any(|value| value != 0.0));
        self.features.extend(others.iter().take(count.saturating_sub(self.features.len())));
        self.features.sort_unstable();

        let stage = self.runtime.stage(&format!("survey {round}"), self.table.rows(), "rows");

        let survey =
            Survey::new(&self.features, &self.units, &self.sample, &self.factors, self.exact, self.runtime)?;
        let mut sampled = self.rows.clone();
        sampled.sort_unstable();
        survey.run(self.table, &sampled, self.growth.random.bits(), &stage)
    }

    /// Adds that many sets of features that each span the basis.
    fn add_informative_features(&mut self, sets: usize) -> Result<()> {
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
        self.memory.push(self.runtime.reserve(rows.len() * row_bytes(width), PURPOSE)?);
        let new = Sample::new(self.units.standardize(&self.table.read(stage, &rows, View::default())?));
        self.sample.append(&new);
        self.rows.extend(rows);
        Ok(new.values)
    }

    /// Brings the factors up to the sample, whose last rows are `new`. Returns how many of those the
    /// old factors did not explain.
    fn absorb(&mut self, new: &Matrix, informative: bool) -> Result<usize> {
        if self.exact && new.rows() == 0 {
            return Ok(0);
        }
        if self.exact
            && let Some(factors) = self.growth.uncorrupted(&self.sample)?
        {
            self.factors = factors;
            return Ok(0);
        }
        let was_exact = std::mem::take(&mut self.exact);
        self.factors.extend(new, self.runtime)?;
        let first_new = self.rows.len() - new.rows();
        let confirmed =
            growth::unexplained(&self.sample, &self.factors).iter().filter(|&&i| i >= first_new).count();
        let wider = self.growth.rare(&self.sample, &self.factors)?;
        if wider.is_some() || informative || was_exact {
            let coefficients = wider.as_ref().unwrap_or(&self.factors.coefficients);
            let polished = self.growth.polish(&self.sample, coefficients, self.factors.level())?;
            // Directions that did not survive the polish may have left it worse off.
            let no_worse = polished.level() <= 2.0 * self.factors.level() + ROUNDING;
            if was_exact || no_worse || polished.rank() > self.factors.rank() {
                self.factors = polished;
            }
        }
        Ok(confirmed)
    }

    /// The result, of which the first `blind` rows were drawn blindly.
    fn finish(mut self, blind: usize) -> Result<Pursuit> {
        if self.exact && self.factors.has_lone_cell()? {
            // Those are a few corrupted cells, for which the given rank had room.
            self.factors = self.growth.common(&self.sample)?.0;
        }
        self.factors = self.growth.fill(&self.sample, self.factors)?;
        match self.sampling {
            Sampling::Adaptive => {
                self.add_informative_features(if self.features.is_empty() { 3 } else { 1 })?
            }
            Sampling::Uniform => self.features.clone_from(&self.growth.core),
        }
        let Self { mut units, mut rows, factors, sample, .. } = self;
        let mut blind = sample.values.select_rows(0..blind);
        for row in blind.iter_rows_mut() {
            row.iter_mut().zip(&factors.offset).for_each(|(cell, offset)| *cell -= offset);
        }
        for ((centre, scale), &offset) in units.centre.iter_mut().zip(&units.scale).zip(&factors.offset) {
            *centre += scale * f64::from(offset);
        }
        rows.sort_unstable();
        let strength = |along: &[f32]| (vector::energy(&along[..blind.rows()]) / blind.rows() as f32).sqrt();
        Ok(Pursuit {
            level: factors.level(),
            strengths: factors.coefficients.transposed().iter_rows().map(strength).collect(),
            basis: factors.basis,
            noise: factors.noise,
            held_out_error: self.held_out_error,
            ranks: self.ranks,
            features: self.features,
            units,
            rows,
            blind,
        })
    }
}

/// A run of rows at a random place in each of [`PLACES`] equal parts of the table, or all of a small one.
fn blind_draw(rows: usize, features: usize, rank: usize, random: &mut Random) -> Vec<usize> {
    let count = (CELLS / features).clamp(ROWS.0, ROWS.1).min((MOST_CELLS / features).max(FEWEST_ROWS));
    let count = count.max((PER_DIRECTION + 1) * rank);
    let places = count.min(PLACES);
    let run = count.div_ceil(PLACES);
    if 2 * rows <= 3 * places * run {
        return (0..rows).collect();
    }
    let run_in = |part: usize| {
        let start = part * rows / places;
        let end = (part + 1) * rows / places;
        let first = start + random.below(end - start - run + 1);
        first..first + run
    };
    (0..places).flat_map(run_in).collect()
}

/// The rows of a long table's blind draw.
pub(crate) fn blind_rows(features: usize, rank: usize) -> usize {
    blind_draw(u32::MAX as usize, features, rank, &mut Random::new(0, "")).len()
}

/// The memory that [`pursue`] takes beside the table's, for a blind draw and one round at a low rank.
pub(crate) fn least_bytes(rows: usize, features: usize) -> usize {
    let drawn = blind_draw(rows, features, 0, &mut Random::new(0, "")).len();
    let later = (rows - drawn).min(BATCH.min(drawn));
    first_bytes(drawn, features, None)
        + later * row_bytes(features)
        + RowFit::bytes(WIDE_RANK, features.max(drawn))
}

/// The bytes of a first sample, and of the bases that are found from it.
fn first_bytes(rows: usize, features: usize, rank: Option<usize>) -> usize {
    /// Bytes for each cell of a basis: its loadings, their `f64` copies, and two layouts for fitting.
    const BASIS_CELL: usize = 32;
    let directions = rank.unwrap_or(MOST_DIRECTIONS).min(rows.min(features) / 2 + 1);
    let bases = directions * (rows + features.min(CORE)) + rank.unwrap_or(WIDE_RANK).min(rows) * features;
    row_bytes(features) * rows + BASIS_CELL * bases
}

/// A sampled row as it is read in `f64` and kept in `f32`, and the five copies of its core.
fn row_bytes(features: usize) -> usize {
    12 * features + 20 * features.min(CORE)
}
