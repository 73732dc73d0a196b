//! From the cells of a batch to Arrow arrays.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, NullArray, StringArray};
use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use arrow::datatypes::{DataType, Field};

use super::body::TextBatch;
use super::spelling::{Decimal, boolean, is_missing, parse, trimmed, unquoted};
use crate::{InputError, Result};

/// Characters of a cell that a message shows.
const MAX_SHOWN_CHARS: usize = 40;

/// How the numbers of a file are read.
#[derive(Clone, Copy)]
pub(super) struct Notation {
    pub decimal: Decimal,
    /// Whether some number showed the mark. If none did, it is the one that goes with the separator.
    pub is_shown: bool,
}

/// One column, in the type of `field`. As numbers, dates are seconds.
pub(super) fn column(
    batch: &TextBatch,
    place: usize,
    field: &Field,
    notation: Notation,
    has_dates: bool,
) -> Result<ArrayRef> {
    let number = |(row, cell): (usize, &str)| {
        let seconds = || string_to_timestamp_nanos(cell).ok().map(|nanos| nanos as f64 / 1e9);
        let correct = "correct or empty that cell, or leave the column out with --exclude or --features";
        let (fault, remedy) = match parse(cell, notation.decimal).or_else(|| has_dates.then(seconds)?) {
            Some(_) if !notation.is_shown && !has_dates && cell.contains(notation.decimal.marks().1) => (
                "may have decimals or thousands, and nothing in the file tells which",
                "save it with decimal points and no marks for thousands, separated by commas",
            ),
            value if value.is_some() || is_missing(cell) => return Ok(value),
            _ if notation.decimal == Decimal::Comma => ("is not a number with a decimal comma", correct),
            _ => ("is not a number", correct),
        };
        let shown: String = cell.chars().take(MAX_SHOWN_CHARS).collect();
        let cause = format!("{shown:?} on line {} {fault}", batch.lines[row]);
        Err(InputError::new(cause, remedy).row(batch.first_row + row).column(field.name()).into())
    };
    // Spaces around a cell pad the line, and are no part of what was typed.
    let word = |cell| {
        let bare = str::trim_matches(cell, ' ');
        Some(if cell.starts_with(' ') { unquoted(bare) } else { bare }).filter(|cell| !cell.is_empty())
    };
    let cells = (0..batch.lines.len()).map(|row| &batch.cells[row * batch.width + place]);
    Ok(match field.data_type() {
        DataType::Null => Arc::new(NullArray::new(cells.len())),
        DataType::Float64 => {
            Arc::new(cells.map(trimmed).enumerate().map(number).collect::<Result<Float64Array>>()?)
        }
        DataType::Int64 => {
            Arc::new(Int64Array::from_iter(cells.map(|cell| trimmed(cell).parse::<i64>().ok())))
        }
        DataType::Boolean => Arc::new(BooleanArray::from_iter(cells.map(trimmed).map(boolean))),
        _ => Arc::new(StringArray::from_iter(cells.map(word))),
    })
}
