//! Tables as Arrow IPC streams.

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use pyo3::pybacked::PyBackedBytes;
use subseg::table::{Features, Selection, Table};
use subseg::{Error, InputError, Result, Runtime};

/// The batches of a stream, which go on pointing into it.
pub fn read(stream: PyBackedBytes) -> Result<Vec<RecordBatch>> {
    let mut rest = Buffer::from(Bytes::from_owner(stream));
    let mut decoder = StreamDecoder::new();
    let unreadable = |error: ArrowError| InputError::new(error.to_string(), "convert the features to floats");
    let mut batches = Vec::new();
    while !rest.is_empty() {
        batches.extend(decoder.decode(&mut rest).map_err(unreadable)?);
    }
    Ok(batches)
}

/// A table whose every column is a feature. A model's features are matched by name among plain columns,
/// and by position in a vector column.
pub fn open(stream: PyBackedBytes, model: Option<&Features>, runtime: &Runtime) -> Result<Table> {
    let batches = read(stream)?;
    let first = batches.first().and_then(|batch| batch.schema_ref().fields().first());
    let model = model.map(|model| match first.filter(|field| field.data_type().is_nested()) {
        Some(vector) => Features::Vector { name: vector.name().clone(), length: model.len() },
        None => model.clone(),
    });
    let all = Selection { features: Some(vec!["*".into()]), ..Selection::default() };
    Table::from_batches(batches, &all, model.as_ref(), runtime)
}

pub fn write(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref()).map_err(internal)?;
    writer.write(batch).and_then(|()| writer.into_inner()).map_err(internal)
}

fn internal(error: ArrowError) -> Error {
    Error::Internal(error.to_string())
}
