//! The precision matrix of all the cells of some consecutive rows, as an operator.
//!
//! Its product with the cells, their *pull*, is the gradient of their negative log density. A cell's pull
//! over its precision is its distance from the mean that all the other cells give it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::gaussian::{Gaussian, MAX_NARROW_FEATURES, Origin};
use super::lags::{LAGS, Lags};
use crate::math::Matrix;
use crate::math::vector::vectorized;

/// Two features are coupled from this partial correlation on. Below it, not knowing one leaves the other's
/// noise within 2% of what it was.
const MIN_COUPLING: f64 = 0.2;

/// A feature of a wide table with less leverage than this is coupled to no other.
const MIN_LEVERAGE: f64 = 0.1;

/// Rows that follow from those before them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Process {
    pub lags: Lags,
    /// Of what the lags leave of a row.
    pub innovations: Gaussian,
}

#[derive(Debug, Clone)]
pub struct Field<'a> {
    /// Of a row that has none before it.
    pub alone: &'a Gaussian,
    process: Option<&'a Process>,
    /// The precision of a cell of each feature, away from the first and last rows.
    pub diagonal: Vec<f64>,
    /// Its reciprocal root: the cell's noise when all the others are known.
    pub noise: Vec<f64>,
    /// The features that are solved together within a row, rising.
    pub coupled: Vec<usize>,
    /// For each feature, its place among those.
    pub places: Vec<Option<u8>>,
    /// The precision among their cells in one row.
    pub coupling: Matrix<f64>,
    /// For each feature of a narrow process, the pull of one cell on its row and those within reach.
    band: Matrix<f64>,
}

/// One thread's buffers for a [`Field`].
#[derive(Debug, Clone, Default)]
pub struct FieldBuffers {
    pub along: Vec<f64>,
    pub row: Vec<f64>,
    innovations: Vec<f64>,
    sparse: Vec<f64>,
}

impl<'a> Field<'a> {
    /// Of rows that stand alone, or that follow a `process`.
    pub fn new(alone: &'a Gaussian, process: Option<&'a Process>) -> Self {
        let within_row = process.map_or(alone, |process| &process.innovations);
        let mut diagonal = within_row.diagonal();
        if let Some(Process { lags, innovations }) = process {
            diagonal.iter_mut().zip(lags.diagonal(innovations)).for_each(|(own, more)| *own += more);
        }
        let mut field = Self {
            noise: diagonal.iter().map(|precision| precision.sqrt().recip()).collect(),
            places: vec![None; diagonal.len()],
            coupled: Vec::new(),
            coupling: Matrix::default(),
            band: Matrix::default(),
            alone,
            process,
            diagonal,
        };
        field.find_coupled(&within_row.leverage());
        field
    }

    /// Only a feature with much `leverage` can be coupled, so a wide table has few to try.
    fn find_coupled(&mut self, leverage: &[f64]) {
        let features = self.features();
        let mut tried: Vec<usize> = (0..features)
            .filter(|&j| features <= MAX_NARROW_FEATURES || leverage[j] > MIN_LEVERAGE)
            .collect();
        tried.sort_by(|&a, &b| leverage[b].total_cmp(&leverage[a]));
        tried.truncate(MAX_NARROW_FEATURES);
        tried.sort_unstable();

        let middle = self.reach() * features;
        let mut impulse = vec![0.0; 2 * middle + features];
        let mut pull = impulse.clone();
        let mut precision = Matrix::zeros(0, tried.len());
        self.band = Matrix::zeros(0, impulse.len());
        for &j in &tried {
            impulse[middle + j] = 1.0;
            self.pull(&impulse, Origin::Zero, &mut pull, &mut FieldBuffers::default());
            precision.push_row(&Vec::from_iter(tried.iter().map(|other| pull[middle + other])));
            impulse[middle + j] = 0.0;
            if middle > 0 && features <= MAX_NARROW_FEATURES {
                self.band.push_row(&pull);
            }
        }
        let correlation =
            |a: usize, b: usize| precision[(a, b)] * self.noise[tried[a]] * self.noise[tried[b]];
        // A weak link may be the strongest once others are unknown, so it is all of them or none.
        if (0..tried.len()).any(|a| (0..a).any(|b| correlation(a, b).abs() > MIN_COUPLING)) {
            (0..).zip(&tried).for_each(|(place, &j)| self.places[j] = Some(place));
            self.coupling = precision;
            self.coupled = tried;
        }
    }

    pub fn features(&self) -> usize {
        self.alone.features()
    }

    /// How many rows on each side bear directly on a row.
    pub fn reach(&self) -> usize {
        if self.process.is_some() { LAGS } else { 0 }
    }

    /// Splits that many rows into the groups that depend on each other.
    pub fn groups(&self, rows: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let each = if self.process.is_some() { rows.max(1) } else { 1 };
        (0..rows).step_by(each).map(move |first| first..first + each)
    }

    /// The pull of the cells of `rows`, into `out`.
    pub fn pull(&self, rows: &[f64], origin: Origin, out: &mut [f64], buffers: &mut FieldBuffers) {
        vectorized(
            #[inline(always)]
            || self.pull_inline(rows, origin, out, buffers),
        );
    }

    #[inline(always)]
    fn pull_inline(&self, rows: &[f64], origin: Origin, out: &mut [f64], buffers: &mut FieldBuffers) {
        out.copy_from_slice(rows);
        let head = LAGS * self.features();
        let Some(process) = self.process.filter(|_| rows.len() > head) else {
            return self.alone.pull(out, origin, &mut buffers.along);
        };
        let (first, later) = out.split_at_mut(head);
        self.alone.pull(first, origin, &mut buffers.along);
        process.lags.subtract(rows, later, &mut buffers.along);
        process.innovations.pull(later, origin, &mut buffers.along);
        buffers.innovations.clear();
        buffers.innovations.extend_from_slice(later);
        process.lags.subtract_back(&buffers.innovations, out, &mut buffers.along);
    }

    /// The pull of rows that are zero but for `values` at the rising places `cells`, into `out`, which has
    /// their length.
    #[inline(always)]
    pub fn pull_sparse(&self, cells: &[usize], values: &[f64], out: &mut [f64], buffers: &mut FieldBuffers) {
        /// Beyond one cell in this many, products of whole rows are quicker.
        const MIN_SPARSITY: usize = 3;
        let (edge, count) = (LAGS * self.features(), out.len());
        let mut rows = std::mem::take(&mut buffers.sparse);
        let mut pull_whole = |places: Range<usize>, within: Range<usize>, out: &mut [f64]| {
            rows.clear();
            rows.resize(within.len(), 0.0);
            places.for_each(|place| rows[cells[place] - within.start] = values[place]);
            self.pull(&rows, Origin::Zero, &mut out[within], buffers);
        };
        if self.band.rows() == 0 || count < 4 * edge || MIN_SPARSITY * cells.len() > count {
            pull_whole(0..cells.len(), 0..count, out);
        } else {
            // The first and last rows have a band of their own.
            let [start, end] = [edge, count - edge].map(|limit| cells.partition_point(|&cell| cell < limit));
            out.fill(0.0);
            pull_whole(0..start, 0..2 * edge, out);
            pull_whole(end..cells.len(), count - 2 * edge..count, out);
            for (&cell, value) in cells[start..end].iter().zip(&values[start..end]) {
                let j = cell % self.features();
                out[cell - j - edge..]
                    .iter_mut()
                    .zip(self.band.row(j))
                    .for_each(|(out, pull)| *out += value * pull);
            }
        }
        buffers.sparse = rows;
    }
}
