//! The features of a [`View`] on their way into a matrix. A lane reads one column of them.

use std::borrow::Cow;
use std::ops::Range;

use super::cursor::TableCursor;
use crate::math::Real;
use crate::math::vector::vectorized;
use crate::runtime::MIB;
use crate::table::bytes::Reading;
use crate::table::columns::{Features, MissingCode};
use crate::table::joined::Table;
use crate::table::source::{Cells, Cursor, Request, Scaling};
use crate::{InputError, Result};

/// Bytes that a cell of a slice is counted as, whatever its type: those of the widest number.
const CELL_BYTES: usize = size_of::<f64>();

/// Bytes of a slice of vectors: if its cells are `f32`, that is one usual Parquet page.
const VECTOR_SLICE_BYTES: usize = 2 * MIB;

/// The most bytes of a slice of a scalar column. Beyond, a read costs little beside its copy.
const MAX_SCALAR_SLICE_BYTES: usize = 128 << 10;

/// The slices of all scalar columns together take about this fraction of the budget.
const SLICES_BUDGET_DIVISOR: usize = 48;

/// Bytes of a lane and its cursors, beside pages and slices.
const LANE_BYTES: usize = 1 << 10;

/// Which features to read, and in what units.
#[derive(Debug, Default, Clone, Copy)]
pub struct View<'a> {
    /// The features, rising; `None` for all.
    pub features: Option<&'a [usize]>,
    /// One for each chosen feature. A cell is `(x - centre) * factor`, worked out in `f64`.
    pub centre: Option<&'a [f64]>,
    /// One for each chosen feature.
    pub factor: Option<&'a [f64]>,
    /// Values that are read as gaps, beside the table's own.
    pub codes: &'a [MissingCode],
}

/// How a worker goes through the lanes, which decides how much of the budget each may take.
#[derive(Clone, Copy)]
pub(crate) enum LaneOrder {
    SideBySide,
    OneByOne,
}

/// How the features of one view are read.
pub(crate) struct Lanes<'a> {
    pub table: &'a Table,
    pub reading: &'a Reading<'a>,
    chosen: Option<&'a [usize]>,
    /// The column of each lane: one for a vector, or else one for each chosen feature.
    columns: Vec<Option<usize>>,
    /// Cells in a row of a lane's column.
    pub length: usize,
    /// The centres and the factors.
    scaling: Option<[Cow<'a, [f64]>; 2]>,
    codes: &'a [MissingCode],
    slice_bytes: usize,
    /// The count of chosen features.
    pub width: usize,
}

/// The bytes of one lane's slice, when `width` features are read.
fn slice_bytes(table: &Table, width: usize, order: LaneOrder, budget: usize) -> usize {
    let share = budget / SLICES_BUDGET_DIVISOR;
    let of_scalars = |bytes: usize| bytes.clamp(CELL_BYTES * table.block_rows(), MAX_SCALAR_SLICE_BYTES);
    match (&table.features, order) {
        (Features::Vector { .. }, _) => VECTOR_SLICE_BYTES.max(CELL_BYTES * table.features.len()),
        (_, LaneOrder::SideBySide) => of_scalars(share / width.max(1)),
        (_, LaneOrder::OneByOne) => of_scalars(share),
    }
}

