//! Every write, sync and rename goes through here, so that tests can fail each one in turn.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use xxhash_rust::xxh3::Xxh3Default;

use crate::{Error, Result};

/// The mode of the folders that hold a table's rows while a run lasts.
pub const PRIVATE_MODE: u32 = 0o700;

/// What tells whether a file is whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Digest {
    pub bytes: u64,
    /// XXH3 (64 bits) of its content.
    pub checksum: u64,
}

/// A new file that is written once, in order, and checksummed on the way.
pub struct Sink {
    file: File,
    path: PathBuf,
    bytes: u64,
    hasher: Box<Xxh3Default>,
    /// The last sync that was started beside the writing. Only it hears of a failure.
    syncing: Cell<Option<JoinHandle<io::Result<()>>>>,
}

impl Sink {
    /// Creates the file, or empties it.
    pub fn create(path: &Path) -> Result<Self> {
        let file = fault(path).and_then(|()| File::create(path)).map_err(Error::storage(path))?;
        Ok(Self { file, path: path.to_owned(), bytes: 0, hasher: Box::default(), syncing: Cell::new(None) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn digest(&self) -> Digest {
        Digest { bytes: self.bytes, checksum: self.hasher.digest() }
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(Error::storage(&self.path))
    }

    /// Starts syncing what is written so far, so that [`sync`](Self::sync) has little to wait for.
    pub fn start_sync(&self) -> io::Result<()> {
        match self.syncing.take() {
            Some(running) if !running.is_finished() => self.syncing.set(Some(running)),
            last => {
                outcome(last)?;
                let file = self.file.try_clone()?;
                self.syncing.set(Some(thread::Builder::new().spawn(move || file.sync_data())?));
            }
        }
        Ok(())
    }

    /// Waits until the file is on the disk.
    pub fn sync(&self) -> Result<()> {
        let synced = fault(&self.path).and_then(|()| self.file.sync_all());
        synced.and(outcome(self.syncing.take())).map_err(Error::storage(&self.path))
    }
}

fn outcome(sync: Option<JoinHandle<io::Result<()>>>) -> io::Result<()> {
    sync.map_or(Ok(()), |sync| sync.join().unwrap_or_else(|_| Err(io::Error::other("a sync broke off"))))
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        fault(&self.path)?;
        let count = self.file.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        self.bytes += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The length and checksum of a file, as a [`Sink`] gives them. `proceed` is asked between reads.
pub fn measure(path: &Path, proceed: impl Fn() -> Result<()>) -> Result<Digest> {
    let mut file = File::open(path).map_err(Error::storage(path))?;
    let mut buffer = vec![0; 256 << 10];
    let mut hasher = Xxh3Default::new();
    let mut bytes = 0;
    loop {
        proceed()?;
        match io::Read::read(&mut file, &mut buffer).map_err(Error::storage(path))? {
            0 => return Ok(Digest { bytes, checksum: hasher.digest() }),
            count => {
                hasher.update(&buffer[..count]);
                bytes += count as u64;
            }
        }
    }
}

/// Moves a file or folder in one step.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fault(to).and_then(|()| fs::rename(from, to)).map_err(Error::storage(to))
}

/// Swaps two folders in one step. Returns `false` on a file system that cannot.
pub fn exchange(a: &Path, b: &Path) -> Result<bool> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    use rustix::io::Errno;
    fault(b).map_err(Error::storage(b))?;
    match renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE) {
        Ok(()) => Ok(true),
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
        Err(error) => Err(Error::storage(b)(error)),
    }
}

/// Waits until a folder's list of names is on the disk, where that can be asked for.
pub fn sync_folder(path: &Path) -> Result<()> {
    match fault(path).and_then(|()| File::open(path)?.sync_all()) {
        Err(error) if cannot_be_synced(&error) => Ok(()),
        synced => synced.map_err(Error::storage(path)),
    }
}

/// Many network and FUSE file systems sync no folders, and one that may not be listed cannot be opened.
fn cannot_be_synced(error: &io::Error) -> bool {
    use libc::{EACCES, EBADF, EINVAL, ENOSYS, ENOTSUP};
    matches!(error.raw_os_error(), Some(EACCES | EBADF | EINVAL | ENOSYS | ENOTSUP))
}

/// Creates a folder that only its owner may enter, and any missing parents with the usual mode.
pub fn create_private_folder(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), create_folder)?;
    let mut builder = fs::DirBuilder::new();
    builder.recursive(true).mode(PRIVATE_MODE).create(path).map_err(Error::storage(path))?;
    // It may have been there already. A file system without modes refuses this.
    let _ = fs::set_permissions(path, fs::Permissions::from_mode(PRIVATE_MODE));
    Ok(())
}

/// Creates a folder and its parents.
pub fn create_folder(path: &Path) -> Result<()> {
    fault(path).and_then(|()| fs::create_dir_all(path)).map_err(Error::storage(path))
}

/// Deletes a folder that holds only subseg's own files, if it is there.
pub fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::storage(path)(error)),
        _ => Ok(()),
    }
}

/// Fails unless the disk under `path` has `needed` bytes free.
pub fn require_space(path: &Path, needed: u64) -> Result<()> {
    let disk = rustix::fs::statvfs(path).map_err(Error::storage(path))?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    // Mounted object stores report a size of zero: they have no limit to check.
    if disk.f_blocks > 0 && free < needed {
        return Err(Error::Disk { path: path.to_owned(), needed, free });
    }
    Ok(())
}

#[cfg(not(test))]
fn fault(_: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
use faults::fault;

/// Fails one chosen operation under one folder.
#[cfg(test)]
pub(crate) mod faults {
    use super::*;
    use crate::runtime::lock;

    static ARMED: std::sync::Mutex<Vec<(PathBuf, usize)>> = std::sync::Mutex::new(Vec::new());

    /// Runs `task` with operation number `nth` under `folder` failing; says whether it was reached.
    pub fn inject<R>(folder: &Path, nth: usize, task: impl FnOnce() -> R) -> (R, bool) {
        lock(&ARMED).push((folder.to_owned(), nth));
        let outcome = task();
        let unreached = lock(&ARMED).extract_if(.., |(armed, _)| armed == folder).count();
        (outcome, unreached == 0)
    }

    pub(super) fn fault(path: &Path) -> io::Result<()> {
        let mut armed = lock(&ARMED);
        let Some(place) = armed.iter().position(|(folder, _)| path.starts_with(folder)) else {
            return Ok(());
        };
        if armed[place].1 > 0 {
            armed[place].1 -= 1;
            return Ok(());
        }
        armed.remove(place);
        Err(io::ErrorKind::StorageFull.into())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_cannot_be_synced_is_no_failure() {
        assert!(File::open("/proc").unwrap().sync_all().is_err());
        assert!(sync_folder(Path::new("/proc")).is_ok() && sync_folder(Path::new("/proc/absent")).is_err());
    }
}
