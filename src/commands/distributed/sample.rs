//! A uniform sample of distinct rows that does not depend on their order or their partitions: those
//! whose cells have the smallest hashes. Memory is the sample and one block.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Result;
use crate::math::Matrix;
use crate::runtime::Stage;
use crate::table::{Table, View, no_rows};

/// A sample of 2,048 rows gives the density of keys to about 2%, so this much over fills a larger one.
const DENSITY_MARGIN: f64 = 1.1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RowSample {
    seed: u64,
    capacity: usize,
    /// No row of a greater key is taken.
    limit: u64,
    /// In the input's units, by key.
    rows: BTreeMap<u64, Vec<f64>>,
    /// Each feature's least and greatest value among all rows that were offered.
    ranges: Vec<[f64; 2]>,
}

impl RowSample {
    pub fn new(capacity: usize, seed: u64) -> Self {
        Self { seed, capacity, limit: u64::MAX, ..Self::default() }
    }

    /// An empty sample from the same table. It knows how small a key must be, so that all partitions
    /// together send about `capacity` rows, and not each of them that many.
    pub fn larger(&self, capacity: usize) -> Self {
        let limit = self.limit as f64 * (DENSITY_MARGIN * capacity as f64 / self.capacity as f64).max(1.0);
        Self { limit: self.limit.max(limit as u64), ..Self::new(capacity, self.seed) }
    }

    /// The most bytes that a sample holds.
    pub fn bytes(capacity: usize, features: usize) -> usize {
        capacity.saturating_mul(8 * features + 64)
    }

    /// Offers these `rows` of `table`, which rise.
    pub fn offer(&mut self, table: &Table, rows: &[usize], stage: &Stage) -> Result<()> {
        for block in rows.chunks(table.block_rows()) {
            for row in table.read::<f64>(stage, block, View::default())?.iter_rows() {
                self.widen(row.iter().map(|&cell| [cell; 2]));
                self.insert(xxh3_64_with_seed(bytemuck::cast_slice(row), self.seed), || row.to_vec());
            }
        }
        Ok(())
    }

    pub fn merge(&mut self, other: Self) {
        self.widen(other.ranges.into_iter());
        other.rows.into_iter().for_each(|(key, row)| self.insert(key, || row));
    }

    fn widen(&mut self, ranges: impl ExactSizeIterator<Item = [f64; 2]>) {
        self.ranges.resize(self.ranges.len().max(ranges.len()), [f64::INFINITY, f64::NEG_INFINITY]);
        for (own, [low, high]) in self.ranges.iter_mut().zip(ranges) {
            *own = [own[0].min(low), own[1].max(high)];
        }
    }

    /// For each feature, whether it has several values among the offered rows.
    pub fn varying(&self) -> Vec<bool> {
        self.ranges.iter().map(|[low, high]| low < high).collect()
    }

    fn insert(&mut self, key: u64, row: impl FnOnce() -> Vec<f64>) {
        if key > self.limit {
            return;
        }
        self.rows.entry(key).or_insert_with(row);
        if self.rows.len() > self.capacity {
            self.rows.pop_last();
        }
        if self.rows.len() == self.capacity {
            self.limit = self.rows.last_key_value().map_or(0, |(&key, _)| key);
        }
    }

    /// The distinct rows that each of its own stands for. Keys are spread evenly.
    pub fn weight(&self) -> f64 {
        u64::MAX as f64 / self.limit as f64
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether it holds every distinct row that was offered.
    pub fn is_whole(&self) -> bool {
        self.limit == u64::MAX
    }

    /// The rows with their keys, which rise.
    pub fn into_rows(self) -> impl Iterator<Item = (u64, Vec<f64>)> {
        self.rows.into_iter()
    }

    /// The rows, by rising key; an error if there are none.
    pub fn into_matrix(self) -> Result<Matrix<f64>> {
        let rows = self.len();
        let features = self.rows.values().next().ok_or_else(no_rows)?.len();
        let mut cells = Vec::with_capacity(rows * features);
        self.rows.into_values().for_each(|row| cells.extend(row));
        Ok(Matrix::from_vec(rows, features, cells))
    }
}
