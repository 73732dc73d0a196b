//! Parquet columns whose pages do not fit the budget side by side. They are copied into the scratch
//! file one at a time, and read from there in pieces of any size.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;

use crate::runtime::{MIB, Tasks, lock};
use crate::table::Table;
use crate::table::bytes::file::{Access, damaged};
use crate::table::bytes::staging::{StagedCopy, Staging};
use crate::table::cells::Cells;
use crate::table::formats::ipc::IpcFile;
use crate::table::part::Part;
use crate::table::source::{Cursor, Pass, Request, Source};
use crate::{Result, Runtime};

/// Bytes of a piece on its way into the scratch file.
const PIECE: usize = MIB;

/// Bytes that a piece takes beside its values, as an array or in the index.
const PIECE_OVERHEAD: usize = 512;

/// Cells after which a task takes no further file, so that one long column spreads over threads.
const TASK_CELLS: usize = 1 << 22;

/// Bytes that a worker holds while it copies a column, beside the pages.
const COPYING: usize = 6 * PIECE;

/// Bytes that must be free beside a column's pages: the above, a thread, and the growing index.
pub(crate) const BESIDE_PAGES: usize = COPYING + 4 * MIB;

/// Where one file's share of a column is in the scratch file.
pub(crate) struct Spilled {
    /// It may hold the column of neighbouring files too: an index for each would be too large.
    copy: Arc<IpcFile>,
    first_row: usize,
}

impl Spilled {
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
    columns * (2 * PIECE_OVERHEAD + files * size_of::<OnceLock<Spilled>>())
}

/// Fails, naming the budget that would do, unless a column with pages of `bytes` can be copied.
pub(crate) fn require_room(bytes: usize, runtime: &Runtime) -> Result<()> {
    runtime.reserve(bytes + BESIDE_PAGES, "the pages of one Parquet column").map(drop)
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
        let is_crowded =
            |part: &&Part| columns.iter().map(|&column| part.footprint(column).bytes).sum::<usize>() > limit;
        let crowded: Vec<&Part> = self.parts.iter().filter(is_crowded).collect();
        let mut tasks = Vec::<(usize, Range<usize>)>::new();
        let mut largest = 0;
        for &column in columns {
            let length = self.vector_length(column).unwrap_or(1);
            let mut cells = 0;
            for (next, part) in
                crowded.iter().enumerate().filter(|(_, part)| part.footprint(column).bytes > floor)
            {
                let is_alike = |before: usize| crowded[before].field(column) == part.field(column);
                match tasks.last_mut() {
                    Some((last, run))
                        if (*last, run.end) == (column, next)
                            && cells < TASK_CELLS
                            && is_alike(run.start) =>
                    {
                        run.end += 1
                    }
                    _ => {
                        tasks.push((column, next..next + 1));
                        cells = 0;
                    }
                }
                cells += part.rows.len() * length;
                largest = largest.max(part.footprint(column).bytes);
            }
        }
        let Some(staging) = self.staging.as_ref().filter(|_| !tasks.is_empty()) else { return Ok(0) };
        let slots =
            crowded.iter().filter(|part| part.staged.get().is_none()).map(|part| part.source.fields().len());
        self.keep(
            slots.sum::<usize>() * size_of::<OnceLock<Spilled>>() + tasks.len() * PIECE_OVERHEAD,
            runtime,
        )?;
        require_room(largest, runtime)?;
        let pass = Pass::new(runtime, Access::Whole);
        let copy = |task: usize| self.copy(tasks[task].0, &crowded[tasks[task].1.clone()], staging, &pass);
        self.keep(
            runtime
                .collect(Tasks { count: tasks.len(), worker_bytes: largest + COPYING }, copy)?
                .iter()
                .sum(),
            runtime,
        )?;
        self.verify_unchanged()?;
        Ok(pass.traffic.take_fetched())
    }

    fn keep(&self, bytes: usize, runtime: &Runtime) -> Result<()> {
        let memory = runtime.reserve(bytes, "the index of the input files")?;
        lock(&self.memory).push(memory);
        Ok(())
    }

    /// Copies a column that has one type in all of `parts`. Returns the bytes of its index.
    fn copy(&self, column: usize, parts: &[&Part], staging: &Staging, pass: &Pass) -> Result<usize> {
        let places = || parts.iter().filter_map(|part| Some((part, part.place(column)?)));
        let request =
            Request { length: self.vector_length(column), ..Request::arrays(pass, PIECE / 8, PIECE) };
        let mut copy = staging.copy(parts[0].field(column).into_iter().cloned().collect())?;
        let mut pieces = vec![];
        let mut waiting = 0;
        let mut index_bytes = 0;
        for (part, place) in places() {
            part.guarded(Some(&self.columns[column].name), || {
                let mut cursor = part.source.cursor(place, request.clone())?;
                let mut row = 0;
                while row < part.rows.len() {
                    pass.runtime.check()?;
                    let piece = cursor.array(row..part.rows.len().min(row + request.rows))?;
                    row += piece.len();
                    waiting += piece.to_data().get_slice_memory_size().map_err(damaged)? + PIECE_OVERHEAD;
                    pieces.push(piece);
                    if waiting >= PIECE / 2 {
                        (index_bytes, waiting) = (index_bytes + push_joined(&mut copy, &mut pieces)?, 0);
                    }
                }
                Ok(())
            })?;
        }
        index_bytes += push_joined(&mut copy, &mut pieces)?;
        let copy = Arc::new(copy.finish());
        let mut first_row = 0;
        for (part, place) in places() {
            let slots =
                part.staged.get_or_init(|| part.source.fields().iter().map(|_| OnceLock::new()).collect());
            slots[place].get_or_init(|| Spilled { copy: copy.clone(), first_row });
            first_row += part.rows.len();
        }
        Ok(index_bytes)
    }
}

/// Appends `pieces` as one, or one by one where their dictionaries cannot be joined.
fn push_joined(copy: &mut StagedCopy, pieces: &mut Vec<ArrayRef>) -> Result<usize> {
    if let Ok(joined) = concat(&pieces.iter().map(|piece| &**piece).collect::<Vec<&dyn Array>>()) {
        *pieces = vec![joined];
    }
    pieces.drain(..).map(|piece| copy.push(vec![piece])).sum()
}
