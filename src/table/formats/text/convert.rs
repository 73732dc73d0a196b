//! From the cells of a batch to Arrow arrays.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, NullArray, StringArray};
use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use arrow::datatypes::{DataType, Field};

use super::body::TextBatch;
use super::profile::{CellKind, Profile};
use super::spelling::{Decimal, boolean, is_missing, parse, unquoted};
use crate::table::source::Use;
use crate::{Error, InputError, Result};

/// Characters of a cell that a message shows.
const MAX_SHOWN_CHARS: usize = 40;

/// The type that a column is staged in. A carried one is text unless another type loses nothing.
/// `decimal` is `None` where the mark is in doubt.
pub(super) fn stored_type(profile: Profile, used: Use, decimal: Option<Decimal>) -> DataType {
    match (profile.kind, used) {
        (CellKind::Empty, _) => DataType::Null,
        (CellKind::Booleans, _) => DataType::Boolean,
        (CellKind::Integers, _) if !profile.has_words => DataType::Int64,
        (_, Use::Feature) => DataType::Float64,
        (CellKind::Reals, Use::Carried) if !profile.has_words && decimal.is_some() => DataType::Float64,
        _ => DataType::Utf8,
    }
}

/// One column, in the type of `field`. `text` is [`TextBatch::text`].
pub(super) fn column<'a>(
    batch: &'a TextBatch,
    text: impl Fn(usize, usize) -> Option<&'a str>,
    Profile { place, kind, .. }: Profile,
    field: &Field,
    decimal: Decimal,
) -> Result<ArrayRef> {
    let refuse = |row: usize, fault: &str, remedy: &str| -> Error {
        let cell: String =
            String::from_utf8_lossy(batch.cell(row, place)).trim().chars().take(MAX_SHOWN_CHARS).collect();
        let cause = format!("{cell:?} on line {} is {fault}", batch.lines[row]);
        InputError::new(cause, remedy).row(batch.first_row + row).column(field.name()).into()
    };
    let text = |row| text(row, place).ok_or_else(|| refuse(row, "not UTF-8", "save the file as UTF-8"));
    let number = |row| {
        let cell = text(row)?.trim();
        let seconds = || string_to_timestamp_nanos(cell).ok().map(|nanos| nanos as f64 / 1e9);
        let fault =
            if decimal == Decimal::Comma { "not a number with a decimal comma" } else { "not a number" };
        let remedy = "correct or empty that cell, or leave the column out with --exclude or --features";
        match parse(cell, decimal).or_else(|| (kind == CellKind::Dates).then(seconds)?) {
            None if !is_missing(cell) => Err(refuse(row, fault, remedy)),
            value => Ok(value),
        }
    };
    let rows = 0..batch.rows();
    Ok(match field.data_type() {
        DataType::Null => Arc::new(NullArray::new(batch.rows())),
        DataType::Float64 => Arc::new(rows.map(number).collect::<Result<Float64Array>>()?),
        DataType::Int64 => {
            Arc::new(rows.map(|row| Ok(text(row)?.trim().parse().ok())).collect::<Result<Int64Array>>()?)
        }
        DataType::Boolean => {
            Arc::new(rows.map(|row| Ok(boolean(text(row)?.trim()))).collect::<Result<BooleanArray>>()?)
        }
        _ => {
            // Spaces around a cell pad the line, and are no part of what was typed.
            let word = |row| Ok(Some(unquoted(text(row)?.trim_matches(' '))).filter(|cell| !cell.is_empty()));
            Arc::new(rows.map(word).collect::<Result<StringArray>>()?)
        }
    })
}
