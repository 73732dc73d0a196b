//! Giving rows to subspaces, and what is counted while that is done.

mod census;
mod classifier;
mod drift;
mod histogram;
mod repeats;
mod tally;
mod thresholds;
mod tree;
mod worst;

pub use census::Census;
pub use classifier::{Assignment, Classifier, Labeller};
pub use drift::{ClusterShares, Drift, has_risen};
pub use histogram::Histogram;
use serde::{Deserialize, Serialize};
pub use tally::{Misfits, Tally};
pub use thresholds::{ForeignLimits, Thresholds};
pub use tree::{MAX_LEVELS, Tree};
pub use worst::{MAX_WORST_ROWS, WorstRows};

use crate::Result;
use crate::runtime::Stage;
use crate::store::SpillReader;
use crate::table::{Block, Table};

/// How well a classifier fits the rows that it is made from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Counts {
    /// Of those rows, had it not seen them.
    pub census: Census,
    pub worst: WorstRows,
}

impl Counts {
    pub fn new(classifier: &Classifier) -> Self {
        Self { census: Census::new(classifier), worst: WorstRows::default() }
    }

    /// Assigns and counts every row of `table`. `consume` gets the assignments in order.
    pub fn add(
        &mut self,
        labeller: &Labeller,
        table: &Table,
        given: Option<&SpillReader>,
        stage: &Stage,
        mut consume: impl FnMut(&[Assignment]) -> Result<()> + Send,
    ) -> Result<()> {
        let pick = self.worst.picker();
        let work = |block: &Block, rows: Vec<Assignment>| {
            let unseen: Vec<Assignment> = rows.iter().map(Assignment::unseen).collect();
            (Census::bins(&unseen), unseen, pick(block.values, &rows), rows)
        };
        labeller.scan(table, given, stage, work, |(bins, unseen, picked, rows)| {
            self.census.add(&unseen, &bins);
            self.worst.add(picked);
            consume(&rows)
        })
    }

    /// Adds the counts of other rows.
    pub fn merge(&mut self, other: Self) {
        self.census.merge(&other.census);
        self.worst.merge(other.worst);
    }
}
