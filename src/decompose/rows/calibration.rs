//! What is measured on a sample's stretches, a feature at a time.

use super::copies::ColumnCopy;
use super::field::Field;
use super::noise::{FeatureNoise, JudgedCell, LocalNoise, capped};
use super::screen::{Residuals, ScreenedCell, clipped_spread};
use super::stretch::{Judge, Status, Stretch};
use super::verdict::RowEvidence;
use crate::decompose::sample::{CommonValues, by_feature};
use crate::math::stats::quantile;
use crate::{Result, Runtime};

/// The rows that count as active, as quantiles of their residuals: noisier than the idle ones, which may be
/// most, and short of the outliers.
const ACTIVE_ROWS: [f64; 2] = [0.7, 0.9];

/// Where the search for the spread of a feature's cells starts: far out, so that a second regime is within it.
const BREADTH_QUANTILE: f64 = 0.97;

/// Errors with less than this share of the noise's variance are rounding, however smooth.
const MIN_ERROR_SHARE: f32 = 0.1;

/// A feature follows its neighbours if its errors correlate with theirs by this much, and by this many times
/// what chance gives.
const MIN_CORRELATION: f32 = 0.15;
const MIN_CORRELATION_SIGMAS: f32 = 5.0;

/// A level is a state of its feature if more than this share of its cells are set aside.
const MIN_UNEXPECTED_SHARE: f32 = 0.05;

pub struct Calibration<'a> {
    pub stretches: &'a [Stretch],
    /// Of each feature, in standard units.
    pub levels: &'a [CommonValues],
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

    /// From stretches that are not yet screened. Beside each feature's residuals is the spread of its cells.
    pub fn residuals(&self) -> Result<Vec<(Residuals, f32)>> {
        let levels: Vec<f32> = self.rows().map(|(stretch, row)| stretch.projections[row].level).collect();
        let mut fitted: Vec<f32> = levels.iter().copied().filter(|level| !level.is_nan()).collect();
        let [least, most] = ACTIVE_ROWS.map(|share| quantile(&mut fitted, share));
        self.by_feature(|j| {
            let CommonValues { usual, common } = &self.levels[j];
            let mut cells = Vec::with_capacity(levels.len());
            for ((stretch, cell), level) in self.cells(j).zip(&levels) {
                let value = stretch.observed[cell];
                if !value.is_nan() && !level.is_nan() {
                    let residual = (value - stretch.values[cell]).abs() as f32;
                    cells.push(ScreenedCell { value, residual, is_active: (least..=most).contains(level) });
                }
            }
            let mut sizes: Vec<f32> = cells.iter().map(|cell| cell.value.abs() as f32).collect();
            let start = quantile(&mut sizes, BREADTH_QUANTILE).max(1.0);
            (Residuals::of(&cells, *usual, common), clipped_spread(&sizes, start).max(1.0))
        })
    }

    /// From stretches that are searched: the levels that their features often take where they are not expected.
    pub fn states(&self) -> Vec<(usize, f32)> {
        let is_state = |&(j, level): &(usize, f64)| {
            let at_level = self.cells(j).filter(|(stretch, cell)| stretch.observed[*cell] == level);
            let aside = at_level.map(|(stretch, cell)| f32::from(stretch.status[cell] == Status::Aside));
            let (count, aside) = aside.fold((0.0, 0.0), |(count, total), aside| (count + 1.0, total + aside));
            aside > MIN_UNEXPECTED_SHARE * count
        };
        let levels = self
            .levels
            .iter()
            .enumerate()
            .flat_map(|(j, own)| own.common.iter().map(move |&level| (j, level)));
        levels.filter(is_state).map(|(j, level)| (j, level as f32)).collect()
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

    /// For each feature, whether the errors that a row alone leaves in it follow each other, among the cells
    /// whose status `counts`.
    pub fn follows(&self, counts: impl Fn(Status) -> bool) -> Vec<bool> {
        let features = self.levels.len();
        let mut sums = vec![[0.0; 3]; features];
        for (stretch, row) in self.rows().filter(|&(_, row)| row > 0) {
            for ([count, energy, product], cell) in sums.iter_mut().zip(stretch.cells(row)) {
                if counts(stretch.status[cell]) && counts(stretch.status[cell - features]) {
                    let [now, before] =
                        [stretch.z[cell], stretch.z[cell - features]].map(|z| capped(z).copysign(z));
                    *count += 1.0;
                    *energy += (now * now + before * before) / 2.0;
                    *product += now * before;
                }
            }
        }
        let follows = |[count, energy, product]: [f32; 3]| {
            let correlation = product / energy.max(MIN_ERROR_SHARE * count);
            correlation.abs() > MIN_CORRELATION.max(MIN_CORRELATION_SIGMAS / count.sqrt())
        };
        sums.into_iter().map(follows).collect()
    }

    /// From stretches that `judge` has searched. New rows have errors larger by `inflation`.
    pub fn local_noise(&self, judge: &Judge, inflation: f32) -> Result<LocalNoise> {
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
        let in_rows: Vec<RowEvidence> =
            self.rows().map(|(stretch, row)| stretch.row_evidence(row, &roughness)).collect();
        let mut each = self.by_feature(|j| {
            let mut cells = Vec::with_capacity(in_rows.len());
            for ((stretch, row), &in_row) in self.rows().zip(&in_rows) {
                let cell = stretch.cells(row).start + j;
                if matches!(stretch.status[cell], Status::Sound | Status::Aside) && !in_row.is_strange {
                    let is_usual = Some(stretch.observed[cell]) == self.levels[j].usual;
                    cells.push(JudgedCell {
                        is_usual,
                        ..stretch.evidence(judge, row, j, in_row, roughness[j])
                    });
                }
            }
            let scale = FeatureNoise::fit(&cells, roughness[j]);
            FeatureNoise { level: inflation * scale.level, ..scale }
        })?;
        judge.copies.iter().for_each(|copy| each[copy.feature] = each[copy.original]);
        Ok(LocalNoise { roughness, each })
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
