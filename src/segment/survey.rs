//! The first pass: a small sample decides how rows are prepared, then every row is sketched, and the
//! spectrum decides the rank.

use super::SegmentOptions;
use super::label::Classifier;
use super::pilot::{self, Choice};
use super::prepare::{Completion, Geometry, GraphSettings, Preparation, RowLength, Survey, settings};
use crate::decompose::{DecomposeOptions, LowRank};
use crate::math::Random;
use crate::runtime::{Outlook, Stage, THREAD_BYTES, peak};
use crate::sketch::{Sketch, SketchProbe};
use crate::store::{Checkpoint, Scratch};
use crate::table::{Scan, Table, View};
use crate::{InputError, Result, Runtime};

/// The sample is this many runs of consecutive rows, since each run costs a page of every column.
const RUNS: usize = 64;
const MAX_RUN_ROWS: usize = 48;
const MAX_SAMPLE_CELLS: usize = 1 << 21;

/// Bytes for each cell of the sample, as it is read and prepared; and of its points, in all the ways that are tried.
const SAMPLE_CELL_BYTES: usize = 16;
const TRIAL_CELL_BYTES: usize = 12;

/// Bytes for each cell of a sketch, with its probe and its factors; and of the square that is decomposed.
const SKETCH_CELL_BYTES: usize = 24;
const SPECTRUM_CELL_BYTES: usize = 32;

impl Checkpoint for Survey {
    fn bytes(&self) -> usize {
        Classifier::basis_bytes(self.spectrum.vectors.rows(), self.spectrum.vectors.cols())
    }
}

/// The most that [`survey`] holds with one worker, but for a repair. One of the pilot's cuts takes `trial_bytes`.
pub fn bytes(table: &Table, options: &SegmentOptions, trial_bytes: usize, outlook: Outlook) -> usize {
    let features = table.features().len() + 1;
    let width = SketchProbe::width(table.rows(), features, options.rank);
    let scan = table.scan_bytes(0, size_of::<f32>() * features * width, outlook);
    let sketching = SKETCH_CELL_BYTES * features * width + scan.max(spectrum_bytes(width));
    let rows = pilot_rows(table);
    let worker = pilot::sketch_bytes(rows, features, options)
        .max(pilot::leakage_bytes(rows, pilot_width(table, options)));
    let piloting =
        peak([table.read_bytes(outlook), probe_bytes(table, options), worker + THREAD_BYTES, trial_bytes]);
    sketching.max(pilot_bytes(table, options) + piloting)
}

/// The most rows that the pilot reads.
pub fn pilot_rows(table: &Table) -> usize {
    table.rows().min(sample_rows(table.features().len()))
}

/// The most directions that its trials have.
pub fn pilot_width(table: &Table, options: &SegmentOptions) -> usize {
    pilot::trial_width(pilot_rows(table), table.features().len() + 1, options, Geometry::Directions)
}

/// What the pilot holds beside its cuts and sketches: its sample, the points of each way, and a spectrum.
fn pilot_bytes(table: &Table, options: &SegmentOptions) -> usize {
    let features = table.features().len() + 1;
    let rows = pilot_rows(table);
    let trial = pilot_width(table, options);
    rows * (SAMPLE_CELL_BYTES * features + TRIAL_CELL_BYTES * trial) + size_of::<f32>() * features * trial
}

/// What making the table's probe takes. One that is as wide as the table is the identity.
fn probe_bytes(table: &Table, options: &SegmentOptions) -> usize {
    let features = table.features().len() + 1;
    let width = SketchProbe::width(table.rows(), features, options.rank);
    if width < features { SketchProbe::making_bytes(features, width) } else { 0 }
}

fn spectrum_bytes(width: usize) -> usize {
    SPECTRUM_CELL_BYTES * width * width
}

/// Reads a small sample, sketches the whole table, and chooses the settings.
pub fn survey(
    table: &Table,
    options: &SegmentOptions,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Survey> {
    let repair = if options.robust { repair_model(table, options, runtime)? } else { None };
    let (mut preparation, traits, probe) = {
        let _memory = runtime.reserve(pilot_bytes(table, options), "the pilot's sample")?;
        let stage = runtime.uncounted_stage("pilot");
        let rows = sampled_rows(table, &mut Random::new(options.seed, "survey"));
        let sample = table.read::<f64>(&stage, &rows, View::default())?;
        let Choice { preparation, prepared, traits } =
            pilot::choose(sample, repair, options, scratch, runtime)?;
        let _probe = runtime.reserve(probe_bytes(table, options), "the sketch's probe")?;
        let width = SketchProbe::width(table.rows(), prepared.cols(), options.rank);
        (preparation, traits, SketchProbe::new(&prepared, width, &mut Random::new(options.seed, "probe")))
    };
    preparation.codes = table.codes().to_vec();
    let _memory = runtime.reserve(SKETCH_CELL_BYTES * probe.cells(), "the sketch")?;
    let stage = runtime.stage("sketch", table.rows(), "rows");
    let sketch = sketch(table, &preparation, &probe, settings::row_length(options), &stage)?;

    let _memory = runtime.reserve(spectrum_bytes(probe.columns()), "decomposing the sketch")?;
    let ignored = sketch.zero_features();
    let mut spectrum = probe.spectrum(sketch, settings::max_rank(options, traits.geometry))?;
    if spectrum.values.is_empty() {
        let cause = "every row is zeros or missing, so there are no distinct rows to cluster";
        return Err(InputError::new(cause, "check the choice of features").into());
    }
    let settings = GraphSettings::new(&spectrum, traits, options);
    let rank = settings.embedding.rank();
    let completion = Completion::new(&spectrum, rank);
    spectrum.vectors = spectrum.vectors.select_rows(0..rank);
    Ok(Survey {
        preparation: Preparation { ignored, completion, ..preparation },
        spectrum,
        settings,
        distinct_rows: table.rows(),
    })
}

/// The subspace that finds corrupted cells, if the table has a low rank to judge them by.
fn repair_model(table: &Table, options: &SegmentOptions, runtime: &Runtime) -> Result<Option<LowRank>> {
    let options = DecomposeOptions { rank: options.rank, seed: options.seed, ..DecomposeOptions::default() };
    Ok(Some(LowRank::fit(table, &options, runtime)?).filter(|low_rank| low_rank.rank() > 0))
}

/// The rows of the sample: a run at a random place in each of `RUNS` equal ranges.
fn sampled_rows(table: &Table, random: &mut Random) -> Vec<usize> {
    let rows = table.rows();
    let run = sample_rows(table.features().len()) / RUNS;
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

/// The most rows in that sample.
pub fn sample_rows(features: usize) -> usize {
    RUNS * (MAX_SAMPLE_CELLS / features / RUNS).clamp(1, MAX_RUN_ROWS)
}

fn sketch(
    table: &Table,
    preparation: &Preparation,
    probe: &SketchProbe,
    length: RowLength,
    stage: &Stage,
) -> Result<Sketch> {
    let sketcher = probe.sketcher();
    let preparer = preparation.preparer();
    let mut sketch = probe.empty();
    table.scan(
        Scan { stage, view: preparation.view(), state_bytes: 0, result_bytes: 4 * probe.cells() },
        || (),
        |(), mut block| {
            preparer.prepare(&mut block, length);
            Ok(sketcher(block.values))
        },
        |product| {
            sketch.add(&product);
            Ok(())
        },
    )?;
    Ok(sketch)
}
