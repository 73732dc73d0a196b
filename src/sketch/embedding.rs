//! The map from a row to the point whose neighbours are sought: `y = x U · diag(gains)`.

use serde::{Deserialize, Serialize};

use super::Spectrum;
use crate::math::{Matrix, Packed};

/// A weight for each of the leading singular vectors.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Embedding {
    /// As many as the rank.
    pub gains: Vec<f32>,
}

impl Embedding {
    /// The paper's equation 3: `Σ⁻¹ (1 − σ²ᵣ₊₁ / σ²)^½`.
    pub fn lrss(spectrum: &Spectrum, rank: usize) -> Self {
        let next = spectrum.values.get(rank).copied().unwrap_or(0.0);
        // A value that ties with the next would have no gain, and a row along it no direction.
        let gain = |value: &f64| (1.0 - (next / value).powi(2)).max(1e-4).sqrt() / value;
        Self::scaled(spectrum.values[..rank].iter().map(gain))
    }

    /// `(σ² + σ²ⱼ)^-½`, with `j` = `whitened`: the first `j` directions are brought to about one
    /// size, and later ones, where noise lives, are not blown up to match.
    pub fn whitened(spectrum: &Spectrum, rank: usize, whitened: usize) -> Self {
        let knee = spectrum.values[whitened.clamp(1, rank) - 1];
        Self::scaled(spectrum.values[..rank].iter().map(|value| value.hypot(knee).recip()))
    }

    /// The leading `rank` directions as they are.
    pub fn plain(rank: usize) -> Self {
        Self { gains: vec![1.0; rank] }
    }

    /// Only ratios matter, and these stay far from the limits of `f32`.
    fn scaled(gains: impl Iterator<Item = f64> + Clone) -> Self {
        let largest = gains.clone().fold(0.0, f64::max);
        Self { gains: gains.map(|gain| (gain / largest) as f32).collect() }
    }

    pub fn rank(&self) -> usize {
        self.gains.len()
    }

    /// The factor that takes rows to points.
    pub fn factor(&self, spectrum: &Spectrum) -> Packed {
        let vectors = &spectrum.vectors;
        Packed::new(&Matrix::from_fn(vectors.cols(), self.rank(), |feature, i| {
            vectors[(i, feature)] * self.gains[i]
        }))
    }

    /// The points of rows that are given by their coordinates along the singular vectors.
    pub fn embed(&self, coordinates: &Matrix) -> Matrix {
        Matrix::from_fn(coordinates.rows(), self.rank(), |row, i| coordinates[(row, i)] * self.gains[i])
    }

    /// The inverse of [`embed`](Self::embed).
    pub fn restore(&self, points: &Matrix) -> Matrix {
        Matrix::from_fn(points.rows(), self.rank(), |row, i| points[(row, i)] / self.gains[i])
    }
}
