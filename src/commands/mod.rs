//! The commands.

pub mod apply;
pub mod distributed;
pub mod files;
pub mod findings;
pub mod generate;
pub mod job;
pub mod score;
