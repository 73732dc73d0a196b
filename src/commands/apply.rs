//! `apply`: new rows through the model of an earlier result, in one pass.

use std::path::Path;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::files::{decomposition, labels};
use super::findings::{self, Origin};
use super::job::{Invocation, Job, Outcome, Workspace};
use super::model::{Model, reserve_for};
use super::{plans, segment};
use crate::decompose::drift::Drift;
use crate::decompose::{Parts, warnings};
use crate::output::summary::{Findings, SegmentFindings};
use crate::output::{MODEL, read_model, unreadable_model};
use crate::report::{Figures, Gatherer};
use crate::segment::findings::compared;
use crate::{DecomposeModel, Result, Runtime, SegmentModel, Summary};

/// Runs the table of `job` through the model in `result`, and writes what the command that made the
/// model writes. A model of `segment` has no use for `parts`.
pub fn apply(result: &Path, job: &Job, parts: impl Into<Parts>, runtime: &Runtime) -> Result<Summary> {
    let parts = parts.into();
    let _memory = reserve_for(result, runtime)?;
    let bytes = read_model(result)?;
    let model = Model::from_bytes(&bytes).map_err(|cause| unreadable_model(result, cause))?;
    if matches!(model, Model::Decompose(_)) {
        job.refuse_describe()?;
    }
    let origin = Origin { result, checksum: xxh3_64(&bytes) };
    let invocation = Invocation {
        command: "apply",
        identity: json!([origin.checksum, parts.clean, parts.low_rank]),
        features: Some(model.features()),
        check: &|_| Ok(()),
        plan: &|table, outlook| plans::apply(table, &model, parts, outlook),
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
    let _memory = work.runtime.reserve(model.classifier.census_bytes(), "the counts of the clusters")?;
    let labelled = labels::write_applied(model, work)?;
    let findings = SegmentFindings {
        applied: Some(origin.applied("segment", model.baseline())),
        ..compared(model, &labelled.tally, work.runtime)
    };
    let figures = Some(segment::describe(model, &labelled, work)?);
    Ok(Outcome { findings: Findings::Segment(findings.into()), options: json!({}), figures })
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
