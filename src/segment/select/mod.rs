//! From the graph to clusters.
//!
//! The lowest cut is not the truth: it splits a thin cluster and joins two that touch. So the graph is
//! cut finer than asked. If the pieces settle into a mixture of true subspaces, that mixture labels
//! the rows. If not, as with images or text, the pieces are merged and the graph's labels stand.
//!
//! [`propose()`] judges from samples of the pieces, and [`settle()`] tries its proposal on every row.

mod local;
mod pieces;
mod propose;
mod rare;
mod settle;
mod structure;

pub use pieces::Cutter;
pub use propose::{Proposal, propose};
pub use settle::{Clustering, Structure, settle};
