//! Frozen sensors: a column that seldom repeats itself, and then holds one value for long.
//!
//! It is not frozen at a value that it rests at, nor when most of the others hold still too: that is a plant
//! at rest.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::histogram::{Histogram, MIN_REPEATS};
use crate::math::Matrix;
use crate::math::stats::median;

/// A run of equal values is no accident when its chance is under this. Real runs are far longer than
/// independent repeats would make them, hence the margin.
const MAX_CHANCE: f64 = 1e-12;

/// No shorter run is frozen, and a column that would need a longer one never is: a cell sees no further.
const MIN_FROZEN_ROWS: usize = 24;
pub const MAX_FROZEN_ROWS: usize = 48;

/// A value that is held this long, on two occasions, is one that the column rests at.
const MIN_REST_ROWS: usize = 8;

/// A column that holds still more often than this, beside twice what chance gives, does so by nature.
const MAX_HOLDS: usize = 5;

/// A column of fewer values is a grade, and no sensor.
const MIN_VALUES: usize = 16;

/// A column never repeats a value if this share of them are distinct.
const MIN_DISTINCT_SHARE: f64 = 0.9;

/// How a column repeats itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Repeats {
    /// The length from which a run of equal values is unlike the column; `None` if none is.
    pub unusual_rows: Option<usize>,
    /// Whether such a run is taken for a frozen sensor.
    pub can_freeze: bool,
    /// The values that it rests at, rising.
    pub rests: Vec<f64>,
}

impl Repeats {
    /// Of `cells`, which are `runs` of consecutive rows, and their `histogram`.
    pub fn of(cells: &[f64], runs: &[Range<usize>], histogram: &Histogram) -> Self {
        let long_runs = runs.iter().filter(|run| run.len() >= MIN_REST_ROWS).map(|run| &cells[run.clone()]);
        let held = long_runs.flat_map(|run| run.chunk_by(|a, b| a == b)).filter(|held| !held[0].is_nan());
        let count = held.clone().count() as f64;
        // The value that is held longest may be the frozen one, and zero is a machine that is off.
        let longest = held.clone().max_by_key(|held| held.len()).map(|held| held[0]);
        let others =
            held.filter(|held| held[0] != 0.0 && (Some(held[0]) != longest || held.len() < MIN_REST_ROWS));
        let (repeats, all) =
            others.clone().fold((1, 1), |(repeats, all), held| (repeats + held.len() - 1, all + held.len()));
        let repeat_share = repeats as f64 / all as f64;
        // Some columns repeat seldom, but then for long.
        let holds = others.filter(|held| held.len() >= MIN_REST_ROWS).count();
        let long = holds as f64 / (count + 1.0);
        let chance = repeat_share.max(long.powf(((MIN_REST_ROWS - 1) as f64).recip()));
        let rows = (chance < 1.0).then(|| ((MAX_CHANCE.ln() / chance.ln()) as usize).max(MIN_FROZEN_ROWS));
        // Shuffled rows hide how long a column holds its values, but not that it repeats them.
        let distinct = histogram.values.len();
        let is_telling =
            distinct >= MIN_VALUES && (distinct as f64 > MIN_DISTINCT_SHARE * count || is_smooth(cells));
        let is_meter = cells.iter().filter(|cell| !cell.is_nan()).is_sorted();
        Self {
            unusual_rows: rows,
            can_freeze: is_telling
                && !is_meter
                && holds <= MAX_HOLDS + (count * repeat_share.powi(MIN_REST_ROWS as i32 - 1) * 2.0) as usize
                && rows.is_some_and(|rows| rows <= MAX_FROZEN_ROWS),
            rests: rests(cells, histogram),
        }
    }

    /// Whether that many equal cells in a row, of that value, are unlike the column.
    pub fn is_unusual(&self, value: f64, rows: usize) -> bool {
        self.unusual_rows.is_some_and(|least| rows >= least) && !self.rests.contains(&value)
    }
}

/// Whether a cell is nearer to the next than to one far away.
fn is_smooth(cells: &[f64]) -> bool {
    let distance = |lag: usize| median(cells.iter().zip(&cells[lag..]).map(|(a, b)| (a - b).abs()));
    const MAX_RATIO: f64 = 0.8;
    cells.len() > 2 && distance(1) < MAX_RATIO * distance(cells.len() / 3)
}

