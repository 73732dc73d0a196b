//! What passes between the driver and its executors.

use arrow::array::RecordBatch;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::sample::RowSample;
use crate::decompose::LowRank;
use crate::segment::label::{Assignment, Classifier, Counts, Tally, Thresholds};
use crate::store::framed::Format;
use crate::table::{Features, Selection, Table};
use crate::{Error, InputError, Result, Runtime};

/// Runs a task on every partition, and returns the merge of what they found.
pub type Executors<'a> = dyn FnMut(&Task) -> Result<Partial> + 'a;

/// One pass over the table.
#[derive(Debug, Serialize, Deserialize)]
pub struct Task {
    pub(super) features: Features,
    /// With no rows yet.
    pub(super) sample: RowSample,
    pub(super) work: Work,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Work {
    /// Samples all rows.
    Sample,
    /// Samples the rows of these clusters.
    Members(Classifier, Vec<i32>),
    /// Counts each component's residuals, and keeps the worst fitted rows.
    Count(Classifier),
    /// Counts the rows that fit badly.
    Tally(Classifier, Thresholds),
    /// Samples the rows that the subspace does not explain.
    Unexplained(LowRank),
}

/// What a task found in some of the rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Partial {
    pub(super) sample: RowSample,
    pub(super) tally: Option<Tally>,
    pub(super) counts: Option<Counts>,
}

impl Task {
    const FORMAT: Format = Format { kind: *b"TASK", version: 1 };

    /// Runs on the batches of one partition, of which it holds one at a time.
    pub fn run(
        &self,
        batches: impl IntoIterator<Item = Result<RecordBatch>>,
        runtime: &Runtime,
    ) -> Result<Partial> {
        let mut partial = Partial { sample: self.sample.clone(), tally: None, counts: None };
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
        let offered = match &self.work {
            Work::Sample => (0..table.rows()).collect(),
            Work::Members(classifier, clusters) => {
                let assignments = classifier.labeller().assignments(&table, &stage)?;
                let is_member =
                    |row: &Assignment| classifier.cluster_of(row).is_some_and(|own| clusters.contains(&own));
                (0..table.rows()).filter(|&row| is_member(&assignments[row])).collect()
            }
            Work::Tally(classifier, thresholds) => {
                let tally = partial.tally.get_or_insert_with(|| Tally::new(classifier));
                tally.scan(classifier, thresholds, &table, &stage, |_| (), |_, ()| Ok(()))?;
                tally.census.forget_typical_rows();
                return Ok(());
            }
            Work::Count(classifier) => {
                let counts = partial.counts.get_or_insert_with(|| Counts::new(classifier));
                return counts.add(&classifier.labeller(), &table, None, &stage, |_| Ok(()));
            }
            Work::Unexplained(low_rank) => low_rank.unexplained_rows(&table, &stage)?,
        };
        partial.sample.offer(&table, &offered, &stage)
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
    pub(super) const FORMAT: Format = Format { kind: *b"PART", version: 1 };

    /// What the same task finds in the rows of both.
    pub fn merge(mut self, other: Self) -> Self {
        self.sample.merge(other.sample);
        Self {
            sample: self.sample,
            tally: merged(self.tally, other.tally, Tally::merge),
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
