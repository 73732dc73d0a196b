//! The initial partition, of the coarsest graph, in memory.
//!
//! Several starts of k-means on the spectral embedding are refined, and the lowest cut is kept. Where
//! the pieces are too many for that, greedy agglomeration gives the start. It is not tried otherwise:
//! it often finds a lower cut, but by setting small dense groups apart, which are not the clusters.

use super::agglomerate::{Linkage, agglomerate, groups};
use super::refine::{NormalizedCut, refine};
use super::spectral;
use super::waves::sweep_bytes;
use crate::Result;
use crate::graph::{CsrGraph, Edge, NONE, renumber, volume};
use crate::math::{Random, kmeans};
use crate::runtime::{Stage, Tasks};

/// The count of nodes at which coarsening stops, when the pieces are few.
const MIN_COARSEST_NODES: usize = 2000;

/// Nodes of the coarsest graph for each piece, when the pieces are many.
const COARSEST_NODES_PER_PIECE: usize = 8;

/// The most pieces that a spectral embedding is tried for. Its cost grows with their cube.
const MAX_SPECTRAL_PIECES: usize = 256;

/// Runs of k-means, each from its own seeds.
const KMEANS_STARTS: usize = 6;

/// A connected component with less than this share of a mean piece's volume is minor: it does not use up
/// one of the pieces asked for.
const MIN_MAJOR_SHARE: f32 = 0.1;

/// The most minor connected components that are kept as pieces of their own, the heaviest first.
const MAX_MINOR_PIECES: usize = 256;

/// The most pieces that nearly isolated groups can raise the count to.
const MAX_ISOLATED_PIECES: usize = 2048;

/// A group is nearly isolated when each of its links, as `agglomerate` measures them, is below this.
const MIN_LINK: f32 = 0.005;

/// Bytes that the lists, trees and heap of the initial partition hold for each node.
const BYTES_PER_NODE: usize = 200;

/// Bytes that they hold for each edge; and that the lists alone do, with the spectral embedding's copy.
const BYTES_PER_EDGE: usize = 36;
const BYTES_PER_LISTED_EDGE: usize = 16;

/// The most edges that are held, unless that leaves a node fewer than this many.
const MAX_EDGES: usize = 1 << 19;
const MIN_NODE_EDGES: usize = 64;

/// How many pieces to cut.
#[derive(Debug, Clone, Copy)]
pub enum PieceCount {
    /// This many, beside minor connected components.
    Exactly(usize),
    /// To be merged later: this many, or more where that many would join nearly isolated groups.
    AtLeast(usize),
}

impl PieceCount {
    fn count(self) -> usize {
        let (Self::Exactly(count) | Self::AtLeast(count)) = self;
        count
    }

    pub(super) fn coarsest_nodes(self) -> usize {
        MIN_COARSEST_NODES.max(COARSEST_NODES_PER_PIECE * self.count())
    }
}

fn max_edges(nodes: usize) -> usize {
    MAX_EDGES.max(MIN_NODE_EDGES * nodes)
}

fn lists_bytes(nodes: usize, edges: usize, edge_bytes: usize) -> usize {
    BYTES_PER_NODE * nodes + edge_bytes * edges.min(nodes * nodes).min(max_edges(nodes))
}

/// The most that [`initial`] holds with one worker, for up to that many `pieces`.
pub fn bytes(nodes: usize, edges: usize, pieces: usize) -> usize {
    let spectral_pieces = pieces.min(MAX_SPECTRAL_PIECES);
    let spectral =
        spectral::bytes(nodes.min(PieceCount::Exactly(spectral_pieces).coarsest_nodes()), spectral_pieces);
    let refining = lists_bytes(nodes, edges, BYTES_PER_LISTED_EDGE) + sweep_bytes(edges).max(spectral);
    refining.max(lists_bytes(nodes, edges, BYTES_PER_EDGE))
}

