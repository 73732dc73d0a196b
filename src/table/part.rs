//! One file's share of a table, and the one place where a reader's failure gets its address.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef};

use super::bytes::file::{DataFile, damaged};
use super::cells::Cells;
use super::read::spill::StagedColumn;
use super::source::{Cursor, Footprint, Request, Source};
use super::{Features, Table};

use crate::{Error, Result};

pub(super) struct TableFile {
    pub source: Box<dyn Source>,
    /// `None` in memory.
    pub data: Option<Arc<DataFile>>,
    /// Its rows in the table.
    pub rows: Range<usize>,
    /// Where each column of the table is in the source.
    pub places: Arc<[Option<u32>]>,
    /// Copies in the scratch file, by place.
    pub staged: OnceLock<Box<[OnceLock<StagedColumn>]>>,
}

impl TableFile {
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

    fn copy(&self, place: usize) -> Option<&StagedColumn> {
        self.staged.get()?[place].get()
    }

    /// See [`guarded`].
    pub fn guarded<T>(&self, column: Option<&str>, task: impl FnOnce() -> Result<T>) -> Result<T> {
        guarded(self.data.as_deref(), column, task)
    }
}

/// Runs a reader. Its panic is taken for a damaged file, any failure on a file that has changed is
/// put down to that, and an error about the input gets the file and the column.
pub(super) fn guarded<T>(
    data: Option<&DataFile>,
    column: Option<&str>,
    task: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let outcome =
        catch_unwind(AssertUnwindSafe(task)).unwrap_or_else(|panic| match Error::from_panic(&*panic) {
            Error::Internal(message) if data.is_some() => Err(damaged(message)),
            error => Err(error),
        });
    outcome.or_else(|mut error| {
        data.map(DataFile::verify).transpose()?;
        if let Error::Input(input) = &mut error {
            input.path = input.path.take().or(data.map(|data| data.path().to_owned()));
            input.column = input.column.take().or(column.map(str::to_owned));
        }
        Err(error)
    })
}

impl Table {
    pub(super) fn file_of(&self, row: usize) -> usize {
        self.files.partition_point(|file| file.rows.end <= row)
    }

    pub(super) fn verify_unchanged(&self) -> Result<()> {
        let inputs = self.files.iter().filter_map(|file| file.data.as_ref());
        inputs.chain(self.staging.as_ref().map(|staging| staging.file())).try_for_each(|data| data.verify())
    }

    /// The most memory that cursors over all of `columns` hold in any one file.
    pub(super) fn footprint(&self, columns: &[usize]) -> usize {
        let bytes = |file: &TableFile| columns.iter().map(|&column| file.footprint(column).bytes).sum();
        self.files.iter().map(bytes).max().unwrap_or(0)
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
    open: Option<(&'a TableFile, Box<dyn Cursor + 'a>)>,
}

impl<'a> TableCursor<'a> {
    pub fn new(table: &'a Table, column: Option<usize>, request: Request<'a>) -> Self {
        Self { table, column, request, open: None }
    }

    fn slice<T>(
        &mut self,
        rows: Range<usize>,
        read: impl FnOnce(&mut dyn Cursor, Range<usize>) -> Result<T>,
    ) -> Result<T> {
        let name = self.column.map(|column| self.table.columns[column].name.as_str());
        let open = match self.open.take().filter(|(file, _)| file.rows.contains(&rows.start)) {
            Some(open) => open,
            None => {
                let index = self.table.file_of(rows.start);
                let file = &self.table.files[index];
                (file, file.guarded(name, || self.open_in(index))?)
            }
        };
        let (file, cursor) = self.open.insert(open);
        let end = rows.end.min(file.rows.end).min(rows.start + self.request.rows);
        file.guarded(name, || read(&mut **cursor, rows.start - file.rows.start..end - file.rows.start))
    }

    fn open_in(&self, index: usize) -> Result<Box<dyn Cursor + 'a>> {
        let file = &self.table.files[index];
        let Some(place) = self.column.and_then(|column| file.place(column)) else {
            let partition = self.table.partitions.iter().find(|(column, _)| Some(*column) == self.column);
            return Ok(Box::new(Constant(partition.map(|(_, values)| values.slice(index, 1)))));
        };
        match file.copy(place) {
            Some(copy) => copy.cursor(self.request.clone()),
            None => file.source.cursor(place, self.request.clone()),
        }
    }
}

impl Cursor for TableCursor<'_> {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef> {
        self.slice(rows, |cursor, rows| cursor.array(rows))
    }

    fn cells(&mut self, rows: Range<usize>, length: usize) -> Result<Cells> {
        self.slice(rows, |cursor, rows| cursor.cells(rows, length))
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
