//! The columns that go on to the output, in row order, a bounded slice of each at a time.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;

use super::cursor::TableCursor;
use super::staged::{PageLimit, max_page_bytes};
use crate::runtime::{Case, MIB, Outlook, Reservation};
use crate::table::bytes::{Access, Reading};
use crate::table::columns::{Column, convert, leaf_count};
use crate::table::joined::{Table, TableFile};
use crate::table::source::{Cursor, Footprint, MIN_SLICE_BYTES, Request};
use crate::{Error, InputError, Result, Runtime};

/// Bytes of the slices of all columns together: small beside the writer that they go to.
const ALL_SLICES_BYTES: usize = 4 * MIB;

/// The most bytes of one column's slice: a page.
const MAX_SLICE_BYTES: usize = MIB;

/// Bytes that a carried cell is counted as, which bounds the rows of a slice: a decimal or a text view.
const CELL_BYTES: usize = 16;

/// Copies of a long value: two as it is read and cast, and the rest in the dictionary, the statistics and the pages
/// of the writer that it goes to.
const VALUE_COPIES: usize = 7;

fn slice_bytes(columns: usize) -> usize {
    (ALL_SLICES_BYTES / columns.max(1)).clamp(MIN_SLICE_BYTES, MAX_SLICE_BYTES)
}

struct CarriedColumn<'a> {
    cursor: TableCursor<'a>,
    /// The slice at hand, and its rows in the table.
    slice: ArrayRef,
    rows: Range<usize>,
}

/// A reader of carried columns. See [`Table::carried`].
pub(crate) struct Carried<'a> {
    table: &'a Table,
    schema: SchemaRef,
    reading: Reading<'a>,
    columns: Vec<CarriedColumn<'a>>,
    row: usize,
    _memory: Reservation,
}

impl Table {
    /// Reads the carried columns, from the first row on.
    pub(crate) fn carried<'a>(&'a self, runtime: &'a Runtime) -> Result<Carried<'a>> {
        self.carried_where(runtime, |_| true)
    }

    /// Reads those of the carried columns that are `wanted`.
    pub(crate) fn carried_where<'a>(
        &'a self,
        runtime: &'a Runtime,
        wanted: impl Fn(&Column) -> bool,
    ) -> Result<Carried<'a>> {
        let carried = (0..self.columns.len()).filter(|&column| self.columns[column].carried);
        let (places, columns): (Vec<usize>, Vec<usize>) =
            carried.enumerate().filter(|(_, column)| wanted(&self.columns[*column])).unzip();
        let schema = self.carried_schema.project(&places).map_err(Error::internal)?.into();
        self.carry(columns, schema, runtime)
    }

    /// The most that a reader of the carried columns, or of the texts, holds.
    pub(crate) fn carried_bytes(&self, outlook: Outlook) -> usize {
        self.carry_bytes(&self.carried_columns(), outlook)
    }

    /// The carried columns, and the one of the texts.
    pub(super) fn carried_columns(&self) -> Vec<usize> {
        Vec::from_iter((0..self.columns.len()).filter(|&column| self.usage(column).is_carried()))
    }

    /// The count of the carried columns, as a Parquet file has them.
    pub(crate) fn carried_leaves(&self) -> usize {
        self.carried_schema.fields().iter().map(|field| leaf_count(field.data_type())).sum()
    }

    /// The most that a reader of any `columns` holds. The values in pages are usually short.
    pub(crate) fn carry_bytes(&self, columns: &[usize], outlook: Outlook) -> usize {
        let slices = slice_bytes(columns.len()) * columns.len();
        let pages = self.footprint(columns).min(max_page_bytes(outlook.budget).max(slices));
        let counts = |footprint: &Footprint| outlook.case == Case::Generous || footprint.bytes == 0;
        pages + self.value_bytes(columns, counts) + 2 * slices
    }

    /// What the long values and the dictionaries of `columns` take, of those footprints that `counts` picks.
    pub(super) fn value_bytes(&self, columns: &[usize], counts: impl Fn(&Footprint) -> bool) -> usize {
        let bytes = |footprint: Footprint| VALUE_COPIES * footprint.value_bytes + footprint.dictionary_bytes;
        let of_file = |file: &TableFile| {
            columns.iter().map(|&column| file.footprint(column)).filter(&counts).map(bytes).sum()
        };
        self.files.iter().map(of_file).max().unwrap_or(0)
    }

    /// Reads any `columns`, in the types of `schema`.
    pub(crate) fn carry<'a>(
        &'a self,
        columns: Vec<usize>,
        schema: SchemaRef,
        runtime: &'a Runtime,
    ) -> Result<Carried<'a>> {
        let slice_bytes = slice_bytes(columns.len());
        if columns.len() > 1 {
            let max_bytes = max_page_bytes(runtime.memory());
            self.stage_beyond(&columns, PageLimit { max_bytes, min_column_bytes: slice_bytes }, runtime)?;
        }
        let values = self.value_bytes(&columns, |_| true);
        let bytes = self.footprint(&columns) + values + 2 * slice_bytes * columns.len();
        let memory = runtime.reserve(bytes, "the carried columns")?;
        let reading = Reading::new(runtime, Access::Random);
        let cursor = |column| {
            let request = Request {
                length: self.vector_length(column),
                max_rows: slice_bytes / CELL_BYTES,
                max_bytes: slice_bytes,
                ..Request::new(&reading)
            };
            let cursor = TableCursor::new(self, Some(column), request);
            CarriedColumn { cursor, slice: new_empty_array(&DataType::Null), rows: 0..0 }
        };
        let columns = columns.into_iter().map(cursor).collect();
        Ok(Carried { table: self, schema, reading, columns, row: 0, _memory: memory })
    }
}

impl Carried<'_> {
    /// The columns' names and types, which hold for all files.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Makes `row` the next one read. What lies between is not fetched, where the format allows.
    pub fn seek(&mut self, row: usize) {
        self.row = row;
    }

    /// The bytes fetched from files since the last call.
    pub fn take_bytes_read(&self) -> u64 {
        self.reading.traffic.take_fetched()
    }

    /// The next rows: at least one, and at most `at_most`. Fewer come where they are large.
    pub fn next(&mut self, at_most: usize) -> Result<RecordBatch> {
        let row = self.row;
        let rows = self.table.rows();
        assert!(at_most > 0 && row < rows, "no row is left to carry");
        self.reading.runtime.check()?;
        let asked_end = rows.min(row.saturating_add(at_most));
        let file = &self.table.files[self.table.file_of(row)];
        for (column, field) in self.columns.iter_mut().zip(self.schema.fields()) {
            if !column.rows.contains(&row) {
                // Reading ahead pays only for a caller that goes through the rows in order.
                let follows = row > 0 && row == column.rows.end;
                // The old slice goes before the new one comes.
                column.slice = new_empty_array(&DataType::Null);
                column.rows = 0..0;
                let array = column.cursor.array(row..if follows { rows } else { asked_end })?;
                column.slice =
                    file.guarded(Some(field.name()), || convert(&array, field.data_type()).map_err(misfit))?;
                column.rows = row..row + column.slice.len();
            }
        }
        let count = self.columns.iter().fold(asked_end, |end, column| end.min(column.rows.end)) - row;
        let arrays = self.columns.iter().map(|held| held.slice.slice(row - held.rows.start, count)).collect();
        self.row += count;
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(Error::internal)
    }
}

fn misfit(error: ArrowError) -> Error {
    let cause = format!("its values do not fit the type that it has across the files ({error})");
    InputError::new(cause, "give it one type, or leave it out with --exclude").into()
}
