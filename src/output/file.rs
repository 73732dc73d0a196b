//! A Parquet file, written a row group at a time so that its memory is bounded.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{FieldRef, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::{ColumnPath, SchemaDescPtr};

use super::footer::{Footer, MAGIC};
use super::vectors::VectorChunk;
use crate::runtime::{MIB, Reservation};
use crate::store::disk::Sink;
use crate::table::leaf_count;
use crate::{Error, Result, Runtime};

/// Encoded bytes in a row group, which the writer holds until the group is whole.
const ROW_GROUP_BYTES: usize = 8 * MIB;

/// Bytes that a column adds: its encoder and compressor, its place in the schema, and its share of the footer.
const COLUMN_BYTES: usize = 7 << 10;

/// The most columns of a file that get dictionaries, and the bytes that one takes while it is still empty.
const MAX_DICTIONARY_COLUMNS: usize = 128;
const DICTIONARY_BYTES: usize = 48 << 10;

/// The most rows in a row group, as in pyarrow's files.
const MAX_ROW_GROUP_ROWS: usize = 1 << 20;

/// Bytes handed to the system at once.
const BUFFER_BYTES: usize = 128 << 10;

/// A Parquet file being written.
pub struct ParquetFile {
    file: TrackedWrite<BufWriter<Sink>>,
    /// A file of the same schema and properties that gets no rows.
    empty: SerializedFileWriter<Vec<u8>>,
    leaves: SchemaDescPtr,
    footer: Footer,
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
    /// The memory that one of that many columns holds: a row group, and the pages that are being filled.
    pub fn bytes(columns: usize) -> usize {
        ROW_GROUP_BYTES * 3 / 2
            + COLUMN_BYTES * columns
            + DICTIONARY_BYTES * columns.min(MAX_DICTIONARY_COLUMNS)
    }

    /// Starts a file of that schema.
    pub fn new(sink: Sink, schema: SchemaRef, runtime: &Runtime) -> Result<Self> {
        let columns = schema.fields().iter().map(|field| leaf_count(field.data_type())).sum();
        let memory = runtime.reserve(Self::bytes(columns), "writing Parquet")?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_dictionary_enabled(false)
            .set_column_encoding(ColumnPath::from("row"), Encoding::DELTA_BINARY_PACKED);
        // A dictionary shrinks labels and text, and only slows measurements.
        let repeats = |field: &&FieldRef| {
            field.name() != "row" && !field.data_type().is_floating() && !field.data_type().is_nested()
        };
        for field in schema.fields().iter().filter(repeats).take(MAX_DICTIONARY_COLUMNS) {
            properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), true);
        }
        let path = sink.path().to_owned();
        let mut file = TrackedWrite::new(BufWriter::with_capacity(BUFFER_BYTES, sink));
        file.write_all(MAGIC).map_err(Error::storage(&path))?;
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()));
        let (empty, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(failed(&path))?;
        let leaves = Arc::new(empty.schema_descr().clone());
        let chunk = |leaf| {
            VectorChunk::suits(schema.field(leaves.get_column_root_idx(leaf)))
                .then(|| VectorChunk::new(leaves.column(leaf)))
        };
        let vectors = (0..leaves.num_columns()).map(chunk).collect();
        let footer = Footer::new(path.parent().unwrap_or(&path));
        Ok(Self {
            file,
            empty,
            leaves,
            footer,
            factory,
            schema,
            encoders: Vec::new(),
            vectors,
            rows: 0,
            path,
            _memory: memory,
        })
    }

    /// Puts `key` in the footer.
    pub fn mark(&mut self, key: &str) {
        self.empty.append_key_value_metadata(KeyValue::new(key.to_owned(), "true".to_owned()));
    }

    /// Appends rows. A row group ends only between calls.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.encode(batch).map_err(failed(&self.path))?;
        let general = self.encoders.iter().map(ArrowColumnWriter::get_estimated_total_bytes);
        let bytes: usize = general.chain(self.vectors.iter().flatten().map(VectorChunk::bytes)).sum();
        // The statistics hold on to a long value, however well it compresses.
        let is_long = || batch.columns().iter().any(|column| varying_bytes(column) >= ROW_GROUP_BYTES);
        if bytes >= ROW_GROUP_BYTES || is_long() || self.rows >= MAX_ROW_GROUP_ROWS {
            self.end_row_group().map_err(failed(&self.path))?;
        }
        Ok(())
    }

    /// Writes the footer.
    pub fn close(mut self) -> Result<Sink> {
        self.end_row_group().map_err(failed(&self.path))?;
        let ended = self.empty.into_inner().and_then(|empty| self.footer.write(&empty, &mut self.file));
        ended.map_err(failed(&self.path))?;
        let buffered = self.file.into_inner().map_err(failed(&self.path))?;
        buffered.into_inner().map_err(|error| Error::storage(&self.path)(error.into_error()))
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<(), ParquetError> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        if self.rows == 0 {
            self.encoders = self.factory.create_column_writers(self.footer.groups())?;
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
        let properties = self.empty.properties().clone();
        let ordinal = self.footer.groups() as i32;
        let mut group =
            SerializedRowGroupWriter::new(self.leaves.clone(), properties, &mut self.file, ordinal, None);
        for (encoder, vectors) in self.encoders.drain(..).zip(&mut self.vectors) {
            match vectors {
                Some(chunk) => chunk.drain(|pages, description| group.append_column(pages, description))?,
                None => encoder.close()?.append_to_row_group(&mut group)?,
            }
        }
        self.footer.add(Arc::unwrap_or_clone(group.close()?))?;
        self.file.inner().get_ref().start_sync()?;
        Ok(())
    }
}

