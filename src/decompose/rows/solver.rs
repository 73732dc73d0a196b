//! The conditional means of unknown cells, by conjugate gradients, and each cell's distance from its own.
//!
//! The coupled cells that are unknown in a row are solved together as the preconditioner. So a narrow row
//! that stands alone takes one step, and what is iterated is the order of rows.

use std::ops::Range;

use super::field::{Field, FieldBuffers};
use super::gaussian::Origin;
use crate::math::dense;
use crate::math::vector::for_each_marked;

/// When a solution is good enough.
#[derive(Debug, Clone, Copy)]
pub struct Effort {
    /// The mean square of the next step, in units of the noise.
    tolerance: f64,
    max_steps: usize,
}

impl Effort {
    /// Within a tenth of the noise, where few unknown cells lie together.
    pub const ROUGH: Self = Self { tolerance: 1e-2, max_steps: 12 };
    /// Along an outage the steps are small long before the error is.
    pub const FINE: Self = Self { tolerance: 1e-4, max_steps: 80 };
    /// Where few cells of a row are known, only the prior holds some directions, and its pull is faint.
    pub const EXACT: Self = Self { tolerance: 1e-12, max_steps: 80 };
}

/// The coupled cells that are unknown in one row.
#[derive(Debug, Clone)]
struct CoupledBlock {
    row: usize,
    /// Its part of `members`.
    members: Range<usize>,
    /// Where their covariance starts in `covariances`.
    covariance: usize,
}

#[derive(Debug, Clone, Copy)]
struct Member {
    /// Its place among the unknown cells.
    unknown: usize,
    /// Its feature's place among the coupled ones.
    coupled: usize,
}

/// One thread's buffers, which hold the last solution.
#[derive(Debug, Clone, Default)]
pub struct Solver {
    /// The places of the unknown cells, rising, and the variance of each if all the others were known.
    unknown: Vec<usize>,
    variances: Vec<f64>,
    blocks: Vec<CoupledBlock>,
    members: Vec<Member>,
    covariances: Vec<f64>,
    /// Of every cell.
    pull: Vec<f64>,
    image: Vec<f64>,
    /// Of the unknown cells.
    step: Vec<f64>,
    direction: Vec<f64>,
    buffers: FieldBuffers,
}

impl Solver {
    /// About the most bytes for each cell that it solves among.
    pub const CELL_BYTES: usize = 80;

    /// Moves the cells of `values` whose `labels` are `unknown`, from where they are, to their conditional means.
    #[inline(always)]
    pub fn solve<T: Copy>(
        &mut self,
        field: &Field,
        values: &mut [f64],
        labels: &[T],
        unknown: impl Fn(T) -> bool,
        effort: Effort,
    ) {
        self.index(field, labels, unknown);
        self.pull.resize(values.len(), 0.0);
        field.pull(values, Origin::Mean, &mut self.pull, &mut self.buffers);
        let enough = effort.tolerance * self.unknown.len() as f64;
        let mut size = self.precondition();
        if size <= enough {
            return;
        }
        self.direction.clone_from(&self.step);
        self.image.resize(values.len(), 0.0);
        for _ in 0..effort.max_steps {
            field.pull_sparse(&self.unknown, &self.direction, &mut self.image, &mut self.buffers);
            let along = || self.unknown.iter().zip(&self.direction);
            let curvature: f64 = along().map(|(&cell, along)| along * self.image[cell]).sum();
            let length = size / curvature;
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            along().for_each(|(&cell, along)| values[cell] += length * along);
            self.pull.iter_mut().zip(&self.image).for_each(|(pull, image)| *pull += length * image);
            let last = std::mem::replace(&mut size, self.precondition());
            if size <= enough {
                break;
            }
            self.direction
                .iter_mut()
                .zip(&self.step)
                .for_each(|(along, step)| *along = step + size / last * *along);
        }
    }

    /// The squared Mahalanobis distance of the observed cells of one row. Its gaps hold guesses in `values`.
    #[inline(always)]
    pub fn distance(&mut self, alone: &Field, observed: &[f64], values: &[f64]) -> f64 {
        let mut row = std::mem::take(&mut self.buffers.row);
        row.clear();
        row.extend(
            observed.iter().zip(values).map(|(&cell, &guess)| if cell.is_nan() { guess } else { cell }),
        );
        if observed.iter().fold(false, |any, cell| any | cell.is_nan()) {
            self.solve(alone, &mut row, observed, f64::is_nan, Effort::ROUGH);
        }
        let distance = alone.alone.distance(&mut row, &mut self.buffers.along);
        self.buffers.row = row;
        distance
    }

