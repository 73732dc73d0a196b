//! `labels.parquet`.

use crate::Result;
use crate::commands::job::Workspace;
use crate::output::RowWriter;
use crate::segment::label::{Assignment, Census};
use crate::segment::{Labels, SegmentModel, Segmentation};
use crate::table::Block;

/// The bytes of a row on disk, without its carried columns.
const ROW_BYTES: u64 = 16;

/// Fails unless the disk has room for the file.
pub fn require_space(work: &Workspace) -> Result<()> {
    work.folder.require_space(ROW_BYTES * work.table.rows() as u64)
}

fn create<'a>(work: &Workspace<'a>) -> Result<RowWriter<'a>> {
    RowWriter::create(work.folder, "labels.parquet", work.table, Labels::fields(), work.runtime)
}

/// Writes the labels that the fit gave.
pub fn write_fitted(found: &Segmentation, work: &Workspace) -> Result<()> {
    let stage = work.runtime.stage("write", work.table.rows(), "rows");
    let mut writer = create(work)?;
    found.assignments.for_each_block(|rows| {
        writer.write(Labels::new(&found.model, rows).into_batch().columns())?;
        stage.advance(rows.len());
        work.runtime.check()
    })?;
    writer.finish(&stage)
}

/// Labels every row and writes it, in one pass. Returns the rows' census and their count of outliers.
pub fn write_applied(model: &SegmentModel, work: &Workspace) -> Result<(Census, usize)> {
    let stage = work.runtime.stage("label", work.table.rows(), "rows");
    let mut writer = create(work)?;
    let mut census = Census::new(&model.classifier);
    let mut outliers = 0;
    let label = |_: &Block, rows: Vec<Assignment>| {
        (Labels::new(model, &rows).into_batch(), Census::bins(&rows), rows)
    };
    model.classifier.labeller().scan(work.table, None, &stage, label, |(labels, bins, rows)| {
        outliers += rows.iter().filter(|row| row.is_outlier(&model.thresholds)).count();
        census.add(&rows, &bins);
        writer.write(labels.columns())
    })?;
    writer.finish(&stage)?;
    Ok((census, outliers))
}
