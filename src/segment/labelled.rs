//! A table whose every row has been given to a model's clusters, and bounded samples of them.

use std::collections::BTreeMap;

use super::label::{Assignment, Census, Classifier, Tally, Thresholds};
use crate::math::hash;
use crate::store::SpillReader;
use crate::{Result, Runtime};

#[derive(Debug)]
pub struct Labelled {
    /// An [`Assignment`] for each row. The file stays open, so it outlives its folder.
    pub assignments: SpillReader,
    pub tally: Tally,
}

/// A row of a sample.
#[derive(Debug, Clone, Copy)]
pub struct Sampled {
    pub row: usize,
    pub group: usize,
    pub assignment: Assignment,
}

impl Labelled {
    /// Counts the `assignments` that `classifier` made.
    pub fn new(
        assignments: SpillReader,
        classifier: &Classifier,
        thresholds: &Thresholds,
        runtime: &Runtime,
    ) -> Result<Self> {
        let mut tally = Tally::new(classifier);
        assignments.for_each_block(|rows: &[Assignment]| {
            tally.add(rows, &Census::bins(rows), thresholds);
            runtime.check()
        })?;
        Ok(Self { assignments, tally })
    }

    /// A uniform sample of each group, of up to its quota, by rising row. A row that is not `preferred` is taken
    /// only where there are too few others.
    pub fn sample(
        &self,
        quotas: &[usize],
        group_of: impl Fn(&Assignment) -> Option<usize>,
        preferred: impl Fn(usize) -> bool,
        runtime: &Runtime,
    ) -> Result<Vec<Sampled>> {
        // For each group, the rows of smallest key so far, and the key that a row must be under to join them.
        let mut kept = vec![BTreeMap::new(); quotas.len()];
        let mut bounds = vec![u64::MAX; quotas.len()];
        let mut numbers = 0..;
        self.assignments.for_each_block(|block: &[Assignment]| {
            for (&assignment, row) in block.iter().zip(&mut numbers) {
                let Some(group) = group_of(&assignment) else { continue };
                let key = u64::from(!preferred(row)) << 63 | hash(1, row as u64) >> 1;
                if key < bounds[group] {
                    kept[group].insert(key, Sampled { row, group, assignment });
                    if kept[group].len() > quotas[group] {
                        bounds[group] = kept[group].pop_last().map_or(key, |(largest, _)| largest);
                    }
                }
            }
            runtime.check()
        })?;
        let mut sample: Vec<Sampled> = kept.into_iter().flat_map(BTreeMap::into_values).collect();
        sample.sort_by_key(|sampled| sampled.row);
        Ok(sample)
    }
}
