//! Where the rows of numbers begin, and which line above them names the columns.

use std::collections::{BTreeMap, HashSet};

use super::records::Records;
use super::spelling::{either, is_missing, is_number, trimmed};
use crate::table::columns::is_key_name;
use crate::{InputError, Result, Runtime};

/// Numbers from which a strict order is no accident: chance puts eight in order once in 20,000 times.
const MIN_ORDERED_NUMBERS: usize = 8;

/// Numbers from which even steps are no accident, and the share by which a step may differ from the first.
const MIN_EVEN_NUMBERS: usize = 4;
const MAX_STEP_ERROR: f64 = 0.1;

/// A number is far from a column of at least this many if it lies that many times their range outside it.
const MIN_RANGE_NUMBERS: usize = 8;
const FAR_RANGES: f64 = 3.0;

/// Bytes that a cell of the first records takes beside its text.
const HEAD_CELL_BYTES: usize = 64;

type Record = Vec<String>;

/// The top of a file.
pub(super) struct Heading {
    /// One for each column, if there is a header.
    pub names: Option<Vec<String>>,
    /// The count of columns.
    pub width: usize,
    /// The records above the first row.
    pub records: usize,
    /// Whether some of those lie between the header and the rows.
    pub has_units: bool,
    /// The cells that a row must have. The others come from separators at the ends of lines.
    pub required: usize,
    /// Whether rows have a key or a text. A line of nothing but separators is then a gap in a
    /// spreadsheet; among plain numbers it is how an unobserved row is written.
    pub is_labelled: bool,
}

impl Heading {
    /// `has_header` is the user's word, if there is one.
    pub fn read(records: Records, has_header: Option<bool>, runtime: &Runtime) -> Result<Self> {
        let mut head: Vec<Record> = vec![];
        let mut memory = vec![];
        for record in records.head() {
            let bytes = record.as_slice().len() + record.len() * HEAD_CELL_BYTES;
            memory.push(runtime.reserve(bytes, "the first lines of a text file")?);
            head.push(record.iter().map(|cell| trimmed(cell).to_owned()).collect());
        }
        let shape = Shape::of(&head);
        let first = shape.first_row(&head);
        let above = &head[..first.unwrap_or(head.len())];
        let header = match (has_header, shape.names_among(above), first) {
            (Some(false), ..) => None,
            (_, named @ Some(_), _) => named,
            (None, None, Some(first)) => shape.are_names(&head[first], &head[first + 1..])?.then_some(first),
            (_, None, _) => first,
        };
        let below = above.iter().skip(header.map_or(above.len(), |header| header + 1));
        let units = below.take_while(|record| shape.is_units(record)).count();
        let may_be_row =
            |record: &&Record| shape.spans(record) && (has_header.is_some() || shape.words(record) == 0);
        let titles = above.len() - above.iter().rev().take_while(may_be_row).count();
        let records = header.map_or(titles, |header| header + 1 + units);

        let mut names = header.map(|header| shape.names(&head[header]));
        let (width, required) = match &names {
            // A header that is too short makes the first row an error.
            Some(names) if names.len() < shape.filled => (names.len(), names.len()),
            Some(names) => (shape.numeric.len().max(filled(names)), shape.filled.max(filled(names))),
            None => (shape.numeric.len(), shape.filled),
        };
        names.iter_mut().for_each(|names| names.resize(width, String::new()));
        let has_key = |names: &Record| names[0].is_empty() || names.iter().any(|name| is_key_name(name));
        let is_labelled = shape.numeric.contains(&false) || names.as_ref().is_some_and(has_key);
        Ok(Self { names, width, required, records, has_units: units > 0, is_labelled })
    }
}

/// What rows are like, going by the later half of the first records, which is clear of titles.
struct Shape<'a> {
    /// Those of that half that have the most common count of cells.
    rows: Vec<&'a Record>,
    /// For each of their columns, whether at least half of its observed cells are numbers.
    numeric: Vec<bool>,
    /// Their columns up to the last that is not empty.
    filled: usize,
}

