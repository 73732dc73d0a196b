//! Products and factorizations: every call into faer, which is generic and slow to compile.
//!
//! All run on one thread, since faer's results vary with its count of threads.

use faer::linalg::matmul::triangular::BlockStructure;
use faer::linalg::matmul::{matmul, triangular};
use faer::{Accum, MatMut, MatRef, Par, Side};

use super::{Matrix, Real};
use crate::{Error, Result};

fn view<T: Real>(a: &Matrix<T>) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(a.values(), a.rows(), a.cols())
}

fn view_mut<T: Real>(a: &mut Matrix<T>) -> MatMut<'_, T> {
    let rows = a.rows();
    let cols = a.cols();
    MatMut::from_row_major_slice_mut(a.values_mut(), rows, cols)
}

fn owned<T: Real>(a: MatRef<'_, T>) -> Matrix<T> {
    Matrix::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, j)])
}

fn multiply<T: Real>(a: MatRef<'_, T>, b: MatRef<'_, T>) -> Matrix<T> {
    let mut out = Matrix::zeros(a.nrows(), b.ncols());
    matmul(view_mut(&mut out), Accum::Replace, a, b, T::of(1.0), Par::Seq);
    out
}

/// `a · b`.
pub fn product<T: Real>(a: &Matrix<T>, b: &Matrix<T>) -> Matrix<T> {
    multiply(view(a), view(b))
}

/// `aᵀ · b`: the inner product of each pair of columns.
pub fn column_products<T: Real>(a: &Matrix<T>, b: &Matrix<T>) -> Matrix<T> {
    multiply(view(a).transpose(), view(b))
}

/// `a · bᵀ`: the inner product of each pair of rows.
pub fn row_products<T: Real>(a: &Matrix<T>, b: &Matrix<T>) -> Matrix<T> {
    multiply(view(a), view(b).transpose())
}

/// `out += factor · a · b`, for `a` and `out` given row after row.
pub fn add_product(factor: f64, a: &[f64], b: &Matrix<f64>, out: &mut [f64]) {
    accumulate(factor, a, view(b), out);
}

/// `out += a · bᵀ`, for `a` and `out` given row after row.
pub fn add_row_products(a: &[f64], b: &Matrix<f64>, out: &mut [f64]) {
    accumulate(1.0, a, view(b).transpose(), out);
}

fn accumulate(factor: f64, a: &[f64], b: MatRef<'_, f64>, out: &mut [f64]) {
    if !a.is_empty() && !out.is_empty() {
        let rows = a.len() / b.nrows();
        let out = MatMut::from_row_major_slice_mut(out, rows, b.ncols());
        matmul(out, Accum::Add, MatRef::from_row_major_slice(a, rows, b.nrows()), b, factor, Par::Seq);
    }
}

/// The inner product, summed in lanes so that it is SIMD work.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a_lanes, a_rest), (b_lanes, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_lanes.iter().zip(b_lanes) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// Inverts a positive definite matrix of `size` rows in place, and returns the logarithm of its determinant.
/// It is for the few cells of one row, where a factorization would spend its time on allocating.
pub fn invert_small(a: &mut [f64], size: usize) -> f64 {
    let mut log_determinant = 0.0;
    for k in 0..size {
        let pivot = a[k * size + k].max(f64::MIN_POSITIVE.sqrt());
        log_determinant += pivot.ln();
        a[k * size + k] = 1.0;
        let (before, rest) = a.split_at_mut(k * size);
        let (row, after) = rest.split_at_mut(size);
        row.iter_mut().for_each(|cell| *cell /= pivot);
        for other in before.chunks_exact_mut(size).chain(after.chunks_exact_mut(size)) {
            let factor = std::mem::take(&mut other[k]);
            other.iter_mut().zip(&*row).for_each(|(cell, own)| *cell -= factor * own);
        }
    }
    log_determinant
}

/// The lower triangle of `aᵀ · a`, into `out`. Cells above the diagonal are left as they were.
pub fn lower_gram<T: Real>(a: &Matrix<T>, out: &mut Matrix<T>) {
    out.reshape(a.cols(), a.cols());
    let lower = BlockStructure::TriangularLower;
    let full = BlockStructure::Rectangular;
    let out = view_mut(out);
    let a = view(a);
    triangular::matmul(out, lower, Accum::Replace, a.transpose(), full, a, full, T::of(1.0), Par::Seq);
}

/// Copies the lower triangle of a square matrix over the upper.
pub fn mirror<T: Real>(a: &mut Matrix<T>) {
    for i in 0..a.rows() {
        for j in 0..i {
            a[(j, i)] = a[(i, j)];
        }
    }
}

