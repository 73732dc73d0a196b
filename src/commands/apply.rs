//! `apply`: new rows through the model of an earlier result, in one pass.

use std::path::Path;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::files::{clusters, decomposition, labels};
use super::findings::{self, Origin};
use super::job::{Invocation, Job, Outcome, Workspace};
use super::model::Model;
use crate::decompose::drift::Drift;
use crate::decompose::{Parts, warnings};
use crate::output::{MODEL, read_model, unreadable_model};
use crate::report::{Figures, Gatherer};
use crate::segment::label::ClusterShares;
use crate::{DecomposeModel, Result, Runtime, SegmentModel, Summary};

/// Runs the table of `job` through the model in `result`, and writes what the command that made the
/// model writes. A model of `segment` has no use for `parts`.
pub fn apply(result: &Path, job: &Job, parts: impl Into<Parts>, runtime: &Runtime) -> Result<Summary> {
    let parts = parts.into();
    let bytes = read_model(result)?;
    let _memory = runtime.reserve(3 * bytes.len(), "the model")?;
    let model = Model::from_bytes(&bytes).map_err(|cause| unreadable_model(result, cause))?;
    let origin = Origin { result, checksum: xxh3_64(&bytes) };
    let invocation = Invocation {
        command: "apply",
        identity: json!([origin.checksum, parts.clean, parts.low_rank]),
        features: Some(model.features()),
    };
    job.run(invocation, runtime, &|work| {
        let outcome = match &model {
            Model::Segment(model) => label(model, origin, work)?,
            Model::Decompose(model) => split(model, parts, origin, work)?,
        };
        work.folder.write(MODEL, &bytes)?;
        Ok(outcome)
    })
}

fn label(model: &SegmentModel, origin: Origin, work: &Workspace) -> Result<Outcome> {
    labels::require_space(work)?;
    let (census, outliers) = labels::write_applied(model, work)?;
    clusters::write(model, &census, work)?;
    let shares = ClusterShares::new(&model.classifier, &census, outliers);
    if let Some(message) = shares.drift(&model.baseline, census.rows) {
        work.runtime.warn("drift", message);
    }
    let findings = findings::segment::applied(model, origin, &census, outliers, shares);
    Ok(Outcome { findings, options: json!({}), figures: None })
}

fn split(model: &DecomposeModel, parts: Parts, origin: Origin, work: &Workspace) -> Result<Outcome> {
    work.folder.require_space(decomposition::disk_bytes(work.table, parts))?;
    warnings::raise(model, work.runtime);
    let mut gatherer = Gatherer::new(model, work.table.rows());
    let totals = decomposition::write(work, model, parts, &mut gatherer)?;
    let drift = Drift::of(model, &totals);
    if let Some(message) = &drift.message {
        work.runtime.warn("drift", message);
    }
    Ok(Outcome {
        findings: findings::decompose::applied(model, origin, &totals, &drift),
        options: json!({ "clean": parts.clean, "low_rank": parts.low_rank }),
        figures: Some(Figures::Decompose(gatherer.finish())),
    })
}
