//! The claim on an output folder: one run at a time, and a swap that never shows half a result.
//!
//! Beside `NAME` lies `.NAME.subseg`, which holds the lock, the result being written and, unless
//! they are sent elsewhere, the scratch files. Only its owner may enter it.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::{ResultFolder, SUMMARY, Summary};
use crate::store::disk;
use crate::{Error, Result};

const OTHER_FOLDER_REMEDY: &str = "choose another folder with -o";
const INNER_FOLDER_REMEDY: &str = "name a folder inside it";
const MOUNT_POINT: &str = "it is a mount point, so it cannot be swapped in";

pub struct Destination {
    /// As the user typed it, for messages.
    named: PathBuf,
    path: PathBuf,
    work: PathBuf,
    _lock: File,
}

impl Destination {
    /// Takes the lock on `output`, or fails if a living run has it.
    pub fn claim(output: &Path) -> Result<Self> {
        let occupied =
            |cause: &str, remedy| Error::Occupied { path: output.into(), cause: cause.into(), remedy };
        if let Some(link) =
            output.components().as_path().ancestors().find(|path| path.is_symlink() && !path.exists())
        {
            let cause = format!("{} is a link to something that is not there", link.display());
            return Err(occupied(&cause, "create or mount that, or choose another folder with -o"));
        }
        let path = resolve(output).map_err(Error::storage(output))?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(occupied("it cannot be a result", OTHER_FOLDER_REMEDY));
        };
        let device = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
        if path.is_dir() && device(&path) != device(parent) {
            return Err(occupied(MOUNT_POINT, INNER_FOLDER_REMEDY));
        }
        let work = parent.join(format!(".{}.subseg", name.to_string_lossy()));
        let lock = lock(&work)?.ok_or_else(|| {
            occupied("another run is writing it", "wait for that run, or choose another folder with -o")
        })?;
        let destination = Self { named: output.to_owned(), path, work, _lock: lock };
        destination.recover()?;
        Ok(destination)
    }

    /// The output, with links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The scratch folder of this output: under `parent`, or beside the output.
    pub fn scratch_folder(&self, parent: Option<&Path>) -> PathBuf {
        let Some(parent) = parent else { return self.work.join("scratch") };
        let name = self.work.file_name().unwrap_or_default().to_string_lossy();
        parent.join(format!("{name}-{:016x}", xxh3_64(self.path.as_os_str().as_encoded_bytes())))
    }

    /// The result that is there now, if any. Anything else but an empty folder is in the way.
    pub fn earlier(&self) -> Result<Option<Summary>> {
        if self.names()?.is_empty() {
            return Ok(None);
        }
        let foreign =
            |_| self.occupied("it holds files that are not a result of subseg", OTHER_FOLDER_REMEDY);
        Summary::open(&self.path).map(Some).map_err(foreign)
    }

    /// Fails unless `earlier` may be replaced.
    pub fn check_replaceable(&self, earlier: &Summary, overwrite: bool) -> Result<()> {
        if !overwrite {
            let remedy = "add --overwrite to replace it, or choose another folder with -o";
            return Err(self.occupied("it holds the result of another run", remedy));
        }
        let ours = |name: &str| name == SUMMARY || earlier.outputs.iter().any(|file| file.name == name);
        match self.names()?.into_iter().find(|name| !ours(name) || self.path.join(name).is_dir()) {
            None => Ok(()),
            Some(name) => Err(self.occupied(
                &format!("it holds {name:?}, which subseg did not write and will not delete"),
                "move that out, or choose another folder with -o",
            )),
        }
    }

    /// Fails unless a result can take the place of the folder that is there.
    ///
    /// The system is asked to move it onto a folder that is not empty. That always fails, but any other obstacle is
    /// reported first.
    pub fn check_movable(&self) -> Result<()> {
        if !self.path.exists() {
            return Ok(());
        }
        if std::env::current_dir().is_ok_and(|current| current == self.path) {
            let cause =
                "it is the current folder, and swapping a result in would leave the shell in a deleted one";
            return Err(self.occupied(cause, "name a folder inside it, or run from its parent"));
        }
        let probe = self.work.join("probe");
        disk::create_folder(&probe.join("obstacle"))?;
        let refusal = fs::rename(&self.path, &probe).err().map(|error| error.kind());
        disk::remove_folder(&probe.join("obstacle"))?;
        if refusal.is_some() {
            disk::remove_folder(&probe)?;
        }
        match refusal {
            None => disk::rename(&probe, &self.path),
            Some(ErrorKind::ResourceBusy) => Err(self.occupied(MOUNT_POINT, INNER_FOLDER_REMEDY)),
            // An empty folder is replaced without being moved.
            Some(ErrorKind::CrossesDevices) if !self.names()?.is_empty() => Err(self.occupied(
                "it is in a lower layer of an overlay, such as a container's image, so it cannot be swapped out",
                "delete it first, or choose another folder with -o",
            )),
            Some(ErrorKind::PermissionDenied) => Err(self.occupied(
                "its permissions do not let this user replace it",
                "make it writable, or choose another folder with -o",
            )),
            _ => Ok(()),
        }
    }

    pub fn begin(&self) -> Result<ResultFolder> {
        ResultFolder::new(self.work.join("new"), &self.path)
    }

    /// Completes `folder` and puts it in place.
    pub fn publish(&self, folder: ResultFolder, summary: &mut Summary, overwrite: bool) -> Result<()> {
        let new = folder.complete(summary, &self.path)?;
        // Looked at again, since hours may have passed.
        match self.earlier()? {
            None => disk::rename(new, &self.path)?,
            Some(earlier) => {
                self.check_replaceable(&earlier, overwrite)?;
                if !disk::exchange(new, &self.path)? {
                    disk::rename(&self.path, &self.work.join("old"))?;
                    let moved = disk::rename(new, &self.path);
                    self.recover().and(moved)?;
                }
            }
        }
        drop(folder);
        self.path.parent().map_or(Ok(()), disk::sync_folder)
    }

    /// Ends a swap by two renames, whether or not the second took place.
    fn recover(&self) -> Result<()> {
        let old = self.work.join("old");
        if old.exists() && !self.path.exists() {
            return disk::rename(&old, &self.path);
        }
        disk::remove_folder(&old)
    }

    fn names(&self) -> Result<Vec<String>> {
        let name =
            |entry: std::io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        match fs::read_dir(&self.path).and_then(|entries| entries.map(name).collect()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                Err(self.occupied("it is a file, and a result is a folder", OTHER_FOLDER_REMEDY))
            }
            names => names.map_err(Error::storage(&self.named)),
        }
    }

    fn occupied(&self, cause: &str, remedy: &'static str) -> Error {
        Error::Occupied { path: self.named.clone(), cause: cause.to_owned(), remedy }
    }
}

impl Drop for Destination {
    /// Leaves the work folder only if checkpoints are in it.
    fn drop(&mut self) {
        let _ = fs::remove_file(self.work.join("lock"));
        let _ = fs::remove_dir(&self.work);
    }
}

/// The absolute path with links resolved, its parents created.
fn resolve(output: &Path) -> std::io::Result<PathBuf> {
    let absolute = std::path::absolute(output)?;
    match (absolute.canonicalize(), absolute.parent(), absolute.file_name()) {
        (Err(_), Some(parent), Some(name)) => {
            fs::create_dir_all(parent)?;
            Ok(parent.canonicalize()?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

/// The lock in `work`, or `None` if another process holds it. The system frees it at any exit.
fn lock(work: &Path) -> Result<Option<File>> {
    let path = work.join("lock");
    loop {
        disk::create_private_folder(work)?;
        let file = match File::create(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            file => file.map_err(Error::storage(&path))?,
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.map_err(Error::storage(&path))?,
        }
        // A run that was just ending may have deleted the file after this one opened it.
        let held = file.metadata().map_err(Error::storage(&path))?.ino();
        if fs::metadata(&path).is_ok_and(|named| named.ino() == held) {
            return Ok(Some(file));
        }
    }
}
