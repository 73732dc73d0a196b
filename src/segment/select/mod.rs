//! From the graph to a tree of clusters.
//!
//! The graph is coarsened to [`Atoms`] that fit in memory. If pieces of it settle into true subspaces, those
//! are the clusters. Otherwise a few methods each propose a partition, and one [`Judge`] chooses: no method is
//! best on all data. The graph's communities at every resolution give the count, if that is unknown, and the
//! other levels of the tree.
//!
//! [`propose()`] works on the atoms and on samples, and [`settle()`] tries its proposal on every row.

mod atoms;
mod candidates;
mod conviction;
mod cutter;
mod extent;
mod judge;
mod levels;
mod local;
mod propose;
mod rare;
mod settle;
mod subspaces;
mod valleys;

pub use atoms::Atoms;
pub use candidates::best_partition;
pub use conviction::{MIN_ESTIMATE_CLARITY, counts};
pub use cutter::Cutter;
pub use extent::{Extent, MAX_TRIAL_CLUSTERS};
pub use judge::Judge;
pub use levels::merged;
pub use propose::{Proposal, propose};
pub use rare::bytes as rare_bytes;
pub use settle::{Clustering, Structure, settle};
pub use subspaces::search;
