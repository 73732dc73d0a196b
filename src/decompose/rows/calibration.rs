//! What is measured on a sample's stretches, a feature at a time.

use super::copies::ColumnCopy;
use super::field::Field;
use super::scale::{JudgedCell, Scale, Scales, capped};
use super::screen::{Screen, ScreenedCell, clipped_spread};
use super::stretch::{Judge, Status, Stretch};
use crate::decompose::sample::{Levels, by_feature};
use crate::math::stats::{SIGMAS_PER_MAD, median, quantile};
use crate::{Result, Runtime};

/// The rows that count as active, as quantiles of their residuals: noisier than the idle ones, which may be
/// most, and short of the outliers.
const ACTIVE_ROWS: [f64; 2] = [0.7, 0.9];

/// A feature follows its neighbours if its errors correlate with theirs by this much, and by this many times
/// what chance gives.
const MIN_CORRELATION: f32 = 0.15;
const MIN_CORRELATION_SIGMAS: f32 = 5.0;

pub struct Calibration<'a> {
    pub stretches: &'a [Stretch],
    /// Of each feature, in standard units.
    pub levels: &'a [Levels],
    pub runtime: &'a Runtime,
}

impl Calibration<'_> {
    fn rows(&self) -> impl Iterator<Item = (&Stretch, usize)> {
        self.stretches.iter().flat_map(|stretch| (0..stretch.rows()).map(move |row| (stretch, row)))
    }

    /// The stretch and the place of each cell of a feature.
    fn cells(&self, feature: usize) -> impl Iterator<Item = (&Stretch, usize)> {
        self.stretches
            .iter()
            .flat_map(move |stretch| stretch.column(feature).map(move |cell| (stretch, cell)))
    }

    fn by_feature<R: Send>(&self, work: impl Fn(usize) -> R + Sync) -> Result<Vec<R>> {
        by_feature(self.stretches.iter().map(Stretch::rows).sum(), self.levels.len(), self.runtime, work)
    }

    /// From stretches that are not yet screened. Also returns the spread of each feature's cells themselves.
    pub fn screen(&self) -> Result<(Screen, Vec<f32>)> {
        let levels: Vec<f32> = self.rows().map(|(stretch, row)| stretch.projections[row].level).collect();
        let mut fitted: Vec<f32> = levels.iter().copied().filter(|level| !level.is_nan()).collect();
        let [least, most] = ACTIVE_ROWS.map(|share| quantile(&mut fitted, share));
        let measured = self.by_feature(|j| {
            let Levels { usual, common } = &self.levels[j];
            let mut cells = Vec::with_capacity(levels.len());
            for ((stretch, cell), level) in self.cells(j).zip(&levels) {
                let value = stretch.observed[cell];
                if !value.is_nan() && !level.is_nan() {
                    let residual = (value - stretch.values[cell]).abs() as f32;
                    cells.push(ScreenedCell { value, residual, is_active: (least..=most).contains(level) });
                }
            }
            let varying = cells.iter().filter(|cell| Some(cell.value) != *usual);
            let sizes: Vec<f32> = varying.map(|cell| cell.value.abs() as f32).collect();
            let start = (SIGMAS_PER_MAD * median(sizes.iter().copied())).max(1.0);
            (Screen::measure(&cells, *usual, common), clipped_spread(&sizes, start).max(1.0))
        })?;
        let mut screen = Screen::default();
        let mut breadths = Vec::new();
        for (j, ((spread, states), breadth)) in measured.into_iter().enumerate() {
            screen.spreads.push(spread);
            screen.states.extend(states.into_iter().map(|state| (j, state)));
            breadths.push(breadth);
        }
        Ok((screen, breadths))
    }

    /// The copies among the features that `field` couples.
    pub fn copies(&self, field: &Field) -> Vec<ColumnCopy> {
        /// Rows that are compared.
        const MAX_ROWS: usize = 2048;
        let step = self.rows().count().div_ceil(MAX_ROWS).max(1);
        let sound = |(stretch, cell): (&Stretch, usize)| {
            if stretch.status[cell].is_unknown() { f64::NAN } else { stretch.observed[cell] }
        };
        let columns = field.coupled.iter().map(|&j| (j, self.cells(j).step_by(step).map(sound).collect()));
        ColumnCopy::find(&Vec::from_iter(columns), self.levels.len())
    }

    /// For each feature, whether the errors that a row alone leaves in it follow each other.
    pub fn follows(&self) -> Result<Vec<bool>> {
        let features = self.levels.len();
        self.by_feature(|j| {
            let [mut count, mut energy, mut product] = [0.0; 3];
            for (stretch, cell) in self.cells(j).filter(|&(_, cell)| cell >= features) {
                if [cell, cell - features].iter().all(|&cell| stretch.status[cell] == Status::Sound) {
                    let [now, before] =
                        [cell, cell - features].map(|cell| capped(stretch.z[cell]).copysign(stretch.z[cell]));
                    count += 1.0;
                    energy += (now * now + before * before) / 2.0;
                    product += now * before;
                }
            }
            // Errors far below the noise are rounding, however smooth.
            let correlation = product / energy.max(0.1 * count);
            correlation.abs() > MIN_CORRELATION.max(MIN_CORRELATION_SIGMAS / count.sqrt())
        })
    }

    /// From stretches that `judge` has searched. New rows have errors larger by `inflation`.
    pub fn scales(&self, judge: &Judge, inflation: f32) -> Result<Scales> {
        let features = self.levels.len();
        let mut totals = vec![(0.0, 0.0); features];
        for (stretch, row) in self.rows() {
            let cells = stretch.z[stretch.cells(row)].iter().zip(&stretch.status[stretch.cells(row)]);
            for ((total, count), (&z, &status)) in totals.iter_mut().zip(cells) {
                let kept = f32::from(status == Status::Sound);
                *total += kept * capped(z);
                *count += kept;
            }
        }
        let roughness: Vec<f32> = totals.iter().map(|(total, count)| (count + 1.0) / (total + 1.0)).collect();
        let in_rows: Vec<(f32, f32)> =
            self.rows().map(|(stretch, row)| stretch.roughness(row, &roughness)).collect();
        let mut each = self.by_feature(|j| {
            let mut cells = Vec::with_capacity(in_rows.len());
            for ((stretch, row), &in_row) in self.rows().zip(&in_rows) {
                let cell = stretch.cells(row).start + j;
                if matches!(stretch.status[cell], Status::Sound | Status::Aside) {
                    let is_usual = Some(stretch.observed[cell]) == self.levels[j].usual;
                    cells.push(JudgedCell {
                        is_usual,
                        ..stretch.evidence(judge, row, j, in_row, roughness[j])
                    });
                }
            }
            let scale = Scale::fit(&cells, roughness[j]);
            Scale { level: inflation * scale.level, ..scale }
        })?;
        judge.copies.iter().for_each(|copy| each[copy.feature] = each[copy.original]);
        Ok(Scales { roughness, each })
    }

    /// From stretches that are concluded: the root mean square error with which each feature's sound cells
    /// are predicted.
    pub fn errors(&self) -> Vec<f32> {
        let mut totals = vec![(0.0, 0.0); self.levels.len()];
        for (stretch, row) in self.rows() {
            for ((total, count), cell) in totals.iter_mut().zip(stretch.cells(row)) {
                let kept = f32::from(!stretch.status[cell].is_unknown());
                *total += (kept * stretch.z[cell] * stretch.noise[cell]).powi(2);
                *count += kept;
            }
        }
        totals.iter().map(|(total, count)| (total / count).sqrt()).collect()
    }
}
