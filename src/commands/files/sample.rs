//! `sample.parquet`.

use crate::Result;
use crate::commands::job::Workspace;
use crate::decompose::columns::{Float, feature_columns, feature_fields};
use crate::output::RowWriter;
use crate::table::View;

/// Writes these `rows`, which rise, with all their columns.
pub fn write(work: &Workspace, rows: &[usize]) -> Result<()> {
    if work.table.is_double() { write_as::<f64>(work, rows) } else { write_as::<f32>(work, rows) }
}

fn write_as<T: Float>(work: &Workspace, rows: &[usize]) -> Result<()> {
    let Workspace { table, folder, runtime, .. } = *work;
    let features = table.features();
    let stage = runtime.stage("write sample", rows.len(), "rows");
    let _memory = runtime.reserve(2 * rows.len() * features.len() * size_of::<T>(), "the sampled rows")?;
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
