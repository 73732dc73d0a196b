//! Greedy agglomeration of a small graph. It needs no eigenvectors, so it scales to many pieces.

use std::collections::{BTreeMap, BinaryHeap};

use crate::graph::{Edge, volume};

/// Two groups joined, each given by its root node.
#[derive(Debug, Clone, Copy)]
pub struct Join {
    pub kept: u32,
    pub absorbed: u32,
    /// The weight between them over the volume of each, summed.
    pub link: f32,
}

/// Joins the most strongly linked pair, repeatedly, until each connected component is one group.
pub fn agglomerate(lists: &[Vec<Edge>]) -> Vec<Join> {
    let mut volumes: Vec<f32> = lists.iter().map(|edges| volume(edges)).collect();
    let mut adjacency: Vec<BTreeMap<u32, f32>> = (0u32..)
        .zip(lists)
        .map(|(node, edges)| {
            edges.iter().filter(|edge| edge.target != node).map(|edge| (edge.target, edge.weight)).collect()
        })
        .collect();
    // Positive floats are ordered like their bits.
    let strongest = |node: u32, adjacency: &[BTreeMap<u32, f32>], volumes: &[f32]| {
        let link =
            |other: u32, weight: f32| weight / volumes[node as usize] + weight / volumes[other as usize];
        adjacency[node as usize]
            .iter()
            .map(|(&other, &weight)| (link(other, weight).to_bits(), node, other))
            .max()
    };
    let mut heap: BinaryHeap<_> =
        (0..lists.len() as u32).filter_map(|node| strongest(node, &adjacency, &volumes)).collect();
    let mut joins = Vec::new();
    // Each group has one entry. A stale one is replaced when it reaches the top.
    while let Some(entry) = heap.pop() {
        let Some(current @ (link, kept, absorbed)) = strongest(entry.1, &adjacency, &volumes) else {
            continue;
        };
        if current.0 < entry.0 {
            heap.push(current);
            continue;
        }
        joins.push(Join { kept, absorbed, link: f32::from_bits(link) });
        volumes[kept as usize] += volumes[absorbed as usize];
        for (other, weight) in std::mem::take(&mut adjacency[absorbed as usize]) {
            adjacency[other as usize].remove(&absorbed);
            if other != kept {
                *adjacency[other as usize].entry(kept).or_default() += weight;
                *adjacency[kept as usize].entry(other).or_default() += weight;
            }
        }
        heap.extend(strongest(kept, &adjacency, &volumes));
    }
    joins
}

/// The root of each node's group once `joins` are made.
pub fn groups(nodes: usize, joins: &[Join]) -> Vec<u32> {
    let mut roots: Vec<u32> = (0..nodes as u32).collect();
    for join in joins.iter().rev() {
        roots[join.absorbed as usize] = roots[join.kept as usize];
    }
    roots
}
