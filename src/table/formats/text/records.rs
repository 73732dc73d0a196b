//! From bytes to records, with a limit on a line.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use csv::StringRecord;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::runtime::MIB;
use crate::table::bytes::{Access, DataFile, Reading};
use crate::table::limits;
use crate::{Error, InputError, Result};

/// Bytes that are read at a time.
pub(super) const READ_BYTES: usize = 64 << 10;

/// Records of a file's head: more than any title takes. Long ones end at a mebibyte, but not before the fewest.
const MAX_HEAD_RECORDS: usize = 200;
const MIN_HEAD_RECORDS: usize = 8;

/// A line put after the text. It is lost only inside a quote that was never closed.
const END_LINE: &str = "\n\0end\0\n";

#[derive(Debug, Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    /// A byte-order mark overrides it.
    pub encoding: &'static Encoding,
    pub escape: Option<u8>,
}

/// The most common of some counts of cells.
pub(super) fn usual_width(widths: impl Iterator<Item = usize>) -> usize {
    let mut counts = BTreeMap::new();
    widths.for_each(|width| *counts.entry(width).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width)
}

/// The records of a file, without its empty lines.
pub(super) struct Records {
    csv: csv::Reader<Limited>,
    separator: u8,
    pub file_bytes: usize,
    /// The line on which the last record began, from 1.
    pub line: u64,
    /// The most bytes that were read for one record so far.
    pub longest_line: usize,
}

impl Records {
    pub fn new(file: &Arc<DataFile>, dialect: Dialect, reading: &Reading) -> Result<Self> {
        // UTF-8 passes unchanged, so that a byte that breaks it is an error.
        let text = DecodeReaderBytesBuilder::new()
            .encoding(Some(dialect.encoding).filter(|&encoding| encoding != UTF_8))
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file.open(Access::Sequential, &reading.traffic)?.stream(0..file.length()))
            .chain(END_LINE.as_bytes());
        let text = Limited { text: Box::new(text), limit: limits::max_line_bytes(reading.runtime), taken: 0 };
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(dialect.separator).has_headers(false).flexible(true).buffer_capacity(READ_BYTES);
        let csv = builder.escape(dialect.escape).from_reader(text);
        Ok(Self {
            csv,
            separator: dialect.separator,
            file_bytes: file.length() as usize,
            line: 0,
            longest_line: 0,
        })
    }

    /// The first records, up to one that is at fault. Reading the rows will report that.
    pub fn head(mut self) -> impl Iterator<Item = StringRecord> {
        (0..MAX_HEAD_RECORDS).map_while(move |count| {
            let is_short = count < MIN_HEAD_RECORDS || self.csv.position().byte() < MIB as u64;
            is_short.then(|| self.next(None).ok()?)?
        })
    }

    /// The next record, in the memory of a `spare` one.
    pub fn next(&mut self, spare: Option<StringRecord>) -> Result<Option<StringRecord>> {
        let mut record = spare.unwrap_or_default();
        loop {
            self.csv.get_mut().taken = 0;
            let before = self.csv.position().line();
            let outcome = self.csv.read_record(&mut record);
            self.longest_line = self.longest_line.max(self.csv.get_ref().taken);
            self.line = self.first_line(before, &record);
            let refuse =
                |fault, remedy| Err(InputError::new(format!("line {} {fault}", self.line), remedy).into());
            match outcome.map_err(csv::Error::into_kind) {
                Err(csv::ErrorKind::Io(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
                    return Err(limits::long_line(self.line, self.csv.get_ref().limit));
                }
                Err(csv::ErrorKind::Io(error)) => {
                    return Err(error.downcast().unwrap_or_else(Error::internal));
                }
                Err(_) => return refuse("is not UTF-8, as the file's start is", "save the file as UTF-8"),
                Ok(_) if record.as_slice().ends_with(END_LINE) => {
                    return refuse("has a quote that is never closed", "close it, or double it");
                }
                Ok(true) if record.as_slice() != END_LINE.trim_ascii() => {}
                Ok(_) => return Ok(None),
            }
            if self.separator == b' ' && record.iter().any(str::is_empty) {
                record = record.iter().filter(|cell| !cell.is_empty()).collect();
            }
            if record.len() > 1 || !record.as_slice().trim_ascii().is_empty() {
                return Ok(Some(record));
            }
        }
    }

    /// The line `before` a record is read may be an empty one, so this counts back from where it ends.
    fn first_line(&self, before: u64, record: &StringRecord) -> u64 {
        match self.csv.position().line() {
            after if after <= before + 1 => before,
            after => after.saturating_sub(1 + record.as_slice().matches('\n').count() as u64).max(before),
        }
    }
}

/// Text that fails when one record has taken more than `limit` bytes of it.
struct Limited {
    text: Box<dyn Read + Send>,
    limit: usize,
    taken: usize,
}

impl Read for Limited {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.taken > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.text.read(bytes).inspect(|count| self.taken += count)
    }
}
