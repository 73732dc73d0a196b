//! The first partition, of the coarsest graph, in memory.
//!
//! Several starts of k-means on the spectral embedding are refined, and the lowest cut is kept. Where
//! the pieces are too many for that, greedy agglomeration gives the start. It is not tried otherwise:
//! it often finds a lower cut, but by setting small tight knots apart, which are not the clusters.

use super::agglomerate::{agglomerate, groups};
use super::refine::{Objective, refine};
use super::spectral;
use crate::graph::{CsrGraph, Edge, NONE};
use crate::math::{Random, kmeans};
use crate::runtime::{Stage, Tasks};
use crate::{Result, Runtime};

/// Nodes of the coarsest graph, at least and for each piece.
const COARSEST: usize = 2000;
const NODES_A_PIECE: usize = 8;

/// The most pieces that a spectral embedding is tried for. Its cost grows with their cube.
const SPECTRAL_PIECES: usize = 256;

/// Starts of k-means.
const STARTS: usize = 6;

/// A component lighter than this share of a mean piece does not use up one of those asked for.
const MINOR: f32 = 0.1;

/// The most minor components that are kept as pieces of their own, the heaviest first.
const MINOR_PIECES: usize = 256;

/// The most pieces that are added for groups that barely touch.
const ISLAND_PIECES: usize = 2048;

/// Groups barely touch when their link is below this.
const BARELY: f32 = 0.005;

/// What the lists, trees and heap of the first partition hold for each node and edge.
const NODE_BYTES: usize = 200;
const EDGE_BYTES: usize = 48;

/// How many pieces to cut.
#[derive(Debug, Clone, Copy)]
pub enum Pieces {
    /// This many, beside minor components.
    Exactly(usize),
    /// To be merged later: this many, or more where that many would join groups that barely touch.
    AtLeast(usize),
}

impl Pieces {
    fn count(self) -> usize {
        let (Self::Exactly(count) | Self::AtLeast(count)) = self;
        count
    }

    pub(super) fn coarsest_nodes(self) -> usize {
        COARSEST.max(NODES_A_PIECE * self.count())
    }
}

pub fn first(graph: &CsrGraph, pieces: Pieces, seed: u64, stage: &Stage) -> Result<(Vec<u32>, Objective)> {
    let runtime = stage.runtime();
    let _memory =
        runtime.reserve(NODE_BYTES * graph.nodes + EDGE_BYTES * graph.edges, "the coarsest graph")?;
    let Components { major, lists, minor, minor_count } = Components::split(&graph.load()?, pieces.count());
    let volumes: Vec<f32> = lists.iter().map(|edges| edges.iter().map(|edge| edge.weight).sum()).collect();

    let joins = agglomerate(&lists);
    let remaining = |made: usize| lists.len() - made;
    let islands = remaining(joins.iter().position(|join| join.link < BARELY).unwrap_or(joins.len()));
    let count = match pieces {
        Pieces::Exactly(count) => count,
        Pieces::AtLeast(count) => count.max((islands + islands / 2).min(ISLAND_PIECES)),
    };
    let count = count.clamp(remaining(joins.len()), lists.len());
    let mut starts = vec![groups(lists.len(), &joins[..lists.len() - count])];

    if count > remaining(joins.len()) && count < lists.len() && count <= SPECTRAL_PIECES {
        let block = 4 * lists.len() * spectral::block_width(count);
        let random = Random::new(seed, "first partition");
        let memory = runtime.reserve(12 * block, "the spectral embedding")?;
        let points = spectral::embed(&lists, count, &mut random.clone(), runtime)?;
        drop(memory);
        starts = runtime.collect(Tasks { count: STARTS, worker_bytes: 2 * block }, |start| {
            Ok(kmeans(&points, &volumes, count, &mut random.fork(start)))
        })?;
    }

    let mut best: Option<(Vec<u32>, Objective)> = None;
    for start in starts {
        let mut labels = minor.clone();
        let mut numbers = std::collections::HashMap::new();
        for (&node, group) in major.iter().zip(start) {
            let next = (minor_count + numbers.len()) as u32;
            labels[node] = *numbers.entry(group).or_insert(next);
        }
        let mut objective = Objective::measure(graph, &labels, minor_count + count)?;
        refine(graph, &mut labels, &mut objective, stage)?;
        if best.as_ref().is_none_or(|(_, best)| objective.leakage() < best.leakage()) {
            best = Some((labels, objective));
        }
    }
    Ok(best.expect("agglomeration always gives a start"))
}

/// The `count` least eigenvalues of the normalized Laplacian of a small graph, without its minor components.
pub fn laplacian_spectrum(graph: &CsrGraph, count: usize, seed: u64, runtime: &Runtime) -> Result<Vec<f64>> {
    let bytes = 48 * graph.nodes * spectral::block_width(count) + 32 * graph.edges;
    let _memory = runtime.reserve(bytes, "the spectrum of a graph")?;
    let Components { lists, .. } = Components::split(&graph.load()?, count);
    let (values, _) =
        spectral::leading(&lists, count.min(lists.len()), &mut Random::new(seed, "spectrum"), runtime)?;
    Ok(values.iter().map(|value| (1.0 - value).max(0.0)).collect())
}

/// A graph's major components, and labels for the rest.
struct Components {
    /// The nodes of the major components.
    major: Vec<usize>,
    /// Their edges, with nodes numbered by their place in `major`.
    lists: Vec<Vec<Edge>>,
    /// For each node of the whole graph, its minor component's piece or `NONE`.
    minor: Vec<u32>,
    minor_count: usize,
}

impl Components {
    fn split(lists: &[Vec<Edge>], pieces: usize) -> Self {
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
        let mean_piece = components.iter().map(|component| component.0).sum::<f32>() / pieces as f32;
        let majors = components.partition_point(|component| component.0 >= MINOR * mean_piece);
        // Where all is dust, the heaviest grains must serve.
        let majors =
            if 2.0 * components[..majors].iter().map(|c| c.0).sum::<f32>() < mean_piece * pieces as f32 {
                components.len().min(ISLAND_PIECES.max(pieces))
            } else {
                majors
            };

        let mut major: Vec<usize> =
            components[..majors].iter().flat_map(|component| &component.1).copied().collect();
        major.sort_unstable();
        let place = |edge: &Edge| Edge {
            target: major.partition_point(|&node| node < edge.target as usize) as u32,
            ..*edge
        };
        let major_lists = major.iter().map(|&node| lists[node].iter().map(place).collect()).collect();
        let minor_count = (components.len() - majors).min(MINOR_PIECES);
        let mut minor = vec![NONE; lists.len()];
        for (piece, (_, members)) in components[majors..][..minor_count].iter().enumerate() {
            members.iter().for_each(|&node| minor[node] = piece as u32);
        }
        Self { major, lists: major_lists, minor, minor_count }
    }
}
