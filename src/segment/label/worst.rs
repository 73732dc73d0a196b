//! The worst fitted rows of a pass, among which rare subspaces are sought.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Assignment;
use crate::graph::NONE;
use crate::math::Matrix;
use crate::subspace::MIN_SUBSPACE_ROWS;

/// The most rows kept, and the most cells.
pub const MAX_WORST_ROWS: usize = 4096;
const MAX_WORST_CELLS: usize = 1 << 21;

/// A residual is well past a threshold at this many times it, or this share of the way from it to one.
const UNEXPLAINED_RATIO: f32 = 1.5;
const UNEXPLAINED_GAP_SHARE: f32 = 0.25;

/// The rows of largest residual so far, prepared.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WorstRows {
    rows: Vec<WorstRow>,
    /// The bits of a residual that no kept row is below. Blocks skip rows below it.
    #[serde(skip)]
    bound: Arc<AtomicU32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorstRow {
    residual: f32,
    /// A hash of the cells. It breaks ties, so that the order of the rows does not matter.
    key: u64,
    component: u32,
    cells: Vec<f32>,
}

impl WorstRows {
    /// The most rows that are kept.
    pub fn capacity(features: usize) -> usize {
        (MAX_WORST_CELLS / features).clamp(2 * MIN_SUBSPACE_ROWS, MAX_WORST_ROWS)
    }

    /// The most bytes that it holds.
    pub fn bytes(features: usize) -> usize {
        2 * Self::capacity(features) * Self::row_bytes(features)
    }

    /// The bytes of one row that is picked.
    pub fn row_bytes(features: usize) -> usize {
        size_of::<f32>() * features + 2 * size_of::<WorstRow>()
    }

    /// A function that picks a block's rows for [`add`](Self::add), on any thread.
    pub fn picker(&self) -> impl Fn(&Matrix, &[Assignment]) -> Vec<WorstRow> + Sync + use<> {
        let bound = self.bound.clone();
        move |rows, assignments| {
            let bound = f32::from_bits(bound.load(Relaxed));
            let worse = assignments
                .iter()
                .zip(rows.iter_rows())
                .filter(|(row, _)| row.residual > 0.0 && row.residual >= bound && row.component != NONE);
            worse
                .map(|(row, cells)| WorstRow {
                    residual: row.residual,
                    key: xxh3_64(bytemuck::cast_slice(cells)),
                    component: row.component,
                    cells: cells.to_vec(),
                })
                .collect()
        }
    }

    /// Adds the next block's.
    pub fn add(&mut self, more: Vec<WorstRow>) {
        for kept in more {
            let capacity = Self::capacity(kept.cells.len());
            self.rows.push(kept);
            if self.rows.len() == 2 * capacity {
                self.trim();
                self.bound.store(self.rows[capacity - 1].residual.to_bits(), Relaxed);
            }
        }
    }

    /// Adds those of other rows.
    pub fn merge(&mut self, other: Self) {
        self.add(other.rows);
        self.trim();
    }

    fn trim(&mut self) {
        self.rows.sort_by(|a, b| b.residual.total_cmp(&a.residual).then(a.key.cmp(&b.key)));
        self.rows.truncate(self.rows.first().map_or(0, |kept| Self::capacity(kept.cells.len())));
    }

    /// Those that are well past their component's threshold, and so not merely noisy.
    pub fn unexplained(mut self, thresholds: &[f32], features: usize) -> Matrix {
        self.trim();
        let mut rows = Matrix::zeros(0, features);
        for WorstRow { residual, component, cells, .. } in &self.rows {
            let threshold = thresholds[*component as usize];
            if *residual
                > (UNEXPLAINED_RATIO * threshold).min(threshold + UNEXPLAINED_GAP_SHARE * (1.0 - threshold))
            {
                rows.push_row(cells);
            }
        }
        rows
    }
}
