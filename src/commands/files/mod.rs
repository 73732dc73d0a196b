//! The Parquet files of a result.

mod clean;
pub mod clusters;
pub mod decomposition;
pub mod labels;
pub mod sample;
