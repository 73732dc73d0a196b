//! Tables in any format, as blocks of numbers.
//!
//! [`Inputs`] fixes the list of files, and [`Table::open`] matches their columns and gives each a
//! [`Role`]. A table is then read in three ways: [`Table::scan`] goes through all rows on all
//! threads, [`Table::read`] fetches chosen rows and features, and [`Table::carried`] streams the
//! columns that go on to the output.
//!
//! Each format provides one thing, a cursor over a column that can start at any row. So blocks
//! never depend on files, row groups or batches, and neither does memory: a worker holds a block
//! and one page of each column. What does not fit that scheme (text, compressed Arrow, pages too
//! large for the budget) is copied once into a scratch file.

mod bytes;
mod cells;
mod columns;
mod formats;
mod inputs;
mod limits;
mod open;
mod part;
mod read;
mod source;
#[cfg(test)]
mod tests;

use std::sync::Mutex;

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, SchemaRef};
pub use columns::description::{Column, Features, Role, Selection};
pub use inputs::Inputs;
pub use limits::{MAX_FEATURES, MAX_ROWS};
pub use read::carried::Carried;
pub use read::scan::Scan;

use self::bytes::staging;
use self::read::spill;
use crate::Runtime;
use crate::math::Matrix;
use crate::runtime::{MIB, Reservation, lock};

/// Bytes of a block: it stays in a core's own cache while it is worked on.
const BLOCK_BYTES: usize = MIB;

/// Keeps cheap what is done once for each block, such as adding a product of features by features.
const MIN_BLOCK_ROWS: usize = 512;

/// Lets a short, narrow table still spread over threads.
const MAX_BLOCK_ROWS: usize = 4096;

/// Overrides [`MIN_BLOCK_ROWS`], so that a block of very wide rows fits a small budget.
const MAX_BLOCK_BYTES: usize = 16 * MIB;

/// Rows of features, with the other columns that came with them.
pub struct Table {
    /// The files that have rows, in order.
    files: Vec<part::TableFile>,
    columns: Vec<Column>,
    features: Features,
    /// The column of each named feature, or of the vector. A model's feature may have none.
    feature_columns: Vec<Option<usize>>,
    vector_field: Option<FieldRef>,
    double: bool,
    /// The columns that come from folder names, with a value for each part.
    partitions: Vec<(usize, ArrayRef)>,
    carried_schema: SchemaRef,
    /// `None` for a table in memory.
    staging: Option<staging::Staging>,
    /// The memory of the indexes, which grows if columns are staged later.
    memory: Mutex<Vec<Reservation>>,
}

/// Which features to read, and in what units.
#[derive(Debug, Default, Clone, Copy)]
pub struct View<'a> {
    /// The features, rising; `None` for all.
    pub features: Option<&'a [usize]>,
    /// One for each chosen feature. A cell is `(x - centre) * factor`, worked out in `f64`.
    pub centre: Option<&'a [f64]>,
    /// One for each chosen feature.
    pub factor: Option<&'a [f64]>,
}

/// Consecutive rows of a [`Table::scan`].
#[derive(Debug)]
pub struct Block<'a> {
    /// The number of its first row in the table.
    pub first_row: usize,
    /// The cells, with NaN for those unobserved. They may be overwritten.
    pub values: &'a mut Matrix<f32>,
    /// Whether every cell is observed.
    pub complete: bool,
}

impl Table {
    /// The count of rows.
    pub fn rows(&self) -> usize {
        self.files.last().map_or(0, |file| file.rows.end)
    }

    /// What the features are.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The input's own field for a vector of features: its kind of list, and a tensor's shape.
    pub fn vector_field(&self) -> Option<&FieldRef> {
        self.vector_field.as_ref()
    }

    /// Every column of the input, with its role.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Whether the type of some feature holds more than `f32` does.
    pub fn is_double(&self) -> bool {
        self.double
    }

    /// The rows of each block of a scan but the last. It follows from the count of features alone.
    pub fn block_rows(&self) -> usize {
        let row_bytes = size_of::<f32>() * self.features.len().max(1);
        (BLOCK_BYTES / row_bytes)
            .clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS)
            .min(MAX_BLOCK_BYTES / row_bytes)
            .max(1)
    }

    /// The least memory budget for a run that reserves `working` bytes beside the table's own.
    pub fn least_budget(&self, working: usize) -> usize {
        let kept: usize = lock(&self.memory).iter().map(Reservation::bytes).sum();
        let pages = self
            .files
            .iter()
            .flat_map(|file| (0..file.source.fields().len()).map(|place| file.source.footprint(place).bytes));
        let index = spill::index_bytes(self.feature_columns.len(), self.files.len());
        Reservation::budget_for(kept + index + working.max(pages.max().unwrap_or(0) + spill::STAGING_BYTES))
    }

    /// About the most scratch space that the table takes under the budget of `runtime`.
    pub fn scratch_bytes(&self, runtime: &Runtime) -> u64 {
        let columns: Vec<usize> = self.feature_columns.iter().flatten().copied().collect();
        // A scan stages the columns unless two workers' pages fit in what its caller leaves free.
        let in_place = columns.len() == 1 || 4 * self.footprint(&columns) < runtime.available();
        let cell_bytes = if self.double { size_of::<f64>() } else { size_of::<f32>() };
        self.staged_bytes() + if in_place { 0 } else { (self.rows() * columns.len() * cell_bytes) as u64 }
    }

    /// Bytes that the table has written to the scratch folder so far.
    pub fn staged_bytes(&self) -> u64 {
        self.staging.as_ref().map_or(0, staging::Staging::bytes)
    }
}

/// " and 3 more", or nothing.
fn and_more(count: usize) -> String {
    if count == 0 { String::new() } else { format!(" and {count} more") }
}

/// The first few of `names`, for a message.
fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let first: Vec<String> = names.by_ref().take(8).map(|name| format!("{name:?}")).collect();
    first.join(", ") + &and_more(names.count())
}
