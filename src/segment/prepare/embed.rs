//! The second pass: every row becomes a point, on disk.

use super::Survey;
use crate::math::Matrix;
use crate::neighbors::{CopyGrid, Points, PointsWriter, RecordLayout};
use crate::runtime::Outlook;
use crate::store::Scratch;
use crate::table::{Scan, Table};
use crate::{Result, Runtime};

/// The most that [`embed`] holds with one worker.
pub fn embed_bytes(table: &Table, rank: usize, outlook: Outlook) -> usize {
    let layout = RecordLayout { rank };
    let scan = table.scan_bytes(state_bytes(table, layout), result_bytes(table, layout), outlook);
    factor_bytes(table, layout) + PointsWriter::ROW_BYTES * table.rows() + scan
}

/// The basis, scaled, and again as it is laid out for products.
fn factor_bytes(table: &Table, layout: RecordLayout) -> usize {
    2 * size_of::<f32>() * layout.rank * (table.features().len() + 1)
}

fn state_bytes(table: &Table, layout: RecordLayout) -> usize {
    4 * table.block_rows() * (layout.rank + 32)
}

fn result_bytes(table: &Table, layout: RecordLayout) -> usize {
    4 * table.block_rows() * (layout.words() + 2)
}

pub fn embed(table: &Table, survey: &Survey, scratch: &Scratch, runtime: &Runtime) -> Result<Points> {
    let Survey { preparation, spectrum, settings, .. } = survey;
    let layout = RecordLayout { rank: settings.embedding.rank() };
    let _memory = runtime.reserve(factor_bytes(table, layout), "the embedding")?;
    let factor = settings.embedding.factor(spectrum);
    let copies = CopyGrid::new(layout.rank, settings.sample.copy_radius, 0);
    let stage = runtime.stage("embed", table.rows(), "rows");
    let preparer = preparation.preparer();
    let mut points = PointsWriter::create(layout, table.rows(), scratch, runtime)?;
    let scan = Scan {
        stage: &stage,
        view: preparation.view(),
        state_bytes: state_bytes(table, layout),
        result_bytes: result_bytes(table, layout),
    };
    table.scan(
        scan,
        Matrix::default,
        |embedded, mut block| {
            preparer.prepare(&mut block, settings.row_length);
            factor.multiply(block.values, embedded);
            Ok(layout.encode(embedded, block.first_row, &copies))
        },
        |encoded| points.add(encoded),
    )?;
    points.finish(settings.sample.copy_radius, scratch, &stage)
}
