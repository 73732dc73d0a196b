//! The stages that the benchmarks time alone. All of this may change in any release.

pub use crate::cut::{PieceCount, cut};
pub use crate::decompose::Cleaner;
pub use crate::decompose::pursuit::informative;
pub use crate::math::random::Random;
pub use crate::neighbors::{Affinity, EdgeWeight, Points, ROUNDING_RADIUS, connect};
pub use crate::output::ParquetFile;
use crate::runtime::{Runtime, Stage};
pub use crate::sketch::{Embedding, SketchProbe, Spectrum};
pub use crate::store::disk::Sink;
pub use crate::table::bench::*;

pub fn stage(runtime: &Runtime) -> Stage<'_> {
    runtime.uncounted_stage("bench")
}
