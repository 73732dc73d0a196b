//! What Python asks of a model of either kind.

use pyo3::pybacked::PyBackedBytes;
use serde_json::{Value, json};
use subseg::{InputError, Model, Result, Runtime};

use crate::tables;

pub fn decode(bytes: &[u8]) -> Result<Model> {
    let remedy = "use the release of subseg that fitted it, or a later one";
    Ok(Model::from_bytes(bytes)
        .map_err(|cause| InputError::new(format!("the model cannot be opened: {cause}"), remedy))?)
}

/// What the estimators show as attributes.
pub fn describe(model: &Model) -> Value {
    match model {
        Model::Segment(model) => {
            json!({ "command": "segment", "features": model.features(), "clusters": model.clusters() })
        }
        Model::Decompose(model) => json!({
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
pub fn transform(model: &Model, stream: PyBackedBytes, runtime: &Runtime) -> Result<Vec<u8>> {
    let table = tables::open(stream, Some(model.features()), runtime)?;
    tables::write(&match model {
        Model::Segment(model) => model.label(&table, runtime)?.into_batch(),
        Model::Decompose(model) => model.transform(&table, runtime)?,
    })
}
