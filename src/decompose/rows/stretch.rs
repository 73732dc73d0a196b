//! Consecutive rows, on their way from observed to clean.
//!
//! Cells that are far from their conditional means are set aside, the worst of a neighbourhood first, until
//! the rest agree. Each of those is then judged by its distance from what the rest predict. The ones that
//! pass come back, and the gaps and the wrong cells are solved for.

use std::ops::Range;

use super::copies::ColumnCopy;
use super::field::Field;
use super::scale::{ASIDE_SIGMAS, JudgedCell, Scales, capped};
use super::screen::{Mark, Screen};
use super::solver::{Effort, Solver};
use crate::decompose::low_rank::{Projection, ProjectorState};
use crate::decompose::pursuit::OUTLIER_SIGMAS;
use crate::math::vector::{for_each_marked, sum_pairs, vectorized};

/// The most times that cells are set aside or brought back.
const MAX_ROUNDS: usize = 6;

/// A cell comes back under this `z`. It is less than that of going, so that none goes to and fro.
const RETURN_SIGMAS: f32 = 3.0;

/// A cell waits for a later round while a neighbour's `z` is this many times its own, and may be its cause.
const MAX_NEIGHBOUR_RATIO: f32 = 2.0;

/// Rows on each side in which a feature's roughness is measured.
const ROUGHNESS_ROWS: usize = 8;

/// The longest gap whose first guess is a straight line.
const MAX_BRIDGE_ROWS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Status {
    Sound,
    /// Sound after all, though it was set aside.
    Unusual,
    Gap,
    Aside,
    /// In a copy of another column, with which it agrees.
    Echo,
    Wrong,
}

impl Status {
    #[inline(always)]
    pub fn is_unknown(self) -> bool {
        !matches!(self, Self::Sound | Self::Unusual)
    }
}

/// What a searched row says of each of its cells.
#[derive(Debug, Clone, Copy)]
pub struct RowState {
    /// The total roughness of the cells that are not set aside, and their count.
    roughness: f32,
    kept: f32,
    /// Whether most cells are set aside. It is then a row of another kind, such as a plant at rest, and the few
    /// others are no ground to repair it on. Only rows around it that are unlike it make its cells wrong.
    pub is_strange: bool,
}

/// A row model made ready for stretches.
#[derive(Debug, Clone)]
pub struct Judge<'a> {
    pub field: Field<'a>,
    pub copies: &'a [ColumnCopy],
    /// For each feature, whether a cell's neighbours in time tell of it. Empty where rows stand alone.
    pub follows: &'a [bool],
}

/// Each list has a value for each cell, row after row, but for `projections`.
#[derive(Debug, Clone, Default)]
pub struct Stretch {
    features: usize,
    pub projections: Vec<Projection>,
    /// NaN for gaps.
    pub observed: Vec<f64>,
    /// The known cells, and the estimates of the others.
    pub values: Vec<f64>,
    pub status: Vec<Status>,
    pub marks: Vec<Mark>,
    /// A cell's distance from its conditional mean, over `noise`.
    pub z: Vec<f32>,
    /// The deviation of a cell about that mean. For a wrong cell it is that in its surroundings.
    pub noise: Vec<f32>,
}

impl Stretch {
    /// Bytes for each cell.
    pub const CELL_BYTES: usize = 26;

    pub fn with_capacity(rows: usize, features: usize) -> Self {
        let cells = || Vec::with_capacity(rows * features);
        Self { observed: cells(), values: cells(), features, ..Self::default() }
    }

    pub fn rows(&self) -> usize {
        self.projections.len()
    }

    /// The places of a row's cells.
    #[inline(always)]
    pub fn cells(&self, row: usize) -> Range<usize> {
        row * self.features..(row + 1) * self.features
    }

    /// The places of a feature's cells.
    pub fn column(&self, feature: usize) -> impl Iterator<Item = usize> + use<> {
        (feature..self.observed.len()).step_by(self.features)
    }

    pub fn clear(&mut self) {
        self.projections.clear();
        self.observed.clear();
        self.values.clear();
    }

    /// Appends the row that was last projected. Until [`screen`](Self::screen), its values are its fit.
    #[inline(always)]
    pub fn push(&mut self, projected: &ProjectorState, projection: Projection) {
        self.projections.push(projection);
        self.observed.extend_from_slice(&projected.row);
        self.values.extend(projected.fit.fitted().iter().map(|&cell| f64::from(cell)));
    }

