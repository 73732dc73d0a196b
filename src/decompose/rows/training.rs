//! Fitting the row model to a sample, by expectation and maximisation.
//!
//! Each round fits the model to the sample as it was last cleaned, and cleans it again. A filled cell is given
//! the noise that a real one would have, or the model would grow sure of its own fills.

use std::ops::Range;
use std::sync::Mutex;

use super::calibration::Calibration;
use super::copies::ColumnCopy;
use super::field::{Field, Process};
use super::first_guess;
use super::gaussian::{Gaussian, MAX_NARROW_FEATURES};
use super::lags::{LAGS, Lags};
use super::model::{ANOMALY_SIGMAS, InOrder, RowModel};
use super::noise::LocalNoise;
use super::regimes::Regimes;
use super::screen::{Mark, Residuals, Screen};
use super::solver::Solver;
use super::stretch::{Judge, Order, Status, Stretch};
use crate::decompose::low_rank::{LowRank, Projector};
use crate::decompose::pursuit::OUTLIER_SIGMAS;
use crate::decompose::sample::{CommonValues, MAX_ORDERED_FEATURES, Sample};
use crate::math::stats::quantile;
use crate::math::vector::for_each_marked;
use crate::math::{Matrix, Random};
use crate::runtime::{Tasks, lock};
use crate::table::View;
use crate::{Result, Runtime};

/// The most rounds of each kind. A round is the last if it changes the noise by less than this share.
const MAX_ROUNDS: usize = 4;
const MIN_CHANGE: f64 = 0.03;

/// Of a sample with more cells, only some stretches are used.
const MAX_CELLS: usize = 4 << 20;

/// Rows, and rows for each direction of the subspace, that are used all the same.
const MIN_ROWS: usize = 48;
const MIN_ROWS_PER_DIRECTION: usize = 4;

/// Rows with their lags that it takes to learn an order.
const MIN_ORDERED_ROWS: usize = 64;

/// A row whose cells are more than this many times their usual size counts as one of that size.
const MAX_ROW_SIZE: f64 = 5.0;

/// Bytes for each cell: the stretches, the completed rows, and the lags' copies of those.
const CELL_BYTES: usize = Stretch::CELL_BYTES + 8 * (LAGS + 2);

/// Bytes for each cell of a rare row: itself, and among the completed rows.
const RARE_CELL_BYTES: usize = 4 + 2 * 8;

pub struct Trained {
    pub model: RowModel,
    /// The root mean square error with which each feature's sound cells are predicted; NaN if it has none.
    pub errors: Vec<f32>,
}

/// The memory that training on a sample of that shape takes, with that many `rare` rows.
pub fn training_bytes(rows: usize, rare: usize, features: usize, rank: usize) -> usize {
    let used = rows.min(max_rows(features, rank) + Sample::span_rows(features));
    (CELL_BYTES * used + RARE_CELL_BYTES * rare) * features
}

