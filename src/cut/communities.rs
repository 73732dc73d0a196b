//! Communities of a small graph at every resolution, by the Louvain method (Blondel and others, 2008).
//!
//! Two groups join when the weight between them, over the product of their shares of the volume, passes
//! the resolution. That falls step by step, and each step starts from the groups of the last. So the
//! whole ladder costs a few sweeps of the edges a rung, however many groups there are.

use super::agglomerate::{Linkage, agglomerate, groups};
use super::moves::{LastNode, Moves, volumes};
use super::quotient::{Regrouping, crossing, quotient, regroup};
use crate::graph::{Edge, composed, label_count, renumber};
use crate::{Result, Runtime};

/// The first resolution is that of groups of this many nodes.
const FIRST_GROUP_NODES: f64 = 4.0;

/// The least factor between one resolution and the next.
const RESOLUTION_STEP: f64 = std::f64::consts::SQRT_2;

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

impl Rung {
    /// The groups in `labels`, which are numbered from 0, and which no resolution need give.
    pub fn of_groups(lists: &[Vec<Edge>], labels: Vec<u32>) -> Self {
        Self { crossing: crossing(lists, &labels), count: label_count(&labels), labels, resolution: 0.0 }
    }
}

/// Ever fewer communities: from the single nodes to the connected components.
pub fn ladder(lists: &[Vec<Edge>], runtime: &Runtime) -> Result<Vec<Rung>> {
    let mut resolution = lists.len() as f64 / FIRST_GROUP_NODES;
    let mut nodes = Moves::new(lists, Vec::from_iter(0..lists.len() as u32));
    let mut coarse = quotient(lists, &nodes.labels, lists.len());
    let mut rungs = Vec::<Rung>::new();
    loop {
        runtime.check()?;
        let count = coarse.len();
        let mut groups = Moves::new(&coarse, Vec::from_iter(0..count as u32));
        if rungs.last().is_none_or(|last| count < last.count) {
            let crossing = crossing(&coarse, &groups.labels);
            rungs.push(Rung { labels: nodes.labels.clone(), count, crossing, resolution });
        }
        let Some(strongest) = strongest_link(&coarse) else { return Ok(rungs) };
        resolution = resolution.min(strongest) / RESOLUTION_STEP;
        groups.settle(resolution, LastNode::MayLeave);
        let joined = groups.labels;
        let before = composed(&nodes.labels, &joined);
        nodes.labels.clone_from(&before);
        nodes.settle(resolution, LastNode::MayLeave);
        coarse = regroup(lists, Regrouping { coarse, joined, before }, &mut nodes.labels);
    }
}

/// `count` communities: the last of `rungs` that has as many, with its best linked ones joined. There are
/// more if the graph has more connected components.
pub fn at_count(lists: &[Vec<Edge>], rungs: &[Rung], count: usize) -> Vec<u32> {
    let rung = at_least(rungs, count);
    let mut nodes = Moves::new(lists, joined(lists, rung, count));
    nodes.settle(rung.resolution, LastNode::Stays);
    renumber(&mut nodes.labels);
    nodes.labels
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
    let joins = agglomerate(quotient(lists, &rung.labels, rung.count), Linkage::Share);
    let roots = groups(rung.count, &joins[..rung.count.saturating_sub(count).min(joins.len())]);
    composed(&rung.labels, &roots)
}

/// The highest resolution at which two nodes would join, if any are linked.
fn strongest_link(lists: &[Vec<Edge>]) -> Option<f64> {
    let volumes = volumes(lists);
    let total: f64 = volumes.iter().sum();
    let strength = |(node, edge): (usize, &Edge)| {
        f64::from(edge.weight) * total / volumes[node] / volumes[edge.target as usize]
    };
    let edges = lists.iter().enumerate().flat_map(|(node, edges)| edges.iter().map(move |edge| (node, edge)));
    edges.filter(|(node, edge)| edge.target as usize != *node).map(strength).max_by(f64::total_cmp)
}
