//! The binary, driven as a user would drive it.

mod clean;
mod clusters;
mod days;
mod decompose;
mod describe;
mod harness;
mod inputs;
mod nightly;
mod publishing;
mod random;
mod report;
mod segment;
