//! The first pass: a small sample decides how rows are prepared, then every row is sketched, and the
//! spectrum decides the settings.

use serde::{Deserialize, Serialize};

use super::{Completion, GraphSettings, Preparation, RowLength, pilot};
use crate::decompose::{DecomposeOptions, LowRank};
use crate::math::{Matrix, Packed, Random, Subsample};
use crate::runtime::Stage;
use crate::segment::SegmentOptions;
use crate::sketch::{Sketch, SketchProbe, Spectrum};
use crate::store::{Checkpoint, Scratch};
use crate::table::{Scan, Table, View};
use crate::{InputError, Result, Runtime};

/// The first sample is this many runs of consecutive rows, since each run costs a page of every column.
const RUNS: usize = 64;
const MAX_RUN_ROWS: usize = 32;
const MAX_FIRST_CELLS: usize = 1 << 21;

/// The pilot's trials run on a uniform sample of this size, drawn during the sketch.
const MAX_PILOT_ROWS: usize = 6000;
const MAX_PILOT_CELLS: usize = 5 << 20;

/// All that is known after the first pass.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Survey {
    pub preparation: Preparation,
    /// With as many vectors as the rank.
    pub spectrum: Spectrum,
    pub settings: GraphSettings,
}

impl Checkpoint for Survey {}

/// How rows are sketched.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SketchPlan {
    preparation: Preparation,
    pub probe: SketchProbe,
    row_length: RowLength,
}

/// A table whose sketch is decomposed.
pub struct Sketched {
    preparation: Preparation,
    spectrum: Spectrum,
    /// The pilot's rows, along the singular vectors.
    coordinates: Matrix,
}

/// The bytes that [`survey`] holds, beside its workers.
pub fn bytes(rows: usize, features: usize, rank: Option<usize>) -> usize {
    let first = 20 * rows.min(RUNS * MAX_RUN_ROWS).min((MAX_FIRST_CELLS / features).max(RUNS)) * features;
    let pilot = 4 * rows.min(pilot_rows(features)) * features;
    first.max(pilot + 16 * features * SketchProbe::width(features, rank))
}

fn pilot_rows(features: usize) -> usize {
    MAX_PILOT_ROWS.min(MAX_PILOT_CELLS / features)
}

