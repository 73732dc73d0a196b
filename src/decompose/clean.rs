//! Rows through a fitted model: their wrong cells, their fills, their low-rank part and their scores.
//!
//! A block is cleaned with a margin of rows on each side, and depends on nothing else. Memory is the model
//! and a few copies of one block.

use std::ops::Range;

use super::DecomposeModel;
use super::low_rank::{Projector, ProjectorState};
use super::pursuit::OUTLIER_SIGMAS;
use super::readings::{FrozenCells, MAX_FROZEN_ROWS};
use super::rows::{Field, Judge, LocalNoise, Order, RegimeBuffers, Solver, Status, Stretch};
use super::split::{FeatureTally, Parts, SparseCells, Split};
use crate::math::vector::{for_each_marked, vectorized};
use crate::math::{Matrix, Real};
use crate::table::View;

/// Rows on each side of a block. Frozen runs are seen whole, and the rows beyond say next to nothing.
pub const MARGIN_ROWS: usize = MAX_FROZEN_ROWS;

/// Cells that are cleaned at once where rows stand alone: they stay in the first-level cache.
const CHUNK_CELLS: usize = 1 << 10;

/// A row with fewer cells than the rank is fitted all the same, from this share of its cells on.
const MIN_OBSERVED_SHARE: f64 = 0.1;

/// A model made ready for blocks of rows in the input's units.
#[derive(Debug, Clone)]
pub struct Cleaner<'a> {
    model: &'a DecomposeModel,
    order: Order,
    projector: Projector<'a>,
    judge: Judge<'a>,
    local_noise: &'a LocalNoise,
    alone: Field<'a>,
    /// For each feature, the share of a fill's variance that is left once its neighbours are known.
    row_shares: Vec<f64>,
    min_observed: usize,
}

/// One thread's buffers.
#[derive(Debug, Clone)]
pub struct CleanerState {
    projector: ProjectorState,
    stretch: Stretch,
    solver: Solver,
    regimes: RegimeBuffers,
    /// The features of a row that are gaps or wrong.
    unknown: Vec<usize>,
    /// The row with NaN in those.
    sound: Vec<f64>,
}

/// One row of a block.
#[derive(Clone, Copy)]
struct Row<'a> {
    /// As it was read.
    input: &'a [f64],
    in_block: usize,
    in_stretch: usize,
}

impl<'a> Cleaner<'a> {
    pub fn new(model: &'a DecomposeModel, order: Order) -> Self {
        let (judge, local_noise) = model.rows.judge(order);
        let alone = Field::new(&model.rows.alone, None);
        let share = |(alone, all): (&f64, &f64)| (alone / all).min(1.0);
        let features = model.features().len();
        Self {
            projector: Projector::new(&model.low_rank, View::default()),
            row_shares: alone.diagonal.iter().zip(&judge.field.diagonal).map(share).collect(),
            min_observed: model.rank().min((MIN_OBSERVED_SHARE * features as f64).ceil() as usize).max(1),
            model,
            order,
            judge,
            local_noise,
            alone,
        }
    }

    /// A bound on the bytes of a cleaner, and on those of a state that cleans that many rows together.
    pub fn bytes(rank: usize, features: usize, rows: usize) -> usize {
        let cells = (rows * features).max(CHUNK_CELLS);
        Projector::bytes(rank, features) + (Stretch::CELL_BYTES + Solver::CELL_BYTES) * cells
    }

    /// Whether rows are cleaned together.
    pub fn is_in_order(&self) -> bool {
        self.judge.field.reach() > 0
    }

    /// A cell of feature `j`, in standard units.
    pub fn standardize(&self, j: usize, cell: f64) -> f32 {
        ((cell - self.model.centre()[j]) / self.model.scale()[j]) as f32
    }

    pub fn state(&self) -> CleanerState {
        CleanerState {
            projector: self.projector.state(),
            stretch: Stretch::with_capacity(1, self.model.features().len()),
            solver: Solver::default(),
            regimes: RegimeBuffers::default(),
            unknown: Vec::new(),
            sound: Vec::new(),
        }
    }

