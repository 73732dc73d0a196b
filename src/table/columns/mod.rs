//! The names, types and roles of columns.

pub(super) mod description;
pub(super) mod names;
pub(super) mod partitions;
pub(super) mod roles;
pub(super) mod types;