/// `aᵀ · a`.
pub fn gram<T: Real>(a: &Matrix<T>) -> Matrix<T> {
    let mut out = Matrix::default();
    lower_gram(a, &mut out);
    mirror(&mut out);
    out
}

/// The eigenvalues of a symmetric matrix and its eigenvectors.
#[derive(Debug, Clone)]
pub struct Eigen {
    /// Largest first.
    pub values: Vec<f64>,
    /// A row for each value.
    pub vectors: Matrix<f64>,
}

/// Decomposes a symmetric matrix, of which only the lower triangle is read.
pub fn eigen(a: &Matrix<f64>) -> Result<Eigen> {
    let n = a.rows();
    if n == 0 {
        return Ok(Eigen { values: Vec::new(), vectors: Matrix::default() });
    }
    let solved = view(a).self_adjoint_eigen(Side::Lower).map_err(|_| diverged("an eigenproblem"))?;
    Ok(Eigen {
        values: (0..n).rev().map(|i| solved.S()[i]).collect(),
        vectors: owned(solved.U().transpose().reverse_rows()),
    })
}

/// A thin singular value decomposition, `a = left · diag(values) · right`.
#[derive(Debug, Clone)]
pub struct Svd {
    /// A column for each value. Only the tests' dense references need it.
    #[cfg(test)]
    pub left: Matrix<f64>,
    /// Largest first.
    pub values: Vec<f64>,
    /// A row for each value.
    pub right: Matrix<f64>,
}

pub fn svd(a: &Matrix<f64>) -> Result<Svd> {
    let solved = view(a).thin_svd().map_err(|_| diverged("a singular value decomposition"))?;
    Ok(Svd {
        #[cfg(test)]
        left: owned(solved.U()),
        values: solved.S().column_vector().iter().copied().collect(),
        right: owned(solved.V().transpose()),
    })
}

/// Orthonormal rows whose first `i` span the first `i` of `a`, for every `i`.
pub fn orthonormal_rows(a: &Matrix<f64>) -> Matrix<f64> {
    owned(view(a).transpose().qr().compute_thin_Q().transpose())
}

/// The logarithm of the determinant of a positive definite matrix, or `None` if it is not one.
pub fn log_determinant(a: &Matrix<f64>) -> Option<f64> {
    let factor = view(a).transpose().llt(Side::Lower).ok()?;
    Some(2.0 * factor.L().diagonal().column_vector().iter().map(|pivot| pivot.ln()).sum::<f64>())
}

/// `ln det(I + aᵀ · a / ridge)`, by the smaller of the two Gram matrices.
pub fn log_volume(a: &Matrix<f64>, ridge: f64) -> f64 {
    let mut gram = if a.rows() < a.cols() { row_products(a, a) } else { gram(a) };
    gram.values_mut().iter_mut().for_each(|value| *value /= ridge);
    (0..gram.rows()).for_each(|i| gram[(i, i)] += 1.0);
    log_determinant(&gram).unwrap_or(f64::MAX)
}

fn diverged(what: &str) -> Error {
    Error::Internal(format!("{what} did not converge"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    fn close(a: &Matrix<f64>, b: &Matrix<f64>) -> bool {
        a.rows() == b.rows() && a.values().iter().zip(b.values()).all(|(a, b)| (a - b).abs() < 1e-9)
    }

    fn scaled_rows(a: &Matrix<f64>, factors: &[f64]) -> Matrix<f64> {
        Matrix::from_fn(a.rows(), a.cols(), |i, j| a[(i, j)] * factors[i])
    }

    #[test]
    fn factors_multiply_back() {
        let a = Random::new(0, "test").gaussian::<f64>(30, 12);
        let square = gram(&a);
        assert!(close(&square, &product(&a.transposed(), &a)));

        let Eigen { values, vectors } = eigen(&square).unwrap();
        assert!(values.is_sorted_by(|a, b| a >= b));
        assert!(close(&column_products(&vectors, &scaled_rows(&vectors, &values)), &square));
        let expected: f64 = values.iter().map(|value| value.ln()).sum();
        assert!((log_determinant(&square).unwrap() - expected).abs() < 1e-9);

        let Svd { left, values, right } = svd(&a).unwrap();
        assert!(close(&product(&left, &scaled_rows(&right, &values)), &a));
    }

    #[test]
    fn orthonormal_rows_span_the_same() {
        let a = Random::new(1, "test").gaussian::<f64>(4, 20);
        let basis = orthonormal_rows(&a);
        assert!(close(&product(&row_products(&a, &basis), &basis), &a));
    }
}
