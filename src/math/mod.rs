//! Matrices, and the numerical routines that the stages share.

pub(crate) mod dense;
mod kmeans;
pub(crate) mod matching;
mod matrix;
mod nearest;
mod packed;
pub(crate) mod random;
pub(crate) mod stats;
pub(crate) mod vector;

pub(crate) use kmeans::kmeans;
pub use matrix::{Matrix, Real};
pub(crate) use nearest::{MAX_NEAREST, Nearest};
pub(crate) use packed::Packed;
pub(crate) use random::{Random, Subsample, hash};
