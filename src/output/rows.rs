//! Parquet outputs: a file bounded in memory, and the per-row file that joins back to the input.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use super::ResultFolder;
use crate::runtime::{MIB, Reservation, Stage};
use crate::store::disk::Sink;
use crate::table::{Carried, Table};
use crate::{Error, Result, Runtime};

/// Encoded bytes in a row group, which the writer holds until the group is whole.
const ROW_GROUP: usize = 8 * MIB;

/// A Parquet file being written.
pub struct ParquetFile {
    writer: ArrowWriter<Sink>,
    path: PathBuf,
    _memory: Reservation,
}

impl ParquetFile {
    /// The memory that one holds.
    pub const BYTES: usize = 2 * ROW_GROUP;

    /// Starts a file of that schema.
    pub fn new(sink: Sink, schema: SchemaRef, runtime: &Runtime) -> Result<Self> {
        let memory = runtime.reserve(Self::BYTES, "writing Parquet")?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_max_row_group_bytes(Some(ROW_GROUP))
            .set_dictionary_enabled(false)
            .set_column_encoding(ColumnPath::from("row"), Encoding::DELTA_BINARY_PACKED);
        // A dictionary shrinks labels and text, and only slows measurements.
        for field in schema.fields().iter().filter(|field| field.name() != "row") {
            if !field.data_type().is_floating() && !field.data_type().is_nested() {
                properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), true);
            }
        }
        let path = sink.path().to_owned();
        let writer = ArrowWriter::try_new(sink, schema, Some(properties.build())).map_err(failed(&path))?;
        Ok(Self { writer, path, _memory: memory })
    }

    /// Puts `key` in the footer.
    pub fn mark(&mut self, key: &str) {
        self.writer.append_key_value_metadata(KeyValue::new(key.to_owned(), "true".to_owned()));
    }

    /// Appends rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch).map_err(failed(&self.path))
    }

    /// Writes the footer.
    pub fn close(self) -> Result<Sink> {
        self.writer.into_inner().map_err(failed(&self.path))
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

/// A file with a line for each input row: `row`, the carried columns, then the command's own.
pub struct RowWriter<'a> {
    file: ParquetFile,
    schema: SchemaRef,
    carried: Carried<'a>,
    next_row: i64,
}

impl<'a> RowWriter<'a> {
    /// Starts the file `name`, whose last columns are `own`.
    pub fn create(
        folder: &ResultFolder,
        name: &str,
        table: &'a Table,
        own: Vec<Field>,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let carried = table.carried(runtime)?;
        let schema = Arc::new(joined_schema(&carried.schema(), own));
        let file = ParquetFile::new(folder.create(name)?, schema.clone(), runtime)?;
        Ok(Self { file, schema, carried, next_row: 0 })
    }

    /// Appends the next rows, given the command's own columns for them.
    pub fn write(&mut self, own: &[ArrayRef]) -> Result<()> {
        let (rows, mut done) = (own[0].len(), 0);
        while done < rows {
            let carried = self.carried.next(rows - done)?;
            let count = carried.num_rows();
            let numbers = Int64Array::from_iter_values(self.next_row..self.next_row + count as i64);
            let mut columns: Vec<ArrayRef> = vec![Arc::new(numbers)];
            columns.extend_from_slice(carried.columns());
            columns.extend(own.iter().map(|column| column.slice(done, count)));
            let batch = RecordBatch::try_new(self.schema.clone(), columns);
            self.file.write(&batch.map_err(|error| Error::Internal(error.to_string()))?)?;
            self.next_row += count as i64;
            done += count;
        }
        Ok(())
    }

    /// Ends the file and adds it to the result.
    pub fn finish(self, folder: &ResultFolder, stage: &Stage) -> Result<()> {
        stage.wrote(folder.finish(self.file.close()?)?);
        Ok(())
    }
}

/// `row`, `carried` and `own`. Readers such as DuckDB and Spark ignore letter case, so a carried
/// name that differs from another only in case takes the prefix `input_` too.
pub(crate) fn joined_schema(carried: &Schema, own: Vec<Field>) -> Schema {
    let mut fields = vec![Field::new("row", DataType::Int64, false)];
    let mut taken: HashSet<String> =
        fields.iter().chain(&own).map(|field| field.name().to_lowercase()).collect();
    for field in carried.fields() {
        let mut name = field.name().clone();
        while !taken.insert(name.to_lowercase()) {
            name = format!("input_{name}");
        }
        fields.push(field.as_ref().clone().with_name(name));
    }
    fields.extend(own);
    Schema::new(fields)
}
