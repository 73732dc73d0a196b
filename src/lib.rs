//! Clustering and robust PCA for tables larger than memory.
//!
//! [`segment()`] groups rows into a tree of clusters. [`decompose()`] finds a table's wrong cells,
//! fills its gaps and splits off its low-rank part. [`apply()`] runs new rows through the model of either.
//! Each takes a [`Job`], which says what to read and where to write, and a [`Runtime`], which says how much
//! memory and how many threads to use. They do just what the commands of those names do.
//!
//! ```
//! use subseg::generate::{Generator, Recipe, Subspaces};
//! use subseg::summary::Findings;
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
//!
//! let Findings::Segment(found) = summary.findings else { unreachable!() };
//! assert!(found.cluster_details.iter().all(|cluster| cluster.dimension == 4));
//! # Ok::<(), subseg::Error>(())
//! ```
//!
//! # Tables in memory
//!
//! [`table::Table::from_batches`] and [`table::Table::from_matrix`] wrap data that is already loaded.
//! [`segment::fit()`] and [`DecomposeModel::fit`] then return models, and write no result folder.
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
//! ```
//! use subseg::math::Matrix;
//! use subseg::{DecomposeModel, DecomposeOptions, Runtime, table::Table};
//!
//! // Every row is a multiple of one, but for a spike in row 7.
//! let mut rows = Matrix::from_fn(500, 30, |i, j| (i as f32).sin() * (1.0 + j as f32 / 30.0));
//! rows[(7, 3)] += 5.0;
//! let table = Table::from_matrix(rows);
//! let runtime = Runtime::default();
//! let (model, _) = DecomposeModel::fit(&table, &DecomposeOptions::default(), &runtime)?;
//! assert_eq!(model.rank(), 1);
//!
//! // An Arrow batch with the columns of `scores.parquet`.
//! let scores = model.transform(&table, &runtime)?;
//! # use arrow::{array::AsArray, datatypes::Int32Type};
//! assert_eq!(scores["corrupted"].as_primitive::<Int32Type>().values()[6..9], [0, 1, 0]);
//! # Ok::<(), subseg::Error>(())
//! ```
//!
//! [`DecomposeModel::clean`] gives the rows with their gaps filled and their wrong cells repaired.
//! [`Model::open`] opens the model of a result folder. [`distributed`] fits a table whose partitions are on
//! other machines.
//!
//! # Memory, progress and errors
//!
//! The budget covers what this crate allocates and maps, not the rest of the calling program. One that
//! is too small is refused with [`Error::Memory`], which names one that would do. That comes before any
//! long stage, unless the model turns out larger than [`Needs::least_memory`] is planned for. Under a tight
//! budget, a [`Runtime`] has glibc's `malloc` return freed memory sooner while it lives. Neither the budget
//! nor the threads change a result. The library prints nothing: an [`Observer`] hears of stages and warnings,
//! and can stop a run.
//!
//! # Cargo features
//!
//! `cli`, which is on by default, builds the command line. A program that only calls the library can leave
//! it out with `default-features = false`.

#![cfg_attr(not(feature = "bench"), warn(missing_docs))]
#![deny(unsafe_code)]

#[cfg(feature = "bench")]
#[doc(hidden)]
pub mod bench;
#[cfg(feature = "cli")]
pub mod cli;
mod commands;
mod cut;
mod decompose;
mod error;
mod graph;
pub mod math;
mod neighbors;
mod output;
mod report;
mod runtime;
pub mod segment;
mod sketch;
pub mod store;
mod subspace;
pub mod table;

pub use commands::apply::apply;
pub use commands::decompose::{decompose, sample};
pub use commands::inspect::{CommandNeeds, Inspection, Needs, inspect};
pub use commands::job::Job;
pub use commands::model::Model;
pub use commands::score::score;
pub use commands::segment::segment;
pub use commands::{distributed, generate};
pub use decompose::{DecomposeModel, DecomposeOptions, Order, Parts, Provenance, Sampling};
pub use error::{Error, InputError, Result};
pub use math::matching::Agreement;
pub use output::summary::{self, Summary};
pub use runtime::{Event, Observer, Runtime, Warning};
pub use segment::{Method, SegmentModel, SegmentOptions};
