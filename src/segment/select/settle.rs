//! The last pass: every row gets its cluster and residual, and rare subspaces their chance.

use serde::{Deserialize, Serialize};

use super::rare;
use super::rare::Worst;
use super::{CLEAR, Clustering, Proposals};
use crate::math::{Matrix, dense};
use crate::report::segment::figures::Sample;
use crate::segment::SegmentOptions;
use crate::segment::label::census::Census;
use crate::segment::label::{Labeller, Mark};
use crate::segment::model::{Part, SegmentModel, Shares};
use crate::segment::prepare::survey::Survey;
use crate::store::{Scratch, Sealed};
use crate::subspace::{Component, MOST_DIMENSIONS, Order, Path, Scatter};
use crate::table::{Block, Features, Table};
use crate::{Error, Result, Runtime};

/// Searches for rare subspaces at most. Each that finds some costs another pass.
const SEARCHES: usize = 3;

/// The share of rows without a cluster, and the clarity of an estimated count, that get a warning.
const UNASSIGNED: f64 = 0.25;
const UNCLEAR: f64 = 0.3;

/// So does a line with `ONE_FEATURE` of its squared length in one feature, and under `SMALL` of the rows.
const ONE_FEATURE: f32 = 0.9;
const SMALL: f64 = 0.02;

/// The outcome of the last pass.
#[derive(Debug, Serialize, Deserialize)]
pub struct Labelled {
    /// A [`Mark`] for each row.
    pub marks: Sealed,
    pub census: Census,
    pub sample: Sample,
    /// Whether the subspaces labelled the rows, and not the graph.
    pub refitted: bool,
    /// The count of true subspaces, if the rows lie in such.
    pub subspaces: Option<usize>,
    /// How many of those were found among the worst fitted rows.
    pub rare: usize,
    pub clarity: Option<f64>,
    cloud: bool,
}

/// What one pass of labelling finds.
pub struct Pass {
    /// A [`Mark`] for each row.
    pub marks: Sealed,
    pub census: Census,
    pub sample: Sample,
    pub worst: Worst,
}

/// Labels every row by the subspaces, rare ones included, if there are enough of them, or else by the graph.
pub fn label_rows(
    features: &Features,
    survey: &Survey,
    proposals: Proposals,
    mut pass: impl FnMut(&SegmentModel, &Clustering) -> Result<Pass>,
    options: &SegmentOptions,
    runtime: &Runtime,
) -> Result<(SegmentModel, Labelled)> {
    let mut pass = |model: &mut SegmentModel, clustering: &Clustering| {
        pass(model, clustering).map(|pass| pass.settle(model, clustering))
    };
    let mut found = None;
    if let Some(subspaces) = &proposals.subspaces {
        let mut model = unfinished_model(features, survey, subspaces);
        let (mut labelled, mut unexplained) = pass(&mut model, subspaces)?;
        for _ in 0..SEARCHES {
            let usual = labelled.census.residuals(|_| true).median();
            if rare::widen(&mut model, unexplained, usual, runtime)? == 0 {
                break;
            }
            (labelled, unexplained) = pass(&mut model, subspaces)?;
        }
        labelled.rare = model.parts.len() - subspaces.components.len();
        let count = model.parts.len();
        labelled.subspaces = Some(count);
        if proposals.graph.is_none() || options.clusters.is_none_or(|asked| asked <= count) {
            options
                .clusters
                .filter(|&asked| asked < count)
                .map(|asked| join_parts(&mut model, asked, runtime))
                .transpose()?;
            return Ok((model, labelled));
        }
        found = labelled.clarity.filter(|&clarity| clarity >= CLEAR).map(|_| count);
    }
    let graph = proposals.graph.as_ref().ok_or_else(|| Error::Internal("the cut proposed nothing".into()))?;
    let mut model = unfinished_model(features, survey, graph);
    let (labelled, _) = pass(&mut model, graph)?;
    Ok((model, Labelled { subspaces: found, cloud: proposals.cloud, ..labelled }))
}

