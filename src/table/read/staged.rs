//! Columns whose pages do not fit the budget side by side. They are copied into the scratch
//! file one at a time, and read from there in slices of any size.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;

use crate::runtime::{MIB, Tasks, lock};
use crate::table::bytes::{Access, Reading};
use crate::table::columns::Role;
use crate::table::formats::ipc::StagedCopy;
use crate::table::joined::{StagedColumn, Table, TableFile};
use crate::table::messages::damaged;
use crate::table::source::{Footprint, Request, SLICE_BYTES, short_bytes};
use crate::{Result, Runtime};

/// Bytes that a slice takes beside its values, as an array or in the index.
const SLICE_OVERHEAD_BYTES: usize = 512;

/// Cells after which a task takes no further file, so that one long column spreads over threads.
const MAX_TASK_CELLS: usize = 1 << 22;

/// Bytes that a worker holds while it copies a column, beside the pages.
const COPY_BYTES: usize = 6 * SLICE_BYTES;

/// Bytes that must be free beside a column's pages: the above, a thread, and the growing index.
pub(crate) const STAGING_BYTES: usize = COPY_BYTES + 4 * MIB;

/// Pages get only this fraction of the budget. More would crowd out the work.
const PAGE_BUDGET_DIVISOR: usize = 8;

/// Copies of a long value while it is staged: as it was decoded, in its batch, and in the message of that.
const STAGED_VALUE_COPIES: usize = 3;

/// The memory that the pages of some columns may take side by side.
#[derive(Clone, Copy)]
pub(crate) struct PageLimit {
    pub max_bytes: usize,
    /// A column whose pages take no more than this gains nothing from a copy.
    pub min_column_bytes: usize,
}

/// One column of neighbouring files in which it has one type.
struct CopyTask {
    column: usize,
    files: Range<usize>,
}

/// About the memory that the index takes once `columns` are staged in each of `files`, with that many `cells` in all.
pub(super) fn index_bytes(columns: usize, files: usize, cells: usize) -> usize {
    let slices = 2 * columns + cells * size_of::<f64>() / SLICE_BYTES;
    slices * SLICE_OVERHEAD_BYTES + columns * files * size_of::<OnceLock<StagedColumn>>()
}

/// The most of `budget` that the pages of one column, or of all carried ones, take.
pub(super) fn max_page_bytes(budget: usize) -> usize {
    budget / PAGE_BUDGET_DIVISOR
}

impl Table {
    /// Stages each column whose pages alone are too large, while the whole budget is still free for them. With `long`,
    /// also each whose pages may hold a long value. Says whether there was any.
    pub(super) fn stage_large_pages(&self, long: bool, runtime: &Runtime) -> Result<bool> {
        let may_be_long = |column| self.value_bytes(&[column], |footprint| footprint.bytes > 0) > 0;
        let limit = |column| if long && may_be_long(column) { 0 } else { max_page_bytes(runtime.memory()) };
        let large = (0..self.columns.len()).filter(|&column| self.footprint(&[column]) > limit(column));
        let large = Vec::from_iter(large);
        if large.is_empty() {
            return Ok(false);
        }
        let stage = runtime.uncounted_stage("copy large pages");
        let before = self.staged_bytes();
        for column in large {
            let max_bytes = limit(column);
            let limit = PageLimit { max_bytes, min_column_bytes: max_bytes };
            stage.read(self.stage_beyond(&[column], limit, runtime)?);
        }
        stage.wrote(self.staged_bytes() - before);
        Ok(true)
    }

    /// What copying a column holds, beside [`STAGING_BYTES`].
    pub(super) fn copy_bytes(&self, column: usize) -> usize {
        self.files.iter().map(|file| file.copy_bytes(column)).max().unwrap_or(0)
    }

