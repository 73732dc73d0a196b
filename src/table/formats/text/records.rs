//! From bytes to records: the dialect, and the limit on a line.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use csv::StringRecord;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::spelling::{is_number, trimmed};
use crate::runtime::MIB;
use crate::table::bytes::{Access, DataFile, Reader, Reading};
use crate::table::limits;
use crate::{Error, InputError, Result};

/// Bytes from which the code page is told, and that are read at a time.
const READ_BYTES: usize = 64 << 10;

/// Of two that do equally well, the earlier is taken.
const SEPARATORS: [u8; 5] = *b",;\t| ";

/// Records of a file's head: more than any title takes. Long ones end at a mebibyte, but not before the fewest.
const MAX_HEAD_RECORDS: usize = 200;
const MIN_HEAD_RECORDS: usize = 8;

/// Where more than one byte in this many is a control character, the file is not text.
const MIN_BYTES_PER_CONTROL: usize = 50;

/// A line put after the text. It is lost only inside a quote that was never closed.
const END_LINE: &str = "\n\0end\0\n";

#[derive(Debug, Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    /// `None` for UTF-8, which passes unchanged. A byte-order mark overrides it.
    code_page: Option<&'static Encoding>,
}

impl Dialect {
    /// The separator is the one that makes the most lines a table of numbers. A general sniffer does not look for
    /// numbers, and is misled by decimal commas, aligned columns and wide tables.
    pub fn of(reader: &Reader, reading: &Reading) -> Result<Self> {
        let start = reader.bytes(0, reader.file().length().min(READ_BYTES as u64) as usize)?;
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&start, start.len() < READ_BYTES);
        let code_page = Some(detector.guess(None, Utf8Detection::Allow)).filter(|&found| found != UTF_8);
        let dialect = |separator| Self { separator, code_page };

        let mut top = vec![];
        dialect(b',').text(reader).take(READ_BYTES as u64).read_to_end(&mut top).map_err(failure)?;
        let controls = top.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
        if MIN_BYTES_PER_CONTROL * controls.count() > top.len() {
            let cause = "it is not Parquet, Arrow, .npy or delimited text, or its first bytes are damaged";
            return Err(InputError::new(cause, "save the table in one of those formats").into());
        }
        // For each separator and count of cells: the lines that have it, and the digits that are in numbers there.
        let mut tables = BTreeMap::<(usize, usize), (usize, usize)>::new();
        let present =
            SEPARATORS.into_iter().enumerate().filter(|(place, mark)| *place == 0 || top.contains(mark));
        for (place, separator) in present {
            // Spaces after another separator only pad it.
            let is_padding = |cell: &str| separator == b' ' && cell.ends_with(SEPARATORS.map(char::from));
            let head = Records::new(reader.file(), dialect(separator), reading)?.head();
            for record in head.filter(|record| !record.iter().any(is_padding)) {
                let (lines, digits) = tables.entry((place, record.len())).or_default();
                let numbers = record.iter().filter(|cell| is_number(trimmed(cell)));
                *digits += numbers.flat_map(str::bytes).filter(u8::is_ascii_digit).count();
                *lines += 1;
            }
        }
        let best = tables.into_iter().max_by_key(|&((place, cells), (lines, digits))| {
            (digits > 0, lines, digits, cells > 1, Reverse(place))
        });
        Ok(dialect(SEPARATORS[best.map_or(0, |((place, _), _)| place)]))
    }

    fn text(self, reader: &Reader) -> impl Read + Send + use<> {
        let bytes = reader.stream(0..reader.file().length());
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(self.code_page).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes)
    }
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
        let text = dialect.text(&file.open(Access::Sequential, &reading.traffic)?).chain(END_LINE.as_bytes());
        let text = Limited { text: Box::new(text), limit: limits::max_line_bytes(reading.runtime), taken: 0 };
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(dialect.separator).has_headers(false).flexible(true).buffer_capacity(READ_BYTES);
        let csv = builder.from_reader(text);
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
                Err(csv::ErrorKind::Io(error)) => return Err(failure(error)),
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

/// The error that a file's stream wrapped.
fn failure(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(Error::internal)
}
