//! Counts over cleaned rows.

use super::model::FeatureShares;
use super::split::FeatureTally;
use super::{CorruptionShares, DecomposeModel, Split};

/// How many of the worst rows, and of the worst features, are kept.
const WORST_COUNT: usize = 10;

/// What the blocks so far add up to.
#[derive(Debug, Clone, Default)]
pub struct Totals {
    pub rows: usize,
    pub anomalous: usize,
    pub unexplained: usize,
    /// Rows with too little observed to fit.
    pub unfitted: usize,
    pub tally: FeatureTally,
    /// The rows of highest score, each with that score, highest first.
    pub worst: Vec<(usize, f32)>,
}

impl Totals {
    pub fn new(features: usize) -> Self {
        Self { tally: FeatureTally::new(features), ..Self::default() }
    }

    /// Adds the next block.
    pub fn add<T>(&mut self, split: &Split<T>) {
        let first_row = self.rows;
        self.rows += split.scores.len();
        self.unexplained += split.unexplained;
        self.anomalous += split.anomalous.iter().filter(|&&is_anomalous| is_anomalous).count();
        self.tally.add(&split.tally);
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
        self.tally.counts.iter().map(|counts| counts.listed).sum()
    }

    pub fn missing(&self) -> u64 {
        self.tally.counts.iter().map(|counts| counts.missing).sum()
    }

    /// The features with the most corrupted cells, most first.
    pub fn worst_features(&self) -> Vec<usize> {
        let counts = &self.tally.counts;
        let mut features: Vec<usize> = (0..counts.len()).filter(|&j| counts[j].listed > 0).collect();
        features.sort_by_key(|&j| std::cmp::Reverse(counts[j].listed));
        features.truncate(WORST_COUNT);
        features
    }

    pub fn shares(&self) -> CorruptionShares {
        let cells = self.rows as f64 * self.tally.counts.len() as f64;
        CorruptionShares {
            corrupted_cells: self.corrupted() as f64 / (cells - self.missing() as f64).max(1.0),
            missing_cells: self.missing() as f64 / cells,
            unexplained_rows: self.unexplained as f64 / self.rows as f64,
            anomalous_rows: self.anomalous as f64 / self.rows as f64,
        }
    }

    /// A feature's count of cells that are not gaps.
    pub fn observed(&self, feature: usize) -> u64 {
        self.rows as u64 - self.tally.counts[feature].missing
    }

    /// And of those that are sound too.
    pub fn sound(&self, feature: usize) -> u64 {
        self.observed(feature) - self.tally.counts[feature].listed
    }

    pub fn feature_shares(&self, feature: usize) -> FeatureShares {
        let counts = self.tally.counts[feature];
        let of_observed = |cells: u64| cells as f32 / self.observed(feature).max(1) as f32;
        FeatureShares {
            missing: counts.missing as f32 / self.rows as f32,
            listed: of_observed(counts.listed),
            doubted: of_observed(counts.listed + counts.unusual),
        }
    }

    /// The mean and the deviation of a feature's sound cells, in standard units; NaN if it has none.
    pub fn moments(&self, feature: usize) -> (f32, f32) {
        let count = self.sound(feature) as f64;
        let mean = self.tally.sums[feature] / count;
        let is_constant = self.tally.lows[feature] == self.tally.highs[feature];
        let variance = if is_constant { 0.0 } else { self.tally.squares[feature] / count - mean * mean };
        (mean as f32, variance.abs().sqrt() as f32)
    }
}

impl DecomposeModel {
    /// Takes the shares of bad cells and rows in `totals` as those that are usual.
    pub(crate) fn set_baseline(&mut self, totals: &Totals) {
        self.baseline = totals.shares();
        for (j, profile) in self.profiles.iter_mut().enumerate() {
            profile.shares = totals.feature_shares(j);
        }
    }
}