/// The row model of `sample`. `rare` are further rows, in standard units, that hold directions which it lacks.
pub fn train(sample: &Sample, rare: &Matrix, low_rank: &LowRank, runtime: &Runtime) -> Result<Trained> {
    let features = low_rank.features();
    let spans = spans(sample, low_rank.rank());
    let rows = spans.iter().map(Range::len).sum();
    let _memory =
        runtime.reserve(training_bytes(rows, rare.rows(), features, low_rank.rank()), "the row model")?;
    let stage = runtime.stage("learn rows", 1, "samples");
    let mut training = Training::start(sample, &spans, low_rank, runtime)?;
    let (residuals, breadths): (Vec<Residuals>, Vec<f32>) =
        training.calibration().residuals()?.into_iter().unzip();
    let screen = Screen::new(&residuals);
    training.states.clone_from(&screen.states);
    training.each(|stretch, _| stretch.screen(&screen, Order::Kept))?;
    training.each(|stretch, _| first_guess::set_gross_aside(stretch, &breadths))?;
    training.breadths = breadths;
    first_guess::restore_regime(&mut training.stretches, features);

    let mut alone =
        training.first_gaussian(Gaussian::around(&low_rank.basis, &screen.noise(&residuals))?, rare)?;
    let copies = training.calibration().copies(&Field::new(&alone, None));
    let follows = training.follows(&alone, &copies)?;
    let is_ordered = follows.is_some();
    let in_order =
        follows.map(|follows| training.in_order(&mut alone, rare, &copies, follows)).transpose()?;
    let ordered_errors = is_ordered.then(|| training.calibration().errors());
    let local_noise =
        training.standing_alone(&mut alone, rare, &copies, if is_ordered { 1 } else { MAX_ROUNDS })?;
    let errors = ordered_errors.unwrap_or_else(|| training.calibration().errors());

    let (rows, weights) = training.completed(&Field::new(&alone, None).noise);
    let inflation = alone.inflation(rows.rows() as f64) as f32;
    let score_limit = inflation * score_limit(&alone, &rows, &weights);
    let regimes = if features <= MAX_NARROW_FEATURES { training.regimes(&rows, &weights)? } else { None };
    stage.advance(1);
    Ok(Trained {
        model: RowModel {
            screen: Screen { states: training.states, ..screen },
            copies,
            alone,
            local_noise,
            in_order,
            regimes,
            score_limit,
        },
        errors: errors.iter().map(|error| inflation * error).collect(),
    })
}

/// The sample's rows of each stretch.
fn spans(sample: &Sample, rank: usize) -> Vec<Range<usize>> {
    let wanted = max_rows(sample.cells.cols(), rank);
    sample.spans().into_iter().step_by(sample.cells.rows().div_ceil(wanted)).collect()
}

fn max_rows(features: usize, rank: usize) -> usize {
    (MAX_CELLS / features).max(MIN_ROWS).max(MIN_ROWS_PER_DIRECTION * rank)
}

/// The score that sound rows stay under. The logarithms of real scores are near Gaussian, so it is drawn out
/// from two quantiles that the anomalies among `rows` hardly move.
fn score_limit(alone: &Gaussian, rows: &Matrix<f64>, weights: &[f64]) -> f32 {
    /// The upper quantile, and its distance from the median in deviations.
    const UPPER: (f64, f32) = (0.9, 1.28);
    let mut along = Vec::new();
    let used = rows.iter_rows().zip(weights).filter(|(_, weight)| **weight > 0.0);
    let score = |(row, _): (&[f64], _)| {
        (alone.distance(&mut row.to_vec(), &mut along) / row.len() as f64).sqrt() as f32
    };
    let mut scores: Vec<f32> = used.map(score).collect();
    let upper = quantile(&mut scores, UPPER.0);
    // Idle rows all have one low score, which says nothing of the spread of the others.
    let middle = quantile(&mut scores, 0.5).max(upper / 2.0).max(f32::MIN_POSITIVE);
    middle * (upper / middle).powf(ANOMALY_SIGMAS / UPPER.1)
}

struct Training<'a> {
    stretches: Vec<Stretch>,
    levels: Vec<CommonValues>,
    /// The spread of each feature's cells.
    breadths: Vec<f32>,
    /// The [`Screen::states`] so far.
    states: Vec<(usize, f32)>,
    rank: usize,
    random: Random,
    runtime: &'a Runtime,
}

