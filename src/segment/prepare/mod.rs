//! From a table to points: how its rows are scaled and filled, their spectrum, and the embedding.

mod completion;
mod embed;
pub mod pilot;
mod rows;
pub mod survey;
mod units;

pub use completion::Completion;
pub use embed::embed;
pub use pilot::GraphSettings;
pub use rows::{Preparation, Preparer, RowLength};
pub use survey::{SketchPlan, Survey};
