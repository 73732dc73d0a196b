//! Splitting a table into a low-rank part and sparse corruptions.
//!
//! [`sample`] finds the [`DecomposeModel`] from slices of the table and stops. [`decompose`] goes on to one
//! pass over every row, and [`apply`](crate::apply) makes that pass with an earlier model. The model is the only
//! checkpoint. Memory does not depend on the count of rows.
//!
//! ```
//! use subseg::decompose::Cleaner;
//! use subseg::math::Matrix;
//! use subseg::table::{Table, View};
//! use subseg::{DecomposeModel, DecomposeOptions};
//!
//! let mut rows = Matrix::from_fn(500, 30, |i, j| (i as f32).sin() * (1.0 + j as f32 / 30.0));
//! rows[(7, 3)] += 5.0;
//! let table = Table::from_matrix(rows.clone());
//! let (model, _) = DecomposeModel::fit(&table, &DecomposeOptions::default(), &subseg::Runtime::default())?;
//! assert_eq!(model.rank(), 1);
//!
//! let cleaner = Cleaner::new(&model, View::default());
//! let split = cleaner.split::<f32>(&mut cleaner.state(), &rows, true);
//! assert_eq!((split.sparse.row, split.sparse.feature), (vec![7], vec![3]));
//! # Ok::<(), subseg::Error>(())
//! ```

pub(crate) mod clean;
pub(crate) mod columns;
pub(crate) mod model;
pub mod pursuit;
pub(crate) mod tally;

#[cfg(test)]
mod tests;

use serde::Serialize;
use serde_json::{Value, json};

use crate::commands::files::decomposition::{self as files, Files};
use crate::report::decompose::figures::Gatherer;
pub use clean::{Cells, Cleaner, CleanerState, Split};
use columns::Float;
pub use model::{DecomposeModel, Provenance};
pub use tally::Shares;
pub(crate) use tally::{Scored, Tally};

use crate::commands::job::{Job, Outcome, Workspace};
use crate::output::{MODEL, Summary};
use crate::report::Figures;

use crate::runtime::MIB;
use crate::segment::Needs;
use crate::table::Table;
use crate::{Result, Runtime};
use pursuit::DecomposeOptions;

/// Bytes for the carried columns and a thread's own buffers, beside what a scan holds.
const READING: usize = 16 * MIB;

/// Finds the model of a table and writes `low_rank.parquet` (if `low_rank`), `sparse.parquet`,
/// `scores.parquet` and the model.
pub fn decompose(
    job: &Job,
    options: &DecomposeOptions,
    low_rank: bool,
    runtime: &Runtime,
) -> Result<Summary> {
    job.run("decompose", &(options, low_rank), None, runtime, |work| {
        work.folder.require_space(result_bytes(work.table, low_rank))?;
        let (mut model, provenance) = fit(work, options)?;
        let mut gatherer = Gatherer::new(&model, work.table.rows());
        let tally = write_parts(work, &model, low_rank, Some(&mut gatherer))?;
        let figures = Figures::Decompose(gatherer.finish(&tally, &provenance.strengths));
        model.baseline = tally.shares();
        work.folder.write(MODEL, &model.to_bytes())?;
        let findings = Findings { provenance: Some(&provenance), ..Findings::of_pass(&model, &tally) };
        Ok(Outcome::new(&findings, &json!({
            "rank": model.rank(), "sampling": options.sampling, "seed": options.seed, "low_rank": low_rank,
        })).showing(figures))
    })
}

/// Finds the model of a table and writes it, with the rows behind it as `sample.parquet`.
pub fn sample(job: &Job, options: &DecomposeOptions, runtime: &Runtime) -> Result<Summary> {
    job.run("sample", options, None, runtime, |work| {
        let (model, provenance) = fit(work, options)?;
        let write =
            if work.table.is_double() { files::write_sample::<f64> } else { files::write_sample::<f32> };
        write(work, &provenance.sampled_rows)?;
        work.folder.write(MODEL, &model.to_bytes())?;
        let Shares { corrupted_cells, missing_cells, .. } = model.baseline();
        let observed = work.table.rows() as f64 * model.features().len() as f64 * (1.0 - missing_cells);
        let findings = Findings {
            rank: model.rank(),
            corrupted_cells: (corrupted_cells * observed).round() as u64,
            shares: model.baseline(),
            provenance: Some(&provenance),
            ..Findings::default()
        };
        Ok(Outcome::new(&findings, &DecomposeOptions { rank: Some(model.rank()), ..*options }))
    })
}

