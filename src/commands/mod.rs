//! A file a command: each opens a table, fits or applies a model, writes its files and publishes them.
//!
//! [`job`] is what they all do around that work. [`files`] and [`findings`] turn a fit into Parquet and
//! into the summary. [`distributed`] drives the same fits over partitions on other machines.

pub mod apply;
pub mod decompose;
pub mod distributed;
mod files;
mod findings;
pub mod generate;
pub mod inspect;
pub mod job;
pub mod model;
mod plans;
pub mod score;
pub mod segment;
