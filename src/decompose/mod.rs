//! Robust PCA: a table as a low-rank part plus sparse corruptions.
//!
//! [`fit()`] finds the [`DecomposeModel`] from slices of the table, by [`pursuit`]. A [`Cleaner`] then splits
//! any row by that model. Memory does not depend on the count of rows.

pub mod clean;
pub mod columns;
mod fit;
mod model;
mod options;
pub mod pursuit;
pub mod stored;
#[cfg(test)]
mod tests;
mod totals;
pub mod warnings;

pub use clean::{Cleaner, Parts, Split};
pub use fit::fit;
pub use model::{CorruptionShares, DecomposeModel};
pub use options::{DecomposeOptions, Sampling};
pub use pursuit::Provenance;
pub use totals::Totals;
