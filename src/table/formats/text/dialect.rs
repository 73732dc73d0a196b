//! How a text file is written: its code page, its separator, and how it escapes a quote.

use std::cmp::Reverse;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

use super::records::{Dialect, READ_BYTES, Records, usual_width};
use super::spelling::{is_missing, is_number, trimmed};
use crate::table::bytes::{Access, Reader, Reading};
use crate::{InputError, Result};

/// Of two that do equally well, the earlier is taken.
const SEPARATORS: [char; 5] = [',', ';', '\t', '|', ' '];

/// Where more than one byte in this many is a control character, the file is not text.
const MIN_BYTES_PER_CONTROL: usize = 50;

/// How well a separator makes the first lines a table of numbers, by what counts most first. A general sniffer does
/// not look for numbers, and is misled by decimal commas, aligned columns and wide tables.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    has_numbers: bool,
    /// Those with the usual count of cells.
    lines: usize,
    /// In their numbers.
    digits: usize,
    splits: bool,
}

impl Dialect {
    pub fn of(reader: &Reader, reading: &Reading) -> Result<Self> {
        let start = reader.bytes(0, reader.file().length().min(READ_BYTES as u64) as usize)?;
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&start, start.len() < READ_BYTES);
        let mut dialect =
            Self { encoding: detector.guess(None, Utf8Detection::Allow), separator: b',', escape: None };
        let (top, ..) = dialect.encoding.decode(&start);
        if MIN_BYTES_PER_CONTROL * top.matches(|c: char| c.is_ascii_control() && !c.is_whitespace()).count()
            > top.len()
        {
            let cause = "it is not Parquet, Arrow, .npy or delimited text, or its first bytes are damaged";
            return Err(InputError::new(cause, "save the table in one of those formats").into());
        }
        dialect.escape = has_escaped_quote(reader, reading)?.then_some(b'\\');
        let present =
            Vec::from_iter(SEPARATORS.into_iter().filter(|&mark| mark == ',' || top.contains(mark)));
        if present.len() == 1 {
            return Ok(dialect);
        }
        let mut fits = vec![];
        for separator in present {
            let records =
                Records::new(reader.file(), Self { separator: separator as u8, ..dialect }, reading)?;
            fits.push((Fit::of(records, separator), Reverse(fits.len()), separator as u8));
        }
        Ok(Self { separator: fits.into_iter().max().map_or(b',', |best| best.2), ..dialect })
    }
}

impl Fit {
    fn of(records: Records, separator: char) -> Self {
        // Text has spaces and seldom tabs, so a mark separates only where no stronger one stands between values.
        let stronger = if separator == ' ' { &SEPARATORS[..SEPARATORS.len() - 1] } else { &['\t'] };
        let is_value = |part: &str| is_number(part) || !part.is_empty() && is_missing(part);
        let is_several = |cell: &str| {
            cell.contains(stronger)
                && !is_number(cell)
                && (cell.len() == 1 || cell.split(stronger).any(is_value))
        };
        let records = records.head().filter(|record| !record[0].starts_with('#')).map(|record| {
            let numbers = record.iter().filter(|cell| is_number(trimmed(cell)));
            let digits = numbers.flat_map(str::bytes).filter(u8::is_ascii_digit).count();
            if record.iter().map(str::trim).any(is_several) { (1, 0) } else { (record.len(), digits) }
        });
        let mut records = Vec::from_iter(records);
        let width = usual_width(records[records.len() / 2..].iter().map(|&(cells, _)| cells));
        records.retain(|&(cells, digits)| cells == width && (width > 1 || digits > 0));
        let digits = records.iter().map(|&(_, digits)| digits).sum();
        Self { has_numbers: digits > 0, lines: records.len(), digits, splits: width > 1 }
    }
}

/// Whether quotes are escaped as Spark does: some `\"` does not end its cell, and no quote is doubled before a word.
fn has_escaped_quote(reader: &Reader, reading: &Reading) -> Result<bool> {
    let reader = reader.file().open(Access::Sequential, &reading.traffic)?;
    let length = reader.file().length();
    let mut is_escaped = false;
    for start in (0..length).step_by(READ_BYTES) {
        reading.runtime.check()?;
        let bytes = reader.bytes(start, (length - start).min(READ_BYTES as u64 + 3) as usize)?;
        for four in bytes.contains(&b'"').then(|| bytes.windows(4)).into_iter().flatten() {
            match four {
                [_, b'"', b'"', next] if next.is_ascii_alphanumeric() => return Ok(false),
                [b'\\', b'"', next, _] => is_escaped |= !b",;\t|\r\n".contains(next),
                _ => {}
            }
        }
    }
    Ok(is_escaped)
}
