//! The folder where a run's spill files and checkpoints wait.
//!
//! Checkpoints are checksummed but not synced, which would cost half of a fast run. After a power
//! cut they may be damaged; that is noticed, and the stage is computed again.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::disk::{self, Digest, Sink};
use super::framed::Format;
use super::{Sealed, SpillWriter};
use crate::{Error, Result, Runtime, Warning};

const CHECKPOINT: Format = Format { kind: *b"CKPT", version: 2 };

/// The outcome of a stage, from which a killed run can go on.
pub trait Checkpoint: Serialize + DeserializeOwned {
    /// The spill files that it refers to.
    fn files(&self) -> Vec<&Sealed> {
        Vec::new()
    }

    /// The memory that it takes while it is stored, unless that is small or reserved already.
    fn bytes(&self) -> usize {
        0
    }
}

/// A folder for spill files.
#[derive(Debug)]
pub struct Scratch {
    folder: PathBuf,
    temporary: Option<TempDir>,
}

impl Scratch {
    /// A new folder under `parent`, or under the system's temporary folder, deleted when dropped.
    pub fn temporary(parent: Option<&Path>) -> Result<Self> {
        let parent = parent.map_or_else(std::env::temp_dir, Path::to_owned);
        let private = fs::Permissions::from_mode(disk::PRIVATE_MODE);
        let folder = tempfile::Builder::new().prefix(".subseg-").permissions(private).tempdir_in(&parent);
        let folder = folder.map_err(Error::storage(&parent))?;
        Ok(Self { folder: folder.path().to_owned(), temporary: Some(folder) })
    }

    /// A temporary folder inside this one, whose files no other work can meet.
    pub(crate) fn nested(&self) -> Result<Self> {
        Self::temporary(Some(&self.folder))
    }

    /// Opens `folder`, and empties it unless it was left by a run with the same `key`.
    pub(crate) fn keyed(folder: PathBuf, key: &str) -> Result<Self> {
        let scratch = Self { folder, temporary: None };
        if scratch.load::<String>("key").as_deref() != Some(key) {
            disk::remove_folder(&scratch.folder)?;
            disk::create_private_folder(&scratch.folder)?;
            scratch.save("key", &key)?;
        }
        Ok(scratch)
    }

    /// Whether `folder` has a checkpoint of some stage.
    pub(crate) fn holds_work(folder: &Path) -> bool {
        let is_stage = |name: &str| name.ends_with(".checkpoint") && name != "key.checkpoint";
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.any(|entry| is_stage(&entry.file_name().to_string_lossy()))
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The path of a file in it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn create(&self, name: &str) -> Result<SpillWriter> {
        SpillWriter::create(self, name)
    }

    /// Deletes a file that is no longer needed. One that stays goes with the folder.
    pub(crate) fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.path(name));
    }

    /// The same for large files that nothing has open, whose space is freed beside the work that follows.
    pub(crate) fn discard<'a>(&self, names: impl IntoIterator<Item = &'a str>, runtime: &Runtime) {
        let unlinked = |name| {
            let file = fs::File::open(self.path(name));
            self.remove(name);
            file
        };
        runtime.discard(Vec::from_iter(names.into_iter().map(unlinked)));
    }

    /// The outcome of `stage`: from its checkpoint if that and its spill files are whole, or else
    /// computed and stored. A temporary folder has no key to say which table a checkpoint is of, so
    /// there it is always computed.
    ///
    /// The warnings of the stage are stored with it, and given again.
    pub(crate) fn checkpoint<T: Checkpoint>(
        &self,
        runtime: &Runtime,
        stage: &str,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.temporary.is_some() {
            return compute();
        }
        if let Some((outcome, warnings)) = self.load::<(T, Vec<Warning>)>(stage)
            && self.are_whole(&outcome.files(), runtime)?
        {
            runtime.resumed(stage);
            warnings.into_iter().for_each(|warning| runtime.warn(&warning.code, warning.message));
            return Ok(outcome);
        }
        let earlier = runtime.journal().warnings.len();
        let outcome = compute()?;
        let _memory = runtime.reserve(outcome.bytes(), "a checkpoint")?;
        let warnings = runtime.journal().warnings[earlier..].to_vec();
        self.save(stage, &(&outcome, warnings))?;
        Ok(outcome)
    }

    fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let unfinished = self.path(&format!("{name}.part"));
        Sink::create(&unfinished)?.put(&CHECKPOINT.encode(value))?;
        disk::rename(&unfinished, &self.path(&format!("{name}.checkpoint")))
    }

    fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        CHECKPOINT.decode(&fs::read(self.path(&format!("{name}.checkpoint"))).ok()?).ok()
    }

    fn are_whole(&self, files: &[&Sealed], runtime: &Runtime) -> Result<bool> {
        for file in files {
            match disk::measure(&self.path(&file.name), || runtime.check()) {
                Ok(found) if (found == Digest { bytes: file.bytes, checksum: file.checksum }) => {}
                Err(Error::Cancelled) => return Err(Error::Cancelled),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Checkpoint for Sealed {
        fn files(&self) -> Vec<&Sealed> {
            vec![self]
        }
    }

    impl Checkpoint for () {}

    #[test]
    fn a_resumed_stage_gives_its_warnings_again() {
        let root = tempfile::tempdir().unwrap();
        let run = || {
            let runtime = Runtime::default();
            let scratch = Scratch::keyed(root.path().join("s"), "key").unwrap();
            let warn = |code| {
                runtime.warn(code, "a doubt");
                Ok(())
            };
            warn("before").unwrap();
            let outer =
                || scratch.checkpoint(&runtime, "inner", || warn("inner")).and_then(|()| warn("outer"));
            scratch.checkpoint(&runtime, "outer", outer).unwrap();
            std::mem::take(&mut *runtime.journal())
        };
        let [first, again] = [run(), run()];
        assert_eq!((first.warnings.len(), again.resumed), (3, vec!["outer".to_owned()]));
        assert_eq!(again.warnings, first.warnings);
    }

    #[test]
    fn a_checkpoint_is_trusted_only_while_its_key_and_its_files_hold() {
        let root = tempfile::tempdir().unwrap();
        let runtime = Runtime::default();
        let computes = |key: &str| {
            let scratch = Scratch::keyed(root.path().join("s"), key).unwrap();
            let mut computed = false;
            let compute = || {
                computed = true;
                let mut file = scratch.create("data")?;
                file.put(&[1u32, 2, 3])?;
                Ok(file.seal())
            };
            scratch.checkpoint(&runtime, "stage", compute).unwrap();
            computed
        };
        assert_eq!([computes("a"), computes("a"), computes("b")], [true, false, true]);
        fs::write(root.path().join("s/data"), [0; 12]).unwrap();
        assert_eq!([computes("b"), computes("b")], [true, false]);
    }
}
