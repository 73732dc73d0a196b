//! Where the rows of numbers begin, and which line above them names the columns.

use std::collections::{BTreeMap, HashSet};

use csv::ByteRecord;

use super::records::Records;
use super::spelling::{either, is_missing, is_number, unquoted};
use crate::runtime::MIB;
use crate::table::columns::is_key_name;
use crate::{Result, Runtime};

/// Numbers in strict order from which a line is taken for a scale, such as years or wavelengths.
/// Chance puts eight in order once in 20,000 times.
const MIN_SCALE_NUMBERS: usize = 8;

/// Records among which the header is looked for: more than any title takes.
const MAX_HEAD_RECORDS: usize = 200;

/// Records that are looked at even if they are longer than a mebibyte together.
const MIN_HEAD_RECORDS: usize = 8;

/// Bytes that a cell of the first records takes beside its text.
const HEAD_CELL_BYTES: usize = 64;

/// The top of a file.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Heading {
    /// One for each column; empty where the file has none.
    pub names: Vec<String>,
    pub has_header: bool,
    /// The records above the first row.
    pub records: usize,
    /// How many of those lie between the header and the rows, as units do.
    pub below_header: usize,
    /// The cells that a row must have. The others come from separators at the ends of lines.
    pub required: usize,
    /// Whether rows have a key or a text. A line of nothing but separators is then a gap in a
    /// spreadsheet; among plain numbers it is how an unobserved row is written.
    pub is_labelled: bool,
}

impl Heading {
    pub fn read(mut records: Records, runtime: &Runtime) -> Result<Self> {
        let mut head = vec![];
        let mut record = ByteRecord::new();
        let mut memory = vec![];
        let mut bytes = 0;
        let wants_more = |count, bytes| count < MIN_HEAD_RECORDS || count < MAX_HEAD_RECORDS && bytes < MIB;
        while wants_more(head.len(), bytes) && records.next(&mut record)? {
            bytes += record.as_slice().len() + record.len();
            let held = record.as_slice().len() + record.len() * HEAD_CELL_BYTES;
            memory.push(runtime.reserve(held, "the first lines of a text file")?);
            let trimmed = |cell| unquoted(String::from_utf8_lossy(cell).trim()).to_owned();
            head.push(record.iter().map(trimmed).collect());
        }
        Ok(Self::of(&head))
    }

    /// `head` is the first records, trimmed.
    fn of(head: &[Vec<String>]) -> Self {
        let body = &head[head.len() / 2..];
        let mut widths = BTreeMap::new();
        body.iter().for_each(|record| *widths.entry(record.len()).or_insert(0) += 1);
        let width = widths.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width);
        let body: Vec<&Vec<String>> = body.iter().filter(|record| record.len() == width).collect();
        let filled = (0..width)
            .rfind(|&j| body.iter().any(|record| !record[j].is_empty()))
            .map_or(width, |last| last + 1);
        let is_numeric = |j: usize| {
            let cells = || body.iter().map(|record| &record[j]).filter(|cell| !is_missing(cell));
            2 * cells().filter(|cell| is_number(cell)).count() >= cells().count()
        };
        let numeric: Vec<bool> = (0..width).map(is_numeric).collect();

        // The numbers and the words that a record has in the numeric columns.
        let count = |record: &[String], wanted: fn(&str) -> bool| {
            let cells = record.iter().zip(&numeric).filter(|(cell, numeric)| **numeric && !is_missing(cell));
            cells.filter(|(cell, _)| wanted(cell)).count()
        };
        let numbers = |record: &[String]| count(record, is_number);
        let words = |record: &[String]| count(record, |cell| !is_number(cell));
        let is_full = |record: &[String]| {
            record.len() + 1 >= filled && 2 * record.iter().filter(|cell| !cell.is_empty()).count() >= filled
        };
        let is_row = |record: &Vec<String>| {
            record.len() >= filled
                && numbers(record) > words(record)
                && (words(record) == 0 || is_full(record))
                && !record[0].starts_with("# ")
        };
        let distinct = |record: &[String]| {
            record.iter().filter(|cell| !is_missing(cell) && !is_number(cell)).collect::<HashSet<_>>().len()
        };
        let names_most = |records: std::ops::Range<usize>| {
            records
                .filter(|&i| is_full(&head[i]) && distinct(&head[i]) > 0)
                .rev()
                .max_by_key(|&i| (head[i].len() >= filled, distinct(&head[i])))
        };
        // `Year,2026` above a header is no row, though it may look like one.
        let is_header = |record: &Vec<String>| {
            record.len() >= filled && words(record) >= filled.div_ceil(2).max(2) && distinct(record) >= filled
        };
        let first_header = head[..head.len() / 2].iter().position(is_header);
        let is_titled = |header: &usize| {
            head[..*header].iter().all(|record| distinct(record) > 0 && !is_full(record) || !is_row(record))
        };
        let from = first_header.filter(is_titled).unwrap_or(0);