    /// Marks each cell by its distance from the fit. The fit stays as the guess for those that are not near.
    #[inline(always)]
    pub fn screen(&mut self, screen: &Screen) {
        let count = self.observed.len();
        self.marks.resize(count, Mark::Near);
        self.status.resize(count, Status::Sound);
        self.z.resize(count, 0.0);
        self.noise.resize(count, 0.0);
        for row in 0..self.rows() {
            let cells = self.cells(row);
            let Projection { level, rounding, .. } = self.projections[row];
            let least = if level.is_nan() { f32::INFINITY } else { OUTLIER_SIGMAS * rounding };
            let observed = &self.observed[cells.clone()];
            let marks = &mut self.marks[cells.clone()];
            let pairs = observed.iter().zip(&self.values[cells.clone()]);
            for ((mark, (cell, fitted)), &limits) in marks.iter_mut().zip(pairs).zip(&screen.limits) {
                let residual = (cell - fitted).abs() as f32;
                *mark = Mark::of(if residual <= least { 0.0 } else { residual }, limits);
            }
        }
        self.mark_states(&screen.states);
    }

    #[inline(always)]
    pub fn mark_states(&mut self, states: &[(usize, f32)]) {
        for &(j, state) in states {
            for cell in self.column(j).filter(|&cell| self.observed[cell] as f32 == state) {
                self.marks[cell] = Mark::State;
            }
        }
    }

    /// Sets aside the cells that are gross, and no others.
    #[inline(always)]
    pub fn restart(&mut self) {
        for ((value, &cell), &mark) in self.values.iter_mut().zip(&self.observed).zip(&self.marks) {
            let guess = *value;
            *value = if mark >= Mark::Gross { guess } else { cell };
        }
        for (status, &mark) in self.status.iter_mut().zip(&self.marks) {
            let observed = if mark >= Mark::Gross { Status::Aside } else { Status::Sound };
            *status = if mark == Mark::Gap { Status::Gap } else { observed };
        }
    }

    #[inline(always)]
    pub fn set_copies_aside(&mut self, copies: &[ColumnCopy]) {
        for row in 0..self.rows() {
            let cells = self.cells(row);
            for copy in copies.iter().filter(|copy| copy.agrees(&self.observed[cells.clone()])) {
                self.status[cells.start + copy.feature] = Status::Echo;
            }
        }
    }

    /// Guesses the short gaps of the features that `follow` their neighbours by a straight line.
    pub fn bridge(&mut self, follows: &[bool]) {
        for j in (0..follows.len()).filter(|&j| follows[j]) {
            let mut last: Option<usize> = None;
            for cell in self.column(j).filter(|&cell| !self.status[cell].is_unknown()) {
                let Some(first) = last.replace(cell) else { continue };
                if cell - first > self.features && cell - first <= (MAX_BRIDGE_ROWS + 1) * self.features {
                    let slope = (self.values[cell] - self.values[first]) / (cell - first) as f64;
                    for between in (first..cell).step_by(self.features).skip(1) {
                        self.values[between] = self.values[first] + slope * (between - first) as f64;
                    }
                }
            }
        }
    }

    /// Solves for the unknown cells, and measures every cell.
    pub fn fill(&mut self, field: &Field, solver: &mut Solver) {
        field.groups(self.rows()).for_each(|rows| self.solve(field, rows, solver));
    }

    fn solve(&mut self, field: &Field, rows: Range<usize>, solver: &mut Solver) {
        vectorized(
            #[inline(always)]
            || self.solve_inline(field, rows, solver),
        );
    }

    #[inline(always)]
    fn solve_inline(&mut self, field: &Field, rows: Range<usize>, solver: &mut Solver) {
        let cells = rows.start * self.features..rows.end * self.features;
        let values = &mut self.values[cells.clone()];
        solver.solve(field, values, &self.status[cells.clone()], Status::is_unknown, Effort::ROUGH);
        solver.measure(
            field,
            &self.observed[cells.clone()],
            values,
            &mut self.z[cells.clone()],
            &mut self.noise[cells],
        );
    }

