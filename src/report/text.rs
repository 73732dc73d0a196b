//! Numbers and names as the page prints them.

/// Characters of a name that are shown.
const MAX_NAME_CHARS: usize = 72;

/// With commas between the thousands.
pub fn count(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// `1 row`, `2,000 rows`.
pub fn counted(value: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(value as u64), if value == 1 { "" } else { "s" })
}

/// To three significant digits, or whole.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        1e-4..100.0 => format!("{value:.*}", (2.0 - value.abs().log10().floor()) as usize),
        100.0..1e6 => format!("{value:.0}"),
        _ => format!("{value:.2e}"),
    }
}

/// A round value on an axis, as short as it can be.
pub fn tick(value: f64) -> String {
    let plain = |value: f64| ((value * 1e6).round() / 1e6).to_string();
    match value.abs() {
        0.0 | 0.9e-4..1e3 => plain(value),
        1e3..1e6 => plain(value / 1e3) + "k",
        1e6..1e9 => plain(value / 1e6) + "M",
        1e9..1e12 => plain(value / 1e9) + "G",
        _ => format!("{value:.0e}"),
    }
}

/// `part` of `whole`. Only none reads as 0%.
pub fn percent(part: f64, whole: f64) -> String {
    match if whole > 0.0 { 100.0 * part / whole } else { 0.0 } {
        0.0 => "0%".into(),
        ..0.01 => "<0.01%".into(),
        share @ ..1.0 => format!("{share:.2}%"),
        share => format!("{share:.1}%"),
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.001 => "<1 ms".into(),
        ..1.0 => format!("{:.0} ms", 1e3 * seconds),
        ..100.0 => format!("{seconds:.1} s"),
        ..6000.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// A long name loses its middle, since names and paths most often differ at their ends.
pub fn name(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    if letters.len() <= MAX_NAME_CHARS {
        return name.to_owned();
    }
    letters[..MAX_NAME_CHARS / 3]
        .iter()
        .chain(&['…'])
        .chain(&letters[letters.len() - MAX_NAME_CHARS * 2 / 3..])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short() {
        assert_eq!([0.012345, -9.876, 1234.5678, 3e9].map(number), ["0.0123", "-9.88", "1235", "3.00e9"]);
        assert_eq!([0.1 + 0.2, 1e-4, 25e3, 1.5e6, 1e-7].map(tick), ["0.3", "0.0001", "25k", "1.5M", "1e-7"]);
        assert_eq!([0.0, 1.0, 5e3, 5e5].map(|part| percent(part, 1e6)), ["0%", "<0.01%", "0.50%", "50.0%"]);
        assert_eq!((counted(1, "row"), counted(2000, "row")), ("1 row".into(), "2,000 rows".into()));
        assert_eq!([0, 999, 1_002_030].map(count), ["0", "999", "1,002,030"]);
        assert_eq!(name(&"é".repeat(500)).chars().count(), MAX_NAME_CHARS + 1);
    }
}
