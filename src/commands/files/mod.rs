//! The Parquet files of a result.

pub mod decomposition;
pub mod labels;
pub mod sample;