    /// Cleans the rows `block` of `window`. The others are its margins.
    pub fn split<T: Real>(
        &self,
        state: &mut CleanerState,
        window: &Matrix<f64>,
        block: Range<usize>,
        parts: Parts,
    ) -> Split<T> {
        let features = window.cols();
        let if_wanted = |wanted: bool| Matrix::zeros(if wanted { block.len() } else { 0 }, features);
        // Room for a quarter more cells than are usual saves growing five lists by doubling.
        let share = 1.25 * self.model.baseline.corrupted_cells.clamp(0.0, 0.8);
        let mut split = Split {
            clean: if_wanted(parts.clean),
            low_rank: if_wanted(parts.low_rank),
            sparse: SparseCells::with_capacity((share * (block.len() * features) as f64) as usize),
            coefficients: Matrix::zeros(block.len(), self.model.rank()),
            tally: FeatureTally::new(features),
            ..Split::default()
        };
        let mut frozen = match self.order {
            Order::Kept => {
                FrozenCells::find(window, self.model.profiles.iter().map(|profile| &profile.repeats))
            }
            Order::Ignored => FrozenCells::default(),
        };
        let (order, rows, each) = match self.is_in_order() {
            true => (Order::Kept, 0..window.rows(), window.rows()),
            false => (Order::Ignored, block.clone(), CHUNK_CELLS / features),
        };
        vectorized(
            #[inline(always)]
            || {
                for first in rows.clone().step_by(each.max(1)) {
                    let together = first..rows.end.min(first + each.max(1));
                    let row = |i: usize| Row {
                        input: window.row(i),
                        in_block: i - block.start,
                        in_stretch: i - first,
                    };
                    for attempt in 0..2 {
                        state.stretch.clear();
                        for i in together.clone() {
                            self.projector.standardize(&mut state.projector, window.row(i));
                            frozen.in_row(i).for_each(|j| state.projector.row[j] = f64::NAN);
                            let projection = self.projector.fit(&mut state.projector);
                            state.stretch.push(&state.projector, projection);
                            if block.contains(&i) {
                                self.put_low_rank(&state.projector, row(i), &mut split);
                            }
                        }
                        state.stretch.screen(&self.model.rows.screen, order);
                        state.stretch.search(&self.judge, &mut state.solver);
                        state.stretch.conclude(&self.judge, self.local_noise, &mut state.solver);
                        let is_pause = |j, rows| self.is_pause(&state.stretch, window, j, rows);
                        if attempt > 0 || !self.is_in_order() || !frozen.release(is_pause) {
                            break;
                        }
                    }
                    for i in together.filter(|i| block.contains(i)) {
                        self.put_row(state, row(i), &mut split);
                    }
                }
            },
        );
        self.keep_within_range(&mut split);
        split
    }

    /// Whether feature `j` truly held still in `rows` of `window`, which `stretch` has filled: it is so well
    /// predicted that a frozen sensor would show, and none of the fills is far from its value.
    fn is_pause(&self, stretch: &Stretch, window: &Matrix<f64>, j: usize, mut rows: Range<usize>) -> bool {
        const MIN_PREDICTABILITY: f32 = 0.9;
        let is_near = |i: usize| self.frozen_z(stretch, i, j, window[(i, j)]).abs() <= OUTLIER_SIGMAS;
        self.model.profiles[j].predictability() > MIN_PREDICTABILITY && rows.all(is_near)
    }

    /// The `z` of a frozen cell, which `stretch` has filled as a gap, and which was read as `held`.
    fn frozen_z(&self, stretch: &Stretch, row: usize, j: usize, held: f64) -> f32 {
        let cell = stretch.cells(row).start + j;
        (self.standardize(j, held) - stretch.values[cell] as f32) / stretch.noise[cell]
    }

    /// From the projector's last fit.
    #[inline(always)]
    fn put_low_rank<T: Real>(&self, projected: &ProjectorState, row: Row, split: &mut Split<T>) {
        split.coefficients.row_mut(row.in_block).copy_from_slice(projected.fit.coefficients());
        if split.low_rank.rows() > 0 {
            let units = self.model.centre().iter().zip(self.model.scale());
            let cells = projected.fit.fitted().iter().zip(self.model.noise()).zip(row.input);
            let out = split.low_rank.row_mut(row.in_block);
            for ((out, ((&fitted, noise), &input)), (centre, scale)) in out.iter_mut().zip(cells).zip(units) {
                *out = T::of(if noise.is_finite() { centre + scale * f64::from(fitted) } else { input });
            }
        }
    }

    #[inline(always)]
    fn put_row<T: Real>(&self, state: &mut CleanerState, row: Row, split: &mut Split<T>) {
        let cells = state.stretch.cells(row.in_stretch);
        state.unknown.clear();
        let mut missing = 0;
        let status = &state.stretch.status[cells.clone()];
        for_each_marked(
            status,
            |status| status != Status::Sound,
            |j| {
                let counts = &mut split.tally.counts[j];
                counts.unusual += u64::from(status[j] == Status::Unusual);
                counts.missing += u64::from(row.input[j].is_nan());
                missing += i32::from(row.input[j].is_nan());
                state.unknown.extend(status[j].is_unknown().then_some(j));
            },
        );
        split.missing.push(missing);
        state.sound.clear();
        state.sound.extend_from_slice(row.input);
        state.unknown.iter().for_each(|&j| state.sound[j] = f64::NAN);
        split.tally.add_row(&state.sound, &state.stretch.observed[cells]);
        if split.clean.rows() > 0 {
            copy_row(row, &mut split.clean);
        }

        let listed = split.sparse.row.len();
        if !state.unknown.is_empty() && self.can_fill(&state.stretch, row.in_stretch) {
            self.put_fills(state, row, split);
        }
        split.corrupted.push((split.sparse.row.len() - listed) as i32);
        self.put_score(state, row, split);
    }

