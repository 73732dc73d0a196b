//! `segment` on a table that only executors can read.
//!
//! They make three passes: a small sample, the sketch with a larger sample, and a count of residuals. The
//! last is repeated whenever its worst fitted rows show rare subspaces. The graph and the cut are of the
//! larger sample alone, so the driver's memory follows from the count of features and not of rows.

use super::sample::RowSample;
use super::task::{Executors, Partial, Task, Work};
use crate::math::Random;
use crate::segment::label::Classifier;
use crate::segment::numbering::Numbering;
use crate::segment::survey::{self, SketchPlan};
use crate::segment::{SegmentModel, SegmentOptions, fit, select, warnings};
use crate::store::Scratch;
use crate::table::{Features, Table, no_rows};
use crate::{Error, Result, Runtime};

/// Cells of the driver's sample: 64 MiB, which passes through a Spark driver with the default heap.
const SAMPLE_CELLS: usize = 1 << 23;

/// Its most rows. A subspace with too few among these is found later, among the worst fitted.
const MAX_SAMPLE_ROWS: usize = 100_000;

/// Its fewest rows for each cluster asked for, however wide they are.
const MIN_ROWS_PER_CLUSTER: usize = 100;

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
    let usual = (SAMPLE_CELLS / width)
        .clamp(SketchPlan::sample_rows(width), MAX_SAMPLE_ROWS)
        .max(MIN_ROWS_PER_CLUSTER * clusters);
    let capacity = sample_rows.unwrap_or(usual);
    if capacity < clusters {
        return Err(Error::Options(format!("a sample of {capacity} rows cannot hold {clusters} clusters")));
    }
    let mut run = |sample, work| executors(&Task { features: features.clone(), sample, work });
    let scratch = &scratch.nested()?;

    let _memory = runtime.reserve(RowSample::bytes(capacity, width).saturating_mul(2), "the sample")?;
    let (sample, survey, rows) = {
        let mut random = Random::new(options.seed, "distributed");
        let _stage = runtime.uncounted_stage("sketch");
        let _memory = runtime.reserve(survey::bytes(usize::MAX, width, options.rank), "the sketch")?;
        let first = run(RowSample::new(SketchPlan::sample_rows(width), random.bits()), Work::Sample)?.sample;
        let larger = first.larger(capacity);
        let plan = SketchPlan::choose(first.into_matrix()?, None, options, scratch, runtime)?;
        let Partial { sample, sketch, .. } = run(larger, Work::Sketch(plan.clone()))?;
        let sample = Table::from_matrix(sample.into_matrix()?);
        let sketch = sketch.ok_or_else(no_rows)?;
        let rows = sketch.rows();
        (sample, plan.decompose(sketch, options, runtime)?, rows)
    };
    warnings::of_survey(&survey, options, runtime);

    let (mut proposal, _) = fit::cut_graph(&sample, &survey, options, scratch, runtime)?;
    proposal.scale_sizes(rows as f32 / sample.rows() as f32);
    // The graph's labels are of the sample alone, so the executors go by the classifier.
    let mut count_rows = |classifier: &Classifier, _: Option<&_>| {
        let _stage = runtime.uncounted_stage("label");
        let counts = run(RowSample::default(), Work::Count(classifier.clone()))?.counts;
        Ok((counts.ok_or_else(no_rows)?, ()))
    };
    let (clustering, ()) = select::settle(&survey, proposal, options, &mut count_rows, runtime)?;
    warnings::of_clustering(&clustering, features, options, runtime);

    let components = clustering.census.components.iter().zip(clustering.census.thresholds());
    let outliers: u64 = components.map(|(component, threshold)| component.above(threshold)).sum();
    Ok(Numbering::by_size(&clustering).model(&clustering, features, outliers as usize))
}
