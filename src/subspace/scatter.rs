//! The second moments of a group of rows, and what joining two groups costs.

use super::component::{parameters, principal_axes};
use super::{Component, WeightedSample};
use crate::Result;
use crate::math::{Matrix, dense};

/// Directions whose variance is below this share of the ridge are dropped. They add almost the same
/// to the code length whether groups are joined or not.
const MIN_RIDGE_SHARE: f64 = 0.02;

/// A group's scatter matrix, as `factorᵀ · factor`.
#[derive(Debug, Clone)]
pub struct Scatter {
    factor: Matrix<f64>,
    /// The table's rows in the group.
    size: f64,
    /// The sampled rows behind the estimate.
    sampled: f64,
    /// The variance that is added in every direction: the resolution at which groups are compared.
    ridge: f64,
}

impl Scatter {
    /// The bytes that making one of `rows` rows of `rank` coordinates takes.
    pub fn making_bytes(rows: usize, rank: usize) -> usize {
        size_of::<f64>() * rank * (rows + 5 * rank.min(rows))
    }

    /// Of the `members` of `points`, which are the rows of `sample` in any basis, at unit length.
    pub fn of_rows(
        points: &Matrix,
        sample: &WeightedSample,
        members: &[usize],
        ridge: f64,
        max_dimension: usize,
    ) -> Result<Self> {
        let weight = |i: usize| f64::from(sample.weights[members[i]]);
        let roots: Vec<f64> = (0..members.len()).map(|i| weight(i).sqrt()).collect();
        let factor = Matrix::from_fn(members.len(), points.cols(), |i, j| {
            f64::from(points[(members[i], j)]) * roots[i]
        });
        let size = (0..members.len()).map(weight).sum();
        Self { factor, size, sampled: members.len() as f64, ridge }.truncated(max_dimension)
    }

    /// Of a component that was fitted to `sampled` rows, at the resolution of its noise.
    pub fn of_component(component: &Component, sampled: usize) -> Self {
        let size = f64::from(component.size);
        let rank = component.basis.cols();
        let spread = |i: usize| (size * f64::from(component.variances[i] - component.noise).max(0.0)).sqrt();
        let factor = Matrix::from_fn(component.dimension(), rank, |i, j| {
            f64::from(component.basis[(i, j)]) * spread(i)
        });
        // A basis from few rows is tilted by their noise.
        let ridge = 2.0 * f64::from(component.noise) * (1.0 + rank as f64 / sampled as f64);
        Self { factor, size, sampled: sampled as f64, ridge }
    }

    /// The same scatter, in at most `max_dimension` orthogonal rows, largest first.
    fn truncated(self, max_dimension: usize) -> Result<Self> {
        let (values, axes) = principal_axes(&self.factor)?;
        let min_value = MIN_RIDGE_SHARE * self.ridge * self.size;
        let count = values.iter().take(max_dimension).filter(|&&value| value > min_value).count().max(1);
        let axes = axes(count.min(values.len()));
        let factor =
            Matrix::from_fn(axes.rows(), axes.cols(), |i, j| axes[(i, j)] * values[i].max(0.0).sqrt());
        Ok(Self { factor, size: self.size, sampled: self.sampled, ridge: self.ridge })
    }

    fn stacked(&self, other: &Self) -> Self {
        let mut factor = self.factor.clone();
        let size = self.size + other.size;
        factor.append(&other.factor);
        let ridge = ((self.size * self.ridge.ln() + other.size * other.ridge.ln()) / size).exp();
        Self { factor, size, sampled: self.sampled + other.sampled, ridge }
    }

    /// The scatter of both groups.
    pub(super) fn joined(&self, other: &Self, max_dimension: usize) -> Result<Self> {
        self.stacked(other).truncated(max_dimension)
    }

    /// `n/2 · log det(I + C / (n · ridge))`: nats to describe the rows, to within the ridge (Ma,
    /// Derksen, Hong and Wright, 2007).
    fn code_length(&self, ridge: f64) -> f64 {
        self.size / 2.0
            * self.factor.iter_rows().map(|row| (energy(row) / (self.size * ridge)).ln_1p()).sum::<f64>()
    }

    /// The nats that are lost by describing both groups as one.
    pub(super) fn loss(&self, other: &Self) -> f64 {
        let Self { factor, size, .. } = self.stacked(other);
        let ridge = self.ridge.max(other.ridge);
        let together = size / 2.0 * dense::log_volume(&factor, size * ridge);
        (together - self.code_length(ridge) - other.code_length(ridge)).max(1e-9)
    }

    /// The nats that are saved by describing both as one: which group each row is in, and one group's
    /// parameters.
    pub(super) fn saving(&self, other: &Self) -> f64 {
        let size = self.size + other.size;
        let membership = self.size * (size / self.size).ln() + other.size * (size / other.size).ln();
        let description = |group: &Self| {
            let dimension =
                group.factor.iter_rows().filter(|row| energy(row) > group.ridge * group.size).count();
            parameters(dimension.max(1), group.factor.cols()) / 2.0 * group.size / group.sampled
        };
        membership + description(self).min(description(other))
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(self.factor.values())
    }

    /// The multiplications that this group adds to a [`loss`](Self::loss), roughly.
    pub(super) fn work(&self) -> usize {
        self.factor.rows() * self.factor.values().len()
    }

    /// A cheap guide to which pairs are worth a [`loss`](Self::loss): this group's variance along the
    /// other's first axis, over that along its own.
    pub(super) fn overlap(&self, other: &Self) -> f64 {
        let dot = |a: &[f64], b: &[f64]| {
            let mut totals = [0.0; 8];
            for (a, b) in a.chunks(8).zip(b.chunks(8)) {
                totals.iter_mut().zip(a.iter().zip(b)).for_each(|(total, (a, b))| *total += a * b);
            }
            totals.iter().sum::<f64>()
        };
        let own = self.factor.row(0);
        let axis = other.factor.row(0);
        let along: f64 = self.factor.iter_rows().map(|row| dot(row, axis).powi(2)).sum();
        along / (dot(own, own) * dot(axis, axis)).max(f64::MIN_POSITIVE)
    }
}

fn energy(row: &[f64]) -> f64 {
    row.iter().map(|value| value * value).sum()
}