impl<'a> Training<'a> {
    fn start(
        sample: &Sample,
        spans: &[Range<usize>],
        low_rank: &LowRank,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let projector = Projector::new(low_rank, View::default());
        let project = |span: usize| {
            let mut state = projector.state();
            let mut stretch = Stretch::with_capacity(spans[span].len(), low_rank.features());
            for row in spans[span].clone() {
                projector.standardize(&mut state, sample.cells.row(row));
                let projection = projector.fit(&mut state);
                stretch.push(&state, projection);
            }
            Ok(stretch)
        };
        let worker_bytes = Projector::bytes(low_rank.rank(), low_rank.features());
        let standard = |(j, levels): (usize, &CommonValues)| CommonValues {
            usual: levels.usual.map(|value| projector.standard(j, value)),
            common: levels.common.iter().map(|&value| projector.standard(j, value)).collect(),
        };
        Ok(Self {
            stretches: runtime.collect(Tasks { count: spans.len(), worker_bytes }, project)?,
            levels: sample.levels.iter().enumerate().map(standard).collect(),
            breadths: Vec::new(),
            states: Vec::new(),
            rank: low_rank.rank(),
            // The user's seed chooses the sample. Given that, the model does not depend on it.
            random: Random::new(0, "row model"),
            runtime,
        })
    }

