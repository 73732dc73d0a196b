//! What `decompose` and `sample` learn.

use serde::{Deserialize, Serialize};

use super::pursuit::Units;
use crate::math::{Matrix, dense};
use crate::table::{Features, View};

/// An affine subspace and the noise around it. A clean row is
/// `centre + scale ⊙ (coefficients · basis)`. Its size does not depend on the count of rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DecomposeModel {
    pub(super) features: Features,
    pub(super) units: Units,
    pub(super) basis: Matrix,
    pub(super) noise: Vec<f32>,
    /// The median residual of a typical row, in standard units.
    pub(super) level: f32,
    pub(super) baseline: CorruptionShares,
}

/// How much of a table is bad.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct CorruptionShares {
    /// The share of observed cells that stand out of the noise.
    pub corrupted_cells: f64,
    /// The share of cells that are missing.
    pub missing_cells: f64,
    /// The share of rows in which most cells are far from the fit.
    pub unexplained_rows: f64,
}

impl DecomposeModel {
    /// The features that it was fitted to.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The count of directions, which is 0 when the centre is all the structure there is.
    pub fn rank(&self) -> usize {
        self.basis.rows()
    }

    /// A point of the subspace, in the input's units.
    pub fn centre(&self) -> &[f64] {
        &self.units.centre
    }

    /// Each feature's standard unit, in the input's units.
    pub fn scale(&self) -> &[f64] {
        &self.units.scale
    }

    /// Orthonormal rows in standard units, strongest first.
    pub fn basis(&self) -> &Matrix {
        &self.basis
    }

    /// The standard deviation of each feature's noise in standard units; infinite if it is not modelled.
    pub fn noise(&self) -> &[f32] {
        &self.noise
    }

    /// The shares of bad cells and rows in the table that it was fitted to.
    pub(crate) fn baseline(&self) -> CorruptionShares {
        self.baseline
    }

    /// The same model, with shares that were counted on more rows than its fit read.
    pub(crate) fn with_baseline(self, baseline: CorruptionShares) -> Self {
        Self { baseline, ..self }
    }

    /// The clean rows of these `coefficients`, in the input's units.
    ///
    /// # Panics
    ///
    /// Unless each row has [`rank`](Self::rank) coefficients.
    pub fn reconstruct(&self, coefficients: &Matrix<f64>) -> Matrix<f64> {
        assert_eq!(coefficients.cols(), self.rank(), "a row needs one coefficient for each direction");
        let mut rows = dense::product(coefficients, &self.basis.cast());
        for row in rows.iter_rows_mut() {
            for ((cell, centre), scale) in row.iter_mut().zip(self.centre()).zip(self.scale()) {
                *cell = centre + scale * *cell;
            }
        }
        rows
    }

    /// The reciprocal of each feature's scale.
    pub(super) fn factor(&self) -> Vec<f64> {
        self.scale().iter().map(|scale| scale.recip()).collect()
    }

    /// The view that reads a table in standard units, given [`factor`](Self::factor).
    pub(super) fn standard_view<'a>(&'a self, factor: &'a [f64]) -> View<'a> {
        View { features: None, centre: Some(self.centre()), factor: Some(factor) }
    }

    /// The features that had too few values to be modelled.
    pub(super) fn unmodelled(&self) -> Vec<usize> {
        (0..self.noise.len()).filter(|&j| self.noise[j].is_infinite()).collect()
    }
}