/// Each node's piece, and the cut that they make.
pub fn initial(
    graph: &CsrGraph,
    pieces: PieceCount,
    seed: u64,
    stage: &Stage,
) -> Result<(Vec<u32>, NormalizedCut)> {
    let runtime = stage.runtime();
    let mut memory =
        runtime.reserve(lists_bytes(graph.nodes, graph.edges, BYTES_PER_EDGE), "the coarsest graph")?;
    let ConnectedComponents { major, lists, minor, minor_count } =
        ConnectedComponents::split(&graph.load(max_edges(graph.nodes))?, pieces.count());
    let volumes: Vec<f32> = lists.iter().map(|edges| volume(edges)).collect();

    let joins = agglomerate(lists.clone(), Linkage::Share);
    memory.shrink_to(lists_bytes(graph.nodes, graph.edges, BYTES_PER_LISTED_EDGE));
    let remaining = |made: usize| lists.len() - made;
    let isolated = remaining(joins.iter().position(|join| join.link < MIN_LINK).unwrap_or(joins.len()));
    let count = match pieces {
        PieceCount::Exactly(count) => count,
        PieceCount::AtLeast(count) => count.max((isolated + isolated / 2).min(MAX_ISOLATED_PIECES)),
    };
    let count = count.clamp(remaining(joins.len()), lists.len());
    let mut starts = vec![groups(lists.len(), &joins[..lists.len() - count])];

    if count > remaining(joins.len()) && count < lists.len() && count <= MAX_SPECTRAL_PIECES {
        let block_bytes = 4 * lists.len() * spectral::block_width(count);
        let random = Random::new(seed, "first partition");
        let embedding = runtime.reserve(spectral::bytes(lists.len(), count), "the spectral embedding")?;
        let points = spectral::embed(&lists, count, &mut Random::new(seed, "eigenvectors"), runtime)?;
        drop(embedding);
        starts = runtime.collect(Tasks { count: KMEANS_STARTS, worker_bytes: 2 * block_bytes }, |start| {
            Ok(kmeans(&points, &volumes, count, &mut random.fork(start)))
        })?;
    }

    let mut best: Option<(Vec<u32>, NormalizedCut)> = None;
    for mut start in starts {
        let mut labels = minor.clone();
        renumber(&mut start);
        for (&node, group) in major.iter().zip(start) {
            labels[node] = minor_count as u32 + group;
        }
        let mut objective = NormalizedCut::measure(graph, &labels, minor_count + count)?;
        refine(graph, &mut labels, &mut objective, stage)?;
        if best.as_ref().is_none_or(|(_, best)| objective.leakage() < best.leakage()) {
            best = Some((labels, objective));
        }
    }
    Ok(best.expect("agglomeration always gives a start"))
}

/// A graph's major connected components, and labels for the rest.
struct ConnectedComponents {
    /// The nodes of the major ones.
    major: Vec<usize>,
    /// Their edges, with nodes numbered by their place in `major`.
    lists: Vec<Vec<Edge>>,
    /// For each node of the whole graph, the piece of its minor connected component, or `NONE`.
    minor: Vec<u32>,
    minor_count: usize,
}

impl ConnectedComponents {
    fn split(lists: &[Vec<Edge>], pieces: usize) -> Self {
        let components = connected_components(lists);
        let mean_piece = components.iter().map(|component| component.0).sum::<f32>() / pieces as f32;
        let mut majors = components.partition_point(|component| component.0 >= MIN_MAJOR_SHARE * mean_piece);
        let major_volume: f32 = components[..majors].iter().map(|component| component.0).sum();
        // If minor ones hold most of the volume, the heaviest of them count as major.
        if 2.0 * major_volume < mean_piece * pieces as f32 {
            majors = components.len().min(MAX_ISOLATED_PIECES.max(pieces));
        }

        let mut major: Vec<usize> =
            components[..majors].iter().flat_map(|component| &component.1).copied().collect();
        major.sort_unstable();
        let place = |edge: &Edge| Edge {
            target: major.partition_point(|&node| node < edge.target as usize) as u32,
            ..*edge
        };
        let major_lists = major.iter().map(|&node| lists[node].iter().map(place).collect()).collect();
        let minor_count = (components.len() - majors).min(MAX_MINOR_PIECES);
        let mut minor = vec![NONE; lists.len()];
        for (piece, (_, members)) in components[majors..][..minor_count].iter().enumerate() {
            members.iter().for_each(|&node| minor[node] = piece as u32);
        }
        Self { major, lists: major_lists, minor, minor_count }
    }
}

/// The volume and the nodes of each connected component that has edges, the heaviest first.
fn connected_components(lists: &[Vec<Edge>]) -> Vec<(f32, Vec<usize>)> {
    let mut components: Vec<(f32, Vec<usize>)> = Vec::new();
    let mut seen = vec![false; lists.len()];
    for start in (0..lists.len()).filter(|&node| !lists[node].is_empty()) {
        if std::mem::replace(&mut seen[start], true) {
            continue;
        }
        let mut members = vec![start];
        let mut volume = 0.0;
        let mut next = 0;
        while let Some(&node) = members.get(next) {
            next += 1;
            for edge in &lists[node] {
                volume += edge.weight;
                if !std::mem::replace(&mut seen[edge.target as usize], true) {
                    members.push(edge.target as usize);
                }
            }
        }
        components.push((volume, members));
    }
    components.sort_by(|a, b| b.0.total_cmp(&a.0));
    components
}
