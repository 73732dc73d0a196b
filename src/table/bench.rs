//! Single steps of reading a table, for the benchmarks. Any release may change them.

use std::path::Path;

use super::bytes::Staging;
use super::formats::Opener;
pub use super::read::lane::View;
use super::source::Opening;
use super::{Inputs, Scan, Selection, Table};
use crate::math::Matrix;
use crate::store::Scratch;
use crate::{Result, Runtime};

fn list(path: &Path) -> Result<Inputs> {
    Inputs::list(&[path.to_owned()], |_| false)
}

/// The table in a file, with the default roles.
pub fn open(path: &Path, scratch: &Scratch, runtime: &Runtime) -> Result<Table> {
    Table::open(&list(path)?, &Selection::default(), None, scratch, runtime)
}

/// The first step of [`open`], which reads a footer or unpacks Arrow batches. Returns the count of rows.
pub fn index(path: &Path, scratch: &Scratch, runtime: &Runtime) -> Result<usize> {
    let mut opening = Opening::new(runtime, Staging::new(scratch.folder()));
    Ok(Opener::new(None).open(&list(path)?.files[0], &mut opening)?.rows())
}

/// Goes through all blocks, and does nothing with them.
pub fn scan(table: &Table, runtime: &Runtime) -> Result<()> {
    let stage = &runtime.stage("scan", table.rows(), "rows");
    table.scan(
        Scan { stage, view: View::default(), state_bytes: 0, result_bytes: 0 },
        || (),
        |(), _| Ok(()),
        Ok,
    )
}

/// All features of `rows`, which must not fall.
pub fn read(table: &Table, rows: &[usize], runtime: &Runtime) -> Result<Matrix> {
    table.read(&runtime.uncounted_stage("read"), rows, View::default())
}

/// Goes through the carried columns, a block's rows at a time.
pub fn carry(table: &Table, runtime: &Runtime) -> Result<()> {
    let mut carried = table.carried(runtime)?;
    let mut row = 0;
    while row < table.rows() {
        row += carried.next(table.block_rows())?.num_rows();
    }
    Ok(())
}
