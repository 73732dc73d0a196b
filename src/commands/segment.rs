//! `segment`.

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::files::{clusters, labels};
use super::job::{Invocation, Job, Outcome, Workspace};
use crate::output::MODEL;
use crate::output::summary::{Findings, SegmentFindings};
use crate::report::{Figures, SegmentFigures};
use crate::segment::fit::fit_in;
use crate::{Result, Runtime, SegmentModel, SegmentOptions, Summary};

/// Segments the table of `job`, and writes its result folder.
pub fn segment(job: &Job, options: &SegmentOptions, runtime: &Runtime) -> Result<Summary> {
    options.validate()?;
    let previous = options.previous.as_deref().map(SegmentModel::open).transpose()?;
    // A result that replaces its own predecessor must still recognise a retry afterwards.
    let in_place = options
        .previous
        .as_ref()
        .is_some_and(|path| path.canonicalize().ok() == job.output.canonicalize().ok());
    let numbers = previous.as_ref().filter(|_| !in_place).map(|model| xxh3_64(&model.to_bytes()));

    let invocation = Invocation { command: "segment", identity: json!([options, numbers]), features: None };
    job.run(invocation, runtime, &|work| {
        let Workspace { table, scratch, folder, runtime } = *work;
        labels::require_space(work)?;
        let found = fit_in(table, options, previous.as_ref(), scratch, runtime)?;
        labels::write_fitted(&found, work)?;
        clusters::write(&found.model, &found.census, work)?;
        folder.write(MODEL, &found.model.to_bytes())?;

        let findings = SegmentFindings::from(&found);
        let resolved = SegmentOptions {
            clusters: Some(findings.clusters),
            rank: Some(findings.rank),
            neighbors: Some(found.settings.affinity.neighbors),
            ..options.clone()
        };
        Ok(Outcome {
            figures: Some(Figures::Segment(SegmentFigures::new(&found, &findings, table, runtime)?)),
            findings: Findings::Segment(findings.into()),
            options: json!(resolved),
        })
    })
}
