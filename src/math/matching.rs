//! Comparing two labellings of the same rows.

use std::collections::HashMap;

use serde::Serialize;

/// How well found clusters agree with true ones. Each is 1 for a perfect match.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Agreement {
    /// The share of rows that are right under the best one-to-one matching of clusters.
    pub accuracy: f64,
    /// Mutual information over the mean of the two entropies.
    pub nmi: f64,
    /// The adjusted Rand index.
    pub ari: f64,
}

/// The one-to-one pairs of greatest total weight, among those with a weight above zero.
pub fn best_pairs(weights: &[((usize, usize), f64)]) -> Vec<(usize, usize)> {
    let count = |side: fn(&(usize, usize)) -> usize| {
        weights.iter().map(|(pair, _)| side(pair) + 1).max().unwrap_or(0)
    };
    let rows = count(|pair| pair.0);
    let cols = count(|pair| pair.1);
    let mut table = vec![0.0; rows * cols];
    weights.iter().for_each(|&((i, j), weight)| table[i * cols + j] += weight);
    let (left, right) = lsap::solve(rows, cols, &table, true).unwrap_or_default();
    left.into_iter().zip(right).filter(|&(i, j)| table[i * cols + j] > 0.0).collect()
}

impl Agreement {
    /// From the count of rows with each pair of true and found label, both numbered from 0. Rows
    /// whose found label is `unassigned` are never right.
    pub(crate) fn of(counts: &HashMap<(usize, usize), u64>, unassigned: Option<usize>) -> Self {
        let mut cells: Vec<_> = counts.iter().map(|(&pair, &count)| (pair, count as f64)).collect();
        cells.sort_by_key(|cell| cell.0);
        let margin = |side: fn(&(usize, usize)) -> usize| {
            let mut sums = vec![0.0; cells.iter().map(|(pair, _)| side(pair) + 1).max().unwrap_or(0)];
            cells.iter().for_each(|(pair, count)| sums[side(pair)] += count);
            sums
        };
        let truth = margin(|pair| pair.0);
        let found = margin(|pair| pair.1);
        let joint = cells.iter().map(|cell| cell.1).collect::<Vec<_>>();
        let rows: f64 = truth.iter().sum();
        let entropy = |counts: &[f64]| {
            counts.iter().filter(|&&n| n > 0.0).map(|n| n / rows * (rows / n).ln()).sum::<f64>()
        };
        let pairs = |counts: &[f64]| counts.iter().map(|n| n * (n - 1.0) / 2.0).sum::<f64>();
        let ratio =
            |numerator: f64, denominator: f64| if denominator == 0.0 { 1.0 } else { numerator / denominator };
        let entropies = entropy(&truth) + entropy(&found);
        let chance = pairs(&truth) * pairs(&found) / pairs(&[rows]).max(1.0);

        cells.retain(|((_, found), _)| Some(*found) != unassigned);
        Self {
            accuracy: best_pairs(&cells).iter().map(|pair| counts[pair] as f64).sum::<f64>() / rows,
            nmi: ratio(entropies - entropy(&joint), entropies / 2.0).clamp(0.0, 1.0),
            ari: ratio(pairs(&joint) - chance, (pairs(&truth) + pairs(&found)) / 2.0 - chance),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_worked_values() {
        // Truth 0 0 0 1 1 1 against found 0 0 1 1 2 2.
        let counts = HashMap::from([((0, 0), 2), ((0, 1), 1), ((1, 1), 1), ((1, 2), 2)]);
        let Agreement { accuracy, nmi, ari } = Agreement::of(&counts, None);
        assert!((accuracy - 4.0 / 6.0).abs() < 1e-12);
        assert!((nmi - 0.515_803_7).abs() < 1e-6);
        assert!((ari - 8.0 / 33.0).abs() < 1e-12);
        assert_eq!(Agreement::of(&counts, Some(2)).accuracy, 0.5);
    }

    #[test]
    fn the_matching_is_not_greedy() {
        assert_eq!(best_pairs(&[((0, 0), 5.0), ((0, 1), 4.0), ((1, 0), 4.0)]), [(0, 1), (1, 0)]);
    }
}
