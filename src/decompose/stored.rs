//! The model of `decompose` as it is stored (`formats/decompose-model.md`).
//!
//! A released version's types never change. A new version gets new ones, and the old keep their
//! conversion to the working model.

use serde::{Deserialize, Serialize};

use super::pursuit::Units;
use super::{CorruptionShares, DecomposeModel};
use crate::math::Matrix;
use crate::store::framed::{Format, Unreadable};
use crate::table::Features;

pub const V1: Format = Format { kind: *b"RPCA", version: 1 };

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

#[derive(Serialize, Deserialize)]
pub enum FeaturesV1 {
    Vector { name: String, length: usize },
    Named(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub struct MatrixV1 {
    rows: usize,
    cols: usize,
    values: Vec<f32>,
}

impl DecomposeModel {
    /// The bytes of its file, which every later release opens.
    pub fn to_bytes(&self) -> Vec<u8> {
        V1.encode(&DecomposeV1::from(self.clone()))
    }

    /// The model in the bytes of its file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        V1.decode::<DecomposeV1>(bytes)?.try_into()
    }
}

impl From<DecomposeModel> for DecomposeV1 {
    fn from(DecomposeModel { features, units, basis, noise, level, baseline }: DecomposeModel) -> Self {
        let Units { centre, scale } = units;
        let baseline = [baseline.corrupted_cells, baseline.missing_cells, baseline.unexplained_rows];
        Self { features: features.into(), centre, scale, basis: basis.into(), noise, level, baseline }
    }
}

impl TryFrom<DecomposeV1> for DecomposeModel {
    type Error = Unreadable;

    fn try_from(stored: DecomposeV1) -> Result<Self, Unreadable> {
        let [corrupted_cells, missing_cells, unexplained_rows] = stored.baseline;
        let model = Self {
            features: stored.features.into(),
            units: Units { centre: stored.centre, scale: stored.scale },
            basis: stored.basis.try_into()?,
            noise: stored.noise,
            level: stored.level,
            baseline: CorruptionShares { corrupted_cells, missing_cells, unexplained_rows },
        };
        if is_usable(&model) { Ok(model) } else { Err(Unreadable::Damaged) }
    }
}

/// Whether its parts agree in shape and its numbers are in range.
fn is_usable(model: &DecomposeModel) -> bool {
    let count = model.features.len();
    count > 0
        && [model.centre().len(), model.scale().len(), model.noise.len(), model.basis.cols()] == [count; 4]
        && model.rank() <= count
        && model.centre().iter().all(|value| value.is_finite())
        && model.scale().iter().all(|&value| value.is_normal() && value > 0.0)
        && model.noise.iter().all(|&value| value > 0.0)
        && model.basis.values().iter().all(|value| value.abs() <= 1.01)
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

impl From<Matrix> for MatrixV1 {
    fn from(matrix: Matrix) -> Self {
        Self { rows: matrix.rows(), cols: matrix.cols(), values: matrix.into_values() }
    }
}

impl TryFrom<MatrixV1> for Matrix {
    type Error = Unreadable;

    fn try_from(MatrixV1 { rows, cols, values }: MatrixV1) -> Result<Self, Unreadable> {
        Self::checked(rows, cols, values).ok_or(Unreadable::Damaged)
    }
}
