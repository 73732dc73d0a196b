//! Counts over decomposed rows, and whether they have drifted from a model's baseline.

use super::{CorruptionShares, Split};

/// How many of the worst rows, and of the worst features, are kept.
const WORST_COUNT: usize = 10;

/// What the blocks so far add up to.
#[derive(Debug, Clone, Default)]
pub struct Totals {
    pub rows: usize,
    pub missing: u64,
    pub unexplained: usize,
    /// Rows with too little observed to fit.
    pub unfitted: usize,
    /// Corrupted cells in each feature.
    pub by_feature: Vec<u64>,
    /// The rows of highest score, each with that score, highest first.
    pub worst: Vec<(usize, f32)>,
}

impl Totals {
    pub fn new(features: usize) -> Self {
        Self { by_feature: vec![0; features], ..Self::default() }
    }

    /// Adds the next block.
    pub fn add<T>(&mut self, split: &Split<T>) {
        let first_row = self.rows;
        self.rows += split.scores.len();
        self.unexplained += split.unexplained.len();
        self.missing += split.missing.iter().map(|&count| count as u64).sum::<u64>();
        split.sparse.feature.iter().for_each(|&j| self.by_feature[j as usize] += 1);
        for (row, &score) in (first_row..).zip(&split.scores) {
            if score.is_nan() {
                self.unfitted += 1;
                continue;
            }
            if self.worst.get(WORST_COUNT - 1).is_none_or(|&(_, least)| score > least) {
                self.worst.insert(self.worst.partition_point(|&(_, other)| other >= score), (row, score));
                self.worst.truncate(WORST_COUNT);
            }
        }
    }

    pub fn corrupted(&self) -> u64 {
        self.by_feature.iter().sum()
    }

    /// The features with the most corrupted cells, most first.
    pub fn worst_features(&self) -> Vec<usize> {
        let mut features: Vec<usize> =
            (0..self.by_feature.len()).filter(|&j| self.by_feature[j] > 0).collect();
        features.sort_by_key(|&j| std::cmp::Reverse(self.by_feature[j]));
        features.truncate(WORST_COUNT);
        features
    }

    pub fn shares(&self) -> CorruptionShares {
        let cells = self.rows as f64 * self.by_feature.len() as f64;
        CorruptionShares {
            corrupted_cells: self.corrupted() as f64 / (cells - self.missing as f64).max(1.0),
            missing_cells: self.missing as f64 / cells,
            unexplained_rows: self.unexplained as f64 / self.rows as f64,
        }
    }

    /// What has grown far beyond `baseline`, in words, if anything has.
    pub fn drift(&self, baseline: CorruptionShares) -> Option<String> {
        /// A share has drifted when it exceeds twice the baseline by this much, and by more than
        /// three rows could give.
        const DRIFT_MARGIN: f64 = 0.02;
        let now = self.shares();
        let margin = DRIFT_MARGIN.max(3.0 / self.rows as f64);
        let shares = [
            ("rows do not fit", now.unexplained_rows, baseline.unexplained_rows),
            ("cells are corrupted", now.corrupted_cells, baseline.corrupted_cells),
            ("cells are missing", now.missing_cells, baseline.missing_cells),
        ];
        let (what, now, then) = shares.into_iter().find(|(_, now, then)| *now > 2.0 * then + margin)?;
        Some(format!(
            "{:.1}% of {what}, against {:.1}% when the model was fitted; check the input, or fit a new model",
            100.0 * now,
            100.0 * then
        ))
    }
}
