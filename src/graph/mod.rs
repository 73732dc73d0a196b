//! A weighted, symmetric graph in compressed sparse rows on disk. `formats/scratch.md` has the layout.
//!
//! The builder sorts edges by source through a partitioned spill file. The reader maps one chunk of
//! nodes at a time, so a pass over any graph holds only a few chunks in memory.

mod accumulator;
mod build;
mod csr;

pub use accumulator::EdgeAccumulator;
#[cfg(test)]
pub(crate) use build::tests::graph_of;
pub use build::{GraphBuilder, NodeRanges, WeightedArc};
pub use csr::{CsrGraph, Edge, MappedChunk, StoredGraph, volume};

/// The label of a node that belongs to nothing, such as one without edges.
pub const NONE: u32 = u32::MAX;
