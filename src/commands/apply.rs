//! `apply`: new rows through the model of an earlier result, in one pass.

use std::path::Path;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::job::Workspace;
use crate::decompose;
use crate::decompose::DecomposeModel;
use crate::output::{read_model, unreadable_model};
use crate::segment;
use crate::segment::SegmentModel;
use crate::{Job, Result, Runtime, Summary};

/// Runs the table of `job` through the model in `result`, and writes what the command that made the
/// model writes. `low_rank` says whether a decomposition's cleaned table is among that.
pub fn apply(result: &Path, job: &Job, low_rank: bool, runtime: &Runtime) -> Result<Summary> {
    let bytes = read_model(result)?;
    let _memory = runtime.reserve(3 * bytes.len(), "the model")?;
    let identity = (xxh3_64(&bytes), low_rank);
    let unreadable = |cause| unreadable_model(result, cause);
    let origin = |kind| json!({ "model": kind, "model_from": result.to_string_lossy(), "model_xxh3": format!("{:016x}", identity.0) });
    if DecomposeModel::FORMAT.matches(&bytes) {
        let model = DecomposeModel::from_bytes(&bytes).map_err(unreadable)?;
        let work = |work: &Workspace| Ok(decompose::apply(&model, low_rank, work)?.and(&origin("decompose")));
        return job.run("apply", &identity, Some(model.features()), runtime, work);
    }
    let model = SegmentModel::from_bytes(&bytes).map_err(unreadable)?;
    job.run("apply", &identity, Some(model.features()), runtime, |work| {
        Ok(segment::apply(&model, work)?.and(&origin("segment")))
    })
}
