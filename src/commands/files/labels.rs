//! `labels.parquet`.

use crate::Result;
use crate::commands::job::Workspace;
use crate::output::RowWriter;
use crate::runtime::Outlook;
use crate::segment::label::{Assignment, Tally};
use crate::segment::labelled::Labelled;
use crate::segment::{Labels, SegmentModel, Segmentation};
use crate::store::disk;
use crate::table::Table;

/// The bytes of a row on disk, without its carried columns.
const ROW_BYTES: u64 = 16;

/// Fails unless the disk has room for the file.
pub fn require_space(work: &Workspace) -> Result<()> {
    work.folder.require_space(ROW_BYTES * work.table.rows() as u64)
}

/// The most that writing the file holds.
pub fn bytes(table: &Table, outlook: Outlook) -> usize {
    RowWriter::bytes(table, Labels::fields().len(), outlook)
}

fn create<'a>(work: &Workspace<'a>) -> Result<RowWriter<'a>> {
    RowWriter::create(work.folder, "labels.parquet", work.table, Labels::fields(), work.runtime)
}

/// Writes the labels that the fit gave.
pub fn write_fitted(found: &Segmentation, work: &Workspace) -> Result<()> {
    let stage = work.runtime.stage("write", work.table.rows(), "rows");
    let mut writer = create(work)?;
    found.labelled.assignments.for_each_block(|rows| {
        writer.write(Labels::new(&found.model, rows).into_batch().columns())?;
        stage.advance(rows.len());
        work.runtime.check()
    })?;
    writer.finish(&stage)
}

/// Labels every row and writes it, in one pass.
pub fn write_applied(model: &SegmentModel, work: &Workspace) -> Result<Labelled> {
    disk::require_space(work.scratch.folder(), (size_of::<Assignment>() * work.table.rows()) as u64)?;
    let stage = work.runtime.stage("label", work.table.rows(), "rows");
    let mut writer = create(work)?;
    let mut file = work.scratch.create("assignments")?;
    let mut tally = Tally::new(&model.classifier);
    let label = |rows: &[Assignment]| Labels::new(model, rows).into_batch();
    tally.scan(&model.classifier, &model.thresholds, work.table, &stage, label, |rows, labels| {
        file.put(rows)?;
        writer.write(labels.columns())
    })?;
    writer.finish(&stage)?;
    let assignments = file.seal();
    stage.wrote(assignments.bytes);
    Ok(Labelled { assignments: assignments.open(work.scratch)?, tally })
}
