//! What is done to a row before anything else sees it: it is put in the table's [`Units`], its missing cells
//! are filled, and its length is set to one.
//!
//! Each choice is made once, from a small sample, and stored in the model.

use serde::{Deserialize, Serialize};

use super::{Completion, Units};
use crate::Result;
use crate::decompose::{LowRank, Projector};
use crate::math::vector::{energy, scale, vectorized};
use crate::math::{Matrix, Random};
use crate::sketch::Spectrum;
use crate::table::{Block, MissingCode, View};

/// The width of the probe, and the rounds of filling and refitting, on a sample with missing cells.
const FILL_RANK: usize = 128;
const FILL_ROUNDS: usize = 6;

/// A row needs a tenth of its cells, within these bounds.
const MIN_OBSERVED_CELLS: std::ops::RangeInclusive<usize> = 2..=32;

/// What makes two rows alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Geometry {
    /// They lie along one line, whatever their sign and size. Clusters are subspaces, or near to such.
    Directions,
    /// They lie near each other. Each row is centred and gets a last coordinate of 1, which turns distance into
    /// angle: so one hash, one search and one kind of model serve both.
    Positions,
}

impl Geometry {
    /// The coordinates that a prepared row has beyond its features.
    pub fn constants(self) -> usize {
        usize::from(self == Self::Positions)
    }
}

/// The preparation of one table's rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Preparation {
    pub geometry: Geometry,
    /// Subtracted from each row.
    pub centre: Option<Vec<f64>>,
    /// Then multiplied into it.
    pub factor: Option<Vec<f64>>,
    /// The values that the user declared to be gaps.
    pub codes: Vec<MissingCode>,
    /// Under `--robust`, the subspace by which corrupted cells are replaced.
    pub repair: Option<LowRank>,
    /// Features that were constant or empty in the whole table. They say nothing of a later row either.
    pub ignored: Vec<usize>,
    pub completion: Completion,
}

/// The length of a prepared row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RowLength {
    Unit,
    /// As it was read, which the paper's method wants.
    Original,
}

/// A preparation made ready for blocks.
pub struct Preparer<'a> {
    geometry: Geometry,
    ignored: &'a [usize],
    completion: &'a Completion,
    projector: Option<Projector<'a>>,
    /// What a row of zeros looks like once it is recentred.
    origin: Option<Vec<f32>>,
}

impl Preparation {
    /// Learns from `sample` how to fill cells, and returns that prepared too.
    pub fn fit(
        sample: &Matrix<f64>,
        Units { geometry, centre, factor }: Units,
        repair: Option<LowRank>,
        random: &mut Random,
    ) -> Result<(Self, Matrix)> {
        let mut preparation = Self {
            geometry,
            centre,
            factor,
            codes: Vec::new(),
            repair,
            ignored: Vec::new(),
            completion: Completion::default(),
        };
        let viewed = preparation.viewed(sample);
        let complete = !viewed.values().iter().any(|value| value.is_nan());
        let mut rows = Matrix::default();
        for round in 0..if complete { 1 } else { FILL_ROUNDS } {
            rows.clone_from(&viewed);
            preparation
                .preparer()
                .prepare(&mut Block { first_row: 0, values: &mut rows, complete }, RowLength::Unit);
            let spectrum = Spectrum::of_matrix(&rows, FILL_RANK, random)?;
            // Directions are let in by degrees: at first the weaker ones are only the holes.
            let max_rank = if complete { FILL_RANK } else { FILL_RANK >> (FILL_ROUNDS - 1 - round) };
            let rank = spectrum.floor().map_or(rows.cols() / 2, |floor| floor.rank);
            preparation.completion =
                Completion::new(&spectrum, rank.min(max_rank).min(spectrum.vectors.rows()));
        }
        Ok((preparation, rows))
    }

    /// How the table is to be read.
    pub fn view(&self) -> View<'_> {
        View {
            features: None,
            centre: self.centre.as_deref(),
            factor: self.factor.as_deref(),
            codes: &self.codes,
        }
    }

    /// Rows in the input's units, as the table would give them under [`view`](Self::view).
    pub fn viewed(&self, rows: &Matrix<f64>) -> Matrix {
        Matrix::from_fn(rows.rows(), rows.cols(), |i, j| self.cell(rows[(i, j)], j))
    }

    fn cell(&self, value: f64, feature: usize) -> f32 {
        let centred = value - self.centre.as_ref().map_or(0.0, |centre| centre[feature]);
        (centred * self.factor.as_ref().map_or(1.0, |factor| factor[feature])) as f32
    }

    /// Whether it suits rows of that many features.
    pub fn fits(&self, features: usize) -> bool {
        self.repair.as_ref().is_none_or(|low_rank| low_rank.features() == features)
            && self.ignored.iter().all(|&j| j < features)
            && self.completion.loadings.rows() == features + self.geometry.constants()
            && [&self.centre, &self.factor].into_iter().flatten().all(|each| each.len() == features)
    }

    /// What was changed, in words.
    pub fn changes(&self) -> Vec<&'static str> {
        let evened = self.factor.as_ref().is_some_and(|factor| factor.iter().any(|each| *each != factor[0]));
        let changes =
            [("repaired", self.repair.is_some()), ("rescaled", evened), ("recentred", self.centre.is_some())];
        changes.into_iter().filter_map(|(name, made)| made.then_some(name)).collect()
    }

    pub fn preparer(&self) -> Preparer<'_> {
        Preparer {
            geometry: self.geometry,
            ignored: &self.ignored,
            completion: &self.completion,
            projector: self.repair.as_ref().map(|low_rank| Projector::new(low_rank, self.view())),
            origin: self.centre.as_ref().map(|centre| (0..centre.len()).map(|j| self.cell(0.0, j)).collect()),
        }
    }
}

