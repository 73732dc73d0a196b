//! The three ways to read an open table.

pub(super) mod carried;
pub(super) mod lane;
pub(super) mod scan;
pub(super) mod slices;
pub(super) mod spill;
