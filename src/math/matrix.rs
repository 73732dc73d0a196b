//! A row-major matrix: a row is a data point, as in the input.

use std::cmp::Ordering;
use std::fmt::Debug;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// `f32` or `f64`.
pub trait Real: faer::traits::RealField + bytemuck::Pod + Default + Debug + Into<f64> + 'static {
    /// The value that stands for an unobserved cell.
    const MISSING: Self;

    /// The nearest value of this type.
    fn of(value: f64) -> Self;

    /// The total order of IEEE 754.
    fn total_cmp(&self, other: &Self) -> Ordering;
}

impl Real for f32 {
    const MISSING: Self = Self::NAN;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn total_cmp(&self, other: &Self) -> Ordering {
        f32::total_cmp(self, other)
    }
}

impl Real for f64 {
    const MISSING: Self = Self::NAN;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn total_cmp(&self, other: &Self) -> Ordering {
        f64::total_cmp(self, other)
    }
}

/// A dense matrix, stored row after row.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked<T>")]
pub struct Matrix<T = f32> {
    rows: usize,
    cols: usize,
    values: Vec<T>,
}

#[derive(Deserialize)]
struct Unchecked<T> {
    rows: usize,
    cols: usize,
    values: Vec<T>,
}

impl<T> TryFrom<Unchecked<T>> for Matrix<T> {
    type Error = &'static str;

    fn try_from(Unchecked { rows, cols, values }: Unchecked<T>) -> Result<Self, Self::Error> {
        Self::checked(rows, cols, values).ok_or("a matrix has the wrong count of values")
    }
}

impl<T> Matrix<T> {
    /// `None` unless there are `rows * cols` values.
    pub(crate) fn checked(rows: usize, cols: usize, values: Vec<T>) -> Option<Self> {
        (rows.checked_mul(cols) == Some(values.len())).then_some(Self { rows, cols, values })
    }
}

impl Matrix {
    /// The same with each row at unit length. A row of zeros stays.
    pub(crate) fn unit_rows(mut self) -> Self {
        self.iter_rows_mut().for_each(|row| _ = super::vector::normalize(row));
        self
    }
}

impl Matrix<f64> {
    /// The hash of each row's bits with its number, rising, so that equal rows are together.
    pub(crate) fn hashed_rows(&self) -> Vec<(u64, usize)> {
        let mut keys: Vec<_> =
            self.iter_rows().map(|row| xxh3_64(bytemuck::cast_slice(row))).zip(0..).collect();
        keys.sort_unstable();
        keys
    }
}

impl<T: Copy + Default> Matrix<T> {
    /// A matrix of zeros.
    pub fn zeros(rows: usize, cols: usize) -> Self {
        Self { rows, cols, values: vec![T::default(); rows * cols] }
    }

    /// Wraps `rows * cols` values.
    pub fn from_vec(rows: usize, cols: usize, values: Vec<T>) -> Self {
        assert_eq!(values.len(), rows * cols);
        Self { rows, cols, values }
    }

    /// Fills each cell from its row and column, row after row.
    pub fn from_fn(rows: usize, cols: usize, mut cell: impl FnMut(usize, usize) -> T) -> Self {
        let mut values = Vec::with_capacity(rows * cols);
        for i in 0..rows {
            values.extend((0..cols).map(|j| cell(i, j)));
        }
        Self { rows, cols, values }
    }

    /// The count of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The count of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// Every value, row after row.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Every value, row after row.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// Every value, row after row.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    /// One row.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[T] {
        &self.values[i * self.cols..][..self.cols]
    }

    /// One row.
    #[inline(always)]
    pub fn row_mut(&mut self, i: usize) -> &mut [T] {
        &mut self.values[i * self.cols..][..self.cols]
    }

    /// The rows in order.
    #[inline(always)]
    pub fn iter_rows(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        (0..self.rows).map(|i| self.row(i))
    }

    /// The rows in order; none if there are no columns.
    #[inline(always)]
    pub fn iter_rows_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> {
        self.values.chunks_exact_mut(self.cols.max(1))
    }

    /// One column's values.
    pub fn column(&self, j: usize) -> impl ExactSizeIterator<Item = T> + Clone {
        self.iter_rows().map(move |row| row[j])
    }

    /// Changes the shape and keeps the allocation. The values are then arbitrary.
    pub fn reshape(&mut self, rows: usize, cols: usize) {
        self.values.resize(rows * cols, T::default());
        (self.rows, self.cols) = (rows, cols);
    }

    /// Appends a row.
    pub fn push_row(&mut self, row: &[T]) {
        assert_eq!(row.len(), self.cols);
        self.values.extend_from_slice(row);
        self.rows += 1;
    }

    /// Appends a column that is `value` throughout.
    pub(crate) fn push_column(&mut self, value: T) {
        let old = self.cols;
        self.values.reserve_exact(self.rows);
        self.reshape(self.rows, old + 1);
        for i in (0..self.rows).rev() {
            self.values.copy_within(i * old..(i + 1) * old, i * self.cols);
            self.values[i * self.cols + old] = value;
        }
    }

    /// Appends the rows of `other`.
    pub fn append(&mut self, other: &Self) {
        assert_eq!(other.cols, self.cols);
        self.values.extend_from_slice(&other.values);
        self.rows += other.rows;
    }

    /// A copy of the given rows.
    pub fn select_rows(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let rows = rows.into_iter();
        let values = Vec::with_capacity(rows.size_hint().0 * self.cols);
        let mut chosen = Self { rows: 0, cols: self.cols, values };
        rows.for_each(|i| chosen.push_row(self.row(i)));
        chosen
    }

    /// A copy of the given columns.
    pub fn select_cols(&self, cols: &[usize]) -> Self {
        Self::from_fn(self.rows, cols.len(), |i, j| self[(i, cols[j])])
    }

    /// A copy of the first `cols` columns.
    pub fn left_cols(&self, cols: usize) -> Self {
        Self::from_fn(self.rows, cols, |i, j| self[(i, j)])
    }

    /// A transposed copy.
    pub fn transposed(&self) -> Self {
        Self::from_fn(self.cols, self.rows, |i, j| self[(j, i)])
    }

    /// A copy with `f` applied to each value.
    pub fn map<U>(&self, f: impl FnMut(T) -> U) -> Matrix<U> {
        Matrix { rows: self.rows, cols: self.cols, values: self.values.iter().copied().map(f).collect() }
    }
}

impl<T: Real> Matrix<T> {
    /// A copy in the other precision.
    pub fn cast<U: Real>(&self) -> Matrix<U> {
        self.map(|value| U::of(value.into()))
    }
}

impl<T> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &T {
        debug_assert!(j < self.cols);
        &self.values[i * self.cols + j]
    }
}

impl<T> IndexMut<(usize, usize)> for Matrix<T> {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut T {
        debug_assert!(j < self.cols);
        &mut self.values[i * self.cols + j]
    }
}
