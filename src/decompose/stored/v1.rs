//! Version 1: the subspace alone. It opens with the row model that a subspace implies.

use serde::{Deserialize, Serialize};

use super::checks;
use crate::decompose::model::{FeatureProfile, FeatureShares};
use crate::decompose::pursuit::Units;
use crate::decompose::rows::RowModel;
use crate::decompose::{CorruptionShares, DecomposeModel, LowRank};
use crate::math::Matrix;
use crate::store::framed::Unreadable;
use crate::table::Features;

/// The share of wrong cells that is taken as the most that a feature had.
const MAX_FEATURE_SHARE: f32 = 0.2;

#[derive(Serialize, Deserialize)]
pub struct DecomposeV1 {
    features: FeaturesV1,
    centre: Vec<f64>,
    scale: Vec<f64>,
    basis: MatrixV1,
    noise: Vec<f32>,
    level: f32,
    baseline: [f64; 3],
}

#[derive(Clone, Serialize, Deserialize)]
pub enum FeaturesV1 {
    Vector { name: String, length: usize },
    Named(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub struct MatrixV1<T = f32> {
    rows: usize,
    cols: usize,
    values: Vec<T>,
}

impl TryFrom<DecomposeV1> for LowRank {
    type Error = Unreadable;

    fn try_from(
        DecomposeV1 { centre, scale, basis, noise, level, .. }: DecomposeV1,
    ) -> Result<Self, Unreadable> {
        checks::low_rank(Self { units: Units { centre, scale }, basis: basis.try_into()?, noise, level })
    }
}

impl TryFrom<DecomposeV1> for DecomposeModel {
    type Error = Unreadable;

    fn try_from(stored: DecomposeV1) -> Result<Self, Unreadable> {
        let [corrupted_cells, missing_cells, unexplained_rows] = stored.baseline;
        let features = stored.features.clone().into();
        let low_rank = LowRank::try_from(stored)?;
        // Only the table's shares are known, and any one feature may have had all of its bad cells.
        let at_most = |share: f64| (share * low_rank.features() as f64).min(1.0) as f32;
        let listed = at_most(corrupted_cells).min(MAX_FEATURE_SHARE);
        let shares = FeatureShares { missing: at_most(missing_cells), listed, doubted: listed };
        checks::model(Self {
            features,
            codes: Vec::new(),
            rows: RowModel::around(&low_rank).or(Err(Unreadable::Damaged))?,
            profiles: low_rank
                .noise
                .iter()
                .map(|&noise| FeatureProfile { shares, ..FeatureProfile::unknown(noise) })
                .collect(),
            has_structure: low_rank.rank() > 0,
            // Its share of anomalous rows is not known, so no share counts as drift.
            baseline: CorruptionShares {
                corrupted_cells,
                missing_cells,
                unexplained_rows,
                anomalous_rows: f64::NAN,
            },
            low_rank,
        })
    }
}

impl From<Features> for FeaturesV1 {
    fn from(features: Features) -> Self {
        match features {
            Features::Vector { name, length } => Self::Vector { name, length },
            Features::Named(names) => Self::Named(names),
        }
    }
}

impl From<FeaturesV1> for Features {
    fn from(stored: FeaturesV1) -> Self {
        match stored {
            FeaturesV1::Vector { name, length } => Self::Vector { name, length },
            FeaturesV1::Named(names) => Self::Named(names),
        }
    }
}

impl<T: Copy + Default> From<Matrix<T>> for MatrixV1<T> {
    fn from(matrix: Matrix<T>) -> Self {
        Self { rows: matrix.rows(), cols: matrix.cols(), values: matrix.into_values() }
    }
}

impl<T> TryFrom<MatrixV1<T>> for Matrix<T> {
    type Error = Unreadable;

    fn try_from(MatrixV1 { rows, cols, values }: MatrixV1<T>) -> Result<Self, Unreadable> {
        Self::checked(rows, cols, values).ok_or(Unreadable::Damaged)
    }
}
