//! Greedy merging of groups by subspace.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::Scatter;
use crate::graph::Edge;
use crate::runtime::Tasks;
use crate::{Result, Runtime};

/// With at most this many groups, every pair is costed.
const MAX_EXHAUSTIVE_GROUPS: usize = 16;

/// Otherwise each is costed against this many by overlap, and as many by link.
const SHORTLIST_LENGTH: usize = 5;

/// Added to each link, so that a pair without one has a finite cost.
const LINK_OFFSET: f64 = 1e-5;

/// By parsimony, merging ends at a loss of this many times the saving: no later merge can pay for it.
const MAX_LOSS_PER_SAVING: f64 = 2.5;

/// Multiplications below which costing pairs is not worth another thread.
const MIN_PARALLEL_WORK: usize = 1 << 20;

/// Which pair goes next.
#[derive(Debug, Clone, Copy)]
pub enum MergeOrder<'a> {
    /// The one whose loss is least beside its saving. Groups from one subspace go first, however large.
    Parsimony,
    /// The one of least loss.
    Loss,
    /// The one of least loss over a power of its link in the graph.
    Linked {
        /// Each group's edges.
        links: &'a [Vec<Edge>],
        /// The power.
        power: f64,
    },
}

#[derive(Debug, Clone, Copy)]
struct Merge {
    kept: usize,
    absorbed: usize,
    loss: f64,
    saving: f64,
}

/// A sequence of merges.
#[derive(Debug)]
pub struct MergePath {
    groups: usize,
    merges: Vec<Merge>,
}

struct Merger<'a> {
    /// `None` once absorbed.
    scatters: Vec<Option<Scatter>>,
    /// How often each has grown, to tell stale entries of the heap.
    versions: Vec<usize>,
    links: Vec<BTreeMap<usize, f64>>,
    order: MergeOrder<'a>,
}

/// A costed pair. It orders by falling cost, so that the heap gives the cheapest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CostedPair {
    cost: std::cmp::Reverse<u64>,
    pair: [usize; 2],
    versions: [usize; 2],
    loss: u64,
}

impl MergePath {
    /// Merges until `until` groups are left. A scatter keeps at most `max_dimension` directions.
    pub fn new(
        scatters: Vec<Scatter>,
        order: MergeOrder,
        until: usize,
        max_dimension: usize,
        runtime: &Runtime,
    ) -> Result<Self> {
        let groups = scatters.len();
        let mut links = vec![BTreeMap::new(); groups];
        if let MergeOrder::Linked { links: lists, .. } = order {
            for (links, edges) in links.iter_mut().zip(lists) {
                links.extend(edges.iter().map(|edge| (edge.target as usize, f64::from(edge.weight))));
            }
        }
        let scatters = scatters.into_iter().map(Some).collect();
        let mut merger = Merger { scatters, versions: vec![0; groups], links, order };
        let mut heap = BinaryHeap::new();
        let mut merges = Vec::new();
        while groups - merges.len() > until.max(1) {
            let Some(CostedPair { pair: [kept, absorbed], versions, loss, .. }) = heap.pop() else {
                heap.extend(merger.cost_pairs(&merger.live(), runtime)?);
                continue;
            };
            let (Some(a), Some(b)) = (&merger.scatters[kept], &merger.scatters[absorbed]) else { continue };
            if versions != [merger.versions[kept], merger.versions[absorbed]] {
                continue;
            }
            merges.push(Merge { kept, absorbed, loss: f64::from_bits(loss), saving: a.saving(b) });
            if matches!(order, MergeOrder::Parsimony)
                && f64::from_bits(loss) > MAX_LOSS_PER_SAVING * a.saving(b)
            {
                break;
            }
            merger.scatters[kept] = Some(a.joined(b, max_dimension)?);
            merger.absorb(kept, absorbed);
            if groups - merges.len() == MAX_EXHAUSTIVE_GROUPS {
                heap.clear();
            } else {
                heap.extend(merger.cost_pairs(&[kept], runtime)?);
            }
        }
        Ok(Self { groups, merges })
    }

    /// Each group's cluster, numbered from 0, when `count` are left.
    pub fn clusters(&self, count: usize) -> Vec<u32> {
        let mut roots: Vec<usize> = (0..self.groups).collect();
        for merge in self.merges.iter().take(self.groups.saturating_sub(count)).rev() {
            roots[merge.absorbed] = roots[merge.kept];
        }
        super::numbered(&roots)
    }

