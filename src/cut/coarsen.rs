//! Coarsening by size-capped label propagation (Meyerhenke, Sanders and Schulz, 2014).

use super::waves::{Buffers, sweep};
use crate::Result;
use crate::graph::{Arc, CsrGraph, Edge, GraphBuilder, NONE, Ranges, Tally, Window};
use crate::runtime::{Reservation, Stage, Tasks};
use crate::store::Scratch;

/// Sweeps at each level. A third moves few nodes.
const SWEEPS: usize = 2;

/// The heaviest that a group may grow at one level, in mean node volumes.
const GROWTH: f64 = 64.0;

/// A node that sends less than this share of its weight elsewhere is left alone: it may be all of a
/// rare cluster.
const ISLAND: f32 = 0.02;

/// A level that keeps more than this share of its nodes has stalled.
const STALLED: f64 = 0.9;

/// Nodes that the first partition can take, if coarsening stalls there.
const STALLED_NODES: usize = 20_000;

/// A coarser graph, and the node of it that each node of the finer one went into.
pub struct Level {
    pub graph: CsrGraph,
    pub parents: Vec<u32>,
    _memory: Reservation,
}

/// Ever coarser graphs, down to about `target` nodes.
pub fn hierarchy(graph: &CsrGraph, target: usize, scratch: &Scratch, stage: &Stage) -> Result<Vec<Level>> {
    let mut levels = Vec::<Level>::new();
    let mut gentle = true;
    loop {
        let fine = levels.last().map_or(graph, |level| &level.graph);
        // The first partition holds every node in memory, so those without edges count here too.
        if fine.linked <= target && fine.nodes <= STALLED_NODES {
            return Ok(levels);
        }
        // Groups fill to about half of the cap.
        let cap = (GROWTH / fine.linked as f64).min(2.5 / target as f64) * fine.volume;
        let limits = if gentle { (cap as f32, ISLAND) } else { (8.0 * cap as f32, 0.0) };
        // The caller has reserved the finest level's labels, to know from the start that they fit.
        let memory =
            stage.runtime().reserve(if levels.is_empty() { 0 } else { 8 * fine.nodes }, "the cut")?;
        let (parents, nodes) = propagate(fine, limits, stage)?;
        if nodes as f64 > STALLED * fine.nodes as f64 {
            if fine.nodes <= STALLED_NODES.max(2 * target) || !std::mem::take(&mut gentle) {
                return Ok(levels);
            }
            continue;
        }
        let graph = contract(fine, &parents, nodes, &format!("level-{}", levels.len() + 1), scratch, stage)?;
        levels.push(Level { graph, parents, _memory: memory });
    }
}

struct Groups {
    labels: Vec<u32>,
    volumes: Vec<f32>,
    cap: f32,
    island: f32,
}

struct Move {
    node: u32,
    to: u32,
    volume: f32,
}

/// Each node's group, numbered from 0, and the count of groups.
fn propagate(graph: &CsrGraph, (cap, island): (f32, f32), stage: &Stage) -> Result<(Vec<u32>, usize)> {
    let mut labels = Vec::with_capacity(graph.nodes);
    let mut volumes = Vec::with_capacity(graph.nodes);
    let alone = |_: &mut (), chunk| {
        let start = |(node, edges): (usize, &[Edge])| {
            (
                if edges.is_empty() { NONE } else { node as u32 },
                edges.iter().map(|edge| edge.weight).sum::<f32>(),
            )
        };
        Ok(graph.window(chunk)?.nodes().map(start).unzip())
    };
    stage.runtime().map_ordered(
        Tasks { count: graph.chunks(), worker_bytes: 5 * graph.chunk_bytes() },
        || (),
        alone,
        |(own, sums): (Vec<u32>, Vec<f32>)| {
            labels.extend(own);
            volumes.extend(sums);
            Ok(())
        },
    )?;
    let mut groups = Groups { labels, volumes, cap, island };
    for _ in 0..SWEEPS {
        sweep(graph, &mut groups, stage, Groups::propose, Groups::commit)?;
    }

    let Groups { mut labels, volumes, .. } = groups;
    let mut numbers: Vec<u32> = bytemuck::cast_vec(volumes);
    numbers.fill(NONE);
    let mut count = 0;
    for label in labels.iter_mut().filter(|label| **label != NONE) {
        let number = &mut numbers[*label as usize];
        if *number == NONE {
            *number = count;
            count += 1;
        }
        *label = *number;
    }
    Ok((labels, count as usize))
}

