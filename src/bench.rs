//! The stages that the benchmarks time alone. All of this may change in any release.

pub use crate::cut::{PieceCount, cut};
pub use crate::decompose::pursuit::informative;
pub use crate::decompose::{Cleaner, Parts};
pub use crate::math::random::Random;
pub use crate::neighbors::{Affinity, EdgeWeight, Points, connect};
pub use crate::sketch::{Embedding, SketchProbe, Spectrum};

use crate::math::Matrix;
use crate::runtime::Stage;
use crate::table::{Table, View};
use crate::{DecomposeModel, Result, Runtime};

pub fn stage(runtime: &Runtime) -> Stage<'_> {
    runtime.uncounted_stage("bench")
}

/// The first `count` rows of `table`.
pub fn rows(table: &Table, count: usize, runtime: &Runtime) -> Result<Matrix> {
    table.read(&stage(runtime), &Vec::from_iter(0..count), View::default())
}

/// For rows in the input's units.
pub fn cleaner(model: &DecomposeModel) -> Cleaner<'_> {
    Cleaner::new(model, View::default())
}
