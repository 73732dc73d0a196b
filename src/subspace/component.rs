//! One subspace, and its fit to weighted rows.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::math::vector::energy;
use crate::math::{Matrix, dense};

/// The least variance, as a share of the whole. Smaller ones are lost to rounding in `f32`.
pub(super) const LEAST_VARIANCE: f64 = 1e-7;

/// A row of more leverage than this holds up a dimension by itself: it is a stray, fitted to itself.
const LEVERAGE: f32 = 0.75;

/// A component whose gap is this or more is a subspace.
const GAP: f32 = 3.0;

/// Its last variance must also be this share of the mean variance, and it needs this many rows a dimension.
const WEIGHTY: f32 = 0.25;
const ROWS_A_DIMENSION: f32 = 4.0;

/// A gap this wide, with this many rows a dimension and room to spare, needs no weight.
const PLAIN_GAP: f32 = 20.0;
const PLAIN_ROWS: f32 = 100.0;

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
    /// The bytes that fitting `rows` rows of `rank` coordinates takes.
    pub fn fit_bytes(rows: usize, rank: usize) -> usize {
        8 * rank * (2 * rows + 5 * rank.min(rows))
    }

    /// Fits the `members` of `rows`, each counted `weight` times. The dimension is the one of least
    /// BIC, up to `most`.
    pub fn fit(
        rows: &Matrix,
        members: &[usize],
        weight: impl Fn(usize) -> f32,
        size: f32,
        most: usize,
    ) -> Result<Self> {
        Self::of_rows(&weighted(rows, members, weight), size, 1..=most.min(rows.cols() - 1))
    }

    /// The same, and again without any strays that the first fit bent to.
    pub fn fit_without_strays(
        rows: &Matrix,
        members: &[usize],
        weight: impl Fn(usize) -> f32,
        size: f32,
        most: usize,
    ) -> Result<Self> {
        let rows = weighted(rows, members, weight);
        let first = Self::of_rows(&rows, size, 1..=most.min(rows.cols() - 1))?;
        let inside = dense::row_products(&rows, &first.basis);
        let total = energy(rows.values());
        let leverage = |row: usize| {
            inside
                .row(row)
                .iter()
                .zip(&first.variances)
                .map(|(along, variance)| along * along / variance)
                .sum::<f32>()
                / total
        };
        let kept: Vec<usize> = (0..rows.rows()).filter(|&row| leverage(row) <= LEVERAGE).collect();
        if kept.len() == rows.rows() || 4 * kept.len() < 3 * rows.rows() {
            return Ok(first);
        }
        Self::of_rows(&rows.select_rows(kept), size, 1..=first.dimension())
    }

    /// The whole space, for rows that are one subspace and have been projected onto it.
    pub fn filling(rows: &Matrix, size: f32) -> Result<Self> {
        Self::of_rows(rows, size, rows.cols()..=rows.cols())
    }

    fn of_rows(rows: &Matrix, size: f32, dimensions: std::ops::RangeInclusive<usize>) -> Result<Self> {
        let count = rows.rows();
        let rank = rows.cols();
        let rows = rows.cast();
        let (mut values, axes) = principal_axes(&rows)?;
        let total: f64 = values.iter().sum();
        values.resize(rank + 1, 0.0);
        values.iter_mut().for_each(|value| *value = (*value / total).max(LEAST_VARIANCE));

        let n = count as f64;
        let noise = |dimension: usize| {
            (values[dimension..rank].iter().sum::<f64>() / (rank - dimension).max(1) as f64)
                .max(LEAST_VARIANCE)
        };
        let criterion = |dimension: usize| {
            let inside: f64 = values[..dimension].iter().map(|value| value.ln()).sum();
            n * (inside + (rank - dimension) as f64 * noise(dimension).ln())
                + parameters(dimension, rank) * n.ln()
        };
        let least = (*dimensions.start()).min(count);
        let scored =
            (least..=(*dimensions.end()).min(count / 2)).map(|dimension| (criterion(dimension), dimension));
        let dimension = scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(least, |best| best.1);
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

    /// Whether its spectrum ends in a gap.
    pub(super) fn has_gap(&self) -> bool {
        self.gap >= GAP
    }

    /// Whether the spread of its rows ends sharply, on a direction of real weight. A feature that a
    /// cluster happens never to use makes a gap too, but after a long decline.
    pub fn is_subspace(&self) -> bool {
        let rank = self.basis.cols() as f32;
        let last = self.variances[self.dimension() - 1];
        // The first direction is left out of the whole, since it may be an offset.
        let weighty = last * rank >= WEIGHTY * (1.0 - self.variances[0]);
        let plain = self.gap >= PLAIN_GAP
            && 2 * self.dimension() <= self.basis.cols()
            && self.size >= PLAIN_ROWS * self.dimension() as f32;
        self.has_gap() && self.size >= ROWS_A_DIMENSION * self.dimension() as f32 && (weighty || plain)
    }

    /// The mean logarithm of the variances over the whole space.
    pub(super) fn log_spread(&self) -> f64 {
        let inside: f64 = self.variances.iter().map(|&variance| f64::from(variance).ln()).sum();
        let rank = self.basis.cols();
        (inside + (rank - self.dimension()) as f64 * f64::from(self.noise).ln()) / rank as f64
    }
}

/// The `members` of `rows`, each times the root of its weight.
fn weighted(rows: &Matrix, members: &[usize], weight: impl Fn(usize) -> f32) -> Matrix {
    let mut chosen = rows.select_rows(members.iter().copied());
    chosen
        .iter_rows_mut()
        .zip(members)
        .for_each(|(row, &member)| crate::math::vector::scale(row, weight(member).sqrt()));
    chosen
}

/// The free parameters of a subspace and its variances.
pub(super) fn parameters(dimension: usize, rank: usize) -> f64 {
    (dimension * rank - dimension * dimension.saturating_sub(1) / 2) as f64
}
