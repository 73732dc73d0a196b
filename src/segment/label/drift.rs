//! Whether new rows differ from those that a model was fitted to, and how.
//!
//! A change counts if it is both large and past chance. Chance follows from the rows of both tables, so a small day
//! needs a larger change, and so does a model of few rows.

use super::histogram::STRAY_RESIDUAL;
use super::{Census, Classifier, Misfits};

/// The standard errors by which a share must change. A cluster's needs more, since there are many.
const MIN_SIGMAS: f64 = 3.0;
const MIN_CLUSTER_SIGMAS: f64 = 4.0;

/// A share of bad rows or cells has drifted when it is this many times the baseline, and this much more.
const SHARE_RATIO: f64 = 1.15;
const SHARE_MARGIN: f64 = 0.02;

/// A cluster has grown or shrunk when its share has changed by this factor.
const CLUSTER_RATIO: f64 = 1.5;

/// The mix of clusters has drifted when this share of the rows would have to move, past chance.
const MAX_MOVED_SHARE: f64 = 0.1;

/// Copies make a table worth fewer rows, but not fewer than this: in a table of few distinct rows, a repeat is a draw
/// like any other.
const MIN_EFFECTIVE_ROWS: f64 = 100.0;

/// A model of fewer rows than this may have learnt nothing, not even how badly it fits. It is then outgrown by a table
/// with that many times the rows, most of which lie as far from its clusters as strays do.
const MIN_BASELINE_ROWS: f64 = 200.0;
const OUTGROWING_RATIO: f64 = 3.0;

/// The clusters that the message names as grown, and as shrunk.
const NAMED_CLUSTERS: usize = 5;

/// The figures by which one table's labels are compared with another's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ClusterShares {
    pub rows: usize,
    /// The count of independent rows that the assigned ones are worth.
    pub effective_rows: f64,
    /// The share of assigned rows that are outliers.
    pub outliers: f64,
    /// The share of them that are loose. A model of version 1 has none.
    pub loose: Option<f64>,
    /// The share of rows without a cluster.
    pub unassigned: f64,
    /// The share of cells that are missing.
    pub missing: f64,
    pub median_residual: f64,
    /// Each cluster's number and its share of the rows that fit one, by rising number.
    pub clusters: Vec<(i32, f64)>,
}

/// What has changed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Drift {
    /// The clusters whose share has risen, and those whose share has fallen, by the largest change first.
    pub grown: Vec<i32>,
    pub shrunk: Vec<i32>,
    /// The warning, if the change is large.
    pub message: Option<String>,
}

/// One cluster's share, then and now.
struct Change {
    cluster: i32,
    then: f64,
    now: f64,
}

impl ClusterShares {
    pub fn new(classifier: &Classifier, census: &Census, misfits: &Misfits) -> Self {
        let assigned = (census.rows - census.unassigned) as f64;
        let outliers = misfits.outlier_count() as f64;
        let mut sizes = census.sizes(&classifier.clusters);
        for (cluster, outliers) in classifier.clusters.iter().zip(&misfits.outliers) {
            sizes.entry(*cluster).and_modify(|size| *size -= outliers);
        }
        let share = |(cluster, size): (i32, u64)| (cluster, size as f64 / (assigned - outliers).max(1.0));
        Self {
            rows: census.rows,
            effective_rows: census.repeats.effective_rows(),
            outliers: outliers / assigned.max(1.0),
            loose: Some(misfits.loose as f64 / assigned.max(1.0)),
            unassigned: census.unassigned as f64 / census.rows as f64,
            missing: census.missing_cells as f64 / (census.rows * classifier.features()) as f64,
            median_residual: census.residuals().median().into(),
            clusters: sizes.into_iter().map(share).collect(),
        }
    }

    /// The assigned rows, as far as they are independent.
    pub fn assigned_rows(&self) -> f64 {
        self.effective_rows.max(MIN_EFFECTIVE_ROWS).min(self.rows as f64 * (1.0 - self.unassigned))
    }

    fn fitting_rows(&self) -> f64 {
        self.assigned_rows() * (1.0 - self.outliers)
    }
}

/// The standard errors between two shares of tables with that many rows. The arcsine gives every share one variance.
fn sigmas(then: f64, now: f64, rows: [f64; 2]) -> f64 {
    2.0 * (now.sqrt().asin() - then.sqrt().asin()) / (rows[0].recip() + rows[1].recip()).sqrt()
}

