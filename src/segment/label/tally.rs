//! What is counted of the rows once the thresholds are known.

use serde::{Deserialize, Serialize};

use super::{Assignment, Census, Classifier, Labeller, Thresholds};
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

    /// Assigns and counts every row of `table`. `consume` gets the assignments in order.
    pub fn scan(
        &mut self,
        labeller: &Labeller,
        thresholds: &Thresholds,
        table: &Table,
        stage: &Stage,
        mut consume: impl FnMut(&[Assignment]) + Send,
    ) -> Result<()> {
        let with_bins = |_: &Block, rows: Vec<Assignment>| (Census::bins(&rows), rows);
        labeller.scan(table, None, stage, with_bins, |(bins, rows)| {
            self.add(&rows, &bins, thresholds);
            consume(&rows);
            Ok(())
        })
    }

    /// Adds the counts of other rows.
    pub fn merge(&mut self, other: Self) {
        self.census.merge(&other.census);
        self.misfits.merge(&other.misfits);
        self.unseen.merge(&other.unseen);
    }

    pub fn outliers(&self) -> usize {
        self.misfits.outliers.iter().sum::<u64>() as usize
    }
}

impl Misfits {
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
