//! One file's share of a table, and the one place where a reader's failure gets its address.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, PoisonError};

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef};

use super::cells::Cells;
use super::file::{Access, DataFile, damaged};
use super::ipc::IpcFile;
use super::source::{Cursor, Footprint, Pass, Request, Source};
use super::{Features, Table};
use crate::runtime::MIB;
use crate::{Error, Result, Runtime};

/// Bytes of a piece on its way into the scratch file.
const STAGED_PIECE: usize = MIB;

/// Bytes that a worker holds while it copies a column, beside the pages.
const COPYING: usize = 4 * STAGED_PIECE;

/// Bytes that must be free beside a column's pages: the above, a thread, and the growing index.
pub(super) const BESIDE_PAGES: usize = COPYING + 4 * MIB;

pub(super) struct Part {
    pub source: Box<dyn Source>,
    /// `None` in memory.
    pub file: Option<Arc<DataFile>>,
    /// Its rows in the table.
    pub rows: Range<usize>,
    /// Where each column of the table is in the source.
    pub places: Arc<[Option<u32>]>,
    /// Copies in the scratch file, by place.
    pub staged: OnceLock<Box<[OnceLock<Box<IpcFile>>]>>,
}

impl Part {
    pub fn place(&self, column: usize) -> Option<usize> {
        self.places.get(column).copied().flatten().map(|place| place as usize)
    }

    pub fn field(&self, column: usize) -> Option<&FieldRef> {
        Some(&self.source.fields()[self.place(column)?])
    }

    pub fn footprint(&self, column: usize) -> Footprint {
        let place = self.place(column).filter(|&place| self.copy(place).is_none());
        place.map(|place| self.source.footprint(place)).unwrap_or_default()
    }

    fn copy(&self, place: usize) -> Option<&IpcFile> {
        Some(self.staged.get()?[place].get()?)
    }

    /// See [`guarded`].
    pub fn guarded<T>(&self, column: Option<&str>, task: impl FnOnce() -> Result<T>) -> Result<T> {
        guarded(self.file.as_deref(), column, task)
    }
}

/// Runs a reader. Its panic is taken for a damaged file, any failure on a file that has changed is
/// put down to that, and an error about the input gets the file and the column.
pub(super) fn guarded<T>(
    file: Option<&DataFile>,
    column: Option<&str>,
    task: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let outcome =
        catch_unwind(AssertUnwindSafe(task)).unwrap_or_else(|panic| match Error::from_panic(&*panic) {
            Error::Internal(message) if file.is_some() => Err(damaged(message)),
            error => Err(error),
        });
    outcome.or_else(|mut error| {
        file.map(DataFile::verify).transpose()?;
        if let Error::Input(input) = &mut error {
            input.path = input.path.take().or(file.map(|file| file.path().to_owned()));
            input.column = input.column.take().or(column.map(str::to_owned));
        }
        Err(error)
    })
}

/// Fails, naming the budget that would do, unless a column with pages of `bytes` can be staged.
pub(super) fn require_room(bytes: usize, runtime: &Runtime) -> Result<()> {
    runtime.reserve(bytes + BESIDE_PAGES, "the pages of one Parquet column").map(drop)
}

impl Table {
    pub(super) fn part_of(&self, row: usize) -> usize {
        self.parts.partition_point(|part| part.rows.end <= row)
    }

    pub(super) fn verify_unchanged(&self) -> Result<()> {
        let files = self.parts.iter().filter_map(|part| part.file.as_ref());
        files.chain(self.staging.as_ref().map(|staging| staging.file())).try_for_each(|file| file.verify())
    }

    /// The most memory that cursors over all of `columns` hold in any one file.
    pub(super) fn footprint(&self, columns: &[usize]) -> usize {
        let bytes = |part: &Part| columns.iter().map(|&column| part.footprint(column).bytes).sum();
        self.parts.iter().map(bytes).max().unwrap_or(0)
    }

