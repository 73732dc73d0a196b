//! What `decompose` and `sample` learn, and its stored form (`formats/decompose-model.md`).

use serde::{Deserialize, Serialize};

use super::pursuit;
use super::pursuit::{DecomposeOptions, Pursuit, Units};
use super::{Cleaner, Shares, Tally};
use crate::math::Matrix;
use crate::store::framed::{Format, Unreadable};
use crate::table::{Features, Table, View};
use crate::{Result, Runtime};

/// Above this held-out error, over that of the offset alone, a table has no low rank to speak of.
const NO_STRUCTURE: f32 = 0.8;

/// A feature whose modelled variance is under this share of its noise follows no other.
const EXPLAINED: f32 = 0.1;

/// An affine subspace and the noise around it. A clean row is
/// `centre + scale ⊙ (coefficients · basis)`. Its size does not depend on the count of rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DecomposeModel {
    pub(crate) features: Features,
    units: Units,
    basis: Matrix,
    noise: Vec<f32>,
    level: f32,
    pub(crate) baseline: Shares,
}

/// How a model was found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The rows behind the basis, rising.
    pub sampled_rows: Vec<usize>,
    /// The features that span it, rising.
    pub sampled_features: Vec<usize>,
    /// Rounds of sampling, the blind draw included.
    pub rounds: usize,
    /// The rank after each.
    pub rank_by_round: Vec<usize>,
    /// The root mean square of the coefficients along each direction, in the blind draw.
    pub strengths: Vec<f32>,
    /// The error of predicting held-out cells by the common directions, over that by the offset alone.
    pub held_out_error: f32,
}

impl crate::store::Checkpoint for (DecomposeModel, Provenance) {}

impl DecomposeModel {
    /// The envelope of a stored model.
    pub const FORMAT: Format = Format { kind: *b"RPCA", version: 1 };

    /// Finds the model of `table`, reading only slices of it.
    pub fn fit(table: &Table, options: &DecomposeOptions, runtime: &Runtime) -> Result<(Self, Provenance)> {
        Self::fit_drawing_from(table.rows(), table, options, runtime)
    }

    /// The same, where only the first `fair` rows are a fair picture of the data.
    pub(crate) fn fit_drawing_from(
        fair: usize,
        table: &Table,
        options: &DecomposeOptions,
        runtime: &Runtime,
    ) -> Result<(Self, Provenance)> {
        let Pursuit { units, basis, noise, level, strengths, held_out_error, ranks, rows, features, blind } =
            pursuit::pursue(table, fair, options, runtime)?;
        let mut model = Self {
            features: table.features().clone(),
            units,
            basis,
            noise,
            level,
            baseline: Shares::default(),
        };

        let factor = model.factor();
        let mut tally = Tally::new(blind.cols());
        let _memory = runtime.reserve(2 * Cleaner::bytes(&model), "the basis")?;
        let cleaner = Cleaner::new(
            &model,
            View { features: None, centre: Some(model.centre()), factor: Some(&factor) },
        );
        let mut state = cleaner.state();
        for first in (0..blind.rows()).step_by(table.block_rows()) {
            runtime.check()?;
            let block = blind.select_rows(first..blind.rows().min(first + table.block_rows()));
            tally.add(first, &cleaner.split::<f32>(&mut state, &block, false));
        }
        model.baseline = tally.shares();

        let provenance = Provenance {
            sampled_rows: rows,
            sampled_features: features,
            rounds: ranks.len(),
            rank_by_round: ranks,
            strengths,
            held_out_error,
        };
        Ok((model, provenance))
    }

