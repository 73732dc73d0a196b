//! The pursuit of a small table, which is read whole.
//!
//! Its distinct rows are put in the order of their hashes. A real table's spectrum has no gap, so its rank
//! depends on the rows that are sampled; this way it does not depend on their order, or on the partitions that
//! a cluster holds them in.

use super::sampling::{UniformSample, max_copies};
use super::{Pursuit, Units, pursue};
use crate::decompose::DecomposeOptions;
use crate::math::Matrix;
use crate::table::{MissingCode, Table, View};
use crate::{Result, Runtime};

/// The most cells of a small table.
pub const MAX_WHOLE_CELLS: usize = 1 << 20;

/// The memory that a table of that shape takes beside its pursuit.
pub fn whole_bytes(rows: usize, features: usize) -> usize {
    if rows * features > MAX_WHOLE_CELLS { 0 } else { rows * (2 * size_of::<f64>() * features + 24) }
}

/// [`pursue`], for a table of at most [`MAX_WHOLE_CELLS`].
pub fn pursue_whole(
    table: &Table,
    codes: &[MissingCode],
    options: &DecomposeOptions,
    runtime: &Runtime,
) -> Result<Pursuit> {
    let _memory =
        runtime.reserve(whole_bytes(table.rows(), table.features().len()), "the rows of a small table")?;
    let stage = runtime.stage("order rows", table.rows(), "rows");
    let mut cells =
        table.read::<f64>(&stage, &Vec::from_iter(0..table.rows()), View { codes, ..View::default() })?;
    cells.values_mut().iter_mut().filter(|cell| cell.is_nan()).for_each(|cell| *cell = f64::NAN);
    let rows = in_order_of_hashes(&cells);
    cells = cells.select_rows(rows.iter().copied());
    // A cell beyond `f32` would be refused under its place in this order, which the user cannot find.
    Units::estimate(&cells, runtime)?.0.clamp(&mut cells);
    let ordered = Table::from_matrix(cells);
    let sample = UniformSample::draw(&ordered, options, &stage)?;
    stage.advance(table.rows());
    drop(stage);

    let mut pursuit = pursue(&ordered, sample, &[], options, runtime)?;
    let sampled = &mut pursuit.provenance.sampled_rows;
    sampled.iter_mut().for_each(|row| *row = rows[*row]);
    sampled.sort_unstable();
    Ok(pursuit)
}

/// The distinct rows. One that is much of the table, as an idle plant's is, keeps enough copies for a direction.
fn in_order_of_hashes(cells: &Matrix<f64>) -> Vec<usize> {
    let keys = cells.hashed_rows();
    let most = max_copies(cells.rows());
    let kept = keys
        .chunk_by(|a, b| a.0 == b.0)
        .flat_map(|copies| &copies[..if copies.len() > most { most } else { 1 }]);
    kept.map(|&(_, row)| row).collect()
}
