//! The method, stage by stage. Each long stage is a checkpoint.

use serde::{Deserialize, Serialize};

use super::label::{Assignment, Census, Classifier, Counts, WorstRows};
use super::numbering::{self, Lineage, Numbering};
use super::prepare::{self, Geometry, GraphSettings, Survey};
use super::select::{self, Clustering, Cutter, Proposal, Structure};
use super::{Labels, SegmentModel, SegmentOptions, survey, warnings};
use crate::neighbors::{self, PointsWriter, RecordLayout};
use crate::runtime::MIB;
use crate::store::{Checkpoint, Scratch, Sealed, SpillReader, disk};
use crate::table::Table;
use crate::{Error, InputError, Result, Runtime, cut};

/// Bytes that the bounded samples and one worker need, beside what grows with the table.
const WORKING_BYTES: usize = 40 * MIB;

/// A segmented table: its model, and where each of its rows fits.
#[derive(Debug)]
pub struct Segmentation {
    /// The model, which labels further rows.
    pub model: SegmentModel,
    /// An [`Assignment`] for each row. The file stays open, so it outlives its folder.
    pub(crate) assignments: SpillReader,
    pub(crate) census: Census,
    pub(crate) outliers: usize,
    pub(crate) structure: Structure,
    pub(crate) count_estimated: bool,
    pub(crate) lineage: Lineage,
    pub(crate) singular_values: Vec<f64>,
    pub(crate) settings: GraphSettings,
    pub(crate) graph: GraphSize,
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
}

impl Checkpoint for (Clustering, Sealed) {
    fn files(&self) -> Vec<&Sealed> {
        vec![&self.1]
    }
}

/// Segments `table`. With `previous`, clusters keep that model's numbers.
///
/// Its spill files go in a folder of their own inside `scratch`, so any count of fits may share that.
pub fn fit(
    table: &Table,
    options: &SegmentOptions,
    previous: Option<&SegmentModel>,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Segmentation> {
    fit_in(table, options, previous, &scratch.nested()?, runtime)
}

/// [`fit`] in a folder that no other table or options use, from whose checkpoints it goes on.
pub(crate) fn fit_in(
    table: &Table,
    options: &SegmentOptions,
    previous: Option<&SegmentModel>,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Segmentation> {
    options.validate()?;
    table.require_cells()?;
    require_rows(table.rows(), options)?;
    previous.map(|previous| numbering::match_features(previous, table)).transpose()?;
    drop(runtime.reserve(min_bytes(table, options), "a table of this size")?);

    let survey =
        scratch.checkpoint(runtime, "sketch", || survey::survey(table, options, scratch, runtime))?;
    warnings::of_survey(&survey, options, runtime);

    let (proposal, graph) =
        scratch.checkpoint(runtime, "cut", || cut_graph(table, &survey, options, scratch, runtime))?;
    ["points", "duplicates", "graph"].iter().for_each(|name| scratch.remove(name));

    let (clustering, assignments) = scratch.checkpoint(runtime, "label", || {
        let mut assign =
            |classifier: &_, given: Option<&_>| assign_rows(table, classifier, given, scratch, runtime);
        select::settle(&survey, proposal, options, &mut assign, runtime)
    })?;
    warnings::of_clustering(&clustering, table.features(), options, runtime);

    let assignments = assignments.open(scratch)?;
    let outliers = count_outliers(&assignments, &clustering.census.thresholds(), runtime)?;
    let numbering = match previous {
        Some(previous) => Numbering::inherited(&clustering, previous, table, &assignments, runtime)?,
        None => Numbering::by_size(&clustering),
    };
    Ok(Segmentation {
        model: numbering.model(&clustering, table.features(), outliers),
        assignments,
        census: clustering.census,
        outliers,
        structure: clustering.structure,
        count_estimated: options.clusters.is_none(),
        lineage: numbering.lineage,
        singular_values: survey.spectrum.values,
        settings: survey.settings,
        graph,
    })
}

/// Embeds the rows, joins neighbours and cuts.
pub(crate) fn cut_graph(
    table: &Table,
    survey: &Survey,
    options: &SegmentOptions,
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
    Ok((select::propose(&cutter, options)?, size))
}

/// One pass that counts every row, and stores its [`Assignment`].
fn assign_rows(
    table: &Table,
    classifier: &Classifier,
    given: Option<&Sealed>,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<(Counts, Sealed)> {
    let stage = runtime.stage("label", table.rows(), "rows");
    let _memory = runtime.reserve(WorstRows::bytes(table.features().len()), "the worst fitted rows")?;
    let given = given.map(|file| file.open(scratch)).transpose()?;
    let mut file = scratch.create("assignments")?;
    let mut counts = Counts::new(classifier);
    counts.add(&classifier.labeller(), table, given.as_ref(), &stage, |rows| file.put(rows).map(drop))?;
    let assignments = file.seal();
    stage.wrote(assignments.bytes);
    Ok((counts, assignments))
}

fn count_outliers(assignments: &SpillReader, thresholds: &[f32], runtime: &Runtime) -> Result<usize> {
    let mut outliers = 0;
    assignments.for_each_block(|rows: &[Assignment]| {
        outliers += rows.iter().filter(|row| row.is_outlier(thresholds)).count();
        runtime.check()
    })?;
    Ok(outliers)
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

/// The memory that a fit needs beside the table's own.
pub(crate) fn min_bytes(table: &Table, options: &SegmentOptions) -> usize {
    let sketching = survey::bytes(table.rows(), table.features().len(), options.rank);
    WORKING_BYTES + sketching.max(PointsWriter::ROW_BYTES * table.rows())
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
        self.assignments.for_each_block(|rows| {
            labels.extend(&self.model, rows);
            Ok(())
        })?;
        Ok(labels)
    }
}