    /// Whether a row has enough cells, or follows from one nearby that has.
    #[inline(always)]
    fn can_fill(&self, stretch: &Stretch, row: usize) -> bool {
        let has_enough = |row: usize| stretch.projections[row].observed >= self.min_observed;
        let mut nearby = row.saturating_sub(MARGIN_ROWS)..stretch.rows().min(row + MARGIN_ROWS + 1);
        has_enough(row) || (self.is_in_order() && nearby.any(has_enough))
    }

    /// Writes the estimates of the unknown cells, and lists those that were observed.
    #[inline(always)]
    fn put_fills<T: Real>(&self, state: &mut CleanerState, row: Row, split: &mut Split<T>) {
        let CleanerState { stretch, regimes: buffers, unknown, .. } = state;
        let cells = stretch.cells(row.in_stretch);
        let values = &mut stretch.values[cells.clone()];
        if let Some(regimes) = &self.model.rows.regimes {
            for (&j, correction) in unknown.iter().zip(regimes.corrections(values, unknown, buffers)) {
                values[j] += self.row_shares[j] * correction;
            }
        }
        for &j in unknown.iter().filter(|&&j| self.model.low_rank.is_modelled(j)) {
            let cell = cells.start + j;
            let expected = T::of(self.model.centre()[j] + self.model.scale()[j] * stretch.values[cell]);
            if split.clean.rows() > 0 {
                split.clean[(row.in_block, j)] = expected;
                split.replaced.push((row.in_block * row.input.len() + j) as u32);
            }
            if row.input[j].is_nan() {
                continue;
            }
            let is_frozen = stretch.status[cell] == Status::Gap;
            let frozen_z = || self.frozen_z(stretch, row.in_stretch, j, row.input[j]);
            split.tally.counts[j].listed += 1;
            split.tally.counts[j].frozen += u64::from(is_frozen);
            split.sparse.row.push(row.in_block as u32);
            split.sparse.feature.push(j as i32);
            split.sparse.observed.push(T::of(row.input[j]));
            split.sparse.expected.push(expected);
            split.sparse.z.push(if is_frozen { frozen_z() } else { stretch.z[cell] });
        }
    }

    /// Scores a row as it was read, and fits its low-rank part again if it has gaps, now that they are filled.
    #[inline(always)]
    fn put_score<T: Real>(&self, state: &mut CleanerState, row: Row, split: &mut Split<T>) {
        let cells = state.stretch.cells(row.in_stretch);
        let (observed, values) = (&state.stretch.observed[cells.clone()], &state.stretch.values[cells]);
        let projection = state.stretch.projections[row.in_stretch];
        if projection.observed < self.min_observed {
            split.scores.push(f32::NAN);
            split.anomalous.push(false);
            split.coefficients.row_mut(row.in_block).fill(f32::NAN);
            if split.low_rank.rows() > 0 {
                copy_row(row, &mut split.low_rank);
            }
            return;
        }
        let score =
            (state.solver.distance(&self.alone, observed, values) / projection.observed as f64).sqrt() as f32;
        split.scores.push(score);
        split.anomalous.push(score > self.model.rows.score_limit(projection.observed));
        split.unexplained += usize::from(projection.unexplained);
        if projection.observed < observed.len() {
            for ((out, &cell), &fill) in state.projector.row.iter_mut().zip(observed).zip(values) {
                *out = if cell.is_nan() { fill } else { cell };
            }
            self.projector.fit(&mut state.projector);
            self.put_low_rank(&state.projector, row, split);
        }
    }

    /// Clamps the replaced cells to the range of the sound ones: those of the model's sample and, unless rows
    /// must not depend on each other, those of the block.
    fn keep_within_range<T: Real>(&self, split: &mut Split<T>) {
        let features = self.model.features().len();
        for &place in &split.replaced {
            let j = place as usize % features;
            let [mut low, mut high] = self.model.profiles[j].range;
            if self.order == Order::Kept {
                (low, high) = (low.min(split.tally.lows[j]), high.max(split.tally.highs[j]));
            }
            let cell = &mut split.clean.values_mut()[place as usize];
            if low <= high {
                *cell = T::of(Into::<f64>::into(*cell).clamp(low, high));
            }
        }
    }
}

/// Puts a row into `block` as it was read.
#[inline(always)]
fn copy_row<T: Real>(row: Row, block: &mut Matrix<T>) {
    block.row_mut(row.in_block).iter_mut().zip(row.input).for_each(|(out, &cell)| *out = T::of(cell));
}
