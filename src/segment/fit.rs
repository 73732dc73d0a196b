//! The stages of `segment`, in order. Each long one is a checkpoint.

use serde::{Deserialize, Serialize};

use super::SegmentOptions;
use super::label::{Labels, Mark};
use super::model::SegmentModel;
use super::numbering::{self, Lineage};
use super::prepare::pilot;
use super::prepare::survey::Survey;
use super::select::Proposals;
use super::select::pieces::Cutter;
use super::select::settle::Labelled;
use crate::neighbors::{self, Layout, PointsWriter};
use crate::runtime::MIB;
use crate::store::{Checkpoint, Scratch, Sealed, disk};
use crate::table::Table;
use crate::{Error, InputError, Result, Runtime, cut};

/// The limits of the options.
pub const MOST_CLUSTERS: usize = 10_000;
pub const MOST_RANK: usize = 4096;
pub const MOST_NEIGHBORS: usize = 2000;

/// Bytes that the bounded samples and one worker need, beside what grows with the table.
const WORKING: usize = 40 * MIB;

/// A segmented table. Its rows' labels wait in the scratch folder.
#[derive(Debug)]
pub struct Segmentation {
    /// The model, which labels further rows.
    pub model: SegmentModel,
    pub(crate) survey: Survey,
    pub(crate) graph: GraphFigures,
    pub(crate) labelled: Labelled,
    pub(crate) lineage: Lineage,
    pub(crate) outliers: usize,
    pub(crate) estimated: bool,
}

/// What the summary says of the graph.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GraphFigures {
    pub nodes: usize,
    pub edges: usize,
    pub tables: usize,
    pub recall: f64,
}

impl Checkpoint for Survey {}

impl Checkpoint for (Proposals, GraphFigures) {
    fn files(&self) -> Vec<&Sealed> {
        self.0.graph.iter().flat_map(|clustering| &clustering.labels).collect()
    }
}

impl Checkpoint for (SegmentModel, Labelled) {
    fn files(&self) -> Vec<&Sealed> {
        vec![&self.1.marks]
    }
}

/// What a run is expected to take.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Needs {
    /// The least `--memory`, in bytes.
    pub memory: usize,
    /// Scratch space at its peak, in bytes. Each hash table past the second takes some more.
    pub scratch: u64,
    /// Passes over the features.
    pub passes: usize,
}

/// What segmenting `table` takes, if its spectrum has no gap.
pub fn needs(table: &Table, options: &SegmentOptions) -> Needs {
    let rows = table.rows();
    let features = table.features().len();
    let memory = table.least_budget(least_bytes(table, options));
    Needs {
        memory,
        scratch: scratch_bytes(rows, pilot::usual_rank(options).min(features), options),
        passes: 3,
    }
}

fn least_bytes(table: &Table, options: &SegmentOptions) -> usize {
    let sketching =
        crate::segment::prepare::survey::survey_bytes(table.rows(), table.features().len(), options.rank);
    WORKING + sketching.max(PointsWriter::ROW_BYTES * table.rows())
}

/// The embedding, and then either its buckets and two tables' candidates, or those and the graph's arcs.
fn scratch_bytes(rows: usize, rank: usize, options: &SegmentOptions) -> u64 {
    let record = 4 * Layout { rank }.words();
    let edges = pilot::neighbors(options).min(rows);
    rows as u64 * (record + 16 * (edges + 1) + record.max(40 * edges)) as u64
}

