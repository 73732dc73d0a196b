//! Refinement: boundary nodes move by their exact gain in the normalized cut.

use super::waves::{SweepBuffers, sweep};
use crate::Result;
use crate::graph::{CsrGraph, Edge, EdgeAccumulator, LoadedChunk, NONE};
use crate::runtime::Stage;

/// Edges that one level may visit in all. Small levels converge; the largest get one sweep, since
/// the coarser levels have already placed all but their boundary.
const MAX_EDGE_VISITS: usize = 8_000_000;

/// The most sweeps of a level.
const MAX_SWEEPS: usize = 12;

/// A sweep that lowers the cut by less than this share is the last.
const MIN_RELATIVE_GAIN: f64 = 0.002;

/// Each piece's volume and inner weight. The normalized cut is the sum of `1 − inner / volume`.
#[derive(Debug, Clone)]
pub struct NormalizedCut {
    volume: Vec<f64>,
    inner: Vec<f64>,
}

/// A move, and what it carries: the node's volume, and the inner weight lost and gained.
struct PieceMove {
    to: usize,
    volume: f64,
    lost: f64,
    gained: f64,
}

impl NormalizedCut {
    pub fn measure(graph: &CsrGraph, labels: &[u32], pieces: usize) -> Result<Self> {
        let mut objective = Self { volume: vec![0.0; pieces], inner: vec![0.0; pieces] };
        for chunk in 0..graph.chunks() {
            for (node, edges) in graph.load_chunk(chunk)?.nodes().filter(|&(node, _)| labels[node] != NONE) {
                let piece = labels[node] as usize;
                for edge in edges {
                    objective.volume[piece] += f64::from(edge.weight);
                    if labels[edge.target as usize] == labels[node] {
                        objective.inner[piece] += f64::from(edge.weight);
                    }
                }
            }
        }
        Ok(objective)
    }

    pub fn pieces(&self) -> usize {
        self.volume.len()
    }

    /// The normalized cut over the count of pieces. An empty piece counts as wholly cut.
    pub fn leakage(&self) -> f64 {
        let association: f64 = (0..self.pieces()).map(|piece| self.association(piece, 0.0, 0.0)).sum();
        1.0 - association / self.pieces().max(1) as f64
    }

    /// The share of a piece's volume that stays inside it, after these changes.
    fn association(&self, piece: usize, more_inner: f64, more_volume: f64) -> f64 {
        (self.inner[piece] + more_inner) / (self.volume[piece] + more_volume).max(f64::MIN_POSITIVE)
    }

    /// The move of `node` out of piece `own` that lowers the cut most, if any does. `labels` are those at
    /// the far ends of its edges.
    #[inline(always)]
    fn best_move(
        &self,
        node: usize,
        own: u32,
        edges: &[Edge],
        labels: &[u32],
        accumulator: &mut EdgeAccumulator,
    ) -> Option<PieceMove> {
        if own == NONE || labels.iter().fold(true, |inside, &label| inside & (label == own)) {
            return None;
        }
        let mut volume = 0.0;
        let mut self_loop = 0.0;
        let adjacent = accumulator.sum(edges.iter().zip(labels).map(|(edge, &label)| {
            volume += f64::from(edge.weight);
            self_loop += if edge.target as usize == node { f64::from(edge.weight) } else { 0.0 };
            (label, edge.weight)
        }));
        let from = own as usize;
        // No move may empty a piece.
        if self.volume[from] < 1.001 * volume {
            return None;
        }
        let lost =
            2.0 * adjacent.iter().find(|sum| sum.0 == own).map_or(0.0, |sum| f64::from(sum.1)) - self_loop;
        let mut best_gain = self.association(from, 0.0, 0.0) - self.association(from, -lost, -volume) + 1e-12;
        let mut best = None;
        for &(to, weight) in adjacent.iter().filter(|sum| sum.0 != own && sum.0 != NONE) {
            let to = to as usize;
            let gained = 2.0 * f64::from(weight) + self_loop;
            let gain = self.association(to, gained, volume) - self.association(to, 0.0, 0.0);
            if gain > best_gain {
                best_gain = gain;
                best = Some(PieceMove { to, volume, lost, gained });
            }
        }
        best
    }
}

struct Refinement<'a> {
    labels: &'a mut [u32],
    objective: &'a mut NormalizedCut,
    buffers: SweepBuffers,
}

/// Nodes that would move, with their edges, so that the gain can be checked again at the commit.
#[derive(Default)]
struct MoveProposals {
    /// Each node, and how many of `edges` are its own.
    nodes: Vec<(u32, u32)>,
    edges: Vec<Edge>,
}

impl Refinement<'_> {
    fn propose(
        &self,
        loaded: &LoadedChunk,
        SweepBuffers { accumulator, labels }: &mut SweepBuffers,
    ) -> MoveProposals {
        let mut proposals = MoveProposals::default();
        for (node, edges, labels) in loaded.labelled(self.labels, labels) {
            if self.objective.best_move(node, self.labels[node], edges, labels, accumulator).is_some() {
                proposals.nodes.push((node as u32, edges.len() as u32));
                proposals.edges.extend_from_slice(edges);
            }
        }
        proposals
    }

    fn commit(&mut self, proposals: MoveProposals) {
        let mut rest = proposals.edges.as_slice();
        for (node, degree) in proposals.nodes {
            let node = node as usize;
            let (edges, after) = rest.split_at(degree as usize);
            rest = after;
            let SweepBuffers { accumulator, labels } = &mut self.buffers;
            labels.clear();
            labels.extend(edges.iter().map(|edge| self.labels[edge.target as usize]));
            if let Some(PieceMove { to, volume, lost, gained }) =
                self.objective.best_move(node, self.labels[node], edges, labels, accumulator)
            {
                let from = std::mem::replace(&mut self.labels[node], to as u32) as usize;
                self.objective.volume[from] -= volume;
                self.objective.inner[from] -= lost;
                self.objective.volume[to] += volume;
                self.objective.inner[to] += gained;
            }
        }
    }
}

/// Sweeps `graph` until the cut settles. `objective` must be that of `labels`, and stays so.
pub fn refine(
    graph: &CsrGraph,
    labels: &mut [u32],
    objective: &mut NormalizedCut,
    stage: &Stage,
) -> Result<()> {
    let mut state = Refinement { labels, objective, buffers: SweepBuffers::default() };
    for _ in 0..(MAX_EDGE_VISITS / graph.edges.max(1)).clamp(1, MAX_SWEEPS) {
        let before = state.objective.leakage();
        sweep(graph, &mut state, stage, Refinement::propose, Refinement::commit)?;
        if state.objective.leakage() >= (1.0 - MIN_RELATIVE_GAIN) * before {
            break;
        }
    }
    Ok(())
}
