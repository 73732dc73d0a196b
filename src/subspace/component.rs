//! One subspace, and its fit to weighted rows.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::math::{Matrix, dense};

/// The least variance, as a share of the whole. Smaller ones are lost to rounding in `f32`.
pub(super) const LEAST_VARIANCE: f64 = 1e-7;

/// A subspace, with the spread of rows within it and around it. The variances sum to one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Component {
    /// Orthonormal rows.
    pub basis: Matrix,
    /// The variance along each, largest first.
    pub variances: Vec<f32>,
    /// The variance along any other direction.
    pub noise: f32,
    /// The count of the table's rows that it stands for.
    pub size: f32,
    /// The last variance over the next that the rows had. A true subspace has a large one.
    pub gap: f32,
}

/// The eigenvalues of `rowsᵀ · rows`, and a function from a count to that many eigenvectors. The
/// smaller of the two Gram matrices is decomposed.
pub(super) fn principal_axes(rows: &Matrix<f64>) -> Result<(Vec<f64>, impl Fn(usize) -> Matrix<f64>)> {
    let few = rows.rows() < rows.cols();
    let dense::Eigen { values, vectors } =
        dense::eigen(&if few { dense::row_products(rows, rows) } else { dense::gram(rows) })?;
    let axes = move |count: usize| {
        let leading = vectors.select_rows(0..count);
        if few { dense::orthonormal_rows(&dense::product(&leading, rows)) } else { leading }
    };
    Ok((values, axes))
}

impl Component {
    /// Fits the `members` of `rows`, each counted `weight` times. The dimension is the one of least
    /// BIC, up to `most`.
    pub fn fit(
        rows: &Matrix,
        members: &[usize],
        weight: impl Fn(usize) -> f32,
        size: f32,
        most: usize,
    ) -> Result<Self> {
        let (count, rank) = (members.len(), rows.cols());
        let roots: Vec<f64> = members.iter().map(|&row| f64::from(weight(row)).sqrt()).collect();
        let scaled = Matrix::from_fn(count, rank, |i, j| f64::from(rows[(members[i], j)]) * roots[i]);
        let (mut values, axes) = principal_axes(&scaled)?;
        let total: f64 = values.iter().sum();
        values.resize(rank + 1, 0.0);
        values.iter_mut().for_each(|value| *value = (*value / total).max(LEAST_VARIANCE));

        let n = count as f64;
        let noise = |dimension: usize| {
            values[dimension..rank.max(2)].iter().sum::<f64>() / (rank - dimension).max(1) as f64
        };
        let criterion = |dimension: usize| {
            let inside: f64 = values[..dimension].iter().map(|value| value.ln()).sum();
            n * (inside + (rank - dimension) as f64 * noise(dimension).ln())
                + parameters(dimension, rank) * n.ln()
        };
        let dimensions =
            (1..=most.min(rank - 1).min(count / 2).max(1)).map(|dimension| (criterion(dimension), dimension));
        let dimension = dimensions.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1, |best| best.1);
        Ok(Self {
            basis: axes(dimension).cast(),
            variances: values[..dimension].iter().map(|&value| value as f32).collect(),
            noise: noise(dimension) as f32,
            size,
            gap: (values[dimension - 1] / values[dimension]) as f32,
        })
    }

    /// The subspace's dimension.
    pub fn dimension(&self) -> usize {
        self.variances.len()
    }

    /// The mean logarithm of the variances over the whole space.
    pub(super) fn log_spread(&self) -> f64 {
        let inside: f64 = self.variances.iter().map(|&variance| f64::from(variance).ln()).sum();
        let rank = self.basis.cols();
        (inside + (rank - self.dimension()) as f64 * f64::from(self.noise).ln()) / rank as f64
    }
}

/// The free parameters of a subspace and its variances.
pub(super) fn parameters(dimension: usize, rank: usize) -> f64 {
    (dimension * rank - dimension * dimension.saturating_sub(1) / 2) as f64
}
