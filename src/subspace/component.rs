//! One subspace, and its fit to weighted rows.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::math::vector::{energy, scale};
use crate::math::{Matrix, dense};

/// The smallest variance, as a share of the whole. Smaller ones are lost to rounding in `f32`.
pub(super) const MIN_VARIANCE: f64 = 1e-7;

/// A row of more leverage than this is a stray: one dimension of the fit rests on it alone.
const MAX_LEVERAGE: f32 = 0.75;

/// The smallest `gap`, a ratio of variances, that a subspace may have.
const MIN_GAP: f32 = 3.0;

/// The smallest that a subspace's last variance may be, as a share of the mean variance.
const MIN_LAST_VARIANCE: f32 = 0.25;

/// The fewest rows that a subspace needs for each of its dimensions.
const MIN_ROWS_PER_DIMENSION: f32 = 4.0;

/// A `gap` from which `MIN_LAST_VARIANCE` is waived, for a subspace of at most half the rank.
const WIDE_GAP: f32 = 20.0;

/// The rows for each dimension that this waiver needs.
const WIDE_GAP_ROWS_PER_DIMENSION: f32 = 100.0;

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

/// Rows that are no longer at hand. Their scatter is `axesᵀ · axes + noise · I`, up to a factor.
pub struct PastRows {
    pub axes: Matrix,
    pub noise: f32,
    /// The count of rows that it weighs as much as.
    pub size: f32,
}

/// The eigenvalues of `rowsᵀ · rows`, and a function from a count to that many eigenvectors. The
/// smaller of the two Gram matrices is decomposed.
pub(super) fn principal_axes(rows: &Matrix<f64>) -> Result<(Vec<f64>, impl Fn(usize) -> Matrix<f64>)> {
    let is_wide = rows.rows() < rows.cols();
    let dense::Eigen { values, vectors } =
        dense::eigen(&if is_wide { dense::row_products(rows, rows) } else { dense::gram(rows) })?;
    let axes = move |count: usize| {
        let leading = vectors.select_rows(0..count);
        if is_wide { dense::orthonormal_rows(&dense::product(&leading, rows)) } else { leading }
    };
    Ok((values, axes))
}

impl Component {
    /// The bytes that fitting `rows` rows of `rank` coordinates takes.
    pub fn fit_bytes(rows: usize, rank: usize) -> usize {
        8 * rank * (2 * rows + 5 * rank.min(rows))
    }

    /// Fits the `members` of `rows`, each counted `weight` times. The dimension is the one of lowest
    /// BIC, up to `max_dimension`.
    pub fn fit(
        rows: &Matrix,
        members: &[usize],
        weight: impl Fn(usize) -> f32,
        size: f32,
        max_dimension: usize,
    ) -> Result<Self> {
        Self::of_rows(&weighted(rows, members, weight), size, 1..=max_dimension.min(rows.cols() - 1))
    }

    /// The same, and again without any strays that had too much leverage in the first fit.
    pub fn fit_without_strays(
        rows: &Matrix,
        members: &[usize],
        weight: impl Fn(usize) -> f32,
        size: f32,
        max_dimension: usize,
    ) -> Result<Self> {
        let rows = weighted(rows, members, weight);
        let first = Self::of_rows(&rows, size, 1..=max_dimension.min(rows.cols() - 1))?;
        let inside = dense::row_products(&rows, &first.basis);
        let total = energy(rows.values());
        let leverage = |row: usize| {
            let terms = inside.row(row).iter().zip(&first.variances);
            terms.map(|(along, variance)| along * along / variance).sum::<f32>() / total
        };
        let kept: Vec<usize> = (0..rows.rows()).filter(|&row| leverage(row) <= MAX_LEVERAGE).collect();
        if kept.len() == rows.rows() || 4 * kept.len() < 3 * rows.rows() {
            return Ok(first);
        }
        Self::of_rows(&rows.select_rows(kept), size, 1..=first.dimension())
    }

    /// The whole space, for rows that are one subspace and have been projected onto it.
    pub fn filling(rows: &Matrix, size: f32) -> Result<Self> {
        Self::of_rows(rows, size, rows.cols()..=rows.cols())
    }

