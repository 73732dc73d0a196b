//! What only the values of a column tell: whether it counts rows, and how long its vectors are.

use arrow::datatypes::DataType;

use crate::table::bytes::Reading;
use crate::table::columns::{Kind, Rise};
use crate::table::joined::TableFile;
use crate::table::source::{FIRST_LOOK_ROWS, Request, Steps, first_length};
use crate::{InputError, Result};

/// Rises in a row from which a column is taken for a counter. Chance gives five once in 720 times.
const MIN_RISES: usize = 5;

/// Rises needed if the count starts again in each file, where chance has more ways.
const MIN_RISES_WITHIN_FILES: usize = 32;

/// Whether a column is of integers that strictly rise, through the table or within each file, and how.
pub(super) fn rise(files: &[TableFile], column: usize, reading: &Reading) -> Result<Option<Rise>> {
    let mut throughout = Steps::default();
    let mut within_files = Steps::default();
    for file in files {
        let Some(place) = file.place(column) else { return Ok(None) };
        let field = &file.source.fields()[place];
        if !field.data_type().is_integer() {
            return Ok(None);
        }
        let Some(steps) = file.guarded(Some(field.name()), || file.source.rise(place, reading))? else {
            return Ok(None);
        };
        throughout.add(steps);
        within_files.add_apart(steps);
    }
    let rows = files.last().map_or(0, |file| file.rows.end);
    let steps = if rows - files.len() >= MIN_RISES_WITHIN_FILES {
        Some(within_files)
    } else {
        Some(throughout).filter(|steps| steps.rise() && rows > MIN_RISES)
    };
    Ok(steps.map(|steps| if steps.are_even() { Rise::Even } else { Rise::Uneven }))
}

/// The length of the first vector in any file.
pub(super) fn vector_length(files: &[TableFile], column: usize, reading: &Reading) -> Result<usize> {
    for file in files {
        let name = file.field(column).map(|field| field.name().as_str());
        if let Some((_, length)) = file.guarded(name, || first_length_in(file, column, reading))? {
            return Ok(length);
        }
    }
    Err(InputError::new("every vector is null", "check the job that wrote it").into())
}

/// The row and the length of a file's first vector.
pub(super) fn first_length_in(
    file: &TableFile,
    column: usize,
    reading: &Reading,
) -> Result<Option<(usize, usize)>> {
    let Some(place) = file.place(column) else { return Ok(None) };
    match file.source.fields()[place].data_type() {
        DataType::FixedSizeList(_, length) => return Ok(Some((0, *length as usize))),
        other if Kind::of(other) != Kind::Vector => return Ok(None),
        _ => {}
    }
    let request = Request { probing: true, max_rows: FIRST_LOOK_ROWS, ..Request::new(reading) };
    let mut row = 0;
    for slice in file.source.slices(place, 0..file.rows.len(), request)? {
        let slice = slice?;
        if let Some((within, length)) = first_length(&slice) {
            return Ok(Some((row + within, length)));
        }
        row += slice.len();
    }
    Ok(None)
}
