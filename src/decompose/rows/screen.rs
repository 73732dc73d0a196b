//! Where the search for wrong cells starts: at those far from the row's robust fit to the subspace.
//!
//! That fit withstands a row in which a fifth of the cells are wrong, which setting cells aside one at a time
//! would not. But it knows only the strong directions, so each feature's limit is measured, and is wide where
//! the subspace says little.

use serde::{Deserialize, Serialize};

use crate::decompose::pursuit::{OUTLIER_SIGMAS, RESOLUTION};
use crate::math::stats::{SIGMAS_PER_MAD, median};
use crate::math::vector::sum_pairs;

/// From this many spreads on a residual is gross: beyond the tail of a skewed or bursty feature.
pub const GROSS_SPREADS: f32 = 12.0;

/// A level is a state of its feature when its cells lie this many spreads from the fit, as a rule.
const STATE_SPREADS: f32 = 3.0;

/// Fewer residuals than this give no spread.
pub const MIN_CELLS: usize = 8;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Screen {
    /// The root mean square of each feature's residuals.
    pub spreads: Vec<f32>,
    /// Features, each with a value that it often takes and that the subspace does not explain, such as zero
    /// when a machine is off. Such a cell is never wrong.
    pub states: Vec<(usize, f32)>,
}

/// How far a cell is from the robust fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Mark {
    Near,
    Suspect,
    Gross,
    /// One of the [`Screen::states`], however far.
    State,
}

impl Mark {
    #[inline(always)]
    pub fn of(residual: f32, spread: f32) -> Self {
        match (residual > GROSS_SPREADS * spread, residual > OUTLIER_SIGMAS * spread) {
            (true, _) => Self::Gross,
            (_, true) => Self::Suspect,
            _ => Self::Near,
        }
    }
}

/// An observed cell of the sample.
#[derive(Debug, Clone, Copy)]
pub struct ScreenedCell {
    pub value: f64,
    /// Its distance from the fit.
    pub residual: f32,
    /// Whether its row is among the noisier ones, short of the outliers. Idle rows have no noise at all.
    pub is_active: bool,
}

impl Screen {
    /// The spread and the states of a feature. `usual` is its value if it is mostly constant, and `levels`
    /// are those that it often takes.
    pub fn measure(cells: &[ScreenedCell], usual: Option<f64>, levels: &[f64]) -> (f32, Vec<f32>) {
        let varying = || cells.iter().filter(|cell| Some(cell.value) != usual);
        let residuals: Vec<f32> = varying().map(|cell| cell.residual).collect();
        let active: Vec<f32> = varying().filter(|cell| cell.is_active).map(|cell| cell.residual).collect();
        let start =
            SIGMAS_PER_MAD * median(if active.len() < MIN_CELLS { residuals.clone() } else { active });
        let start = start.max(RESOLUTION);
        let is_state = |&&level: &&f64| {
            median(cells.iter().filter(|cell| cell.value == level).map(|cell| cell.residual))
                > STATE_SPREADS * start
        };
        (
            clipped_spread(&residuals, start),
            levels.iter().filter(is_state).map(|&level| level as f32).collect(),
        )
    }
}

/// The root mean square of the `sizes` that are not gross beside it. From `start` it climbs a long tail, but
/// does not cross the gap between noise and corruption.
pub fn clipped_spread(sizes: &[f32], start: f32) -> f32 {
    const MAX_STEPS: usize = 12;
    let mut spread = start;
    for _ in 0..MAX_STEPS {
        let within = |size: f32| f32::from(size <= GROSS_SPREADS * spread);
        let count = sum_pairs(sizes, sizes, |size, _| within(size));
        let energy = sum_pairs(sizes, sizes, |size, _| within(size) * size * size);
        let last = std::mem::replace(&mut spread, (energy / count.max(1.0)).sqrt().max(RESOLUTION));
        if spread <= 1.01 * last {
            break;
        }
    }
    spread
}