/// Reads a small sample, sketches the whole table, and chooses the settings.
pub fn survey(
    table: &Table,
    options: &SegmentOptions,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Survey> {
    let repair = if options.robust { repair_model(table, options, runtime)? } else { None };
    let sketched = {
        let mut random = Random::new(options.seed, "survey");
        let stage = runtime.stage("sketch", table.rows(), "rows");
        let _memory =
            runtime.reserve(bytes(table.rows(), table.features().len(), options.rank), "the sketch")?;
        let sample = table.read::<f64>(&stage, &first_rows(table, &mut random), View::default())?;
        let mut plan = SketchPlan::choose(sample, repair, options, &mut random)?;
        plan.preparation.codes = table.codes().to_vec();
        let mut sketch = plan.probe.empty();
        let pilot = plan.sketch(table, &stage, &mut sketch, Some(random.bits()))?;
        plan.decompose(sketch, pilot, options, runtime)?
    };
    sketched.choose_settings(options, scratch, runtime)
}

/// The subspace that finds corrupted cells, if the table has a low rank to judge them by.
fn repair_model(table: &Table, options: &SegmentOptions, runtime: &Runtime) -> Result<Option<LowRank>> {
    let options = DecomposeOptions { rank: options.rank, seed: options.seed, ..DecomposeOptions::default() };
    Ok(Some(LowRank::fit(table, &options, runtime)?).filter(|low_rank| low_rank.rank() > 0))
}

/// The rows of the first sample: a run at a random place in each of `RUNS` equal ranges.
fn first_rows(table: &Table, random: &mut Random) -> Vec<usize> {
    let rows = table.rows();
    let run = SketchPlan::sample_rows(table.features().len()) / RUNS;
    if rows <= RUNS * run {
        return (0..rows).collect();
    }
    let starts = (0..RUNS).map(|range| {
        let start = range * rows / RUNS;
        let end = (range + 1) * rows / RUNS;
        start + random.below(end - start - run + 1)
    });
    starts.flat_map(|start| start..start + run).collect()
}

impl SketchPlan {
    /// The most rows that [`choose`](Self::choose) wants.
    pub fn sample_rows(features: usize) -> usize {
        RUNS * (MAX_FIRST_CELLS / features / RUNS).clamp(1, MAX_RUN_ROWS)
    }

    /// Chooses from the first sample.
    pub fn choose(
        sample: Matrix<f64>,
        repair: Option<LowRank>,
        options: &SegmentOptions,
        random: &mut Random,
    ) -> Result<Self> {
        let (preparation, prepared) = Preparation::choose(&sample, repair, random)?;
        drop(sample);
        let probe = SketchProbe::new(&prepared, SketchProbe::width(prepared.cols(), options.rank), random);
        Ok(Self { preparation, probe, row_length: pilot::row_length(options) })
    }

    /// Adds `table` to `sketch`. With a `pilot_key` to sample by, also returns the pilot's rows.
    pub fn sketch(
        &self,
        table: &Table,
        stage: &Stage,
        sketch: &mut Sketch,
        pilot_key: Option<u64>,
    ) -> Result<Matrix> {
        let rows = table.rows();
        let features = table.features().len();
        let wanted = pilot_key.map_or(0, |_| pilot_rows(features));
        let subsample = pilot_key.map(|key| Subsample::new(key, wanted, rows));
        let is_sampled = |row: usize| subsample.is_some_and(|subsample| subsample.contains(row));
        let sketcher = self.probe.sketcher();
        let preparer = self.preparation.preparer();
        let mut pilot = Vec::with_capacity((wanted + wanted / 8).min(rows) * features);
        let sampled_in_block = (wanted * table.block_rows() / rows).min(table.block_rows());
        let result_bytes = 4 * (self.probe.cells() + features * sampled_in_block);
        table.scan(
            Scan { stage, view: self.preparation.view(), state_bytes: 0, result_bytes },
            || (),
            |(), mut block| {
                preparer.prepare(&mut block, self.row_length);
                let sampled = (0..block.values.rows()).filter(|i| is_sampled(block.first_row + i));
                Ok((sketcher(block.values), block.values.select_rows(sampled)))
            },
            |(product, sampled)| {
                sketch.add(&product);
                pilot.extend_from_slice(sampled.values());
                Ok(())
            },
        )?;
        Ok(Matrix::from_vec(pilot.len() / features, features, pilot))
    }

    /// Decomposes the whole table's sketch.
    pub fn decompose(
        self,
        sketch: Sketch,
        pilot: Matrix,
        options: &SegmentOptions,
        runtime: &Runtime,
    ) -> Result<Sketched> {
        let width = SketchProbe::width(pilot.cols(), options.rank);
        let _memory = runtime.reserve(24 * width * width, "decomposing the sketch")?;
        let preparation = Preparation { ignored: sketch.zero_features(), ..self.preparation };
        let spectrum = self.probe.spectrum(sketch, pilot::max_rank(options))?;
        if spectrum.values.is_empty() {
            let cause = "every row is zeros or missing, so there are no distinct rows to cluster";
            return Err(InputError::new(cause, "check the choice of features").into());
        }
        let coordinates = Packed::transposed(&spectrum.vectors).product(&pilot);
        Ok(Sketched { preparation, spectrum, coordinates })
    }
}

impl Sketched {
    pub fn choose_settings(
        self,
        options: &SegmentOptions,
        scratch: &Scratch,
        runtime: &Runtime,
    ) -> Result<Survey> {
        let Self { preparation, mut spectrum, coordinates } = self;
        let settings = pilot::choose(&spectrum, &coordinates, options, scratch, runtime)?;
        let rank = settings.embedding.rank();
        let completion = Completion::new(&spectrum, rank);
        spectrum.vectors = spectrum.vectors.select_rows(0..rank);
        Ok(Survey { preparation: Preparation { completion, ..preparation }, spectrum, settings })
    }
}
