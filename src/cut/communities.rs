//! Communities of a small graph at every resolution, by the Louvain method (Blondel and others, 2008).
//!
//! Two groups join when the weight between them, over the product of their shares of the volume, passes
//! the resolution. That falls step by step, and each step starts from the groups of the last. So the
//! whole ladder costs a few sweeps of the edges a rung, however many groups there are.

use super::agglomerate::{agglomerate, groups};
use crate::graph::{Edge, EdgeAccumulator, NONE, composed, members, renumber, volume};
use crate::{Result, Runtime};

/// The first resolution is that of groups of this many nodes.
const FIRST_GROUP_NODES: f64 = 4.0;

/// The least factor between one resolution and the next.
const RESOLUTION_STEP: f64 = std::f64::consts::SQRT_2;

/// The most sweeps at one resolution. Later ones move few nodes.
const MAX_SWEEPS: usize = 4;

/// The communities at one resolution.
#[derive(Debug, Clone)]
pub struct Rung {
    /// Each node's community, numbered from 0.
    pub labels: Vec<u32>,
    pub count: usize,
    /// The share of all weight that runs between communities.
    pub crossing: f64,
    resolution: f64,
}

/// Ever fewer communities: from the single nodes to the connected components.
pub fn ladder(lists: &[Vec<Edge>], runtime: &Runtime) -> Result<Vec<Rung>> {
    let mut resolution = lists.len() as f64 / FIRST_GROUP_NODES;
    let mut labels = Vec::from_iter(0..lists.len() as u32);
    let mut rungs = Vec::<Rung>::new();
    loop {
        runtime.check()?;
        let count = renumber(&mut labels);
        let coarse = quotient(lists, &labels, count);
        if rungs.last().is_none_or(|last| count < last.count) {
            rungs.push(Rung { labels: labels.clone(), count, crossing: crossing(&coarse), resolution });
        }
        let Some(strongest) = strongest_link(&coarse) else { return Ok(rungs) };
        resolution = resolution.min(strongest) / RESOLUTION_STEP;
        let mut joined = Vec::from_iter(0..count as u32);
        move_nodes(&coarse, &mut joined, resolution, Groups::MayEmpty);
        labels = composed(&labels, &joined);
        move_nodes(lists, &mut labels, resolution, Groups::MayEmpty);
    }
}

/// `count` communities: the last of `rungs` that has as many, with its best linked ones joined. There are
/// more if the graph has more connected components.
pub fn at_count(lists: &[Vec<Edge>], rungs: &[Rung], count: usize) -> Vec<u32> {
    let rung = at_least(rungs, count);
    let mut labels = joined(lists, rung, count);
    move_nodes(lists, &mut labels, rung.resolution, Groups::Stay);
    renumber(&mut labels);
    labels
}

/// `count` groups, from the last of `rungs` that has `pieces`, by joining the pair with the largest share of
/// edges between them. Modularity wants groups of one size; this does not care.
pub fn linked(lists: &[Vec<Edge>], rungs: &[Rung], pieces: usize, count: usize) -> Vec<u32> {
    let mut labels = joined(lists, at_least(rungs, pieces), count);
    renumber(&mut labels);
    labels
}

/// The last of `rungs` with that many communities, or the first.
fn at_least(rungs: &[Rung], count: usize) -> &Rung {
    rungs.iter().rfind(|rung| rung.count >= count).unwrap_or(&rungs[0])
}

fn joined(lists: &[Vec<Edge>], rung: &Rung, count: usize) -> Vec<u32> {
    let joins = agglomerate(&quotient(lists, &rung.labels, rung.count));
    let roots = groups(rung.count, &joins[..rung.count.saturating_sub(count).min(joins.len())]);
    composed(&rung.labels, &roots)
}