    fn calibration(&self) -> Calibration<'_> {
        Calibration { stretches: &self.stretches, levels: &self.levels, runtime: self.runtime }
    }

    /// `work` on each stretch, on all threads.
    fn each(&mut self, work: impl Fn(&mut Stretch, &mut Solver) + Sync) -> Result<()> {
        let cells = self.stretches.iter().map(|stretch| stretch.observed.len()).max().unwrap_or(0);
        let tasks = Tasks { count: self.stretches.len(), worker_bytes: Solver::CELL_BYTES * cells };
        let stretches: Vec<Mutex<&mut Stretch>> = self.stretches.iter_mut().map(Mutex::new).collect();
        let task = |solver: &mut Solver, task: usize| {
            work(&mut lock(&stretches[task]), solver);
            Ok(())
        };
        self.runtime.map_ordered(tasks, Solver::default, task, Ok)
    }

    /// The rows as they were last cleaned, with this much `noise` in each filled cell, and their weights.
    /// A row in which most cells are doubted has none.
    fn completed(&mut self, noise: &[f64]) -> (Matrix<f64>, Vec<f64>) {
        let features = noise.len();
        let values = self.stretches.iter().map(|stretch| &stretch.values[..]).collect::<Vec<_>>().concat();
        let mut rows = Matrix::from_vec(values.len() / features, features, values);
        let statuses = self.stretches.iter().flat_map(|stretch| stretch.status.chunks_exact(features));
        let factors: Vec<f64> = self.breadths.iter().map(|&breadth| f64::from(breadth).recip()).collect();
        let mut weights = Vec::with_capacity(rows.rows());
        for (row, status) in rows.iter_rows_mut().zip(statuses) {
            let [mut gaps, mut doubted] = [0, 0];
            for_each_marked(
                status,
                |status| status != Status::Sound,
                |j| {
                    row[j] += if status[j].is_unknown() { noise[j] * self.random.normal() } else { 0.0 };
                    *if status[j] == Status::Gap { &mut gaps } else { &mut doubted } += 1;
                },
            );
            let size =
                row.iter().zip(&factors).map(|(cell, by)| (cell * by).powi(2)).sum::<f64>() / features as f64;
            weights.push(if gaps == features || doubted > (features - gaps - doubted).max(2) {
                0.0
            } else {
                (MAX_ROW_SIZE / size.sqrt()).min(1.0)
            });
        }
        (rows, weights)
    }

    /// Moves each wrong cell of `rows` that is not gross out to the cut. It may be the end of a tail, and rows
    /// are scored as they were read.
    fn keep_tails(&self, rows: &mut Matrix<f64>) {
        let mut first = 0;
        for stretch in &self.stretches {
            for_each_marked(
                &stretch.status,
                |status| status == Status::Wrong,
                |cell| {
                    if stretch.marks[cell] < Mark::Gross {
                        rows.values_mut()[first + cell] +=
                            f64::from((OUTLIER_SIGMAS * stretch.noise[cell]).copysign(stretch.z[cell]));
                    }
                },
            );
            first += stretch.status.len();
        }
    }

    /// Fits `alone` again, to these rows and the `rare` ones. Returns whether that changed it.
    fn refit(
        &mut self,
        alone: &mut Gaussian,
        (mut rows, mut weights): (Matrix<f64>, Vec<f64>),
        rare: &Matrix,
    ) -> Result<bool> {
        self.keep_tails(&mut rows);
        rows.append(&rare.cast());
        weights.resize(rows.rows(), 1.0);
        let fitted = alone.refit(rows, &weights, self.rank, &mut self.random)?;
        Ok(differ(&std::mem::replace(alone, fitted).diagonal(), &alone.diagonal()))
    }

    /// The Gaussian of the cells that are not gross. The stretches are left measured by it.
    fn first_gaussian(&mut self, mut alone: Gaussian, rare: &Matrix) -> Result<Gaussian> {
        let mut changed = true;
        for round in 0..=MAX_ROUNDS {
            let field = Field::new(&alone, None);
            self.each(|stretch, solver| stretch.fill(&field, solver))?;
            if !changed || round == MAX_ROUNDS {
                break;
            }
            let completed = self.completed(&field.noise);
            changed = self.refit(&mut alone, completed, rare)? && (round == 0 || self.has_unknown());
        }
        Ok(alone)
    }

    fn has_unknown(&self) -> bool {
        self.stretches.iter().any(|stretch| stretch.status.iter().any(|status| status.is_unknown()))
    }

    /// Cleans the sample, and returns the local noise that it was judged by.
    fn clean(&mut self, judge: &Judge, within_row: &Gaussian) -> Result<LocalNoise> {
        self.each(|stretch, solver| stretch.search(judge, solver))?;
        let mut states = self.calibration().states();
        states.retain(|state| !self.states.contains(state));
        self.stretches.iter_mut().for_each(|stretch| stretch.mark_states(&states));
        self.states.extend(states);
        let rows: usize = self.stretches.iter().map(Stretch::rows).sum();
        let local_noise = self.calibration().local_noise(judge, within_row.inflation(rows as f64) as f32)?;
        self.each(|stretch, solver| stretch.conclude(judge, &local_noise, solver))?;
        Ok(local_noise)
    }

    fn standing_alone(
        &mut self,
        alone: &mut Gaussian,
        rare: &Matrix,
        copies: &[ColumnCopy],
        rounds: usize,
    ) -> Result<LocalNoise> {
        let mut round = 0;
        loop {
            round += 1;
            let judge = Judge { field: Field::new(alone, None), copies, follows: &[] };
            let local_noise = self.clean(&judge, alone)?;
            // The model has left out only the gross cells so far.
            let is_news = |stretch: &Stretch| {
                stretch
                    .status
                    .iter()
                    .zip(&stretch.marks)
                    .any(|(&status, &mark)| status == Status::Wrong && mark < Mark::Gross)
            };
            if round == rounds || !self.stretches.iter().any(is_news) {
                return Ok(local_noise);
            }
            let completed = self.completed(&judge.field.noise);
            let mut next = alone.clone();
            if !self.refit(&mut next, completed, rare)? {
                return Ok(local_noise);
            }
            *alone = next;
        }
    }

    /// The rows, counted through all stretches, that have their lags.
    fn targets(&self) -> Vec<usize> {
        let mut end = 0;
        let later = |stretch: &Stretch| {
            end += stretch.rows();
            end - stretch.rows() + LAGS..end
        };
        self.stretches.iter().flat_map(later).collect()
    }

    /// Which features follow their neighbours, if the rows have an order that can be learned.
    fn follows(&mut self, alone: &Gaussian, copies: &[ColumnCopy]) -> Result<Option<Vec<bool>>> {
        if alone.features() > MAX_ORDERED_FEATURES || self.targets().len() < MIN_ORDERED_ROWS {
            return Ok(None);
        }
        if !copies.is_empty() {
            // Beside its copy a column has no error at all.
            let field = Field::new(alone, None);
            self.each(|stretch, solver| {
                let before = (stretch.status.clone(), stretch.values.clone());
                stretch.set_copies_aside(copies);
                stretch.fill(&field, solver);
                (stretch.status, stretch.values) = before;
            })?;
        }
        // A burst of gross cells is no order, but where there is one it may bear them out.
        let is_ordered = self.calibration().follows(|status| status == Status::Sound).contains(&true);
        Ok(is_ordered.then(|| self.calibration().follows(|status| status != Status::Gap)))
    }

    /// The model of the rows in their order. `alone` is fitted again to the rows as that cleans them.
    fn in_order(
        &mut self,
        alone: &mut Gaussian,
        rare: &Matrix,
        copies: &[ColumnCopy],
        follows: Vec<bool>,
    ) -> Result<InOrder> {
        self.each(|stretch, _| stretch.bridge(&follows))?;
        let mut innovations = alone.clone();
        let mut noise = vec![0.0; follows.len()];
        let mut round = 0;
        loop {
            round += 1;
            let process = self.process(alone, &innovations, &noise)?;
            let judge = Judge { field: Field::new(alone, Some(&process)), copies, follows: &follows };
            let local_noise = self.clean(&judge, &process.innovations)?;
            let last = std::mem::replace(&mut noise, judge.field.noise);
            let precisions = |noise: &[f64]| Vec::from_iter(noise.iter().map(|noise| noise.powi(-2)));
            if round == MAX_ROUNDS || (round > 1 && !differ(&precisions(&last), &precisions(&noise))) {
                let completed = self.completed(&noise);
                self.refit(alone, completed, rare)?;
                return Ok(InOrder { process, local_noise, follows });
            }
            innovations = process.innovations;
        }
    }

    /// Fits the lags, and the Gaussian of what they leave, from the `last` one.
    fn process(&mut self, alone: &Gaussian, last: &Gaussian, noise: &[f64]) -> Result<Process> {
        let (rows, weights) = self.completed(noise);
        let targets = self.targets();
        let least = |&row: &usize| weights[row - LAGS..=row].iter().copied().fold(1.0, f64::min);
        let weights: Vec<f64> = targets.iter().map(least).collect();
        let lags = Lags::fit(&rows, &targets, &weights, alone)?;
        let mut left = rows.select_rows(LAGS..rows.rows());
        lags.subtract(rows.values(), left.values_mut(), &mut Vec::new());
        let left = left.select_rows(targets.iter().map(|row| row - LAGS));
        Ok(Process { lags, innovations: last.refit(left, &weights, self.rank, &mut self.random)? })
    }

    fn regimes(&mut self, rows: &Matrix<f64>, weights: &[f64]) -> Result<Option<Regimes>> {
        let statuses = self.stretches.iter().flat_map(|stretch| stretch.status.chunks_exact(rows.cols()));
        let usual = statuses.enumerate().filter(|&(i, _)| weights[i] == 1.0);
        let unknown = |(i, status): (usize, &[Status])| {
            (i, Vec::from_iter((0..status.len()).filter(|&j| status[j].is_unknown())))
        };
        let (used, unknown): (Vec<usize>, Vec<Vec<usize>>) = usual.map(unknown).unzip();
        Regimes::fit(&rows.select_rows(used), &unknown, &mut self.random, self.runtime)
    }
}

/// Whether two lists of precisions differ enough for another round.
fn differ(before: &[f64], after: &[f64]) -> bool {
    let change = |(before, after): (&f64, &f64)| (after / before).ln().powi(2) / 4.0;
    let changes = || before.iter().zip(after).map(change);
    changes().sum::<f64>() > MIN_CHANGE.powi(2) * before.len() as f64
        || changes().any(|change| change > (5.0 * MIN_CHANGE).powi(2))
}