impl Preparer<'_> {
    /// Fills each row, appends its constant if it has one, and sets its length. A row with too little
    /// observed, or with only zeros, becomes zeros. Returns each row's count of missing cells.
    pub fn prepare(&self, block: &mut Block, length: RowLength) -> Vec<u32> {
        let rows = &mut *block.values;
        let unit = length == RowLength::Unit;
        let features = rows.cols();
        let min_observed =
            (features / 10).clamp(*MIN_OBSERVED_CELLS.start(), *MIN_OBSERVED_CELLS.end()).min(features);
        let count = |row: &[f32]| {
            if block.complete { 0 } else { row.iter().filter(|cell| cell.is_nan()).count() as u32 }
        };
        let counts: Vec<u32> = rows.iter_rows().map(count).collect();
        let is_blank = |(row, &count): (&[f32], &u32)| {
            let zero = |j: usize| self.origin.as_ref().map_or(0.0, |origin| origin[j]);
            features - (count as usize) < min_observed
                || (0..features).all(|j| row[j] == zero(j) || row[j].is_nan())
        };
        let blanks: Vec<bool> = rows.iter_rows().zip(&counts).map(is_blank).collect();
        if let Some(projector) = &self.projector {
            projector.repair(rows);
        }
        if self.geometry == Geometry::Positions {
            rows.push_column(1.0);
        }
        let mut missing = Vec::new();
        vectorized(
            #[inline(always)]
            || {
                for ((row, &count), blank) in rows.iter_rows_mut().zip(&counts).zip(blanks) {
                    if blank {
                        row.fill(0.0);
                        continue;
                    }
                    self.ignored.iter().for_each(|&j| row[j] = 0.0);
                    if count > 0 {
                        missing.clear();
                        missing.extend((0..features).filter(|&j| row[j].is_nan()));
                        missing.iter().for_each(|&j| row[j] = 0.0);
                        let original = to_unit_length(row);
                        self.completion.fill(row, &missing);
                        scale(row, if unit { 1.0 } else { original });
                    }
                    if unit {
                        to_unit_length(row);
                    }
                }
            },
        );
        counts
    }
}

/// Scales `row` to unit length, even if its squares would leave the range of `f32`, and returns the
/// length that it had.
#[inline(always)]
fn to_unit_length(row: &mut [f32]) -> f32 {
    let mut square = energy(row);
    let mut largest = 1.0;
    if !(1e-30..1e30).contains(&square) {
        largest = row.iter().fold(0.0, |largest, value| value.abs().max(largest));
        if largest == 0.0 {
            return 0.0;
        }
        row.iter_mut().for_each(|value| *value /= largest);
        square = energy(row);
    }
    scale(row, square.sqrt().recip());
    largest * square.sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::dense;

    fn changes(change: impl Fn(f64, usize) -> f64) -> Vec<&'static str> {
        let mut random = Random::new(0, "test");
        let table = dense::product::<f64>(&random.gaussian(500, 3), &random.gaussian(3, 12));
        let table = Matrix::from_fn(500, 12, |i, j| change(table[(i, j)], j));
        let (preparation, rows) =
            Preparation::fit(&table, Units::of_directions(&table), None, &mut random).unwrap();
        assert!(rows.iter_rows().all(|row| (energy(row) - 1.0).abs() < 1e-4));
        preparation.changes()
    }

    #[test]
    fn changes_only_what_needs_it() {
        assert!(changes(|value, j| 3.0 + value * (1.0 + j as f64)).is_empty());
        assert!(changes(|value, _| value * 1e-200).is_empty());
        assert!(changes(|value, j| if j < 3 { value } else { (value * 1e5).sin() * 1e-4 }).is_empty());
        assert_eq!(changes(|value, j| if j == 4 { value * 1e4 } else { value }), ["rescaled"]);
        assert_eq!(changes(|value, _| value + 1e9), ["recentred"]);
        assert_eq!(changes(|value, j| if j == 0 { 7.0 } else { value }), ["recentred"]);
    }
}
