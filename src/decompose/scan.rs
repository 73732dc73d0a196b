//! A whole table through a model, in one pass.

use super::clean::{Cleaner, MARGIN_ROWS};
use super::sample::MAX_ORDERED_FEATURES;
use super::split::FeatureTally;
use super::{DecomposeModel, Order, Parts, Split};
use crate::Result;
use crate::math::Real;
use crate::runtime::{Outlook, Stage};
use crate::table::{Scan, Table, View, Window};

/// How a table is cleaned.
#[derive(Debug, Clone, Copy)]
pub struct Pass {
    pub parts: Parts,
    pub order: Order,
}

/// The size of a cell in a table's results, which keep its precision.
pub fn cell_bytes(table: &Table) -> usize {
    if table.is_double() { size_of::<f64>() } else { size_of::<f32>() }
}

/// The bytes of a block's [`Split`] at worst, when every cell is wrong.
fn split_bytes(table: &Table, rank: usize) -> usize {
    let features = table.features().len();
    let row = features * (16 + 4 * cell_bytes(table)) + 16 + size_of::<f32>() * rank;
    table.window_block_rows().min(table.rows()) * row + FeatureTally::BYTES * features
}

/// The rows on each side of a block. The blocks of a very wide table are too short for the usual ones.
fn margin(table: &Table) -> usize {
    MARGIN_ROWS.min(table.window_block_rows() / 4)
}

fn window_rows(table: &Table) -> usize {
    table.rows().min(table.window_block_rows() + 2 * margin(table))
}

/// The most that a pass over `table` holds with one worker.
pub fn scan_bytes(table: &Table, rank: usize, outlook: Outlook) -> usize {
    let cleaner = |rows| Cleaner::bytes(rank, table.features().len(), rows);
    let together = if table.features().len() <= MAX_ORDERED_FEATURES { window_rows(table) } else { 1 };
    let state_bytes = cleaner(together) + table.window_bytes(margin(table));
    cleaner(1) + table.scan_bytes(state_bytes, split_bytes(table, rank), outlook)
}

impl DecomposeModel {
    /// Cleans every row of `table`. `work` sees each block and its split in parallel, and `consume` gets its
    /// results in order.
    pub(crate) fn scan<T: Real, R: Send>(
        &self,
        table: &Table,
        Pass { parts, order }: Pass,
        stage: &Stage,
        work: impl Fn(Split<T>, &Window, &Cleaner) -> Result<R> + Sync,
        consume: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        self.features.require_in(table)?;
        let bytes = |rows| Cleaner::bytes(self.rank(), self.features.len(), rows);
        let _memory = stage.runtime().reserve(bytes(1), "the model")?;
        let cleaner = Cleaner::new(self, order);
        let scan = Scan {
            stage,
            view: View { codes: &self.codes, ..View::default() },
            state_bytes: bytes(if cleaner.is_in_order() { window_rows(table) } else { 1 }),
            result_bytes: split_bytes(table, self.rank()),
        };
        let split = |state: &mut _, window: Window| {
            work(cleaner.split(state, window.values, window.block.clone(), parts), &window, &cleaner)
        };
        let margin = if order == Order::Kept { margin(table) } else { 0 };
        table.scan_windows(scan, margin, || cleaner.state(), split, consume)
    }
}
