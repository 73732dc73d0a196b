//! The method, stage by stage. Each long stage is a checkpoint.

use serde::{Deserialize, Serialize};

use super::findings::{self, Fit};
use super::label::{Classifier, Counts, Tally, WorstRows};
use super::labelled::Labelled;
use super::plan::FitPlan;
use super::prepare::{self, Geometry, Survey};
use super::previous::{self, Numbering, Previous};
use super::select::{self, Clustering, Cutter, Proposal};
use super::{Labels, SegmentModel, SegmentOptions, survey, warnings};
use crate::neighbors::{self, RecordLayout};
use crate::output::summary::SegmentFindings;
use crate::store::{Checkpoint, Scratch, Sealed, disk};
use crate::table::{Features, Table};
use crate::{Error, InputError, Result, Runtime, cut};

/// A segmented table: its model, and where each of its rows fits.
#[derive(Debug)]
pub struct Segmentation {
    /// The model, which labels further rows.
    pub model: SegmentModel,
    pub(crate) labelled: Labelled,
    pub(crate) findings: SegmentFindings,
    pub(crate) neighbors: usize,
}

/// The neighbour graph that was cut.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct GraphSize {
    pub nodes: usize,
    pub edges: usize,
    pub tables: usize,
    pub recall: f64,
}

