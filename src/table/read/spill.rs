//! Parquet columns whose pages do not fit the budget side by side. They are copied into the scratch
//! file one at a time, and read from there in slices of any size.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;

use crate::runtime::{MIB, Tasks, lock};
use crate::table::Table;
use crate::table::bytes::file::{Access, damaged};
use crate::table::bytes::staging::{StagedCopy, Staging};
use crate::table::cells::Cells;
use crate::table::formats::ipc::IpcSource;
use crate::table::part::TableFile;
use crate::table::source::{Cursor, Reading, Request, Source};
use crate::{Result, Runtime};

/// Bytes of a slice on its way into the scratch file.
const SLICE_BYTES: usize = MIB;

/// Bytes that a slice takes beside its values, as an array or in the index.
const SLICE_OVERHEAD_BYTES: usize = 512;

/// Cells after which a task takes no further file, so that one long column spreads over threads.
const MAX_TASK_CELLS: usize = 1 << 22;

/// Bytes that a worker holds while it copies a column, beside the pages.
const COPY_BYTES: usize = 6 * SLICE_BYTES;

/// Bytes that must be free beside a column's pages: the above, a thread, and the growing index.
pub(crate) const STAGING_BYTES: usize = COPY_BYTES + 4 * MIB;

/// Where one file's share of a column is in the scratch file.
pub(crate) struct StagedColumn {
    /// It may hold the column of neighbouring files too: an index for each would be too large.
    copy: Arc<IpcSource>,
    first_row: usize,
}

impl StagedColumn {
    pub fn cursor<'a>(&'a self, request: Request<'a>) -> Result<Box<dyn Cursor + 'a>> {
        Ok(Box::new(Shifted(self.copy.cursor(0, request)?, self.first_row)))
    }
}

struct Shifted<'a>(Box<dyn Cursor + 'a>, usize);

impl Cursor for Shifted<'_> {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef> {
        self.0.array(self.1 + rows.start..self.1 + rows.end)
    }

    fn cells(&mut self, rows: Range<usize>, length: usize) -> Result<Cells> {
        self.0.cells(self.1 + rows.start..self.1 + rows.end, length).map_err(|mut error| {
            if let crate::Error::Input(input) = &mut error {
                input.row = input.row.map(|row| row - self.1);
            }
            error
        })
    }
}

/// About the memory that the index takes once `columns` are staged in each of `files`.
pub(crate) fn index_bytes(columns: usize, files: usize) -> usize {
    columns * (2 * SLICE_OVERHEAD_BYTES + files * size_of::<OnceLock<StagedColumn>>())
}

/// Fails, naming the budget that would do, unless a column with pages of `bytes` can be copied.
pub(crate) fn require_room(bytes: usize, runtime: &Runtime) -> Result<()> {
    runtime.reserve(bytes + STAGING_BYTES, "the pages of one Parquet column").map(drop)
}

impl Table {
    /// Makes cursors over `columns` fit in `limit` bytes together, by copying the columns of each
    /// file where they would not. A column whose pages take under `floor` bytes gains nothing, and
    /// stays. Returns the bytes read.
    pub(crate) fn stage_beyond(
        &self,
        columns: &[usize],
        limit: usize,
        floor: usize,
        runtime: &Runtime,
    ) -> Result<u64> {
        let is_crowded = |file: &&TableFile| {
            columns.iter().map(|&column| file.footprint(column).bytes).sum::<usize>() > limit
        };
        let crowded: Vec<&TableFile> = self.files.iter().filter(is_crowded).collect();
        let mut tasks = Vec::<(usize, Range<usize>)>::new();
        let mut largest = 0;
        for &column in columns {
            let length = self.vector_length(column).unwrap_or(1);
            let mut cells = 0;
            for (next, file) in
                crowded.iter().enumerate().filter(|(_, file)| file.footprint(column).bytes > floor)
            {
                let is_alike = |before: usize| crowded[before].field(column) == file.field(column);
                match tasks.last_mut() {
                    Some((last, run))
                        if (*last, run.end) == (column, next)
                            && cells < MAX_TASK_CELLS
                            && is_alike(run.start) =>
                    {
                        run.end += 1
                    }
                    _ => {
                        tasks.push((column, next..next + 1));
                        cells = 0;
                    }
                }
                cells += file.rows.len() * length;
                largest = largest.max(file.footprint(column).bytes);
            }
        }
        let Some(staging) = self.staging.as_ref().filter(|_| !tasks.is_empty()) else { return Ok(0) };
        let slots =
            crowded.iter().filter(|file| file.staged.get().is_none()).map(|file| file.source.fields().len());
        self.keep(
            slots.sum::<usize>() * size_of::<OnceLock<StagedColumn>>() + tasks.len() * SLICE_OVERHEAD_BYTES,
            runtime,
        )?;
        require_room(largest, runtime)?;
        let reading = Reading::new(runtime, Access::Sequential);
        let copy = |task: usize| self.copy(tasks[task].0, &crowded[tasks[task].1.clone()], staging, &reading);
        self.keep(
            runtime
                .collect(Tasks { count: tasks.len(), worker_bytes: largest + COPY_BYTES }, copy)?
                .iter()
                .sum(),
            runtime,
        )?;
        self.verify_unchanged()?;
        Ok(reading.traffic.take_fetched())
    }

    fn keep(&self, bytes: usize, runtime: &Runtime) -> Result<()> {
        let memory = runtime.reserve(bytes, "the index of the input files")?;
        lock(&self.memory).push(memory);
        Ok(())
    }

    /// Copies a column that has one type in all of `parts`. Returns the bytes of its index.
    fn copy(
        &self,
        column: usize,
        files: &[&TableFile],
        staging: &Staging,
        reading: &Reading,
    ) -> Result<usize> {
        let places = || files.iter().filter_map(|file| Some((file, file.place(column)?)));
        let request = Request {
            length: self.vector_length(column),
            ..Request::arrays(reading, SLICE_BYTES / 8, SLICE_BYTES)
        };
        let mut copy = staging.copy(files[0].field(column).into_iter().cloned().collect())?;
        let mut slices = vec![];
        let mut waiting = 0;
        let mut index_bytes = 0;
        for (file, place) in places() {
            file.guarded(Some(&self.columns[column].name), || {
                let mut cursor = file.source.cursor(place, request.clone())?;
                let mut row = 0;
                while row < file.rows.len() {
                    reading.runtime.check()?;
                    let slice = cursor.array(row..file.rows.len().min(row + request.rows))?;
                    row += slice.len();
                    waiting +=
                        slice.to_data().get_slice_memory_size().map_err(damaged)? + SLICE_OVERHEAD_BYTES;
                    slices.push(slice);
                    if waiting >= SLICE_BYTES / 2 {
                        (index_bytes, waiting) = (index_bytes + push_joined(&mut copy, &mut slices)?, 0);
                    }
                }
                Ok(())
            })?;
        }
        index_bytes += push_joined(&mut copy, &mut slices)?;
        let copy = Arc::new(copy.finish());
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

/// Appends `slices` as one, or one by one where their dictionaries cannot be joined.
fn push_joined(copy: &mut StagedCopy, slices: &mut Vec<ArrayRef>) -> Result<usize> {
    if let Ok(joined) = concat(&slices.iter().map(|slice| &**slice).collect::<Vec<&dyn Array>>()) {
        *slices = vec![joined];
    }
    slices.drain(..).map(|slice| copy.push(vec![slice])).sum()
}
