//! Order statistics: centres and scales that a few wild values do not move.

use super::Real;

/// The standard deviation of a Gaussian over its median absolute deviation.
pub const SIGMAS_PER_MAD: f32 = 1.4826;

/// The value that `share` of the values lie below; 0 if there are none. Reorders them.
pub fn quantile<T: Real>(values: &mut [T], share: f64) -> T {
    if values.is_empty() {
        return T::default();
    }
    let place = ((values.len() as f64 * share) as usize).min(values.len() - 1);
    *values.select_nth_unstable_by(place, T::total_cmp).1
}

/// The upper median of the values that are not NaN; 0 if there are none.
pub fn median<T: Real>(values: impl IntoIterator<Item = T>) -> T {
    quantile(&mut observed(values), 0.5)
}

fn observed<T: Real>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    values.into_iter().filter(|&value| !Into::<f64>::into(value).is_nan()).collect()
}

/// The centre and the scale of one column. Each is 0 where there is nothing to take it from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ColumnScale {
    pub median: f64,
    /// The median absolute deviation from the median.
    pub mad: f64,
    /// The same among the cells that differ from the median. A mostly constant column has one too.
    pub nonzero_mad: f64,
    /// The share of the cells that differ from the median.
    pub varying: f64,
}

impl ColumnScale {
    /// Of the cells that are not NaN.
    pub fn of(cells: impl IntoIterator<Item = f64>) -> Self {
        let mut cells = observed(cells);
        let count = cells.len();
        let median = quantile(&mut cells, 0.5);
        cells.iter_mut().for_each(|cell| *cell = (*cell - median).abs().min(f64::MAX / 2.0));
        let mad = quantile(&mut cells, 0.5);
        cells.retain(|&deviation| deviation > 0.0);
        let varying = cells.len() as f64 / count.max(1) as f64;
        Self { median, mad, nonzero_mad: quantile(&mut cells, 0.5), varying }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_values_do_not_count() {
        assert_eq!(median([9.0, f32::NAN, 1.0, f32::NAN, 4.0]), 4.0);
        assert_eq!(median([f64::NAN]), 0.0);
        assert_eq!(quantile(&mut [9.0, 1.0, 4.0], 1.0), 9.0);
    }

    #[test]
    fn a_mostly_constant_column_has_a_scale() {
        let scale = ColumnScale::of([5.0, 5.0, 8.0, f64::NAN, 5.0]);
        assert_eq!(scale, ColumnScale { median: 5.0, mad: 0.0, nonzero_mad: 3.0, varying: 0.25 });
    }
}
