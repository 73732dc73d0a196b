//! The search for the cells that the others do not bear out.
//!
//! A wrong cell makes those that it predicts look wrong too. So the worst of a neighbourhood is set aside first
//! and the rest are measured again, until they agree.

use std::ops::Range;

use super::field::Field;
use super::noise::ASIDE_SIGMAS;
use super::solver::Solver;
use super::stretch::{Judge, Status, Stretch};
use crate::decompose::pursuit::OUTLIER_SIGMAS;
use crate::math::vector::for_each_marked;

/// The most times that cells are set aside or brought back.
const MAX_ROUNDS: usize = 6;

/// A cell comes back under this `z`. It is less than that of going, so that none goes to and fro.
const RETURN_SIGMAS: f32 = 3.0;

/// A cell waits for a later round while a neighbour's `z` is this many times its own, and may be its cause.
const MAX_NEIGHBOUR_RATIO: f32 = 2.0;

impl Stretch {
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
    pub(super) fn stands_out(&self, row: usize, cell: usize) -> bool {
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
}
