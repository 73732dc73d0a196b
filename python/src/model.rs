//! What Python asks of a model of either kind.

use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Float64Array, RecordBatch};
use arrow::datatypes::{DataType, Field};
use pyo3::pybacked::PyBackedBytes;
use serde_json::{Value, json};
use subseg::{InputError, Model, Order, Result, Runtime, SegmentModel};

use crate::tables;

pub fn decode(bytes: &[u8]) -> Result<Model> {
    let remedy = "use the release of subseg that fitted it, or a later one";
    Ok(Model::from_bytes(bytes)
        .map_err(|cause| InputError::new(format!("the model cannot be opened: {cause}"), remedy))?)
}

pub fn decode_segment(bytes: &[u8]) -> Result<SegmentModel> {
    match decode(bytes)? {
        Model::Segment(model) => Ok(*model),
        Model::Decompose(_) => {
            Err(InputError::new("a model of decompose has no clusters", "give one of segment").into())
        }
    }
}

/// What the estimators show as attributes.
pub fn describe(model: &Model) -> Value {
    match model {
        Model::Segment(model) => json!({
            "command": "segment",
            "features": model.features(),
            "clusters": model.clusters(),
            "summary": model.findings(),
        }),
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

/// The features of `clean.parquet`, as one column of vectors with NaN for a gap that cannot be filled.
pub fn clean(model: &Model, stream: PyBackedBytes, order: Order, runtime: &Runtime) -> Result<Vec<u8>> {
    let Model::Decompose(model) = model else {
        return Err(InputError::new("a model of segment cleans nothing", "give one of decompose").into());
    };
    let rows = model.clean(&tables::open(stream, Some(model.features()), runtime)?, order, runtime)?;
    let item = Arc::new(Field::new_list_field(DataType::Float64, false));
    let length = rows.cols() as i32;
    let vectors =
        FixedSizeListArray::new(item, length, Arc::new(Float64Array::from(rows.into_values())), None);
    let batch = RecordBatch::try_from_iter([("clean", Arc::new(vectors) as ArrayRef)]);
    tables::write(&batch.expect("one column makes a batch"))
}
