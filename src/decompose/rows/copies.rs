//! A column that is stored again, in the same units or in others.
//!
//! A copy predicts its original perfectly, errors and all. So where the two agree the copy is no evidence,
//! and shares the original's verdict.

use serde::{Deserialize, Serialize};

use crate::decompose::pursuit::{OUTLIER_SIGMAS, RESOLUTION};

/// The share of a copy's variance that its original may leave: what rounding to three digits does.
const MAX_UNEXPLAINED: f64 = 1e-5;

/// Rows in which both are known, at least.
const MIN_ROWS: usize = 24;

/// More columns than this that move as one are sensors that confirm each other, and so is half of a table.
const MAX_GROUP: usize = 8;

/// `feature = slope · original + shift`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ColumnCopy {
    pub feature: usize,
    pub original: usize,
    pub slope: f64,
    pub shift: f64,
    pub tolerance: f64,
}

impl ColumnCopy {
    /// The copies among `columns`, which are some of that many `features`: each with its number, and with
    /// NaN for the cells that are not known to be sound.
    pub fn find(columns: &[(usize, Vec<f64>)], features: usize) -> Vec<Self> {
        let mut copies: Vec<Self> = Vec::new();
        let mut taken = vec![false; columns.len()];
        for (first, original) in columns.iter().enumerate() {
            if taken[first] {
                continue;
            }
            let later = (first + 1..columns.len()).filter(|&other| !taken[other]);
            let group: Vec<_> =
                later.filter_map(|other| Some((other, Self::of(original, &columns[other])?))).collect();
            group.iter().for_each(|&(other, _)| taken[other] = true);
            if group.len() < MAX_GROUP.min(features / 2) {
                copies.extend(group.into_iter().map(|(_, copy)| copy));
            }
        }
        copies
    }

    fn of((original, xs): &(usize, Vec<f64>), (feature, ys): &(usize, Vec<f64>)) -> Option<Self> {
        let pairs = || xs.iter().zip(ys).filter(|(x, y)| !(*x + *y).is_nan());
        let (count, x_sum, y_sum) = pairs().fold((0, 0.0, 0.0), |(n, a, b), (x, y)| (n + 1, a + x, b + y));
        let (x_mean, y_mean) = (x_sum / count as f64, y_sum / count as f64);
        let [xx, xy, yy] = pairs()
            .map(|(x, y)| (x - x_mean, y - y_mean))
            .fold([0.0; 3], |[xx, xy, yy], (x, y)| [xx + x * x, xy + x * y, yy + y * y]);
        let slope = xy / xx;
        let unexplained = (yy - slope * xy).abs();
        let noise = (unexplained / count as f64).sqrt().max(f64::from(RESOLUTION));
        (count >= MIN_ROWS && unexplained < MAX_UNEXPLAINED * yy).then_some(Self {
            feature: *feature,
            original: *original,
            shift: y_mean - slope * x_mean,
            tolerance: f64::from(OUTLIER_SIGMAS) * noise,
            slope,
        })
    }

    /// Whether both are observed in `row`, and say the same.
    #[inline(always)]
    pub fn agrees(&self, row: &[f64]) -> bool {
        (row[self.feature] - self.slope * row[self.original] - self.shift).abs() <= self.tolerance
    }
}