impl Groups {
    /// Each node goes to the group that it is most heavily tied to, of those with room.
    fn propose(&self, window: &Window, Buffers { tally, labels }: &mut Buffers) -> Vec<Move> {
        let mut moves = Vec::new();
        for (node, edges, labels) in window.labelled(&self.labels, labels) {
            let mut volume = 0.0;
            let mut outward = 0.0;
            let ties = tally.sum(edges.iter().zip(labels).map(|(edge, &label)| {
                let weight = if edge.target as usize == node { 0.0 } else { edge.weight };
                (volume, outward) = (volume + edge.weight, outward + weight);
                (label, weight)
            }));
            // Weights are ordered like their bits, and a maximum of integers takes no branch.
            let key = |&(group, weight): &(u32, f32)| u64::from(weight.to_bits()) << 32 | u64::from(!group);
            let own = self.labels[node];
            let has_room =
                |key: &u64| !*key as u32 == own || self.volumes[!*key as u32 as usize] + volume <= self.cap;
            let heaviest = ties
                .iter()
                .map(key)
                .max()
                .filter(has_room)
                .or_else(|| ties.iter().map(key).filter(has_room).max());
            let Some((to, weight)) = heaviest.map(|key| (!key as u32, f32::from_bits((key >> 32) as u32)))
            else {
                continue;
            };
            // A tie that is slight beside the node's others is all that the cap has left it.
            if to != own && outward >= self.island * volume && weight > self.island * outward {
                moves.push(Move { node: node as u32, to, volume });
            }
        }
        moves
    }

    fn commit(&mut self, moves: Vec<Move>) {
        for Move { node, to, volume } in moves {
            let room = self.volumes[to as usize];
            // A group that emptied since the proposal is not worth joining: two nodes would just swap.
            if room > 1e-3 * volume && room + volume <= self.cap {
                let from = std::mem::replace(&mut self.labels[node as usize], to);
                self.volumes[from as usize] -= volume;
                self.volumes[to as usize] += volume;
            }
        }
    }
}

/// The graph of the groups in `parents`. Nodes whose group is `NONE` are left out.
pub fn contract(
    graph: &CsrGraph,
    parents: &[u32],
    nodes: usize,
    name: &str,
    scratch: &Scratch,
    stage: &Stage,
) -> Result<CsrGraph> {
    let ranges = Ranges::new(nodes, graph.edges / 2);
    let mut builder = GraphBuilder::new(scratch, name, ranges, stage)?;
    stage.runtime().map_ordered(
        Tasks { count: graph.chunks(), worker_bytes: 8 * graph.chunk_bytes() },
        || (Tally::default(), Vec::new(), Vec::new(), Vec::new()),
        |(tally, labels, arcs, run), chunk| {
            arcs.clear();
            let window = graph.window(chunk)?;
            // Members of one group are summed together, which matters most when groups are few.
            let mut members: Vec<_> = window
                .labelled(parents, labels)
                .map(|(node, edges, labels)| (parents[node], edges, labels))
                .collect();
            if nodes < members.len() {
                members.sort_by_key(|member| member.0);
            }
            for members in members.chunk_by(|a, b| a.0 == b.0).filter(|members| members[0].0 != NONE) {
                run.clear();
                for (_, edges, labels) in members {
                    run.extend(labels.iter().zip(*edges).map(|(&label, edge)| (label, edge.weight)));
                }
                let sums = tally.sum(run.iter().copied()).iter().filter(|sum| sum.0 != NONE);
                arcs.extend(
                    sums.map(|&(target, weight)| Arc { source: members[0].0, edge: Edge { target, weight } }),
                );
            }
            Ok(ranges.group(arcs))
        },
        |arcs| builder.add(&arcs),
    )?;
    stage.read(graph.file.bytes);
    builder.finish(stage)?.open(scratch)
}
