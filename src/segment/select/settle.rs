//! Trying a proposal on every row. Rare subspaces get their chance, and each component its threshold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::propose::{GraphClusters, MIN_CLARITY, Proposal};
use super::rare;
use super::subspaces::SubspaceClusters;
use crate::segment::label::{Census, Classifier, Counts, Thresholds, Tree};
use crate::segment::prepare::Survey;
use crate::segment::{Method, SegmentOptions};
use crate::store::Sealed;
use crate::subspace::{Component, MAX_DIMENSION, MergeOrder, MergePath, Scatter};
use crate::{Result, Runtime};

/// The most searches for rare subspaces. Each that finds some costs another pass.
const MAX_RARE_SEARCHES: usize = 3;

/// The clusters of a table, not yet numbered.
#[derive(Debug, Serialize, Deserialize)]
pub struct Clustering {
    pub classifier: Classifier,
    /// Of every row under that classifier, had it not seen them.
    pub census: Census,
    pub structure: Structure,
    /// The numbers of the clusters that started from an earlier model's.
    pub inherited: BTreeMap<i32, i32>,
}

/// What the clusters turned out to be.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Structure {
    /// True subspaces, which labelled the rows.
    Subspaces {
        count: usize,
        /// How many of them were found among the worst fitted rows.
        rare: usize,
        clarity: f64,
    },
    /// Groups of the graph, which labelled the rows.
    Graph {
        /// The count of true subspaces, if it is clear but less than was asked for.
        subspaces: Option<usize>,
        /// If the count of clusters was estimated.
        clarity: Option<f64>,
        /// Whether the rows are one cloud that fills the space.
        cloud: bool,
    },
}

impl Clustering {
    pub fn thresholds(&self) -> Thresholds {
        Thresholds::new(&self.census, &self.classifier.components)
    }
}

impl Structure {
    /// The count of true subspaces, if the rows lie in such.
    pub fn subspaces(self) -> Option<usize> {
        match self {
            Self::Subspaces { count, .. } => Some(count),
            Self::Graph { subspaces, .. } => subspaces,
        }
    }

    /// How clear the count of clusters is, from 0 to 1, where the rows decided or confirmed it.
    pub fn clarity(self) -> Option<f64> {
        match self {
            Self::Subspaces { clarity, .. } => Some(clarity),
            Self::Graph { clarity, .. } => clarity,
        }
    }
}

/// Counts every row under a classifier, given the file of the graph's labels if those stand. `R` is
/// whatever else the caller wants of that pass.
type CountRows<'a, R> = dyn FnMut(&Classifier, Option<&Sealed>) -> Result<(Counts, R)> + 'a;

/// Labels the rows by the subspaces, rare ones included, if there are enough of them, or else by the
/// graph. Also returns the `R` of the last pass.
pub fn settle<R>(
    survey: &Survey,
    proposal: Proposal,
    options: &SegmentOptions,
    count_rows: &mut CountRows<R>,
    runtime: &Runtime,
) -> Result<(Clustering, R)> {
    match proposal {
        Proposal::Subspaces(subspaces) => by_subspaces(survey, subspaces, options, count_rows, runtime),
        Proposal::Graph(graph) => by_graph(survey, graph, None, options, count_rows),
        Proposal::Either(subspaces, graph) => {
            let is_clear = subspaces.clarity >= MIN_CLARITY;
            let tried = by_subspaces(survey, subspaces, options, count_rows, runtime)?;
            let count = tried.0.classifier.components.len();
            if options.clusters.is_none_or(|asked| asked <= count) {
                return Ok(tried);
            }
            drop(tried);
            by_graph(survey, graph, is_clear.then_some(count), options, count_rows)
        }
    }
}

fn classifier(survey: &Survey, components: Vec<Component>, clusters: Vec<i32>, tree: Tree) -> Classifier {
    let basis = survey.spectrum.vectors.clone();
    let leverages = survey.spectrum.leverages(survey.distinct_rows);
    Classifier { preparation: survey.preparation.clone(), basis, components, clusters, tree, leverages }
}

