//! A model of either kind.

use std::path::Path;

use pyo3::pybacked::PyBackedBytes;
use serde_json::{Value, json};
use subseg::output::{read_model, unreadable_model};
use subseg::store::framed::Unreadable;
use subseg::{DecomposeModel, InputError, Result, Runtime, SegmentModel};

use crate::tables;

#[expect(clippy::large_enum_variant, reason = "Python holds each model behind a pointer already")]
pub enum Model {
    Segment(SegmentModel),
    Decompose(DecomposeModel),
}

impl Model {
    /// The bytes of the model in `result`, once they are known to be whole.
    pub fn read(result: &Path) -> Result<Vec<u8>> {
        let bytes = read_model(result)?;
        Self::decode(&bytes).map_err(|cause| unreadable_model(result, cause))?;
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let remedy = "use the release of subseg that fitted it, or a later one";
        Ok(Self::decode(bytes)
            .map_err(|cause| InputError::new(format!("the model cannot be opened: {cause}"), remedy))?)
    }

    fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        match DecomposeModel::FORMAT.matches(bytes) {
            true => DecomposeModel::from_bytes(bytes).map(Self::Decompose),
            false => SegmentModel::from_bytes(bytes).map(Self::Segment),
        }
    }

    /// What the estimators show as attributes.
    pub fn describe(&self) -> Value {
        match self {
            Self::Segment(model) => {
                json!({ "command": "segment", "features": model.features(), "clusters": model.clusters() })
            }
            Self::Decompose(model) => json!({
                "command": "decompose",
                "features": model.features(),
                "rank": model.rank(),
                "centre": model.centre(),
                "scale": model.scale(),
                "basis": model.basis().values(),
                "noise": model.noise(),
            }),
        }
    }

    /// The columns of `labels.parquet` or of `scores.parquet`.
    pub fn transform(&self, stream: PyBackedBytes, runtime: &Runtime) -> Result<Vec<u8>> {
        let open = |features| tables::open(stream, Some(features), runtime);
        match self {
            Self::Segment(model) => tables::labels(model.label(&open(model.features())?, runtime)?),
            Self::Decompose(model) => tables::write(&model.transform(&open(model.features())?, runtime)?),
        }
    }
}
