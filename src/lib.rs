//! Subspace clustering and robust PCA for tables larger than memory.

#![warn(missing_docs)]
#![deny(unsafe_code)]

mod apply;
pub mod cli;
pub mod cut;
pub mod decompose;
pub mod distributed;
mod error;
pub mod generate;
pub mod graph;
mod job;
pub mod math;
pub mod neighbors;
pub mod output;
pub mod pursuit;
pub mod runtime;
mod score;
pub mod segment;
pub mod sketch;
pub mod store;
pub mod subspace;
pub mod table;

pub use apply::apply;
pub use decompose::{DecomposeModel, decompose, sample};
pub use error::{Error, InputError, Result};
pub use job::Job;
pub use output::Summary;
pub use pursuit::{DecomposeOptions, Sampling};
pub use runtime::{Event, Observer, Runtime, Warning};
pub use score::score;
pub use segment::{Method, SegmentModel, SegmentOptions, segment};
