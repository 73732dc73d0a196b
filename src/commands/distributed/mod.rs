//! Fitting a model to a table whose partitions are on other machines.
//!
//! The driver calls [`segment()`] or [`decompose()`] with its [`Executors`]. Each pass over the table is a
//! [`Task`], which runs on the Arrow batches of every partition and gives a [`Partial`]. Those merge, in
//! any order, into one whose size does not grow with the rows. Labelling is then a map over batches,
//! with [`SegmentModel::label`](crate::SegmentModel::label) or
//! [`DecomposeModel::transform`](crate::DecomposeModel::transform).
//!
//! Every choice of rows is keyed by their content. Executors sum only whole numbers, so the model is
//! the same, byte for byte, however the rows are ordered and partitioned.
//!
//! ```
//! use subseg::distributed::{self, Task};
//! use subseg::generate::{Generator, Recipe, Subspaces};
//! use subseg::{Runtime, SegmentOptions, store::Scratch, table::Features};
//!
//! let recipe = Recipe::Subspaces(Subspaces { clusters: 3, dimension: 2, noise: 0.01 });
//! let generator = Generator::new(recipe, 20, 0)?;
//! let runtime = Runtime::default();
//! let mut executors = |task: &Task| {
//!     let partition = |index| task.run([Ok(generator.block(index, 500))], &runtime);
//!     Ok(partition(0)?.merge(partition(1)?))
//! };
//! let features = Features::Vector { name: "x".into(), length: 20 };
//! let scratch = Scratch::temporary(None)?;
//! let options = SegmentOptions::default();
//! let model = distributed::segment(&features, &options, None, &mut executors, &scratch, &runtime)?;
//! assert_eq!(model.clusters(), [0, 1, 2]);
//! # Ok::<(), subseg::Error>(())
//! ```

mod decompose;
mod sample;
mod segment;
mod task;
#[cfg(test)]
mod tests;

pub use decompose::decompose;
pub use segment::{compare, segment};
pub use task::{Executors, Partial, Task};
