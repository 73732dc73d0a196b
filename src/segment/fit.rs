//! The stages of `segment`, in order. Each long one is a checkpoint.

use serde::{Deserialize, Serialize};

use super::census::Census;
use super::clusters::{self, Clustering, Proposals};
use super::figures::Sample;
use super::label::{Labeller, Labels, Mark};
use super::model::{Part, SegmentModel, Shares};
use super::numbering::{self, Lineage};
use super::passes::{self, Survey};
use super::pieces::Cutter;
use super::rare::{self, Worst};
use super::{SegmentOptions, pilot};
use crate::math::Matrix;
use crate::neighbors::{self, Layout, Points, PointsWriter};
use crate::runtime::MIB;
use crate::store::{Extent, Scratch, Sealed, disk};
use crate::subspace::{MOST_DIMENSIONS, Order, Path, Scatter};
use crate::table::{Block, Features, Table};
use crate::{InputError, Result, Runtime, cut};

/// The limits of the options, and of the rows, whose numbers take 32 bits.
pub const MOST_CLUSTERS: usize = 10_000;
pub const MOST_RANK: usize = 4096;
pub const MOST_NEIGHBORS: usize = 2000;
const MOST_ROWS: usize = 4_000_000_000;

/// Searches for rare subspaces at most. Each that finds some costs another pass.
const SEARCHES: usize = 3;

/// Bytes that the bounded samples and one worker need, beside what grows with the table.
const WORKING: usize = 40 * MIB;

/// A segmented table. Its rows' labels wait in the scratch folder.
#[derive(Debug)]
pub struct Segmentation {
    /// The model, which labels further rows.
    pub model: SegmentModel,
    pub(super) survey: Survey,
    pub(super) graph: GraphFigures,
    pub(super) labelled: Labelled,
    pub(super) lineage: Lineage,
    pub(super) outliers: usize,
    pub(super) estimated: bool,
}

/// What the summary says of the graph.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GraphFigures {
    pub nodes: usize,
    pub edges: usize,
    pub tables: usize,
    pub recall: f64,
}

/// The outcome of the last pass.
#[derive(Debug, Serialize, Deserialize)]
pub struct Labelled {
    /// A [`Mark`] for each row.
    marks: Sealed,
    pub census: Census,
    pub sample: Sample,
    /// Whether the subspaces labelled the rows, and not the graph.
    pub refitted: bool,
    pub natural_count: usize,
    pub clarity: f64,
    pub rare: usize,
}

/// What one pass of labelling finds.
pub struct Pass {
    /// A [`Mark`] for each row.
    pub marks: Sealed,
    pub census: Census,
    pub worst: Worst,
    pub sample: Sample,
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
    let (rows, features) = (table.rows(), table.features().len());
    let memory = table.least_budget(least_bytes(table, options));
    Needs {
        memory,
        scratch: scratch_bytes(rows, pilot::usual_rank(options).min(features), options),
        passes: 3,
    }
}

fn least_bytes(table: &Table, options: &SegmentOptions) -> usize {
    let sketching = passes::survey_bytes(table.rows(), table.features().len(), options.rank);
    WORKING + sketching.max(PointsWriter::ROW_BYTES * table.rows())
}

