//! Missing cells, filled with their likeliest values given the rest of the row.
//!
//! Under probabilistic PCA the precision matrix is proportional to `I − WWᵀ`, where `W` is the
//! singular vectors, each shrunk by its share of noise. The fill solves the part of that system that
//! belongs to the missing cells, by conjugate gradients.

use serde::{Deserialize, Serialize};

use crate::math::Matrix;
use crate::math::vector::{dot, energy, vectorized};
use crate::sketch::Spectrum;

/// The most steps of conjugate gradients.
const MAX_ITERATIONS: usize = 24;

/// The share of the first squared residual that ends them.
const TOLERANCE: f32 = 1e-8;

/// The least share of noise along a vector. It keeps a row with few cells from being filled wildly.
const MIN_NOISE_SHARE: f64 = 1e-4;

/// The model by which missing cells are filled.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Completion {
    /// `W`, a row for each feature.
    pub loadings: Matrix,
}

impl Completion {
    /// From the first `rank` vectors of `spectrum`.
    pub fn new(spectrum: &Spectrum, rank: usize) -> Self {
        let vectors = &spectrum.vectors;
        let values = &spectrum.values;
        // With no direction left over, the weakest stands for the noise.
        let noise = if rank == vectors.cols() { values[rank - 1].powi(2) } else { spectrum.noise(rank) };
        let shrink: Vec<f32> = values[..rank]
            .iter()
            .map(|value| (1.0 - (noise / (value * value)).clamp(MIN_NOISE_SHARE, 1.0)).sqrt() as f32)
            .collect();
        Self {
            loadings: Matrix::from_fn(vectors.cols(), rank, |feature, i| vectors[(i, feature)] * shrink[i]),
        }
    }

    /// Adds orthonormal directions, orthogonal to those so far, along which there is little noise.
    pub fn widen(&mut self, directions: &Matrix) {
        let old = &self.loadings;
        let shrink = (1.0 - 100.0 * MIN_NOISE_SHARE).sqrt() as f32;
        self.loadings = Matrix::from_fn(old.rows(), old.cols() + directions.rows(), |feature, i| {
            match i.checked_sub(old.cols()) {
                None => old[(feature, i)],
                Some(i) => directions[(i, feature)] * shrink,
            }
        });
    }

    /// Fills the cells of `row` at `missing`, which hold zeros.
    pub fn fill(&self, row: &mut [f32], missing: &[usize]) {
        if self.loadings.cols() == 0 {
            return;
        }
        vectorized(
            #[inline(always)]
            || {
                let mut coordinates = vec![0.0; self.loadings.cols()];
                self.project(row.iter().copied().enumerate(), &mut coordinates);
                let mut residual: Vec<f32> =
                    missing.iter().map(|&j| dot(self.loadings.row(j), &coordinates)).collect();
                let mut direction = residual.clone();
                let mut image = residual.clone();
                let mut size = energy(&residual);
                let enough = TOLERANCE * size;
                for _ in 0..MAX_ITERATIONS.min(missing.len() + 1) {
                    self.project(missing.iter().copied().zip(direction.iter().copied()), &mut coordinates);
                    for (i, &j) in missing.iter().enumerate() {
                        image[i] = direction[i] - dot(self.loadings.row(j), &coordinates);
                    }
                    let step = size / dot(&direction, &image);
                    if size <= enough || !step.is_normal() {
                        break;
                    }
                    for (i, &j) in missing.iter().enumerate() {
                        row[j] += step * direction[i];
                        residual[i] -= step * image[i];
                    }
                    let before = std::mem::replace(&mut size, energy(&residual));
                    direction
                        .iter_mut()
                        .zip(&residual)
                        .for_each(|(along, residual)| *along = residual + size / before * *along);
                }
            },
        );
    }

    /// `Wᵀ` times the vector with these cells.
    #[inline(always)]
    fn project(&self, cells: impl Iterator<Item = (usize, f32)>, coordinates: &mut [f32]) {
        coordinates.fill(0.0);
        for (feature, value) in cells {
            coordinates
                .iter_mut()
                .zip(self.loadings.row(feature))
                .for_each(|(sum, loading)| *sum += value * loading);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::{Random, dense};

    #[test]
    fn recovers_hidden_cells_of_a_low_rank_table() {
        let mut random = Random::new(0, "test");
        let table: Matrix = dense::product(&random.gaussian(200, 5), &random.gaussian(5, 40));
        let completion = Completion::new(&Spectrum::of_matrix(&table, 40, &mut random).unwrap(), 5);
        for truth in table.iter_rows() {
            let mut row = truth.to_vec();
            let missing = random.choose(40, 18);
            missing.iter().for_each(|&j| row[j] = 0.0);
            completion.fill(&mut row, &missing);
            assert!(row.iter().zip(truth).all(|(found, truth)| (found - truth).abs() < 0.02));
        }
    }
}
