//! Subspace clustering and robust PCA for tables larger than memory.

#![warn(missing_docs)]
#![deny(unsafe_code)]

mod error;
pub mod math;
pub mod runtime;
pub mod store;
pub mod table;

pub use error::{Error, InputError, Result};
pub use runtime::{Event, Observer, Runtime, Warning};
