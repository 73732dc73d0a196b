//! Coarsening by size-capped label propagation (Meyerhenke, Sanders and Schulz, 2014).

use super::waves::{SweepBuffers, sweep};
use crate::Result;
use crate::graph::{
    CsrGraph, EdgeAccumulator, GraphBuilder, LoadedChunk, NONE, NodeRanges, WeightedArc, volume,
};
use crate::runtime::{Reservation, Stage, Tasks};
use crate::store::Scratch;

/// Sweeps at each level. A third moves few nodes.
const SWEEPS: usize = 2;

/// The heaviest that a group may grow at one level, in mean node volumes.
const MAX_GROUP_VOLUME: f64 = 64.0;

/// A node that sends less than this share of its weight elsewhere is left alone: it may be all of a
/// rare cluster.
const MIN_OUTWARD_SHARE: f32 = 0.02;

/// A level that keeps more than this share of its nodes has stalled.
const MAX_KEPT_SHARE: f64 = 0.9;

/// Nodes that the initial partition can take, if coarsening stalls there.
pub const MAX_COARSEST_NODES: usize = 20_000;

/// A coarser graph, and the node of it that each node of the finer one went into.
pub struct CoarseLevel {
    pub graph: CsrGraph,
    pub parents: Vec<u32>,
    pub _memory: Reservation,
}

/// Ever coarser graphs, down to about `target` nodes.
pub fn levels(graph: &CsrGraph, target: usize, scratch: &Scratch, stage: &Stage) -> Result<Vec<CoarseLevel>> {
    let mut levels = Vec::<CoarseLevel>::new();
    let mut relaxed = false;
    loop {
        let fine = levels.last().map_or(graph, |level| &level.graph);
        // The initial partition holds every node in memory, so those without edges count here too.
        if fine.nodes_with_edges <= target && fine.nodes <= MAX_COARSEST_NODES {
            return Ok(levels);
        }
        // Groups fill to about half of the limit.
        let max_volume =
            (MAX_GROUP_VOLUME / fine.nodes_with_edges as f64).min(2.5 / target as f64) * fine.volume;
        let limits = if relaxed {
            GroupLimits { max_volume: 8.0 * max_volume as f32, min_outward_share: 0.0 }
        } else {
            GroupLimits { max_volume: max_volume as f32, min_outward_share: MIN_OUTWARD_SHARE }
        };
        // The caller has reserved the finest level's labels, to know from the start that they fit.
        let memory =
            stage.runtime().reserve(if levels.is_empty() { 0 } else { 8 * fine.nodes }, "the cut")?;
        let (parents, nodes) = propagate(fine, limits, stage)?;
        if nodes as f64 > MAX_KEPT_SHARE * fine.nodes as f64 {
            if relaxed || fine.nodes <= MAX_COARSEST_NODES.max(2 * target) {
                return Ok(levels);
            }
            relaxed = true;
            continue;
        }
        let graph = contract(fine, &parents, nodes, scratch, stage)?;
        levels.push(CoarseLevel { graph, parents, _memory: memory });
    }
}

/// What a move must respect. Both are relaxed once if coarsening stalls on a large graph.
struct GroupLimits {
    max_volume: f32,
    min_outward_share: f32,
}

/// Each node's group, and each group's volume. A group becomes one node of the coarser graph.
struct LabelPropagation {
    labels: Vec<u32>,
    volumes: Vec<f32>,
    limits: GroupLimits,
}

struct GroupMove {
    node: u32,
    to: u32,
    volume: f32,
}

