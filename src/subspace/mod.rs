//! Subspaces fitted to bounded samples of rows: one at a time, as a mixture, and merged in pairs.
//!
//! Rows here are coordinates along the table's leading singular vectors, and only their directions
//! count. So a subspace is modelled as an angular Gaussian (Tyler, 1987) with a few large variances
//! and one small one for the rest, as in probabilistic PCA. Nothing here reads the table.

mod choice;
mod component;
mod growth;
mod merge;
mod mixture;
mod scatter;
mod scorer;
mod shortlist;
mod spans;
mod split;

pub use choice::ComponentFit;
pub use component::{Component, PastRows};
pub use growth::{MIN_SUBSPACE_ROWS, grow, growth_bytes};
pub use merge::{MergeOrder, MergePath};
pub use mixture::{MAX_DIMENSION, Mixture};
pub use scatter::Scatter;
pub use scorer::{Scorer, ScorerBuffers};
pub use shortlist::SHORTLIST_LENGTH;

use crate::math::Matrix;

/// Rows drawn from the pieces of a cut.
#[derive(Debug, Clone)]
pub struct WeightedSample {
    /// Their directions, of unit length.
    pub rows: Matrix,
    /// How many of the table's rows each stands for.
    pub weights: Vec<f32>,
    /// The piece that each came from.
    pub pieces: Vec<u32>,
}

/// Each member's group, numbered from 0, given the root member of its group.
fn numbered(roots: &[usize]) -> Vec<u32> {
    let distinct: Vec<usize> = (0..roots.len()).filter(|&member| roots[member] == member).collect();
    roots.iter().map(|root| distinct.partition_point(|other| other < root) as u32).collect()
}

#[cfg(test)]
mod tests;
