//! Read-only windows onto files.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use bytes::Bytes;

/// Maps `length` bytes of `file` from `offset` on. The pages leave memory with the last reference.
pub fn window(file: &File, offset: u64, length: usize) -> io::Result<Bytes> {
    if length == 0 {
        return Ok(Bytes::new());
    }
    // SAFETY: the map is read-only, and subseg never writes to a file that it has sealed.
    let map = unsafe { memmap2::MmapOptions::new().offset(offset).len(length).populate().map(file)? };
    Ok(Bytes::from_owner(map))
}
