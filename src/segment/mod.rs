//! Subspace clustering: each row gets the cluster, a subspace, that it lies in.
//!
//! The steps are the paper's: sketch, embed, join neighbours, cut. The default method then goes on:
//! it cuts finer than asked and merges by subspace, refits where the clusters really are subspaces,
//! and looks among the rows that fit nothing for subspaces that were too rare to show.
//!
//! The features are read three times (sketch, embed, label), and once more whenever rare subspaces
//! are found. Memory is 14 bytes a row at its peak, beside bounded samples.

pub(crate) mod fit;
pub(crate) mod label;
mod model;
pub(crate) mod numbering;
mod options;
mod pilot;
pub(crate) mod prepare;
pub(crate) mod select;
mod stored;
pub(crate) mod survey;
#[cfg(test)]
mod tests;
pub(crate) mod warnings;

pub use fit::{Segmentation, fit};
pub use model::{Labels, SegmentModel};
pub use options::{Method, SegmentOptions};
