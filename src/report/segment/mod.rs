pub mod figures;
pub mod map;
pub mod page;
