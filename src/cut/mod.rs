//! Multilevel normalized cut of a graph on disk: coarsen, partition, refine.
//!
//! Each level is streamed a few times to coarsen it and a few times to refine it. Memory is eight
//! bytes a node of the finest level, and four a node of each coarser one. The paper hands its graph to
//! Graclus; this keeps Graclus's refinement, but coarsens by label propagation, which shrinks a
//! graph several times faster than matching, and starts from a spectral cut, not pieces of equal size.

mod agglomerate;
mod coarsen;
mod partition;
mod refine;
mod spectral;
mod waves;

use crate::Result;
use crate::graph::{CsrGraph, Edge, NONE};
use crate::runtime::Stage;
use crate::store::Scratch;
pub use partition::{PieceCount, laplacian_spectrum};
use refine::NormalizedCut;

/// The bytes in memory for each node of the graph: eight at the finest level, and a share of the coarser ones.
pub const NODE_BYTES: usize = 10;

/// Pieces that are cut to be merged are not refined on levels of more edges than this: most of their
/// boundaries will vanish, and the rest are refined afterwards.
const MAX_REFINED_EDGES: usize = 2_000_000;

/// A graph cut into pieces.
#[derive(Debug)]
pub struct Cut {
    /// Each node's piece, or [`NONE`] for a node without edges or in a connected component too small to
    /// count.
    pub labels: Vec<u32>,
    pub pieces: usize,
    /// The mean share of a piece's weight that leaves it: the normalized cut over the count of pieces.
    pub leakage: f64,
}

/// Cuts `graph`. Connected components are never joined, so there may be more pieces than were asked for.
pub fn cut(graph: &CsrGraph, pieces: PieceCount, seed: u64, scratch: &Scratch, stage: &Stage) -> Result<Cut> {
    let mut levels = coarsen::hierarchy(graph, pieces.coarsest_nodes(), scratch, stage)?;
    let coarsest = levels.last().map_or(graph, |level| &level.graph);
    let (mut labels, mut objective) = partition::initial(coarsest, pieces, seed, stage)?;

    while let Some(coarsen::CoarseLevel { graph: coarse, mut parents, .. }) = levels.pop() {
        scratch.remove(&coarse.file.name);
        parents.iter_mut().for_each(|parent| *parent = labels.get(*parent as usize).copied().unwrap_or(NONE));
        labels = parents;
        let level = levels.last().map_or(graph, |level| &level.graph);
        if matches!(pieces, PieceCount::Exactly(_)) || level.edges <= MAX_REFINED_EDGES {
            refine::refine(level, &mut labels, &mut objective, stage)?;
        }
    }
    Ok(Cut { labels, pieces: objective.pieces(), leakage: objective.leakage() })
}

/// Improves the cut that `labels` gives, by moving single nodes.
pub fn improve(graph: &CsrGraph, labels: &mut [u32], pieces: usize, stage: &Stage) -> Result<()> {
    let mut objective = NormalizedCut::measure(graph, labels, pieces)?;
    refine::refine(graph, labels, &mut objective, stage)
}

/// The weight from each piece to each piece that it touches, itself included.
pub fn quotient(graph: &CsrGraph, cut: &Cut, scratch: &Scratch, stage: &Stage) -> Result<Vec<Vec<Edge>>> {
    let contracted = coarsen::contract(graph, &cut.labels, cut.pieces, "quotient", scratch, stage)?;
    scratch.remove(&contracted.file.name);
    contracted.load()
}

#[cfg(test)]
mod tests;
