//! What the report shows of a segmentation.

mod baseline;
pub mod figures;
mod map;
mod page;
mod pictures;
mod sample;
mod tree;
