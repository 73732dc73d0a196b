//! Files that subseg writes and reads back: mapping, framed files, spill files and checkpoints.

pub mod disk;
pub mod framed;
pub mod map;
mod partitions;
mod scratch;
mod spill;

pub use partitions::{Extent, Grouped, Partitioner, Partitions};
pub use scratch::{Checkpoint, Scratch};
pub use spill::{Sealed, SpillReader, SpillWriter};