/// A model whose thresholds, numbers and baseline are still to be set.
fn unfinished_model(features: &Features, survey: &Survey, clustering: &Clustering) -> SegmentModel {
    let part = |(component, &cluster): (&Component, &u32)| Part {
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
pub fn pass(
    table: &Table,
    model: &SegmentModel,
    clustering: &Clustering,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Pass> {
    let stage = runtime.stage("label", table.rows(), "rows");
    let features = table.features().len();
    let _memory = runtime.reserve(Worst::bytes(features), "the worst fitted rows")?;
    let labels = clustering.labels.as_ref().map(|file| file.open(scratch)).transpose()?;
    let given = |block: &Block| {
        let mut given = vec![0; if labels.is_some() { block.values.rows() } else { 0 }];
        labels.as_ref().map(|labels| labels.read(4 * block.first_row as u64, &mut given)).transpose()?;
        Ok(given)
    };
    let mut file = scratch.create("marks")?;
    let mut census = Census::new(model.parts.len());
    let mut worst = Worst::default();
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
        let all = census.residuals(|_| true);
        for (part, counted) in model.parts.iter_mut().zip(&census.parts) {
            part.threshold = counted.residuals.threshold(&all);
        }
        let clarity = clustering.clarity;
        let refitted = clustering.labels.is_none();
        (
            Labelled { marks, census, sample, refitted, subspaces: None, rare: 0, clarity, cloud: false },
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
    let path = Path::new(scatters, Order::Loss, count, 2 * MOST_DIMENSIONS, runtime)?;
    model
        .parts
        .iter_mut()
        .zip(path.clusters(count))
        .for_each(|(part, cluster)| part.cluster = cluster as i32);
    Ok(())
}

impl Labelled {
    /// Warns if the clusters are not what they may seem.
    pub fn warn(&self, model: &SegmentModel, options: &SegmentOptions, runtime: &Runtime) {
        let Census { unassigned, rows, .. } = self.census;
        if unassigned as f64 > UNASSIGNED * rows as f64 {
            runtime.warn("unassigned", format!("{unassigned} of {rows} rows have no cluster: they are zeros, or too few of their cells are observed"));
        }
        let along_one = |part: &Part| {
            let axis = dense::product(&part.component.basis, &model.basis);
            let spike = axis.row(0).iter().position(|cell| cell * cell > ONE_FEATURE);
            spike.filter(|_| {
                self.refitted && axis.rows() == 1 && f64::from(part.component.size) < SMALL * rows as f64
            })
        };
        if let Some(feature) = model.parts.iter().find_map(along_one).filter(|_| !options.robust) {
            let name = model.features.name(feature);
            runtime.warn("spikes", format!("a small cluster lies along the one feature {name:?}, as rows with a spike or a code such as -9999 do; --robust removes such cells"));
        }
        let unclear =
            self.clarity.filter(|&clarity| clarity < UNCLEAR && options.clusters.is_none() && !self.cloud);
        if let Some(clarity) = unclear {
            runtime.warn("unclear_count", format!("the count of clusters is only a rough estimate (clarity {clarity:.2}); give --clusters if you know it"));
        }
        if self.cloud {
            let message = "the rows do not fall into subspaces: they cut no better than a Gaussian cloud, so the clusters mean little";
            runtime.warn("no_structure", message);
        } else if let Some((asked, found)) =
            options.clusters.zip(self.subspaces).filter(|(asked, found)| asked != found)
        {
            let effect = if asked > found { "some are split" } else { "some share a cluster" };
            runtime.warn(
                "other_count",
                format!(
                    "--clusters is {asked}, but the count of subspaces in the rows is {found}, so {effect}"
                ),
            );
        }
    }

    /// Hands every row's mark to `consume`, a block at a time.
    pub fn marks(&self, scratch: &Scratch, consume: impl FnMut(&[Mark]) -> Result<()>) -> Result<()> {
        self.marks.open(scratch)?.for_each_block(consume)
    }
}
