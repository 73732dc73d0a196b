//! The cells that the first fit of the row model leaves out.
//!
//! Only gross ones: a model that never sees a feature's long tail, or a second regime, lists all of it.

use super::screen::{GROSS_SPREADS, MIN_CELLS, Mark};
use super::stretch::{Status, Stretch};
use crate::math::stats::quantile;

/// The cell that stands for its row: low, so that it is sound even where the features are two.
const ROW_QUANTILE: f64 = 0.25;

/// A row is of another regime when that cell is this far out, in standard units.
const REGIME_SIZE: f32 = 3.0;

/// Sets aside the cells that are gross beside the fit, or beside both their row and the `breadths` of their
/// columns. A fit may pass through a wild cell.
pub fn set_gross_aside(stretch: &mut Stretch, breadths: &[f32]) {
    stretch.restart();
    for row in 0..stretch.rows() {
        let cells = stretch.cells(row);
        let size = |values: &[f64], j: usize| values[cells.start + j].abs() as f32 / breadths[j];
        if (0..cells.len()).all(|j| size(&stretch.values, j) <= GROSS_SPREADS) {
            continue;
        }
        let limit = GROSS_SPREADS * row_size((0..cells.len()).map(|j| size(&stretch.observed, j))).max(1.0);
        for (j, cell) in cells.clone().enumerate() {
            if size(&stretch.values, j) > limit && stretch.marks[cell] != Mark::State {
                stretch.status[cell] =
                    if stretch.observed[cell].is_nan() { Status::Gap } else { Status::Aside };
                stretch.values[cell] = 0.0;
            }
        }
    }
}

/// Brings back the features that are set aside in most rows of another regime. That is how they read there,
/// and the subspace has missed it.
pub fn restore_regime(stretches: &mut [Stretch], features: usize) {
    let mut rows = Vec::new();
    let mut counts = vec![0; features];
    for (place, stretch) in stretches.iter().enumerate() {
        for cells in (0..stretch.rows()).map(|row| stretch.cells(row)) {
            let is_aside =
                || stretch.status[cells.clone()].iter().map(|&status| usize::from(status == Status::Aside));
            let near = stretch.observed[cells.clone()]
                .iter()
                .filter(|cell| cell.is_nan() || cell.abs() as f32 <= REGIME_SIZE);
            if (near.count() as f64) < ROW_QUANTILE * features as f64
                && 2 * is_aside().sum::<usize>() < features
            {
                counts.iter_mut().zip(is_aside()).for_each(|(count, one)| *count += one);
                rows.push((place, cells.start));
            }
        }
    }
    for j in (0..features).filter(|&j| counts[j] >= MIN_CELLS && 2 * counts[j] > rows.len()) {
        for &(place, first) in &rows {
            let stretch = &mut stretches[place];
            if stretch.status[first + j] == Status::Aside {
                stretch.status[first + j] = Status::Sound;
                stretch.values[first + j] = stretch.observed[first + j];
            }
        }
    }
}

fn row_size(sizes: impl Iterator<Item = f32>) -> f32 {
    quantile(&mut Vec::from_iter(sizes.filter(|size| !size.is_nan())), ROW_QUANTILE)
}
