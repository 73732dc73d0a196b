//! Greedy agglomeration of a small graph. It needs no eigenvectors, so it scales to many pieces.

use std::collections::{BTreeMap, BinaryHeap};

use crate::graph::Edge;

/// Two groups joined, each named by one of its nodes.
#[derive(Debug, Clone, Copy)]
pub struct Join {
    pub kept: u32,
    pub absorbed: u32,
    /// The weight between them over the volume of each, summed.
    pub link: f32,
}

/// Joins the most strongly linked pair, again and again, until only the components remain.
pub fn agglomerate(lists: &[Vec<Edge>]) -> Vec<Join> {
    let mut volumes: Vec<f32> =
        lists.iter().map(|edges| edges.iter().map(|edge| edge.weight).sum()).collect();
    let mut ties: Vec<BTreeMap<u32, f32>> = (0u32..)
        .zip(lists)
        .map(|(node, edges)| {
            edges.iter().filter(|edge| edge.target != node).map(|edge| (edge.target, edge.weight)).collect()
        })
        .collect();
    // Positive floats are ordered like their bits.
    let strongest = |node: u32, ties: &[BTreeMap<u32, f32>], volumes: &[f32]| {
        let link =
            |other: u32, weight: f32| weight / volumes[node as usize] + weight / volumes[other as usize];
        ties[node as usize].iter().map(|(&other, &weight)| (link(other, weight).to_bits(), node, other)).max()
    };
    let mut heap: BinaryHeap<_> =
        (0..lists.len() as u32).filter_map(|node| strongest(node, &ties, &volumes)).collect();
    let mut joins = Vec::new();
    // Each group has one entry. A stale one is replaced when it reaches the top.
    while let Some(entry) = heap.pop() {
        let Some(current @ (link, kept, absorbed)) = strongest(entry.1, &ties, &volumes) else { continue };
        if current.0 < entry.0 {
            heap.push(current);
            continue;
        }
        joins.push(Join { kept, absorbed, link: f32::from_bits(link) });
        volumes[kept as usize] += volumes[absorbed as usize];
        for (other, weight) in std::mem::take(&mut ties[absorbed as usize]) {
            ties[other as usize].remove(&absorbed);
            if other != kept {
                *ties[other as usize].entry(kept).or_default() += weight;
                *ties[kept as usize].entry(other).or_default() += weight;
            }
        }
        heap.extend(strongest(kept, &ties, &volumes));
    }
    joins
}

/// The node that names each node's group once `joins` are made.
pub fn groups(nodes: usize, joins: &[Join]) -> Vec<u32> {
    let mut names: Vec<u32> = (0..nodes as u32).collect();
    for join in joins.iter().rev() {
        names[join.absorbed as usize] = names[join.kept as usize];
    }
    names
}