    /// The count of clusters that describes the rows in the fewest nats, and how clearly, from 0 to 1:
    /// by how much the loss of the cheapest merge refused outweighs its saving.
    pub fn natural_count(&self) -> (usize, f64) {
        let mut net = 0.0;
        let mut best_net = 0.0;
        let mut made = 0;
        for (step, merge) in self.merges.iter().enumerate() {
            net += merge.loss - merge.saving;
            if net <= best_net {
                best_net = net;
                made = step + 1;
            }
        }
        let refused = self.merges[made..].iter().map(|merge| merge.saving / merge.loss).fold(0.0, f64::max);
        (self.groups - made, (1.0 - refused).max(0.0))
    }
}

impl Merger<'_> {
    fn live(&self) -> Vec<usize> {
        (0..self.scatters.len()).filter(|&group| self.scatters[group].is_some()).collect()
    }

    fn scatter(&self, group: usize) -> &Scatter {
        self.scatters[group].as_ref().expect("only live groups are paired")
    }

    /// The weight between two groups over the volume of each, summed.
    fn link(&self, a: usize, b: usize) -> f64 {
        let share = |weight: f64, group: usize| weight / self.links[group].values().sum::<f64>();
        self.links[a].get(&b).map_or(0.0, |&weight| share(weight, a) + share(weight, b))
    }

    fn absorb(&mut self, kept: usize, absorbed: usize) {
        self.scatters[absorbed] = None;
        self.versions[kept] += 1;
        for (other, weight) in std::mem::take(&mut self.links[absorbed]) {
            *self.links[kept].entry(other).or_default() += weight;
        }
        for links in &mut self.links {
            if let Some(weight) = links.remove(&absorbed) {
                *links.entry(kept).or_default() += weight;
            }
        }
    }

    /// The partners worth costing for `group`.
    fn shortlist(&self, group: usize, live: &[usize]) -> Vec<usize> {
        let others = live.iter().copied().filter(|&other| other != group);
        if live.len() <= MAX_EXHAUSTIVE_GROUPS {
            return others.collect();
        }
        let best = |mut scored: Vec<(f64, usize)>| {
            scored.sort_by(|a, b| b.0.total_cmp(&a.0));
            scored.into_iter().take(SHORTLIST_LENGTH).map(|(_, other)| other)
        };
        let linked = self.links[group]
            .keys()
            .filter(|&&other| other != group)
            .map(|&other| (self.link(group, other), other));
        let overlapping = others.map(|other| (self.scatter(other).overlap(self.scatter(group)), other));
        best(linked.collect()).chain(best(overlapping.collect())).collect()
    }

    fn cost_pairs(&self, groups: &[usize], runtime: &Runtime) -> Result<Vec<CostedPair>> {
        let live = self.live();
        let shortlists = runtime.collect(
            Tasks { count: groups.len(), worker_bytes: 4 * size_of::<(f64, usize)>() * live.len() },
            |i| Ok(self.shortlist(groups[i], &live)),
        )?;
        let pairs = groups
            .iter()
            .zip(shortlists)
            .flat_map(|(&a, others)| others.into_iter().map(move |b| [a.min(b), a.max(b)]));
        let pairs: Vec<[usize; 2]> = pairs.collect::<BTreeSet<_>>().into_iter().collect();
        let cost = |i: usize| {
            let [a, b] = pairs[i];
            let loss = self.scatter(a).loss(self.scatter(b));
            let scale = match self.order {
                MergeOrder::Parsimony => self.scatter(a).saving(self.scatter(b)),
                MergeOrder::Loss => 1.0,
                MergeOrder::Linked { power, .. } => (self.link(a, b) + LINK_OFFSET).powf(power),
            };
            // Positive floats are ordered like their bits.
            let cost = std::cmp::Reverse((loss / scale).to_bits());
            Ok(CostedPair {
                cost,
                pair: [a, b],
                versions: [self.versions[a], self.versions[b]],
                loss: loss.to_bits(),
            })
        };
        let work: usize = pairs.iter().flatten().map(|&group| self.scatter(group).work()).sum();
        if work < MIN_PARALLEL_WORK {
            (0..pairs.len()).map(cost).collect()
        } else {
            let largest = live.iter().map(|&group| self.scatter(group).bytes()).max().unwrap_or(0);
            // Two scatters are stacked, and multiplied.
            runtime.collect(Tasks { count: pairs.len(), worker_bytes: 6 * largest }, cost)
        }
    }
}
