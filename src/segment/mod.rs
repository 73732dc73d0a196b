//! Clustering: each row gets a cluster, and its place in a tree of coarser and finer ones.
//!
//! The steps are the paper's: sketch, embed, join neighbours, cut. The default method first tries on a sample
//! whether rows are alike by direction, as in subspaces, or by position. After the cut it refits clusters that
//! really are subspaces, and looks among the rows that fit nothing for ones too rare to show. Otherwise it keeps
//! the best of a few partitions of the graph.
//!
//! The features are read three times (sketch, embed, label), and once more whenever rare subspaces
//! are found; the report and an earlier model read samples. Memory is 14 bytes a row at its peak, beside bounded samples.

pub(crate) mod findings;
pub(crate) mod fit;
pub(crate) mod groups;
pub(crate) mod label;
pub(crate) mod labelled;
mod model;
mod options;
mod pilot;
pub(crate) mod plan;
pub(crate) mod prepare;
pub(crate) mod previous;
pub(crate) mod select;
mod stored;
pub(crate) mod survey;
#[cfg(test)]
mod tests;
pub(crate) mod warnings;

pub use fit::{Segmentation, fit};
pub use model::{Labels, SegmentModel};
pub use options::{Method, SegmentOptions};
