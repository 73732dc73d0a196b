//! The binary, driven as a user would drive it.

mod clean;
mod clusters;
mod decompose;
mod harness;
mod inputs;
mod nightly;
mod random;
mod report;
mod segment;
