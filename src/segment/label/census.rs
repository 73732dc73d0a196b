//! Counts over every assigned row, in memory that does not grow with the rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Assignment, Histogram};

/// Typical rows kept for each component.
pub const TYPICAL_ROWS: usize = 5;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Census {
    pub components: Vec<ComponentCensus>,
    pub rows: usize,
    pub unassigned: usize,
    pub missing_cells: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ComponentCensus {
    pub residuals: Histogram,
    /// The complete rows of least residual, each after that residual, least first.
    pub typical: Vec<(f32, usize)>,
}

impl Census {
    pub fn new(components: usize) -> Self {
        Self {
            components: vec![ComponentCensus::default(); components],
            rows: 0,
            unassigned: 0,
            missing_cells: 0,
        }
    }

    /// The bins of `rows`, for [`add`](Self::add). This is the costly half, and may run in parallel.
    pub fn bins(rows: &[Assignment]) -> Vec<u16> {
        rows.iter().map(|row| Histogram::bin(row.residual)).collect()
    }

    /// Counts the next rows.
    pub fn add(&mut self, rows: &[Assignment], bins: &[u16]) {
        for (number, (row, &bin)) in (self.rows..).zip(rows.iter().zip(bins)) {
            self.missing_cells += u64::from(row.missing);
            let Some(ComponentCensus { residuals, typical }) =
                self.components.get_mut(row.component as usize)
            else {
                self.unassigned += 1;
                continue;
            };
            residuals.0[usize::from(bin)] += 1;
            // Filled cells lower a row's residual, so any complete row is more typical.
            let key = row.residual + row.missing as f32;
            if typical.get(TYPICAL_ROWS - 1).is_none_or(|last| key < last.0) {
                typical.insert(typical.partition_point(|other| other.0 <= key), (key, number));
                typical.truncate(TYPICAL_ROWS);
            }
        }
        self.rows += rows.len();
    }

    /// Adds the counts of other rows, but not their typical ones, whose numbers are unknown.
    pub fn merge(&mut self, other: &Self) {
        self.components
            .iter_mut()
            .zip(&other.components)
            .for_each(|(own, more)| own.residuals.add(&more.residuals));
        self.rows += other.rows;
        self.unassigned += other.unassigned;
        self.missing_cells += other.missing_cells;
    }

    /// The residuals of these components together.
    pub fn residuals_of(&self, components: impl Iterator<Item = usize>) -> Histogram {
        let mut all = Histogram::default();
        components.for_each(|component| all.add(&self.components[component].residuals));
        all
    }

    /// The residuals of every assigned row.
    pub fn residuals(&self) -> Histogram {
        self.residuals_of(0..self.components.len())
    }

    /// For each component, the residual above which a row is an outlier.
    pub fn thresholds(&self) -> Vec<f32> {
        let all = self.residuals();
        self.components.iter().map(|component| component.residuals.threshold(&all)).collect()
    }

    /// The count of rows in each cluster, given the cluster of each component.
    pub fn sizes(&self, clusters: &[i32]) -> BTreeMap<i32, u64> {
        let mut sizes = BTreeMap::new();
        for (&cluster, component) in clusters.iter().zip(&self.components) {
            *sizes.entry(cluster).or_default() += component.residuals.count();
        }
        sizes
    }
}
