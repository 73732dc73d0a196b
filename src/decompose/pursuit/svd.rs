//! Leading singular directions of a sample, and the bases made from them.
//!
//! A basis is a matrix of orthonormal rows. All go through the eigenvectors of a small Gram matrix
//! in `f64`, so a cell that is zero in every direction, as in a constant feature, stays exactly zero.

use crate::Result;
use crate::math::{Matrix, Random, dense};

/// Singular values under this share of the largest are the rounding error of `f32` data.
const MIN_RELATIVE_VALUE: f64 = 3e-7;

/// `leftᵀ · diag(values) · right`, largest value first.
#[derive(Debug, Clone)]
pub struct ThinSvd {
    /// An orthonormal row for each value, with a cell for each row of the matrix.
    pub left: Matrix,
    pub values: Vec<f32>,
    /// An orthonormal row for each value, with a cell for each column.
    pub right: Matrix,
}

impl ThinSvd {
    /// The singular value decomposition of a matrix of few rows, without negligible values.
    pub fn of(rows: &Matrix) -> Result<Self> {
        let rows = rows.cast::<f64>();
        let dense::Eigen { values, vectors } = dense::eigen(&dense::row_products(&rows, &rows))?;
        let floor = values.first().map_or(0.0, |largest| (largest * MIN_RELATIVE_VALUE.powi(2)).max(1e-60));
        let values: Vec<f64> =
            values.iter().take_while(|&&value| value > floor).map(|value| value.sqrt()).collect();
        let whitening = Matrix::from_fn(values.len(), rows.rows(), |k, i| vectors[(k, i)] / values[k]);
        Ok(Self {
            left: Matrix::from_fn(values.len(), rows.rows(), |k, i| vectors[(k, i)] as f32),
            values: values.iter().map(|&value| value as f32).collect(),
            right: dense::product(&whitening, &rows).cast(),
        })
    }

    /// One step of subspace iteration on `matrix`, from the span of the rows of `start`.
    pub fn refine(matrix: &Matrix, start: &Matrix) -> Result<Self> {
        let span = Self::of(&dense::row_products(start, matrix))?.right;
        let small = Self::of(&dense::product(&span, matrix))?;
        Ok(Self { left: dense::product(&small.left, &span), ..small })
    }

    /// The first `count` directions of `matrix`, from a guess at some of them.
    pub fn leading(matrix: &Matrix, guess: &Matrix, count: usize, random: &mut Random) -> Result<Self> {
        /// Directions carried beyond those wanted, which speed their convergence.
        const OVERSAMPLING: usize = 4;
        let mut svd = Self::refine(matrix, &widened(guess, count + OVERSAMPLING, random))?;
        for _ in 0..2 {
            svd = Self::refine(matrix, &svd.right)?;
        }
        Ok(svd.truncated(count))
    }

    /// The directions whose values exceed `floor`.
    pub fn above(&self, floor: f32) -> Self {
        self.truncated(self.values.iter().take_while(|&&value| value > floor).count())
    }

    /// At most the first `count` directions.
    pub fn truncated(&self, count: usize) -> Self {
        let count = count.min(self.values.len());
        Self {
            left: self.left.select_rows(0..count),
            values: self.values[..count].to_vec(),
            right: self.right.select_rows(0..count),
        }
    }
}

/// `count` rows: the first of `basis`, then random ones of about unit length.
pub fn widened(basis: &Matrix, count: usize, random: &mut Random) -> Matrix {
    let mut rows = basis.select_rows(0..count.min(basis.rows()));
    let size = (12.0 / basis.cols() as f64).sqrt();
    rows.append(&Matrix::from_fn(count - rows.rows(), basis.cols(), |_, _| {
        (size * (random.uniform() - 0.5)) as f32
    }));
    rows
}

/// Takes from each of `rows` its projection on the span of `basis`.
pub fn project_out(rows: &mut Matrix, basis: &Matrix) {
    if basis.rows() > 0 {
        subtract(rows, &dense::product(&dense::row_products(rows, basis), basis));
    }
}

/// `rows -= other`.
pub fn subtract(rows: &mut Matrix, other: &Matrix) {
    rows.values_mut().iter_mut().zip(other.values()).for_each(|(value, other)| *value -= other);
}

/// Multiplies each row by its factor.
pub fn scale_rows(rows: &mut Matrix, factors: impl IntoIterator<Item = f32>) {
    rows.iter_rows_mut().zip(factors).for_each(|(row, factor)| crate::math::vector::scale(row, factor));
}

/// Each cell's share of the basis, from 0 to 1: the sum of squares down its column.
pub fn leverage(basis: &Matrix) -> Vec<f32> {
    let mut shares = vec![0.0; basis.cols()];
    for direction in basis.iter_rows() {
        shares.iter_mut().zip(direction).for_each(|(share, value)| *share += value * value);
    }
    shares
}

/// `basis` without the directions that rest on lone cells: those above `max_leverage`, which nothing
/// predicts but themselves. A direction stays if the other cells hold `min_support` of its energy.
pub fn without_lone_directions(basis: Matrix, max_leverage: f32, min_support: f32) -> Result<Matrix> {
    let shares = leverage(&basis);
    let others: Vec<usize> = (0..basis.cols()).filter(|&cell| shares[cell] <= max_leverage).collect();
    if others.len() == basis.cols() {
        return Ok(basis);
    }
    let held = ThinSvd::of(&basis.select_cols(&others))?.above(min_support.sqrt());
    Ok(if held.values.len() == basis.rows() { basis } else { dense::product(&held.left, &basis) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leading_directions_match_the_dense_decomposition() {
        let mut random = Random::new(0, "test");
        for (rows, cols, rank) in [(80, 30, 4), (20, 90, 7), (6, 5, 5), (1, 1, 1)] {
            let matrix = dense::product::<f32>(&random.gaussian(rows, rank), &random.gaussian(rank, cols));
            let found = ThinSvd::leading(&matrix, &Matrix::zeros(0, cols), rank, &mut random).unwrap();
            let plain = dense::svd(&matrix.cast()).unwrap();
            assert_eq!(found.values.len(), rank);
            assert!(found.values.iter().zip(&plain.values).all(|(&a, b)| (f64::from(a) - b).abs() < 1e-3));
            let mut scaled = found.right.clone();
            scale_rows(&mut scaled, found.values);
            let mut rest = dense::column_products(&found.left, &scaled);
            subtract(&mut rest, &matrix);
            assert!(rest.values().iter().all(|value| value.abs() < 1e-4));
        }
    }

    #[test]
    fn a_matrix_of_zeros_has_no_directions() {
        let zeros = Matrix::zeros(5, 4);
        let found = ThinSvd::leading(&zeros, &Matrix::zeros(0, 4), 2, &mut Random::new(0, "test")).unwrap();
        assert_eq!((found.values.len(), found.left.cols(), found.right.cols()), (0, 5, 4));
    }

    #[test]
    fn a_direction_on_one_cell_is_dropped() {
        let mut rows = Random::new(1, "test").gaussian::<f32>(3, 60);
        (0..60).for_each(|j| rows[(2, j)] = if j == 17 { 1e3 } else { 0.0 });
        let kept = without_lone_directions(ThinSvd::of(&rows).unwrap().right, 0.7, 0.2).unwrap();
        assert_eq!(kept.rows(), 2);
        assert!(leverage(&kept)[17] < 0.01);
    }
}