impl<'a> Lanes<'a> {
    pub fn new(table: &'a Table, view: View<'a>, reading: &'a Reading<'a>, order: LaneOrder) -> Self {
        let all = table.features.len();
        let width = view.features.map_or(all, <[usize]>::len);
        let rises = |chosen: &[usize]| chosen.is_sorted_by(|a, b| a < b) && chosen.last() < Some(&all);
        assert!(view.features.is_none_or(rises));
        assert!([view.centre, view.factor].iter().flatten().all(|numbers| numbers.len() == width));
        let chosen = view.features.filter(|_| width < all);
        let columns = match table.features {
            Features::Vector { .. } => table.feature_columns[..width.min(1)].to_vec(),
            Features::Named(_) => {
                (0..width).map(|j| table.feature_columns[chosen.map_or(j, |chosen| chosen[j])]).collect()
            }
        };
        let length = if table.features.is_vector() { all.max(1) } else { 1 };
        let slice_bytes = slice_bytes(table, width, order, reading.runtime.memory());
        let or_all =
            |numbers: Option<&'a [f64]>, value| numbers.map_or_else(|| vec![value; width].into(), Cow::from);
        let scaling =
            view.centre.or(view.factor).map(|_| [or_all(view.centre, 0.0), or_all(view.factor, 1.0)]);
        Self { table, reading, chosen, columns, length, scaling, codes: view.codes, slice_bytes, width }
    }

    /// The lanes of all features as they would be under another `budget`.
    pub fn planned(table: &'a Table, reading: &'a Reading<'a>, order: LaneOrder, budget: usize) -> Self {
        let slice_bytes = slice_bytes(table, table.features.len(), order, budget);
        Self { slice_bytes, ..Self::new(table, View::default(), reading, order) }
    }

    pub fn count(&self) -> usize {
        self.columns.len()
    }

    /// The columns that are really there.
    pub fn columns(&self) -> Vec<usize> {
        self.columns.iter().flatten().copied().collect()
    }

    /// Cells that a lane gives for each row.
    pub fn lane_width(&self) -> usize {
        self.width / self.count().max(1)
    }

    pub fn slice_rows(&self) -> usize {
        self.slice_bytes / CELL_BYTES / self.length
    }

    /// Bytes that a lane holds beside its pages: a slice as it was decoded, and as numbers.
    pub fn lane_bytes(&self) -> usize {
        match self.table.features {
            Features::Vector { .. } => LANE_BYTES + 2 * self.slice_bytes,
            Features::Named(_) if self.reads_ahead() => LANE_BYTES + self.slice_bytes,
            Features::Named(_) => LANE_BYTES,
        }
    }

    /// Whether a scan has room for each lane to keep a slice from one block to the next.
    pub fn reads_ahead(&self) -> bool {
        self.count() == 1 || self.slice_rows() > self.table.block_rows()
    }

    pub fn lane(&self, index: usize) -> Lane<'_> {
        let is_vector = self.table.features.is_vector();
        // Scalars have one size, so their count of rows bounds them already.
        let max_bytes = if is_vector { self.slice_bytes } else { 4 * self.slice_bytes };
        let request = Request {
            length: is_vector.then_some(self.length),
            cells: self.chosen.filter(|_| is_vector),
            max_rows: self.slice_rows(),
            max_bytes,
            ..Request::new(self.reading)
        };
        let scaling = match &self.scaling {
            None => Scaling::None,
            Some([centres, factors]) if is_vector => Scaling::Each { centres, factors },
            Some([centres, factors]) => Scaling::Same { centre: centres[index], factor: factors[index] },
        };
        let chosen = request.cells;
        let cursor = TableCursor::new(self.table, self.columns[index], request);
        Lane { cursor, length: self.length, chosen, scaling, codes: self.codes_of(index), slice: None }
    }

    /// The codes of a lane, with their features numbered among its cells.
    fn codes_of(&self, index: usize) -> Vec<MissingCode> {
        let first = index * self.lane_width();
        let renumbered = |code: &MissingCode| {
            let Some(feature) = code.feature else { return Some(*code) };
            let place = self.chosen.map_or(Some(feature), |chosen| chosen.binary_search(&feature).ok())?;
            let cell = place.checked_sub(first).filter(|&cell| cell < self.lane_width())?;
            Some(MissingCode { feature: Some(cell), ..*code })
        };
        self.table.codes.iter().chain(self.codes).filter_map(renumbered).collect()
    }

    /// Whether all `values` are observed; an infinity is an error. `row` gives the table's number
    /// for each of their rows.
    pub fn check<T: Real>(&self, values: &[T], row: impl Fn(usize) -> usize) -> Result<bool> {
        if all_finite(values) {
            return Ok(true);
        }
        let Some(cell) = values.iter().position(|&value| value.into().is_infinite()) else {
            return Ok(false);
        };
        let row = row(cell / self.width);
        let place = cell % self.width;
        let name = self.table.features.name(self.chosen.map_or(place, |chosen| chosen[place]));
        let file = &self.table.files[self.table.file_of(row)];
        let cause = match self.table.double && size_of::<T>() == size_of::<f32>() {
            true => "the value is infinite, or too far from the others for 32-bit arithmetic",
            false => "the value is infinite",
        };
        let error = InputError::new(cause, "correct it, or make it null to have it count as unobserved");
        file.guarded(Some(&name), || Err(error.row(row - file.rows.start).into()))
    }
}

