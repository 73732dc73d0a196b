//! The clusters that the cut suggests: true subspaces, the graph's own, or both.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cutter::Pieces;
use super::local::local_components;
use super::subspaces::{SubspaceClusters, search};
use super::{Atoms, Cutter, Judge, best_partition, candidates, conviction, levels};
use crate::Result;
use crate::graph::{label_count, renumber};
use crate::segment::label::{Classifier, Tree};
use crate::segment::prepare::Survey;
use crate::segment::previous::{Heir, Previous, Start, remembered};
use crate::segment::{Method, SegmentOptions};
use crate::store::Sealed;
use crate::subspace::{Component, PastRows};

/// Subspaces that are more than were asked for still label the rows if their count is this clear.
pub const MIN_CLARITY: f64 = 0.7;

/// No cloud has a level this convincing. Its sample was then too thin to show very many small clusters.
const MAX_CLOUD_CONVICTION: f64 = 0.6;

/// Rows with this many copies each, on average, are clusters themselves if they form no larger ones: if they are a
/// cloud, or too few to tell.
const MIN_CLUSTER_COPIES: usize = 20;
const MAX_UNTOLD_ROWS: usize = 100;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Proposal {
    Subspaces(SubspaceClusters),
    Graph(GraphClusters),
    /// The subspaces are fewer than were asked for. The graph stands unless rare ones make up the count.
    Either(SubspaceClusters, GraphClusters),
}

/// Clusters that the graph decides, each modelled by a few components for rows to come.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GraphClusters {
    pub components: Vec<Component>,
    /// The cluster of each component.
    pub clusters: Vec<i32>,
    pub tree: Tree,
    /// The numbers of those that started from an earlier model's.
    pub inherited: BTreeMap<i32, i32>,
    /// Each row's cluster, or `NONE`.
    pub labels: Sealed,
    /// How clear the count of clusters is, from 0 to 1, if it was estimated.
    pub clarity: Option<f64>,
    /// Whether the rows are one cloud that fills the space.
    pub cloud: bool,
}

impl Proposal {
    /// The file of the graph's labels, if the graph proposes any.
    pub fn labels(&self) -> Option<&Sealed> {
        match self {
            Self::Subspaces(_) => None,
            Self::Graph(graph) | Self::Either(_, graph) => Some(&graph.labels),
        }
    }

    /// The memory that its components take while rows are labelled.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Subspaces(subspaces) => Classifier::bytes_of(&subspaces.components),
            Self::Graph(graph) => Classifier::bytes_of(&graph.components),
            Self::Either(subspaces, graph) => {
                Classifier::bytes_of(&subspaces.components).max(Classifier::bytes_of(&graph.components))
            }
        }
    }

    /// For a graph of sampled rows, each of which stands for `weight` of the table's.
    pub fn scale_sizes(&mut self, weight: f32) {
        let scale = |components: &mut [Component]| components.iter_mut().for_each(|each| each.size *= weight);
        if let Self::Subspaces(subspaces) | Self::Either(subspaces, _) = self {
            scale(&mut subspaces.components);
        }
        if let Self::Graph(graph) | Self::Either(_, graph) = self {
            scale(&mut graph.components);
        }
    }
}