/// The weight from each of `count` groups to each that it touches, itself included. Nodes with other labels
/// are left out.
pub fn quotient(lists: &[Vec<Edge>], labels: &[u32], count: usize) -> Vec<Vec<Edge>> {
    // The place of each group among the edges of the one at hand. An `EdgeAccumulator` would grow with all the edges
    // of a group's nodes.
    let mut places = vec![NONE; count];
    let edges_of = |members: Vec<usize>| {
        let mut edges = Vec::<Edge>::new();
        for edge in members.into_iter().flat_map(|node| &lists[node]) {
            let target = labels[edge.target as usize];
            match places.get_mut(target as usize) {
                Some(place @ &mut NONE) => {
                    *place = edges.len() as u32;
                    edges.push(Edge { target, ..*edge });
                }
                Some(&mut place) => edges[place as usize].weight += edge.weight,
                None => {}
            }
        }
        edges.iter().for_each(|edge| places[edge.target as usize] = NONE);
        edges.shrink_to_fit();
        edges
    };
    members(labels.iter().copied(), count).into_iter().map(edges_of).collect()
}

/// The edges between different nodes, each after the node that it leaves.
fn links(lists: &[Vec<Edge>]) -> impl Iterator<Item = (usize, &Edge)> {
    let edges = lists.iter().enumerate().flat_map(|(node, edges)| edges.iter().map(move |edge| (node, edge)));
    edges.filter(|(node, edge)| edge.target as usize != *node)
}

fn volumes(lists: &[Vec<Edge>]) -> Vec<f64> {
    lists.iter().map(|edges| volume(edges).into()).collect()
}

/// The share of all weight that runs between different nodes.
pub fn crossing(lists: &[Vec<Edge>]) -> f64 {
    let between: f64 = links(lists).map(|(_, edge)| f64::from(edge.weight)).sum();
    between / volumes(lists).iter().sum::<f64>().max(f64::MIN_POSITIVE)
}

/// The highest resolution at which two nodes would join, if any are linked.
fn strongest_link(lists: &[Vec<Edge>]) -> Option<f64> {
    let volumes = volumes(lists);
    let total: f64 = volumes.iter().sum();
    let strength = |(node, edge): (usize, &Edge)| {
        f64::from(edge.weight) * total / volumes[node] / volumes[edge.target as usize]
    };
    links(lists).map(strength).max_by(f64::total_cmp)
}

/// Whether the last node of a group may leave it.
#[derive(Clone, Copy, PartialEq)]
enum Groups {
    MayEmpty,
    Stay,
}

/// Moves each node in turn to the group that raises the modularity most. Labels are below the count of nodes.
fn move_nodes(lists: &[Vec<Edge>], labels: &mut [u32], resolution: f64, groups: Groups) {
    let degrees = volumes(lists);
    let price = resolution / degrees.iter().sum::<f64>();
    let mut volumes = vec![0.0; lists.len()];
    let mut sizes = vec![0; lists.len()];
    for (&label, degree) in labels.iter().zip(&degrees) {
        volumes[label as usize] += degree;
        sizes[label as usize] += 1;
    }
    let mut accumulator = EdgeAccumulator::default();
    for _ in 0..MAX_SWEEPS {
        let mut moved = false;
        for (node, (edges, &degree)) in lists.iter().zip(&degrees).enumerate() {
            let own = labels[node];
            let is_inside = edges.iter().all(|edge| labels[edge.target as usize] == own);
            if is_inside || (groups == Groups::Stay && sizes[own as usize] == 1) {
                continue;
            }
            let outward = |edge: &Edge| if edge.target as usize == node { 0.0 } else { edge.weight };
            let adjacent =
                accumulator.sum(edges.iter().map(|edge| (labels[edge.target as usize], outward(edge))));
            volumes[own as usize] -= degree;
            let gain =
                |&(group, weight): &(u32, f32)| f64::from(weight) - price * degree * volumes[group as usize];
            let staying = gain(adjacent.iter().find(|sum| sum.0 == own).unwrap_or(&(own, 0.0)));
            let better = |best: (f64, u32), sum: &(u32, f32)| {
                if gain(sum) > best.0 { (gain(sum), sum.0) } else { best }
            };
            let (_, to) = adjacent.iter().fold((staying, own), better);
            volumes[to as usize] += degree;
            sizes[own as usize] -= 1;
            sizes[to as usize] += 1;
            labels[node] = to;
            moved |= to != own;
        }
        if !moved {
            return;
        }
    }
}