        let first_row = (from..head.len()).find(|&i| is_row(&head[i]));
        let header = match first_row {
            None => names_most(0..head.len()).and(head.iter().position(|record| is_full(record))),
            Some(first) => names_most(from..first)
                .filter(|&i| words(&head[i]) > 0)
                .or_else(|| is_scale(&head[first], &head[first + 1..], words(&head[first])).then_some(first)),
        };
        let records = first_row.unwrap_or(0);
        // Below a header, only a line of several words is not a row. One word is a stray.
        let is_units =
            |record: &&Vec<String>| numbers(record) == 0 && (words(record) >= 2 || record.len() < filled);
        let below_header = header.map_or(0, |header| {
            head[header + 1..records.max(header + 1)].iter().take_while(is_units).count()
        });
        let is_unobserved = |record: &&Vec<String>| {
            record.len() >= filled && distinct(record) == 0 && record.iter().any(|cell| !cell.is_empty())
        };
        let records = match header {
            Some(header) => header + 1 + below_header,
            None => records - head[..records].iter().rev().take_while(is_unobserved).count(),
        };

        let mut names = header.map_or(vec![], |header| header_names(&head[header], filled));
        // R gives the column of row labels no header cell at all. Any other short header is an error.
        let has_row_labels = || {
            body.iter().all(|record| either(&record[0]).is_none_or(|label| label.fract() == 0.0))
                && body.iter().map(|record| &record[0]).collect::<HashSet<_>>().len() == body.len()
        };
        if header.is_some() && names.len() + 1 == filled && has_row_labels() {
            names.insert(0, String::new());
        }
        let is_short = header.is_some() && names.len() < filled;
        let width = if is_short { names.len() } else { width };
        let filled = if is_short { names.len() } else { filled };
        let required = filled.max(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        names.resize(width.max(required), String::new());
        let is_unnamed = header.is_some() && names[0].is_empty();
        let is_labelled =
            is_unnamed || numeric.contains(&false) || names.iter().any(|name| is_key_name(name));
        Self { names, is_labelled, has_header: header.is_some(), records, below_header, required }
    }
}

fn header_names(header: &[String], filled: usize) -> Vec<String> {
    let mut names = header.to_vec();
    // NumPy writes its header as a comment.
    if names[0] == "#" && names.len() > filled {
        names.remove(0);
    } else if let Some(name) = names[0].strip_prefix("# ") {
        names[0] = name.to_owned();
    }

    names
}

/// Whether a first line of numbers is a header: pandas' `0,1,2`, or a scale that no row is like.
fn is_scale(record: &[String], rows: &[Vec<String>], words: usize) -> bool {
    let numbers = |record: &[String]| record.iter().filter_map(|cell| either(cell)).collect::<Vec<f64>>();
    let in_order = |numbers: &[f64]| numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b);
    let counts = |record: &[String]| {
        record.iter().filter(|cell| is_number(cell)).zip(0..).all(|(cell, place)| *cell == place.to_string())
    };
    let own = numbers(record);
    let has_fractions = rows.iter().flat_map(|row| numbers(row)).any(|number| number.fract() != 0.0);
    let is_labelled = words > 0 || record[0].is_empty();
    let is_counted = counts(record)
        && !rows.iter().any(|row| counts(row))
        && (own.len() > 3 || has_fractions || is_labelled);
    let is_alone = || 2 * rows.iter().filter(|row| in_order(&numbers(row))).count() < rows.len();
    is_counted
        || in_order(&own)
            && own.len() >= if is_labelled { MIN_SCALE_NUMBERS / 2 } else { MIN_SCALE_NUMBERS }
            && is_alone()
}
