//! The memory and the disk that reading a table takes, known before it starts.

use super::staged::{STAGING_BYTES, index_bytes, max_page_bytes};
use crate::runtime::{Case, Outlook, Plan, peak};
use crate::table::joined::Table;
use crate::{Result, Runtime};

impl Table {
    /// Fails unless the budget has room for the `work` on this table, and makes the table ready for it.
    pub(crate) fn admit(&self, work: Plan, runtime: &Runtime) -> Result<()> {
        let plan = |outlook: Outlook| self.plan(work, outlook);
        runtime.admit(&plan)?;
        // A page may be one long value. Where there is no room for that, a copy shows how long the values are.
        let planned = |case| plan(Outlook { runtime, budget: runtime.memory(), case });
        let unmeasured = self.value_bytes(&self.carried_columns(), |footprint| footprint.bytes > 0);
        let is_tight = unmeasured > 0
            && planned(Case::Generous).min(planned(Case::Usual) + unmeasured) > runtime.available();
        if self.stage_large_pages(is_tight, runtime)? { runtime.admit(&plan) } else { Ok(()) }
    }

    /// The least budget for the `work` on this table.
    pub(crate) fn budget_for(&self, work: Plan, case: Case, runtime: &Runtime) -> usize {
        runtime.budget_for(&|outlook| self.plan(work, outlook), case)
    }

    /// `work`, with what it takes to stage any column.
    fn plan(&self, work: Plan, outlook: Outlook) -> usize {
        let paged = Vec::from_iter((0..self.columns.len()).filter(|&column| self.footprint(&[column]) > 0));
        let copying = paged.iter().map(|&column| self.copy_bytes(column) + STAGING_BYTES).max();
        let cells = self.rows() * if self.features.is_vector() { self.features.len() } else { paged.len() };
        let index = copying.map_or(0, |_| index_bytes(paged.len(), self.files.len(), cells));
        let sources = || self.files.iter().map(|file| &file.source);
        let opening = sources().map(|source| source.opening_bytes(outlook.budget)).max();
        let further: usize = sources().map(|source| source.further_index_bytes(outlook.budget)).sum();
        index + further + peak([work(outlook), copying.unwrap_or(0), opening.unwrap_or(0)])
    }

    /// Those of `columns` whose pages a plan counts. Large ones are staged before all else.
    pub(super) fn read_in_place(&self, columns: &[usize], outlook: Outlook) -> Vec<usize> {
        let stays = |&column: &usize| {
            outlook.case == Case::Generous || self.footprint(&[column]) <= max_page_bytes(outlook.budget)
        };
        columns.iter().copied().filter(stays).collect()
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
