pub mod decomposition;
pub mod labels;
