//! Sizes that corrupted and missing cells do not disturb.

use crate::math::stats::{SIGMAS_PER_MAD, median, quantile};
use crate::math::{Matrix, vector};

/// The standard deviation about zero that the median size of `values` implies; 0 if all are NaN.
pub fn spread(values: impl IntoIterator<Item = f32>, buffer: &mut Vec<f32>) -> f32 {
    buffer.clear();
    buffer.extend(values.into_iter().filter(|value| !value.is_nan()).map(f32::abs));
    SIGMAS_PER_MAD * quantile(buffer, 0.5)
}

/// The [`spread`] of each column, from at most `max_rows` evenly spaced cells of it.
pub fn column_spreads(matrix: &Matrix, max_rows: usize) -> Vec<f32> {
    let step = matrix.rows().div_ceil(max_rows).max(1);
    let mut buffer = Vec::new();
    let column = |j| (0..matrix.rows()).step_by(step).map(move |i| matrix[(i, j)]);
    (0..matrix.cols()).map(|j| spread(column(j), &mut buffer)).collect()
}

/// The typical size of a cell in each row. Where most cells are zero it follows their mean.
pub fn row_sizes(matrix: &Matrix) -> Vec<f32> {
    /// The most cells of a row that are looked at: enough to know its size to about a tenth.
    const MAX_CELLS: usize = 128;
    let step = matrix.cols().div_ceil(MAX_CELLS).max(1);
    let mut buffer = Vec::new();
    let size = |row: &[f32]| {
        let clipped =
            vector::sum_pairs(row, row, |cell, _| if cell.is_nan() { 0.0 } else { cell.abs().min(1.0) });
        spread(row.iter().step_by(step).copied(), &mut buffer).max(0.5 * clipped / row.len() as f32)
    };
    matrix.iter_rows().map(size).collect()
}

/// Factors that bring rows of these `sizes` to about 1, so that each has the same influence. Rows that are
/// short for the table, or for its `noise`, are lengthened less, since that magnifies their errors.
pub fn row_weights(sizes: &[f32], noise: f32) -> Vec<f32> {
    let typical = median(sizes.iter().copied().filter(|&size| size > 0.0));
    let min_size = (20.0 * noise).min(typical).max(0.1 * typical).max(1e-12);
    sizes.iter().map(|size| size.max(min_size).recip()).collect()
}
