//! Where the rows of numbers begin, and which line above them names the columns.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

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
        let shape = Shape::of(head);
        let from = shape.title_records(head);
        let first_row = (from..head.len()).find(|&i| shape.is_row(&head[i]));
        let header = match first_row {
            // With no numbers to go by, the first full record is the header if any record has words.
            None => (shape.most_names(head, 0..head.len()))
                .and(head.iter().position(|record| shape.is_full(record))),
            Some(first) => {
                let is_scale = || is_scale(&head[first], &head[first + 1..], shape.words(&head[first]));
                let named = shape.most_names(head, from..first).filter(|&i| shape.words(&head[i]) > 0);
                named.or_else(|| is_scale().then_some(first))
            }
        };
        let above_rows = &head[..first_row.unwrap_or(0)];
        let below_header = header.map_or(0, |header| {
            above_rows.iter().skip(header + 1).take_while(|record| shape.is_units(record)).count()
        });
        let unobserved_rows = above_rows.iter().rev().take_while(|record| shape.is_unobserved(record));
        let records = match header {
            Some(header) => header + 1 + below_header,
            None => above_rows.len() - unobserved_rows.count(),
        };

        let has_header = header.is_some();
        let mut names = header.map_or(vec![], |header| header_names(&head[header], shape.filled));
        // R gives the column of row labels no header cell at all. Any other short header is an error.
        if has_header && names.len() + 1 == shape.filled && shape.has_row_labels() {
            names.insert(0, String::new());
        }
        let mut required = names.len();
        if !has_header || names.len() >= shape.filled {
            let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
            required = shape.filled.max(named);
            names.resize(shape.numeric.len().max(required), String::new());
        }
        let is_unnamed = has_header && names[0].is_empty();
        let is_labelled =
            is_unnamed || shape.numeric.contains(&false) || names.iter().any(|name| is_key_name(name));
        Self { names, is_labelled, has_header, records, below_header, required }
    }
}

/// What rows are like, going by the later half of the first records, which is clear of titles.
struct Shape<'a> {
    /// Those of that half that have the most common count of cells.
    rows: Vec<&'a Vec<String>>,
    /// For each of their columns, whether at least half of its observed cells are numbers.
    numeric: Vec<bool>,
    /// Their columns up to the last that is not empty.
    filled: usize,
}

impl<'a> Shape<'a> {
    fn of(head: &'a [Vec<String>]) -> Self {
        let later = &head[head.len() / 2..];
        let mut widths = BTreeMap::new();
        later.iter().for_each(|record| *widths.entry(record.len()).or_insert(0) += 1);
        let width = widths.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width);
        let rows: Vec<&Vec<String>> = later.iter().filter(|record| record.len() == width).collect();
        let last_filled = (0..width).rfind(|&j| rows.iter().any(|row| !row[j].is_empty()));
        let is_numeric = |j: usize| {
            let cells = || rows.iter().map(|row| &row[j]).filter(|cell| !is_missing(cell));
            2 * cells().filter(|cell| is_number(cell)).count() >= cells().count()
        };
        let numeric = (0..width).map(is_numeric).collect();
        Self { rows, numeric, filled: last_filled.map_or(width, |last| last + 1) }
    }

    /// The observed cells that a record has in the numeric columns.
    fn numeric_cells(&self, record: &'a [String]) -> impl Iterator<Item = &'a String> {
        let cells = record.iter().zip(&self.numeric);
        cells.filter(|(cell, numeric)| **numeric && !is_missing(cell)).map(|(cell, _)| cell)
    }

    fn numbers(&self, record: &'a [String]) -> usize {
        self.numeric_cells(record).filter(|cell| is_number(cell)).count()
    }

    fn words(&self, record: &'a [String]) -> usize {
        self.numeric_cells(record).filter(|cell| !is_number(cell)).count()
    }

    /// Whether a record spans the columns, and at least half of its cells are not empty.
    fn is_full(&self, record: &[String]) -> bool {
        let cells = record.iter().filter(|cell| !cell.is_empty()).count();
        record.len() + 1 >= self.filled && 2 * cells >= self.filled
    }

    fn is_row(&self, record: &'a [String]) -> bool {
        record.len() >= self.filled
            && self.numbers(record) > self.words(record)
            && (self.words(record) == 0 || self.is_full(record))
            && !record[0].starts_with("# ")
    }

    /// Below a header, only a line of several words is not a row. One word is a stray.
    fn is_units(&self, record: &'a [String]) -> bool {
        self.numbers(record) == 0 && (self.words(record) >= 2 || record.len() < self.filled)
    }

    fn is_unobserved(&self, record: &[String]) -> bool {
        record.len() >= self.filled
            && distinct_words(record) == 0
            && record.iter().any(|cell| !cell.is_empty())
    }

    /// The count of records above a plain header, if all are titles: there `Year,2026` is no row,
    /// though it may look like one.
    fn title_records(&self, head: &'a [Vec<String>]) -> usize {
        let is_header = |record: &'a Vec<String>| {
            record.len() >= self.filled
                && self.words(record) >= self.filled.div_ceil(2).max(2)
                && distinct_words(record) >= self.filled
        };
        let is_title = |record: &'a Vec<String>| {
            distinct_words(record) > 0 && !self.is_full(record) || !self.is_row(record)
        };
        let header = head[..head.len() / 2].iter().position(is_header);
        header.filter(|&header| head[..header].iter().all(is_title)).unwrap_or(0)
    }

    /// The first of the records `among` that names the most columns, if any names one.
    fn most_names(&self, head: &[Vec<String>], among: Range<usize>) -> Option<usize> {
        let named = among.filter(|&i| self.is_full(&head[i]) && distinct_words(&head[i]) > 0);
        named.rev().max_by_key(|&i| (head[i].len() >= self.filled, distinct_words(&head[i])))
    }

    /// Whether the first column has words or whole numbers, and none twice.
    fn has_row_labels(&self) -> bool {
        let labels = || self.rows.iter().map(|row| &row[0]);
        labels().all(|label| either(label).is_none_or(|number| number.fract() == 0.0))
            && labels().collect::<HashSet<_>>().len() == self.rows.len()
    }
}

fn distinct_words(record: &[String]) -> usize {
    record.iter().filter(|cell| !is_missing(cell) && !is_number(cell)).collect::<HashSet<_>>().len()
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
