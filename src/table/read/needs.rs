//! The memory and the disk that reading a table takes, known before it starts.

use super::staged::{STAGING_BYTES, index_bytes};
use crate::Runtime;
use crate::runtime::{Reservation, lock};
use crate::table::joined::{Table, TableFile};

impl Table {
    /// The least memory budget for a run that reserves `working` bytes beside the table's own.
    pub(crate) fn least_budget(&self, working: usize) -> usize {
        let kept: usize = lock(&self.memory).iter().map(Reservation::bytes).sum();
        let page_bytes = |file: &TableFile| {
            (0..file.source.fields().len()).map(|place| file.source.footprint(place).bytes).max()
        };
        let pages = self.files.iter().filter_map(page_bytes).max().unwrap_or(0);
        let index = index_bytes(self.feature_columns.len(), self.files.len());
        Reservation::budget_for(kept + index + working.max(pages + STAGING_BYTES))
    }

    /// About the most scratch space that the table takes under the budget of `runtime`.
    pub(crate) fn scratch_bytes(&self, runtime: &Runtime) -> u64 {
        let columns = self.present_features();
        // A scan stages the columns unless two workers' pages fit in what its caller leaves free.
        let in_place = columns.len() == 1 || 4 * self.footprint(&columns) < runtime.available();
        let cell_bytes = if self.double { size_of::<f64>() } else { size_of::<f32>() };
        self.staged_bytes() + if in_place { 0 } else { (self.rows() * columns.len() * cell_bytes) as u64 }
    }
}
