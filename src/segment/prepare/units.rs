//! How features are recentred and rescaled. For directions, both are done only where offsets or units
//! would swamp the structure. Positions are always centred, at a typical distance of one.

use super::Geometry;
use crate::math::Matrix;
use crate::math::stats::{ColumnScale, median, quantile};
use crate::math::vector::{dot, energy};

/// Features are rescaled when the widest spread is this many times the lower quartile of spreads.
/// Pixels, counts and principal components stay below it; metres beside millimetres do not.
const MAX_SPREAD_RATIO: f32 = 100.0;

/// An offset this many times the rows' typical distance from it is cut down to that distance.
const MAX_OFFSET_RATIO: f64 = 20.0;

/// Typical magnitudes outside this range are scaled into it, so that squares stay within `f32`.
const SAFE_MAGNITUDES: std::ops::Range<f64> = 1e-6..1e6;

/// The share of a feature's cells at each end that may be wild, beside one.
const MAX_WILD_SHARE: f64 = 0.01;

/// A cell is wild if it lies beyond the rest by this many times their range.
const WILD_RANGES: f64 = 2.0;

/// This share of the features, the narrowest, may hold only rounding, and are not widened in full. Embeddings have
/// a few such.
const MAX_DEAD_SHARE: f64 = 0.03;

/// Ranges within this ratio of their median are as good as even.
const MAX_EVEN_RATIO: f64 = 1.5;

/// A row is read as `(row - centre) * factor`.
#[derive(Debug, Clone)]
pub struct Units {
    pub geometry: Geometry,
    pub centre: Option<Vec<f64>>,
    pub factor: Option<Vec<f64>>,
}

impl Units {
    pub fn of_directions(sample: &Matrix<f64>) -> Self {
        let columns: Vec<ColumnScale> =
            (0..sample.cols()).map(|j| ColumnScale::of(sample.column(j))).collect();
        let factor = choose_factors(sample, &columns);
        let centre = choose_centre(sample, &columns, factor.as_deref());
        Self { geometry: Geometry::Directions, centre, factor }
    }

    /// Positions with every feature at one range and, if that changes much, with the features as they are.
    ///
    /// Beside the deviation, the range gives more weight to a feature whose values fall into groups, and less to
    /// one with a long tail.
    pub fn of_positions(sample: &Matrix<f64>) -> Vec<Self> {
        let (centre, ranges): (Vec<f64>, Vec<f64>) =
            (0..sample.cols()).map(|j| mean_and_range(sample.column(j))).unzip();
        let mut varying: Vec<f64> = ranges.iter().copied().filter(|&range| range > 0.0).collect();
        if varying.is_empty() {
            varying.push(1.0);
        }
        let [least, typical, most] = [MAX_DEAD_SHARE, 0.5, 1.0].map(|share| quantile(&mut varying, share));
        let even = |&range: &f64| if range > 0.0 { range.max(least) } else { typical }.recip();
        let mut factors = vec![ranges.iter().map(even).collect()];
        if most > MAX_EVEN_RATIO * typical {
            factors.push(vec![typical.recip(); ranges.len()]);
        }
        factors.into_iter().map(|factor| Self::at_unit_distance(sample, &centre, factor)).collect()
    }

    fn at_unit_distance(sample: &Matrix<f64>, centre: &[f64], mut factor: Vec<f64>) -> Self {
        let distance = |row: &[f64]| {
            let squares = (0..row.len()).map(|j| ((row[j] - centre[j]) * factor[j]).powi(2));
            squares.filter(|square| !square.is_nan()).sum::<f64>().sqrt()
        };
        let mut distances: Vec<f64> = sample.iter_rows().map(distance).collect();
        let [_, most] = tame_range(&mut distances);
        let squares: f64 = distances.iter().map(|distance| distance.min(most).powi(2)).sum();
        let typical = (squares / distances.len() as f64).sqrt();
        if typical.is_normal() {
            factor.iter_mut().for_each(|factor| *factor /= typical);
        }
        Self { geometry: Geometry::Positions, centre: Some(centre.to_vec()), factor: Some(factor) }
    }
}

/// The least and the greatest of `values` that cannot be wild.
fn tame_range(values: &mut [f64]) -> [f64; 2] {
    let share = (MAX_WILD_SHARE + 1.5 / values.len() as f64).min(0.25);
    [share, 1.0 - share].map(|share| quantile(values, share))
}

