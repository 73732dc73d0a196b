//! The single-pass singular value decomposition, and the embedding that is made from it.
//!
//! The sketch is the sum over blocks `B` of `Bᵀ(BΩ)`, where `Ω` is a fixed probe of `l` columns. A
//! Nyström step on it gives the singular values and the feature-side vectors. Up to 1,024 features
//! the probe is the identity: the Gram matrix is then as cheap, and exact. Products are in `f32` and
//! sums in `f64`. Memory is features times `l`, whatever the rows.

mod embedding;
mod spectrum;

use crate::Result;
use crate::math::{Matrix, Packed, Random, dense, vector};
pub use embedding::Embedding;
pub use spectrum::{NoiseFloor, Spectrum};
use spectrum::{numerical_rank, singular_values};

/// The most features whose Gram matrix is kept whole: 1,024, and the constant that positions get.
const MAX_EXACT_FEATURES: usize = 1025;

/// Cells of the sketch when the rank is not given. The probe is as wide as that allows.
const SKETCH_CELLS: usize = 2 << 20;

/// Bytes for each cell of a probe while it is made orthonormal.
const MAKING_CELL_BYTES: usize = 44;

/// The fewest columns of the probe when the rank is not given.
const MIN_PROBE_COLUMNS: usize = 64;

/// The test matrix `Ω`, by which blocks are sketched.
#[derive(Debug)]
pub struct SketchProbe {
    features: usize,
    /// `Ω`, with orthonormal columns; `None` for the identity.
    columns: Option<Matrix>,
}

/// One block's share of a sketch.
#[derive(Debug, Default)]
pub struct BlockSketch {
    values: Matrix,
    energy: f64,
    rows: usize,
}

/// A sum of [`BlockSketch`]s.
#[derive(Debug)]
pub struct Sketch {
    sum: Matrix<f64>,
    energy: f64,
    rows: usize,
}

impl SketchProbe {
    /// The columns of the probe for a table of that shape and, if it is known, that rank.
    pub fn width(rows: usize, features: usize, rank: Option<usize>) -> usize {
        let affordable = (SKETCH_CELLS / features).clamp(MIN_PROBE_COLUMNS, MAX_EXACT_FEATURES);
        let width = rank.map_or(affordable, |rank| 2 * rank.min(rows) + 16);
        if features <= MAX_EXACT_FEATURES { features } else { width.min(features) }
    }

    /// What making one of that shape takes.
    pub fn making_bytes(features: usize, width: usize) -> usize {
        MAKING_CELL_BYTES * features * width
    }

    /// A random probe, tilted towards the rows of `sample`. That is worth a power iteration, which a
    /// single pass cannot otherwise have.
    pub fn new(sample: &Matrix, width: usize, random: &mut Random) -> Self {
        let features = sample.cols();
        if width == features {
            return Self { features, columns: None };
        }
        let mut probe: Matrix = random.gaussian(width, features);
        let tilt = dense::product(&dense::row_products(&probe, sample), sample);
        let norm = |a: &Matrix| a.values().iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
        let factor = (100.0 * norm(&probe) / norm(&tilt).max(1e-30)) as f32;
        for (value, tilt) in probe.values_mut().iter_mut().zip(tilt.into_values()) {
            *value += factor * tilt;
        }
        Self { features, columns: Some(dense::orthonormal_rows(&probe.cast()).cast::<f32>().transposed()) }
    }

    pub fn columns(&self) -> usize {
        self.columns.as_ref().map_or(self.features, Matrix::cols)
    }

    /// The cells of a sketch.
    pub fn cells(&self) -> usize {
        self.features * self.columns()
    }

    /// The sketch of no rows.
    pub fn empty(&self) -> Sketch {
        Sketch { sum: Matrix::zeros(self.features, self.columns()), energy: 0.0, rows: 0 }
    }

