//! `segment` on a table that only executors can read.
//!
//! They draw a sample, in two passes so that few rows travel. The driver sketches, joins and cuts that alone, so its
//! memory follows from the count of features and not of rows. A third pass counts residuals, and is repeated whenever
//! its worst fitted rows show rare subspaces. The last counts the outliers, for the baseline.

use super::sample::RowSample;
use super::task::{Executors, Partial, Task, Work};
use crate::math::{Matrix, Random};
use crate::output::summary::SegmentFindings;
use crate::segment::findings::{self, Fit};
use crate::segment::label::{Classifier, Tally, Thresholds};
use crate::segment::labelled::Labelled;
use crate::segment::plan::FitPlan;
use crate::segment::previous::{self, Numbering, Previous};
use crate::segment::select::{self, Clustering};
use crate::segment::{SegmentModel, SegmentOptions, fit, survey, warnings};
use crate::store::Scratch;
use crate::table::{Features, Table, View, no_rows};
use crate::{Error, Result, Runtime};

/// Cells of the driver's sample: 64 MiB, which passes through a Spark driver with the default heap.
const SAMPLE_CELLS: usize = 1 << 23;

/// Its most rows. A subspace with too few among these is found later, among the worst fitted.
const MAX_SAMPLE_ROWS: usize = 100_000;

/// Its fewest rows for each cluster asked for, however wide they are.
const MIN_ROWS_PER_CLUSTER: usize = 100;

/// A cluster with fewer sampled rows is too rare to compare with an earlier model, so more of its rows are fetched.
const MIN_COMPARED_ROWS: u64 = 8;

/// The executors, and the features that they read.
struct Passes<'a, 'b> {
    features: &'a Features,
    executors: &'a mut Executors<'b>,
    runtime: &'a Runtime,
}

impl Passes<'_, '_> {
    fn run(&mut self, stage: &str, sample: RowSample, work: Work) -> Result<Partial> {
        let _stage = self.runtime.uncounted_stage(stage);
        (self.executors)(&Task { features: self.features.clone(), sample, work })
    }

    fn tally(&mut self, classifier: &Classifier, thresholds: Thresholds) -> Result<Tally> {
        let work = Work::Tally(classifier.clone(), thresholds);
        self.run("count", RowSample::default(), work)?.tally.ok_or_else(no_rows)
    }
}

