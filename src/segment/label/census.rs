//! Counts over every assigned row, in memory that does not grow with the rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::histogram::MIN_THRESHOLD;
use super::repeats::Repeats;
use super::{Assignment, Classifier, Histogram};
use crate::segment::prepare::Geometry;

/// Typical rows kept for each leaf, and given for each group.
const TYPICAL_ROWS: usize = 5;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Census {
    pub geometry: Geometry,
    pub rank: usize,
    /// The residuals of each component.
    pub components: Vec<Histogram>,
    /// The distances to the span of the basis.
    pub outside: Histogram,
    pub repeats: Repeats,
    leaves: Vec<LeafCensus>,
    pub rows: usize,
    pub unassigned: usize,
    pub missing_cells: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct LeafCensus {
    rows: u64,
    /// The complete rows of least residual, each after that residual, least first.
    typical: Vec<(f32, usize)>,
}

impl Census {
    pub fn new(classifier: &Classifier) -> Self {
        Self {
            geometry: classifier.preparation.geometry,
            rank: classifier.basis.rows(),
            components: vec![Histogram::default(); classifier.components.len()],
            outside: Histogram::default(),
            repeats: Repeats::default(),
            leaves: vec![LeafCensus::default(); classifier.tree.paths.len()],
            rows: 0,
            unassigned: 0,
            missing_cells: 0,
        }
    }

    /// The bins of `rows`, for [`add`](Self::add). This is the costly half, and may run in parallel.
    pub fn bins(rows: &[Assignment]) -> Vec<[u16; 2]> {
        rows.iter().map(|row| [row.residual, row.outside].map(Histogram::bin)).collect()
    }

    /// Counts the next rows.
    pub fn add(&mut self, rows: &[Assignment], bins: &[[u16; 2]]) {
        for (number, (row, &[bin, outside])) in (self.rows..).zip(rows.iter().zip(bins)) {
            self.missing_cells += u64::from(row.missing);
            let Some(residuals) = self.components.get_mut(row.component as usize) else {
                self.unassigned += 1;
                continue;
            };
            residuals.0[usize::from(bin)] += 1;
            self.repeats.add(row.fingerprint);
            self.outside.0[usize::from(outside)] += 1;
            let LeafCensus { rows, typical } = &mut self.leaves[row.leaf as usize];
            *rows += 1;
            // Filled cells lower a row's residual, so any complete row is more typical.
            let key = row.residual + row.missing as f32;
            // Past rounding, only a copy of a row has the very same residual.
            let is_copy = |other: &(f32, usize)| other.0 == key && row.residual > MIN_THRESHOLD;
            if typical.get(TYPICAL_ROWS - 1).is_none_or(|last| key < last.0) && !typical.iter().any(is_copy) {
                typical.insert(typical.partition_point(|other| other.0 <= key), (key, number));
                typical.truncate(TYPICAL_ROWS);
            }
        }
        self.rows += rows.len();
    }

    /// For rows that have no numbers.
    pub fn forget_typical_rows(&mut self) {
        self.leaves.iter_mut().for_each(|leaf| leaf.typical.clear());
    }

    /// Adds the counts of other rows, but not their typical ones, whose numbers are unknown.
    pub fn merge(&mut self, other: &Self) {
        self.components.iter_mut().zip(&other.components).for_each(|(own, more)| own.add(more));
        self.repeats.merge(&other.repeats);
        self.outside.add(&other.outside);
        self.leaves.iter_mut().zip(&other.leaves).for_each(|(own, more)| own.rows += more.rows);
        self.rows += other.rows;
        self.unassigned += other.unassigned;
        self.missing_cells += other.missing_cells;
    }

    /// The residuals of these components together.
    pub fn residuals_of(&self, components: impl Iterator<Item = usize>) -> Histogram {
        let mut all = Histogram::default();
        components.for_each(|component| all.add(&self.components[component]));
        all
    }

    /// The residuals of every assigned row.
    pub fn residuals(&self) -> Histogram {
        self.residuals_of(0..self.components.len())
    }

    /// The count of rows in each cluster, given the cluster of each component.
    pub fn sizes(&self, clusters: &[i32]) -> BTreeMap<i32, u64> {
        let mut sizes = BTreeMap::new();
        for (&cluster, component) in clusters.iter().zip(&self.components) {
            *sizes.entry(cluster).or_default() += component.count();
        }
        sizes
    }

    /// The count of rows in each leaf.
    pub fn leaf_sizes(&self) -> Vec<u64> {
        self.leaves.iter().map(|leaf| leaf.rows).collect()
    }

    /// The typical rows of a group: the best fitted of its `leaves`, each of which has a say by its size.
    pub fn typical_rows(&self, leaves: &[usize]) -> Vec<usize> {
        let mut claims = Vec::new();
        for LeafCensus { rows, typical } in leaves.iter().map(|&leaf| &self.leaves[leaf]) {
            claims
                .extend((1..).zip(typical).map(|(place, &(_, row))| (*rows as f64 / f64::from(place), row)));
        }
        claims.sort_by(|a, b| b.0.total_cmp(&a.0));
        claims.into_iter().take(TYPICAL_ROWS).map(|(_, row)| row).collect()
    }
}
