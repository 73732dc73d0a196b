//! What one cell of text spells.

use arrow::compute::kernels::cast_utils::Parser;
use arrow::datatypes::{Date32Type, Time32SecondType};

/// Spellings of an unobserved cell, in any letter case.
const MISSING: [&str; 9] = ["", "NA", "N/A", "NaN", "null", "None", "#N/A", "<NA>", "\\N"];

/// What may stand between groups of three digits, whichever the decimal mark.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The most characters of a unit after a number, such as `km/h`.
const MAX_UNIT_CHARS: usize = 4;

/// The decimal mark of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// The mark itself, and the other, which marks thousands.
    pub fn marks(self) -> (char, char) {
        if self == Self::Point { ('.', ',') } else { (',', '.') }
    }
}

/// What a cell is, as far as the type of its column and the decimal mark depend on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    Integer,
    /// Digits with a leading zero.
    Code,
    /// A number only if the decimal mark is the point, and only if it is the comma.
    Point,
    Comma,
    /// Any other.
    Number,
    Date,
    /// A number with a currency, a unit, brackets or a trailing sign.
    Quantity,
    Boolean,
    Word,
    Missing,
}

impl Spelling {
    pub const NUMBERS: [Self; 5] = [Self::Integer, Self::Code, Self::Point, Self::Comma, Self::Number];
    pub const WORDS: [Self; 4] = [Self::Date, Self::Quantity, Self::Boolean, Self::Word];

    pub fn of(cell: &str) -> Self {
        let is_exponent = |bytes: &[u8]| match bytes {
            [b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..] => {
                matches!(split_digits(power), ([_, ..], []))
            }
            rest => rest.is_empty(),
        };
        // Nearly every cell is one of the first three cases, which need no arithmetic on fractions.
        match split_digits(cell.strip_prefix('-').unwrap_or(cell).as_bytes()) {
            ([b'0', _, ..], []) => Self::Code,
            ([_, ..], []) if cell.parse::<i64>().is_ok() => Self::Integer,
            (whole @ [first, ..], [mark @ (b'.' | b','), rest @ ..])
                if let (fraction @ [_, ..], end) = split_digits(rest)
                    && is_exponent(end) =>
            {
                let may_be_thousands =
                    fraction.len() == 3 && end.is_empty() && whole.len() <= 3 && *first != b'0';
                match mark {
                    _ if may_be_thousands => Self::Number,
                    b',' => Self::Comma,
                    _ => Self::Point,
                }
            }
            _ => Self::by_parsing(trimmed(cell)),
        }
    }

    fn by_parsing(cell: &str) -> Self {
        match [Decimal::Point, Decimal::Comma].map(|mark| parse(cell, mark).is_some()) {
            [true, true] => Self::Number,
            [true, false] => Self::Point,
            [false, true] => Self::Comma,
            _ if is_missing(cell) => Self::Missing,
            _ if is_date(cell) => Self::Date,
            _ if is_quantity(cell) => Self::Quantity,
            _ => boolean(cell).map_or(Self::Word, |_| Self::Boolean),
        }
    }
}

fn split_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// Whether a number would not come back from an `f64`. Printing is slow, so it is spared for measurements as floats
/// print them: those with an exponent, or with up to six whole digits and 23 characters.
pub(super) fn is_inexact(cell: &str) -> bool {
    let is_long = cell.len() > 23
        || cell.len() > 15 && split_digits(cell.trim_start_matches('-').as_bytes()).0.len() > 6;
    let digits =
        |text: &str| text.replace(|letter: char| !letter.is_ascii_digit(), "").trim_matches('0').to_owned();
    let is_rounded = || number(cell).is_some_and(|value| digits(&value.to_string()) != digits(cell));
    cell.starts_with('+') || is_long && !cell.contains(['e', 'E']) && is_rounded()
}

pub(super) fn is_whole(cell: &str) -> bool {
    cell.bytes().all(|byte| byte.is_ascii_digit())
}

/// After a padded separator, the reader leaves a cell's quotes on it.
pub(super) fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

pub(super) fn trimmed(cell: &str) -> &str {
    unquoted(cell.trim())
}

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|spelling| cell.eq_ignore_ascii_case(spelling))
}

/// Whether a trimmed cell is a number under either decimal mark.
pub(super) fn is_number(cell: &str) -> bool {
    number(cell).is_some()
}

pub(super) fn number(cell: &str) -> Option<f64> {
    parse(cell, Decimal::Point).or_else(|| parse(cell, Decimal::Comma))
}

