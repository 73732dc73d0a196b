//! A result while it is being written.
//!
//! Each file carries the suffix `.part` until all are whole, because readers' globs match
//! `*.parquet` in hidden folders too.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{OutputFile, SUMMARY, Summary, access};
use crate::Result;
use crate::runtime::lock;
use crate::store::disk::{self, Sink};

const UNFINISHED_SUFFIX: &str = ".part";

/// The files of a result that is not yet published.
pub struct ResultFolder {
    path: PathBuf,
    finished: Mutex<Vec<OutputFile>>,
}

impl ResultFolder {
    /// It is to take the place of `replaced`, so its files get what they would have got there.
    pub(super) fn new(path: PathBuf, replaced: &Path) -> Result<Self> {
        disk::remove_folder(&path)?;
        disk::create_folder(&path)?;
        access::inherit(&path, replaced)?;
        Ok(Self { path, finished: Mutex::default() })
    }

    /// Fails unless the disk has room for `bytes` of results.
    pub fn require_space(&self, bytes: u64) -> Result<()> {
        disk::require_space(&self.path, bytes)
    }

    /// Starts a file. It joins the result when it is handed to [`finish`](Self::finish).
    pub fn create(&self, name: &str) -> Result<Sink> {
        Sink::create(&self.path.join(format!("{name}{UNFINISHED_SUFFIX}")))
    }

    /// Syncs a file and enters it in the manifest. Returns its length.
    pub fn finish(&self, sink: Sink) -> Result<u64> {
        sink.sync()?;
        let name = sink.path().file_stem().unwrap_or_default().to_string_lossy();
        let entry = OutputFile::new(&name, sink.digest());
        lock(&self.finished).push(entry);
        Ok(sink.bytes())
    }

    /// Writes a small file whole.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<u64> {
        let mut sink = self.create(name)?;
        sink.put(bytes)?;
        self.finish(sink)
    }

    /// Adds the manifest to `summary`, writes that, and gives every file its final name, and the permissions of its
    /// namesake in `replaced`.
    pub(super) fn complete(&self, summary: &mut Summary, replaced: &Path) -> Result<&Path> {
        summary.outputs = lock(&self.finished).clone();
        self.write(SUMMARY, summary.to_json().as_bytes())?;
        for name in summary.outputs.iter().map(|file| file.name.as_str()).chain([SUMMARY]) {
            disk::rename(&self.path.join(format!("{name}{UNFINISHED_SUFFIX}")), &self.path.join(name))?;
            access::inherit(&self.path.join(name), &replaced.join(name))?;
        }
        access::inherit(&self.path, replaced)?;
        disk::sync_folder(&self.path)?;
        Ok(&self.path)
    }
}

impl Drop for ResultFolder {
    /// What is here now is an unfinished result, or the one that this replaced.
    fn drop(&mut self) {
        let _ = disk::remove_folder(&self.path);
    }
}
