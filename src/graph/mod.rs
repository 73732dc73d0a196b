//! A weighted, symmetric graph in compressed sparse rows on disk. `formats/scratch.md` has the layout.
//!
//! The builder sorts edges by source through a partitioned spill file. The reader maps one chunk of
//! nodes at a time, so a pass over any graph holds only a few chunks in memory.

mod build;
mod csr;
mod tally;

#[cfg(test)]
pub(crate) use build::tests::graph_of;
pub use build::{Arc, GraphBuilder, Ranges};
pub use csr::{CsrGraph, Edge, StoredGraph, Window};
pub use tally::Tally;

/// The label of a node that belongs to nothing, such as one without edges.
pub const NONE: u32 = u32::MAX;
