//! The clusters that the cut suggests: true subspaces, the graph's own, or both.

use serde::{Deserialize, Serialize};

use super::local::{MAX_CLUSTER_ROWS, local_components};
use super::pieces::{Cutter, PieceSample};
use super::structure::{count_by_gap, is_cloud};
use crate::Result;
use crate::cut::{self, Cut, PieceCount};
use crate::graph::NONE;
use crate::segment::label::MAX_WORST_ROWS;
use crate::segment::{Method, SegmentOptions};
use crate::store::Sealed;
use crate::subspace::{self, Component, MergeOrder, MergePath, Mixture, Scatter};

/// Pieces for each cluster, and the fewest pieces.
const PIECES_PER_CLUSTER: f64 = 2.5;
const MIN_PIECES: usize = 5;

/// Pieces when the count of clusters is unknown, and the most that a recut may ask for.
const DEFAULT_PIECES: usize = 32;
const MAX_RECUT_PIECES: usize = 1024;

/// A small table has fewer pieces, of about this many rows.
const MIN_ROWS_PER_PIECE: usize = 24;

/// The power of the graph's link in the cost of a merge. It doubles as pieces grow past `LINK_ROWS`,
/// since a link of many edges is surer. The loss alone would favour clusters of equal size.
const LINK_POWER: f64 = 0.2;
const LINK_ROWS: f64 = 48.0;

/// The share of rows that must lie in true subspaces for the mixture to label them.
const MIN_SUBSPACE_SHARE: f32 = 0.8;

/// A subspace with fewer sampled rows a dimension is undersampled. Such subspaces count as rare while
/// together they hold up to `MAX_RARE_SHARE` of the rows.
const MIN_ROWS_PER_DIMENSION: f32 = 25.0;
const MAX_RARE_SHARE: f32 = 0.05;

/// A lone line is a subspace only if it holds this share of the rows' squared length.
const MIN_LINE_SHARE: f32 = 0.999;

/// Subspaces that are more than were asked for still label the rows if their count is this clear.
pub const MIN_CLARITY: f64 = 0.7;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Proposal {
    Subspaces(SubspaceClusters),
    Graph(GraphClusters),
    /// The subspaces are fewer than were asked for. The graph stands unless rare ones make up the count.
    Either(SubspaceClusters, GraphClusters),
}

/// A cluster for each true subspace. Rare ones may yet be added.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SubspaceClusters {
    pub components: Vec<Component>,
    /// How clear their count is, from 0 to 1.
    pub clarity: f64,
}

/// Clusters that the graph decides, each modelled by a few components for rows to come.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GraphClusters {
    pub components: Vec<Component>,
    /// The cluster of each component.
    pub clusters: Vec<i32>,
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
pub fn propose(cutter: &Cutter, options: &SegmentOptions) -> Result<Proposal> {
    let asked = options.clusters;
    let lrss = options.method == Method::Lrss;
    if let Some(count) = asked.filter(|_| lrss) {
        let cloud = !cutter.settings.low_rank && is_cloud(cutter, asked)?;
        return Ok(Proposal::Graph(GraphClusters {
            cloud,
            ..graph_clusters(cutter, direct_cut(cutter, count)?)?
        }));
    }
    let (cut, sampled, mut subspaces) = search(cutter, asked)?;
    // Rows around a mean all lie near one line, whether they are noise or hold clusters.
    let is_mean = |only: &Component| only.dimension() == 1 && only.variances[0] < MIN_LINE_SHARE;
    subspaces.take_if(|found| matches!(&found.components[..], [only] if is_mean(only)));
    let mut cloud = subspaces.is_none() && is_cloud(cutter, asked)?;
    // A cloud that leaves most of the space empty is one subspace.
    if cloud && cutter.settings.low_rank {
        let whole = Component::filling(&sampled.sample.rows, cutter.points.distinct as f32)?;
        subspaces = Some(SubspaceClusters { components: vec![whole], clarity: 1.0 });
        cloud = false;
    }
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

    let (count, clarity) = match (asked, &subspaces) {
        (Some(asked), _) => (asked, None),
        (None, Some(found)) => (found.components.len(), Some(found.clarity)),
        (None, None) if cloud => (1, Some(0.0)),
        (None, None) => count_by_gap(cutter).map(|(count, clarity)| (count, Some(clarity)))?,
    };
    let cut = if lrss {
        drop((cut, sampled));
        direct_cut(cutter, count)?
    } else if asked.is_some() || cut.pieces >= 2 * count {
        merge_pieces(cutter, cut, sampled, count)?
    } else {
        drop((cut, sampled));
        let cut = cutter.cut(PieceCount::AtLeast(pieces_for(count)), count)?;
        let sampled = cutter.sample(&cut)?;
        merge_pieces(cutter, cut, sampled, count)?
    };
    let graph = GraphClusters { clarity, cloud, ..graph_clusters(cutter, cut)? };
    Ok(match subspaces.filter(|found| !lrss && found.components.len() < count) {
        Some(subspaces) => Proposal::Either(subspaces, graph),
        None => Proposal::Graph(graph),
    })
}

fn pieces_for(clusters: usize) -> usize {
    ((PIECES_PER_CLUSTER * clusters as f64) as usize).max(MIN_PIECES)
}

