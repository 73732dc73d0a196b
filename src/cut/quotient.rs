//! The graph of the groups of a small graph's nodes.

use super::group_sums::GroupSums;
use crate::graph::{Edge, NONE, members, renumber, volume};

/// Amending a quotient costs less than making it anew while under one edge in this many is of a node that moved.
const EDGES_PER_AMENDMENT: usize = 16;

/// The weight from each of `count` groups to each that it touches, itself included. Nodes with other labels
/// are left out.
pub fn quotient(lists: &[Vec<Edge>], labels: &[u32], count: usize) -> Vec<Vec<Edge>> {
    // Those that are left out are one more group.
    let group = |edge: &Edge| Edge { target: labels[edge.target as usize].min(count as u32), ..*edge };
    let mut sums = GroupSums::new(count + 1);
    let edges_of = |members: Vec<usize>| {
        members.into_iter().for_each(|node| sums.add(lists[node].iter().map(group)));
        let mut edges = Vec::new();
        sums.take(&mut edges);
        // An amendment may have cancelled an edge.
        edges.retain(|edge| edge.weight > 0.0 && (edge.target as usize) < count);
        edges
    };
    members(labels.iter().copied(), count).into_iter().map(edges_of).collect()
}

/// The share of all weight that runs between nodes of different `labels`.
pub fn crossing(lists: &[Vec<Edge>], labels: &[u32]) -> f64 {
    let mut between = 0.0;
    let mut total = 0.0;
    for (edges, &own) in lists.iter().zip(labels) {
        let leaving = |edge: &Edge| f32::from(labels[edge.target as usize] != own) * edge.weight;
        between += f64::from(edges.iter().map(leaving).sum::<f32>());
        total += f64::from(volume(edges));
    }
    between / total.max(f64::MIN_POSITIVE)
}

/// How a quotient's groups were joined, before single nodes moved.
pub struct Regrouping {
    pub coarse: Vec<Vec<Edge>>,
    /// The new group of each old one, and of each node.
    pub joined: Vec<u32>,
    pub before: Vec<u32>,
}

/// Numbers the nodes' `labels` from 0, and returns their [`quotient`].
pub fn regroup(
    lists: &[Vec<Edge>],
    Regrouping { coarse, joined, before }: Regrouping,
    labels: &mut [u32],
) -> Vec<Vec<Edge>> {
    let after = labels.to_vec();
    let count = renumber(labels);
    let moved = Vec::from_iter((0..lists.len()).filter(|&node| before[node] != after[node]));
    let amended: usize = moved.iter().map(|&node| lists[node].len()).chain(coarse.iter().map(Vec::len)).sum();
    if EDGES_PER_AMENDMENT * amended > lists.iter().map(Vec::len).sum() {
        drop(coarse);
        return quotient(lists, labels, count);
    }
    let mut coarse = quotient(&coarse, &joined, coarse.len());
    for node in moved {
        for &Edge { target, weight } in &lists[node] {
            let other = target as usize;
            for (groups, weight) in [(&before, -weight), (&after, weight)] {
                coarse[groups[node] as usize].push(Edge { target: groups[other], weight });
                // A node that moved too amends its own side.
                if before[other] == after[other] {
                    coarse[groups[other] as usize].push(Edge { target: groups[node], weight });
                }
            }
        }
    }
    let mut numbers = vec![NONE; coarse.len()];
    after.iter().zip(labels).for_each(|(&group, &mut number)| numbers[group as usize] = number);
    quotient(&coarse, &numbers, count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{composed, graph_of};
    use crate::math::{Matrix, Random};
    use crate::store::Scratch;

    fn dense(lists: &[Vec<Edge>], labels: &[u32], count: usize) -> Matrix {
        let mut sums = Matrix::zeros(count, count);
        for (edges, &group) in lists.iter().zip(labels) {
            edges.iter().for_each(|edge| {
                sums[(group as usize, labels[edge.target as usize] as usize)] += edge.weight
            });
        }
        sums
    }

    #[test]
    fn an_amended_quotient_matches_a_dense_sum() {
        let mut random = Random::new(0, "test");
        let mut end = || random.below(400) as u32;
        let edges = Vec::from_iter((0..6000).map(|i| (end(), end(), 0.1 + (i % 7) as f32)));
        let lists = graph_of(400, &edges, &Scratch::temporary(None).unwrap()).load(usize::MAX).unwrap();
        // The last group is one node, which leaves it.
        let old = Vec::from_iter((0..400).map(|node| if node == 0 { 8 } else { node % 8 }));
        let joined = vec![1, 1, 2, 3, 3, 5, 0, 7, 8];
        for moves in [0, 12, 300] {
            let before = composed(&old, &joined);
            let mut labels = before.clone();
            labels[..moves].fill(3);
            let regrouping = Regrouping { coarse: quotient(&lists, &old, 9), joined: joined.clone(), before };
            let coarse = regroup(&lists, regrouping, &mut labels);
            let found = dense(&coarse, &Vec::from_iter(0..coarse.len() as u32), coarse.len());
            let exact = dense(&lists, &labels, crate::graph::label_count(&labels));
            assert_eq!(found.rows(), exact.rows());
            assert!(found.values().iter().zip(exact.values()).all(|(a, b)| (a - b).abs() <= 1e-4 * b));
        }
    }
}
