//! The files that one path or pattern stands for.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::versioned::{Versions, Within};
use crate::table::bytes::{Access, DataFile, Stamp};
use crate::table::formats::{BINARY_ENDINGS, Format};
use crate::table::messages::unreadable;
use crate::{InputError, Result};

/// In a folder, a file with one of these endings or of [`BINARY_ENDINGS`] is part of the table even if it is damaged.
const TEXT_ENDINGS: [&str; 2] = ["csv", "tsv"];

/// These are as often notes as tables, so they count only in a folder with no other table.
const AMBIGUOUS_ENDINGS: [&str; 4] = ["txt", "tab", "dat", ""];

pub(super) struct Search {
    is_result: fn(&Path) -> bool,
    versions: Versions,
    /// What was passed over as not a table.
    pub skipped: Vec<PathBuf>,
}

impl Search {
    pub fn new(is_result: fn(&Path) -> bool) -> Self {
        Self { is_result, versions: Versions::default(), skipped: vec![] }
    }

    /// The files, in the order of their whole paths, as pandas and polars have them: `us-east/` is before `us/`.
    pub fn files(&mut self, given: &Path) -> Result<Vec<Arc<DataFile>>> {
        let pattern = given.to_str().filter(|text| is_pattern(text) && !given.exists());
        let paths = pattern.map_or_else(|| Ok(vec![given.to_owned()]), |pattern| self.expand(pattern))?;
        let mut files = vec![];
        for path in paths {
            let refuse = |cause: &str, remedy: &str| Err(InputError::new(cause, remedy).file(&path).into());
            let metadata = fs::metadata(&path).map_err(|error| unreadable(&path, error))?;
            if metadata.is_file() {
                let file = DataFile::new(path.clone(), Some(Stamp::of(&metadata)));
                if pattern.is_none() {
                    self.check_named(&file)?;
                } else if self.disowning(&file)?.is_some() {
                    continue;
                }
                files.push(file);
            } else if (self.is_result)(&path) {
                return refuse("it is a result of subseg, not a table", "name the file in it that you mean");
            } else if metadata.is_dir() {
                let found = self.walk(path)?;
                files.extend(self.tables(found)?);
            } else {
                return refuse(
                    "it is a pipe or a device, and a table is read more than once",
                    "save it as a file first",
                );
            }
        }
        if files.is_empty() {
            return Err(self.nothing_at(given)?.file(given).into());
        }
        files.sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
        Ok(files)
    }

    /// The versioned table that `file` lies in, if it is not one of that table's current files.
    fn disowning(&mut self, file: &DataFile) -> Result<Option<Within>> {
        Ok(self.versions.around(folder_of(file))?.filter(|table| !table.has(file.path())))
    }

    /// Fails for a retired file that is named outright: it may come from the shell's glob, or be meant.
    fn check_named(&mut self, file: &DataFile) -> Result<()> {
        let may_be_retired = file.ends_in(&["parquet"]) && !(self.is_result)(folder_of(file));
        if may_be_retired && let Some(table) = self.disowning(file)? {
            let cause = format!("it is in {} table, and is not one of its current files", table.format());
            let remedy = "give the folder or a quoted pattern, or copy the file out of the table";
            return Err(InputError::new(cause, remedy).file(file.path()).into());
        }
        Ok(())
    }

    /// The error for a path or a pattern that stands for no file.
    fn nothing_at(&mut self, given: &Path) -> Result<InputError> {
        if given.is_dir()
            && let Some(table) = self.versions.around(given)?
        {
            let cause = format!("{} table has no current file there", table.format());
            return Ok(InputError::new(cause, "check the job that wrote it"));
        }
        Ok(InputError::new(
            "no table was found there",
            "give Parquet, Arrow, .npy or CSV files, or a folder of them",
        ))
    }

    fn expand(&mut self, pattern: &str) -> Result<Vec<PathBuf>> {
        let path = Path::new(pattern);
        let literal: HashSet<&OsStr> = path.iter().collect();
        let fixed: PathBuf = path.iter().take_while(|name| !is_pattern(&name.to_string_lossy())).collect();
        // A log is read before its files are matched, or a commit between the two would lose rows.
        if Path::new(".").join(&fixed).is_dir() {
            self.versions.around(&fixed)?;
        }
        let wanted = |found: &Path| {
            let mut matched =
                found.ancestors().take(found.iter().count().saturating_sub(fixed.iter().count()));
            !found.iter().any(|name| is_hidden(name) && !literal.contains(name))
                && !matched.any(self.is_result)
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

    /// All files below `root`. A folder is entered once, and by its own name if that is below `root` too.
    fn walk(&mut self, root: PathBuf) -> Result<Vec<Arc<DataFile>>> {
        let mut open = VecDeque::from([root]);
        let mut entered = HashSet::new();
        let mut found = vec![];
        while let Some(path) = open.pop_front() {
            let metadata = fs::metadata(&path).map_err(|error| unreadable(&path, error))?;
            if metadata.is_file() {
                found.push(DataFile::new(path, Some(Stamp::of(&metadata))));
            } else if metadata.is_dir()
                && !(self.is_result)(&path)
                && entered.insert((metadata.dev(), metadata.ino()))
            {
                let within = match self.versions.around(&path)? {
                    Some(table) => table.files().map(|file| path.join(file)).collect(),
                    None => entries(&path)?,
                };
                let (links, others): (Vec<_>, Vec<_>) =
                    within.into_iter().partition(|path| path.is_symlink());
                others.into_iter().rev().for_each(|path| open.push_front(path));
                open.extend(links);
            }
        }
        Ok(found)
    }

    /// Those of a folder's files that are tables.
    fn tables(&mut self, found: Vec<Arc<DataFile>>) -> Result<Vec<Arc<DataFile>>> {
        let mut tables = vec![];
        let mut others = vec![];
        for file in found {
            let is_table = file.ends_in(&BINARY_ENDINGS)
                || file.ends_in(&TEXT_ENDINGS)
                || Format::of(&file.open(Access::Random, &Arc::default())?)?.is_binary_table();
            if is_table { &mut tables } else { &mut others }.push(file);
        }
        if tables.is_empty() {
            (tables, others) = others.into_iter().partition(|file| file.ends_in(&AMBIGUOUS_ENDINGS));
        }
        self.skipped.extend(others.iter().map(|file| file.path().to_owned()));
        Ok(tables)
    }
}

/// What a folder holds, in the order of the names, less what is hidden.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let names =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<_> = names.map_err(|error| unreadable(folder, error))?;
    names.sort();
    Ok(names.iter().filter(|name| !is_hidden(name)).map(|name| folder.join(name)).collect())
}

fn folder_of(file: &DataFile) -> &Path {
    file.path().parent().unwrap_or(file.path())
}

fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// A partition such as `_day=3` is data, as it is to Spark.
fn is_hidden(name: &OsStr) -> bool {
    let name = name.as_bytes();
    name.starts_with(b".") || name.starts_with(b"_") && !name.contains(&b'=')
}