/// A fine cut, its sample, and the true subspaces that its pieces settle into, if they do.
fn search(cutter: &Cutter, asked: Option<usize>) -> Result<(Cut, PieceSample, Option<SubspaceClusters>)> {
    let mut pieces =
        asked.map_or(DEFAULT_PIECES.min(cutter.points.distinct.div_ceil(MIN_ROWS_PER_PIECE)), pieces_for);
    loop {
        let cut = cutter.cut(PieceCount::AtLeast(pieces), asked.unwrap_or(1))?;
        let sampled = cutter.sample(&cut)?;
        let runtime = cutter.stage.runtime();
        let mixture = match Mixture::search(&sampled.sample, cut.pieces, runtime)? {
            Some(found) if asked.is_none_or(|asked| found.subspaces() < asked) => {
                found.split(&sampled.sample, cutter.seed, runtime)?
            }
            found => found,
        };
        let Some(mixture) = mixture.filter(|found| found.subspace_share() >= MIN_SUBSPACE_SHARE) else {
            return Ok((cut, sampled, None));
        };
        let components = well_sampled(&mixture, cutter.points.distinct);
        let clarity = mixture.clarity;
        // With hardly more pieces than subspaces, some piece may hold two.
        let crowded =
            4 * components.len() > 3 * cut.pieces && (pieces..MAX_RECUT_PIECES).contains(&cut.pieces);
        if asked.is_some() || !crowded {
            return Ok((cut, sampled, Some(SubspaceClusters { components, clarity })));
        }
        pieces = pieces_for(cut.pieces);
    }
}

/// The subspaces of `mixture`, but for small ones that are undersampled inside large pieces. Such
/// a one may be two, so it is left to the search for rare subspaces, which sees all its rows.
fn well_sampled(mixture: &Mixture, rows: usize) -> Vec<Component> {
    let mut room = (MAX_WORST_ROWS as f32 / 2.0).min(MAX_RARE_SHARE * rows as f32);
    let mut kept = Vec::new();
    for (component, members) in mixture.components.iter().zip(mixture.members()) {
        let sampled = members.len() as f32;
        let undersampled =
            2.0 * sampled < component.size && sampled < MIN_ROWS_PER_DIMENSION * component.dimension() as f32;
        if undersampled && component.size <= room {
            room -= component.size;
        } else if component.is_subspace() {
            kept.push(component.clone());
        }
    }
    kept
}

/// The paper's clusters: a cut straight into `count`. Only connected components beyond that count are merged.
fn direct_cut(cutter: &Cutter, count: usize) -> Result<Cut> {
    let mut cut = cutter.cut(PieceCount::Exactly(count), count)?;
    if cut.pieces > count {
        let sampled = cutter.sample(&cut)?;
        merge(cutter, &mut cut, &sampled, count)?;
    }
    Ok(cut)
}

/// Merges the pieces down to `count`. A direct cut into that many is kept instead if it describes the
/// rows in fewer nats, as it does when pieces are too small to judge.
fn merge_pieces(cutter: &Cutter, mut fine: Cut, sampled: PieceSample, count: usize) -> Result<Cut> {
    let judge = |cut: &mut Cut| -> Result<f64> {
        cut::improve(cutter.graph, &mut cut.labels, count, cutter.stage)?;
        Ok(cutter.scatters(&sampled, &cut.labels, count)?.iter().map(Scatter::code_length).sum())
    };
    merge(cutter, &mut fine, &sampled, count)?;
    let _memory = cutter.stage.runtime().reserve(4 * cutter.points.rows, "a second cut")?;
    let mut direct = direct_cut(cutter, count)?;
    Ok(if judge(&mut direct)? < judge(&mut fine)? { direct } else { fine })
}

/// Joins the pieces of `cut` by subspace until `count` are left.
fn merge(cutter: &Cutter, cut: &mut Cut, sampled: &PieceSample, count: usize) -> Result<()> {
    if cut.pieces <= count {
        return Ok(());
    }
    let runtime = cutter.stage.runtime();
    let directions = cutter.directions(cut.pieces);
    let links = cut::quotient(cutter.graph, cut, cutter.scratch, cutter.stage)?;
    let rank = cutter.points.layout.rank;
    let _memory = runtime.reserve(8 * cut.pieces * directions.min(rank) * rank, "merging the pieces")?;
    let scatters = cutter.scatters(sampled, &cut.labels, cut.pieces)?;
    let rows = cutter.points.distinct as f64 / cut.pieces as f64;
    let power = LINK_POWER * (1.0 + rows / (rows + LINK_ROWS));
    let clusters =
        MergePath::new(scatters, MergeOrder::Linked { links: &links, power }, count, directions, runtime)?
            .clusters(count);
    cut.labels.iter_mut().for_each(|label| *label = clusters.get(*label as usize).copied().unwrap_or(NONE));
    cut.pieces = count;
    Ok(())
}

/// Stores the labels, and fits the components that will label rows to come.
fn graph_clusters(cutter: &Cutter, cut: Cut) -> Result<GraphClusters> {
    let sampled = cutter.sample_at_most(&cut, MAX_CLUSTER_ROWS)?;
    let Cut { mut labels, pieces, .. } = cut;
    let members = subspace::members(sampled.sample.pieces.iter().copied(), pieces);
    let (clusters, components) =
        local_components(&sampled, &members, cutter.seed, cutter.stage.runtime())?.into_iter().unzip();
    cutter.points.label_duplicates(&mut labels, cutter.scratch)?;
    let mut file = cutter.scratch.create("clusters")?;
    file.put(&labels)?;
    Ok(GraphClusters { components, clusters, labels: file.seal(), clarity: None, cloud: false })
}
