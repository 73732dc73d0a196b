//! Which of the cells that were set aside are wrong.
//!
//! Each is judged by its distance from what the rest predict, against the noise where it stands. Those that
//! pass come back, and the gaps and the wrong cells are solved for.

use std::ops::Range;

use super::field::Field;
use super::noise::{ASIDE_SIGMAS, JudgedCell, LocalNoise, capped};
use super::screen::{MAX_STEP_SHARE, Mark};
use super::solver::{Effort, Solver};
use super::stretch::{Judge, Status, Stretch};
use crate::decompose::pursuit::OUTLIER_SIGMAS;
use crate::math::vector::{for_each_marked, sum_pairs};

/// Rows on each side in which a feature's roughness is measured.
const ROUGHNESS_ROWS: usize = 8;

/// The most rows of a burst.
const MAX_BURST_ROWS: usize = 5;

/// What a searched row says of each of its cells.
#[derive(Debug, Clone, Copy)]
pub struct RowEvidence {
    /// The total roughness of the cells that are not set aside, and their count.
    roughness: f32,
    kept: f32,
    /// Whether most cells are set aside. It is then a row of another kind, such as a plant at rest, and the few
    /// others are no ground to repair it on. Only rows around it that are unlike it make its cells wrong.
    pub is_strange: bool,
}

impl Stretch {
    /// `factors` are those of [`LocalNoise::roughness`].
    #[inline(always)]
    pub fn row_evidence(&self, row: usize, factors: &[f32]) -> RowEvidence {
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
        RowEvidence { roughness: roughness.max(0.0), kept, is_strange: aside > kept.max(2.0) }
    }

    /// What a verdict on an observed cell rests on. `factor` is its feature's in [`LocalNoise::roughness`].
    #[inline(always)]
    pub fn evidence(
        &self,
        judge: &Judge,
        row: usize,
        j: usize,
        in_row: RowEvidence,
        factor: f32,
    ) -> JudgedCell {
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
                excess = excess.min(self.nearest_neighbour(cell, in_row));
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

    /// How far a cell is from the nearer of the neighbours that could bear it out, in units of its noise. The
    /// cells of a short burst cannot bear each other out. Those of a longer episode can, as can those whose end is
    /// not seen, and those of strange rows.
    #[inline(always)]
    fn nearest_neighbour(&self, cell: usize, in_row: RowEvidence) -> f32 {
        let step =
            |other: usize| (self.observed[cell] - self.observed[other]).abs() as f32 / self.noise[cell];
        let side = |direction: isize| {
            let away =
                move |rows: usize| cell.checked_add_signed(direction * (rows * self.features) as isize);
            (1..=MAX_BURST_ROWS).map_while(away).take_while(|&other| other < self.observed.len())
        };
        let is_doubted = |other: &usize| matches!(self.status[*other], Status::Aside | Status::Wrong);
        let doubted = [-1, 1].map(|direction| side(direction).take_while(is_doubted).count());
        let is_open = side(-1).count() == doubted[0] || side(1).count() == doubted[1];
        let is_episode = in_row.is_strange || is_open || doubted[0] + doubted[1] >= MAX_BURST_ROWS;
        let nearest =
            |(direction, doubted)| side(direction).nth(if is_episode { 0 } else { doubted }).map(step);
        let nearest = [-1, 1].into_iter().zip(doubted).filter_map(nearest).fold(f32::INFINITY, f32::min);
        // A series that has grown far moves in large steps.
        if is_episode && nearest < MAX_STEP_SHARE * self.z[cell].abs() { 0.0 } else { nearest }
    }

    /// Judges the cells that are set aside, and solves for the wrong ones and the gaps.
    #[inline(always)]
    pub fn conclude(&mut self, judge: &Judge, local_noise: &LocalNoise, solver: &mut Solver) {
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
            let in_row = self.row_evidence(row, &local_noise.roughness);
            for &j in &aside {
                let JudgedCell { excess, surroundings, .. } =
                    self.evidence(judge, row, j, in_row, local_noise.roughness[j]);
                let local = local_noise.each[j].at(&surroundings);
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
        judge.field.groups(self.rows()).for_each(
            #[inline(always)]
            |rows| self.settle(&judge.field, rows, solver, &mut aside),
        );
    }

    /// Brings back the cells of `rows` that were not found wrong, and solves for the others. `marked` is a buffer.
    #[inline(always)]
    fn settle(&mut self, field: &Field, rows: Range<usize>, solver: &mut Solver, marked: &mut Vec<usize>) {
        let cells = rows.start * self.features..rows.end * self.features;
        marked.clear();
        let is_pending = |status| matches!(status, Status::Aside | Status::Echo);
        for_each_marked(&self.status[cells.clone()], is_pending, |place| marked.push(cells.start + place));
        for &cell in marked.iter() {
            self.status[cell] =
                if self.status[cell] == Status::Echo { Status::Sound } else { Status::Unusual };
            self.values[cell] = self.observed[cell];
        }
        let status = &self.status[cells.clone()];
        let unknown = status.iter().map(|status| u32::from(status.is_unknown())).sum::<u32>() as usize;
        let is_sparse = rows.len() == 1 && 2 * unknown > status.len();
        if unknown > 0 && (rows.len() > 1 || is_sparse || !marked.is_empty()) {
            let effort = if is_sparse { Effort::EXACT } else { Effort::FINE };
            solver.solve(field, &mut self.values[cells.clone()], status, Status::is_unknown, effort);
        }
        // A cell may have looked wrong only while those that have now come back were set aside.
        marked.clear();
        for_each_marked(status, |status| status == Status::Wrong, |place| marked.push(cells.start + place));
        for &cell in marked.iter() {
            self.z[cell] = (self.observed[cell] - self.values[cell]) as f32 / self.noise[cell];
            if self.z[cell].abs() <= OUTLIER_SIGMAS {
                self.status[cell] = Status::Unusual;
                self.values[cell] = self.observed[cell];
            }
        }
    }
}