impl Checkpoint for (Proposal, GraphSize) {
    fn files(&self) -> Vec<&Sealed> {
        Vec::from_iter(self.0.labels())
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

impl Checkpoint for (Clustering, Sealed) {
    fn files(&self) -> Vec<&Sealed> {
        vec![&self.1]
    }
}

/// Segments `table`. With `previous`, it starts from that model's clusters, and they keep their numbers.
///
/// Its spill files go in a folder of their own inside `scratch`, so any count of fits may share that.
pub fn fit(
    table: &Table,
    options: &SegmentOptions,
    previous: Option<&SegmentModel>,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Segmentation> {
    require_sense(table, options, previous)?;
    let plan = FitPlan { table, options, previous };
    table.admit(&|outlook| plan.bytes(outlook), runtime)?;
    fit_in(table, options, previous, &scratch.nested()?, runtime)
}

/// Fails unless these can be fitted under some budget.
pub(crate) fn require_sense(
    table: &Table,
    options: &SegmentOptions,
    previous: Option<&SegmentModel>,
) -> Result<()> {
    options.validate()?;
    table.require_cells()?;
    require_rows(table.rows(), options)?;
    previous.map_or(Ok(()), |model| previous::require_features(model, table.features()))
}

/// The stages of [`fit`], in a folder that no other table or options use, from whose checkpoints it goes on.
pub(crate) fn fit_in(
    table: &Table,
    options: &SegmentOptions,
    previous: Option<&SegmentModel>,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Segmentation> {
    let previous = previous.map(|model| Previous { model, table, features: table.features(), weight: 1.0 });
    let mut survey =
        scratch.checkpoint(runtime, "sketch", || survey::survey(table, options, scratch, runtime))?;
    warnings::of_survey(&survey, options, runtime);
    let vectors = &survey.spectrum.vectors;
    let held = runtime.reserve(Survey::held_bytes(vectors.rows(), vectors.cols()), "the basis")?;

    let (proposal, graph) = scratch
        .checkpoint(runtime, "cut", || cut_graph(table, &survey, options, previous, scratch, runtime))?;
    scratch.discard(["points", "duplicates", "graph"], runtime);
    survey.distinct_rows = graph.nodes;
    drop(held);
    let _memory = runtime.reserve(survey.bytes() + proposal.bytes(), "the model")?;

    let (clustering, assignments) = scratch.checkpoint(runtime, "label", || {
        let _memory = runtime.reserve(WorstRows::bytes(table.features().len()), "the worst fitted rows")?;
        let mut assign =
            |classifier: &_, given: Option<&_>| assign_rows(table, classifier, given, scratch, runtime);
        select::settle(&survey, proposal, options, &mut assign, runtime)
    })?;
    warnings::of_clustering(&clustering, table.features(), options, runtime);

    let thresholds = clustering.thresholds();
    let labelled = Labelled::new(assignments.open(scratch)?, &clustering.classifier, &thresholds, runtime)?;
    let numbering = match previous {
        Some(previous) => Numbering::inherited(&clustering, previous, &labelled, runtime)?,
        None => Numbering::by_size(&clustering),
    };
    let fit = Fit { options, survey: &survey, graph };
    let (model, findings) = finish(clustering, numbering, &labelled.tally, table.features(), fit);
    Ok(Segmentation { model, labelled, findings, neighbors: survey.settings.affinity.neighbors })
}

/// The model of a numbered clustering, and what is said of it. `tally` has every row.
pub(crate) fn finish(
    clustering: Clustering,
    numbering: Numbering,
    tally: &Tally,
    features: &Features,
    fit: Fit,
) -> (SegmentModel, SegmentFindings) {
    let structure = clustering.structure;
    let (mut model, lineage) = numbering.model(clustering, features, &tally.unseen);
    let findings = findings::fitted(&model, tally, fit, structure, lineage);
    model.findings = Some(serde_json::json!(findings).to_string());
    (model, findings)
}

/// Embeds the rows, joins neighbours and cuts.
pub(crate) fn cut_graph(
    table: &Table,
    survey: &Survey,
    options: &SegmentOptions,
    previous: Option<Previous>,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<(Proposal, GraphSize)> {
    let settings = &survey.settings;
    let points = scratch.checkpoint(runtime, "embed", || {
        disk::require_space(
            scratch.folder(),
            scratch_bytes(table.rows(), settings.embedding.rank(), settings.affinity.neighbors),
        )?;
        prepare::embed(table, survey, scratch, runtime)
    })?;
    let clusters = options.clusters.unwrap_or(1);
    if options.rank == Some(1)
        && survey.preparation.geometry == Geometry::Directions
        && clusters > points.distinct
    {
        let message = format!("at --rank 1 all rows lie on one line, which cannot hold {clusters} clusters");
        return Err(Error::Options(message));
    }
    require_rows(points.distinct, options)?;

    let neighbors::NeighborGraph { graph, tables, recall } =
        neighbors::connect(&points, settings.affinity, options.seed, scratch, runtime)?;
    let size = GraphSize { nodes: points.distinct, edges: graph.edges / 2, tables, recall };

    let graph = graph.open(scratch)?;
    let stage = runtime.uncounted_stage("cut");
    let _memory = runtime.reserve(cut::NODE_BYTES * table.rows(), "the labels of the cut")?;
    let cutter = Cutter::new(&graph, &points, settings, options, scratch, &stage)?;
    Ok((select::propose(&cutter, survey, options, previous)?, size))
}

/// One pass that counts every row, and stores its assignment.
pub(crate) fn assign_rows(
    table: &Table,
    classifier: &Classifier,
    given: Option<&Sealed>,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<(Counts, Sealed)> {
    let stage = runtime.stage("label", table.rows(), "rows");
    let given = given.map(|file| file.open(scratch)).transpose()?;
    let mut file = scratch.create("assignments")?;
    let mut counts = Counts::new(classifier);
    counts.add(&classifier.labeller(), table, given.as_ref(), &stage, |rows| file.put(rows).map(drop))?;
    let assignments = file.seal();
    stage.wrote(assignments.bytes);
    Ok((counts, assignments))
}

/// Fails unless that many distinct rows can hold the clusters.
fn require_rows(distinct: usize, options: &SegmentOptions) -> Result<()> {
    let clusters = options.clusters.unwrap_or(1);
    if clusters <= distinct {
        return Ok(());
    }
    let cause = format!(
        "the table has no more than {distinct} distinct rows (near copies of a row count as one), too few for \
         {clusters} clusters"
    );
    Err(InputError::new(cause, "lower --clusters, or leave it out").into())
}

/// The scratch space at its peak: the embedding, and then either its buckets and two tables'
/// candidates, or those and the graph's edges.
pub(crate) fn scratch_bytes(rows: usize, rank: usize, neighbors: usize) -> u64 {
    let record = 4 * RecordLayout { rank }.words();
    let edges = neighbors.min(rows);
    rows as u64 * (record + 16 * (edges + 1) + record.max(40 * edges)) as u64
}

impl Segmentation {
    /// Every row's label, in memory.
    pub fn labels(&self) -> Result<Labels> {
        let mut labels = Labels::default();
        self.labelled.assignments.for_each_block(|rows| {
            labels.extend(&self.model, rows);
            Ok(())
        })?;
        Ok(labels)
    }
}
