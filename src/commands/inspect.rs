//! `inspect`: how a table would be read, and what each command would need for it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::files::decomposition;
use crate::decompose::{self, Parts};
use crate::output::is_result;
use crate::runtime::MIB;
use crate::segment::fit;
use crate::segment::prepare::{Geometry, settings};
use crate::store::Scratch;
use crate::table::{Column, Inputs, Selection, Table};
use crate::{Result, Runtime, SegmentOptions};

/// Bytes for the carried columns and a thread's own buffers, beside what a scan holds.
const READING_BYTES: usize = 16 * MIB;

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
    /// If the table's spectrum has no gap. Each hash table past the second takes some more disk.
    pub segment: Needs,
    /// If the first round finds the rank. The disk is mostly that of the results.
    pub decompose: Needs,
    /// If the first round finds the rank.
    pub sample: Needs,
}

/// What a run is expected to take.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Needs {
    /// The least memory budget, in bytes.
    pub memory: usize,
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
    let reading = table.scan_bytes(runtime) + READING_BYTES;
    let pursuing = decompose::fit::min_bytes(table.rows(), features);
    let splitting = decompose::scan::scan_bytes(table) + decomposition::memory_bytes(table);
    CommandNeeds {
        segment: Needs {
            memory: table.least_budget(fit::min_bytes(table, &options)),
            scratch: copies + fit::scratch_bytes(table.rows(), rank, settings::POSITION_NEIGHBORS),
            passes: 3,
        },
        decompose: Needs {
            memory: table.least_budget(reading + pursuing.max(splitting)),
            scratch: copies + decomposition::disk_bytes(table, Parts::ALL),
            passes: 1,
        },
        sample: Needs {
            memory: table.least_budget(reading + pursuing),
            scratch: table.staged_bytes(),
            passes: 0,
        },
    }
}