    /// Sets aside the cells that the others do not bear out.
    #[inline(always)]
    pub fn search(&mut self, judge: &Judge, solver: &mut Solver) {
        self.restart();
        self.set_copies_aside(judge.copies);
        self.bridge(judge.follows);
        for rows in judge.field.groups(self.rows()) {
            for round in 0..=MAX_ROUNDS {
                self.solve(&judge.field, rows.clone(), solver);
                if round == MAX_ROUNDS || !self.revise(&judge.field, rows.clone()) {
                    break;
                }
            }
        }
    }

    /// One round of the search. Returns whether it changed anything.
    #[inline(always)]
    fn revise(&mut self, field: &Field, rows: Range<usize>) -> bool {
        let mut changes = Vec::new();
        for row in rows.clone() {
            let first = self.cells(row).start;
            let mut neighbourhood = None;
            for_each_marked(
                &self.status[self.cells(row)],
                |status| status == Status::Aside,
                |j| {
                    changes.extend(
                        (self.z[first + j].abs() < RETURN_SIGMAS).then_some((first + j, Status::Sound)),
                    )
                },
            );
            let consider = |j: usize| {
                if self.status[first + j] != Status::Sound || !self.stands_out(row, first + j) {
                    return;
                }
                let adjacent =
                    || [row.wrapping_sub(1), row + 1].into_iter().filter(|other| rows.contains(other));
                let (in_row, around) = *neighbourhood.get_or_insert_with(|| {
                    (self.worst(row), adjacent().map(|other| self.worst(other)).fold(0.0, f32::max))
                });
                let z = self.z[first + j].abs();
                let is_worst = z * MAX_NEIGHBOUR_RATIO >= in_row.max(around)
                    && (z >= in_row || field.places[j].is_none())
                    && adjacent().all(|other| z >= self.size(self.cells(other).start + j));
                changes.extend(is_worst.then_some((first + j, Status::Aside)));
            };
            for_each_marked(&self.z[self.cells(row)], |z| z.abs() > ASIDE_SIGMAS, consider);
        }
        for &(cell, status) in &changes {
            self.status[cell] = status;
            self.values[cell] = self.observed[cell];
        }
        !changes.is_empty()
    }

    /// Whether a cell is further from its mean than noise and rounding would put it.
    #[inline(always)]
    fn stands_out(&self, row: usize, cell: usize) -> bool {
        let z = self.z[cell].abs();
        z > ASIDE_SIGMAS && z * self.noise[cell] > OUTLIER_SIGMAS * self.projections[row].rounding
    }

    /// The size of a cell's `z` if it still bears on the others, and else 0.
    #[inline(always)]
    fn size(&self, cell: usize) -> f32 {
        if self.status[cell] == Status::Sound { self.z[cell].abs() } else { 0.0 }
    }

    fn worst(&self, row: usize) -> f32 {
        self.cells(row).map(|cell| self.size(cell)).fold(0.0, f32::max)
    }

    /// `factors` are those of [`Scales::roughness`].
    #[inline(always)]
    pub fn row_state(&self, row: usize, factors: &[f32]) -> RowState {
        let (z, status) = (&self.z[self.cells(row)], &self.status[self.cells(row)]);
        let mut roughness = sum_pairs(z, factors, |z, factor| factor * capped(z));
        let (mut kept, mut aside) = (z.len() as f32, 0.0);
        for_each_marked(
            status,
            |status| status != Status::Sound,
            |j| {
                roughness -= factors[j] * capped(z[j]);
                kept -= 1.0;
                aside += f32::from(status[j] == Status::Aside);
            },
        );
        RowState { roughness: roughness.max(0.0), kept, is_strange: aside > kept.max(2.0) }
    }