    /// A function from a block to its share, for any count of threads to call.
    pub fn sketcher(&self) -> impl Fn(&Matrix) -> BlockSketch + Sync {
        let packed = self.columns.as_ref().map(Packed::new);
        move |block| {
            let mut values = Matrix::default();
            let energy = match &packed {
                Some(probe) => {
                    values = dense::column_products(block, &probe.product(block));
                    block.iter_rows().map(|row| f64::from(vector::energy(row))).sum()
                }
                None => {
                    dense::lower_gram(block, &mut values);
                    (0..values.rows()).map(|i| f64::from(values[(i, i)])).sum()
                }
            };
            BlockSketch { values, energy, rows: block.rows() }
        }
    }

    /// The singular values in `sketch`, and the vectors of the first `keep`.
    pub fn spectrum(&self, sketch: Sketch, keep: usize) -> Result<Spectrum> {
        let Sketch { sum, energy, rows } = sketch;
        let Some(probe) = &self.columns else {
            let dense::Eigen { values, vectors } = dense::eigen(&sum)?;
            let values = singular_values(&values);
            let vectors = vectors.select_rows(0..keep.min(values.len())).cast();
            return Ok(Spectrum { values, vectors, rows, energy, width: self.features });
        };
        // With the core ΩᵀW = VΛVᵀ and F = WVΛ^-½, the Gram matrix is near FFᵀ.
        let core = dense::eigen(&dense::column_products(&probe.cast(), &sum))?;
        let factor = dense::row_products(&sum, &inverse_roots(&core, numerical_rank(&core.values)));
        drop(sum);
        let inner = dense::eigen(&dense::gram(&factor))?;
        let values = singular_values(&inner.values);
        let vectors = dense::row_products(&inverse_roots(&inner, keep.min(values.len())), &factor).cast();
        Ok(Spectrum { values, vectors, rows, energy, width: probe.cols() })
    }
}

/// The first `count` eigenvectors, each over the root of its value.
fn inverse_roots(eigen: &dense::Eigen, count: usize) -> Matrix<f64> {
    Matrix::from_fn(count, eigen.vectors.cols(), |i, j| eigen.vectors[(i, j)] / eigen.values[i].sqrt())
}

impl Sketch {
    /// Adds one block's share.
    pub fn add(&mut self, block: &BlockSketch) {
        let terms = self.sum.values_mut().iter_mut().zip(block.values.values());
        vector::vectorized(|| terms.for_each(|(sum, &term)| *sum += f64::from(term)));
        self.energy += block.energy;
        self.rows += block.rows;
    }

    /// The features that were zero in every row.
    pub fn zero_features(&self) -> Vec<usize> {
        let exact = self.sum.rows() == self.sum.cols();
        let is_zero = |&j: &usize| {
            if exact { self.sum[(j, j)] == 0.0 } else { self.sum.row(j).iter().all(|&sum| sum == 0.0) }
        };
        (0..self.sum.rows()).filter(is_zero).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_is_no_wider_than_the_rows_need() {
        assert_eq!([1, 5000].map(|rows| SketchProbe::width(rows, 10_000, Some(4096))), [18, 8208]);
    }

    #[test]
    fn matches_the_dense_decomposition() {
        let mut random = Random::new(0, "test");
        for (features, width) in [(40, 40), (300, 26)] {
            let mut table: Matrix = dense::product(&random.gaussian(500, 5), &random.gaussian(5, features));
            table.values_mut().iter_mut().for_each(|value| *value += 0.01 * random.normal() as f32);
            let probe = SketchProbe::new(&table.select_rows(0..3), width, &mut random);
            let mut sketch = probe.empty();
            sketch.add(&probe.sketcher()(&table.select_rows(0..123)));
            sketch.add(&probe.sketcher()(&table.select_rows(123..500)));

            let found = probe.spectrum(sketch, 5).unwrap();
            let exact = dense::svd(&table.cast()).unwrap();
            let cosines = dense::row_products(&found.vectors.cast(), &exact.right);
            for i in 0..5 {
                assert!((found.values[i] / exact.values[i] - 1.0).abs() < 1e-3);
                assert!((cosines[(i, i)].abs() - 1.0).abs() < 1e-3);
            }
        }
    }
}
