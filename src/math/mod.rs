//! Dense linear algebra, SIMD kernels, keyed randomness and label matching.

pub mod dense;
mod kmeans;
pub mod matching;
mod matrix;
mod packed;
mod random;
pub mod stats;
pub mod vector;

pub use kmeans::kmeans;
pub use matrix::{Matrix, Real};
pub use packed::Packed;
pub use random::{Random, Subsample, hash};