impl<'a> Shape<'a> {
    fn of(head: &'a [Record]) -> Self {
        let later = &head[head.len() / 2..];
        let mut widths = BTreeMap::new();
        later.iter().for_each(|record| *widths.entry(record.len()).or_insert(0) += 1);
        let width = widths.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width);
        let rows: Vec<&Record> = later.iter().filter(|record| record.len() == width).collect();
        let is_numeric = |j: usize| {
            let cells = || rows.iter().map(|row| &row[j]).filter(|cell| !is_missing(cell));
            2 * cells().filter(|cell| is_number(cell)).count() >= cells().count()
        };
        let filled = rows.iter().map(|row| filled(row)).max().filter(|&count| count > 0).unwrap_or(width);
        Self { numeric: (0..width).map(is_numeric).collect(), rows, filled }
    }

    /// The numbers that a record has in the numeric columns.
    fn numbers(&self, record: &Record) -> usize {
        record.iter().zip(&self.numeric).filter(|&(cell, &numeric)| numeric && is_number(cell)).count()
    }

    /// The words that it has there.
    fn words(&self, record: &Record) -> usize {
        record.iter().zip(&self.numeric).filter(|&(cell, &numeric)| numeric && is_word(cell)).count()
    }

    /// Whether a record has a cell for each column, and is no comment.
    fn spans(&self, record: &Record) -> bool {
        record.len() >= self.filled && !record[0].starts_with("# ")
    }

    /// The first record of numbers. One that is mostly empty may be a title, such as `Year,2026,,`.
    fn first_row(&self, head: &[Record]) -> Option<usize> {
        let is_row = |record: &Record| self.spans(record) && self.numbers(record) > self.words(record);
        let full = head.iter().position(|record| is_row(record) && 2 * not_empty(record) > self.filled);
        full.or_else(|| head.iter().position(is_row))
    }

    /// The first of `records` that names the most columns, if any has a word where rows have numbers.
    fn names_among(&self, records: &[Record]) -> Option<usize> {
        let has_numbers = self.rows.iter().any(|row| self.numbers(row) > 0);
        let is_full =
            |record: &Record| record.len() + 1 >= self.filled && 2 * not_empty(record) >= self.filled;
        let words =
            |record: &Record| HashSet::<_>::from_iter(record.iter().filter(|cell| is_word(cell))).len();
        let mut full = (0..records.len()).filter(|&i| is_full(&records[i]) && words(&records[i]) > 0);
        let fit = |record: &Record| {
            (record.len() == self.numeric.len(), record.len() >= self.filled, words(record))
        };
        match has_numbers {
            true => full.rev().filter(|&i| self.words(&records[i]) > 0).max_by_key(|&i| fit(&records[i])),
            false => full.next(),
        }
    }

    /// Below a header, only a line of several words is not a row. One word is a stray.
    fn is_units(&self, record: &Record) -> bool {
        self.numbers(record) == 0 && (self.words(record) >= 2 || record.len() < self.filled)
    }

    fn names(&self, header: &Record) -> Vec<String> {
        let mut names = header.clone();
        // NumPy writes its header as a comment, and R has no cell for its column of row labels.
        if names[0] == "#" && names.len() > self.filled {
            names.remove(0);
        } else if let Some(name) = names[0].strip_prefix("# ") {
            names[0] = name.to_owned();
        }
        if names.len() + 1 == self.filled && self.has_row_labels() {
            names.insert(0, String::new());
        }
        names
    }

    /// Whether the first column has words or whole numbers, and none twice.
    fn has_row_labels(&self) -> bool {
        let labels = self.rows.iter().map(|row| &row[0]).filter(|cell| !is_number(cell) || is_whole(cell));
        HashSet::<_>::from_iter(labels).len() == self.rows.len()
    }

    /// Whether a first `line` of numbers is a header. Two signs of one settle it, and a single one is an error.
    fn are_names(&self, line: &Record, rows: &[Record]) -> Result<bool> {
        let numbers = |record: &Record| Vec::from_iter(record.iter().filter_map(|cell| either(cell)));
        let own = numbers(line);
        let cells = Vec::from_iter(line.iter().enumerate().filter(|(_, cell)| is_number(cell)));
        let are_codes = cells.iter().all(|(_, cell)| is_whole(cell))
            && HashSet::<_>::from_iter(cells.iter().map(|(_, cell)| cell)).len() == cells.len();
        if !are_codes && !is_ordered(&own) && !is_even(&own) {
            return Ok(false);
        }
        let only_it = |has: fn(&[f64]) -> bool| has(&own) && !rows.iter().any(|row| has(&numbers(row)));
        let is_counted =
            are_codes && only_it(|numbers| numbers.iter().zip(0..).all(|(&x, j)| x == f64::from(j)));
        let is_unlike = 2 * cells.iter().filter(|(j, cell)| is_unlike(cell, *j, rows)).count() > cells.len();
        let signs = [is_counted, only_it(is_ordered), only_it(is_even), is_unlike];
        let has_corner = line[0].is_empty() && self.has_row_labels() || self.words(line) > 0;
        match signs.into_iter().filter(|&sign| sign).count() {
            1 if !has_corner => {
                let opening = line[..line.len().min(4)].join(", ");
                let cause =
                    format!("its first line of numbers, {opening:?} and so on, could be names or a row");
                Err(InputError::new(cause, "say which, with --header yes or --header no").into())
            }
            signs => Ok(signs > 0),
        }
    }
}

/// The cells up to the last that is not empty.
fn filled(record: &[String]) -> usize {
    record.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

fn not_empty(record: &Record) -> usize {
    record.iter().filter(|cell| !cell.is_empty()).count()
}

fn is_word(cell: &str) -> bool {
    !is_missing(cell) && !is_number(cell)
}

fn is_whole(cell: &str) -> bool {
    cell.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_ordered(numbers: &[f64]) -> bool {
    let is_strict = numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b);
    numbers.len() >= MIN_ORDERED_NUMBERS && is_strict
}

fn is_even(numbers: &[f64]) -> bool {
    let is_usual =
        |pair: &[f64]| ((pair[1] - pair[0]) / (numbers[1] - numbers[0]) - 1.0).abs() < MAX_STEP_ERROR;
    numbers.len() >= MIN_EVEN_NUMBERS && numbers.windows(2).all(is_usual)
}

/// Whether a number is whole where most of its `column` has decimals, or is far from all of it.
fn is_unlike(cell: &str, column: usize, rows: &[Record]) -> bool {
    let cells = Vec::from_iter(rows.iter().filter_map(|row| row.get(column)).filter(|cell| is_number(cell)));
    let numbers = || cells.iter().filter_map(|cell| either(cell));
    let lowest = numbers().fold(f64::INFINITY, f64::min);
    let highest = numbers().fold(f64::NEG_INFINITY, f64::max);
    let is_far = |x: f64| (lowest - x).max(x - highest) > FAR_RANGES * (highest - lowest);
    is_whole(cell) && 2 * cells.iter().filter(|cell| cell.contains(['.', ','])).count() > cells.len()
        || cells.len() >= MIN_RANGE_NUMBERS && either(cell).is_some_and(is_far)
}
