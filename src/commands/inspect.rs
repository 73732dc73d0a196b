//! `inspect`: how a table would be read, and what each command would need for it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::files::decomposition;
use super::plans;
use crate::decompose::Parts;
use crate::output::is_result;
use crate::runtime::{Case, Plan};
use crate::segment::fit;
use crate::segment::plan::FitPlan;
use crate::segment::prepare::{Geometry, settings};
use crate::store::Scratch;
use crate::table::{Column, Inputs, Selection, Table};
use crate::{Result, Runtime, SegmentOptions};

/// A table, as the commands would read it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// Its count of rows.
    pub rows: usize,
    /// Its count of features.
    pub features: usize,
    /// Its files, in the order of their rows.
    pub files: Vec<String>,
    /// Each column's role, and the reason.
    pub columns: Vec<Column>,
    /// What each command would take.
    pub needs: CommandNeeds,
}

/// What each command is expected to take with its default options.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct CommandNeeds {
    /// The disk is that of a spectrum with no gap. Each hash table past the second takes some more.
    pub segment: Needs,
    /// The disk is mostly that of the results.
    pub decompose: Needs,
    /// It writes only the sampled rows.
    pub sample: Needs,
}

/// What a run is expected to take.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Needs {
    /// A memory budget that is enough, in bytes: for thousands of clusters, or a rank of 160.
    pub memory: usize,
    /// The least budget that is accepted. It is enough for hundreds of clusters, or a rank of 32 at least.
    pub least_memory: usize,
    /// Disk space at its peak, in bytes.
    pub scratch: u64,
    /// Passes over the features.
    pub passes: usize,
}

/// Opens the table in `paths`. Text and compressed Arrow are copied under `scratch` meanwhile, or under the
/// system's temporary folder.
pub fn inspect(
    paths: &[PathBuf],
    selection: &Selection,
    scratch: Option<&Path>,
    runtime: &Runtime,
) -> Result<Inspection> {
    let inputs = Inputs::list(paths, is_result)?;
    let scratch = Scratch::temporary(scratch)?;
    let table = Table::open(&inputs, selection, None, &scratch, runtime)?;
    Ok(Inspection {
        rows: table.rows(),
        features: table.features().len(),
        files: inputs.files().iter().map(|path| path.display().to_string()).collect(),
        columns: table.columns().to_vec(),
        needs: needs(&table, runtime),
    })
}

fn needs(table: &Table, runtime: &Runtime) -> CommandNeeds {
    let features = table.features().len();
    let copies = table.scratch_bytes(runtime);
    let options = SegmentOptions::default();
    let rank = settings::default_rank(&options, Geometry::Positions).min(features);
    let needs = |plan: Plan, scratch, passes| Needs {
        memory: table.budget_for(plan, Case::Generous, runtime),
        least_memory: table.budget_for(plan, Case::Usual, runtime),
        scratch,
        passes,
    };
    let segment = FitPlan { table, options: &options, previous: None };
    let graph = fit::scratch_bytes(table.rows(), rank, settings::POSITION_NEIGHBORS);
    let results = decomposition::disk_bytes(table, Parts::ALL);
    CommandNeeds {
        segment: needs(&|outlook| plans::segment(&segment, outlook), copies + graph, 3),
        decompose: needs(&|outlook| plans::decompose(table, None, Parts::ALL, outlook), copies + results, 1),
        sample: needs(&|outlook| plans::sample(table, None, outlook), table.staged_bytes(), 0),
    }
}