/// Whether a share of bad rows or cells has drifted.
pub fn has_risen(then: f64, now: f64, rows: [f64; 2]) -> bool {
    sigmas((SHARE_RATIO * then + SHARE_MARGIN).min(1.0), now, rows) > MIN_SIGMAS
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

impl Drift {
    pub fn of(baseline: &ClusterShares, today: &ClusterShares) -> Self {
        let all = [baseline, today].map(|shares| shares.rows as f64);
        let assigned = [baseline, today].map(ClusterShares::assigned_rows);
        let fitting = [baseline, today].map(ClusterShares::fitting_rows);
        let mut findings = Vec::new();
        for (what, then, now, rows) in [
            ("of rows fit no cluster", baseline.outliers, today.outliers, assigned),
            ("of rows fit only loosely", baseline.loose.unwrap_or(1.0), today.loose.unwrap_or(0.0), assigned),
            ("of rows are empty", baseline.unassigned, today.unassigned, all),
            ("of cells are missing", baseline.missing, today.missing, all),
        ] {
            if has_risen(then, now, rows) {
                findings.push(format!("{} {what}, against {}", percent(now), percent(then)));
            }
        }

        if baseline.effective_rows < MIN_BASELINE_ROWS.min(today.effective_rows / OUTGROWING_RATIO)
            && today.median_residual > STRAY_RESIDUAL.into()
        {
            let rows = baseline.effective_rows;
            findings.push(format!(
                "most lie far from every cluster, and the model has too few distinct rows (about {rows:.0})"
            ));
        }

        let change =
            |(&(cluster, then), &(_, now)): (&(i32, f64), &(i32, f64))| Change { cluster, then, now };
        let mut changes: Vec<Change> = baseline.clusters.iter().zip(&today.clusters).map(change).collect();
        let moved = changes.iter().map(Change::size).sum::<f64>() / 2.0;
        let variance = fitting[0].recip() + fitting[1].recip();
        // By chance each share is off by 0.8 of its standard error, and the sum of all is within one more.
        let errors: f64 =
            changes.iter().map(|change| (change.then.midpoint(change.now) * variance).sqrt()).sum();
        if moved > MAX_MOVED_SHARE + 0.4 * errors + variance.sqrt() {
            findings.push(format!("the clusters' shares differ by {:.0}% of the rows", 100.0 * moved));
        }

        changes.retain(|&Change { then, now, .. }| {
            then.max(now) >= CLUSTER_RATIO * then.min(now)
                && sigmas(then, now, fitting).abs() > MIN_CLUSTER_SIGMAS
        });
        changes.sort_by(|a, b| b.size().total_cmp(&a.size()));
        let (grown, shrunk): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| change.now > change.then);
        let message = (!findings.is_empty()).then(|| {
            findings.extend(listed("grown", &grown).into_iter().chain(listed("shrunk", &shrunk)));
            format!("these rows differ from those the model was fitted to: {}", findings.join("; "))
        });
        let numbers = |changes: &[Change]| changes.iter().map(|change| change.cluster).collect();
        Self { grown: numbers(&grown), shrunk: numbers(&shrunk), message }
    }
}

impl Change {
    fn size(&self) -> f64 {
        (self.now - self.then).abs()
    }
}

fn listed(how: &str, changes: &[Change]) -> Option<String> {
    let name =
        |change: &Change| format!("{} ({} to {})", change.cluster, percent(change.then), percent(change.now));
    let mut names: Vec<String> = changes.iter().take(NAMED_CLUSTERS).map(name).collect();
    if changes.len() > NAMED_CLUSTERS {
        names.push(format!("{} more", changes.len() - NAMED_CLUSTERS));
    }
    (!names.is_empty()).then(|| format!("clusters that have {how}: {}", names.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    fn baseline() -> ClusterShares {
        let clusters = vec![(0, 0.5), (1, 0.3), (4, 0.2)];
        ClusterShares {
            rows: 5000,
            effective_rows: 5000.0,
            outliers: 0.05,
            loose: Some(0.25),
            clusters,
            ..ClusterShares::default()
        }
    }

    fn has_drifted(today: ClusterShares) -> bool {
        Drift::of(&baseline(), &today).message.is_some()
    }

    #[test]
    fn drift_is_a_large_change_in_enough_rows() {
        assert!(has_drifted(ClusterShares { outliers: 0.12, ..baseline() }));
        assert!(has_drifted(ClusterShares { loose: Some(0.38), ..baseline() }));
        assert!(!has_drifted(ClusterShares { outliers: 0.12, rows: 30, ..baseline() }));
        assert!(!has_drifted(ClusterShares { outliers: 0.12, effective_rows: 30.0, ..baseline() }));
        assert!(!has_drifted(ClusterShares {
            outliers: 0.065,
            rows: 1 << 30,
            effective_rows: 1e9,
            ..baseline()
        }));
        assert!(!has_drifted(ClusterShares { outliers: 0.0, loose: Some(0.0), ..baseline() }));
    }

    #[test]
    fn the_clusters_that_changed_are_named() {
        let today = ClusterShares { clusters: vec![(0, 0.45), (1, 0.05), (4, 0.5)], ..baseline() };
        let Drift { grown, shrunk, message } = Drift::of(&baseline(), &today);
        assert_eq!((grown, shrunk), (vec![4], vec![1]));
        assert!(
            message
                .unwrap()
                .contains("grown: 4 (20.0% to 50.0%); clusters that have shrunk: 1 (30.0% to 5.0%)")
        );
    }

    #[test]
    fn chance_alone_is_no_drift_at_any_size() {
        let mut random = Random::new(0, "test");
        for (count, fitted, rows) in
            [(2, 50, 5), (4, 3000, 20), (150, 2000, 200), (2000, 30_000, 1000), (20, 200, 9000)]
        {
            let mut draw = |rows: usize| {
                let mut clusters: Vec<(i32, f64)> = (0..count).map(|cluster| (cluster, 0.0)).collect();
                (0..rows).for_each(|_| clusters[random.below(count as usize)].1 += 0.999_999 / rows as f64);
                let loose = (0..rows).filter(|_| random.below(4) == 0).count() as f64 / rows as f64;
                ClusterShares {
                    rows,
                    effective_rows: rows as f64,
                    loose: Some(loose),
                    clusters,
                    ..ClusterShares::default()
                }
            };
            let alarms = (0..200).filter(|_| Drift::of(&draw(fitted), &draw(rows)).message.is_some()).count();
            assert!(alarms <= 2, "{alarms} with {count} clusters and {rows} rows");
        }
    }
}
