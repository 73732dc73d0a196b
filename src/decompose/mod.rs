//! Finding the bad cells of a table, filling its gaps, and splitting off its low-rank part.
//!
//! [`fit()`] finds the [`DecomposeModel`] from slices of the table: the subspace by [`pursuit`], and the row
//! model by [`rows`]. A [`Cleaner`] then cleans any rows by it. Memory does not depend on the count of rows.
//!
//! Imports run down this list.
//!
//! - `fit`, `stored`, `columns`, `drift`, `warnings`: a model's life
//! - `scan`, `clean`: rows through a model
//! - `model`, `totals`, `split`: what is kept, and what comes out
//! - `rows`: the row model
//! - `sample`, `readings`: the rows that it is fitted to, and what each column tells by itself
//! - `low_rank`, `pursuit`: the subspace

mod clean;
pub mod columns;
pub mod drift;
pub mod fit;
mod low_rank;
mod model;
mod options;
pub mod plan;
pub mod pursuit;
mod readings;
mod rows;
mod sample;
pub mod scan;
mod split;
pub mod stored;
#[cfg(test)]
mod tests;
mod totals;
pub mod warnings;

pub use clean::Cleaner;
pub use fit::fit;
pub use low_rank::{LowRank, Projector};
pub use model::{CorruptionShares, DecomposeModel, FeatureShares};
pub use options::{DecomposeOptions, Sampling};
pub use pursuit::Provenance;
pub use rows::Order;
pub use split::{Parts, SparseCells, Split};
pub use totals::Totals;
