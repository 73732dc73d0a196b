//! Fitting a model to a table whose partitions are on other machines.
//!
//! The driver calls [`segment`] or [`decompose`] with its [`Executors`]. Each pass over the table is a
//! [`Task`], which runs on the Arrow batches of every partition and gives a [`Partial`]. Those merge, in
//! any order, into one whose size does not grow with the rows. Labelling is then a map over batches,
//! with [`SegmentModel::label`] or [`DecomposeModel::transform`].
//!
//! Every choice of rows is keyed by their content. So partitioning changes only the order in which the
//! sketch is summed.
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

pub(crate) mod decompose;
pub(crate) mod draw;
pub(crate) mod segment;

#[cfg(test)]
mod tests;

use arrow::array::RecordBatch;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use super::distributed::decompose::decompose;
pub use super::distributed::segment::segment;
use super::distributed::segment::{Counts, Plan};
use crate::sketch::Sketch;
use crate::store::framed::Format;
use crate::table::{Features, Selection, Table};
use crate::{DecomposeModel, Error, InputError, Result, Runtime, SegmentModel};
pub(crate) use draw::Draw;

/// Runs a task on every partition, and returns the merge of what they found.
pub type Executors<'a> = dyn FnMut(&Task) -> Result<Partial> + 'a;

/// One pass over the table.
#[derive(Debug, Serialize, Deserialize)]
pub struct Task {
    pub(crate) features: Features,
    /// With no rows yet.
    pub(crate) draw: Draw,
    pub(crate) work: Work,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Work {
    /// Draws among all rows.
    Draw,
    /// Sketches all rows, and draws among them.
    Sketch(Plan),
    /// Counts each part's residuals, and keeps the worst fitted rows.
    Count(SegmentModel),
    /// Draws among the rows that the model does not explain.
    Unexplained(DecomposeModel),
}

/// What a task found in some of the rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Partial {
    pub(crate) draw: Draw,
    pub(crate) sketch: Option<Sketch>,
    pub(crate) counts: Option<Counts>,
}

impl Task {
    const FORMAT: Format = Format { kind: *b"TASK", version: 1 };

    /// Runs on the batches of one partition, of which it holds one at a time.
    pub fn run(
        &self,
        batches: impl IntoIterator<Item = Result<RecordBatch>>,
        runtime: &Runtime,
    ) -> Result<Partial> {
        let mut partial = Partial { draw: self.draw.clone(), sketch: None, counts: None };
        for batch in batches {
            let batch = batch?;
            if batch.num_rows() > 0 {
                // A runtime keeps a record of each stage, which would grow with the batches.
                self.add(batch, &mut partial, &runtime.muted()).map_err(without_row)?;
            }
        }
        Ok(partial)
    }

    fn add(&self, batch: RecordBatch, partial: &mut Partial, runtime: &Runtime) -> Result<()> {
        let table = Table::from_batches(vec![batch], &Selection::default(), Some(&self.features), runtime)?;
        let stage = runtime.stage("task", table.rows(), "rows");
        let all = || Vec::from_iter(0..table.rows());
        let offered = match &self.work {
            Work::Draw => all(),
            Work::Sketch(plan) => {
                plan.sketch(&table, &stage, partial.sketch.get_or_insert_with(|| plan.probe.empty()), None)?;
                all()
            }
            Work::Count(model) => {
                return partial.counts.get_or_insert_with(|| Counts::new(model)).add(model, &table, &stage);
            }
            Work::Unexplained(model) => model.unexplained(&table, &stage)?,
        };
        partial.draw.offer(&table, &offered, &stage)
    }

    /// The form in which it travels. Both ends must run the same release.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(Self::FORMAT, self)
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(Self::FORMAT, bytes)
    }
}

impl Partial {
    const FORMAT: Format = Format { kind: *b"PART", version: 1 };

    /// What the same task finds in the rows of both.
    pub fn merge(mut self, other: Self) -> Self {
        self.draw.merge(other.draw);
        Self {
            draw: self.draw,
            sketch: merged(self.sketch, other.sketch, |sketch, more| sketch.merge(&more)),
            counts: merged(self.counts, other.counts, Counts::merge),
        }
    }

    /// The form in which it travels. Both ends must run the same release.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(Self::FORMAT, self)
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(Self::FORMAT, bytes)
    }
}

/// The error for a pass that met no rows.
pub(crate) fn no_rows() -> Error {
    InputError::new("the table has no rows", "check the job that wrote it").into()
}

/// A row's place in a batch would be taken for its place in the table.
fn without_row(mut error: Error) -> Error {
    if let Error::Input(input) = &mut error {
        input.row = None;
    }
    error
}

fn merged<T>(one: Option<T>, other: Option<T>, merge: impl FnOnce(&mut T, T)) -> Option<T> {
    match (one, other) {
        (Some(mut one), Some(other)) => {
            merge(&mut one, other);
            Some(one)
        }
        (one, other) => one.or(other),
    }
}

const RELEASE: &str = env!("CARGO_PKG_VERSION");

fn encode(format: Format, value: &impl Serialize) -> Vec<u8> {
    format.encode(&(RELEASE, value))
}

fn decode<T: DeserializeOwned>(format: Format, bytes: &[u8]) -> Result<T> {
    match format.decode::<(String, T)>(bytes) {
        Ok((release, value)) if release == RELEASE => Ok(value),
        _ => {
            let cause = format!("a message between the driver and an executor is not from subseg {RELEASE}");
            Err(InputError::new(cause, "install the same release on every machine").into())
        }
    }
}
