//! Reading a graph.

use std::cmp::Reverse;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::store::{Scratch, Sealed, SpillReader};

/// One end of an edge, as the other end sees it. A coarse node's inner weight is an edge to itself.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Edge {
    /// The node at this end.
    pub target: u32,
    /// The affinity, above zero.
    pub weight: f32,
}

/// The volume of a node with these edges: the sum of their weights.
pub fn volume(edges: &[Edge]) -> f32 {
    edges.iter().map(|edge| edge.weight).sum()
}

/// The share of the volume of `node`, which has these edges, that stays inside it.
pub fn inner_share(node: usize, edges: &[Edge]) -> f32 {
    edges.iter().find(|edge| edge.target as usize == node).map_or(0.0, |inner| inner.weight / volume(edges))
}

/// A graph's file and its table of contents, as a checkpoint holds them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredGraph {
    /// The chunks, one after another.
    pub file: Sealed,
    /// The count of nodes, those without edges included.
    pub nodes: usize,
    pub nodes_with_edges: usize,
    /// The count of edges, each direction apart.
    pub edges: usize,
    /// The sum of all weights.
    pub volume: f64,
    pub(super) chunks: Vec<CsrChunk>,
}

/// Consecutive nodes: where each one's edges end, padded to eight bytes, and then the edges.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct CsrChunk {
    pub nodes: Range<usize>,
    pub offset: u64,
    pub bytes: usize,
}

/// A graph open for reading.
#[derive(Debug)]
pub struct CsrGraph {
    stored: StoredGraph,
    reader: SpillReader,
}

pub struct LoadedChunk {
    nodes: Range<usize>,
    words: Vec<u32>,
}

impl StoredGraph {
    pub fn open(self, scratch: &Scratch) -> Result<CsrGraph> {
        Ok(CsrGraph { reader: self.file.open(scratch)?, stored: self })
    }
}

impl std::ops::Deref for CsrGraph {
    type Target = StoredGraph;

    fn deref(&self) -> &StoredGraph {
        &self.stored
    }
}

impl CsrGraph {
    /// The count of chunks. It follows from the graph alone.
    pub fn chunks(&self) -> usize {
        self.stored.chunks.len()
    }

    pub fn chunk_bytes(&self) -> usize {
        self.stored.chunks.iter().map(|chunk| chunk.bytes).max().unwrap_or(0)
    }

    /// It is read, not mapped: mapping takes a lock that all threads share, and unmapping interrupts them.
    pub fn load_chunk(&self, chunk: usize) -> Result<LoadedChunk> {
        let CsrChunk { nodes, offset, bytes } = self.stored.chunks[chunk].clone();
        let mut words = vec![0; bytes / size_of::<u32>()];
        self.reader.read(offset, &mut words)?;
        Ok(LoadedChunk { nodes, words })
    }

    /// Every node's edges, in memory: for a graph of few nodes. Past `max_edges`, an edge stays only if it is among
    /// the heaviest at one of its ends.
    pub fn load(&self, max_edges: usize) -> Result<Vec<Vec<Edge>>> {
        let most = if self.edges <= max_edges { usize::MAX } else { max_edges / self.nodes / 2 };
        let mut lists = Vec::with_capacity(self.nodes);
        for chunk in 0..self.chunks() {
            lists.extend(self.load_chunk(chunk)?.nodes().map(|(node, edges)| heaviest(node, edges, most)));
        }
        if self.edges > max_edges {
            add_reverses(&mut lists);
        }
        Ok(lists)
    }
}

/// The `count` heaviest of a node's `edges`, its inner one first of all.
fn heaviest(node: usize, edges: &[Edge], count: usize) -> Vec<Edge> {
    let mut edges = edges.to_vec();
    if edges.len() > count {
        // Positive floats are ordered like their bits.
        edges.sort_by_key(|edge| (edge.target as usize != node, Reverse(edge.weight.to_bits())));
        edges = edges[..count].to_vec();
    }
    edges
}

/// Gives each edge that only one of its ends has to the other too.
fn add_reverses(lists: &mut [Vec<Edge>]) {
    lists.iter_mut().for_each(|edges| edges.sort_unstable_by_key(|edge| edge.target));
    let mut missing = vec![Vec::new(); lists.len()];
    for (node, edges) in (0..).zip(&*lists) {
        for &Edge { target, weight } in edges {
            if lists[target as usize].binary_search_by_key(&node, |edge| edge.target).is_err() {
                missing[target as usize].push(Edge { target: node, weight });
            }
        }
    }
    lists.iter_mut().zip(missing).for_each(|(edges, missing)| *edges = [&edges[..], &missing].concat());
}

impl LoadedChunk {
    fn ends_and_edges(&self) -> (&[u32], &[Edge]) {
        let (ends, edges) = self.words.split_at(self.nodes.len().next_multiple_of(2));
        (ends, bytemuck::cast_slice(edges))
    }

    /// Each node and its edges.
    #[inline(always)]
    pub fn nodes(&self) -> impl Iterator<Item = (usize, &[Edge])> {
        let (ends, edges) = self.ends_and_edges();
        let mut start = 0;
        self.nodes.clone().zip(ends).map(move |(node, &end)| {
            (node, &edges[std::mem::replace(&mut start, end as usize)..end as usize])
        })
    }

    /// Each node, its edges, and the label at the far end of each. The labels are all fetched first,
    /// into `fetched`, so that their cache misses overlap.
    #[inline(always)]
    pub fn labelled<'a>(
        &'a self,
        labels: &[u32],
        fetched: &'a mut Vec<u32>,
    ) -> impl Iterator<Item = (usize, &'a [Edge], &'a [u32])> + use<'a> {
        fetched.clear();
        fetched.extend(self.ends_and_edges().1.iter().map(|edge| labels[edge.target as usize]));
        let mut rest = fetched.as_slice();
        self.nodes().map(move |(node, edges)| {
            let (own, after) = rest.split_at(edges.len());
            rest = after;
            (node, edges, own)
        })
    }
}
