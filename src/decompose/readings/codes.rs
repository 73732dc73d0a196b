//! Codes for no reading, such as −200 or 9999: one exact value, repeated, apart from the column's others.
//!
//! A plant at rest also repeats a value far from the others. What tells a code from it is that a person
//! chose the code, so only numbers that people choose are considered. Zero never is.

use std::cell::LazyCell;

use super::histogram::{Histogram, MIN_REPEATS};
use crate::math::stats::quantile;
use crate::table::MissingCode;

/// A code is this many times as far from the edge of the readings as their quartile is: for a Gaussian,
/// 5.6 deviations from the mean.
const MIN_GAP_QUARTILES: f64 = 2.0;

/// And this many times as far as neighbouring values are from each other, so that −1 is no code beside 0 and 1.
const MIN_GAP_SPACINGS: f64 = 8.0;

/// A code outnumbers the other cells that are as far out by this factor. The end of a long tail does not.
const MIN_EXCESS: usize = 4;

/// A code is plain from this size on. A smaller one may be a reading in the next column.
const MIN_PLAIN_CODE: f64 = 99.0;

/// 99 is a price too, so it must lie this many times the range of the readings from them.
const MIN_PRICE_GAP_RANGES: f64 = 4.0;

/// The codes of the columns that have these histograms.
pub fn find_codes(columns: &[Histogram]) -> Vec<MissingCode> {
    let on_both_sides = |column: &Histogram, known: &[f64]| {
        if known.is_empty() && !column.may_repeat() {
            return Vec::new();
        }
        let mut codes = codes_below(column, 1.0, known);
        codes.extend(codes_below(&column.mirrored(), -1.0, known));
        codes
    };
    let mut known: Vec<f64> = columns.iter().flat_map(|column| on_both_sides(column, &[])).collect();
    known.retain(|code| code.abs() >= MIN_PLAIN_CODE);
    known.sort_by(f64::total_cmp);
    known.dedup();
    let of_column = |(feature, column): (usize, &Histogram)| {
        let is_all_code = matches!(column.values[..], [only] if known.contains(&only));
        let codes = if is_all_code { column.values.clone() } else { on_both_sides(column, &known) };
        codes.into_iter().map(move |value| MissingCode { feature: Some(feature), value })
    };
    columns.iter().enumerate().flat_map(of_column).collect()
}

/// The codes that lie below the readings of `column`, whose values are the true ones times `sign`. One that
/// is `known` from another column need only be outside the readings.
fn codes_below(column: &Histogram, sign: f64, known: &[f64]) -> Vec<f64> {
    let Histogram { values, below } = column;
    let is_known = |place: usize| known.contains(&(sign * values[place]));
    let is_candidate = |place: usize| {
        is_known(place) || (column.count(place) >= MIN_REPEATS && is_chosen(sign * values[place]))
    };
    let spacing = LazyCell::new(|| {
        quantile(&mut Vec::from_iter(values.windows(2).map(|pair| pair[1] - pair[0])), 0.25)
    });
    let is_apart = |&place: &usize| {
        let first = below[place + 1];
        let reading = |share: f64| column.cell(first + (share * (column.cells() - first) as f64) as usize);
        let gap = reading(0.01) - values[place];
        let is_alone = || {
            let near = values.partition_point(|&value| value < values[place] + gap / 2.0);
            let others = (0..near).filter(|&other| other > place || !is_candidate(other));
            column.count(place) > MIN_EXCESS * others.map(|other| column.count(other)).sum::<usize>()
        };
        let may_be_price = (0.0..100.0).contains(&(sign * values[place]));
        gap > MIN_GAP_SPACINGS * *spacing
            && (!may_be_price || gap > MIN_PRICE_GAP_RANGES * (reading(0.99) - reading(0.01)))
            && (is_known(place) || gap > MIN_GAP_QUARTILES * (reading(0.25) - reading(0.01)))
            && is_alone()
    };
    let candidates: Vec<usize> =
        (0..values.len().saturating_sub(2)).filter(|&place| is_candidate(place)).collect();
    let count = candidates.iter().rposition(is_apart).map_or(0, |innermost| innermost + 1);
    candidates[..count].iter().map(|&place| sign * values[place]).collect()
}

/// Whether people choose this number for a code: a row of nines, a negative digit or hundred, a negative number
/// like −77 or −998, the limit of an integer type, or something astronomical.
fn is_chosen(value: f64) -> bool {
    let size = value.abs();
    let digits = || Vec::from_iter((size as f32).to_string().bytes().filter(u8::is_ascii_digit));
    let is_limit = || size >= 128.0 && (size as u64 + u64::from(value > 0.0)).is_power_of_two();
    let is_whole_code = || match value < 0.0 {
        true => size < 10.0 || size % 100.0 == 0.0 || digits()[0] == digits()[1] || is_limit(),
        false => value >= f64::from(i16::MAX) && is_limit(),
    };
    size >= 1e15
        || (value.fract() == 0.0 && is_whole_code())
        || ((value < 0.0 || size >= MIN_PLAIN_CODE) && digits().iter().all(|&digit| digit == b'9'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    /// The codes of a column in which each of `planted` has a twentieth of the cells.
    fn codes(planted: &[f64], reading: impl Fn(&mut Random) -> f64) -> Vec<f64> {
        let mut random = Random::new(0, "test");
        let cell = |i: usize| planted.get(i % 20).copied().unwrap_or_else(|| reading(&mut random));
        find_codes(&[Histogram::of((0..4000).map(cell))]).iter().map(|code| code.value).collect()
    }

    #[test]
    fn codes_are_found_on_either_side() {
        let sensor = |random: &mut Random| 50.0 + 5.0 * random.normal();
        for planted in [&[-200.0][..], &[-9999.0, -999.0, 999.9], &[65535.0], &[-1.0], &[9.97e36]] {
            assert_eq!(codes(planted, sensor), planted);
        }
        assert_eq!(codes(&[-999.0], |random| random.below(2) as f64), [-999.0]);
        assert_eq!(codes(&[99.0], |random| 1.0 + random.below(5) as f64), [99.0]);
    }

    #[test]
    fn readings_are_not_codes() {
        let sensor = |random: &mut Random| 500.0 + 5.0 * random.normal();
        assert!(codes(&[0.0], sensor).is_empty() && codes(&[20.5], sensor).is_empty());
        assert!(codes(&[-1.0], |random| random.below(2) as f64).is_empty());
        assert!(codes(&[-1.0], |_| 1.0).is_empty());
        assert!(codes(&[-18.0], |random| 4.0 + random.normal()).is_empty());
        assert!(codes(&[99.0], |random| [5.0, 9.0, 12.0, 15.0, 19.0, 25.0][random.below(6)]).is_empty());
        assert!(codes(&[], |random| (3.0 * random.normal().powi(3)).round()).is_empty());
        assert!(codes(&[], |random| (60.0 * random.normal().exp()).round().min(999.0)).is_empty());
    }

    #[test]
    fn a_code_of_one_column_needs_less_evidence_in_the_others() {
        let ramp = |low: f64, step: f64| (0..500).map(move |i| low + step * f64::from(i));
        let coded = Histogram::of(ramp(0.0, 0.1).chain([-200.0; 9]));
        let once = Histogram::of(ramp(0.0, 4.0).chain([-200.0]));
        let within = Histogram::of(ramp(-300.0, 1.0));
        let found = find_codes(&[coded, once, within, Histogram::of([-200.0; 9].into_iter())]);
        assert_eq!(Vec::from_iter(found.iter().flat_map(|code| code.feature)), [0, 1, 3]);
    }
}