/// Cuts the graph and finds its clusters.
pub fn propose(
    cutter: &Cutter,
    survey: &Survey,
    options: &SegmentOptions,
    previous: Option<Previous>,
) -> Result<Proposal> {
    let asked = options.clusters;
    let lrss = options.method == Method::Lrss;
    let (pieces, mut subspaces) = if lrss && asked.is_some() { (None, None) } else { search(cutter, asked)? };
    let suffice = |found: &mut SubspaceClusters| match asked {
        None => !lrss,
        Some(asked) => {
            found.components.len() == asked
                || (found.components.len() > asked && found.clarity >= MIN_CLARITY)
        }
    };
    if let Some(subspaces) = subspaces.take_if(suffice) {
        return Ok(Proposal::Subspaces(subspaces));
    }

    let atoms = Atoms::of(cutter)?;
    let mut counts = conviction::counts(&atoms, cutter.stage.runtime())?;
    let is_weak =
        counts.first().is_none_or(|best| !best.is_compact || best.conviction < MAX_CLOUD_CONVICTION);
    let cloud = cutter.settings.sample.cloud && is_weak && subspaces.is_none();
    let distinct = cutter.points.distinct;
    let are_copied = cutter.points.copies() >= MIN_CLUSTER_COPIES * distinct && atoms.len() == distinct;
    let each_alone = are_copied && (cloud || distinct <= MAX_UNTOLD_ROWS);
    let cloud = cloud && !each_alone;
    if cloud {
        counts.clear();
    }
    // A cloud that leaves most of the space empty is one subspace.
    if cloud
        && cutter.settings.low_rank
        && let Some(Pieces { sampled, .. }) = &pieces
    {
        let whole = Component::filling(&sampled.sample.rows, distinct as f32)?;
        subspaces = Some(SubspaceClusters { components: vec![whole], clarity: 1.0 });
        if let Some(subspaces) = subspaces.take_if(suffice) {
            return Ok(Proposal::Subspaces(subspaces));
        }
    }

    let (count, clarity) = match (asked, &subspaces, counts.first()) {
        (Some(asked), ..) => (asked, None),
        (None, Some(found), _) => (found.components.len(), Some(found.clarity)),
        (None, None, _) if each_alone => (distinct, Some(1.0)),
        (None, None, Some(best)) => (best.clusters, Some(best.clarity)),
        (None, None, None) => (1, Some(0.0)),
    };
    let judge = Judge::new(cutter, &atoms, count)?;
    let fresh = if lrss {
        drop(pieces);
        let mut labels = cutter.direct_cut(&atoms.lists, count)?;
        candidates::place_strays(&mut labels);
        renumber(&mut labels);
        labels
    } else if asked.is_none() && counts.first().is_some_and(|best| best.is_plateau && best.clusters == count)
    {
        atoms.valleys.partition(count)
    } else {
        best_partition(cutter, &atoms, &judge, pieces, count)?
    };
    let start = match previous.filter(|_| !lrss) {
        Some(previous) => Start::new(previous, cutter, &atoms, &judge, &fresh, asked)?,
        None => None,
    };
    let (labels, heirs) = start.map_or((fresh, Vec::new()), |start| (start.labels, start.heirs));
    let count = label_count(&labels);
    let tree = levels::tree(cutter, &atoms, &judge, &labels, count, &counts)?;
    drop(judge);
    drop(atoms);

    let cloud = cloud && !cutter.settings.low_rank;
    let memories = |cluster: usize| match (heirs.get(cluster), previous) {
        (Some(&Some(heir)), Some(previous)) => remembered(heir, previous, survey),
        _ => Vec::new(),
    };
    let number = |(cluster, heir): (i32, &Option<Heir>)| Some((cluster, heir.as_ref()?.number));
    let inherited = (0..).zip(&heirs).filter_map(number).collect();
    let graph =
        GraphClusters { clarity, cloud, inherited, ..graph_clusters(cutter, &labels, tree, memories)? };
    Ok(match subspaces.filter(|found| !lrss && found.components.len() < count) {
        Some(subspaces) => Proposal::Either(subspaces, graph),
        None => Proposal::Graph(graph),
    })
}

/// Takes the atoms' `labels` to the rows and stores them, and fits the components that label rows from then on.
fn graph_clusters(
    cutter: &Cutter,
    labels: &[u32],
    tree: Tree,
    remembered: impl Fn(usize) -> Vec<PastRows> + Sync,
) -> Result<GraphClusters> {
    let count = label_count(labels);
    let (mut labels, _) = cutter.hierarchy.uncoarsen(labels, count, cutter.stage)?;
    let (clusters, components) = local_components(&labels, count, remembered, cutter)?.into_iter().unzip();
    cutter.points.label_duplicates(&mut labels, cutter.scratch)?;
    let mut file = cutter.scratch.create("clusters")?;
    file.put(&labels)?;
    Ok(GraphClusters {
        components,
        clusters,
        tree,
        inherited: BTreeMap::new(),
        labels: file.seal(),
        clarity: None,
        cloud: false,
    })
}
