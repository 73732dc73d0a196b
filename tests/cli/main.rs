//! The binary, driven as a user would drive it.

mod harness;
mod inputs;
mod nightly;
mod report;
mod segment;
