//! From the cells of a chunk to Arrow arrays.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, NullArray, StringArray};
use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use arrow::datatypes::{DataType, Field};

use super::body::Chunk;
use super::number::{Decimal, boolean, is_missing, parse};
use super::survey::{Content, Summary};
use crate::table::source::Use;
use crate::{Error, InputError, Result};

/// Characters of a cell that a message shows.
const SHOWN: usize = 40;

/// The type that a column is staged in. A carried one is text unless another type loses nothing.
/// `certain` is whether the decimal mark is known.
pub(super) fn stored_type(summary: Summary, used: Use, certain: bool) -> DataType {
    match (summary.content, used) {
        (Content::Empty, _) => DataType::Null,
        (Content::Booleans, _) => DataType::Boolean,
        (Content::Integers, _) if !summary.has_words => DataType::Int64,
        (_, Use::Feature) => DataType::Float64,
        (Content::Reals, Use::Carried) if !summary.has_words && certain => DataType::Float64,
        _ => DataType::Utf8,
    }
}

/// The column at `place` in each line, in the type of `field`. `text` is [`Chunk::text`].
pub(super) fn column<'a>(
    chunk: &'a Chunk,
    text: impl Fn(usize, usize) -> Option<&'a str>,
    (place, summary): (usize, Summary),
    field: &Field,
    decimal: Decimal,
) -> Result<ArrayRef> {
    let refuse = |row: usize, fault: &str, remedy: &str| -> Error {
        let cell: String =
            String::from_utf8_lossy(chunk.cell(row, place)).trim().chars().take(SHOWN).collect();
        let cause = format!("{cell:?} on line {} is {fault}", chunk.lines[row]);
        InputError::new(cause, remedy).row(chunk.first_row + row).column(field.name()).into()
    };
    let text = |row| text(row, place).ok_or_else(|| refuse(row, "not UTF-8", "save the file as UTF-8"));
    let number = |row| {
        let cell = text(row)?.trim();
        let seconds = || {
            string_to_timestamp_nanos(cell)
                .ok()
                .filter(|_| summary.content == Content::Dates)
                .map(|nanos| nanos as f64 / 1e9)
        };
        match parse(cell, decimal) {
            None if !is_missing(cell) => seconds().map(Some).ok_or_else(|| {
                let fault = if decimal == Decimal::Comma {
                    "not a number with a decimal comma"
                } else {
                    "not a number"
                };
                refuse(
                    row,
                    fault,
                    "correct or empty that cell, or leave the column out with --exclude or --features",
                )
            }),
            value => Ok(value),
        }
    };
    let rows = 0..chunk.rows();
    Ok(match field.data_type() {
        DataType::Null => Arc::new(NullArray::new(chunk.rows())),
        DataType::Float64 => Arc::new(rows.map(number).collect::<Result<Float64Array>>()?),
        DataType::Int64 => {
            Arc::new(rows.map(|row| Ok(text(row)?.trim().parse().ok())).collect::<Result<Int64Array>>()?)
        }
        DataType::Boolean => {
            Arc::new(rows.map(|row| Ok(boolean(text(row)?.trim()))).collect::<Result<BooleanArray>>()?)
        }
        _ => {
            // Spaces around a cell pad the line, and are no part of what was typed.
            let word =
                |row| Ok(Some(super::unquoted(text(row)?.trim_matches(' '))).filter(|cell| !cell.is_empty()));
            Arc::new(rows.map(word).collect::<Result<StringArray>>()?)
        }
    })
}
