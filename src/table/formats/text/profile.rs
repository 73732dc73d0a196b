//! What each column of a text file holds, going by all its cells.

use arrow::datatypes::{DataType, Field};

use super::body::TextBatch;
use super::spelling::{Decimal, boolean, is_date, is_decorated, is_missing, parse};
use crate::table::columns::Hint;
use crate::{InputError, Result};

/// Bytes that are kept of a column's first word. A longer one is no marker of an unobserved cell.
const MAX_WORD_BYTES: usize = 64;

/// The counts of one column's cells, by what they spell.
#[derive(Debug, Clone, Default)]
pub(super) struct CellCounts {
    numbers: usize,
    /// Numbers that are spelt as a 64-bit integer prints.
    integers: usize,
    /// Digits with a leading zero.
    codes: usize,
    /// Numbers only if the decimal mark is the point, and only if it is the comma.
    need_point: usize,
    need_comma: usize,
    /// The first cell that is a different number under each mark, with its row.
    ambiguous: Option<(usize, String)>,
    /// All that are neither numbers nor missing. The next three are among them.
    words: usize,
    decorated: usize,
    dates: usize,
    booleans: usize,
    /// The first word, and whether there is any other.
    word: Option<Vec<u8>>,
    varied: bool,
    /// The first and the last integer, and whether one was not above the one before it.
    ends: Option<(i64, i64)>,
    falls: bool,
}

impl CellCounts {
    /// The counts of each column.
    pub fn of(batch: &TextBatch, width: usize) -> Vec<Self> {
        let mut all_counts = vec![Self::default(); width];
        for row in 0..batch.rows() {
            for (column, counts) in all_counts.iter_mut().enumerate() {
                counts.count(batch.cell(row, column).trim_ascii(), batch.first_row + row);
            }
        }
        all_counts
    }

    fn count(&mut self, cell: &[u8], row: usize) {
        let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
        let digits = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let is_exponent = |bytes: &[u8]| match bytes {
            [b'e' | b'E', b'+' | b'-', power @ ..] => {
                (1..=3).contains(&power.len()) && digits(power) == power.len()
            }
            rest => rest.is_empty(),
        };
        // Nearly every cell is one of the first three cases, which need no arithmetic on fractions.
        match unsigned.split_at(digits(unsigned)) {
            ([b'0', _, ..], []) => {
                self.numbers += 1;
                self.codes += 1;
            }
            ([_, ..], []) => {
                self.numbers += 1;
                if let Some(value) = str::from_utf8(cell).ok().and_then(|text| text.parse().ok()) {
                    self.integers += 1;
                    self.rise(Some((value, value)));
                }
            }
            (whole @ [first, ..], [mark @ (b'.' | b','), rest @ ..])
                if is_exponent(&rest[digits(rest)..]) =>
            {
                self.numbers += 1;
                if rest.len() == 3 && digits(rest) == 3 && whole.len() <= 3 && *first != b'0' {
                    self.ambiguous.get_or_insert_with(|| (row, String::from_utf8_lossy(cell).into()));
                } else if *mark == b',' {
                    self.need_comma += 1;
                } else {
                    self.need_point += 1;
                }
            }
            _ => self.count_slowly(String::from_utf8_lossy(cell).trim(), row),
        }
    }

    fn count_slowly(&mut self, cell: &str, row: usize) {
        if is_missing(cell) {
            return;
        }
        match (parse(cell, Decimal::Point), parse(cell, Decimal::Comma)) {
            (None, None) => {
                self.words += 1;
                self.dates += usize::from(is_date(cell));
                self.decorated += usize::from(is_decorated(cell));
                self.booleans += usize::from(boolean(cell).is_some());
                self.varied = self.varied
                    || self.word.get_or_insert_with(|| cell.bytes().take(MAX_WORD_BYTES).collect())
                        != cell.as_bytes();
                return;
            }
            (Some(_), None) => self.need_point += 1,
            (None, Some(_)) => self.need_comma += 1,
            (point, comma) if point != comma => {
                _ = self.ambiguous.get_or_insert_with(|| (row, cell.to_owned()))
            }
            _ => {}
        }
        self.numbers += 1;
    }

    fn rise(&mut self, later: Option<(i64, i64)>) {
        self.falls |= self.ends.zip(later).is_some_and(|(before, after)| before.1 >= after.0);
        self.ends = self.ends.zip(later).map(|(before, after)| (before.0, after.1)).or(self.ends).or(later);
    }

