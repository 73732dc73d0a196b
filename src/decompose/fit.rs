//! The method: pursue the subspace in slices, then see how corrupted the uniform sample is under it.

use super::pursuit::{self, Provenance, Pursuit};
use super::{Cleaner, CorruptionShares, DecomposeModel, DecomposeOptions, Parts, Totals, warnings};
use crate::math::Matrix;
use crate::store::Checkpoint;
use crate::table::{Features, Table};
use crate::{Result, Runtime};

impl Checkpoint for (DecomposeModel, Provenance) {}

impl DecomposeModel {
    /// Finds the model of `table`, reading only slices of it.
    pub fn fit(table: &Table, options: &DecomposeOptions, runtime: &Runtime) -> Result<(Self, Provenance)> {
        let (model, provenance) = fit(table, table.features(), table.rows(), options, runtime)?;
        warnings::raise(&model, &provenance, runtime);
        Ok((model, provenance))
    }
}

/// The model of `table`, whose features it knows as `features`. The uniform sample is from the first
/// `eligible_rows`: any after those were chosen for being unusual.
pub fn fit(
    table: &Table,
    features: &Features,
    eligible_rows: usize,
    options: &DecomposeOptions,
    runtime: &Runtime,
) -> Result<(DecomposeModel, Provenance)> {
    table.require_cells()?;
    let Pursuit { units, basis, noise, level, provenance, uniform_sample } =
        pursuit::pursue(table, eligible_rows, options, runtime)?;
    let baseline = CorruptionShares::default();
    let model = DecomposeModel { features: features.clone(), units, basis, noise, level, baseline };
    let baseline = shares(&model, &uniform_sample, table.block_rows(), runtime)?;
    Ok((model.with_baseline(baseline), provenance))
}

/// How much of `sample`, which is in standard units, is bad.
fn shares(
    model: &DecomposeModel,
    sample: &Matrix,
    block_rows: usize,
    runtime: &Runtime,
) -> Result<CorruptionShares> {
    let _memory = runtime.reserve(2 * Cleaner::bytes(model.rank(), sample.cols()), "the basis")?;
    let factor = model.factor();
    let cleaner = Cleaner::new(model, model.standard_view(&factor));
    let mut state = cleaner.state();
    let mut totals = Totals::new(sample.cols());
    for first in (0..sample.rows()).step_by(block_rows) {
        runtime.check()?;
        let block = sample.select_rows(first..sample.rows().min(first + block_rows));
        totals.add(&cleaner.split::<f32>(&mut state, &block, Parts::WithoutLowRank));
    }
    Ok(totals.shares())
}
