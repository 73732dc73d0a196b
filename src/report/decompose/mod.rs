//! What the report shows of a decomposition.

pub mod figures;
mod page;
