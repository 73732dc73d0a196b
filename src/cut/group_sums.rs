//! Sums of edge weights by group, where the groups are few enough for each to have a place.

use crate::graph::Edge;

/// Unlike an [`EdgeAccumulator`](crate::graph::EdgeAccumulator), it needs no hash, and does not grow with the edges.
pub struct GroupSums {
    sums: Vec<f32>,
    is_touched: Vec<bool>,
    /// The first `length` are the groups that have a sum, in order of first appearance.
    touched: Vec<u32>,
    length: usize,
}

impl GroupSums {
    pub fn new(groups: usize) -> Self {
        Self {
            sums: vec![0.0; groups],
            is_touched: vec![false; groups],
            touched: vec![0; groups + 1],
            length: 0,
        }
    }

    /// Adds `edges` that lead to groups.
    #[inline(always)]
    pub fn add(&mut self, edges: impl Iterator<Item = Edge>) {
        let mut length = self.length;
        for Edge { target, weight } in edges {
            // Whether a group is new cannot be predicted, so it is entered either way, without a branch.
            self.touched[length] = target;
            length += usize::from(!std::mem::replace(&mut self.is_touched[target as usize], true));
            self.sums[target as usize] += weight;
        }
        self.length = length;
    }

    /// Replaces `edges` with one to each group, and starts anew.
    #[inline(always)]
    pub fn take(&mut self, edges: &mut Vec<Edge>) {
        edges.clear();
        edges.extend(self.touched[..std::mem::take(&mut self.length)].iter().map(|&target| {
            self.is_touched[target as usize] = false;
            Edge { target, weight: std::mem::take(&mut self.sums[target as usize]) }
        }));
    }
}
