//! The names, types and roles of columns.

mod common;
mod description;
mod names;
mod partitions;
mod roles;
mod types;

pub(super) use common::{Prefer, always_fits, common_type, convert, fits};
pub use description::{Column, Features, MissingCode, Role, Selection};
pub(super) use names::{Hint, Matched, describe, unknown_field};
pub(super) use partitions::partitions;
pub(super) use roles::{Rise, assign_roles, is_key_name};
pub(super) use types::{Kind, children, is_scalar, is_single, map_leaves, retyped};
pub(crate) use types::{item, leaf_count, portable};
