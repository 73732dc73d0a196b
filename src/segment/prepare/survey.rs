//! The first two passes over the table: the sketch and the embedding.

use serde::{Deserialize, Serialize};

use super::Preparation;
use super::completion::Completion;
use super::pilot;
use super::pilot::Settings;
use crate::decompose::DecomposeModel;
use crate::decompose::pursuit::DecomposeOptions;
use crate::math::{Matrix, Packed, Random, Subsample};
use crate::neighbors::{Layout, Points, PointsWriter};
use crate::runtime::{Reservation, Stage};
use crate::segment::{Method, SegmentOptions};
use crate::sketch::{Probe, Sketch, Spectrum};
use crate::store::Scratch;
use crate::table::Scan;
use crate::table::{Table, View};
use crate::{InputError, Result, Runtime};

/// The first sample is this many runs of rows, since each place costs a page of every column.
const PLACES: usize = 64;
const RUN: usize = 32;

/// The most cells in the first sample, and in the pilot's.
const FIRST_CELLS: usize = 1 << 21;
const PILOT_CELLS: usize = 5 << 20;

/// The rows that the pilot's trials run on, drawn evenly during the sketch.
const PILOT_ROWS: usize = 6000;

/// All that is known after the first pass.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Survey {
    pub preparation: Preparation,
    /// With as many vectors as the rank.
    pub spectrum: Spectrum,
    pub settings: Settings,
}

/// The rows of the first sample: a run at a random place in each of `PLACES` equal stretches.
fn first_rows(table: &Table, random: &mut Random) -> Vec<usize> {
    let rows = table.rows();
    let run = Plan::rows(table.features().len()) / PLACES;
    if rows <= PLACES * run {
        return (0..rows).collect();
    }
    let runs = (0..PLACES).map(|place| {
        let start = place * rows / PLACES;
        let end = (place + 1) * rows / PLACES;
        start + random.below(end - start - run + 1)
    });
    runs.flat_map(|start| start..start + run).collect()
}

/// The bytes that [`survey`] holds, beside its workers.
pub fn survey_bytes(rows: usize, features: usize, rank: Option<usize>) -> usize {
    let width = Probe::width(features, rank);
    let first = 20 * rows.min(PLACES * RUN).min((FIRST_CELLS / features).max(PLACES)) * features;
    let pilot = 4 * rows.min(PILOT_ROWS).min(PILOT_CELLS / features) * features;
    first.max(pilot + 16 * features * width)
}

/// Reads a small sample, sketches the whole table, and chooses the settings.
pub fn survey(
    table: &Table,
    options: &SegmentOptions,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Survey> {
    let rows = table.rows();
    let features = table.features().len();
    let mut random = Random::new(options.seed, "survey");
    let pursuit = DecomposeOptions { rank: options.rank, seed: options.seed, ..DecomposeOptions::default() };
    let repair = options.robust.then(|| DecomposeModel::fit(table, &pursuit, runtime)).transpose()?;
    // With no low rank to go by, every cell would be judged against its feature's centre alone.
    let repair = repair.map(|(model, _)| model).filter(|model| model.rank() > 0);
    let stage = runtime.stage("sketch", rows, "rows");
    let memory = runtime.reserve(survey_bytes(rows, features, options.rank), "the sketch")?;
    let sample = table.read::<f64>(&stage, &first_rows(table, &mut random), View::default())?;
    let plan = Plan::choose(sample, repair, options, &mut random)?;
    let mut sketch = plan.probe.empty();
    let pilot = plan.sketch(table, &stage, &mut sketch, Some(random.bits()))?;
    plan.conclude(sketch, pilot, (memory, stage), options, scratch, runtime)
}

/// How rows are sketched.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    preparation: Preparation,
    pub probe: Probe,
    unit: bool,
}

impl Plan {
    /// The most rows that [`choose`](Self::choose) wants.
    pub fn rows(features: usize) -> usize {
        PLACES * (FIRST_CELLS / features / PLACES).clamp(1, RUN)
    }

    /// Chooses from the first sample.
    pub fn choose(
        sample: Matrix<f64>,
        repair: Option<DecomposeModel>,
        options: &SegmentOptions,
        random: &mut Random,
    ) -> Result<Self> {
        let (preparation, prepared) = Preparation::choose(&sample, repair, random)?;
        drop(sample);
        let probe = Probe::new(&prepared, Probe::width(prepared.cols(), options.rank), random);
        Ok(Self { preparation, probe, unit: options.method == Method::Auto })
    }

