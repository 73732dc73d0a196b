//! From a table to points: how its rows are scaled and filled, and how they are embedded and joined.

mod completion;
mod embed;
mod rows;
pub mod settings;
mod units;

pub use completion::Completion;
pub use embed::{embed, embed_bytes};
pub use rows::{Geometry, Preparation, Preparer, RowLength};
use serde::{Deserialize, Serialize};
pub use settings::{GraphSettings, SampleTraits};
pub use units::Units;

use crate::sketch::Spectrum;

/// All that is known after the first pass.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Survey {
    pub preparation: Preparation,
    /// With as many vectors as the rank.
    pub spectrum: Spectrum,
    pub settings: GraphSettings,
    /// Of the whole table. Until the graph has found the copies, all rows count.
    pub distinct_rows: usize,
}

impl Survey {
    /// What one holds: its vectors, the loadings that fill gaps, and each feature's units.
    pub fn held_bytes(rank: usize, features: usize) -> usize {
        (2 * size_of::<f32>() * rank + 4 * size_of::<f64>()) * features
    }
}