fn varying_bytes(column: &ArrayRef) -> usize {
    match column.data_type() {
        fixed if fixed.is_primitive() => 0,
        // All slices of a column may share one large dictionary, of which only the values in use are written.
        _ if let Some(categories) = column.as_any_dictionary_opt()
            && varying_bytes(categories.values()) >= ROW_GROUP_BYTES =>
        {
            let value = |key| varying_bytes(&categories.values().slice(key, 1));
            categories.normalized_keys().into_iter().map(value).max().unwrap_or(0)
        }
        _ => column.to_data().get_slice_memory_size().unwrap_or(0),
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

    use arrow::array::{ArrayRef, FixedSizeListArray, Float64Array, Int32Array, RecordBatchReader};
    use arrow::compute::{cast, concat_batches};
    use arrow::datatypes::{DataType, Field};
    use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};

    use super::*;
    use crate::math::Random;

    #[test]
    fn any_count_of_row_groups_reads_back_with_its_statistics() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("groups");
        let column =
            |j: i32| (format!("c{j}"), Arc::new(Int32Array::from_iter_values(j..j + 600)) as ArrayRef);
        let batch = RecordBatch::try_from_iter((0..20).map(column)).unwrap();
        // Thrift's lists and numbers grow longer at 15 and 128, and the last footer waits on disk.
        for groups in [1, 15, 200] {
            let mut file =
                ParquetFile::new(Sink::create(&path).unwrap(), batch.schema(), &Runtime::default()).unwrap();
            file.mark("key");
            for group in 0..groups {
                file.write(&batch.slice(group * 600 / groups, 600 / groups)).unwrap();
                file.end_row_group().unwrap();
            }
            file.close().unwrap();
            let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(&path).unwrap()).unwrap();
            let metadata = builder.metadata().clone();
            assert_eq!((metadata.num_row_groups(), metadata.file_metadata().num_rows()), (groups, 600));
            assert!(
                metadata.file_metadata().key_value_metadata().unwrap().iter().any(|pair| pair.key == "key")
            );
            let highest = metadata.row_group(groups - 1).column(19).statistics().unwrap().max_bytes_opt();
            assert_eq!(highest, Some(&618i32.to_le_bytes()[..]));
            let batches = Vec::from_iter(builder.build().unwrap().map(Result::unwrap));
            assert!(concat_batches(&batch.schema(), &batches).unwrap() == batch);
        }
    }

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
