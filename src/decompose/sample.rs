//! The rows that a model is fitted to: runs of consecutive rows, spread over the table.
//!
//! They are the pursuit's uniform sample with each run made longer, so that they show how a row follows
//! from those before it. In a columnar file that costs hardly another page.

use std::ops::Range;

use super::DecomposeOptions;
use super::pursuit::{self, MAX_RUNS, TARGET_CELLS, UniformSample};
use super::readings::{FrozenCells, Histogram, Repeats, find_codes};
use crate::math::{Matrix, Random};
use crate::runtime::{Reservation, Tasks};
use crate::table::{MissingCode, Table, View};
use crate::{Result, Runtime};

/// Rows of a run: enough that most have neighbours on both sides, and no more than a narrow table needs.
const MIN_RUN_ROWS: usize = 12;
const MAX_RUN_ROWS: usize = 256;

/// The rows of a wider table stand alone: runs of them would take too much memory.
pub const MAX_ORDERED_FEATURES: usize = 1024;

/// Bytes for each cell while it is drawn: itself, its place in a histogram, and its copy for the pursuit.
const DRAWN_CELL_BYTES: usize = 32;

/// Features in a task.
const TASK_FEATURES: usize = 32;

pub struct Sample {
    /// In the input's units. Codes for no reading and frozen cells are gaps.
    pub cells: Matrix<f64>,
    /// The ranges of those rows that are consecutive in the table.
    runs: Vec<Range<usize>>,
    pub codes: Vec<MissingCode>,
    /// One for each feature.
    pub repeats: Vec<Repeats>,
    pub levels: Vec<CommonValues>,
    _memory: Reservation,
}

/// The values that a feature often takes.
#[derive(Debug, Clone)]
pub struct CommonValues {
    /// Its value, if it has one in many of its cells.
    pub usual: Option<f64>,
    pub common: Vec<f64>,
}

impl Sample {
    /// Reads a sample of the first `eligible` rows, and the part of it that the pursuit starts from.
    pub fn draw(
        table: &Table,
        eligible: usize,
        options: &DecomposeOptions,
        runtime: &Runtime,
    ) -> Result<(Self, UniformSample)> {
        let width = table.features().len();
        let mut random = Random::new(options.seed, "pursuit");
        let uniform = pursuit::uniform_sample(eligible, width, options.rank.unwrap_or(0), &mut random);
        let rows = lengthened(&uniform, eligible, width);
        let memory = runtime.reserve(Self::bytes(rows.len(), width), "the sampled rows")?;
        let _drawing = runtime.reserve(Self::drawing_bytes(rows.len(), width), "the sampled rows")?;
        let stage = runtime.stage("draw rows", rows.len(), "rows");
        let cells = table.read::<f64>(&stage, &rows, View::default())?;
        let mut sample = Self {
            cells,
            runs: runs_of(&rows),
            codes: vec![],
            repeats: vec![],
            levels: vec![],
            _memory: memory,
        };
        let mut histograms =
            by_feature(rows.len(), width, runtime, |j| Histogram::of(sample.cells.column(j)))?;
        // NaN among the user's codes says that there are no others.
        let is_told = table.codes().iter().any(|code| code.value.is_nan());
        if !is_told {
            sample.remove_codes(&mut histograms);
        }
        sample.remove_frozen(&histograms, runtime)?;
        sample.codes.extend(table.codes().iter().filter(|code| !code.value.is_nan()));
        stage.advance(rows.len());

        let places = uniform.iter().map(|row| rows.partition_point(|other| other < row));
        let cells = sample.cells.select_rows(places);
        Ok((sample, UniformSample { rows: uniform, cells, random }))
    }

    /// The count of rows that are drawn from a table of that shape.
    pub fn rows(rows: usize, features: usize, rank: usize) -> usize {
        lengthened(&pursuit::uniform_sample(rows, features, rank, &mut Random::new(0, "")), rows, features)
            .len()
    }

    /// The runs, cut into spans that spread over threads.
    pub fn spans(&self) -> Vec<Range<usize>> {
        let most = Self::span_rows(self.cells.cols());
        let split = |run: &Range<usize>| {
            let (start, rows) = (run.start, run.len());
            let count = rows.div_ceil(most);
            (0..count).map(move |k| start + k * rows / count..start + (k + 1) * rows / count)
        };
        self.runs.iter().flat_map(split).collect()
    }

    /// The most rows of a span.
    pub fn span_rows(features: usize) -> usize {
        /// Cells of a span, unless that leaves most of its rows at its ends.
        const SPAN_CELLS: usize = 1 << 15;
        const MIN_SPAN_ROWS: usize = 32;
        (SPAN_CELLS / features).max(if features <= MAX_ORDERED_FEATURES { MIN_SPAN_ROWS } else { 1 })
    }

