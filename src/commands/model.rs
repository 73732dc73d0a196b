//! Opening the model of a result.

use std::path::Path;

use crate::decompose::stored::V2;
use crate::output::{model_length, read_model, unreadable_model};
use crate::runtime::Reservation;
use crate::store::Unreadable;
use crate::table::Features;
use crate::{DecomposeModel, Result, Runtime, SegmentModel};

/// A model of either kind.
#[derive(Debug, Clone)]
pub enum Model {
    /// From `segment`.
    Segment(Box<SegmentModel>),
    /// From `decompose` or `sample`.
    Decompose(Box<DecomposeModel>),
}

impl Model {
    /// The model in a result folder or a model file.
    pub fn open(result: &Path) -> Result<Self> {
        open(result, Self::from_bytes)
    }

    /// The model in the bytes of its file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        Ok(match V2.matches(bytes) {
            true => Self::Decompose(DecomposeModel::from_bytes(bytes)?.into()),
            false => Self::Segment(SegmentModel::from_bytes(bytes)?.into()),
        })
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Segment(model) => model.to_bytes(),
            Self::Decompose(model) => model.to_bytes(),
        }
    }

    /// The features that it was fitted to.
    pub fn features(&self) -> &Features {
        match self {
            Self::Segment(model) => model.features(),
            Self::Decompose(model) => model.features(),
        }
    }
}

impl SegmentModel {
    /// The model in a result folder of `segment`, or in its model file.
    pub fn open(result: &Path) -> Result<Self> {
        open(result, Self::from_bytes)
    }
}

impl DecomposeModel {
    /// The model in a result folder of `decompose` or `sample`, or in its model file.
    pub fn open(result: &Path) -> Result<Self> {
        open(result, Self::from_bytes)
    }
}

/// Sets aside what the model in `result` takes for a whole run, with its file, before that is read.
pub(super) fn reserve_for(result: &Path, runtime: &Runtime) -> Result<Reservation> {
    /// The file, the model, its layout for products, and what is counted and said of each of its parts.
    const BYTES_PER_FILE_BYTE: usize = 5;
    runtime.before_admission(|| runtime.reserve(BYTES_PER_FILE_BYTE * model_length(result), "the model"))
}

fn open<M>(result: &Path, from_bytes: fn(&[u8]) -> Result<M, Unreadable>) -> Result<M> {
    from_bytes(&read_model(result)?).map_err(|cause| unreadable_model(result, cause))
}
