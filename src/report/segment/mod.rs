//! What the report shows of a segmentation.

pub mod figures;
mod map;
mod page;
mod sample;
