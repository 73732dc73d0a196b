//! The method: draw a sample, pursue the subspace in slices, fit the row model to the sample, and see what
//! the sample is like under it.

use super::model::FeatureProfile;
use super::plan;
use super::pursuit::{self, MAX_WHOLE_CELLS, Provenance, Pursuit};
use super::rows::{Trained, train};
use super::sample::Sample;
use super::{Cleaner, CorruptionShares, DecomposeModel, DecomposeOptions, Order, Parts, Totals, warnings};
use crate::math::stats::median;
use crate::runtime::Tasks;
use crate::store::Checkpoint;
use crate::table::{Features, Table};
use crate::{Result, Runtime};

/// A table has no structure when predicting a cell leaves more than this share of the error that its
/// feature's centre leaves, by the subspace and by the row model alike.
const MAX_RELATIVE_ERROR: f32 = 0.8;

impl Checkpoint for (DecomposeModel, Provenance) {
    fn bytes(&self) -> usize {
        DecomposeModel::bytes(self.0.rank(), self.0.features().len())
    }
}

impl DecomposeModel {
    /// Finds the model of `table`, reading only slices of it.
    pub fn fit(table: &Table, options: &DecomposeOptions, runtime: &Runtime) -> Result<(Self, Provenance)> {
        admit(table, options, runtime)?;
        let (model, provenance) = fit(table, table.features(), table.rows(), options, runtime)?;
        warnings::raise(&model, runtime);
        Ok((model, provenance))
    }
}

/// Fails unless `table` can be fitted under some budget.
pub fn require_sense(table: &Table, options: &DecomposeOptions) -> Result<()> {
    table.require_cells()?;
    pursuit::check_rank(table, options)
}

/// Fails unless it can be fitted under the budget of `runtime`.
pub fn admit(table: &Table, options: &DecomposeOptions, runtime: &Runtime) -> Result<()> {
    require_sense(table, options)?;
    table.admit(&|outlook| plan::bytes(table, options.rank, outlook), runtime)
}

/// The model of `table`, which has been admitted, and whose features it knows as `features`. The uniform sample is
/// from the first `eligible_rows`: any after those were chosen for being unusual.
pub fn fit(
    table: &Table,
    features: &Features,
    eligible_rows: usize,
    options: &DecomposeOptions,
    runtime: &Runtime,
) -> Result<(DecomposeModel, Provenance)> {
    let (sample, uniform) = Sample::draw(table, eligible_rows, options, runtime)?;
    let is_small = eligible_rows == table.rows() && table.rows() * features.len() <= MAX_WHOLE_CELLS;
    let Pursuit { low_rank, provenance, rare } = match is_small {
        true => {
            drop(uniform);
            pursuit::pursue_whole(table, &sample.codes, options, runtime)?
        }
        false => pursuit::pursue(table, uniform, &sample.codes, options, runtime)?,
    };
    let _memory = runtime.reserve(DecomposeModel::bytes(low_rank.rank(), features.len()), "the model")?;
    let Trained { model: rows, errors } = train(&sample, &rare, &low_rank, runtime)?;
    let mut model = DecomposeModel {
        features: features.clone(),
        codes: sample.codes.clone(),
        profiles: errors.into_iter().map(FeatureProfile::unknown).collect(),
        has_structure: true,
        baseline: CorruptionShares::default(),
        low_rank,
        rows,
    };

    let totals = clean(&model, &sample, runtime)?;
    model.set_baseline(&totals);
    for (j, (profile, repeats)) in model.profiles.iter_mut().zip(sample.repeats).enumerate() {
        profile.range = [totals.tally.lows[j], totals.tally.highs[j]];
        (profile.mean, profile.deviation) = totals.moments(j);
        profile.is_mostly_constant = sample.levels[j].usual.is_some();
        profile.repeats = repeats;
    }
    let predictability = median(model.profiles.iter().map(FeatureProfile::predictability));
    model.has_structure = provenance.held_out_error.min((1.0 - predictability).sqrt()) <= MAX_RELATIVE_ERROR;
    Ok((model, provenance))
}

/// The count of rows that holds all that a fit draws from a long table, and the whole of a small one.
pub fn sample_rows(features: usize, rank: usize) -> usize {
    Sample::rows(u32::MAX as usize, features, rank).max(MAX_WHOLE_CELLS / features + 1)
}

/// What cleaning the sample adds up to.
fn clean(model: &DecomposeModel, sample: &Sample, runtime: &Runtime) -> Result<Totals> {
    let features = sample.cells.cols();
    let spans = sample.spans();
    let rows = spans.iter().map(|span| span.len()).max().unwrap_or(0);
    let worker_bytes = 2 * Cleaner::bytes(model.rank(), features, rows);
    let cleaner = Cleaner::new(model, Order::Kept);
    let split = |state: &mut _, task: usize| {
        let rows = sample.cells.select_rows(spans[task].clone());
        Ok(cleaner.split::<f32>(state, &rows, 0..rows.rows(), Parts::NONE))
    };
    let mut totals = Totals::new(features);
    runtime.map_ordered(
        Tasks { count: spans.len(), worker_bytes },
        || cleaner.state(),
        split,
        |split| {
            totals.add(&split);
            Ok(())
        },
    )?;
    Ok(totals)
}
