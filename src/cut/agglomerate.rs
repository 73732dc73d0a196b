//! Greedy agglomeration of a small graph. It needs no eigenvectors, so it scales to many pieces.

use std::collections::BinaryHeap;

use super::group_sums::GroupSums;
use crate::graph::{Edge, volume};

/// Which two groups join next.
#[derive(Debug, Clone, Copy)]
pub enum Linkage {
    /// Those of the largest [`Join::link`]. A large group then takes up its neighbours one by one.
    Share,
    /// Those with the most weight between them over the product of their volumes (Bonald and others, 2018). Groups
    /// then grow evenly, and the last join of each is between its halves.
    Product,
}

/// Two groups joined, each given by its root node.
#[derive(Debug, Clone, Copy)]
pub struct Join {
    pub kept: u32,
    pub absorbed: u32,
    /// The weight between them over the volume of each, summed.
    pub link: f32,
}

/// A graph whose nodes are being joined.
struct Forest {
    /// The edges of each root. They may still lead to nodes that have been absorbed.
    lists: Vec<Vec<Edge>>,
    volumes: Vec<f32>,
    parents: Vec<u32>,
    sums: GroupSums,
    linkage: Linkage,
}

/// Joins the most strongly linked pair, repeatedly, until each connected component is one group.
pub fn agglomerate(lists: Vec<Vec<Edge>>, linkage: Linkage) -> Vec<Join> {
    let nodes = 0..lists.len() as u32;
    let volumes = lists.iter().map(|edges| volume(edges)).collect();
    let sums = GroupSums::new(lists.len());
    let mut forest = Forest { lists, volumes, parents: nodes.clone().collect(), sums, linkage };
    let mut heap: BinaryHeap<_> = nodes.filter_map(|node| Some((forest.strongest(node)?.0, node))).collect();
    let mut joins = Vec::new();
    // Each group has one entry. A stale one is replaced when it reaches the top.
    while let Some((entered, kept)) = heap.pop() {
        let Some((strength, edge)) = forest.strongest(kept) else { continue };
        if strength < entered {
            heap.push((strength, kept));
            continue;
        }
        joins.push(forest.join(kept, edge));
        heap.extend(forest.strongest(kept).map(|(strength, _)| (strength, kept)));
    }
    joins
}

impl Forest {
    fn root(&mut self, mut node: u32) -> u32 {
        while self.parents[node as usize] != node {
            let grandparent = self.parents[self.parents[node as usize] as usize];
            self.parents[node as usize] = grandparent;
            node = grandparent;
        }
        node
    }

    /// Leaves `node` one edge to each other root that it touches.
    fn sum_edges(&mut self, node: u32) {
        let mut edges = std::mem::take(&mut self.lists[node as usize]);
        edges.iter_mut().for_each(|edge| edge.target = self.root(edge.target));
        self.sums.add(edges.iter().copied().filter(|edge| edge.target != node));
        self.sums.take(&mut edges);
        self.lists[node as usize] = edges;
    }

    fn link(&self, node: u32, edge: Edge) -> f32 {
        edge.weight / self.volumes[node as usize] + edge.weight / self.volumes[edge.target as usize]
    }

    /// The strongest edge of `node`, and the bits of its strength. Positive floats are ordered like their bits.
    fn strongest(&mut self, node: u32) -> Option<(u32, Edge)> {
        self.sum_edges(node);
        let strength = |edge: Edge| match self.linkage {
            Linkage::Share => self.link(node, edge),
            Linkage::Product => {
                edge.weight / self.volumes[node as usize] / self.volumes[edge.target as usize]
            }
        };
        let edges = self.lists[node as usize].iter().map(|&edge| (strength(edge).to_bits(), edge));
        edges.max_by_key(|&(strength, edge)| (strength, edge.target))
    }

    fn join(&mut self, kept: u32, edge: Edge) -> Join {
        let join = Join { kept, absorbed: edge.target, link: self.link(kept, edge) };
        let [kept, absorbed] = [kept, edge.target].map(|node| node as usize);
        self.parents[absorbed] = join.kept;
        self.volumes[kept] += self.volumes[absorbed];
        let more = std::mem::take(&mut self.lists[absorbed]);
        self.lists[kept].reserve_exact(more.len());
        self.lists[kept].extend(more);
        join
    }
}

/// The root of each node's group once `joins` are made.
pub fn groups(nodes: usize, joins: &[Join]) -> Vec<u32> {
    let mut roots: Vec<u32> = (0..nodes as u32).collect();
    for join in joins.iter().rev() {
        roots[join.absorbed as usize] = roots[join.kept as usize];
    }
    roots
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cut::quotient;
    use crate::math::Random;

    #[test]
    fn each_join_is_the_strongest_of_a_plain_search() {
        let mut random = Random::new(0, "test");
        let mut lists = vec![Vec::new(); 40];
        for (a, b) in (0..40).flat_map(|a| (a..40).map(move |b| (a, b))) {
            let weight = random.uniform() as f32 - 0.7;
            if weight > 0.0 && a % 2 == b % 2 {
                lists[a].push(Edge { target: b as u32, weight });
                lists[b].extend((a != b).then_some(Edge { target: a as u32, weight }));
            }
        }
        for linkage in [Linkage::Share, Linkage::Product] {
            let joins = agglomerate(lists.clone(), linkage);
            assert_eq!(joins.len(), 38);
            for (made, join) in joins.iter().enumerate() {
                let coarse = quotient(&lists, &groups(40, &joins[..made]), 40);
                let strength = |node: u32, other: u32, linkage| {
                    let edge =
                        coarse[node as usize].iter().find(|edge| edge.target == other && other != node);
                    let [a, b] = [node, other].map(|end| volume(&coarse[end as usize]));
                    edge.map_or(0.0, |edge| match linkage {
                        Linkage::Share => edge.weight / a + edge.weight / b,
                        Linkage::Product => edge.weight / a / b,
                    })
                };
                let best = (0..1600).map(|pair| strength(pair / 40, pair % 40, linkage)).fold(0.0, f32::max);
                assert!(strength(join.kept, join.absorbed, linkage) >= 0.9999 * best);
                assert!((join.link - strength(join.kept, join.absorbed, Linkage::Share)).abs() < 1e-5);
            }
        }
    }
}
