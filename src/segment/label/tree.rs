//! Nested levels of groups, of which the clusters are one.
//!
//! A row's cluster decides its groups at the coarser levels. Its groups at the finer ones are those of the
//! cluster's nearest leaf, so a row is compared only with the leaves of one cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::math::Matrix;

pub const MAX_LEVELS: usize = 8;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    /// The level of the clusters, from 0 for the coarsest.
    pub level: usize,
    /// For each leaf, its group at each level.
    pub paths: Vec<Vec<i32>>,
    /// The direction of each leaf, in the coordinates of the basis; none if the clusters are the finest level.
    pub centres: Matrix,
}

impl Tree {
    /// One level, with a leaf for each of `clusters`, which may repeat.
    pub fn flat(clusters: &[i32]) -> Self {
        let paths = BTreeSet::from_iter(clusters).into_iter().map(|&cluster| vec![cluster]).collect();
        Self { level: 0, paths, centres: Matrix::default() }
    }

    pub fn levels(&self) -> usize {
        self.paths[0].len()
    }

    /// The leaves of each group at `level`, by its number.
    pub fn groups(&self, level: usize) -> BTreeMap<i32, Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.paths
            .iter()
            .enumerate()
            .for_each(|(leaf, path)| groups.entry(path[level]).or_default().push(leaf));
        groups
    }

    /// The count of groups at each level.
    pub fn counts(&self) -> Vec<usize> {
        (0..self.levels()).map(|level| self.groups(level).len()).collect()
    }

    /// Gives each leaf without rows the path of its cluster's largest, so that every group has some. `sizes` are
    /// the leaves'.
    pub fn absorb_empty_leaves(&mut self, sizes: &[u64]) {
        for leaves in self.groups(self.level).into_values() {
            let largest = leaves.iter().copied().max_by_key(|&leaf| sizes[leaf]).unwrap_or(0);
            for leaf in leaves.into_iter().filter(|&leaf| sizes[leaf] == 0) {
                self.paths[leaf] = self.paths[largest].clone();
            }
        }
    }

    /// Numbers the groups of every level but the clusters' from 0, largest first.
    pub fn number_by_size(&mut self, sizes: &[u64]) {
        let own = self.level;
        for level in (0..self.levels()).filter(|&level| level != own) {
            let mut groups = Vec::from_iter(self.groups(level).into_values());
            groups.sort_by_cached_key(|leaves| {
                std::cmp::Reverse(leaves.iter().map(|&leaf| sizes[leaf]).sum::<u64>())
            });
            for (number, leaves) in (0..).zip(groups) {
                leaves.into_iter().for_each(|leaf| self.paths[leaf][level] = number);
            }
        }
    }

    /// Whether it suits a model of that rank, with these clusters.
    pub fn fits(&self, rank: usize, clusters: &[i32]) -> bool {
        let has_levels = |path: &Vec<i32>| path.len() == self.levels() && self.level < path.len();
        let has_centres = self.centres.rows() == 0
            || (self.centres.rows(), self.centres.cols()) == (self.paths.len(), rank);
        self.paths.iter().all(has_levels)
            && has_centres
            && self.groups(self.level).keys().eq(BTreeSet::from_iter(clusters))
    }
}
