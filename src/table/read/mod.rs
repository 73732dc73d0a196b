//! The three ways to read an open table: [`scan`], [`slices`] and [`carried`].

pub(super) mod carried;
mod cursor;
mod exact;
pub(super) mod lane;
mod needs;
pub(super) mod scan;
mod slices;
pub(super) mod staged;
mod texts;
