//! `sample.parquet`.

use crate::Result;
use crate::commands::job::Workspace;
use crate::decompose::columns::{Float, feature_columns, feature_fields};
use crate::decompose::scan::cell_bytes;
use crate::output::RowWriter;
use crate::runtime::Outlook;
use crate::table::{Table, View};

/// The most that writing that many `rows` holds.
pub fn bytes(table: &Table, rows: usize, outlook: Outlook) -> usize {
    let columns = if table.features().is_vector() { 1 } else { table.features().len() };
    cells_bytes(table, rows) + table.read_bytes(outlook).max(RowWriter::bytes(table, columns, outlook))
}

/// The rows as they are read, and as columns.
fn cells_bytes(table: &Table, rows: usize) -> usize {
    2 * rows * table.features().len() * cell_bytes(table)
}

/// Writes these `rows`, which rise, with all their columns.
pub fn write(work: &Workspace, rows: &[usize]) -> Result<()> {
    if work.table.is_double() { write_as::<f64>(work, rows) } else { write_as::<f32>(work, rows) }
}

fn write_as<T: Float>(work: &Workspace, rows: &[usize]) -> Result<()> {
    let Workspace { table, folder, runtime, .. } = *work;
    let features = table.features();
    let stage = runtime.stage("write sample", rows.len(), "rows");
    let _memory = runtime.reserve(cells_bytes(table, rows.len()), "the sampled rows")?;
    let columns = feature_columns(features, table.read::<T>(&stage, rows, View::default())?);
    let mut writer =
        RowWriter::create(folder, "sample.parquet", table, feature_fields::<T>(features), runtime)?;
    let mut written = 0;
    for run in rows.chunk_by(|a, b| a + 1 == *b) {
        runtime.check()?;
        writer.seek(run[0]);
        writer.write(&Vec::from_iter(columns.iter().map(|column| column.slice(written, run.len()))))?;
        written += run.len();
        stage.advance(run.len());
    }
    writer.finish(&stage)
}