    /// What a sample of that shape holds.
    pub fn bytes(rows: usize, features: usize) -> usize {
        (size_of::<f64>() * rows + size_of::<Repeats>() + 2 * size_of::<CommonValues>()) * features
    }

    /// What drawing it takes beside that.
    pub fn drawing_bytes(rows: usize, features: usize) -> usize {
        (DRAWN_CELL_BYTES - size_of::<f64>()) * rows * features
    }

    fn remove_codes(&mut self, histograms: &mut [Histogram]) {
        self.codes = find_codes(histograms);
        for code in &self.codes {
            let j = code.feature.expect("a code is found in one feature");
            for row in self.cells.iter_rows_mut().filter(|row| row[j] == code.value) {
                row[j] = f64::NAN;
            }
            histograms[j] = Histogram::of(self.cells.column(j));
        }
    }

    /// Also notes how each feature repeats itself.
    fn remove_frozen(&mut self, histograms: &[Histogram], runtime: &Runtime) -> Result<()> {
        let (rows, features) = (self.cells.rows(), self.cells.cols());
        let repeats = |j| match features <= MAX_ORDERED_FEATURES {
            true => Repeats::of(&Vec::from_iter(self.cells.column(j)), &self.runs, &histograms[j]),
            false => Repeats::default(),
        };
        self.repeats = by_feature(rows, features, runtime, repeats)?;
        let resting = resting_row(&self.cells);
        let levels = |j: usize| {
            let mut common = histograms[j].levels();
            common
                .extend(resting.map(|row| row[j]).filter(|value| !common.contains(value) && !value.is_nan()));
            CommonValues { usual: histograms[j].usual(), common }
        };
        self.levels = by_feature(rows, features, runtime, levels)?;
        // Across the runs, since a sensor that is frozen for long holds one value in several.
        let frozen = FrozenCells::find(&self.cells, self.repeats.iter());
        for (i, row) in self.cells.iter_rows_mut().enumerate() {
            frozen.in_row(i).for_each(|j| row[j] = f64::NAN);
        }
        Ok(())
    }
}

/// The most frequent row, if it is there often: a plant at rest.
fn resting_row(cells: &Matrix<f64>) -> Option<&[f64]> {
    /// A row is there often when it is one in this many, and there at least this many times.
    const MAX_RARITY: usize = 200;
    const MIN_COPIES: usize = 8;
    let keys = cells.hashed_rows();
    let copies = keys.chunk_by(|a, b| a.0 == b.0).max_by_key(|copies| copies.len())?;
    (copies.len() >= MIN_COPIES.max(cells.rows() / MAX_RARITY)).then(|| cells.row(copies[0].1))
}

/// `work` for each feature of a sample of that shape, on all threads.
pub fn by_feature<R: Send>(
    rows: usize,
    features: usize,
    runtime: &Runtime,
    work: impl Fn(usize) -> R + Sync,
) -> Result<Vec<R>> {
    /// Bytes that the work may hold for each row.
    const ROW_BYTES: usize = 96;
    let each = TASK_FEATURES.min(features.div_ceil(2 * runtime.threads())).max(1);
    let band = |task: usize| Ok(Vec::from_iter((task * each..features.min((task + 1) * each)).map(&work)));
    let tasks = Tasks { count: features.div_ceil(each), worker_bytes: ROW_BYTES * rows };
    Ok(runtime.collect(tasks, band)?.into_iter().flatten().collect())
}

/// The `uniform` rows of a table, each run with the rows that follow it; or all of a small table.
fn lengthened(uniform: &[usize], rows: usize, features: usize) -> Vec<usize> {
    if features > MAX_ORDERED_FEATURES {
        return uniform.to_vec();
    }
    let length = (TARGET_CELLS / features / MAX_RUNS).clamp(MIN_RUN_ROWS, MAX_RUN_ROWS);
    if 2 * rows <= 3 * MAX_RUNS * length {
        return (0..rows).collect();
    }
    let run = |run: &[usize]| run[0]..rows.min(run[0] + length.max(run.len()));
    let mut all: Vec<usize> = uniform.chunk_by(|a, b| a + 1 == *b).flat_map(run).collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// The places of each run of consecutive numbers.
fn runs_of(rows: &[usize]) -> Vec<Range<usize>> {
    let mut end = 0;
    let place = |run: &[usize]| {
        end += run.len();
        end - run.len()..end
    };
    rows.chunk_by(|a, b| a + 1 == *b).map(place).collect()
}