/// Fits a model to the table that `executors` read. The graph is of `sample_rows` rows at most, or of a
/// count that suits the features if that is `None`. The driver opens the options' `previous`.
pub fn segment(
    features: &Features,
    options: &SegmentOptions,
    sample_rows: Option<usize>,
    executors: &mut Executors,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<SegmentModel> {
    options.validate()?;
    if options.robust {
        return Err(Error::Options("--robust needs the table on one machine".into()));
    }
    let earlier = options.previous.as_deref().map(SegmentModel::open).transpose()?;
    earlier.as_ref().map(|model| previous::require_features(model, features)).transpose()?;
    let width = features.len().max(1);
    let clusters = options.clusters.unwrap_or(1);
    let usual = (SAMPLE_CELLS / width)
        .clamp(survey::sample_rows(width), MAX_SAMPLE_ROWS)
        .max(MIN_ROWS_PER_CLUSTER * clusters);
    let capacity = sample_rows.unwrap_or(usual);
    if capacity < clusters {
        return Err(Error::Options(format!("a sample of {capacity} rows cannot hold {clusters} clusters")));
    }
    let mut passes = Passes { features, executors, runtime };
    let scratch = &scratch.nested()?;

    let _memory = runtime.reserve(RowSample::bytes(capacity, width).saturating_mul(2), "the sample")?;
    let first = RowSample::new(survey::sample_rows(width), Random::new(options.seed, "distributed").bits());
    let larger = passes.run("sample", first, Work::Sample)?.sample.larger(capacity);
    let drawn = passes.run("sample", larger, Work::Sample)?.sample;
    let weight = drawn.weight();
    let varying = drawn.varying();
    let sample = Table::from_matrix(drawn.into_matrix()?);
    let plan = FitPlan { table: &sample, options, previous: earlier.as_ref() };
    sample.admit(&|outlook| plan.bytes(outlook), runtime)?;
    let previous = earlier.as_ref().map(|model| Previous { model, table: &sample, features, weight });

    let mut survey = survey::survey(&sample, options, scratch, runtime)?;
    survey.preparation.ignored.retain(|&feature| !varying[feature]);
    warnings::of_survey(&survey, options, runtime);
    let (mut proposal, graph) = fit::cut_graph(&sample, &survey, options, previous, scratch, runtime)?;
    proposal.scale_sizes(weight as f32);
    survey.distinct_rows = (weight * graph.nodes as f64) as usize;
    // The graph's labels are of the sample alone, so the executors go by the classifier.
    let mut count_rows = |classifier: &Classifier, _: Option<&_>| {
        let counts = passes.run("label", RowSample::default(), Work::Count(classifier.clone()))?.counts;
        Ok((counts.ok_or_else(no_rows)?, ()))
    };
    let (clustering, ()) = select::settle(&survey, proposal, options, &mut count_rows, runtime)?;
    warnings::of_clustering(&clustering, features, options, runtime);

    let tally = passes.tally(&clustering.classifier, clustering.thresholds())?;
    let numbering = match previous {
        Some(previous) => inherit(&clustering, previous, &mut passes, scratch)?,
        None => Numbering::by_size(&clustering),
    };
    Ok(fit::finish(clustering, numbering, &tally, features, Fit { options, survey: &survey, graph }).0)
}

/// Compares `clustering` with the earlier model, on the sample and on rows of the clusters that are rare in it.
fn inherit(
    clustering: &Clustering,
    previous: Previous,
    passes: &mut Passes,
    scratch: &Scratch,
) -> Result<Numbering> {
    let runtime = passes.runtime;
    let classifier = &clustering.classifier;
    let label = |table: &Table| {
        let (_, assignments) = fit::assign_rows(table, classifier, None, scratch, runtime)?;
        Labelled::new(assignments.open(scratch)?, classifier, &clustering.thresholds(), runtime)
    };
    let labelled = label(previous.table)?;
    let sizes = clustering.census.sizes(&classifier.clusters);
    let sampled = labelled.tally.census.sizes(&classifier.clusters).into_iter();
    let is_rare = |(cluster, rows): &(i32, u64)| *rows < MIN_COMPARED_ROWS.min(sizes[cluster]);
    let rare: Vec<i32> = sampled.filter(is_rare).map(|(cluster, _)| cluster).collect();
    if rare.is_empty() {
        return Numbering::inherited(clustering, previous, &labelled, runtime);
    }
    drop(labelled);
    let all = Vec::from_iter(0..previous.table.rows());
    let mut rows: Matrix<f64> =
        previous.table.read(&runtime.uncounted_stage("sample"), &all, View::default())?;
    let members = RowSample::new(survey::sample_rows(rows.cols()), 0);
    let members = passes.run("sample", members, Work::Members(classifier.clone(), rare))?.sample;
    members.into_rows().for_each(|(_, row)| rows.push_row(&row));
    let table = &Table::from_matrix(rows);
    Numbering::inherited(clustering, Previous { table, ..previous }, &label(table)?, runtime)
}

/// What `apply` would say of the table that `executors` read, which has these `features`. It warns of `drift`.
pub fn compare(
    model: &SegmentModel,
    features: &Features,
    executors: &mut Executors,
    runtime: &Runtime,
) -> Result<SegmentFindings> {
    let tally = Passes { features, executors, runtime }.tally(&model.classifier, model.thresholds.clone())?;
    Ok(findings::compared(model, &tally, runtime))
}
