//! `apply` with a model of `segment`: one pass that labels and writes, and a comparison with the
//! table that the model was fitted to.

use serde_json::json;

use super::census::Census;
use super::{Labeller, Labels, Mark};
use crate::Result;
use crate::commands::job::{Outcome, Workspace};
use crate::output::MODEL;
use crate::segment::SegmentModel;
use crate::segment::model::Shares;
use crate::table::Block;

/// A share of outliers, unassigned rows or missing cells has drifted when it is twice the baseline,
/// this much more, and past chance.
const MARGIN: f64 = 0.02;

/// The mix of clusters has drifted when this share of the rows would have to move, past chance.
const MOVED: f64 = 0.25;

/// The median residual has drifted when it is this many times the baseline, and above rounding.
const LOOSER: f64 = 2.0;
const ROUNDING: f64 = 0.01;

pub(crate) fn apply(model: &SegmentModel, work: &Workspace) -> Result<Outcome> {
    let Workspace { table, folder, runtime, .. } = *work;
    folder.require_space(crate::commands::files::labels::ROW_BYTES * table.rows() as u64)?;
    let stage = runtime.stage("label", table.rows(), "rows");
    let mut writer = crate::commands::files::labels::create(work)?;
    let mut census = Census::new(model.parts.len());
    let mut outliers = 0;
    let columns = |_: &Block, marks: Vec<Mark>| {
        let mut labels = Labels::default();
        labels.extend(model, &marks);
        (
            labels.outlier.iter().filter(|&&outlier| outlier).count(),
            labels.into_arrays(),
            Census::bins(&marks),
            marks,
        )
    };
    Labeller::new(model).scan(
        table,
        &stage,
        0,
        |_| Ok(Vec::new()),
        columns,
        |(count, columns, bins, marks)| {
            outliers += count;
            census.add(&marks, &bins);
            writer.write(&columns)
        },
    )?;
    writer.finish(folder, &stage)?;
    folder.write(MODEL, &model.to_bytes())?;

    let today = census.shares(model, outliers);
    let changes = drift(&model.baseline, &today, table.rows());
    if !changes.is_empty() {
        runtime.warn(
            "drift",
            format!("these rows differ from those the model was fitted to: {}", changes.join("; ")),
        );
    }
    let findings = json!({
        "rank": model.basis.rows(),
        "clusters": today.clusters.len(),
        "outliers": outliers,
        "unassigned": census.unassigned,
        "missing_cells": census.missing_cells,
        "shares": today,
        "baseline": model.baseline,
        "cluster_details": crate::commands::findings::segment::clusters(model, &census),
    });
    Ok(Outcome::new(&findings, &()))
}

/// Each way in which `today`, a table of `rows` rows, is far from `baseline`.
fn drift(baseline: &Shares, today: &Shares, rows: usize) -> Vec<String> {
    let mut changes = Vec::new();
    for (what, then, now) in [
        ("of rows fit no cluster", baseline.outliers, today.outliers),
        ("of rows are empty", baseline.unassigned, today.unassigned),
        ("of cells are missing", baseline.missing, today.missing),
    ] {
        if now > 2.0 * then + MARGIN + 3.0 * ((then + MARGIN) / rows as f64).sqrt() {
            changes.push(format!("{:.1}% {what}, against {:.1}%", 100.0 * now, 100.0 * then));
        }
    }
    let moved: f64 =
        baseline.clusters.iter().zip(&today.clusters).map(|(then, now)| (then.1 - now.1).abs() / 2.0).sum();
    if moved > MOVED + (baseline.clusters.len() as f64 / rows as f64).sqrt() {
        changes.push(format!("the clusters' shares differ by {:.0}% of the rows", 100.0 * moved));
    }
    let then = baseline.median_residual;
    let now = today.median_residual;
    if now > (LOOSER * then).max(ROUNDING) * (1.0 + 2.0 / (rows as f64).sqrt()) {
        changes.push(format!("the median residual is {now:.3}, against {then:.3}"));
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drift_is_a_large_change_in_enough_rows() {
        let baseline = Shares {
            outliers: 0.005,
            median_residual: 0.05,
            clusters: vec![(0, 0.5), (1, 0.5)],
            ..Shares::default()
        };
        let changes = |today: Shares, rows| drift(&baseline, &today, rows).len();
        assert_eq!(changes(Shares { outliers: 0.012, median_residual: 0.06, ..baseline.clone() }, 10_000), 0);
        assert_eq!(changes(Shares { outliers: 0.1, ..baseline.clone() }, 10_000), 1);
        assert_eq!(changes(Shares { outliers: 0.1, ..baseline.clone() }, 10), 0);
        assert_eq!(
            changes(
                Shares { clusters: vec![(0, 0.9), (1, 0.1)], median_residual: 0.2, ..baseline.clone() },
                1000
            ),
            2
        );
    }
}
