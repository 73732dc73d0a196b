//! What every format provides: a schema, and a cursor over any one column.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use parquet::schema::types::TypePtr;

use super::bytes::file::{Access, DataFile, damaged};
use super::bytes::staging::Staging;
use super::bytes::traffic::Traffic;
use super::cells::Cells;
use super::formats::text::Sniffed;
use crate::runtime::{MIB, Reservation};
use crate::{Result, Runtime};

/// Bytes that the description of one column takes in memory, name included.
const FIELD_BYTES: usize = 320;

/// Rows read first to see whether a column rises. Nearly every column that does not shows it here.
const FIRST_LOOK_ROWS: usize = 256;

/// One file of a table, or a table in memory.
pub(super) trait Source: Send + Sync {
    fn fields(&self) -> &Fields;

    fn rows(&self) -> usize;

    fn cursor<'a>(&'a self, column: usize, request: Request<'a>) -> Result<Box<dyn Cursor + 'a>>;

    /// Called once, when the roles are known. `uses` has an entry for each column.
    fn prepare(&mut self, _uses: &[Use], _opening: &mut Opening) -> Result<()> {
        Ok(())
    }

    /// What a cursor over a column in use costs, beside the slices that it returns.
    fn footprint(&self, _column: usize) -> Footprint {
        Footprint::default()
    }

    /// The [`footprint`](Self::footprint) of a column before the roles are known.
    fn measure(&self, _column: usize, _pass: &Reading) -> Result<Footprint> {
        Ok(Footprint::default())
    }

    /// Whether any column can be read as numbers on demand, as in delimited text.
    fn is_text(&self) -> bool {
        false
    }

    /// The first and last value of an integer column, if each is greater than the one before.
    fn rise(&self, column: usize, reading: &Reading) -> Result<Option<(i64, i64)>> {
        let mut request = Request::arrays(reading, FIRST_LOOK_ROWS, MIB);
        let mut row = 0;
        let mut ends = None;
        for end in [FIRST_LOOK_ROWS.min(self.rows()), self.rows()] {
            let mut cursor = self.cursor(column, request.clone())?;
            while row < end {
                reading.runtime.check()?;
                let slice = cast(&cursor.array(row..end.min(row + request.rows))?, &DataType::Int64);
                for value in slice.map_err(damaged)?.as_primitive::<Int64Type>() {
                    ends = match (ends, value) {
                        (None, Some(value)) => Some((value, value)),
                        (Some((first, last)), Some(value)) if value > last => Some((first, value)),
                        _ => return Ok(None),
                    };
                    row += 1;
                }
            }
            request.rows = MIB / 8;
        }
        Ok(ends)
    }
}

/// Reads one column, from any row. Going forward is cheapest.
///
/// Each method returns a slice that starts at `rows.start` and has from one row to all that were
/// asked for, as suits the format. The caller asks for no more than [`Request::rows`].
pub(super) trait Cursor: Send {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef>;

    /// The slice as numbers, `length` to a row.
    fn cells(&mut self, rows: Range<usize>, length: usize) -> Result<Cells> {
        Cells::from_array(&self.array(rows.clone())?, length, rows.start)
    }
}

/// What the table does with a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Nothing,
    Feature,
    /// Carried, and to be joined on: its spelling matters.
    Key,
    Carried,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Footprint {
    /// Memory held for pages and dictionaries.
    pub bytes: usize,
    /// Rows that are decompressed together; 0 where any row can be read alone.
    pub page_rows: usize,
}

/// One pass over a table, or over some of it.
#[derive(Clone)]
pub(super) struct Reading<'a> {
    pub runtime: &'a Runtime,
    pub access: Access,
    pub traffic: Arc<Traffic>,
}

impl<'a> Reading<'a> {
    pub fn new(runtime: &'a Runtime, access: Access) -> Self {
        Self { runtime, access, traffic: Arc::default() }
    }
}

/// How a cursor will be used.
#[derive(Clone)]
pub(super) struct Request<'a> {
    pub reading: Reading<'a>,
    /// The most rows of a slice.
    pub rows: usize,
    /// About the most bytes of a slice whose rows vary in size. One row may exceed it.
    pub bytes: usize,
    /// The length that every vector of the column should have, if it holds the features.
    pub length: Option<usize>,
    /// Whether the aim is only to see the first vector, so that a guess at `length` will do.
    pub probing: bool,
    /// The only cells of each vector that will be looked at.
    pub cells: Option<&'a [usize]>,
}

impl<'a> Request<'a> {
    pub fn arrays(reading: &Reading<'a>, rows: usize, bytes: usize) -> Self {
        Self { reading: reading.clone(), rows, bytes, length: None, probing: false, cells: None }
    }
}

/// What the files of a table share while they are opened.
pub(super) struct Opening<'a> {
    pub reading: Reading<'a>,
    pub staging: &'a Staging,
    /// The schema of the last Parquet file, which the next is likely to have too.
    pub parquet_schema: Option<TypePtr>,
    pub sniffed: Sniffed,
    /// Warnings about single files: the code, the first file and its message, and how many more.
    remarks: Vec<(&'static str, String, usize)>,
    fields: Fields,
    reservations: Vec<Reservation>,
    unspent: usize,
}

impl<'a> Opening<'a> {
    pub fn new(runtime: &'a Runtime, staging: &'a Staging) -> Self {
        let reading = Reading::new(runtime, Access::Random);
        Self {
            reading,
            staging,
            parquet_schema: None,
            sniffed: None,
            remarks: vec![],
            fields: Fields::empty(),
            reservations: vec![],
            unspent: 0,
        }
    }

    /// Enters in the budget memory that the table keeps while it lives.
    pub fn keep(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.unspent {
            let step = bytes.max(MIB / 4);
            self.reservations.push(self.reading.runtime.reserve(step, "the index of the input files")?);
            self.unspent += step;
        }
        self.unspent -= bytes;
        Ok(())
    }

    /// One copy of `fields` for all neighbouring files that have the same.
    pub fn share(&mut self, fields: Vec<Field>) -> Result<Fields> {
        if !self.fields.iter().map(|field| &**field).eq(&fields) {
            self.keep(fields.len() * FIELD_BYTES)?;
            self.fields = fields.into();
        }
        Ok(self.fields.clone())
    }

    /// Warns of something in one file. Ten thousand files that are alike get one warning.
    pub fn remark(&mut self, code: &'static str, file: &DataFile, message: String) {
        match self.remarks.iter_mut().find(|remark| remark.0 == code) {
            Some((_, _, more)) => *more += 1,
            None => self.remarks.push((code, format!("{}: {message}", file.path().display()), 0)),
        }
    }

    /// Gives the warnings, and returns the memory that was kept.
    pub fn finish(self) -> Vec<Reservation> {
        for (code, message, more) in self.remarks {
            self.reading
                .runtime
                .warn(code, if more == 0 { message } else { format!("{message} (and {more} more like it)") });
        }
        self.reservations
    }
}