/// Each node's group, numbered from 0, and the count of groups.
fn propagate(graph: &CsrGraph, limits: GroupLimits, stage: &Stage) -> Result<(Vec<u32>, usize)> {
    let mut groups = LabelPropagation::singletons(graph, limits, stage)?;
    for _ in 0..SWEEPS {
        sweep(graph, &mut groups, stage, LabelPropagation::propose, LabelPropagation::commit)?;
    }

    let LabelPropagation { mut labels, volumes, .. } = groups;
    // The volumes' allocation is reused, to stay within eight bytes a node.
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

impl LabelPropagation {
    /// Each node that has edges in a group of its own.
    fn singletons(graph: &CsrGraph, limits: GroupLimits, stage: &Stage) -> Result<Self> {
        let mut labels = Vec::with_capacity(graph.nodes);
        let mut volumes = Vec::with_capacity(graph.nodes);
        stage.runtime().map_ordered(
            Tasks { count: graph.chunks(), worker_bytes: 5 * graph.chunk_bytes() },
            || (),
            |(), chunk| {
                let loaded = graph.load_chunk(chunk)?;
                let groups = loaded
                    .nodes()
                    .map(|(node, edges)| (if edges.is_empty() { NONE } else { node as u32 }, volume(edges)));
                Ok(groups.unzip())
            },
            |(chunk_labels, chunk_volumes): (Vec<u32>, Vec<f32>)| {
                labels.extend(chunk_labels);
                volumes.extend(chunk_volumes);
                Ok(())
            },
        )?;
        Ok(Self { labels, volumes, limits })
    }

    /// Each node goes to the group to which it has the most weight, of those with room.
    fn propose(
        &self,
        loaded: &LoadedChunk,
        SweepBuffers { accumulator, labels }: &mut SweepBuffers,
    ) -> Vec<GroupMove> {
        let mut moves = Vec::new();
        for (node, edges, labels) in loaded.labelled(&self.labels, labels) {
            let mut volume = 0.0;
            let mut outward = 0.0;
            let adjacent = accumulator.sum(edges.iter().zip(labels).map(|(edge, &label)| {
                let weight = if edge.target as usize == node { 0.0 } else { edge.weight };
                volume += edge.weight;
                outward += weight;
                (label, weight)
            }));
            // Weights are ordered like their bits, and a maximum of integers takes no branch.
            let key = |&(group, weight): &(u32, f32)| u64::from(weight.to_bits()) << 32 | u64::from(!group);
            let own = self.labels[node];
            let has_room = |key: &u64| {
                !*key as u32 == own || self.volumes[!*key as u32 as usize] + volume <= self.limits.max_volume
            };
            let heaviest = adjacent
                .iter()
                .map(key)
                .max()
                .filter(has_room)
                .or_else(|| adjacent.iter().map(key).filter(has_room).max());
            let Some((to, weight)) = heaviest.map(|key| (!key as u32, f32::from_bits((key >> 32) as u32)))
            else {
                continue;
            };
            // When its nearer groups are full, a node stays rather than join one that it barely touches.
            let min_share = self.limits.min_outward_share;
            if to != own && outward >= min_share * volume && weight > min_share * outward {
                moves.push(GroupMove { node: node as u32, to, volume });
            }
        }
        moves
    }

    fn commit(&mut self, moves: Vec<GroupMove>) {
        for GroupMove { node, to, volume } in moves {
            let occupied = self.volumes[to as usize];
            // A group that emptied since the proposal is not worth joining: two nodes would just swap.
            if occupied > 1e-3 * volume && occupied + volume <= self.limits.max_volume {
                let from = std::mem::replace(&mut self.labels[node as usize], to);
                self.volumes[from as usize] -= volume;
                self.volumes[to as usize] += volume;
            }
        }
    }
}

/// One worker's buffers.
#[derive(Default)]
struct ContractionBuffers {
    accumulator: EdgeAccumulator,
    labels: Vec<u32>,
    group_edges: Vec<(u32, f32)>,
    arcs: Vec<WeightedArc>,
}

/// The graph of the groups in `parents`. Nodes whose group is `NONE` are left out. Its file has no name, and
/// lasts as long as it does.
pub fn contract(
    graph: &CsrGraph,
    parents: &[u32],
    nodes: usize,
    scratch: &Scratch,
    stage: &Stage,
) -> Result<CsrGraph> {
    let ranges = NodeRanges::new(nodes, graph.edges / 2);
    let mut builder = GraphBuilder::new(scratch, "level", ranges, stage)?;
    stage.runtime().map_ordered(
        Tasks { count: graph.chunks(), worker_bytes: 8 * graph.chunk_bytes() },
        ContractionBuffers::default,
        |ContractionBuffers { accumulator, labels, group_edges, arcs }, chunk| {
            arcs.clear();
            let loaded = graph.load_chunk(chunk)?;
            // Members of one group are summed together, which matters most when groups are few.
            let mut members: Vec<_> = loaded
                .labelled(parents, labels)
                .map(|(node, edges, labels)| (parents[node], edges, labels))
                .collect();
            if nodes < members.len() {
                members.sort_by_key(|member| member.0);
            }
            for members in members.chunk_by(|a, b| a.0 == b.0).filter(|members| members[0].0 != NONE) {
                group_edges.clear();
                for (_, edges, labels) in members {
                    group_edges.extend(labels.iter().zip(*edges).map(|(&label, edge)| (label, edge.weight)));
                }
                let sums = accumulator.sum(group_edges.iter().copied()).iter().filter(|sum| sum.0 != NONE);
                arcs.extend(sums.map(|&(target, weight)| WeightedArc::new(members[0].0, target, weight)));
            }
            Ok(ranges.group(arcs))
        },
        |arcs| builder.add(&arcs),
    )?;
    stage.read(graph.file.bytes);
    let contracted = builder.finish(stage)?.open(scratch)?;
    scratch.remove(&contracted.file.name);
    Ok(contracted)
}
