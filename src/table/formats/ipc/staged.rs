//! Columns that are copied into the scratch file, as Arrow batches that are indexed in memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;

use super::index::{IpcIndexer, IpcSource};
use crate::table::bytes::Staging;
use crate::{Error, Result};

/// Columns on their way into the scratch file. Several copies may be under way at once.
pub(crate) struct StagedCopy<'a> {
    staging: &'a Staging,
    schema: SchemaRef,
    writer: StreamWriter<Vec<u8>>,
    indexer: IpcIndexer,
}

impl<'a> StagedCopy<'a> {
    pub fn new(staging: &'a Staging, fields: Fields) -> Result<Self> {
        let schema = Arc::new(Schema::new(fields.clone()));
        let mut writer = StreamWriter::try_new(vec![], &schema).map_err(unstaged)?;
        let indexer = IpcIndexer::for_staged(&std::mem::take(writer.get_mut()), fields, staging.file())?;
        Ok(Self { staging, schema, writer, indexer })
    }

    /// Appends rows, and returns the bytes that the index grew by.
    pub fn push(&mut self, columns: Vec<ArrayRef>) -> Result<usize> {
        let batch = RecordBatch::try_new(self.schema.clone(), columns).map_err(unstaged)?;
        self.writer.get_mut().clear();
        self.writer.write(&batch).map_err(unstaged)?;
        let offset = self.staging.append(self.writer.get_mut())?;
        self.indexer.add_staged(self.writer.get_mut(), offset)
    }

    pub fn finish(self) -> IpcSource {
        self.indexer.finish()
    }
}

fn unstaged(error: ArrowError) -> Error {
    Error::Internal(format!("a column could not be staged: {error}"))
}
