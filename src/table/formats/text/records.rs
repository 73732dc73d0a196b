//! From bytes to records: the encoding, the separator, and the limit on a line.

use std::io::{self, Read};
use std::sync::Arc;

use bytesize::ByteSize;
use csv::ByteRecord;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::spelling::is_number;
use crate::table::bytes::{Access, DataFile, Reader, Reading};
use crate::table::limits;
use crate::{Error, InputError, Result, Runtime};

/// Bytes from which the encoding is told, and that are read at a time.
const READ_BYTES: usize = 64 << 10;

/// The separator is told from the last lines of the first read, which are clear of titles.
const MAX_SNIFFED_LINES: usize = 32;

/// Lines that are sniffed even if they are longer than [`READ_BYTES`] together.
const MIN_SNIFFED_LINES: usize = 4;

/// Where more than one byte in this many is a control character, the file is not text.
const MIN_BYTES_PER_CONTROL: usize = 50;

/// A line put after the text. It is lost only inside a quote that was never closed.
const END_LINE: &[u8] = b"\n\0end\0\n";

#[derive(Debug, Clone, Copy)]
pub(crate) struct Dialect {
    pub separator: u8,
    /// `None` for UTF-8, and where a byte-order mark tells.
    encoding: Option<&'static Encoding>,
}

/// The first line of the last file and its separator. Sniffing costs more than reading a small file.
pub(crate) type Sniffed = Option<(Vec<u8>, u8)>;

impl Dialect {
    pub fn of(reader: &Reader, last: &mut Sniffed, runtime: &Runtime) -> Result<Self> {
        let start = reader.bytes(0, reader.file().length().min(READ_BYTES as u64) as usize)?;
        let whole_lines = start.iter().rposition(|&byte| byte == b'\n').map_or(&*start, |end| &start[..end]);
        let encoding = Encoding::for_label(csv_nose::detect_encoding(whole_lines).name.as_bytes());
        let mut dialect =
            Self { separator: b',', encoding: encoding.filter(|&found| found != encoding_rs::UTF_8) };

        let mut text = dialect.text(reader);
        let mut top = vec![];
        let mut ends = vec![];
        while ends.len() < MIN_SNIFFED_LINES && top.len() < limits::max_line_bytes(runtime) {
            let known = top.len();
            let count = text.by_ref().take(READ_BYTES as u64).read_to_end(&mut top).map_err(failure)?;
            if count < READ_BYTES {
                ends.push(top.len());
                break;
            }
            ends.extend((known.max(1)..top.len()).filter(|&at| is_break(top[at]) && !is_break(top[at - 1])));
        }
        top.truncate(ends.last().copied().unwrap_or(READ_BYTES));
        let controls = top.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
        if MIN_BYTES_PER_CONTROL * controls.count() > top.len() {
            let cause = "it is not Parquet, Arrow, .npy or delimited text, or its first bytes are damaged";
            return Err(InputError::new(cause, "save the table in one of those formats").into());
        }
        let mut lines =
            top.split(|&byte| is_break(byte)).filter(|line| !line.trim_ascii().is_empty()).peekable();
        let first = lines.peek().copied().unwrap_or_default();
        dialect.separator = match last.take().filter(|(line, _)| line == first && line.len() > 1) {
            Some((line, separator)) if line.contains(&separator) => separator,
            _ => sniff_separator(&lines.collect::<Vec<_>>()),
        };
        *last = Some((first.to_vec(), dialect.separator));
        Ok(dialect)
    }

    fn text(self, reader: &Reader) -> impl Read + Send + use<> {
        let bytes = reader.stream(0..reader.file().length());
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(self.encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes)
    }
}

fn sniff_separator(lines: &[&[u8]]) -> u8 {
    let count = (lines.len() / 2).clamp(MIN_SNIFFED_LINES, MAX_SNIFFED_LINES).min(lines.len());
    let later = lines[lines.len() - count..].iter();
    let text: String = later.map(|line| plain(&String::from_utf8_lossy(line)) + "\n").collect();
    let found = csv_nose::Sniffer::new().sniff_bytes(text.as_bytes()).map(|found| found.dialect.delimiter);
    found.ok().filter(|separator| b",;\t| ".contains(separator)).unwrap_or(b',')
}

