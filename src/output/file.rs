//! A Parquet file, written a row group at a time so that its memory is bounded.

use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use super::vectors::VectorChunk;
use crate::runtime::{MIB, Reservation};
use crate::store::disk::Sink;
use crate::{Error, Result, Runtime};

/// Encoded bytes in a row group, which the writer holds until the group is whole.
const ROW_GROUP_BYTES: usize = 8 * MIB;

/// The most rows in a row group, as in pyarrow's files.
const MAX_ROW_GROUP_ROWS: usize = 1 << 20;

/// Bytes handed to the system at once.
const BUFFER_BYTES: usize = 128 << 10;

/// A Parquet file being written.
pub struct ParquetFile {
    file: SerializedFileWriter<BufWriter<Sink>>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    /// For each leaf column, the general encoder; empty until a row group has rows.
    encoders: Vec<ArrowColumnWriter>,
    /// For each leaf column, what takes that encoder's place, if anything does.
    vectors: Vec<Option<VectorChunk>>,
    rows: usize,
    path: PathBuf,
    _memory: Reservation,
}

impl ParquetFile {
    /// The memory that one holds.
    pub const BYTES: usize = 2 * ROW_GROUP_BYTES;

    /// Starts a file of that schema.
    pub fn new(sink: Sink, schema: SchemaRef, runtime: &Runtime) -> Result<Self> {
        let memory = runtime.reserve(Self::BYTES, "writing Parquet")?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(schema.fields().iter().any(|field| VectorChunk::suits(field)))
            .set_dictionary_enabled(false)
            .set_column_encoding(ColumnPath::from("row"), Encoding::DELTA_BINARY_PACKED);
        // A dictionary shrinks labels and text, and only slows measurements.
        for field in schema.fields().iter().filter(|field| field.name() != "row") {
            if !field.data_type().is_floating() && !field.data_type().is_nested() {
                properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), true);
            }
        }
        let path = sink.path().to_owned();
        let buffered = BufWriter::with_capacity(BUFFER_BYTES, sink);
        let writer = ArrowWriter::try_new(buffered, schema.clone(), Some(properties.build()));
        let (file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(failed(&path))?;
        let leaves = file.schema_descr();
        let chunk = |leaf| {
            VectorChunk::suits(schema.field(leaves.get_column_root_idx(leaf)))
                .then(|| VectorChunk::new(leaves.column(leaf)))
        };
        let vectors = (0..leaves.num_columns()).map(chunk).collect();
        Ok(Self { file, factory, schema, encoders: Vec::new(), vectors, rows: 0, path, _memory: memory })
    }

    /// Puts `key` in the footer.
    pub fn mark(&mut self, key: &str) {
        self.file.append_key_value_metadata(KeyValue::new(key.to_owned(), "true".to_owned()));
    }

    /// Appends rows. A row group ends only between calls.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.encode(batch).map_err(failed(&self.path))?;
        let general = self.encoders.iter().map(ArrowColumnWriter::get_estimated_total_bytes);
        let bytes: usize = general.chain(self.vectors.iter().flatten().map(VectorChunk::bytes)).sum();
        if bytes >= ROW_GROUP_BYTES || self.rows >= MAX_ROW_GROUP_ROWS {
            self.end_row_group().map_err(failed(&self.path))?;
        }
        Ok(())
    }

    /// Writes the footer.
    pub fn close(mut self) -> Result<Sink> {
        self.end_row_group().map_err(failed(&self.path))?;
        let buffered = self.file.into_inner().map_err(failed(&self.path))?;
        buffered.into_inner().map_err(|error| Error::storage(&self.path)(error.into_error()))
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<(), ParquetError> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        if self.rows == 0 {
            self.encoders = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        self.rows += batch.num_rows();
        let mut leaf = 0;
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
            if let Some(Some(chunk)) = self.vectors.get_mut(leaf) {
                chunk.write(column.as_fixed_size_list())?;
                leaf += 1;
                continue;
            }
            for levels in compute_leaves(field, column)? {
                self.encoders[leaf].write(&levels)?;
                leaf += 1;
            }
        }
        Ok(())
    }

    fn end_row_group(&mut self) -> Result<(), ParquetError> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        let mut group = self.file.next_row_group()?;
        for (encoder, vectors) in self.encoders.drain(..).zip(&mut self.vectors) {
            match vectors {
                Some(chunk) => chunk.drain(|pages, description| group.append_column(pages, description))?,
                None => encoder.close()?.append_to_row_group(&mut group)?,
            }
        }
        group.close()?;
        self.file.inner().get_ref().start_sync()?;
        Ok(())
    }
}

fn failed(path: &Path) -> impl FnOnce(ParquetError) -> Error {
    move |error| match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(cause) => Error::storage(path)(*cause),
            Err(cause) => Error::Internal(cause.to_string()),
        },
        other => Error::Internal(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::sync::Arc;

    use arrow::array::{ArrayRef, FixedSizeListArray, Float64Array, Int32Array, RecordBatchReader};
    use arrow::compute::{cast, concat_batches};
    use arrow::datatypes::{DataType, Field};
    use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

    use super::*;
    use crate::math::Random;

    #[test]
    fn vectors_read_back_whatever_their_length_type_and_nulls() {
        let mut random = Random::new(0, "test");
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("vectors");
        for (rows, length, nulls) in
            [(0, 3, 0.0), (50, 1, 0.5), (900, 130, 0.0), (900, 7, 0.2), (9, 5, 1.0), (40, 70_000, 1e-4)]
        {
            for cell in [DataType::Float32, DataType::Float64] {
                let cells: Float64Array =
                    (0..rows * length).map(|i| (random.uniform() >= nulls).then_some(i as f64)).collect();
                let item = Arc::new(Field::new_list_field(cell.clone(), nulls > 0.0));
                let cells = cast(&cells, &cell).unwrap();
                let vectors: ArrayRef = Arc::new(FixedSizeListArray::new(item, length as i32, cells, None));
                let numbers: ArrayRef = Arc::new(Int32Array::from_iter_values(0..rows as i32));
                let columns = [("a", numbers.clone()), ("x", vectors), ("b", numbers)];
                let batch = RecordBatch::try_from_iter(columns).unwrap();
                assert!(VectorChunk::suits(batch.schema().field(1)));

                let sink = Sink::create(&path).unwrap();
                let mut file = ParquetFile::new(sink, batch.schema(), &Runtime::default()).unwrap();
                for first in (0..rows).step_by(19) {
                    file.write(&batch.slice(first, 19.min(rows - first))).unwrap();
                }
                file.close().unwrap();
                let reader = ParquetRecordBatchReader::try_new(File::open(&path).unwrap(), 100).unwrap();
                let found = concat_batches(&reader.schema(), &reader.map(Result::unwrap).collect::<Vec<_>>())
                    .unwrap();
                assert!(found == batch, "{rows} x {length}");
            }
        }
    }
}
