//! Singular values and vectors, and what they say about the rank.

use serde::{Deserialize, Serialize};

use super::SketchProbe;
use crate::Result;
use crate::math::{Matrix, Random};

/// The share of the largest squared singular value below which `f32` products give only rounding.
const RESOLUTION: f64 = 1e-7;

/// A singular value this many times the next is a gap by itself.
const MIN_GAP_RATIO: f64 = 2.0;

/// The ratio that is a gap above a floor that is known to be white noise.
const MIN_GAP_RATIO_OVER_NOISE: f64 = 1.3;

/// Values after a gap must be at most this many times their median to be a floor.
const MAX_FLOOR_RATIO: f64 = 2.0;

/// The fewest values that make a floor.
const MIN_FLOOR_VALUES: usize = 8;

/// A direction with less signal than this is as free to turn as one with this much.
const MIN_SIGNAL_SHARE: f64 = 0.25;

/// The spectrum of a table.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spectrum {
    /// The singular values, largest first, as far as the numerical rank.
    pub values: Vec<f64>,
    /// The leading feature-side vectors, one a row.
    pub vectors: Matrix,
    pub(super) rows: usize,
    /// The sum of squares of all cells.
    pub(super) energy: f64,
    /// The columns of the probe. With one for each feature, `values` reaches the end of the spectrum.
    pub(super) width: usize,
}

/// Where structure ends and noise begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NoiseFloor {
    /// The count of singular values above it.
    pub rank: usize,
    /// Whether they stand well clear of it.
    pub clear: bool,
}

pub(super) fn numerical_rank(squares: &[f64]) -> usize {
    squares.iter().take_while(|&&square| square > 0.0 && square > RESOLUTION * squares[0]).count()
}

/// The roots of `squares`, as far as the numerical rank.
pub(super) fn singular_values(squares: &[f64]) -> Vec<f64> {
    squares[..numerical_rank(squares)].iter().map(|square| square.sqrt()).collect()
}

impl Spectrum {
    /// Of rows in memory, through a probe of at most `width` columns.
    pub fn of_matrix(rows: &Matrix, width: usize, random: &mut Random) -> Result<Self> {
        let probe = SketchProbe::new(rows, width.min(rows.cols()), random);
        let mut sketch = probe.empty();
        sketch.add(&probe.sketcher()(rows));
        probe.spectrum(sketch, width)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The floor of noise, if the spectrum ends in one.
    pub fn floor(&self) -> Option<NoiseFloor> {
        let values = &self.values;
        let last = self.values.len().saturating_sub(MIN_FLOOR_VALUES);
        let gap_ratio = |rank: usize| values[rank - 1] / values[rank];
        let flat = |rank: usize| values[rank] <= MAX_FLOOR_RATIO * values[(rank + values.len()) / 2];
        // One value above the rest is an offset, and says nothing of the clusters.
        if let Some(rank) = (2..=last).rev().find(|&rank| gap_ratio(rank) >= MIN_GAP_RATIO && flat(rank)) {
            return Some(NoiseFloor { rank, clear: true });
        }
        // The values of white noise lie between the Marchenko-Pastur edges; 8% is allowed beyond.
        let white = |rank: usize| {
            let root = ((values.len() - rank) as f64 / self.rows as f64).sqrt();
            root < 0.5 && values[rank] <= 1.08 * (1.0 + root) / (1.0 - root) * values[values.len() - 2]
        };
        let rank = (0..=last.min(values.len() * 3 / 4))
            .find(|&rank| self.width == self.vectors.cols() && last > 0 && white(rank))?;
        (rank > 1).then(|| NoiseFloor { rank, clear: gap_ratio(rank) >= MIN_GAP_RATIO_OVER_NOISE })
    }

    /// Whether the numerical rank is well below what the table's shape allows.
    pub fn ends_early(&self) -> bool {
        4 * self.values.len() <= 3 * self.width.min(self.rows / 2)
    }

    /// The share of all squares that lies along one of the weaker half of the directions: the finest detail
    /// that is worth describing.
    pub fn grain(&self) -> f64 {
        self.noise((self.vectors.cols().min(self.rows) / 2).min(self.values.len())) / self.energy
    }

    /// For each vector, the leverage of a unit row along it: how far that row alone has drawn the span towards itself,
    /// with its copies, in a table of that many `distinct_rows`.
    pub fn leverages(&self, distinct_rows: usize) -> Vec<f32> {
        let rank = self.vectors.rows();
        let noise = self.noise(rank);
        let leverage = |value: &f64| {
            let square = value * value;
            (self.energy / distinct_rows as f64 / (square - noise).max(MIN_SIGNAL_SHARE * square)) as f32
        };
        self.values[..rank].iter().map(leverage).collect()
    }

    /// The mean square of a row along one direction outside the first `rank`.
    pub fn noise(&self, rank: usize) -> f64 {
        let outside = self.energy - self.values[..rank].iter().map(|value| value * value).sum::<f64>();
        (outside / (self.vectors.cols() - rank).max(1) as f64)
            .max(RESOLUTION * self.values.first().map_or(0.0, |top| top * top))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::dense;

    fn floor_of(strengths: &[f32]) -> Option<NoiseFloor> {
        let mut random = Random::new(0, "test");
        let table =
            Matrix::from_fn(4000, 40, |_, j| strengths.get(j).unwrap_or(&1.0) * random.normal() as f32);
        let table = dense::product(&table, &dense::orthonormal_rows(&random.gaussian(40, 40)).cast());
        Spectrum::of_matrix(&table, 40, &mut random).unwrap().floor()
    }

    #[test]
    fn finds_the_floor() {
        assert_eq!(floor_of(&[500.0, 9.0, 8.0, 7.0]), Some(NoiseFloor { rank: 4, clear: true }));
        assert_eq!(floor_of(&[3.0, 2.0, 1.6, 1.35]), Some(NoiseFloor { rank: 4, clear: false }));
        assert_eq!(floor_of(&[]), None);
        assert_eq!(floor_of(&(0..40).map(|j| 0.9f32.powi(j)).collect::<Vec<_>>()), None);
    }
}
