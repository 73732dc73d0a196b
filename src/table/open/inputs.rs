//! From the paths that a user gives to the fixed list of files that make the table.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use crate::table::bytes::{Access, DataFile, Stamp};
use crate::table::formats::Format;
use crate::table::messages::{and_more, unreadable};
use crate::{Error, InputError, Result, Runtime};

/// Bytes at the end of a file that go into the fingerprint: in Parquet and Arrow, the footer.
const FINGERPRINT_TAIL_BYTES: u64 = 4096;

/// In a folder, a file with one of these endings is part of the table even if it is damaged.
const TABLE_ENDINGS: [&str; 10] =
    ["parquet", "parq", "pq", "arrow", "arrows", "feather", "ipc", "npy", "csv", "tsv"];

/// These are as often notes as tables, so they count only in a folder with no other table.
const AMBIGUOUS_ENDINGS: [&str; 4] = ["txt", "tab", "dat", ""];

/// The files of a table, in the order of its rows, as they were when they were listed.
#[derive(Debug, Clone)]
pub(crate) struct Inputs {
    pub(in crate::table) files: Vec<Arc<DataFile>>,
    fingerprint: u128,
    skipped: Vec<PathBuf>,
    /// Folders with a transaction log, in which a file may hold rows that were deleted since.
    versioned: Vec<PathBuf>,
    is_result: fn(&Path) -> bool,
}

