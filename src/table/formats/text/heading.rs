//! Where the rows of numbers begin, and which line above them names the columns.

use std::collections::HashSet;

use super::first_line::has_names;
use super::records::{Records, usual_width};
use super::spelling::{is_missing, is_number, is_whole, trimmed};
use crate::table::columns::is_key_name;
use crate::{Result, Runtime};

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
    /// The warning for a line that was taken for no row, and could be one.
    pub remark: Option<(&'static str, String)>,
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
            (None, None, Some(first)) => {
                has_names(&head[first], &head[first + 1..], shape.has_corner(&head[first]))?.then_some(first)
            }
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
        let is_counted = |names: &Record| names.iter().filter(|name| is_number(name)).take(2).eq(["0", "1"]);
        let remark = if has_header.is_none() && header == first && !names.as_ref().is_none_or(is_counted) {
            Some((
                "numeric_header",
                "its first numbers are taken for names; --header yes or --header no settles it".into(),
            ))
        } else {
            (units > 0).then(|| ("skipped_lines", "the words below its header are taken for units".into()))
        };
        Ok(Self { names, width, records, remark, required, is_labelled })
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
        let written =
            Vec::from_iter(head.iter().filter(|record| not_empty(record) > 0 && !is_comment(record)));
        let mut rows =
            if written.len() > 1 { written[written.len() / 2..].into() } else { Vec::from_iter(head.last()) };
        let width = usual_width(rows.iter().map(|record| record.len()));
        rows.retain(|record| record.len() == width);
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
        record.len() >= self.filled && !is_comment(record)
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

    /// Whether the first cell of `line` is empty above row labels, or a name above labels with digits.
    fn has_corner(&self, line: &Record) -> bool {
        let has_digit = |cell: &str| cell.contains(|letter: char| letter.is_ascii_digit());
        let is_name =
            is_word(&line[0]) && !has_digit(&line[0]) && self.rows.iter().all(|row| has_digit(&row[0]));
        is_name || line[0].is_empty() && self.has_row_labels()
    }
}

/// The cells up to the last that is not empty.
fn filled(record: &[String]) -> usize {
    record.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

fn is_comment(record: &Record) -> bool {
    record[0].starts_with("# ")
}

fn not_empty(record: &Record) -> usize {
    record.iter().filter(|cell| !cell.is_empty()).count()
}

fn is_word(cell: &str) -> bool {
    !is_missing(cell) && !is_number(cell)
}
