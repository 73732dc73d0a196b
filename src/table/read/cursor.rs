//! One column through all files, wherever each keeps it.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::DataType;

use crate::Result;
use crate::table::joined::{Table, TableFile};
use crate::table::messages::damaged;
use crate::table::source::{Cells, Cursor, Request};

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
        let end = rows.end.min(file.rows.end).min(rows.start + self.request.max_rows);
        file.guarded(name, || read(&mut **cursor, rows.start - file.rows.start..end - file.rows.start))
    }

    fn open_in(&self, index: usize) -> Result<Box<dyn Cursor + 'a>> {
        let file = &self.table.files[index];
        let Some(place) = self.column.and_then(|column| file.place(column)) else {
            let partition = self.column.and_then(|column| self.table.partition(column));
            return Ok(Box::new(Constant(partition.map(|values| values.slice(index, 1)))));
        };
        match file.copy(place) {
            Some(staged) => Ok(staged.copy.cursor_from(staged.first_row, self.request.clone())),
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