impl Inputs {
    /// Lists files, folders and glob patterns.
    ///
    /// A folder is searched downward in name order. Names that start with `_` or `.`, folders that
    /// `is_result` accepts, and files that are not tables are passed over.
    pub fn list(paths: &[PathBuf], is_result: fn(&Path) -> bool) -> Result<Self> {
        let mut inputs =
            Self { files: vec![], fingerprint: 0, skipped: vec![], versioned: vec![], is_result };
        for path in paths {
            let before = inputs.files.len();
            for path in expand(path, is_result)? {
                inputs.add(&path)?;
            }
            if inputs.files.len() == before {
                let remedy = "give Parquet, Arrow, .npy or CSV files, or a folder of them";
                return Err(InputError::new("no table was found there", remedy).file(path).into());
            }
        }
        if inputs.files.is_empty() {
            return Err(Error::Options("no input was given".into()));
        }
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

    /// Says what the search of the folders left out, or could not know.
    pub(super) fn report(&self, runtime: &Runtime) {
        if let Some(first) = self.skipped.first() {
            let others = and_more(self.skipped.len() - 1);
            runtime.note(&format!("passed over as not a table: {}{others}", first.display()));
        }
        for folder in &self.versioned {
            let message = format!(
                "{} belongs to a table with a transaction log, which is not followed: rows that were deleted or replaced may count",
                folder.display()
            );
            runtime.warn("versioned_table", message);
        }
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
        if metadata.is_file() {
            self.files.push(DataFile::new(path.to_owned(), Some(Stamp::of(&metadata))));
        } else if (self.is_result)(path) {
            let remedy = "name the file in it that you mean";
            return Err(InputError::new("it is a result of subseg, not a table", remedy).file(path).into());
        } else if metadata.is_dir() {
            let mut found = vec![];
            self.search(path, &mut HashSet::from([(metadata.dev(), metadata.ino())]), &mut found)?;
            self.admit(found)?;
        } else {
            let cause = "it is a pipe or a device, and a table is read more than once";
            return Err(InputError::new(cause, "save it as a file first").file(path).into());
        }
        Ok(())
    }

    /// `seen` has the folders entered so far, so that a link cannot lead in a circle.
    fn search(
        &mut self,
        folder: &Path,
        seen: &mut HashSet<(u64, u64)>,
        found: &mut Vec<Arc<DataFile>>,
    ) -> Result<()> {
        let entries =
            fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = entries.map_err(|error| unreadable(folder, error))?;
        names.sort();
        let is_log = |name: &OsString| {
            name == "_delta_log" || name == ".hoodie" || name.as_bytes().ends_with(b".metadata.json")
        };
        if names.iter().any(is_log) {
            refuse_retired_files(folder)?;
            self.versioned.push(folder.to_owned());
        }
        for path in names.iter().filter(|name| !is_hidden(name)).map(|name| folder.join(name)) {
            let metadata = fs::metadata(&path).map_err(|error| unreadable(&path, error))?;
            if metadata.is_file() {
                found.push(DataFile::new(path, Some(Stamp::of(&metadata))));
            } else if metadata.is_dir()
                && !(self.is_result)(&path)
                && seen.insert((metadata.dev(), metadata.ino()))
            {
                self.search(&path, seen, found)?;
            }
        }
        Ok(())
    }

    /// Takes those of a folder's files that are tables.
    fn admit(&mut self, found: Vec<Arc<DataFile>>) -> Result<()> {
        let is_table = |file: &Arc<DataFile>| {
            let content = || Format::of(&file.open(Access::Random, &Arc::default())?);
            Ok(ends_in(file.path(), &TABLE_ENDINGS) || content()?.is_binary_table())
        };
        let tables = found.iter().map(is_table).collect::<Result<Vec<bool>>>()?;
        let has_no_table = !tables.contains(&true);
        for (file, table) in found.into_iter().zip(tables) {
            if table || has_no_table && ends_in(file.path(), &AMBIGUOUS_ENDINGS) {
                self.files.push(file);
            } else {
                self.skipped.push(file.path().to_owned());
            }
        }
        Ok(())
    }
}

/// The path itself if something is there, or else what it matches as a pattern.
fn expand(path: &Path, is_result: fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let is_pattern = |text: &str| text.contains(['*', '?', '[']);
    let Some(pattern) = path.to_str().filter(|text| is_pattern(text) && !path.exists()) else {
        return Ok(vec![path.to_owned()]);
    };
    let literal: HashSet<&OsStr> = path.iter().collect();
    let fixed = path.iter().take_while(|name| !is_pattern(&name.to_string_lossy())).count();
    let wanted = |found: &Path| {
        let mut matched = found.ancestors().take(found.iter().count().saturating_sub(fixed));
        !found.iter().any(|name| is_hidden(name) && !literal.contains(name)) && !matched.any(is_result)
    };
    let invalid =
        |error| InputError::new(format!("it is no valid pattern ({error})"), "correct it").file(path);
    let mut paths = vec![];
    for found in glob::glob(pattern).map_err(invalid)? {
        let found = found.map_err(|error| {
            let path = error.path().to_owned();
            unreadable(&path, error.into())
        })?;
        if wanted(&found) {
            paths.push(found);
        }
    }
    // `**/*` matches a folder and then its content, which the search of the folder has already.
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(paths)
}

/// Fails if a Delta log has removed a file, which would be read beside the one that replaced it.
fn refuse_retired_files(table: &Path) -> Result<()> {
    let log =
        fs::read_dir(table.join("_delta_log")).into_iter().flatten().flatten().map(|entry| entry.path());
    let commits = log.filter(|path| ends_in(path, &["json"])).filter_map(|path| fs::File::open(path).ok());
    let mut actions = commits.flat_map(|commit| BufReader::new(commit).lines().map_while(Result::ok));
    if actions.any(|action| action.starts_with("{\"remove\"")) {
        let cause = "it is a Delta table with deleted or replaced rows, and its log is not followed";
        let remedy = "export it to plain Parquet, or list its current files";
        return Err(InputError::new(cause, remedy).file(table).into());
    }
    Ok(())
}

/// A partition such as `_day=3` is data, as it is to Spark.
fn is_hidden(name: &OsStr) -> bool {
    let name = name.as_bytes();
    name.starts_with(b".") || name.starts_with(b"_") && !name.contains(&b'=')
}

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    endings.iter().any(|ending| path.extension().unwrap_or_default().eq_ignore_ascii_case(ending))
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