    /// Raises the warnings that this model deserves.
    pub fn warn(&self, provenance: &Provenance, runtime: &Runtime) {
        if provenance.held_out_error > NO_STRUCTURE {
            let message = format!(
                "most rows have no low rank: predicting a cell from the rest of its row leaves {:.0}% of the \
                 error that its feature's centre leaves, so the low-rank part says little",
                100.0 * provenance.held_out_error.min(1.0)
            );
            runtime.warn("no_structure", message);
        }
        let independent = self.independent(&provenance.strengths);
        if let Some(&first) = independent.first().filter(|_| provenance.held_out_error <= NO_STRUCTURE) {
            let message = format!(
                "{} of the features, such as {:?}, follow no others, so the low-rank part has little more than \
                 their mean; leave times, states and the like out of --features, and they are carried unchanged",
                independent.len(),
                self.features.name(first)
            );
            runtime.warn("independent_features", message);
        }
        let unplaced = self.unplaced();
        if let Some(&first) = unplaced.first() {
            let message = format!(
                "{} of the features, such as {:?}, have too few values in the sampled rows to be modelled; \
                 their cells are passed through unchecked and their gaps are not filled",
                unplaced.len(),
                self.features.name(first)
            );
            runtime.warn("unmodelled_features", message);
        }
    }

    /// The named features that vary as much as others do, but are nearly all noise to the model.
    fn independent(&self, strengths: &[f32]) -> Vec<usize> {
        let count = if matches!(self.features, Features::Named(_)) { self.noise.len() } else { 0 };
        let signal = |j| {
            self.basis.column(j).zip(strengths).map(|(cell, strength)| (cell * strength).powi(2)).sum::<f32>()
        };
        let usual = (0..count).map(signal).sum::<f32>() / count as f32;
        let noise = |j: usize| self.noise[j].powi(2);
        (0..count)
            .filter(|&j| {
                noise(j).is_finite() && signal(j) < EXPLAINED * noise(j) && noise(j) > EXPLAINED * usual
            })
            .collect()
    }

    /// The stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        Self::FORMAT.encode(self)
    }

    /// Opens the stored form.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        let model: Self = Self::FORMAT.decode(bytes)?;
        if model.is_whole() { Ok(model) } else { Err(Unreadable::Damaged) }
    }

    /// Whether its parts agree in shape and its numbers are usable.
    pub(crate) fn is_whole(&self) -> bool {
        let count = self.features.len();
        let Units { centre, scale } = &self.units;
        count > 0
            && [centre.len(), scale.len(), self.noise.len(), self.basis.cols()] == [count; 4]
            && self.rank() <= count
            && centre.iter().all(|value| value.is_finite())
            && scale.iter().all(|&value| value.is_normal() && value > 0.0)
            && self.noise.iter().all(|&value| value > 0.0)
            && self.basis.values().iter().all(|value| value.abs() <= 1.01)
    }

    /// The features that it was fitted to.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The count of directions, which is 0 when the centre is all the structure there is.
    pub fn rank(&self) -> usize {
        self.basis.rows()
    }

    /// A point of the subspace, in the input's units.
    pub fn centre(&self) -> &[f64] {
        &self.units.centre
    }

    /// Each feature's standard unit, in the input's units.
    pub fn scale(&self) -> &[f64] {
        &self.units.scale
    }

    /// Orthonormal rows in standard units, strongest first.
    pub fn basis(&self) -> &Matrix {
        &self.basis
    }

    /// The standard deviation of each feature's noise in standard units; infinite if it is not modelled.
    pub fn noise(&self) -> &[f32] {
        &self.noise
    }

    /// The shares of bad cells and rows in the table that it was fitted to.
    pub fn baseline(&self) -> Shares {
        self.baseline
    }

    /// The clean rows of these `coefficients`, in the input's units.
    pub fn reconstruct(&self, coefficients: &Matrix<f64>) -> Matrix<f64> {
        let mut rows = crate::math::dense::product(coefficients, &self.basis.cast());
        for row in rows.iter_rows_mut() {
            for ((cell, centre), scale) in row.iter_mut().zip(self.centre()).zip(self.scale()) {
                *cell = centre + scale * *cell;
            }
        }
        rows
    }

    /// The median residual of a typical row, in standard units.
    pub(crate) fn level(&self) -> f32 {
        self.level
    }

    /// With the centre, what a [`View`] needs to give standard units.
    pub(crate) fn factor(&self) -> Vec<f64> {
        self.scale().iter().map(|scale| scale.recip()).collect()
    }

    /// The features that are not modelled.
    pub(crate) fn unplaced(&self) -> Vec<usize> {
        (0..self.noise.len()).filter(|&j| self.noise[j].is_infinite()).collect()
    }
}
