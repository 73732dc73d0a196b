//! The scratch file of a table, for what cannot be read in place: text, compressed Arrow, and
//! Parquet whose pages do not fit the budget. It holds Arrow buffers, indexed in memory.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;

use super::file::DataFile;
use crate::runtime::lock;
use crate::store::disk::Sink;
use crate::table::formats::ipc::{IpcIndexer, IpcSource};
use crate::{Error, Result};

/// Tables opened so far, which tells their scratch files apart.
static TABLES: AtomicUsize = AtomicUsize::new(0);

/// A file that appears with the first write, and goes with its table.
pub(crate) struct Staging {
    file: Arc<DataFile>,
    sink: Mutex<Option<Sink>>,
}

impl Staging {
    pub fn new(folder: &Path) -> Self {
        let path = folder.join(format!("table-{}.staged", TABLES.fetch_add(1, Relaxed)));
        Self { file: DataFile::new(path, None), sink: Mutex::default() }
    }

    pub fn file(&self) -> &Arc<DataFile> {
        &self.file
    }

    /// Bytes written so far.
    pub fn bytes(&self) -> u64 {
        self.sink().as_ref().map_or(0, Sink::bytes)
    }

    /// Appends `bytes`, and returns the offset that they start at.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let mut sink = self.sink();
        let sink = match &mut *sink {
            Some(sink) => sink,
            absent => absent.insert(Sink::create(self.file.path())?),
        };
        let offset = sink.bytes();
        sink.put(bytes)?;
        Ok(offset)
    }

    /// Starts a copy of some columns. Several copies may be under way at once.
    pub fn copy(&self, fields: Fields) -> Result<StagedCopy<'_>> {
        let schema = Arc::new(Schema::new(fields.clone()));
        let mut writer = StreamWriter::try_new(vec![], &schema).map_err(internal)?;
        let indexer = IpcIndexer::for_staged(&std::mem::take(writer.get_mut()), fields, &self.file)?;
        Ok(StagedCopy { staging: self, schema, writer, indexer })
    }

    fn sink(&self) -> MutexGuard<'_, Option<Sink>> {
        lock(&self.sink)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.sink().is_some() {
            // One that stays goes with the scratch folder.
            let _ = std::fs::remove_file(self.file.path());
        }
    }
}

/// Columns on their way into the scratch file.
pub(crate) struct StagedCopy<'a> {
    staging: &'a Staging,
    schema: SchemaRef,
    writer: StreamWriter<Vec<u8>>,
    indexer: IpcIndexer,
}

impl StagedCopy<'_> {
    /// Appends rows, and returns the bytes that the index grew by.
    pub fn push(&mut self, columns: Vec<ArrayRef>) -> Result<usize> {
        let batch = RecordBatch::try_new(self.schema.clone(), columns).map_err(internal)?;
        self.writer.get_mut().clear();
        self.writer.write(&batch).map_err(internal)?;
        let offset = self.staging.append(self.writer.get_mut())?;
        self.indexer.add_staged(self.writer.get_mut(), offset)
    }

    pub fn finish(self) -> IpcSource {
        self.indexer.finish()
    }
}

fn internal(error: ArrowError) -> Error {
    Error::Internal(format!("a column could not be staged: {error}"))
}