    /// Fits the unit `rows`, each of which stands for `weight`, together with those of `memory`.
    pub fn pooled(memory: &PastRows, rows: &Matrix, weight: f32, max_dimension: usize) -> Result<Self> {
        let rank = rows.cols();
        let remembered = memory.size / weight;
        let factor = remembered / (energy(memory.axes.values()) + rank as f32 * memory.noise);
        let mut all = memory.axes.map(|cell| cell * factor.sqrt());
        all.append(rows);
        let count = remembered + rows.rows() as f32;
        let dimensions = 1..=max_dimension.min(rank - 1).min(all.rows());
        Self::of_scatter(
            &all,
            (factor * memory.noise).into(),
            count.ceil() as usize,
            count * weight,
            dimensions,
        )
    }

    fn of_rows(rows: &Matrix, size: f32, dimensions: RangeInclusive<usize>) -> Result<Self> {
        Self::of_scatter(rows, 0.0, rows.rows(), size, dimensions)
    }

    /// From the scatter `rowsᵀ · rows + ridge · I` of `count` sampled rows.
    fn of_scatter(
        rows: &Matrix,
        ridge: f64,
        count: usize,
        size: f32,
        dimensions: RangeInclusive<usize>,
    ) -> Result<Self> {
        let rank = rows.cols();
        let rows = rows.cast();
        let (mut values, axes) = principal_axes(&rows)?;
        values.resize(rank + 1, 0.0);
        values[..rank].iter_mut().for_each(|value| *value += ridge);
        let total: f64 = values.iter().sum();
        values.iter_mut().for_each(|value| *value = (*value / total).max(MIN_VARIANCE));

        let n = count as f64;
        let noise = |dimension: usize| {
            (values[dimension..rank].iter().sum::<f64>() / (rank - dimension).max(1) as f64).max(MIN_VARIANCE)
        };
        let bic = |dimension: usize| {
            let inside: f64 = values[..dimension].iter().map(|value| value.ln()).sum();
            n * (inside + (rank - dimension) as f64 * noise(dimension).ln())
                + parameters(dimension, rank) * n.ln()
        };
        let smallest = (*dimensions.start()).min(count);
        let scored =
            (smallest..=(*dimensions.end()).min(count / 2)).map(|dimension| (bic(dimension), dimension));
        let dimension = scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(smallest, |best| best.1);
        Ok(Self {
            basis: axes(dimension).cast(),
            variances: values[..dimension].iter().map(|&value| value as f32).collect(),
            noise: noise(dimension) as f32,
            size,
            gap: (values[dimension - 1] / values[dimension]) as f32,
        })
    }

    pub fn dimension(&self) -> usize {
        self.variances.len()
    }

    /// Whether its spectrum ends in a gap.
    pub(super) fn has_gap(&self) -> bool {
        self.gap >= MIN_GAP
    }

    /// Whether its spectrum ends in a gap, after a variance that is not small. A feature that a cluster
    /// happens never to use makes a gap too, but after a long decline.
    pub fn is_subspace(&self) -> bool {
        let rank = self.basis.cols() as f32;
        let last = self.variances[self.dimension() - 1];
        // The first direction is left out of the whole, since it may be an offset.
        let last_is_large = last * rank >= MIN_LAST_VARIANCE * (1.0 - self.variances[0]);
        let gap_is_wide = self.gap >= WIDE_GAP
            && 2 * self.dimension() <= self.basis.cols()
            && self.size >= WIDE_GAP_ROWS_PER_DIMENSION * self.dimension() as f32;
        self.has_gap()
            && self.size >= MIN_ROWS_PER_DIMENSION * self.dimension() as f32
            && (last_is_large || gap_is_wide)
    }

    /// The mean logarithm of the variances over the whole space.
    pub(super) fn mean_log_variance(&self) -> f64 {
        let inside: f64 = self.variances.iter().map(|&variance| f64::from(variance).ln()).sum();
        let rank = self.basis.cols();
        (inside + (rank - self.dimension()) as f64 * f64::from(self.noise).ln()) / rank as f64
    }
}

/// The `members` of `rows`, each times the root of its weight.
fn weighted(rows: &Matrix, members: &[usize], weight: impl Fn(usize) -> f32) -> Matrix {
    let mut chosen = rows.select_rows(members.iter().copied());
    for (row, &member) in chosen.iter_rows_mut().zip(members) {
        scale(row, weight(member).sqrt());
    }
    chosen
}

/// The free parameters of a subspace and its variances.
pub(super) fn parameters(dimension: usize, rank: usize) -> f64 {
    (dimension * rank - dimension * dimension.saturating_sub(1) / 2) as f64
}
