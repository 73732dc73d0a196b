//! `decompose`, and `sample`, which stops once it has the model. That model is their only checkpoint.

use serde_json::json;

use super::files::{decomposition, sample as sample_file};
use super::findings::decompose as findings;
use super::job::{Invocation, Job, Outcome, Workspace};
use super::plans;
use crate::decompose::fit::require_sense;
use crate::decompose::{Parts, Provenance, fit, warnings};
use crate::output::MODEL;
use crate::report::{Figures, Gatherer};
use crate::runtime::Reservation;
use crate::{DecomposeModel, DecomposeOptions, Result, Runtime, Summary};

/// Finds the model of a table and writes it, with `sparse.parquet`, `scores.parquet` and, as the [`Parts`]
/// say, `clean.parquet` and `low_rank.parquet`.
pub fn decompose(
    job: &Job,
    options: &DecomposeOptions,
    parts: impl Into<Parts>,
    runtime: &Runtime,
) -> Result<Summary> {
    job.refuse_describe()?;
    let parts = parts.into();
    let invocation = Invocation {
        command: "decompose",
        identity: json!([options, parts.clean, parts.low_rank]),
        features: None,
        check: &|table| require_sense(table, options),
        plan: &|table, outlook| plans::decompose(table, options.rank, parts, outlook),
    };
    job.run(invocation, runtime, &|work| {
        work.folder.require_space(decomposition::disk_bytes(work.table, parts))?;
        let (mut model, provenance) = fit_or_resume(work, options)?;
        let _memory = reserve_model(&model, runtime)?;
        let mut gatherer = Gatherer::new(&model, work.table.rows());
        let totals = decomposition::write(work, &model, parts, &mut gatherer)?;
        let figures = gatherer.finish();
        model.set_baseline(&totals);
        work.folder.write(MODEL, &model.to_bytes())?;

        let mut options = json!(DecomposeOptions { rank: Some(model.rank()), ..*options });
        options["clean"] = parts.clean.into();
        options["low_rank"] = parts.low_rank.into();
        let findings = findings::decomposed(&model, provenance, &totals);
        Ok(Outcome { findings, options, figures: Some(Figures::Decompose(figures)) })
    })
}

/// Finds the model of a table and writes it, with the rows behind it as `sample.parquet`.
pub fn sample(job: &Job, options: &DecomposeOptions, runtime: &Runtime) -> Result<Summary> {
    job.refuse_describe()?;
    let invocation = Invocation {
        command: "sample",
        identity: json!(options),
        features: None,
        check: &|table| require_sense(table, options),
        plan: &|table, outlook| plans::sample(table, options.rank, outlook),
    };
    job.run(invocation, runtime, &|work| {
        let (model, provenance) = fit_or_resume(work, options)?;
        let _memory = reserve_model(&model, runtime)?;
        sample_file::write(work, &provenance.sampled_rows)?;
        work.folder.write(MODEL, &model.to_bytes())?;
        Ok(Outcome {
            findings: findings::sampled(&model, provenance, work.table.rows()),
            options: json!(DecomposeOptions { rank: Some(model.rank()), ..*options }),
            figures: None,
        })
    })
}

fn reserve_model(model: &DecomposeModel, runtime: &Runtime) -> Result<Reservation> {
    runtime.reserve(DecomposeModel::bytes(model.rank(), model.features().len()), "the model")
}

fn fit_or_resume(work: &Workspace, options: &DecomposeOptions) -> Result<(DecomposeModel, Provenance)> {
    let Workspace { table, scratch, runtime, .. } = *work;
    let (model, provenance) = scratch
        .checkpoint(runtime, "model", || fit(table, table.features(), table.rows(), options, runtime))?;
    warnings::raise(&model, runtime);
    Ok((model, provenance))
}
