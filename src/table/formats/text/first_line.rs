//! Whether a first line of numbers holds names, as years and wavelengths do, or is a row.

use std::collections::HashSet;

use super::spelling::{is_number, is_whole, number};
use crate::{InputError, Result};

/// Numbers from which a strict order is no accident: chance puts eight in order once in 20,000 times.
const MIN_ORDERED_NUMBERS: usize = 8;

/// Numbers from which their steps or their order tell anything, and the share by which even steps may differ.
const MIN_SCALE_NUMBERS: usize = 4;
const MAX_STEP_ERROR: f64 = 0.1;

/// A pattern is no sign of a header if one row in this many has it too.
const ROWS_PER_CHANCE_PATTERN: usize = 20;

/// A number is far from a column of at least this many if it lies that many times their range outside it.
const MIN_RANGE_NUMBERS: usize = 8;
const FAR_RANGES: f64 = 3.0;

/// Two signs of a header settle it, none makes the `line` a row, and a single one is an error. `has_corner` is one:
/// that its first cell is not like the labels of the `rows`.
pub(super) fn has_names(line: &[String], rows: &[Vec<String>], has_corner: bool) -> Result<bool> {
    let numbers = |record: &[String]| Vec::from_iter(record.iter().filter_map(|cell| number(cell)));
    let own = numbers(line);
    let is_rare = |has: fn(&[f64]) -> bool| {
        has(&own)
            && ROWS_PER_CHANCE_PATTERN * rows.iter().filter(|row| has(&numbers(row))).count()
                < rows.len().max(1)
    };
    let cells = Vec::from_iter(line.iter().enumerate().filter(|(_, cell)| is_number(cell)));
    let codes = HashSet::<_>::from_iter(cells.iter().map(|(_, cell)| cell).filter(|cell| is_whole(cell)));
    let are_codes = codes.len() == cells.len();
    let unlike = || cells.iter().filter(|(j, cell)| is_unlike(cell, *j, rows)).count();
    let counts = |numbers: &[f64]| numbers.iter().zip(0..).all(|(&x, j)| x == f64::from(j));
    let signs = [
        are_codes && 2 * own.len() >= line.len() && is_rare(counts),
        has_corner && is_ordered(&own) || own.len() >= MIN_ORDERED_NUMBERS && is_rare(is_ordered),
        is_rare(is_even),
        (are_codes || is_ordered(&own)) && 2 * unlike() > cells.len(),
    ];
    let signs = signs.into_iter().filter(|&sign| sign).count();
    // By itself, an odd word above other words is only text.
    let is_text = signs == 0 && !line[0].is_empty() && !rows.iter().any(|row| is_number(&row[0]));
    match signs + usize::from(has_corner && !is_text) {
        1 if !rows.is_empty() => {
            let opening = line[..line.len().min(4)].join(", ");
            let cause = format!("its first line of numbers, {opening:?} and so on, could be names or a row");
            Err(InputError::new(cause, "say which, with --header yes or --header no").into())
        }
        signs => Ok(signs > 1),
    }
}

fn is_ordered(numbers: &[f64]) -> bool {
    numbers.len() >= MIN_SCALE_NUMBERS
        && (numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b))
}

fn is_even(numbers: &[f64]) -> bool {
    let is_usual =
        |pair: &[f64]| ((pair[1] - pair[0]) / (numbers[1] - numbers[0]) - 1.0).abs() < MAX_STEP_ERROR;
    numbers.len() >= MIN_SCALE_NUMBERS && numbers.windows(2).all(is_usual)
}

/// Whether a number is whole where most of its `column` has decimals, or is far from all of it.
fn is_unlike(cell: &str, column: usize, rows: &[Vec<String>]) -> bool {
    let cells = Vec::from_iter(rows.iter().filter_map(|row| row.get(column)).filter(|cell| is_number(cell)));
    let numbers = || cells.iter().filter_map(|cell| number(cell));
    let lowest = numbers().fold(f64::INFINITY, f64::min);
    let highest = numbers().fold(f64::NEG_INFINITY, f64::max);
    let is_far = |x: f64| (lowest - x).max(x - highest) > FAR_RANGES * (highest - lowest);
    is_whole(cell) && 2 * cells.iter().filter(|cell| cell.contains(['.', ','])).count() > cells.len()
        || cells.len() >= MIN_RANGE_NUMBERS && number(cell).is_some_and(is_far)
}