    /// Makes cursors over `columns` fit in `limit` bytes together, by copying the columns of each
    /// file where they would not into the scratch file. That takes only one column's pages at a time.
    /// A column whose pages take under `floor` bytes gains nothing, and stays.
    pub(super) fn stage_beyond(
        &self,
        columns: &[usize],
        limit: usize,
        floor: usize,
        runtime: &Runtime,
    ) -> Result<u64> {
        let mut tasks = vec![];
        for part in &self.parts {
            if columns.iter().map(|&column| part.footprint(column).bytes).sum::<usize>() > limit {
                tasks.extend(
                    columns
                        .iter()
                        .filter(|&&column| part.footprint(column).bytes > floor)
                        .map(|&column| (part, column)),
                );
            }
        }
        let largest = tasks.iter().map(|(part, column)| part.footprint(*column).bytes).max();
        let (Some(largest), Some(staging)) = (largest, &self.staging) else { return Ok(0) };
        let pass = Pass::new(runtime, Access::Whole);
        let copy = |task: usize| {
            let (part, column) = tasks[task];
            let Some(place) = part.place(column) else { return Ok(0) };
            let request = Request {
                length: self.vector_length(column),
                ..Request::arrays(&pass, STAGED_PIECE / 8, STAGED_PIECE)
            };
            let mut copy = staging.copy([part.source.fields()[place].clone()].into())?;
            let (mut row, mut index_bytes) = (0, 2 * size_of::<IpcFile>());
            part.guarded(Some(&self.columns[column].name), || {
                let mut cursor = part.source.cursor(place, request.clone())?;
                while row < part.rows.len() {
                    runtime.check()?;
                    let piece = cursor.array(row..part.rows.len().min(row + request.rows))?;
                    row += piece.len();
                    index_bytes += copy.push(vec![piece])?;
                }
                Ok(())
            })?;
            let copies =
                part.staged.get_or_init(|| part.source.fields().iter().map(|_| OnceLock::new()).collect());
            copies[place].get_or_init(|| Box::new(copy.finish()));
            Ok(index_bytes)
        };
        require_room(largest, runtime)?;
        let index_bytes = runtime.collect(tasks.len(), largest + COPYING, copy)?.iter().sum();
        let memory = runtime.reserve(index_bytes, "the index of the input files")?;
        self.memory.lock().unwrap_or_else(PoisonError::into_inner).push(memory);
        self.verify_unchanged()?;
        Ok(pass.traffic.take_fetched())
    }

    /// The length of the vectors of a column, if they are the features.
    pub(super) fn vector_length(&self, column: usize) -> Option<usize> {
        match self.features {
            Features::Vector { length, .. } if self.feature_columns == [Some(column)] => Some(length),
            _ => None,
        }
    }
}

/// A cursor over a column of the whole table, through all its files.
pub(super) struct TableCursor<'a> {
    table: &'a Table,
    /// `None` for a feature that the table lacks.
    column: Option<usize>,
    request: Request<'a>,
    open: Option<(&'a Part, Box<dyn Cursor + 'a>)>,
}

impl<'a> TableCursor<'a> {
    pub fn new(table: &'a Table, column: Option<usize>, request: Request<'a>) -> Self {
        Self { table, column, request, open: None }
    }

    fn piece<T>(
        &mut self,
        rows: Range<usize>,
        read: impl FnOnce(&mut dyn Cursor, Range<usize>) -> Result<T>,
    ) -> Result<T> {
        let name = self.column.map(|column| self.table.columns[column].name.as_str());
        let open = match self.open.take().filter(|(part, _)| part.rows.contains(&rows.start)) {
            Some(open) => open,
            None => {
                let index = self.table.part_of(rows.start);
                let part = &self.table.parts[index];
                (part, part.guarded(name, || self.open_in(index))?)
            }
        };
        let (part, cursor) = self.open.insert(open);
        let end = rows.end.min(part.rows.end).min(rows.start + self.request.rows);
        part.guarded(name, || read(&mut **cursor, rows.start - part.rows.start..end - part.rows.start))
    }

    fn open_in(&self, index: usize) -> Result<Box<dyn Cursor + 'a>> {
        let part = &self.table.parts[index];
        let Some(place) = self.column.and_then(|column| part.place(column)) else {
            let partition = self.table.partitions.iter().find(|(column, _)| Some(*column) == self.column);
            return Ok(Box::new(Constant(partition.map(|(_, values)| values.slice(index, 1)))));
        };
        match part.copy(place) {
            Some(copy) => copy.cursor(0, self.request.clone()),
            None => part.source.cursor(place, self.request.clone()),
        }
    }
}

impl Cursor for TableCursor<'_> {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef> {
        self.piece(rows, |cursor, rows| cursor.array(rows))
    }

    fn cells(&mut self, rows: Range<usize>, length: usize) -> Result<Cells> {
        self.piece(rows, |cursor, rows| cursor.cells(rows, length))
    }
}

/// A column that a file does not store: its partition value, or else nulls.
struct Constant(Option<ArrayRef>);

impl Cursor for Constant {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef> {
        match &self.0 {
            Some(value) => take(value, &UInt32Array::from_value(0, rows.len()), None).map_err(damaged),
            None => Ok(new_null_array(&DataType::Null, rows.len())),
        }
    }
}
