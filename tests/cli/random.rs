//! Seeded test data.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use subseg::math::Matrix;

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    pub fn uniform(&mut self) -> f64 {
        self.0.random()
    }

    pub fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    pub fn gaussian(&mut self, rows: usize, cols: usize) -> Matrix {
        Matrix::from_fn(rows, cols, |_, _| self.normal() as f32)
    }

    /// Orthonormal rows, by Gram-Schmidt.
    pub fn orthonormal(&mut self, rows: usize, cols: usize) -> Matrix {
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let mut basis = Matrix::zeros(0, cols);
        for row in self.gaussian(rows, cols).iter_rows_mut() {
            for earlier in basis.iter_rows() {
                let along = dot(row, earlier);
                row.iter_mut().zip(earlier).for_each(|(cell, other)| *cell -= along * other);
            }
            let length = dot(row, row).sqrt();
            basis.push_row(&Vec::from_iter(row.iter().map(|cell| cell / length)));
        }
        basis
    }
}

pub fn product(left: &Matrix, right: &Matrix) -> Matrix {
    Matrix::from_fn(left.rows(), right.cols(), |i, j| {
        left.row(i).iter().zip(right.column(j)).map(|(a, b)| a * b).sum()
    })
}

pub fn unit_rows(mut rows: Matrix) -> Matrix {
    for row in rows.iter_rows_mut() {
        let length = row.iter().map(|cell| cell * cell).sum::<f32>().sqrt();
        row.iter_mut().for_each(|cell| *cell /= length);
    }
    rows
}

/// Like embeddings of texts: unit rows with an offset and a spectrum that has no floor. Topic `t` of 24 belongs to
/// family `t % 4`, and a topic past those is one that no other row has. The topics do not depend on `seed`.
pub fn embeddings(topics: &[usize], seed: u64) -> Matrix {
    let mut fixed = Random::new(7);
    let families: Matrix = fixed.gaussian(4, 96);
    let centres: Matrix = fixed.gaussian(24, 96);
    let mut random = Random::new(seed);
    unit_rows(Matrix::from_fn(topics.len(), 96, |i, j| {
        let topic = topics[i];
        let centre = match topic < 24 {
            true => 0.6 * families[(topic % 4, j)] + 0.7 * centres[(topic, j)],
            false => 0.9 * random.normal() as f32,
        };
        0.2 + (centre + random.normal() as f32) / (1.0 + j as f32 / 16.0)
    }))
}