/// Runs a table through an earlier model, and writes what [`decompose`] writes.
pub(crate) fn apply(model: &DecomposeModel, low_rank: bool, work: &Workspace) -> Result<Outcome> {
    work.folder.require_space(result_bytes(work.table, low_rank))?;
    let tally = write_parts(work, model, low_rank, None)?;
    if let Some(message) = tally.drift(model.baseline()) {
        work.runtime.warn("drift", message);
    }
    work.folder.write(MODEL, &model.to_bytes())?;
    let findings = Findings { baseline: Some(model.baseline()), ..Findings::of_pass(model, &tally) };
    Ok(Outcome::new(&findings, &json!({ "low_rank": low_rank })))
}

/// What [`decompose`] takes on `table` if `whole`, or else [`sample`], when the first round finds
/// the rank. The disk is that of the results: neither command spills.
pub fn needs(table: &Table, whole: bool, runtime: &Runtime) -> Needs {
    let rows = table.rows();
    let features = table.features().len();
    let pass = if whole { clean::pass_bytes(table) + Files::bytes(table) } else { 0 };
    let reading = table.scan_bytes(runtime) + READING;
    Needs {
        memory: table.least_budget(reading + pursuit::least_bytes(rows, features).max(pass)),
        scratch: if whole { result_bytes(table, true) } else { 0 },
        passes: usize::from(whole),
    }
}

fn fit(work: &Workspace, options: &DecomposeOptions) -> Result<(DecomposeModel, Provenance)> {
    let fit = || DecomposeModel::fit(work.table, options, work.runtime);
    let (model, provenance) = work.scratch.checkpoint(work.runtime, "model", fit)?;
    model.warn(&provenance, work.runtime);
    Ok((model, provenance))
}

/// The size of the results, but for the carried columns and the corrupted cells.
fn result_bytes(table: &Table, low_rank: bool) -> u64 {
    /// Bytes of a row's score, counts and a few coefficients.
    const SCORES: usize = 24;
    (SCORES + if low_rank { cell_bytes(table) * table.features().len() } else { 0 }) as u64
        * table.rows() as u64
}

/// The size of a cell in the results.
pub(crate) fn cell_bytes(table: &Table) -> usize {
    if table.is_double() { size_of::<f64>() } else { size_of::<f32>() }
}

/// The pass over every row.
fn write_parts(
    work: &Workspace,
    model: &DecomposeModel,
    low_rank: bool,
    gatherer: Option<&mut Gatherer>,
) -> Result<Tally> {
    fn write<T: Float>(
        work: &Workspace,
        model: &DecomposeModel,
        low_rank: bool,
        mut gatherer: Option<&mut Gatherer>,
    ) -> Result<Tally> {
        let stage = work.runtime.stage("fit rows", work.table.rows(), "rows");
        let mut files = Files::create::<T>(work, model.features(), low_rank)?;
        let mut tally = Tally::new(model.features().len());
        model.split_table::<T>(work.table, low_rank, &stage, |first_row, split| {
            tally.add(first_row, &split);
            if let Some(gatherer) = &mut gatherer {
                gatherer.add(first_row, &split, &tally);
            }
            files.write(first_row, split)
        })?;
        files.finish(work, &stage)?;
        Ok(tally)
    }
    if work.table.is_double() {
        write::<f64>(work, model, low_rank, gatherer)
    } else {
        write::<f32>(work, model, low_rank, gatherer)
    }
}

/// What these commands add to the summary.
#[derive(Default, Serialize)]
struct Findings<'a> {
    rank: usize,
    /// From `sample`, an estimate by the blind draw.
    corrupted_cells: u64,
    #[serde(flatten)]
    pass: Option<Pass<'a>>,
    shares: Shares,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Shares>,
    #[serde(flatten)]
    provenance: Option<&'a Provenance>,
}

/// What only a pass over every row tells.
#[derive(Serialize)]
struct Pass<'a> {
    missing_cells: u64,
    unexplained_rows: usize,
    unfitted_rows: usize,
    highest_scores: &'a [Scored],
    most_corrupted_features: Vec<Value>,
}

impl<'a> Findings<'a> {
    fn of_pass(model: &DecomposeModel, tally: &'a Tally) -> Self {
        let feature =
            |j| json!({ "feature": j, "name": model.features().name(j), "corrupted": tally.by_feature[j] });
        let pass = Pass {
            missing_cells: tally.missing,
            unexplained_rows: tally.unexplained,
            unfitted_rows: tally.unfitted,
            highest_scores: &tally.worst,
            most_corrupted_features: tally.worst_features().into_iter().map(feature).collect(),
        };
        Self {
            rank: model.rank(),
            corrupted_cells: tally.corrupted(),
            pass: Some(pass),
            shares: tally.shares(),
            ..Self::default()
        }
    }
}