    /// Lists the unknown cells, and inverts each row's block.
    #[inline(always)]
    fn index<T: Copy>(&mut self, field: &Field, cells: &[T], unknown: impl Fn(T) -> bool) {
        /// Added to a block's diagonal, as a share of it, for a row with fewer cells than directions.
        const DAMPING: f64 = 1e-12;
        let features = field.features();
        self.unknown.clear();
        self.variances.clear();
        self.blocks.clear();
        self.members.clear();
        self.covariances.clear();
        for row in 0..cells.len() / features {
            let first = self.members.len();
            for_each_marked(&cells[row * features..][..features], &unknown, |j| {
                let member = |place| Member { unknown: self.unknown.len(), coupled: usize::from(place) };
                self.members.extend(field.places[j].map(member));
                self.unknown.push(row * features + j);
                self.variances.push(field.noise[j] * field.noise[j]);
            });
            let members = &self.members[first..];
            if !members.is_empty() {
                let covariance = self.covariances.len();
                for a in members {
                    let damped = |b: &Member| 1.0 + DAMPING * f64::from(a.coupled == b.coupled);
                    self.covariances
                        .extend(members.iter().map(|b| damped(b) * field.coupling[(a.coupled, b.coupled)]));
                }
                dense::invert_small(&mut self.covariances[covariance..], members.len());
                self.blocks.push(CoupledBlock { row, members: first..self.members.len(), covariance });
            }
        }
    }

    /// The members of a block, and the rows of their covariance.
    #[inline(always)]
    fn block<'a>(
        &'a self,
        block: &CoupledBlock,
    ) -> (&'a [Member], impl Iterator<Item = &'a [f64]> + use<'a>) {
        let members = &self.members[block.members.clone()];
        (members, self.covariances[block.covariance..].chunks_exact(members.len()).take(members.len()))
    }

    /// Sets the step that each row would take by itself, and returns its squared length in units of the noise.
    #[inline(always)]
    fn precondition(&mut self) -> f64 {
        let mut step = std::mem::take(&mut self.step);
        step.clear();
        step.extend(
            self.unknown.iter().zip(&self.variances).map(|(&cell, variance)| -variance * self.pull[cell]),
        );
        for block in &self.blocks {
            let (members, covariance) = self.block(block);
            for (member, row) in members.iter().zip(covariance) {
                let pulls = members.iter().map(|other| self.pull[self.unknown[other.unknown]]);
                step[member.unknown] = -row.iter().zip(pulls).map(|(cell, pull)| cell * pull).sum::<f64>();
            }
        }
        self.step = step;
        -self.unknown.iter().zip(&self.step).map(|(&cell, step)| self.pull[cell] * step).sum::<f64>()
    }

    /// For each cell of the last solution: the `noise` with which the known cells predict it, and `z`, its
    /// distance from that prediction in those units. Unknown cells in other rows are taken as known.
    #[inline(always)]
    pub fn measure(&self, field: &Field, observed: &[f64], values: &[f64], z: &mut [f32], noise: &mut [f32]) {
        let features = field.features();
        let rows = z.chunks_exact_mut(features).zip(noise.chunks_exact_mut(features));
        for ((z, noise), pull) in rows.zip(self.pull.chunks_exact(features)) {
            for (((z, noise), pull), own) in z.iter_mut().zip(noise).zip(pull).zip(&field.noise) {
                *z = (pull * own) as f32;
                *noise = *own as f32;
            }
        }
        for block in &self.blocks {
            self.measure_coupled(field, block, z, noise);
        }
        for &cell in &self.unknown {
            z[cell] = if observed[cell].is_nan() {
                0.0
            } else {
                (observed[cell] - values[cell]) as f32 / noise[cell]
            };
        }
    }

    /// A cell is less sure when those that it is coupled to are unknown: the Schur complement tells how much.
    #[inline(always)]
    fn measure_coupled(&self, field: &Field, block: &CoupledBlock, z: &mut [f32], noise: &mut [f32]) {
        const MAX: usize = super::gaussian::MAX_NARROW_FEATURES;
        let first = block.row * field.features();
        let count = field.coupled.len();
        let mut lost = [0.0; MAX];
        let mut shift = [0.0; MAX];
        let (members, covariance) = self.block(block);
        for (member, row) in members.iter().zip(covariance) {
            let mut through = [0.0; MAX];
            for (other, cell) in members.iter().zip(row) {
                through
                    .iter_mut()
                    .zip(field.coupling.row(other.coupled))
                    .for_each(|(sum, by)| *sum += cell * by);
            }
            let own = field.coupling.row(member.coupled);
            for place in 0..count {
                lost[place] += own[place] * through[place];
                shift[place] += own[place] * self.step[member.unknown];
            }
        }
        for (place, &j) in field.coupled.iter().enumerate() {
            let own = (field.diagonal[j] - lost[place]).max(1e-12 * field.diagonal[j]).sqrt().recip();
            z[first + j] = ((self.pull[first + j] + shift[place]) * own) as f32;
            noise[first + j] = own as f32;
        }
        for (place, (member, row)) in members.iter().zip(self.block(block).1).enumerate() {
            noise[self.unknown[member.unknown]] = row[place].abs().sqrt() as f32;
        }
    }
}
