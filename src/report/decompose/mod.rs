//! What the report shows of a decomposition.

pub mod figures;
mod lists;
mod page;
