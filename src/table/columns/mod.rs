//! The names, types and roles of columns.

mod description;
mod names;
mod partitions;
mod roles;
mod types;

pub use description::{Column, Features, MissingCode, Role, Selection};
pub(super) use names::{Hint, Matched, describe};
pub(super) use partitions::partitions;
pub(super) use roles::{assign_roles, is_key_name};
pub(super) use types::{Kind, common_type, is_scalar, is_single};
pub(crate) use types::{item, leaf_count, portable};
