//! Consecutive rows, on their way from observed to clean: the value of each cell, and how far it is trusted.

use std::ops::Range;

use super::copies::ColumnCopy;
use super::field::Field;
use super::screen::{MAX_STEP_SHARE, Mark, Screen};
use super::solver::{Effort, Solver};
use crate::decompose::low_rank::{Projection, ProjectorState};
use crate::decompose::pursuit::OUTLIER_SIGMAS;
use crate::math::vector::{for_each_marked, vectorized};

/// The longest gap whose first guess is a straight line.
const MAX_BRIDGE_ROWS: usize = 3;

/// Whether a table's rows come in their own order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// They do, so that their neighbours may tell of them.
    Kept,
    /// They may not. A row's result then depends on no other row.
    Ignored,
}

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
    pub(super) features: usize,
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
    pub fn screen(&mut self, screen: &Screen, order: Order) {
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
        if order == Order::Kept {
            self.forgive_growth();
        }
    }

    /// Takes an absurd cell as only gross if it grew from a neighbour that is not absurd.
    fn forgive_growth(&mut self) {
        let mut absurd = Vec::new();
        for_each_marked(&self.marks, |mark| mark == Mark::Absurd, |cell| absurd.push(cell));
        let forward = absurd.iter().map(|&cell| (cell, cell.wrapping_sub(self.features)));
        for (cell, neighbour) in forward.chain(absurd.iter().rev().map(|&cell| (cell, cell + self.features)))
        {
            let distance = |from: f64| (self.observed[cell] - from).abs() as f32;
            if self.marks.get(neighbour).is_some_and(|&mark| mark < Mark::Absurd)
                && distance(self.observed[neighbour]) < MAX_STEP_SHARE * distance(self.values[cell])
            {
                self.marks[cell] = Mark::Gross;
            }
        }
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

    pub(super) fn solve(&mut self, field: &Field, rows: Range<usize>, solver: &mut Solver) {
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
}
