//! The bytes of files, whatever their format.

mod file;
mod staging;
mod traffic;

pub(super) use file::{Access, DataFile, Reader, Reading, Stamp};
pub(super) use staging::Staging;
