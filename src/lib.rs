//! Subspace clustering and robust PCA for tables larger than memory.
//!
//! [`segment()`] gives each row the subspace that it lies in. [`decompose()`] splits a table into a
//! low-rank part and sparse corruptions. [`apply()`] runs new rows through the model of either. Each takes
//! a [`Job`], which says what to read and where to write, and a [`Runtime`], which says how much memory
//! and how many threads to use. They do just what the commands of those names do.
//!
//! ```
//! use subseg::generate::{Generator, Recipe, Subspaces};
//! use subseg::{Job, Runtime, SegmentOptions};
//!
//! # let temporary = tempfile::tempdir().unwrap();
//! # let folder = temporary.path();
//! let runtime = Runtime::new(Some(256 << 20), None);
//! let recipe = Recipe::Subspaces(Subspaces { clusters: 3, dimension: 4, noise: 0.01 });
//! Generator::new(recipe, 40, 0)?.write(3000, &folder.join("table.parquet"), &runtime)?;
//!
//! let job = Job::new(folder.join("table.parquet"), folder.join("result"));
//! let summary = subseg::segment(&job, &SegmentOptions::default(), &runtime)?;
//! assert_eq!(summary.count("clusters"), Some(3));
//! assert!(subseg::score(&job.output, "label")?.accuracy > 0.99);
//! # Ok::<(), subseg::Error>(())
//! ```
//!
//! # Tables in memory
//!
//! [`table::Table::from_batches`] and [`table::Table::from_matrix`] wrap data that is already loaded.
//! [`segment::fit`] and [`DecomposeModel::fit`] then return models, and write no result folder.
//!
//! ```
//! use subseg::math::Matrix;
//! use subseg::{Runtime, SegmentOptions, store::Scratch, table::Table};
//!
//! // Even rows lie in the plane of the first two features, and odd rows in that of the last two.
//! let rows = Matrix::from_fn(200, 4, |i, j| if i % 2 == j / 2 { ((i + 1) as f32 * (j + 1) as f32).sin() } else { 0.0 });
//! let table = Table::from_matrix(rows);
//! let runtime = Runtime::default();
//! let scratch = Scratch::temporary(None)?;
//! let options = SegmentOptions { clusters: Some(2), ..SegmentOptions::default() };
//! let model = subseg::segment::fit(&table, &options, None, &scratch, &runtime)?.model;
//!
//! let clusters = model.label(&table, &runtime)?.cluster;
//! assert!(clusters[0] != clusters[1] && clusters[..198] == clusters[2..]);
//! # Ok::<(), subseg::Error>(())
//! ```
//!
//! # Memory, progress and errors
//!
//! The budget covers what this crate allocates and maps, not the rest of the calling program. One that
//! is too small is refused with [`Error::Memory`], which names one that would do. Neither the budget nor
//! the threads change a result. The library prints nothing: an [`Observer`] hears of stages and warnings,
//! and can stop a run.

#![warn(missing_docs)]
#![deny(unsafe_code)]

pub mod cli;
mod commands;
pub mod cut;
pub mod decompose;
mod report;

mod error;

pub mod graph;

pub mod math;
pub mod neighbors;
pub mod output;

pub mod runtime;

pub mod segment;
pub mod sketch;
pub mod store;
pub mod subspace;
pub mod table;

pub use commands::apply::apply;
pub use commands::job::Job;
pub use commands::score::score;
pub use commands::{distributed, generate};
pub use decompose::pursuit::{DecomposeOptions, Sampling};
pub use decompose::{DecomposeModel, decompose, sample};
pub use error::{Error, InputError, Result};
pub use output::Summary;
pub use runtime::{Event, Observer, Runtime, Warning};
pub use segment::{Method, SegmentModel, SegmentOptions, segment};
