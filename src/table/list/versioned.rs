//! Tables that keep retired files beside their current ones. Whichever way leads into one, only those count.

use std::collections::{BTreeSet, HashMap};
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{delta, iceberg};
use crate::table::messages::unreadable;
use crate::{InputError, Result};

/// The tables that were met. Each is looked at once, so all paths into it see one version.
#[derive(Default)]
pub(super) struct Versions {
    /// By the folder's canonical path.
    tables: HashMap<PathBuf, Option<Rc<Version>>>,
}

struct Version {
    /// With its article.
    format: &'static str,
    files: BTreeSet<PathBuf>,
}

/// A folder within a versioned table.
pub(super) struct Within {
    version: Rc<Version>,
    /// From the table's root.
    folder: PathBuf,
}

impl Versions {
    /// Fails if `folder` is within a table whose current rows cannot be told.
    pub fn around(&mut self, folder: &Path) -> Result<Option<Within>> {
        let canonical =
            Path::new(".").join(folder).canonicalize().map_err(|error| unreadable(folder, error))?;
        for (depth, root) in canonical.ancestors().enumerate() {
            if !self.tables.contains_key(root) {
                self.tables.insert(root.to_owned(), Version::of(root)?.map(Rc::new));
            }
            if let Some(version) = self.tables[root].clone() {
                let folder = canonical.iter().skip(canonical.iter().count() - depth).collect();
                return Ok(Some(Within { version, folder }));
            }
        }
        Ok(None)
    }
}

impl Version {
    fn of(root: &Path) -> Result<Option<Self>> {
        let unsupported = || Err("which may hold deleted or replaced rows".to_owned());
        let (format, files) = if root.join(delta::LOG).is_dir() {
            let files = catch_unwind(|| delta::current_files(root));
            ("a Delta", files.unwrap_or_else(|_| Err("whose log is damaged".into())))
        } else if let Some(metadata) = iceberg::metadata_file(root) {
            ("an Iceberg", iceberg::current_files(root, &metadata))
        } else if root.join(".hoodie").is_dir() {
            ("a Hudi", unsupported())
        } else if root.join("schema/schema-0").is_file() && root.join("snapshot").is_dir() {
            ("a Paimon", unsupported())
        } else {
            return Ok(None);
        };
        let remedy = "read it with its own library, and export it to plain Parquet in another folder";
        let files =
            files.map_err(|why| InputError::new(format!("it is {format} table {why}"), remedy).file(root))?;
        Ok(Some(Self { format, files }))
    }
}

impl Within {
    pub fn format(&self) -> &'static str {
        self.version.format
    }

    /// The current files in the folder or below it, as paths from there.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.version.files.range(self.folder.clone()..).map_while(|path| path.strip_prefix(&self.folder).ok())
    }

    /// Whether a `file` of the folder is current.
    pub fn has(&self, file: &Path) -> bool {
        self.version.files.contains(&self.folder.join(file.file_name().unwrap_or_default()))
    }
}
