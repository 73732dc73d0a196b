//! The bytes of one file: large ranges through short-lived mapped windows, small ones by `pread`.
//!
//! A file is open only while something reads it, so a table may have more files than a process
//! may have descriptors.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use super::traffic::{Loan, Traffic};
use crate::runtime::lock;
use crate::store::map;
use crate::table::messages::{changed, damaged, unreadable};
use crate::{Error, Result, Runtime};

/// Bytes from which mapping a range is cheaper than copying it.
const MIN_WINDOW_BYTES: usize = 256 << 10;

/// How a reader goes through a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// In order and nearly all of it: the system reads ahead, and large ranges are mapped.
    Sequential,
    /// Here and there: only the bytes asked for are fetched.
    Random,
}

/// What the readers of one scan, or of one set of slices, have in common.
#[derive(Clone)]
pub(crate) struct Reading<'a> {
    pub runtime: &'a Runtime,
    pub access: Access,
    pub traffic: Arc<Traffic>,
}

impl<'a> Reading<'a> {
    pub fn new(runtime: &'a Runtime, access: Access) -> Self {
        Self { runtime, access, traffic: Arc::default() }
    }

    pub fn open(&self, file: &Arc<DataFile>) -> Result<Reader> {
        file.open(self.access, &self.traffic)
    }
}

/// What tells one state of a file from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub length: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
    /// Tells a file from one of the same size and time that was moved into its place.
    inode: u64,
}

impl Stamp {
    pub fn of(metadata: &fs::Metadata) -> Self {
        Self {
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            inode: metadata.ino(),
        }
    }
}

/// An input file, or the scratch file of a table.
#[derive(Debug)]
pub(crate) struct DataFile {
    path: PathBuf,
    /// `None` for the scratch file, which grows.
    stamp: Option<Stamp>,
    /// One for each kind of [`Access`], since the system takes advice for a handle as a whole.
    handles: Mutex<[Weak<File>; 2]>,
    /// Set when a mapped page could not be read, and zeros took its place.
    faulted: Arc<AtomicBool>,
}

impl DataFile {
    pub fn new(path: PathBuf, stamp: Option<Stamp>) -> Arc<Self> {
        Arc::new(Self { path, stamp, handles: Mutex::default(), faulted: Arc::default() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether its name has one of these endings, in any letter case.
    pub fn ends_in(&self, endings: &[&str]) -> bool {
        endings.iter().any(|ending| self.path.extension().unwrap_or_default().eq_ignore_ascii_case(ending))
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    /// The length of an input file when it was listed.
    pub fn length(&self) -> u64 {
        self.stamp.map_or(u64::MAX, |stamp| stamp.length)
    }

    /// Fails if what has been read may not be the file that was listed.
    pub fn verify(&self) -> Result<()> {
        if self.stamp.is_some() && fs::metadata(&self.path).ok().map(|now| Stamp::of(&now)) != self.stamp {
            return Err(changed(&self.path));
        }
        if self.faulted.load(Relaxed) {
            return Err(self.failure(io::Error::other("the disk failed to give a page")));
        }
        Ok(())
    }

    /// Opens the file. The bytes that the reader fetches are counted on `traffic`.
    pub fn open(self: &Arc<Self>, access: Access, traffic: &Arc<Traffic>) -> Result<Reader> {
        let mut handles = lock(&self.handles);
        let handle = match handles[access as usize].upgrade() {
            Some(handle) => handle,
            None => {
                let handle = Arc::new(File::open(&self.path).map_err(|error| self.failure(error))?);
                advise(&handle, access);
                handles[access as usize] = Arc::downgrade(&handle);
                handle
            }
        };
        Ok(Reader { file: self.clone(), handle, access, traffic: traffic.clone() })
    }

    fn failure(&self, error: io::Error) -> Error {
        match self.stamp {
            Some(_) => unreadable(&self.path, error),
            None => Error::storage(&self.path)(error),
        }
    }
}

#[cfg(target_os = "linux")]
fn advise(file: &File, access: Access) {
    use rustix::fs::{Advice, fadvise};
    let advice = if access == Access::Sequential { Advice::Sequential } else { Advice::Random };
    // Only a hint: a file system that refuses it still reads correctly.
    let _ = fadvise(file, 0, None, advice);
}

#[cfg(not(target_os = "linux"))]
fn advise(_: &File, _: Access) {}

/// An open [`DataFile`].
#[derive(Clone)]
pub(crate) struct Reader {
    file: Arc<DataFile>,
    handle: Arc<File>,
    access: Access,
    traffic: Arc<Traffic>,
}

impl Reader {
    pub fn file(&self) -> &Arc<DataFile> {
        &self.file
    }

    /// `length` bytes from `offset` on. The caller has bounded `length` by its share of memory.
    pub fn bytes(&self, offset: u64, length: usize) -> Result<Bytes> {
        self.require(offset, length)?;
        if self.access == Access::Sequential && length >= MIN_WINDOW_BYTES {
            // Some file systems cannot map; they are read like any small range.
            if let Ok(window) = map::guarded_window(&self.handle, offset, length, &self.file.faulted) {
                self.traffic.count(length);
                return Ok(window);
            }
        }
        let mut bytes = self.lend(length);
        self.fill(offset, &mut bytes)?;
        Ok(bytes.freeze())
    }

    /// See [`Traffic::lend`].
    pub fn lend(&self, length: usize) -> Loan {
        self.traffic.lend(length)
    }

    /// Fills `bytes` from `offset` on.
    pub fn fill(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.require(offset, bytes.len())?;
        self.traffic.count(bytes.len());
        self.handle.read_exact_at(bytes, offset).map_err(|error| self.file.failure(error))
    }

    /// The `N` bytes at `offset`.
    pub fn array<const N: usize>(&self, offset: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// A range as an unbuffered stream.
    pub fn stream(&self, range: Range<u64>) -> Stream {
        Stream { reader: self.clone(), range }
    }

    fn require(&self, offset: u64, length: usize) -> Result<()> {
        match offset.checked_add(length as u64) {
            Some(end) if end <= self.file.length() => Ok(()),
            _ => Err(damaged("it refers to bytes past its end")),
        }
    }
}

/// See [`Reader::stream`].
pub(crate) struct Stream {
    reader: Reader,
    range: Range<u64>,
}

impl Read for Stream {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.range.end.saturating_sub(self.range.start).min(bytes.len() as u64);
        self.reader.fill(self.range.start, &mut bytes[..count as usize]).map_err(io::Error::other)?;
        self.range.start += count;
        Ok(count as usize)
    }
}
