//! What `decompose` and `sample` learn.

use serde::{Deserialize, Serialize};

use super::low_rank::LowRank;
use super::readings::Repeats;
use super::rows::{MAX_EXTRA_DIRECTIONS, RowModel};
use crate::math::{Matrix, dense};
use crate::table::{Features, MissingCode};

/// What the rows of a table are like: the subspace that they lie near, and how each cell follows from the
/// others. Its size does not depend on the count of rows.
///
/// A row of the subspace is `centre + scale ⊙ (coefficients · basis)`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DecomposeModel {
    pub(super) features: Features,
    /// Those that were found, and those that the user gave.
    pub(super) codes: Vec<MissingCode>,
    pub(super) low_rank: LowRank,
    pub(super) rows: RowModel,
    /// One for each feature.
    pub(super) profiles: Vec<FeatureProfile>,
    /// Whether the table had anything to predict a cell by.
    pub(super) has_structure: bool,
    pub(super) baseline: CorruptionShares,
}

/// What one feature was like in the fitted table.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FeatureProfile {
    /// The least and the greatest sound cell of the sample, in the input's units.
    pub range: [f64; 2],
    /// Of the sound cells, in standard units. The deviation is NaN if it is not known.
    pub mean: f32,
    pub deviation: f32,
    /// The root mean square error with which the other cells predict those, in standard units.
    pub error: f32,
    pub is_mostly_constant: bool,
    pub repeats: Repeats,
    pub shares: FeatureShares,
}

impl FeatureProfile {
    /// Of a feature of which only its `error` is known.
    pub fn unknown(error: f32) -> Self {
        Self {
            range: [f64::NEG_INFINITY, f64::INFINITY],
            mean: 0.0,
            deviation: f32::NAN,
            is_mostly_constant: false,
            repeats: Repeats::default(),
            shares: FeatureShares::default(),
            error,
        }
    }

    /// The share of its variance that the other cells predict; NaN if it has none.
    pub fn predictability(&self) -> f32 {
        if self.deviation > 0.0 {
            (1.0 - (self.error / self.deviation).powi(2)).clamp(0.0, 1.0)
        } else {
            f32::NAN
        }
    }
}

/// How much of one feature is bad.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct FeatureShares {
    /// Of all its cells.
    pub missing: f32,
    /// Of its observed cells.
    pub listed: f32,
    /// The same, with those that stood out and were not found wrong.
    pub doubted: f32,
}

/// How much of a table is bad.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct CorruptionShares {
    /// The share of observed cells that are wrong.
    pub corrupted_cells: f64,
    /// The share of cells that are missing.
    pub missing_cells: f64,
    /// The share of rows in which most cells are far from the fit.
    pub unexplained_rows: f64,
    /// The share of rows whose score is past what sound rows reach.
    pub anomalous_rows: f64,
}

impl DecomposeModel {
    /// The memory that a model of that size takes while it is fitted, used or stored.
    pub(crate) fn bytes(rank: usize, features: usize) -> usize {
        /// Bytes for each feature: its profile, its totals, and its lines in the summary.
        const FEATURE_BYTES: usize = 512;
        /// Bytes for each cell of the basis and of the row model's directions, with those of their file.
        const BASIS_CELL_BYTES: usize = 16;
        const DIRECTION_CELL_BYTES: usize = 24;
        (FEATURE_BYTES + BASIS_CELL_BYTES * rank + DIRECTION_CELL_BYTES * (rank + MAX_EXTRA_DIRECTIONS))
            * features
    }

    /// The features that it was fitted to.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The count of directions, which is 0 when the centre is all the structure there is.
    pub fn rank(&self) -> usize {
        self.low_rank.rank()
    }

    /// A point of the subspace, in the input's units.
    pub fn centre(&self) -> &[f64] {
        &self.low_rank.units.centre
    }

    /// Each feature's standard unit, in the input's units.
    pub fn scale(&self) -> &[f64] {
        &self.low_rank.units.scale
    }

    /// Orthonormal rows in standard units, strongest first.
    pub fn basis(&self) -> &Matrix {
        &self.low_rank.basis
    }

    /// The standard deviation of each feature about the subspace, in standard units; infinite if the feature
    /// is not modelled.
    pub fn noise(&self) -> &[f32] {
        &self.low_rank.noise
    }

    /// The shares of bad cells and rows in the table that it was fitted to.
    pub(crate) fn baseline(&self) -> CorruptionShares {
        self.baseline
    }

    pub(crate) fn low_rank(&self) -> &LowRank {
        &self.low_rank
    }

    pub(crate) fn profiles(&self) -> &[FeatureProfile] {
        &self.profiles
    }

    /// The values that stand for no reading in a feature.
    pub(crate) fn codes(&self, feature: usize) -> impl Iterator<Item = f64> {
        self.codes
            .iter()
            .filter(move |code| code.feature.is_none_or(|own| own == feature))
            .map(|code| code.value)
    }

    /// The score that sound rows with no gaps stay under.
    pub(crate) fn score_limit(&self) -> f32 {
        self.rows.score_limit(self.features.len())
    }

    /// Whether a row is judged and filled by its neighbours too.
    pub fn uses_order(&self) -> bool {
        self.rows.in_order.is_some()
    }

    /// The low-rank rows of these `coefficients`, in the input's units.
    ///
    /// # Panics
    ///
    /// Unless each row has [`rank`](Self::rank) coefficients.
    pub fn reconstruct(&self, coefficients: &Matrix<f64>) -> Matrix<f64> {
        assert_eq!(coefficients.cols(), self.rank(), "a row needs one coefficient for each direction");
        let mut rows = dense::product(coefficients, &self.low_rank.basis.cast());
        for row in rows.iter_rows_mut() {
            for ((cell, centre), scale) in row.iter_mut().zip(self.centre()).zip(self.scale()) {
                *cell = centre + scale * *cell;
            }
        }
        rows
    }
}
