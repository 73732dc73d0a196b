pub mod figures;
pub mod page;