/// The embedding, and then either its buckets and two tables' candidates, or those and the graph's arcs.
fn scratch_bytes(rows: usize, rank: usize, options: &SegmentOptions) -> u64 {
    let (record, edges) = (4 * Layout { rank }.words(), pilot::neighbors(options).min(rows));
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

    let survey: Survey = scratch.checkpoint(
        runtime,
        "sketch",
        |_| Vec::new(),
        || passes::survey(table, options, scratch, runtime),
    )?;
    let (proposals, graph) = cut_graph(table, &survey, options, scratch, runtime)?;
    let (mut model, labelled) = scratch.checkpoint(
        runtime,
        "label",
        |(_, labelled): &(_, Labelled)| vec![&labelled.marks],
        || {
            let pass = |model: &_, clustering: &_| pass(table, model, clustering, scratch, runtime);
            label_rows(table.features(), &survey, proposals, pass, options, scratch, runtime)
        },
    )?;
    warn(&labelled, &survey, options, runtime);

    let mut outliers = 0;
    read_marks(&labelled.marks, scratch, |marks| {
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
    if rows > MOST_ROWS {
        let cause = format!("the table has {rows} rows, and the limit is {MOST_ROWS}");
        return Err(InputError::new(cause, "segment a part of it, and label the rest with apply").into());
    }
    match options.clusters.filter(|&clusters| clusters > rows) {
        Some(clusters) => Err(too_few_rows(rows, clusters)),
        None => Ok(()),
    }
}

fn too_few_rows(rows: usize, clusters: usize) -> crate::Error {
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
    fn labels((proposals, _): &(Proposals, GraphFigures)) -> Vec<&Sealed> {
        proposals.graph.iter().flat_map(|clustering| &clustering.labels).collect()
    }
    let (seed, settings) = (options.seed, &survey.settings);
    let outcome = scratch.checkpoint(runtime, "cut", labels, || {
        let points = scratch.checkpoint(
            runtime,
            "embed",
            |points: &Points| vec![&points.file, &points.twins],
            || {
                disk::require_space(
                    scratch.folder(),
                    scratch_bytes(table.rows(), settings.embedding.rank(), options),
                )?;
                passes::embed(table, survey, scratch, runtime)
            },
        )?;
        if let Some(clusters) = options.clusters.or(Some(1)).filter(|&clusters| clusters > points.distinct) {
            return Err(too_few_rows(points.distinct, clusters));
        }
        let neighbors::Neighbors { graph, tables, recall } =
            neighbors::connect(&points, settings.affinity, seed, scratch, runtime)?;
        let figures = GraphFigures { nodes: points.distinct, edges: graph.edges / 2, tables, recall };
        let (graph, stage) = (graph.open(scratch)?, runtime.stage("cut", 0, ""));
        let _memory = runtime.reserve(cut::NODE_BYTES * table.rows(), "the labels of the cut")?;
        let cutter = Cutter { graph: &graph, points: &points, settings, seed, scratch, stage: &stage };
        Ok((clusters::propose(&cutter, options)?, figures))
    })?;
    ["points", "twins", "graph"].iter().for_each(|name| scratch.remove(name));
    Ok(outcome)
}

/// Labels every row by the subspaces, rare ones included, if there are enough of them, or else by the graph.
pub fn label_rows(
    features: &Features,
    survey: &Survey,
    proposals: Proposals,
    mut pass: impl FnMut(&SegmentModel, &Clustering) -> Result<Pass>,
    options: &SegmentOptions,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<(SegmentModel, Labelled)> {
    let mut pass = |model: &mut SegmentModel, clustering: &Clustering| {
        pass(model, clustering).map(|pass| pass.settle(model, clustering))
    };
    let mut natural = None;
    if let Some(subspaces) = &proposals.subspaces {
        let mut model = unfinished_model(features, survey, subspaces);
        let (mut labelled, mut unexplained) = pass(&mut model, subspaces)?;
        for _ in 0..SEARCHES {
            let usual = labelled.census.residuals(|_| true).median();
            if rare::widen(&mut model, unexplained, usual, options.seed, scratch, runtime)? == 0 {
                break;
            }
            (labelled, unexplained) = pass(&mut model, subspaces)?;
        }
        labelled.rare = model.parts.len() - subspaces.components.len();
        labelled.natural_count =
            labelled.census.parts.iter().filter(|part| part.residuals.count() > 0).count();
        if proposals.graph.is_none() || options.clusters.is_none_or(|count| count <= labelled.natural_count) {
            options.clusters.map(|count| join_parts(&mut model, count, runtime)).transpose()?;
            return Ok((model, labelled));
        }
        natural = Some((labelled.natural_count, labelled.clarity));
    }
    let graph =
        proposals.graph.as_ref().ok_or_else(|| crate::Error::Internal("the cut proposed nothing".into()))?;
    let mut model = unfinished_model(features, survey, graph);
    let (mut labelled, _) = pass(&mut model, graph)?;
    (labelled.natural_count, labelled.clarity) = natural.unwrap_or((graph.natural_count, graph.clarity));
    Ok((model, labelled))
}

/// A model whose thresholds, numbers and baseline are still to be set.
fn unfinished_model(features: &Features, survey: &Survey, clustering: &Clustering) -> SegmentModel {
    let part = |(component, &cluster): (&crate::subspace::Component, &u32)| Part {
        component: component.clone(),
        cluster: cluster as i32,
        threshold: 1.0,
    };
    SegmentModel {
        features: features.clone(),
        preparation: survey.preparation.clone(),
        basis: survey.spectrum.vectors.clone(),
        parts: clustering.components.iter().zip(&clustering.clusters).map(part).collect(),
        next_number: clustering.components.len() as i32,
        baseline: Shares::default(),
    }
}

/// Marks every row.
fn pass(
    table: &Table,
    model: &SegmentModel,
    clustering: &Clustering,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Pass> {
    let (stage, features) = (runtime.stage("label", table.rows(), "rows"), table.features().len());
    let _memory = runtime.reserve(Worst::bytes(features), "the worst fitted rows")?;
    let labels = clustering.labels.as_ref().map(|file| file.open(scratch)).transpose()?;
    let given = |block: &Block| {
        let mut given = vec![0; if labels.is_some() { block.values.rows() } else { 0 }];
        labels.as_ref().map(|labels| labels.read(4 * block.first_row as u64, &mut given)).transpose()?;
        Ok(given)
    };
    let (mut file, mut census, mut worst) =
        (scratch.create("marks")?, Census::new(model.parts.len()), Worst::default());
    let pick = worst.picker();
    let mut sample = Sample::new(model);
    let _shown = runtime.reserve(sample.bytes(model), "the report's sample")?;
    let draw = sample.picker(model);
    let work = move |block: &Block, marks: Vec<Mark>| {
        (Census::bins(&marks), pick(block.values, &marks), draw(block, &marks), marks)
    };
    Labeller::new(model).scan(table, &stage, 0, given, work, |(bins, picked, drawn, marks)| {
        census.add(&marks, &bins);
        worst.add(picked);
        sample.add(drawn);
        file.put(&marks).map(drop)
    })?;
    let marks = file.seal();
    stage.wrote(marks.bytes);
    Ok(Pass { marks, census, worst, sample })
}

impl Pass {
    /// Sets the thresholds of `model`. Also returns the worst of the rows that fit nothing.
    fn settle(self, model: &mut SegmentModel, clustering: &Clustering) -> (Labelled, Matrix) {
        let Self { marks, census, worst, sample } = self;
        for (part, counted) in model.parts.iter_mut().zip(&census.parts) {
            part.threshold = counted.residuals.threshold();
        }
        let (&Clustering { natural_count, clarity, .. }, refitted) =
            (clustering, clustering.labels.is_none());
        (
            Labelled { marks, census, sample, refitted, natural_count, clarity, rare: 0 },
            worst.unexplained(model),
        )
    }
}

/// Where there are more subspaces than clusters were asked for, those that cost least to join share one.
fn join_parts(model: &mut SegmentModel, count: usize, runtime: &Runtime) -> Result<()> {
    let scatters = model
        .parts
        .iter()
        .map(|part| Scatter::of_component(&part.component, part.component.size as usize))
        .collect();
    let path = Path::new(scatters, Order::Linked(&[]), count, 2 * MOST_DIMENSIONS, runtime)?;
    model
        .parts
        .iter_mut()
        .zip(path.clusters(count))
        .for_each(|(part, cluster)| part.cluster = cluster as i32);
    Ok(())
}

pub fn warn(labelled: &Labelled, survey: &Survey, options: &SegmentOptions, runtime: &Runtime) {
    let Labelled { natural_count, refitted, clarity, .. } = *labelled;
    if natural_count == 1 && !refitted && !survey.settings.low_rank {
        let message =
            "the rows do not fall into subspaces: one cloud describes them best, so the clusters mean little";
        runtime.warn("no_structure", message);
    } else if let Some(asked) = options.clusters.filter(|&asked| asked != natural_count && clarity >= 0.8) {
        let effect = if asked > natural_count { "some are split" } else { "some share a cluster" };
        runtime.warn(
            "other_count",
            format!(
                "{asked} clusters were asked for, but the rows lie in {natural_count} subspaces, so {effect}"
            ),
        );
    }
}

/// Hands the marks in `file` to `consume`, a block at a time.
pub fn read_marks(
    file: &Sealed,
    scratch: &Scratch,
    mut consume: impl FnMut(&[Mark]) -> Result<()>,
) -> Result<()> {
    const BLOCK: usize = size_of::<Mark>() << 16;
    let (reader, mut marks) = (file.open(scratch)?, Vec::new());
    (0..file.bytes).step_by(BLOCK).try_for_each(|offset| {
        reader.gather(&[Extent { offset, bytes: BLOCK.min((file.bytes - offset) as usize) }], &mut marks)?;
        consume(&marks)
    })
}

impl Labelled {
    /// Hands every row's mark to `consume`, a block at a time.
    pub fn marks(&self, scratch: &Scratch, consume: impl FnMut(&[Mark]) -> Result<()>) -> Result<()> {
        read_marks(&self.marks, scratch, consume)
    }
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
    pub(super) fn resolved(&self, options: &SegmentOptions) -> SegmentOptions {
        let settings = &self.survey.settings;
        let (rank, neighbors) = (Some(settings.embedding.rank()), Some(settings.affinity.neighbors));
        SegmentOptions {
            clusters: Some(self.model.baseline.clusters.len()),
            rank,
            neighbors,
            ..options.clone()
        }
    }
}
