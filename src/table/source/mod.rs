//! What every format provides: a schema, and a cursor over any one column.

mod cells;
mod opening;
mod steps;

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Fields, Int64Type};

pub(super) use self::cells::{Cells, Scaling, first_length, number_width};
pub(super) use self::opening::Opening;
pub(super) use self::steps::Steps;
use super::bytes::Reading;
use super::columns::fits;
use super::messages::damaged;
use crate::Result;
use crate::runtime::MIB;

/// Bytes of a slice, unless a request says otherwise: one usual page.
pub(crate) const SLICE_BYTES: usize = MIB;

/// Rows read first where a few nearly always settle a question, such as whether a column rises.
pub(crate) const FIRST_LOOK_ROWS: usize = 256;

/// One file of a table, or a table in memory.
pub(crate) trait Source: Send + Sync {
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

    /// The room that opening it under `budget` takes for a while, where that may be more than any run on it does.
    fn opening_bytes(&self, _budget: usize) -> usize {
        0
    }

    /// What its index would take beside what it does, had it been opened under `budget`.
    fn further_index_bytes(&self, _budget: usize) -> usize {
        0
    }

    /// Whether the types of its fields are only guesses, so that any column may be asked for as numbers.
    fn is_untyped(&self) -> bool {
        false
    }

    /// Goes through some rows of a column, in order.
    fn slices<'a>(
        &'a self,
        column: usize,
        mut rows: Range<usize>,
        request: Request<'a>,
    ) -> Result<Arrays<'a>> {
        let mut cursor = self.cursor(column, request.clone())?;
        Ok(Box::new(std::iter::from_fn(move || {
            (!rows.is_empty()).then(|| {
                request.reading.runtime.check()?;
                let slice = cursor.array(rows.start..rows.end.min(rows.start + request.max_rows))?;
                rows.start += slice.len();
                Ok(slice)
            })
        })))
    }

    /// Whether every value of a column comes back from the type `to` as it was.
    fn fits(&self, column: usize, to: &DataType, request: Request) -> Result<bool> {
        for slice in self.slices(column, 0..self.rows(), request)? {
            if !fits(&slice?, to) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The steps of an integer column, if each value is greater than the one before.
    fn rise(&self, column: usize, reading: &Reading) -> Result<Option<Steps>> {
        let first_look = Request { max_rows: FIRST_LOOK_ROWS, ..Request::new(reading) };
        let looked = FIRST_LOOK_ROWS.min(self.rows());
        let mut steps = Steps::default();
        for (rows, request) in [(0..looked, first_look), (looked..self.rows(), Request::new(reading))] {
            for slice in self.slices(column, rows, request)? {
                for value in cast(&slice?, &DataType::Int64).map_err(damaged)?.as_primitive::<Int64Type>() {
                    let Some(value) = value else { return Ok(None) };
                    steps.add(Steps::of(value));
                }
                if !steps.rise() {
                    return Ok(None);
                }
            }
        }
        Ok(Some(steps))
    }
}

type Arrays<'a> = Box<dyn Iterator<Item = Result<ArrayRef>> + 'a>;

/// Reads one column, from any row. Going forward is cheapest.
///
/// Each method returns a slice that starts at `rows.start` and has from one row to all that were
/// asked for, as suits the format. The caller asks for no more than [`Request::max_rows`].
pub(crate) trait Cursor: Send {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef>;

    /// The slice as numbers, `length` to a row.
    fn cells(&mut self, rows: Range<usize>, length: usize) -> Result<Cells> {
        Cells::from_array(&self.array(rows.clone())?, length, rows.start)
    }
}

/// What the table does with a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Nothing,
    Feature,
    /// Carried, and to be joined on: its spelling matters.
    Key,
    /// Carried as text, which is its common type in all files.
    Text,
    Carried,
}

impl Use {
    pub fn is_carried(self) -> bool {
        matches!(self, Self::Key | Self::Text | Self::Carried)
    }
}

/// Bytes of a row's carried values up to which the budget's margin covers them: twice the pages that most writers aim at.
pub(crate) const MAX_SHORT_BYTES: usize = 2 * MIB;

/// Bytes of a value that is short among any count of columns: the least slice of a column holds it.
pub(crate) const MIN_SLICE_BYTES: usize = 2 << 10;

/// The bytes up to which a value is short, where the columns have those `uses`.
pub(crate) fn short_bytes(uses: impl IntoIterator<Item = Use>) -> usize {
    let carried = uses.into_iter().filter(|usage| usage.is_carried()).count();
    (MAX_SHORT_BYTES / carried.max(1)).max(MIN_SLICE_BYTES)
}

/// What a cursor holds while it reads.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Footprint {
    /// Memory held for pages and dictionaries.
    pub bytes: usize,
    /// Rows that are decompressed together; 0 where any row can be read alone.
    pub page_rows: usize,
    /// The longest value, or 0 if all are short. In a column with pages it is only a bound.
    pub value_bytes: usize,
    /// Memory held for a dictionary that a copy of the column would have too.
    pub dictionary_bytes: usize,
}

/// How a cursor will be used.
#[derive(Clone)]
pub(crate) struct Request<'a> {
    pub reading: Reading<'a>,
    /// The most rows of a slice.
    pub max_rows: usize,
    /// About the most bytes of a slice whose rows vary in size. One row may exceed it.
    pub max_bytes: usize,
    /// The length that every vector of the column should have, if it holds the features.
    pub length: Option<usize>,
    /// Whether the aim is only to see the first vector, so that a guess at `length` will do.
    pub probing: bool,
    /// The only cells of each vector that will be looked at.
    pub cells: Option<&'a [usize]>,
}

impl<'a> Request<'a> {
    pub fn new(reading: &Reading<'a>) -> Self {
        Self {
            reading: reading.clone(),
            max_rows: SLICE_BYTES / size_of::<f64>(),
            max_bytes: SLICE_BYTES,
            length: None,
            probing: false,
            cells: None,
        }
    }
}