fn by_subspaces<R>(
    survey: &Survey,
    SubspaceClusters { components, clarity }: SubspaceClusters,
    options: &SegmentOptions,
    count_rows: &mut CountRows<R>,
    runtime: &Runtime,
) -> Result<(Clustering, R)> {
    let flat = |components: Vec<Component>| {
        let clusters = Vec::from_iter(0..components.len() as i32);
        let tree = Tree::flat(&clusters);
        classifier(survey, components, clusters, tree)
    };
    let mut classifier = flat(components);
    let mut counted = count_rows(&classifier, None)?;
    // A subspace that the sketch missed may yet be a piece of the graph. Its component is then only its shadow in
    // the basis, and would keep the search for rare subspaces from finding it whole.
    let all = counted.0.census.residuals();
    let fitting = classifier
        .components
        .iter()
        .zip(&counted.0.census.components)
        .filter(|(_, residuals)| !residuals.fits_nothing(&all));
    let fitting: Vec<Component> = fitting.map(|(component, _)| component.clone()).collect();
    let proposed = fitting.len();
    if proposed < classifier.components.len() {
        drop(counted);
        classifier = flat(fitting);
        counted = count_rows(&classifier, None)?;
    }
    for _ in 0..MAX_RARE_SEARCHES {
        let Counts { census, worst } = &mut counted.0;
        let unexplained = std::mem::take(worst)
            .unexplained(&Thresholds::new(census, &classifier.components).outlier, classifier.basis.cols());
        if rare::widen(&mut classifier, unexplained, census.residuals().median(), runtime)? == 0 {
            break;
        }
        drop(counted);
        counted = count_rows(&classifier, None)?;
    }
    let (Counts { census, .. }, extra) = counted;
    let count = classifier.components.len();
    if let Some(asked) = options.clusters.filter(|&asked| asked < count) {
        let joined = joined(&classifier.components, asked, runtime)?;
        classifier.renumber(|cluster| joined[cluster as usize]);
    }
    let structure = Structure::Subspaces { count, rare: count - proposed, clarity };
    Ok((Clustering { classifier, census, structure, inherited: BTreeMap::new() }, extra))
}

fn by_graph<R>(
    survey: &Survey,
    GraphClusters { components, clusters, tree, inherited, labels, clarity, cloud }: GraphClusters,
    subspaces: Option<usize>,
    options: &SegmentOptions,
    count_rows: &mut CountRows<R>,
) -> Result<(Clustering, R)> {
    let classifier = classifier(survey, components, clusters, tree);
    // The model labels the rows, as it will later ones. The cut's own labels stand under the paper's method, and
    // where the model would leave a new cluster empty.
    let by_model = (options.method == Method::Auto).then(|| count_rows(&classifier, None)).transpose()?;
    let is_whole = |(counts, _): &(Counts, R)| {
        let sizes = counts.census.sizes(&classifier.clusters);
        sizes.into_iter().all(|(cluster, size)| size > 0 || inherited.contains_key(&cluster))
    };
    let (Counts { census, .. }, extra) = match by_model.filter(is_whole) {
        Some(counted) => counted,
        None => count_rows(&classifier, Some(&labels))?,
    };
    Ok((
        Clustering {
            classifier,
            census,
            structure: Structure::Graph { subspaces, clarity, cloud },
            inherited,
        },
        extra,
    ))
}

/// The cluster of each of `components` once those that cost least to join share one, until `count` are left.
fn joined(components: &[Component], count: usize, runtime: &Runtime) -> Result<Vec<i32>> {
    let scatters = components.iter().map(|each| Scatter::of_component(each, each.size as usize)).collect();
    let path = MergePath::new(scatters, MergeOrder::Loss, count, 2 * MAX_DIMENSION, runtime)?;
    Ok(path.clusters(count).into_iter().map(|cluster| cluster as i32).collect())
}
