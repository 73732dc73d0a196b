//! The binary, driven as a user would drive it.

mod harness;
mod nightly;
mod segment;