/// Segments `table`. With `previous`, clusters keep that model's numbers.
pub fn fit(
    table: &Table,
    options: &SegmentOptions,
    previous: Option<&SegmentModel>,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Segmentation> {
    options.validate()?;
    check_rows(table.rows(), options)?;
    previous.map(|previous| numbering::check_comparable(previous, table)).transpose()?;
    drop(runtime.reserve(least_bytes(table, options), "a table of this size")?);

    let survey: Survey = scratch.checkpoint(runtime, "sketch", || {
        crate::segment::prepare::survey::survey(table, options, scratch, runtime)
    })?;
    let (proposals, graph) = cut_graph(table, &survey, options, scratch, runtime)?;
    let (mut model, labelled) = scratch.checkpoint(runtime, "label", || {
        let pass = |model: &_, clustering: &_| {
            crate::segment::select::settle::pass(table, model, clustering, scratch, runtime)
        };
        crate::segment::select::settle::label_rows(
            table.features(),
            &survey,
            proposals,
            pass,
            options,
            runtime,
        )
    })?;
    labelled.warn(&model, options, runtime);

    let mut outliers = 0;
    labelled.marks(scratch, |marks| {
        let stands_out = |mark: &&Mark| {
            model.parts.get(mark.part as usize).is_some_and(|part| mark.residual > part.threshold)
        };
        outliers += marks.iter().filter(stands_out).count();
        runtime.check()
    })?;
    let estimated = options.clusters.is_none();
    let lineage = numbering::number(&mut model, &labelled, previous, table, scratch, runtime)?;
    model.baseline = labelled.census.shares(&model, outliers);
    Ok(Segmentation { model, survey, graph, labelled, lineage, outliers, estimated })
}

fn check_rows(rows: usize, options: &SegmentOptions) -> Result<()> {
    match options.clusters.filter(|&clusters| clusters > rows) {
        Some(clusters) => Err(too_few_rows(rows, clusters)),
        None => Ok(()),
    }
}

fn too_few_rows(rows: usize, clusters: usize) -> Error {
    let cause = format!(
        "the table has no more than {rows} distinct rows (multiples of a row count as one), too few for {clusters} clusters"
    );
    InputError::new(cause, "lower --clusters, or leave it out").into()
}

/// Embeds the rows, joins neighbours and cuts.
pub fn cut_graph(
    table: &Table,
    survey: &Survey,
    options: &SegmentOptions,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<(Proposals, GraphFigures)> {
    let seed = options.seed;
    let settings = &survey.settings;
    let outcome = scratch.checkpoint(runtime, "cut", || {
        let points = scratch.checkpoint(runtime, "embed", || {
            disk::require_space(
                scratch.folder(),
                scratch_bytes(table.rows(), settings.embedding.rank(), options),
            )?;
            crate::segment::prepare::survey::embed(table, survey, scratch, runtime)
        })?;
        if let Some(clusters) = options.clusters.or(Some(1)).filter(|&clusters| clusters > points.distinct) {
            return Err(match options.rank {
                Some(1) => Error::Options(format!(
                    "at --rank 1 all rows lie on one line, which cannot hold {clusters} clusters"
                )),
                _ => too_few_rows(points.distinct, clusters),
            });
        }
        let neighbors::Neighbors { graph, tables, recall } =
            neighbors::connect(&points, settings.affinity, seed, scratch, runtime)?;
        let figures = GraphFigures { nodes: points.distinct, edges: graph.edges / 2, tables, recall };
        let graph = graph.open(scratch)?;
        let stage = runtime.uncounted_stage("cut");
        let _memory = runtime.reserve(cut::NODE_BYTES * table.rows(), "the labels of the cut")?;
        let cutter = Cutter { graph: &graph, points: &points, settings, seed, scratch, stage: &stage };
        Ok((crate::segment::select::propose(&cutter, options)?, figures))
    })?;
    ["points", "twins", "graph"].iter().for_each(|name| scratch.remove(name));
    Ok(outcome)
}

impl Segmentation {
    /// Every row's label, in memory. `scratch` is the one that [`fit`] was given.
    pub fn labels(&self, scratch: &Scratch) -> Result<Labels> {
        let mut labels = Labels::default();
        self.labelled.marks(scratch, |marks| {
            labels.extend(&self.model, marks);
            Ok(())
        })?;
        Ok(labels)
    }

    /// `options`, with each choice filled in.
    pub(crate) fn resolved(&self, options: &SegmentOptions) -> SegmentOptions {
        let settings = &self.survey.settings;
        let rank = Some(settings.embedding.rank());
        let neighbors = Some(settings.affinity.neighbors);
        SegmentOptions {
            clusters: Some(self.model.baseline.clusters.len()),
            rank,
            neighbors,
            ..options.clone()
        }
    }
}