    /// Makes cursors over `columns` fit `limit` together, by copying the columns of each file where
    /// they would not. Returns the bytes read.
    pub(crate) fn stage_beyond(&self, columns: &[usize], limit: PageLimit, runtime: &Runtime) -> Result<u64> {
        let crowded: Vec<&TableFile> =
            self.files.iter().filter(|file| limit.max_bytes < file.page_bytes(columns)).collect();
        let mut tasks = Vec::<CopyTask>::new();
        let mut largest = 0;
        for &column in columns {
            let length = self.vector_length(column).unwrap_or(1);
            let mut cells = 0;
            for (next, file) in crowded.iter().enumerate() {
                if file.page_bytes(&[column]) <= limit.min_column_bytes {
                    continue;
                }
                if let Some(task) = tasks.last_mut()
                    && (task.column == column && task.files.end == next && cells < MAX_TASK_CELLS)
                    && crowded[task.files.start].field(column) == file.field(column)
                {
                    task.files.end += 1;
                } else {
                    tasks.push(CopyTask { column, files: next..next + 1 });
                    cells = 0;
                }
                cells += file.rows.len() * length;
                largest = largest.max(file.copy_bytes(column));
            }
        }
        if tasks.is_empty() {
            return Ok(0);
        }
        let unstaged = crowded.iter().filter(|file| file.staged.get().is_none());
        let slots: usize = unstaged.map(|file| file.source.fields().len()).sum();
        self.keep(slots * size_of::<OnceLock<StagedColumn>>() + tasks.len() * SLICE_OVERHEAD_BYTES, runtime)?;
        let reading = Reading::new(runtime, Access::Sequential);
        let copy = |task: usize| self.copy(tasks[task].column, &crowded[tasks[task].files.clone()], &reading);
        let grown =
            runtime.collect(Tasks { count: tasks.len(), worker_bytes: largest + COPY_BYTES }, copy)?;
        self.keep(grown.iter().sum(), runtime)?;
        self.verify_unchanged()?;
        Ok(reading.traffic.take_fetched())
    }

    fn keep(&self, bytes: usize, runtime: &Runtime) -> Result<()> {
        let memory = runtime.reserve(bytes, "the index of the input files")?;
        lock(&self.memory).push(memory);
        Ok(())
    }

    /// Copies a column that has one type in all of `files`. Returns the bytes of its index.
    fn copy(&self, column: usize, files: &[&TableFile], reading: &Reading) -> Result<usize> {
        let places = || files.iter().filter_map(|file| Some((file, file.place(column)?)));
        let request = Request { length: self.vector_length(column), ..Request::new(reading) };
        let mut copy = StagedCopy::new(&self.staging, files[0].field(column).into_iter().cloned().collect())?;
        let mut slices = vec![];
        let mut waiting = 0;
        let mut index_bytes = 0;
        for (file, place) in places() {
            file.guarded(Some(&self.columns[column].name), || {
                for slice in file.source.slices(place, 0..file.rows.len(), request.clone())? {
                    let slice = slice?;
                    waiting +=
                        slice.to_data().get_slice_memory_size().map_err(damaged)? + SLICE_OVERHEAD_BYTES;
                    slices.push(slice);
                    if waiting >= SLICE_BYTES / 2 {
                        index_bytes += push_joined(&mut copy, &mut slices)?;
                        waiting = 0;
                    }
                }
                Ok(())
            })?;
        }
        index_bytes += push_joined(&mut copy, &mut slices)?;
        let mut copy = copy.finish();
        if self.columns[column].role != Role::Feature {
            copy.measure(0, short_bytes((0..self.columns.len()).map(|other| self.usage(other))), reading)?;
        }
        let copy = Arc::new(copy);
        let mut first_row = 0;
        for (file, place) in places() {
            let slots =
                file.staged.get_or_init(|| file.source.fields().iter().map(|_| OnceLock::new()).collect());
            slots[place].get_or_init(|| StagedColumn { copy: copy.clone(), first_row });
            first_row += file.rows.len();
        }
        Ok(index_bytes)
    }
}

impl TableFile {
    pub(super) fn copy_bytes(&self, column: usize) -> usize {
        let Footprint { bytes, value_bytes, .. } = self.footprint(column);
        bytes + STAGED_VALUE_COPIES * value_bytes
    }
}

/// Appends `slices` as one, or one by one where their dictionaries cannot be joined.
fn push_joined(copy: &mut StagedCopy, slices: &mut Vec<ArrayRef>) -> Result<usize> {
    if let Ok(joined) = concat(&slices.iter().map(|slice| &**slice).collect::<Vec<&dyn Array>>()) {
        *slices = vec![joined];
    }
    slices.drain(..).map(|slice| copy.push(vec![slice])).sum()
}
