//! Whether features are rescaled or recentred. Both are done only where units or offsets would
//! swamp the structure.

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

/// The factor of each feature, if any is needed. `columns` are those of `sample`.
pub fn choose_factors(sample: &Matrix<f64>, columns: &[ColumnScale]) -> Option<Vec<f64>> {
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
pub fn choose_centre(
    sample: &Matrix<f64>,
    columns: &[ColumnScale],
    factor: Option<&[f64]>,
) -> Option<Vec<f64>> {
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
