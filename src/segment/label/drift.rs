//! Whether new rows differ from those that a model was fitted to.

use super::{Census, Classifier};

/// A share of outliers, unassigned rows or missing cells has drifted when it is twice the baseline,
/// this much more, and past chance.
const SHARE_MARGIN: f64 = 0.02;

/// The mix of clusters has drifted when this share of the rows would have to move, past chance.
const MAX_MOVED_SHARE: f64 = 0.25;

/// The median residual has drifted when it is this many times the baseline, and above rounding.
const MAX_RESIDUAL_RATIO: f64 = 2.0;
const ROUNDING_RESIDUAL: f64 = 0.01;

/// The figures by which one table's labels are compared with another's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ClusterShares {
    /// The share of assigned rows that are outliers.
    pub outliers: f64,
    /// The share of rows without a cluster.
    pub unassigned: f64,
    /// The share of cells that are missing.
    pub missing: f64,
    pub median_residual: f64,
    /// Each cluster's number and its share of the assigned rows, by rising number.
    pub clusters: Vec<(i32, f64)>,
}

impl ClusterShares {
    pub fn new(classifier: &Classifier, census: &Census, outliers: usize) -> Self {
        let assigned = (census.rows - census.unassigned).max(1) as f64;
        let sizes = census.sizes(&classifier.clusters);
        Self {
            outliers: outliers as f64 / assigned,
            unassigned: census.unassigned as f64 / census.rows as f64,
            missing: census.missing_cells as f64 / (census.rows * classifier.features()) as f64,
            median_residual: census.residuals().median().into(),
            clusters: sizes.into_iter().map(|(cluster, size)| (cluster, size as f64 / assigned)).collect(),
        }
    }

    /// How a table of `rows` rows with these shares is far from `baseline`, in words, if it is.
    pub fn drift(&self, baseline: &Self, rows: usize) -> Option<String> {
        let changes = changes(baseline, self, rows);
        let message =
            || format!("these rows differ from those the model was fitted to: {}", changes.join("; "));
        (!changes.is_empty()).then(message)
    }
}

fn changes(baseline: &ClusterShares, today: &ClusterShares, rows: usize) -> Vec<String> {
    let mut changes = Vec::new();
    for (what, then, now) in [
        ("of rows fit no cluster", baseline.outliers, today.outliers),
        ("of rows are empty", baseline.unassigned, today.unassigned),
        ("of cells are missing", baseline.missing, today.missing),
    ] {
        if now > 2.0 * then + SHARE_MARGIN + 3.0 * ((then + SHARE_MARGIN) / rows as f64).sqrt() {
            changes.push(format!("{:.1}% {what}, against {:.1}%", 100.0 * now, 100.0 * then));
        }
    }
    let moved: f64 =
        baseline.clusters.iter().zip(&today.clusters).map(|(then, now)| (then.1 - now.1).abs() / 2.0).sum();
    if moved > MAX_MOVED_SHARE + (baseline.clusters.len() as f64 / rows as f64).sqrt() {
        changes.push(format!("the clusters' shares differ by {:.0}% of the rows", 100.0 * moved));
    }
    let then = baseline.median_residual;
    let now = today.median_residual;
    if now > (MAX_RESIDUAL_RATIO * then).max(ROUNDING_RESIDUAL) * (1.0 + 2.0 / (rows as f64).sqrt()) {
        changes.push(format!("the median residual is {now:.3}, against {then:.3}"));
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drift_is_a_large_change_in_enough_rows() {
        let baseline = ClusterShares {
            outliers: 0.005,
            median_residual: 0.05,
            clusters: vec![(0, 0.5), (1, 0.5)],
            ..ClusterShares::default()
        };
        let changes = |today: ClusterShares, rows| changes(&baseline, &today, rows).len();
        assert_eq!(
            changes(ClusterShares { outliers: 0.012, median_residual: 0.06, ..baseline.clone() }, 10_000),
            0
        );
        assert_eq!(changes(ClusterShares { outliers: 0.1, ..baseline.clone() }, 10_000), 1);
        assert_eq!(changes(ClusterShares { outliers: 0.1, ..baseline.clone() }, 10), 0);
        assert_eq!(
            changes(
                ClusterShares {
                    clusters: vec![(0, 0.9), (1, 0.1)],
                    median_residual: 0.2,
                    ..baseline.clone()
                },
                1000
            ),
            2
        );
    }
}
