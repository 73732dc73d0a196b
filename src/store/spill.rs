//! Spill files: plain arrays in the machine's byte order, written once and read back in ranges.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use super::Scratch;
use super::disk::{Digest, Sink};
use crate::{Error, Result};

/// Records read at once by [`SpillReader::for_each_block`].
const BLOCK_RECORDS: usize = 1 << 16;

/// A spill file being written. It does not buffer: hand it whole blocks.
pub struct SpillWriter {
    name: String,
    sink: Sink,
}

/// A finished spill file, as a checkpoint names it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    /// Its name in the scratch folder.
    pub name: String,
    pub bytes: u64,
    /// XXH3 of its content.
    pub checksum: u64,
}

/// A spill file open for reading, by any count of threads.
#[derive(Debug)]
pub struct SpillReader {
    file: File,
    path: PathBuf,
    bytes: u64,
}

impl SpillWriter {
    pub(super) fn create(scratch: &Scratch, name: &str) -> Result<Self> {
        Ok(Self { name: name.to_owned(), sink: Sink::create(&scratch.path(name))? })
    }

    /// Appends `values`, and returns the offset that they start at.
    pub fn put<T: Pod>(&mut self, values: &[T]) -> Result<u64> {
        let offset = self.sink.bytes();
        self.sink.put(bytemuck::cast_slice(values))?;
        Ok(offset)
    }

    pub fn seal(self) -> Sealed {
        let Digest { bytes, checksum } = self.sink.digest();
        Sealed { name: self.name, bytes, checksum }
    }
}

impl Sealed {
    pub fn open(&self, scratch: &Scratch) -> Result<SpillReader> {
        let path = scratch.path(&self.name);
        Ok(SpillReader { file: File::open(&path).map_err(Error::storage(&path))?, path, bytes: self.bytes })
    }
}

impl SpillReader {
    /// Fills `values` from byte `offset` on.
    pub fn read<T: Pod>(&self, offset: u64, values: &mut [T]) -> Result<()> {
        self.file.read_exact_at(bytemuck::cast_slice_mut(values), offset).map_err(Error::storage(&self.path))
    }

    /// Hands all the file's records to `consume` in order, a block at a time.
    pub fn for_each_block<T: Pod>(&self, mut consume: impl FnMut(&[T]) -> Result<()>) -> Result<()> {
        let records = self.bytes as usize / size_of::<T>();
        let mut buffer = bytemuck::zeroed_vec(records.min(BLOCK_RECORDS));
        (0..records).step_by(BLOCK_RECORDS).try_for_each(|first| {
            let block = &mut buffer[..BLOCK_RECORDS.min(records - first)];
            self.read((first * size_of::<T>()) as u64, block)?;
            consume(block)
        })
    }
}