    /// What a verdict on an observed cell rests on. `factor` is its feature's in [`Scales::roughness`].
    #[inline(always)]
    pub fn evidence(&self, judge: &Judge, row: usize, j: usize, in_row: RowState, factor: f32) -> JudgedCell {
        let cell = self.cells(row).start + j;
        let z = self.z[cell];
        let rough = |cell: usize| {
            let kept = f32::from(self.status[cell] == Status::Sound);
            (kept * factor * capped(self.z[cell]), kept)
        };
        // The cell's own share is left out, and one usual cell is added, so that a mean always exists.
        let own = rough(cell);
        let mean = |(total, count): (f32, f32)| (total - own.0 + 1.0) / (count - own.1 + 1.0);
        let mut excess = if in_row.is_strange && judge.follows.is_empty() { 0.0 } else { z.abs() };
        let mut around = 0.0;
        if !judge.follows.is_empty() {
            let column = |reach: usize| {
                (row.saturating_sub(reach)..self.rows().min(row + reach + 1))
                    .map(|other| other * self.features + j)
            };
            around = mean(column(ROUGHNESS_ROWS).map(rough).fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1)));
            if in_row.is_strange || (judge.follows[j] && self.marks[cell] != Mark::Absurd) {
                let step = |other: usize| {
                    (self.observed[cell] - self.observed[other]).abs() as f32 / self.noise[cell]
                };
                excess = column(1).filter(|&other| other != cell).map(step).fold(excess, f32::min);
            }
        }
        let expected = self.observed[cell] as f32 - z * self.noise[cell];
        let expected = if self.status[cell] == Status::Sound { expected } else { self.values[cell] as f32 };
        JudgedCell {
            surroundings: [
                1.0,
                mean((in_row.roughness, in_row.kept)),
                around,
                expected.max(0.0),
                (-expected).max(0.0),
            ],
            is_set_aside: self.status[cell] != Status::Sound,
            is_usual: false,
            excess,
            z,
        }
    }

    /// Judges the cells that are set aside, and solves for the wrong ones and the gaps.
    #[inline(always)]
    pub fn conclude(&mut self, judge: &Judge, scales: &Scales, solver: &mut Solver) {
        let mut aside = Vec::new();
        for row in 0..self.rows() {
            aside.clear();
            for_each_marked(
                &self.status[self.cells(row)],
                |status| status == Status::Aside,
                |j| aside.push(j),
            );
            if aside.is_empty() {
                continue;
            }
            let first = self.cells(row).start;
            let in_row = self.row_state(row, &scales.roughness);
            for &j in &aside {
                let JudgedCell { excess, surroundings, .. } =
                    self.evidence(judge, row, j, in_row, scales.roughness[j]);
                let local = scales.each[j].at(&surroundings);
                let is_far =
                    excess > ASIDE_SIGMAS.max(OUTLIER_SIGMAS * local) && self.stands_out(row, first + j);
                if is_far && self.marks[first + j] != Mark::State {
                    self.status[first + j] = Status::Wrong;
                    // What stands out of the model's noise by less than the cut would not have been judged.
                    self.noise[first + j] *= local.max(ASIDE_SIGMAS / OUTLIER_SIGMAS);
                }
            }
            for copy in judge.copies {
                let (own, original) = (first + copy.feature, first + copy.original);
                if (self.status[own], self.status[original]) == (Status::Echo, Status::Wrong) {
                    self.status[own] = Status::Wrong;
                    self.noise[own] = self.noise[original] * copy.slope.abs() as f32;
                }
            }
        }
        for rows in judge.field.groups(self.rows()) {
            let cells = rows.start * self.features..rows.end * self.features;
            aside.clear();
            let is_pending = |status| matches!(status, Status::Aside | Status::Echo);
            for_each_marked(&self.status[cells.clone()], is_pending, |place| aside.push(cells.start + place));
            for &cell in &aside {
                self.status[cell] =
                    if self.status[cell] == Status::Echo { Status::Sound } else { Status::Unusual };
                self.values[cell] = self.observed[cell];
            }
            let status = &self.status[cells.clone()];
            let unknown = status.iter().map(|status| u32::from(status.is_unknown())).sum::<u32>() as usize;
            let is_sparse = rows.len() == 1 && 2 * unknown > status.len();
            if unknown > 0 && (rows.len() > 1 || is_sparse || !aside.is_empty()) {
                let effort = if is_sparse { Effort::EXACT } else { Effort::FINE };
                solver.solve(
                    &judge.field,
                    &mut self.values[cells.clone()],
                    status,
                    Status::is_unknown,
                    effort,
                );
            }
            // A cell may have looked wrong only while those that have now come back were set aside.
            aside.clear();
            for_each_marked(
                status,
                |status| status == Status::Wrong,
                |place| aside.push(cells.start + place),
            );
            for &cell in &aside {
                self.z[cell] = (self.observed[cell] - self.values[cell]) as f32 / self.noise[cell];
                if self.z[cell].abs() <= OUTLIER_SIGMAS {
                    self.status[cell] = Status::Unusual;
                    self.values[cell] = self.observed[cell];
                }
            }
        }
    }
}
