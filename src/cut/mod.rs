//! Multilevel normalized cut of a graph on disk: coarsen, partition, refine.
//!
//! Each level is streamed a few times to coarsen it and a few times to refine it. Memory is eight
//! bytes a node of the finest level, and four a node of each coarser one. The paper hands its graph to
//! Graclus; this keeps Graclus's refinement, but coarsens by label propagation, which shrinks a
//! graph several times faster than matching, and starts from a spectral cut, not pieces of equal size.

pub mod agglomerate;
mod coarsen;
pub mod communities;
mod group_sums;
mod hierarchy;
mod moves;
mod partition;
mod quotient;
mod refine;
mod spectral;
mod waves;

use crate::Result;
use crate::graph::{CsrGraph, GraphBuilder, NONE};
use crate::runtime::Stage;
use crate::store::Scratch;
pub use coarsen::MAX_COARSEST_NODES;
pub use hierarchy::Hierarchy;
pub use partition::PieceCount;
pub use quotient::{crossing, quotient};
use refine::NormalizedCut;
pub use waves::sweep_bytes;

/// The bytes in memory for each node of the graph: eight at the finest level, and a share of the coarser ones.
pub const NODE_BYTES: usize = 10;

/// A graph cut into pieces.
#[derive(Debug)]
pub struct Cut {
    /// Each node's piece, or `NONE` for a node without edges or in a connected component too small to
    /// count.
    pub labels: Vec<u32>,
    /// None of them is empty.
    pub pieces: usize,
    /// The mean share of a piece's weight that leaves it: the normalized cut over the count of pieces.
    pub leakage: f64,
}

/// The most that the labels of that many `nodes` take, at every level. The next has a quarter of them or fewer, unless
/// they hardly have neighbours.
pub fn labels_bytes(nodes: usize) -> usize {
    (NODE_BYTES + 2) * nodes
}

/// About the most that coarsening or refining a graph of that many `edges` holds, beside the labels.
pub fn streaming_bytes(edges: usize) -> usize {
    sweep_bytes(edges).max(GraphBuilder::bytes(edges))
}

/// About the most that [`cut`] holds for a graph of few `nodes`, which are coarsened no further than it needs.
pub fn bytes(nodes: usize, edges: usize, pieces: usize) -> usize {
    let coarsest = PieceCount::Exactly(pieces).coarsest_nodes().min(nodes);
    labels_bytes(nodes) + streaming_bytes(edges).max(partition::bytes(coarsest, edges, pieces))
}

/// Cuts `graph`. Connected components are never joined, so there may be more pieces than were asked for.
pub fn cut(graph: &CsrGraph, pieces: PieceCount, seed: u64, scratch: &Scratch, stage: &Stage) -> Result<Cut> {
    let hierarchy = Hierarchy::coarsen(graph, pieces.coarsest_nodes(), scratch, stage)?;
    let (labels, objective) = partition::initial(hierarchy.coarsest(), pieces, seed, stage)?;
    let (mut labels, objective) = hierarchy.uncoarsen(&labels, objective.pieces(), stage)?;
    let pieces = drop_empty(&mut labels, objective.pieces());
    Ok(Cut { labels, pieces, leakage: objective.leakage() })
}

/// Closes the gaps among that many `pieces`, and counts those that are left. K-means may leave a centre without nodes.
fn drop_empty(labels: &mut [u32], pieces: usize) -> usize {
    let mut is_used = vec![false; pieces];
    labels.iter().filter(|&&label| label != NONE).for_each(|&label| is_used[label as usize] = true);
    let used = Vec::from_iter((0..pieces as u32).filter(|&piece| is_used[piece as usize]));
    if used.len() < pieces {
        for label in labels.iter_mut().filter(|label| **label != NONE) {
            *label = used.partition_point(|piece| piece < label) as u32;
        }
    }
    used.len()
}

/// Improves the cut that `labels` gives, by moving single nodes.
pub fn improve(graph: &CsrGraph, labels: &mut [u32], pieces: usize, stage: &Stage) -> Result<()> {
    let mut objective = NormalizedCut::measure(graph, labels, pieces)?;
    refine::refine(graph, labels, &mut objective, stage)
}

#[cfg(test)]
mod tests;