/// Of the cells that are neither missing nor wild.
fn mean_and_range(cells: impl Iterator<Item = f64>) -> (f64, f64) {
    let mut cells: Vec<f64> = cells.filter(|cell| !cell.is_nan()).collect();
    // A feature that is mostly one value is meant to leave it rarely.
    if quantile(&mut cells, 0.25) < quantile(&mut cells, 0.75) {
        let [low, high] = tame_range(&mut cells);
        let reach = WILD_RANGES * (high - low);
        cells.retain(|cell| (low - reach..=high + reach).contains(cell));
    }
    let [least, most] = [0.0, 1.0].map(|share| quantile(&mut cells, share));
    let above: f64 = cells.iter().map(|cell| (cell - least) / cells.len() as f64).sum();
    (least + above, most - least)
}

/// The factor of each feature, if any is needed. `columns` are those of `sample`.
fn choose_factors(sample: &Matrix<f64>, columns: &[ColumnScale]) -> Option<Vec<f64>> {
    let varying = columns.iter().filter(|column| column.nonzero_mad > 0.0);
    let mut logs: Vec<f32> = varying.map(|column| column.nonzero_mad.ln() as f32).collect();
    if logs.is_empty() {
        return None;
    }
    let low = quantile(&mut logs, 0.25);
    let typical = f64::from(quantile(&mut logs, 0.5)).exp();
    let widest = quantile(&mut logs, 1.0);
    let limit = f64::from(widest).exp() / f64::from(MAX_SPREAD_RATIO);
    if f64::from(low).exp() < limit && !is_white_noise(sample, columns, limit) {
        return Some(
            columns
                .iter()
                .map(|column| if column.nonzero_mad > 0.0 { column.nonzero_mad } else { typical }.recip())
                .collect(),
        );
    }
    (!SAFE_MAGNITUDES.contains(&typical)).then(|| vec![typical.recip(); columns.len()])
}

/// Whether the features of spread below `limit` are small because they hold only noise, not because
/// of their unit: they are all alike in size, and follow no other feature.
fn is_white_noise(sample: &Matrix<f64>, columns: &[ColumnScale], limit: f64) -> bool {
    /// The most small features that are tested.
    const MAX_TESTED: usize = 32;
    /// The most features that each is correlated with.
    const MAX_PARTNERS: usize = 256;
    /// Standard deviations of a correlation that chance does not reach among so many.
    const SIGNIFICANT_SIGMAS: f32 = 4.5;
    let small: Vec<usize> = (0..columns.len())
        .filter(|&j| columns[j].nonzero_mad > 0.0 && columns[j].nonzero_mad < limit)
        .collect();
    let mut sizes: Vec<f32> = small.iter().map(|&j| (columns[j].nonzero_mad / limit) as f32).collect();
    if quantile(&mut sizes, 0.75) > 2.0 * quantile(&mut sizes, 0.25) {
        return false;
    }
    let signs = |j: usize| -> Vec<f32> {
        sample
            .column(j)
            .map(|value| value.partial_cmp(&columns[j].median).map_or(0.0, |side| f32::from(side as i8)))
            .collect()
    };
    let others: Vec<_> =
        (0..columns.len()).step_by(columns.len().div_ceil(MAX_PARTNERS)).map(|j| (j, signs(j))).collect();
    let follows = |&&j: &&usize| {
        let own = signs(j);
        others.iter().any(|(other, signs)| {
            *other != j && dot(&own, signs).abs() > SIGNIFICANT_SIGMAS * energy(&own).sqrt()
        })
    };
    let tested = small.iter().step_by(small.len().div_ceil(MAX_TESTED));
    2 * tested.clone().filter(follows).count() < tested.count()
}

/// Constant features go to zero. A large offset is cut down but not removed: clusters that do not
/// pass through the centre must still span subspaces of their own.
fn choose_centre(sample: &Matrix<f64>, columns: &[ColumnScale], factor: Option<&[f64]>) -> Option<Vec<f64>> {
    let factor =
        |j: usize| if columns[j].nonzero_mad > 0.0 { factor.map_or(1.0, |factor| factor[j]) } else { 0.0 };
    let length = |cells: &mut dyn Iterator<Item = f64>| {
        cells
            .enumerate()
            .map(|(j, cell)| (cell * factor(j)).powi(2))
            .filter(|square| !square.is_nan())
            .sum::<f64>()
            .sqrt()
    };
    let distances = sample
        .iter_rows()
        .map(|row| length(&mut row.iter().zip(columns).map(|(cell, column)| cell - column.median)));
    let typical = median(distances.filter(|&distance| distance > 0.0));
    let offset = length(&mut columns.iter().map(|column| column.median));
    if typical == 0.0 {
        return None;
    }
    let removed = if offset > MAX_OFFSET_RATIO * typical { 1.0 - typical / offset } else { 0.0 };
    let centre: Vec<f64> = columns
        .iter()
        .map(|column| column.median * if column.nonzero_mad > 0.0 { removed } else { 1.0 })
        .collect();
    centre.iter().any(|&value| value != 0.0).then_some(centre)
}
