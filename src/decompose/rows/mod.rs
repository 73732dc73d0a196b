//! The row model: what a cell should be, given the rest of its row and the rows around it.
//!
//! A row is Gaussian: a few directions with a prior on their coefficients, and a noise level for each
//! feature. Where rows predict each other, the same holds for what the rows before leave unexplained. Gaps
//! get their conditional means, and a cell is wrong when it is far from its own. Without noise the
//! conditional mean is the least-squares fit, so a table of true low rank is recovered exactly.
//!
//! Everything here is in standard units, and in `f64`: noise may be a millionth of the signal.
//!
//! Imports run down this list.
//!
//! - `training`: fits it all to a sample
//! - `first_guess`, `calibration`: where that starts, and what it measures on the sample
//! - `model`: what is kept
//! - `verdict`, `search`: find the wrong cells of a `stretch` of rows
//! - `screen`, `noise`, `copies`: where that search starts, and what it judges by
//! - `solver`: conditional means
//! - `field`, `lags`, `gaussian`: the precision matrix, as an operator
//! - `regimes`: better fills for a table that no one Gaussian describes

mod calibration;
mod copies;
mod field;
mod first_guess;
mod gaussian;
mod lags;
mod model;
mod noise;
mod regimes;
mod screen;
mod search;
mod solver;
mod stretch;
#[cfg(test)]
mod tests;
mod training;
mod verdict;

pub use copies::ColumnCopy;
pub use field::{Field, Process};
pub use gaussian::Gaussian;
pub use gaussian::MAX_EXTRA_DIRECTIONS;
pub use lags::{LAGS, Lags};
pub use model::{InOrder, RowModel};
pub use noise::{FeatureNoise, LocalNoise};
pub use regimes::{Regime, RegimeBuffers, Regimes};
pub use screen::Screen;
pub use solver::Solver;
pub use stretch::{Judge, Order, Status, Stretch};
pub use training::{Trained, train, training_bytes};
