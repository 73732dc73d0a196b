//! From the paths that a user gives to the fixed list of files that make the table.

mod delta;
mod iceberg;
mod repeats;
mod search;
mod versioned;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use self::search::Search;
use super::bytes::{Access, DataFile};
use super::messages::{and_more, unreadable};
use crate::{Error, Result, Runtime};

/// Bytes at the end of a file that go into the fingerprint: in Parquet and Arrow, the footer.
const FINGERPRINT_TAIL_BYTES: u64 = 4096;

/// The files of a table, in the order of its rows, as they were when they were listed.
#[derive(Debug, Clone)]
pub(crate) struct Inputs {
    pub(super) files: Vec<Arc<DataFile>>,
    fingerprint: u128,
    /// What was passed over.
    notes: Vec<String>,
}

impl Inputs {
    /// Lists files, folders and glob patterns, so that each row counts once.
    ///
    /// In a folder, names that start with `_` or `.`, folders that `is_result` accepts, and files that are not tables
    /// are passed over.
    pub fn list(paths: &[PathBuf], is_result: fn(&Path) -> bool) -> Result<Self> {
        let mut inputs = Self { files: vec![], fingerprint: 0, notes: vec![] };
        let mut search = Search::new(is_result);
        for path in paths {
            inputs.files.extend(search.files(path)?);
        }
        if inputs.files.is_empty() {
            return Err(Error::Options("no input was given".into()));
        }
        inputs.note("not a table", &search.skipped);
        inputs.pass_over("a cache or leftover of a Hugging Face dataset", repeats::caches(&inputs.files())?);
        inputs.pass_over("another name of a file that is read", repeats::further_names(&inputs.files())?);
        inputs.fingerprint = fingerprint(&inputs.files)?;
        Ok(inputs)
    }

    /// The paths, as they were given or found.
    pub fn files(&self) -> Vec<&Path> {
        self.files.iter().map(|file| file.path()).collect()
    }

    /// A hash of the absolute paths, sizes, times and footers.
    pub fn fingerprint(&self) -> u128 {
        self.fingerprint
    }

    /// Fails, naming the file, if one has changed since it was listed.
    pub fn verify_unchanged(&self) -> Result<()> {
        self.files.iter().try_for_each(|file| file.verify())
    }

    /// Says what was left out.
    pub(super) fn report(&self, runtime: &Runtime) {
        self.notes.iter().for_each(|note| runtime.note(note));
    }

    fn pass_over(&mut self, what: &str, is_passed: Vec<bool>) {
        let mut is_passed = is_passed.into_iter();
        let passed = self.files.extract_if(.., |_| is_passed.next() == Some(true));
        let paths = Vec::from_iter(passed.map(|file| file.path().to_owned()));
        self.note(what, &paths);
    }

    fn note(&mut self, what: &str, passed: &[PathBuf]) {
        if let [first, others @ ..] = passed {
            self.notes.push(format!("passed over as {what}: {}{}", first.display(), and_more(others.len())));
        }
    }
}

fn fingerprint(files: &[Arc<DataFile>]) -> Result<u128> {
    let mut hasher = Xxh3Default::new();
    for file in files {
        let path = std::path::absolute(file.path()).map_err(|error| unreadable(file.path(), error))?;
        let (seconds, nanoseconds) = file.stamp().map_or((0, 0), |stamp| stamp.modified);
        let tail = file.length().min(FINGERPRINT_TAIL_BYTES);
        let reader = file.open(Access::Random, &Arc::default())?;
        hasher.update(path.as_os_str().as_bytes());
        hasher.update(bytemuck::bytes_of(&[0, file.length() as i64, seconds, nanoseconds]));
        hasher.update(&reader.bytes(file.length() - tail, tail as usize)?);
    }
    Ok(hasher.digest128())
}
