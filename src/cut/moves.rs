//! The Louvain method's local moves, on a small graph.

use super::group_sums::GroupSums;
use crate::graph::{Edge, volume};
use crate::math::vector::argmax;

/// The most sweeps at one resolution. Later ones move few nodes.
const MAX_SWEEPS: usize = 4;

/// Whether the last node of a group may leave it.
#[derive(Clone, Copy, PartialEq)]
pub enum LastNode {
    MayLeave,
    Stays,
}

/// Nodes in groups, between which they move.
pub struct Moves<'a> {
    lists: &'a [Vec<Edge>],
    degrees: Vec<f64>,
    /// Below the count of nodes. Between calls, groups may be joined or renumbered, but not split.
    pub labels: Vec<u32>,
    /// A lower bound on each node's weight to its own group, less that to all others. Joining groups cannot lower
    /// that, so the edges of a node that is well inside its group are not read again.
    leads: Vec<f64>,
}

pub fn volumes(lists: &[Vec<Edge>]) -> Vec<f64> {
    lists.iter().map(|edges| volume(edges).into()).collect()
}

impl<'a> Moves<'a> {
    pub fn new(lists: &'a [Vec<Edge>], labels: Vec<u32>) -> Self {
        Self { lists, degrees: volumes(lists), labels, leads: vec![f64::NEG_INFINITY; lists.len()] }
    }

    /// Moves each node in turn to the group that raises the modularity most, until a whole round moves none.
    pub fn settle(&mut self, resolution: f64, last_node: LastNode) {
        let Self { lists, degrees, labels, leads } = self;
        let price = resolution / degrees.iter().sum::<f64>();
        let mut volumes = vec![0.0; lists.len()];
        let mut sizes = vec![0; lists.len()];
        for (&label, degree) in labels.iter().zip(&*degrees) {
            volumes[label as usize] += degree;
            sizes[label as usize] += 1;
        }
        let mut sums = GroupSums::new(lists.len());
        let mut adjacent = Vec::new();
        let mut last_move = 0;
        for step in 0..MAX_SWEEPS * lists.len() {
            if step > last_move + lists.len() {
                return;
            }
            let node = step % lists.len();
            let own = labels[node];
            let degree = degrees[node];
            let is_held = || leads[node] >= price * degree * (volumes[own as usize] - degree);
            let is_last = || last_node == LastNode::Stays && sizes[own as usize] == 1;
            if is_held() || is_last() {
                continue;
            }
            let outward = lists[node].iter().filter(|edge| edge.target as usize != node);
            // Its own group comes first, and so wins a tie.
            sums.add(std::iter::once(Edge { target: own, weight: 0.0 }));
            sums.add(outward.map(|edge| Edge { target: labels[edge.target as usize], ..*edge }));
            sums.take(&mut adjacent);
            volumes[own as usize] -= degree;
            let gain = |edge: &Edge| f64::from(edge.weight) - price * degree * volumes[edge.target as usize];
            let Edge { target: to, weight } = adjacent[argmax(adjacent.iter().map(gain))];
            volumes[to as usize] += degree;
            if to != own {
                sizes[own as usize] -= 1;
                sizes[to as usize] += 1;
                labels[node] = to;
                last_move = step;
                for &Edge { target, weight } in &lists[node] {
                    leads[target as usize] -=
                        f64::from(labels[target as usize] == own) * 2.0 * f64::from(weight);
                }
            }
            leads[node] = f64::from(2.0 * weight - volume(&adjacent));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::graph_of;
    use crate::math::Random;
    use crate::store::Scratch;

    #[test]
    fn leads_stay_lower_bounds_and_change_no_move() {
        let mut random = Random::new(0, "test");
        let edge = |i: u32| (i % 300, (i + 1 + random.below(12) as u32) % 300, 0.1 + random.uniform() as f32);
        let edges = Vec::from_iter((0..2400).map(edge));
        let lists = graph_of(300, &edges, &Scratch::temporary(None).unwrap()).load(usize::MAX).unwrap();
        let mut kept = Moves::new(&lists, (0..300).collect());
        for resolution in [40.0, 20.0, 5.0, 1.0] {
            let mut fresh = Moves::new(&lists, kept.labels.clone());
            [&mut kept, &mut fresh]
                .into_iter()
                .for_each(|moves| moves.settle(resolution, LastNode::MayLeave));
            assert_eq!(kept.labels, fresh.labels);
            for ((edges, &own), &lead) in lists.iter().zip(&kept.labels).zip(&kept.leads) {
                let signed = |edge: &Edge| {
                    if kept.labels[edge.target as usize] == own { edge.weight } else { -edge.weight }
                };
                assert!(lead <= f64::from(edges.iter().map(signed).sum::<f32>()) + 1e-4);
            }
            kept.labels.iter_mut().for_each(|label| *label -= *label % 8);
        }
        assert!(kept.leads.iter().any(|&lead| lead > 0.0));
    }
}