/// A line without what the sniffer would take for separators: decimal commas, spaces that align
/// numbers, and punctuation in text between tabs.
fn plain(line: &str) -> String {
    const BOUNDS: [char; 3] = [';', '\t', '|'];
    let plain = |field: &str| match field.trim_end_matches(BOUNDS) {
        cell if cell == line => cell.split_whitespace().collect::<Vec<_>>().join(" "),
        cell if is_number(cell.trim()) => field.replacen(cell, "1.5", 1),
        _ if line.contains('\t') => field.replace([' ', '"'], ""),
        _ => field.to_owned(),
    };
    line.split_inclusive(BOUNDS).map(plain).collect()
}

fn is_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// The records of a file, without its empty lines.
pub(super) struct Records {
    csv: csv::Reader<Limited>,
    separator: u8,
    ended: bool,
    pub file_bytes: usize,
    /// The line on which the last record began, from 1.
    pub line: u64,
    /// The most bytes that were read for one record so far.
    pub longest_line: usize,
}

impl Records {
    pub fn new(file: &Arc<DataFile>, dialect: Dialect, reading: &Reading) -> Result<Self> {
        let text = dialect.text(&file.open(Access::Sequential, &reading.traffic)?).chain(END_LINE);
        let text = Limited { text: Box::new(text), limit: limits::max_line_bytes(reading.runtime), taken: 0 };
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(dialect.separator).has_headers(false).flexible(true).buffer_capacity(READ_BYTES);
        let csv = builder.from_reader(text);
        Ok(Self {
            csv,
            separator: dialect.separator,
            ended: false,
            file_bytes: file.length() as usize,
            line: 0,
            longest_line: 0,
        })
    }

    /// Reads the next record; `false` at the end.
    pub fn next(&mut self, record: &mut ByteRecord) -> Result<bool> {
        while !self.ended {
            self.csv.get_mut().taken = 0;
            let outcome = self.csv.read_byte_record(record);
            self.longest_line = self.longest_line.max(self.csv.get_ref().taken);
            self.line = self.first_line(record);
            let line = self.line;
            match outcome.map_err(csv::Error::into_kind) {
                Err(csv::ErrorKind::Io(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
                    let limit = ByteSize(self.csv.get_ref().limit as u64);
                    let most = ByteSize(limits::MAX_LINE_BYTES as u64);
                    let budget = ByteSize(limits::budget_for_line(limits::MAX_LINE_BYTES) as u64);
                    let cause = format!("line {line} is longer than the limit of {limit}");
                    let remedy = format!(
                        "look for a quote that is not closed there; the limit grows with --memory, up to {most} at {budget}"
                    );
                    return Err(InputError::new(cause, remedy).into());
                }
                Err(csv::ErrorKind::Io(error)) => return Err(failure(error)),
                Err(other) => return Err(Error::Internal(format!("{other:?}"))),
                Ok(true) if record.as_slice().ends_with(END_LINE) => {
                    let cause = format!("a quote on line {line} is never closed");
                    return Err(InputError::new(cause, "close it, or double it").into());
                }
                Ok(true) if record.as_slice() != END_LINE.trim_ascii() => {}
                Ok(_) => break,
            }
            if self.separator == b' ' && record.iter().any(<[u8]>::is_empty) {
                *record = record.iter().filter(|cell| !cell.is_empty()).collect();
            }
            if record.len() > 1 || !record.as_slice().trim_ascii().is_empty() {
                return Ok(true);
            }
        }
        self.ended = true;
        Ok(false)
    }

    /// The position that `csv` gives a record is that of the empty lines before it, so this counts
    /// back from where it ends.
    fn first_line(&self, record: &ByteRecord) -> u64 {
        let before = record.position().map_or(1, csv::Position::line);
        let after = self.csv.position().line();
        if after <= before + 1 {
            return before;
        }
        let breaks = record.as_slice().iter().filter(|&&byte| byte == b'\n').count();
        after.saturating_sub(1 + breaks as u64).max(before)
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