    /// Adds `table` to `sketch`. With a `key` to draw by, also returns the pilot's rows.
    pub fn sketch(
        &self,
        table: &Table,
        stage: &Stage,
        sketch: &mut Sketch,
        key: Option<u64>,
    ) -> Result<Matrix> {
        let Self { preparation, probe, unit } = self;
        let rows = table.rows();
        let features = table.features().len();
        let pilot_rows = key.map_or(0, |_| PILOT_ROWS.min(PILOT_CELLS / features));
        let subsample = key.map(|key| Subsample::new(key, pilot_rows, rows));
        let is_drawn = |row: usize| subsample.is_some_and(|subsample| subsample.contains(row));
        let sketcher = probe.sketcher();
        let preparer = preparation.preparer();
        let mut pilot = Vec::with_capacity((pilot_rows + pilot_rows / 8).min(rows) * features);
        table.scan(
            Scan {
                stage,
                view: preparation.view(),
                state_bytes: 0,
                result_bytes: 4 * probe.cells()
                    + 4 * features * (pilot_rows * table.block_rows() / rows).min(table.block_rows()),
            },
            || (),
            |(), block| {
                preparer.prepare(block.values, block.complete, *unit);
                let drawn = (0..block.values.rows()).filter(|i| is_drawn(block.first_row + i));
                Ok((sketcher(block.values), block.values.select_rows(drawn)))
            },
            |(product, drawn)| {
                sketch.add(&product);
                pilot.extend_from_slice(drawn.values());
                Ok(())
            },
        )?;
        Ok(Matrix::from_vec(pilot.len() / features, features, pilot))
    }

    /// Decomposes the whole table's sketch, which ends the stage in `sketching`, and chooses the settings.
    pub fn conclude(
        self,
        sketch: Sketch,
        pilot: Matrix,
        sketching: (Reservation, Stage),
        options: &SegmentOptions,
        scratch: &Scratch,
        runtime: &Runtime,
    ) -> Result<Survey> {
        let Self { mut preparation, probe, .. } = self;
        let solving = runtime
            .reserve(24 * Probe::width(pilot.cols(), options.rank).pow(2), "decomposing the sketch")?;
        preparation.ignored = sketch.silent_features();
        let mut spectrum = probe.spectrum(sketch, pilot::most_rank(options))?;
        if spectrum.values.is_empty() {
            let cause = "every row is zeros or missing, so there are no distinct rows to cluster";
            return Err(InputError::new(cause, "check the choice of features").into());
        }
        let coordinates = Packed::transposed(&spectrum.vectors).product(&pilot);
        drop((pilot, probe, solving, sketching));

        let settings = pilot::choose(&spectrum, &coordinates, options, scratch, runtime)?;
        preparation.completion = Completion::new(&spectrum, settings.embedding.rank());
        spectrum.vectors = spectrum.vectors.select_rows(0..settings.embedding.rank());
        Ok(Survey { preparation, spectrum, settings })
    }
}

/// Embeds every row, to disk.
pub fn embed(table: &Table, survey: &Survey, scratch: &Scratch, runtime: &Runtime) -> Result<Points> {
    let Survey { preparation, spectrum, settings } = survey;
    let layout = Layout { rank: settings.embedding.rank() };
    let factor = settings.embedding.factor(spectrum);
    let stage = runtime.stage("embed", table.rows(), "rows");
    let preparer = preparation.preparer();
    let mut points = PointsWriter::create(layout, table.rows(), scratch, runtime)?;
    table.scan(
        Scan {
            stage: &stage,
            view: preparation.view(),
            state_bytes: 4 * table.block_rows() * layout.rank,
            result_bytes: 4 * table.block_rows() * (layout.words() + 2),
        },
        Matrix::default,
        |embedded, block| {
            preparer.prepare(block.values, block.complete, settings.method == Method::Auto);
            factor.multiply(block.values, embedded);
            Ok(layout.encode(embedded, block.first_row))
        },
        |encoded| points.add(encoded),
    )?;
    Ok(points.seal(&stage))
}
