//! Refinement: boundary nodes move by their exact gain in the normalized cut.

use super::waves::{Buffers, sweep};
use crate::Result;
use crate::graph::{CsrGraph, Edge, NONE, Tally, Window};
use crate::runtime::Stage;

/// Edges that one level may visit in all. Small levels converge; the largest get one sweep, since
/// the coarser levels have already placed all but their boundary.
const EFFORT: usize = 8_000_000;

/// The most sweeps of a level.
const SWEEPS: usize = 12;

/// A sweep that lowers the cut by less than this share is the last.
const SETTLED: f64 = 0.002;

/// Each piece's volume and inner weight. The normalized cut is the sum of `1 − inner / volume`.
#[derive(Debug, Clone)]
pub struct Objective {
    volume: Vec<f64>,
    inner: Vec<f64>,
}

/// A move, and what it carries: the node's volume, and the inner weight lost and gained.
struct Move {
    to: usize,
    volume: f64,
    lost: f64,
    gained: f64,
}

impl Objective {
    pub fn measure(graph: &CsrGraph, labels: &[u32], pieces: usize) -> Result<Self> {
        let mut objective = Self { volume: vec![0.0; pieces], inner: vec![0.0; pieces] };
        for chunk in 0..graph.chunks() {
            for (node, edges) in graph.window(chunk)?.nodes().filter(|&(node, _)| labels[node] != NONE) {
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
        let kept: f64 = (0..self.pieces()).map(|piece| self.kept(piece, 0.0, 0.0)).sum();
        1.0 - kept / self.pieces().max(1) as f64
    }

    fn kept(&self, piece: usize, more_inner: f64, more_volume: f64) -> f64 {
        (self.inner[piece] + more_inner) / (self.volume[piece] + more_volume).max(f64::MIN_POSITIVE)
    }

    /// The move of `node` out of piece `own` that lowers the cut most, if any does. `labels` are those at
    /// the far ends of its edges.
    #[inline(always)]
    fn best_move(
        &self,
        (node, own): (usize, u32),
        edges: &[Edge],
        labels: &[u32],
        tally: &mut Tally,
    ) -> Option<Move> {
        if own == NONE || labels.iter().fold(true, |inside, &label| inside & (label == own)) {
            return None;
        }
        let mut volume = 0.0;
        let mut itself = 0.0;
        let ties = tally.sum(edges.iter().zip(labels).map(|(edge, &label)| {
            volume += f64::from(edge.weight);
            itself += if edge.target as usize == node { f64::from(edge.weight) } else { 0.0 };
            (label, edge.weight)
        }));
        let from = own as usize;
        if self.volume[from] < 1.001 * volume {
            return None;
        }
        let lost = 2.0 * ties.iter().find(|tie| tie.0 == own).map_or(0.0, |tie| f64::from(tie.1)) - itself;
        let mut needed = self.kept(from, 0.0, 0.0) - self.kept(from, -lost, -volume) + 1e-12;
        let mut best = None;
        for &(to, weight) in ties.iter().filter(|tie| tie.0 != own && tie.0 != NONE) {
            let to = to as usize;
            let gained = 2.0 * f64::from(weight) + itself;
            let gain = self.kept(to, gained, volume) - self.kept(to, 0.0, 0.0);
            if gain > needed {
                (needed, best) = (gain, Some(Move { to, volume, lost, gained }));
            }
        }
        best
    }
}

struct State<'a> {
    labels: &'a mut [u32],
    objective: &'a mut Objective,
    buffers: Buffers,
}

/// Nodes that would move, with their edges, so that the gain can be checked again at the commit.
#[derive(Default)]
struct Movers {
    nodes: Vec<(u32, u32)>,
    edges: Vec<Edge>,
}

impl State<'_> {
    fn propose(&self, window: &Window, Buffers { tally, labels }: &mut Buffers) -> Movers {
        let mut movers = Movers::default();
        for (node, edges, labels) in window.labelled(self.labels, labels) {
            if self.objective.best_move((node, self.labels[node]), edges, labels, tally).is_some() {
                movers.nodes.push((node as u32, edges.len() as u32));
                movers.edges.extend_from_slice(edges);
            }
        }
        movers
    }

    fn commit(&mut self, movers: Movers) {
        let mut rest = movers.edges.as_slice();
        for (node, degree) in movers.nodes {
            let node = node as usize;
            let (edges, after) = rest.split_at(degree as usize);
            rest = after;
            let Buffers { tally, labels } = &mut self.buffers;
            labels.clear();
            labels.extend(edges.iter().map(|edge| self.labels[edge.target as usize]));
            if let Some(Move { to, volume, lost, gained }) =
                self.objective.best_move((node, self.labels[node]), edges, labels, tally)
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
pub fn refine(graph: &CsrGraph, labels: &mut [u32], objective: &mut Objective, stage: &Stage) -> Result<()> {
    let mut state = State { labels, objective, buffers: Buffers::default() };
    for _ in 0..(EFFORT / graph.edges.max(1)).clamp(1, SWEEPS) {
        let before = state.objective.leakage();
        sweep(graph, &mut state, stage, State::propose, State::commit)?;
        if state.objective.leakage() >= (1.0 - SETTLED) * before {
            break;
        }
    }
    Ok(())
}
