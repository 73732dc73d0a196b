//! The rows of a text file in batches: split on one thread at a time, and parsed on all.

use std::collections::BTreeMap;
use std::sync::Mutex;

use csv::StringRecord;

use super::heading::Heading;
use super::records::Records;
use crate::runtime::{MIB, Tasks, lock};
use crate::table::limits;
use crate::{InputError, Result, Runtime};

/// Bytes that a cell takes beside its text: its place, its value, and the value's staged copy.
const CELL_BYTES: usize = 24;

/// Bytes of a batch: enough that taking turns at the file costs little. More if that is
/// fewer than [`MIN_BATCH_ROWS`].
const BATCH_BYTES: usize = 4 * MIB;

/// Rows from which the index and the reads of a staged batch cost little beside its values.
const MIN_BATCH_ROWS: usize = 2048;

/// A batch takes at most this fraction of the budget, which leaves room for several workers.
const BATCH_BUDGET_DIVISOR: usize = 12;

/// What a worker holds, in batches.
pub(super) const WORKER_BATCHES: usize = 2;

/// About the bytes of batches for each byte of a file, to guess how many batches it has.
const BATCH_EXPANSION: usize = 8;

/// What a spreadsheet's last line is called when it is no data point.
const TOTALS: [&str; 5] = ["total", "totals", "grand total", "sum", "subtotal"];

/// Consecutive rows, each with a cell for every column.
#[derive(Default)]
pub(super) struct TextBatch {
    pub first_row: usize,
    /// The line of each row.
    pub lines: Vec<u64>,
    /// Row after row.
    pub cells: StringRecord,
    pub width: usize,
}

impl TextBatch {
    fn bytes(&self) -> usize {
        2 * self.cells.as_slice().len() + CELL_BYTES * self.cells.len()
    }
}

/// The bytes at which a batch of lines of that `width` ends.
pub(super) fn batch_bytes(width: usize, budget: usize) -> usize {
    BATCH_BYTES.max(MIN_BATCH_ROWS * 2 * CELL_BYTES * width).min(budget / BATCH_BUDGET_DIVISOR).max(1)
}

pub(super) struct Body<'a> {
    pub records: Records,
    heading: &'a Heading,
    /// The next record. Looking ahead tells which is the last.
    ahead: Option<StringRecord>,
    pub rows: usize,
    pub batches: usize,
    /// Of all those batches.
    pub bytes: usize,
    /// The warning that the last lines so far deserve.
    pub remark: Option<(&'static str, String)>,
}

impl<'a> Body<'a> {
    pub fn new(mut records: Records, heading: &'a Heading) -> Result<Self> {
        let ahead = (0..=heading.records).try_fold(None, |spare, _| records.next(spare))?;
        Ok(Self { records, heading, ahead, rows: 0, batches: 0, bytes: 0, remark: None })
    }

    /// Runs `work` on each batch, and hands the results to `consume` in order.
    pub fn for_each<R: Send>(
        &mut self,
        runtime: &Runtime,
        work: impl Fn(&TextBatch) -> Result<R> + Sync,
        mut consume: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        let batch_bytes = batch_bytes(self.heading.width, runtime.memory());
        let count = 1 + BATCH_EXPANSION * self.records.file_bytes / batch_bytes;
        let tasks = Tasks { count, worker_bytes: WORKER_BATCHES * batch_bytes };
        let mut waiting = BTreeMap::new();
        let mut next = self.batches;
        // How many batches there are shows only at the end, so tasks are started in rounds. A task
        // takes whichever batch is next, which need not be in the order of the tasks.
        while self.ahead.is_some() {
            let body = Mutex::new(&mut *self);
            let take = |batch: &mut TextBatch, _| {
                let mut body = lock(&body);
                let number = body.batches;
                let filled = body.ahead.is_some().then(|| body.fill(batch, batch_bytes));
                drop(body);
                Ok(filled.map(|filled| (number, filled.and_then(|()| work(batch)))))
            };
            let reorder = |result: Option<(usize, Result<R>)>| {
                waiting.extend(result);
                while let Some(result) = waiting.remove(&next) {
                    next += 1;
                    consume(result?)?;
                }
                Ok(())
            };
            runtime.map_ordered(tasks, TextBatch::default, take, reorder)?;
        }
        Ok(())
    }

    fn fill(&mut self, batch: &mut TextBatch, bytes: usize) -> Result<()> {
        let width = self.heading.width;
        batch.first_row = self.rows;
        batch.width = width;
        batch.cells.clear();
        batch.lines.clear();
        self.batches += 1;
        let mut spare = None;
        while batch.bytes() < bytes
            && let Some(record) = self.ahead.take()
        {
            let line = self.records.line;
            self.ahead = self.records.next(spare)?;
            while self.heading.is_labelled && self.ahead.as_ref().is_some_and(|gap| gap.as_slice().is_empty())
            {
                self.ahead = self.records.next(None)?;
            }
            let first = record.iter().map(str::trim_ascii).find(|cell| !cell.is_empty()).unwrap_or_default();
            let fits = record.len() >= self.heading.required
                && (width..record.len()).all(|j| record[j].trim_ascii().is_empty());
            if self.ahead.is_none()
                && TOTALS.iter().any(|total| first.trim_end_matches(':').eq_ignore_ascii_case(total))
            {
                self.remark =
                    Some(("skipped_lines", format!("line {line} is taken for totals, not for a row")));
            } else if fits && !(first.is_empty() && self.heading.is_labelled) {
                (0..width).for_each(|j| batch.cells.push_field(record.get(j).unwrap_or_default()));
                batch.lines.push(line);
                self.rows += 1;
                let bare =
                    || ("empty_rows", format!("bare separators from line {line} on are unobserved rows"));
                self.remark = first.is_empty().then(|| self.remark.take().unwrap_or_else(bare));
            } else if !first.is_empty() && !first.starts_with('#') {
                let required = self.heading.required;
                let cause = format!("line {line} has {} cells, where the table has {required}", record.len());
                let remedy = "complete or remove that line, and quote any cell that holds the separator";
                return Err(InputError::new(cause, remedy).row(self.rows).into());
            }
            spare = Some(record);
        }
        self.bytes += batch.bytes();
        limits::check_rows(self.rows)
    }
}
