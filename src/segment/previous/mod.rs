//! What a fit takes from an earlier model: its clusters to start from, their shapes, and their numbers.
//!
//! The earlier model labels a sample of today's rows, so the two tables need share none, nor be prepared alike.
//! A model also holds those before it that have a retired cluster. All these *generations* are asked, so a cluster
//! that comes back has its number again.

mod numbering;
mod shapes;
mod start;
mod verdicts;

use std::collections::HashMap;

pub use numbering::{Lineage, Numbering};
pub use shapes::remembered;
pub use start::{Heir, Start};

use super::SegmentModel;
use super::label::{Assignment, Classifier};
use crate::math::Matrix;
use crate::runtime::{Outlook, Stage};
use crate::table::{Features, Table, View};
use crate::{InputError, Result};

/// The most cells that an earlier model labels at once.
const READ_CELLS: usize = 1 << 19;

/// Their bytes, as they are read and as they are matched to its features.
const READ_BYTES: usize = 2 * size_of::<f64>() * READ_CELLS;

/// The share of the rows by which an older generation must be more like today to be the start. One that differs from
/// its successor by less is kept only for the clusters that were retired.
const MIN_CHANGE: f64 = 0.05;

/// An earlier model, and the table that is fitted now.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    pub model: &'a SegmentModel,
    pub table: &'a Table,
    /// The table's features, by the names that the model will know.
    pub features: &'a Features,
    /// The distinct rows that each of its own stands for, if it is a sample.
    pub weight: f64,
}

/// The most that asking an earlier `model` about rows of `table` holds, beside the model.
pub fn bytes(model: &SegmentModel, table: &Table, outlook: Outlook) -> usize {
    let classifier = &model.classifier;
    READ_BYTES
        + table.read_bytes(outlook).max(Classifier::scan_bytes(table, classifier.basis.rows(), outlook))
}

/// Fails unless `previous` has some of these features.
pub fn require_features(previous: &SegmentModel, features: &Features) -> Result<()> {
    if places(&previous.features, features).iter().any(Option::is_some) {
        return Ok(());
    }
    let cause = format!(
        "none of the {} features of --previous are among this table's {}",
        previous.features.len(),
        features.len()
    );
    Err(InputError::new(cause, "name a result of the same kind of table, or leave --previous out").into())
}

/// For each of the `old` features, its place among the `new`, if it is there.
fn places(old: &Features, new: &Features) -> Vec<Option<usize>> {
    match (old, new) {
        (Features::Named(old), Features::Named(new)) => {
            let places: HashMap<&String, usize> = new.iter().zip(0..).collect();
            old.iter().map(|name| places.get(name).copied()).collect()
        }
        _ => (0..old.len()).map(|place| (old.len() == new.len()).then_some(place)).collect(),
    }
}

impl<'a> Previous<'a> {
    /// Newest first.
    fn generations(self) -> impl Iterator<Item = &'a SegmentModel> {
        std::iter::once(self.model).chain(&self.model.earlier)
    }

    /// Where one of the generations puts these `rows` of the table, which rise.
    fn assign(self, generation: &SegmentModel, rows: &[usize], stage: &Stage) -> Result<Vec<Assignment>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let columns = places(&generation.features, self.features);
        let labeller = generation.classifier.labeller();
        let _memory = stage.runtime().reserve(READ_BYTES, "comparing with the earlier result")?;
        let muted = stage.runtime().muted();
        let mut assignments = Vec::with_capacity(rows.len());
        for some in rows.chunks(READ_CELLS.div_ceil(columns.len().max(self.features.len()))) {
            let cells = self.table.read::<f64>(stage, some, View::default())?;
            let cell = |i, j: usize| columns[j].map_or(f64::NAN, |j| cells[(i, j)]);
            let matched = Table::from_matrix(Matrix::from_fn(some.len(), columns.len(), cell));
            assignments.extend(labeller.assignments(&matched, &muted.uncounted_stage("label"))?);
        }
        Ok(assignments)
    }
}
