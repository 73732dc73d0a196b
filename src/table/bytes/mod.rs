//! The bytes of files, whatever their format.

pub(super) mod file;
pub(super) mod staging;
pub(super) mod traffic;
