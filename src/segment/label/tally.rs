//! What is counted of the rows once the thresholds are known.

use serde::{Deserialize, Serialize};

use super::{Assignment, Census, Classifier, Thresholds};
use crate::Result;
use crate::runtime::Stage;
use crate::table::{Block, Table};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tally {
    pub census: Census,
    pub misfits: Misfits,
    /// The same for a model that had not seen the rows, if it was fitted to them.
    pub unseen: Misfits,
}

/// The rows that fit badly.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Misfits {
    /// The outliers nearest to each component.
    pub outliers: Vec<u64>,
    pub loose: u64,
}

impl Tally {
    pub fn new(classifier: &Classifier) -> Self {
        let misfits = Misfits { outliers: vec![0; classifier.components.len()], loose: 0 };
        Self { census: Census::new(classifier), unseen: misfits.clone(), misfits }
    }

    /// Counts the next rows, given their [`Census::bins`].
    pub fn add(&mut self, rows: &[Assignment], bins: &[[u16; 2]], thresholds: &Thresholds) {
        self.census.add(rows, bins);
        for row in rows {
            self.misfits.add(row, thresholds);
            self.unseen.add(&row.unseen(), thresholds);
        }
    }

    /// Assigns and counts every row of `table`. `work` sees each block's assignments in parallel, and `consume` gets
    /// them in order, with its result.
    pub fn scan<R: Send>(
        &mut self,
        classifier: &Classifier,
        thresholds: &Thresholds,
        table: &Table,
        stage: &Stage,
        work: impl Fn(&[Assignment]) -> R + Sync,
        mut consume: impl FnMut(&[Assignment], R) -> Result<()> + Send,
    ) -> Result<()> {
        let work = |_: &Block, rows: Vec<Assignment>| (Census::bins(&rows), work(&rows), rows);
        classifier.labeller().scan(table, None, stage, work, |(bins, result, rows)| {
            self.add(&rows, &bins, thresholds);
            consume(&rows, result)
        })
    }

    /// Adds the counts of other rows.
    pub fn merge(&mut self, other: Self) {
        self.census.merge(&other.census);
        self.misfits.merge(&other.misfits);
        self.unseen.merge(&other.unseen);
    }
}

impl Misfits {
    pub fn outlier_count(&self) -> usize {
        self.outliers.iter().sum::<u64>() as usize
    }

    fn add(&mut self, row: &Assignment, thresholds: &Thresholds) {
        if thresholds.is_outlier(row) {
            self.outliers[row.component as usize] += 1;
        }
        self.loose += u64::from(thresholds.is_loose(row));
    }

    fn merge(&mut self, other: &Self) {
        self.outliers.iter_mut().zip(&other.outliers).for_each(|(own, more)| *own += more);
        self.loose += other.loose;
    }
}
