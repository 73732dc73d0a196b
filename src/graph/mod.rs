//! A weighted, symmetric graph in compressed sparse rows on disk. `formats/scratch.md` has the layout.
//!
//! The builder sorts edges by source through a partitioned spill file. The reader loads one chunk of
//! nodes at a time, so a pass over any graph holds only a few chunks in memory.

mod accumulator;
mod build;
mod csr;

pub use accumulator::EdgeAccumulator;
#[cfg(test)]
pub(crate) use build::tests::graph_of;
pub use build::{GraphBuilder, NodeRanges, WeightedArc, chunk_bytes};
pub use csr::{CsrGraph, Edge, LoadedChunk, StoredGraph, inner_share, volume};

/// The label of a node that belongs to nothing, such as one without edges.
pub const NONE: u32 = u32::MAX;

/// The label of `node`, which may be `NONE`.
#[inline(always)]
pub fn label_of(labels: &[u32], node: u32) -> u32 {
    labels.get(node as usize).copied().unwrap_or(NONE)
}

/// Each node's label, given its group and the label of each group.
pub fn composed(groups: &[u32], labels: &[u32]) -> Vec<u32> {
    groups.iter().map(|&group| label_of(labels, group)).collect()
}

/// Renumbers `labels` from 0 in order of first appearance, and returns how many there are.
pub fn renumber(labels: &mut [u32]) -> usize {
    // `NONE` wraps around to the first place.
    let place = |label: u32| label.wrapping_add(1) as usize;
    let mut numbers = vec![NONE; labels.iter().map(|&label| place(label) + 1).max().unwrap_or(0)];
    let mut count = 0;
    for label in labels {
        let number = &mut numbers[place(*label)];
        if *number == NONE {
            *number = count;
            count += 1;
        }
        *label = *number;
    }
    count as usize
}

/// The count of labels that are numbered from 0.
pub fn label_count(labels: &[u32]) -> usize {
    labels.iter().max().map_or(0, |&last| last as usize + 1)
}

/// The places in `labels` of each of `count` labels. Other labels are left out.
pub fn members(labels: impl IntoIterator<Item = u32>, count: usize) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); count];
    for (place, label) in labels.into_iter().enumerate() {
        if let Some(members) = members.get_mut(label as usize) {
            members.push(place);
        }
    }
    members
}