    /// Adds the counts of the rows that follow.
    pub fn add(&mut self, later: Self) {
        self.numbers += later.numbers;
        self.integers += later.integers;
        self.codes += later.codes;
        self.need_point += later.need_point;
        self.need_comma += later.need_comma;
        self.ambiguous = self.ambiguous.take().or(later.ambiguous);
        self.words += later.words;
        self.decorated += later.decorated;
        self.dates += later.dates;
        self.booleans += later.booleans;
        self.varied |= later.varied || self.word.is_some() && later.word.is_some() && self.word != later.word;
        self.word = self.word.take().or(later.word);
        self.falls |= later.falls;
        self.rise(later.ends);
    }

    /// Whether the column is one of numbers, perhaps with strays: most of its cells are numbers, or
    /// all the others are one and the same word.
    fn is_numeric(&self) -> bool {
        self.numbers > 0
            && (self.numbers + 2 * self.decorated >= self.words || !self.varied && self.numbers > 1)
    }

    pub fn profile(&self, place: usize) -> Profile {
        let kind = match self {
            Self { numbers: 0, words: 0, .. } => CellKind::Empty,
            _ if self.codes > 0 && self.codes + self.integers == self.numbers && self.is_numeric() => {
                CellKind::Codes
            }
            _ if self.is_numeric() && self.integers == self.numbers => CellKind::Integers,
            _ if self.is_numeric() => CellKind::Reals,
            _ if 2 * self.dates > self.words => CellKind::Dates,
            _ if 2 * self.decorated > self.words => CellKind::Quantities,
            _ if self.booleans == self.words => CellKind::Booleans,
            _ => CellKind::Words,
        };
        Profile { place, kind, has_words: self.words > 0, rise: self.ends.filter(|_| !self.falls) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CellKind {
    Empty,
    Integers,
    Reals,
    Codes,
    Dates,
    /// Numbers with units or currencies.
    Quantities,
    Booleans,
    Words,
}

/// What is kept of a [`CellCounts`].
#[derive(Debug, Clone, Copy)]
pub(super) struct Profile {
    /// Where the column is in a line.
    pub place: usize,
    pub kind: CellKind,
    pub has_words: bool,
    /// The first and the last integer, if they strictly rise.
    pub rise: Option<(i64, i64)>,
}

impl CellKind {
    /// The field from which the column's role is chosen.
    pub fn field(self, name: String) -> Field {
        let data_type = match self {
            Self::Empty => DataType::Null,
            Self::Integers => DataType::Int64,
            Self::Reals => DataType::Float64,
            Self::Booleans => DataType::Boolean,
            Self::Codes | Self::Dates | Self::Quantities | Self::Words => DataType::Utf8,
        };
        let mut field = Field::new(name, data_type, true);
        match self {
            Self::Codes => Hint::Code.put(&mut field),
            Self::Dates => Hint::Dates.put(&mut field),
            _ => {}
        }
        field
    }
}

/// The decimal mark that most numbers need. Where all are like `1,234`, the separator decides, and
/// if it cannot, the column and the error to give should that column be a feature.
pub(super) fn decimal_mark(
    all_counts: &[CellCounts],
    separator: u8,
) -> Result<Decimal, Vec<(usize, InputError)>> {
    let numeric = || all_counts.iter().enumerate().filter(|(_, counts)| counts.is_numeric());
    let point: usize = numeric().map(|(_, counts)| counts.need_point).sum();
    let comma: usize = numeric().map(|(_, counts)| counts.need_comma).sum();
    if point + comma > 0 {
        return Ok(if comma > point { Decimal::Comma } else { Decimal::Point });
    }
    let usual = Decimal::usual_with(separator);
    let unusual = if usual == Decimal::Comma { '.' } else { ',' };
    let doubt = |(column, counts): (usize, &CellCounts)| {
        let (row, cell) = counts.ambiguous.as_ref().filter(|(_, cell)| cell.contains(unusual))?;
        let cause = format!(
            "nothing in the file tells whether the {unusual:?} in {cell:?} marks decimals or thousands"
        );
        let remedy = "save it with decimal points and no marks for thousands, separated by commas";
        Some((column, InputError::new(cause, remedy).row(*row)))
    };
    let doubts: Vec<_> = numeric().filter_map(doubt).collect();
    if doubts.is_empty() { Ok(usual) } else { Err(doubts) }
}