fn all_finite<T: Real>(values: &[T]) -> bool {
    vectorized(
        #[inline(always)]
        || match bytemuck::try_cast_slice::<T, u32>(values) {
            Ok(bits) if size_of::<T>() == 4 => {
                bits.iter().fold(0, |most, bits| most.max(bits << 1)) < f32::INFINITY.to_bits() << 1
            }
            _ => values.iter().fold(true, |finite, &value| finite & value.into().is_finite()),
        },
    )
}

/// One column of features, and the slice of it that is at hand.
pub(crate) struct Lane<'a> {
    cursor: TableCursor<'a>,
    length: usize,
    chosen: Option<&'a [usize]>,
    scaling: Scaling<'a>,
    codes: Vec<MissingCode>,
    /// With its first row.
    slice: Option<(usize, Cells)>,
}

impl Lane<'_> {
    /// Writes `rows` into `out`, row after row. It may read ahead as far as the row `horizon`.
    pub fn fill<T: Real>(&mut self, mut rows: Range<usize>, horizon: usize, mut out: &mut [T]) -> Result<()> {
        while !rows.is_empty() {
            let held =
                self.slice.take().filter(|(first, cells)| (*first..first + cells.rows).contains(&rows.start));
            let (first, cells) = match held {
                Some(slice) => self.slice.insert(slice),
                None => self.slice.insert((rows.start, self.cursor.cells(rows.start..horizon, self.length)?)),
            };
            let skipped = rows.start - *first;
            let count = rows.len().min(*first + cells.rows - rows.start);
            let width = self.chosen.map_or(self.length, <[usize]>::len);
            let (now, later) = out.split_at_mut(count * width);
            let place = RowPlace { first: skipped, length: self.length, chosen: self.chosen };
            place.write(cells, self.scaling, now);
            if !self.codes.is_empty() {
                // Codes are compared before scaling, which may round other values onto them.
                let mut plain = vec![0.0f64; now.len()];
                place.write(cells, Scaling::None, &mut plain);
                for code in &self.codes {
                    let value = cells.nearest(code.value);
                    let (start, step) = code.feature.map_or((0, 1), |cell| (cell, width));
                    for cell in (start..now.len()).step_by(step).filter(|&cell| plain[cell] == value) {
                        now[cell] = T::MISSING;
                    }
                }
            }
            if skipped + count == cells.rows {
                self.slice = None;
            }
            rows.start += count;
            out = later;
        }
        Ok(())
    }
}

/// Where the wanted cells are in a slice.
struct RowPlace<'a> {
    /// The first wanted row.
    first: usize,
    /// Cells in a row.
    length: usize,
    chosen: Option<&'a [usize]>,
}

impl RowPlace<'_> {
    fn write<T: Real>(&self, cells: &Cells, scaling: Scaling, out: &mut [T]) {
        let Some(chosen) = self.chosen else {
            return cells.write(self.first * self.length, None, scaling, out);
        };
        for (row, out) in (self.first..).zip(out.chunks_exact_mut(chosen.len())) {
            cells.write(row * self.length, Some(chosen), scaling, out);
        }
    }
}
