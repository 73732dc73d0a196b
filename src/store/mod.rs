//! Files that subseg writes and reads back: spill files, checkpoints and the envelope of a model.

pub(crate) mod disk;
pub(crate) mod framed;
pub(crate) mod map;
mod partitions;
mod scratch;
mod spill;

pub use framed::Unreadable;
pub(crate) use partitions::{Extent, Grouped, Partitioner, Partitions};
pub(crate) use scratch::Checkpoint;
pub use scratch::Scratch;
pub(crate) use spill::{Sealed, SpillReader, SpillWriter};
