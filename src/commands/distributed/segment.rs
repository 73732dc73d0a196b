//! `segment` on a table that only executors can read.
//!
//! They make three passes: a small draw, the sketch with a larger draw, and a count of residuals. The
//! last is repeated whenever its worst fitted rows show rare subspaces. The graph and the cut are of the
//! larger draw alone, so the driver's memory follows from the count of features and not of rows.

use serde::{Deserialize, Serialize};

use super::{Draw, Executors, Partial, Task, Work, no_rows};
use crate::math::Random;
use crate::runtime::Stage;
use crate::segment::fit;
use crate::segment::label::census::Census;
use crate::segment::label::{Labeller, Mark};
pub use crate::segment::prepare::survey::Plan;
use crate::segment::select::rare::Worst;
use crate::segment::select::settle::Pass;
use crate::segment::{SegmentModel, SegmentOptions, numbering};
use crate::store::Scratch;
use crate::table::{Block, Features, Table};
use crate::{Error, Result, Runtime};

/// Cells of the driver's sample: 64 MiB, which passes through a Spark driver with the default heap.
const SAMPLE_CELLS: usize = 1 << 23;

/// Its most rows. A subspace with too few among these is found later, among the worst fitted.
const SAMPLE_ROWS: usize = 100_000;

/// Its fewest rows for each cluster asked for, however wide they are.
const ROWS_A_CLUSTER: usize = 100;

/// Fits a model to the table that `executors` read. The graph is of `sample_rows` rows at most, or of a
/// count that suits the features if that is `None`.
pub fn segment(
    features: &Features,
    options: &SegmentOptions,
    sample_rows: Option<usize>,
    executors: &mut Executors,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<SegmentModel> {
    options.validate()?;
    if options.robust || options.previous.is_some() {
        return Err(Error::Options("--robust and --previous need the table on one machine".into()));
    }
    let width = features.len().max(1);
    let clusters = options.clusters.unwrap_or(1);
    let usual = (SAMPLE_CELLS / width).clamp(Plan::rows(width), SAMPLE_ROWS).max(ROWS_A_CLUSTER * clusters);
    let capacity = sample_rows.unwrap_or(usual);
    if capacity < clusters {
        return Err(Error::Options(format!("a sample of {capacity} rows cannot hold {clusters} clusters")));
    }
    let mut run = |draw, work| executors(&Task { features: features.clone(), draw, work });

    let mut random = Random::new(options.seed, "distributed");
    let stage = runtime.uncounted_stage("sketch");
    let _sample = runtime.reserve(Draw::bytes(capacity, width).saturating_mul(2), "the sample")?;
    let memory = runtime.reserve(
        crate::segment::prepare::survey::survey_bytes(usize::MAX, width, options.rank),
        "the sketch",
    )?;
    let first = run(Draw::new(Plan::rows(width), random.bits()), Work::Draw)?.draw;
    let larger = first.again(capacity);
    let plan = Plan::choose(first.into_matrix()?, None, options, &mut random)?;
    let Partial { draw, sketch, .. } = run(larger, Work::Sketch(plan.clone()))?;
    let sample = Table::from_matrix(draw.into_matrix()?);
    let sketch = sketch.ok_or_else(no_rows)?;
    let weight = sketch.rows() as f32 / sample.rows() as f32;
    let pilot = plan.sketch(&sample, &stage, &mut plan.probe.empty(), Some(random.bits()))?;
    let survey = plan.conclude(sketch, pilot, (memory, stage), options, scratch, runtime)?;

    let (mut proposals, _) = fit::cut_graph(&sample, &survey, options, scratch, runtime)?;
    for clustering in proposals.subspaces.iter_mut().chain(&mut proposals.graph) {
        clustering.components.iter_mut().for_each(|component| component.size *= weight);
    }
    let pass = |model: &SegmentModel, _: &_| {
        let _stage = runtime.uncounted_stage("label");
        let counts = run(Draw::default(), Work::Count(model.clone()))?.counts;
        let Counts { census, worst } = counts.ok_or_else(no_rows)?;
        // No row's mark leaves its executor.
        Ok(Pass { marks: scratch.create("marks")?.seal(), census, worst, sample: Default::default() })
    };
    let (mut model, labelled) =
        crate::segment::select::settle::label_rows(features, &survey, proposals, pass, options, runtime)?;
    labelled.warn(&model, options, runtime);
    numbering::number(&mut model, &labelled, None, &sample, scratch, runtime)?;
    let parts = model.parts.iter().zip(&labelled.census.parts);
    let outliers: u64 = parts.map(|(part, counted)| counted.residuals.above(part.threshold)).sum();
    model.baseline = labelled.census.shares(&model, outliers as usize);
    Ok(model)
}

/// How well a model fits some rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Counts {
    census: Census,
    worst: Worst,
}

impl Counts {
    pub fn new(model: &SegmentModel) -> Self {
        Self { census: Census::new(model.parts.len()), worst: Worst::default() }
    }

    pub fn add(&mut self, model: &SegmentModel, table: &Table, stage: &Stage) -> Result<()> {
        let pick = self.worst.picker();
        let work =
            |block: &Block, marks: Vec<Mark>| (Census::bins(&marks), pick(block.values, &marks), marks);
        let count = |(bins, picked, marks): (Vec<u16>, _, Vec<Mark>)| {
            self.census.add(&marks, &bins);
            self.worst.add(picked);
            Ok(())
        };
        Labeller::new(model).scan(table, stage, 0, |_| Ok(Vec::new()), work, count)
    }

    pub fn merge(&mut self, other: Self) {
        self.census.merge(&other.census);
        self.worst.merge(other.worst);
    }
}