/// The values that recur in long runs, and the limits at which the column saturates.
fn rests(cells: &[f64], histogram: &Histogram) -> Vec<f64> {
    /// The share of the readings' range that may lie empty before a limit.
    const MAX_LIMIT_GAP: f64 = 0.25;
    let observed: Vec<f64> = cells.iter().copied().filter(|cell| !cell.is_nan()).collect();
    let long = observed.chunk_by(|a, b| a == b).filter(|held| held.len() >= MIN_REST_ROWS);
    let long = Histogram::of(long.map(|held| held[0]));
    let recurring = (0..long.values.len()).filter(|&place| long.count(place) > 1);
    let mut rests: Vec<f64> = recurring.map(|place| long.values[place]).collect();
    if let [first, second, .., last_but_one, last] = histogram.values[..] {
        // Readings come close to a limit. A value far beyond them all is where a broken sensor stays.
        let near = MAX_LIMIT_GAP * (last_but_one - second);
        let limits = [(0, second - first), (histogram.values.len() - 1, last - last_but_one)];
        let reached =
            limits.into_iter().filter(|&(place, gap)| histogram.count(place) >= MIN_REPEATS && gap < near);
        rests.extend(reached.map(|(place, _)| histogram.values[place]));
    }
    rests.sort_by(f64::total_cmp);
    rests.dedup();
    rests
}

/// The frozen cells of some consecutive rows.
#[derive(Debug, Clone, Default)]
pub struct FrozenCells {
    /// Rows and features, rising.
    cells: Vec<(usize, usize)>,
    /// Features, and the rows in which each holds still.
    runs: Vec<(usize, Range<usize>)>,
}

impl FrozenCells {
    /// `repeats` tells of each feature.
    pub fn find<'a>(rows: &Matrix<f64>, repeats: impl Iterator<Item = &'a Repeats>) -> Self {
        let mut runs = Vec::new();
        let mut still = vec![0; rows.rows()];
        let mut lively = 0;
        for (j, repeats) in repeats.enumerate().filter(|(_, repeats)| repeats.can_freeze) {
            lively += 1;
            for held in long_runs(rows, j) {
                let value = rows[(held.start, j)];
                still[held.clone()].iter_mut().for_each(|count| *count += 1);
                // Zero is how a machine reads when it is off, even if only once.
                if value != 0.0 && repeats.is_unusual(value, held.len()) {
                    runs.push((j, held));
                }
            }
        }
        let mut cells = Vec::from_iter(runs.iter().flat_map(|(j, held)| held.clone().map(|i| (i, *j))));
        cells.retain(|&(i, _)| still[i] == 1 || 2 * still[i] <= lively);
        cells.sort_unstable();
        Self { cells, runs }
    }

    /// Drops each run, given as its feature and rows, that is only a `pause`. Returns whether any was.
    pub fn release(&mut self, pause: impl Fn(usize, Range<usize>) -> bool) -> bool {
        let pauses: Vec<_> = self.runs.extract_if(.., |(j, held)| pause(*j, held.clone())).collect();
        self.cells.retain(|(i, j)| !pauses.iter().any(|(feature, held)| feature == j && held.contains(i)));
        !pauses.is_empty()
    }

    /// The frozen features of a row.
    pub fn in_row(&self, row: usize) -> impl Iterator<Item = usize> {
        let first = self.cells.partition_point(|&(i, _)| i < row);
        self.cells[first..].iter().take_while(move |&&(i, _)| i == row).map(|&(_, j)| j)
    }
}

/// The runs of at least [`MIN_FROZEN_ROWS`] equal cells in a column.
fn long_runs(rows: &Matrix<f64>, j: usize) -> Vec<Range<usize>> {
    /// Each such run holds two rows this far apart, so only those are looked at.
    const STRIDE: usize = MIN_FROZEN_ROWS / 2;
    let mut runs: Vec<Range<usize>> = Vec::new();
    for i in (STRIDE..rows.rows()).step_by(STRIDE) {
        let is_equal = |&other: &usize| rows[(other, j)] == rows[(i, j)];
        if is_equal(&(i - STRIDE)) && runs.last().is_none_or(|run| run.end <= i) {
            let start = i - (0..i).rev().take_while(is_equal).count();
            let end = i + (i..rows.rows()).take_while(is_equal).count();
            runs.extend((end - start >= MIN_FROZEN_ROWS).then_some(start..end));
        }
    }
    runs
}
