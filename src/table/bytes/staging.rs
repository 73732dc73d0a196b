//! The scratch file of a table, for what cannot be read in place.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::file::DataFile;
use crate::Result;
use crate::runtime::lock;
use crate::store::disk::Sink;

/// Tables opened so far, which tells their scratch files apart.
static TABLES: AtomicUsize = AtomicUsize::new(0);

/// A file that appears with the first write, and goes with its table.
pub(crate) struct Staging {
    file: Arc<DataFile>,
    sink: Mutex<Option<Sink>>,
}

impl Staging {
    pub fn new(folder: &Path) -> Arc<Self> {
        let path = folder.join(format!("table-{}.staged", TABLES.fetch_add(1, Relaxed)));
        Arc::new(Self { file: DataFile::new(path, None), sink: Mutex::default() })
    }

    /// For a table in memory, which never writes to it.
    pub fn unused() -> Arc<Self> {
        Self::new(Path::new(""))
    }

    pub fn file(&self) -> &Arc<DataFile> {
        &self.file
    }

    /// Bytes written so far.
    pub fn bytes(&self) -> u64 {
        lock(&self.sink).as_ref().map_or(0, Sink::bytes)
    }

    /// Appends `bytes`, and returns the offset that they start at.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let mut sink = lock(&self.sink);
        let sink = match &mut *sink {
            Some(sink) => sink,
            absent => absent.insert(Sink::create(self.file.path())?),
        };
        let offset = sink.bytes();
        sink.put(bytes)?;
        Ok(offset)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if lock(&self.sink).is_some() {
            // One that stays goes with the scratch folder.
            let _ = std::fs::remove_file(self.file.path());
        }
    }
}
