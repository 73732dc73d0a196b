//! What a column tells by itself, before any model: which of its values stand for no reading, which it
//! rests at, and when it is frozen.

mod codes;
mod frozen;
mod histogram;

pub use codes::find_codes;
pub use frozen::{FrozenCells, MAX_FROZEN_ROWS, Repeats};
pub use histogram::Histogram;
