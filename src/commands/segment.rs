//! `segment`.

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::files::{clusters, labels};
use super::job::{Invocation, Job, Outcome, Workspace};
use super::model::reserve_for;
use super::plans;
use crate::output::MODEL;
use crate::output::summary::Findings;
use crate::report::{Figures, SegmentFigures};
use crate::segment::fit::{fit_in, require_sense};
use crate::segment::groups::Groups;
use crate::segment::labelled::Labelled;
use crate::segment::plan::FitPlan;
use crate::{Result, Runtime, SegmentModel, SegmentOptions, Summary};

/// Segments the table of `job`, and writes its result folder.
pub fn segment(job: &Job, options: &SegmentOptions, runtime: &Runtime) -> Result<Summary> {
    options.validate()?;
    let _memory = options.previous.as_deref().map(|result| reserve_for(result, runtime)).transpose()?;
    let previous = options.previous.as_deref().map(SegmentModel::open).transpose()?;
    let previous = previous.as_ref();
    // A result that replaces its own predecessor must still recognise a retry afterwards.
    let in_place = options
        .previous
        .as_ref()
        .is_some_and(|path| path.canonicalize().ok() == job.output.canonicalize().ok());
    let numbers = previous.filter(|_| !in_place).map(|model| xxh3_64(&model.to_bytes()));

    let invocation = Invocation {
        command: "segment",
        identity: json!([options, numbers]),
        features: None,
        check: &|table| require_sense(table, options, previous),
        plan: &|table, outlook| plans::segment(&FitPlan { table, options, previous }, outlook),
    };
    job.run(invocation, runtime, &|work| {
        let Workspace { table, scratch, folder, runtime } = *work;
        labels::require_space(work)?;
        let found = fit_in(table, options, previous, scratch, runtime)?;
        let _memory = runtime.reserve(found.model.classifier.bytes(), "the model")?;
        labels::write_fitted(&found, work)?;
        folder.write(MODEL, &found.model.to_bytes())?;
        let figures = Some(describe(&found.model, &found.labelled, work)?);

        let resolved = SegmentOptions {
            clusters: Some(found.findings.clusters),
            rank: Some(found.findings.rank),
            neighbors: Some(found.neighbors),
            ..options.clone()
        };
        Ok(Outcome { figures, findings: Findings::Segment(found.findings.into()), options: json!(resolved) })
    })
}

/// Writes `clusters.parquet`, and returns what the report shows.
pub(super) fn describe(model: &SegmentModel, labelled: &Labelled, work: &Workspace) -> Result<Figures> {
    let groups = Groups::new(model, labelled, work.table, work.runtime)?;
    clusters::write(&groups, work)?;
    SegmentFigures::new(model, labelled, groups, work.table, work.runtime).map(Figures::Segment)
}