/// The number in a trimmed cell. Thousands may be marked, if every group has three digits.
pub(super) fn parse(cell: &str, decimal: Decimal) -> Option<f64> {
    let (mark, other) = decimal.marks();
    if let Some(value) = (mark == '.' || !cell.contains('.')).then(|| cell.parse::<f64>().ok()).flatten() {
        return Some(value).filter(|value| !value.is_nan());
    }
    let (sign, digits) = cell
        .strip_prefix(['-', '−'])
        .map_or((1.0, cell.strip_prefix('+').unwrap_or(cell)), |rest| (-1.0, rest));
    let (whole, fraction) =
        digits.split_once(mark).map_or((digits, None), |(whole, fraction)| (whole, Some(fraction)));
    if !digits.starts_with(|first: char| first.is_ascii_digit() || first == mark) || digits.ends_with(',') {
        return None;
    }
    let mut plain = String::with_capacity(cell.len());
    for (place, group) in whole.split(|letter| letter == other || GROUP_MARKS.contains(&letter)).enumerate() {
        let leads = place != 1 || plain.len() <= 3 && !plain.starts_with('0');
        if !leads || place > 0 && (group.len() != 3 || !is_whole(group)) {
            return None;
        }
        plain += group;
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Some(sign * plain.parse::<f64>().ok()?)
}

fn is_quantity(cell: &str) -> bool {
    let bare = cell.trim_start_matches(['$', '€', '£', '¥', '(', '<', '>', '-', ' ']);
    let number = bare.trim_end_matches(|letter: char| !letter.is_ascii_digit());
    let unit = &bare[number.len()..];
    !unit.starts_with(char::is_alphabetic)
        && unit.trim().chars().count() <= MAX_UNIT_CHARS
        && is_number(number)
}

pub(super) fn boolean(cell: &str) -> Option<bool> {
    ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)).map(|place| place == 1)
}

/// Whether a cell opens like `2026-01-31`, `31/01/2026`, `1.31.26` or `12:30`. Arrow's parser knows
/// only the first order of year, month and day, so the others are put into that one.
fn is_date(cell: &str) -> bool {
    let opening = cell.split([' ', 'T']).next().unwrap_or_default();
    let is_day = |year: &str, month: &str, day: &str| {
        matches!(year.len(), 2 | 4) && Date32Type::parse(&format!("{year:0>4}-{month}-{day}")).is_some()
    };
    let is_split_by = |mark| {
        let [first, second, third] = opening.split(mark).collect::<Vec<_>>()[..] else { return false };
        [(first, second, third), (third, first, second)]
            .into_iter()
            .any(|(year, one, other)| is_day(year, one, other) || is_day(year, other, one))
    };
    // A duration or a timetable may pass 24 hours.
    let is_clock = |(hours, rest): (&str, &str)| {
        let minutes = rest.get(..2).and_then(|minutes| Time32SecondType::parse(&format!("00:{minutes}")));
        hours.len() == 2 && hours.parse::<u8>().is_ok() && minutes.is_some()
    };
    cell.split_once(':').is_some_and(is_clock) || ['-', '/', '.'].into_iter().any(is_split_by)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    #[test]
    fn the_short_way_to_a_spelling_agrees_with_parsing() {
        let mut random = Random::new(0, "spelling");
        let digits = ["", "0", "7", "12", "012", "345", "6789"];
        let parts: [&[&str]; 5] =
            [&["", "-"], &digits, &[".", ","], &digits, &["", "", "e", "e5", "E-07", "e+", " kg"]];
        for _ in 0..5000 {
            let cell = String::from_iter(parts.map(|part| part[random.below(part.len())]));
            assert_eq!(Spelling::of(&cell), Spelling::by_parsing(trimmed(&cell)), "{cell}");
        }
    }

    #[test]
    fn a_date_is_a_day_of_the_calendar_in_any_usual_order() {
        let days = ["2026-01-31", "2026/1/5 7:00", "2026-01-31T12:30Z", "31/01/2026", "1.31.26", "29.02.00"];
        for cell in days.into_iter().chain(["2026-31-01", "12:30", "23:59:59.5", "25:10:00"]) {
            assert!(is_date(cell), "{cell}");
        }
        for cell in ["", "2026", "12345", "1.2.3", "45-67-89", "2026-02-30", "2026-01/31", "12:61", "a-b-cd"]
        {
            assert!(!is_date(cell), "{cell}");
        }
    }

    #[test]
    fn each_spelling_has_its_value_under_each_decimal_mark() {
        for (cell, point, comma) in [
            ("12", Some(12.0), Some(12.0)),
            ("-1.5e3", Some(-1500.0), None),
            ("−0,25", None, Some(-0.25)),
            ("1,5E-1", None, Some(0.15)),
            ("1,234", Some(1234.0), Some(1.234)),
            ("1.234", Some(1.234), Some(1234.0)),
            ("0.234", Some(0.234), None),
            ("1,234,567.5", Some(1_234_567.5), None),
            ("1.234,5", None, Some(1234.5)),
            ("1\u{a0}234,5", None, Some(1234.5)),
            ("1234,567", None, Some(1234.567)),
            ("1.2.3", None, None),
            ("--1", None, None),
            ("12 34", None, None),
            ("nan", None, None),
            (",", None, None),
        ] {
            assert_eq!((parse(cell, Decimal::Point), parse(cell, Decimal::Comma)), (point, comma), "{cell}");
        }
    }
}
