//! From the graph to clusters.
//!
//! The lowest cut is not the truth: it splits a thin cluster and joins two that touch. So the graph is
//! cut finer than asked. If the pieces settle into a mixture of true subspaces, that mixture labels
//! the rows. If not, as with images or text, the pieces are merged and the graph's labels stand.

pub(crate) mod local;
pub(crate) mod pieces;
pub(crate) mod rare;
pub(crate) mod settle;
pub(crate) mod structure;

use serde::{Deserialize, Serialize};

use super::select::local::{CLUSTER_ROWS, patches};
use super::select::pieces::{Cutter, Drawn};
use super::select::structure::{count_by_gap, is_cloud};
use super::{Method, SegmentOptions};
use crate::Result;
use crate::cut;
use crate::cut::{Cut, Pieces};
use crate::graph::NONE;
use crate::store::Sealed;
use crate::subspace;
use crate::subspace::{Component, Mixture, Order, Path, Scatter};

/// Pieces for each cluster, and the fewest pieces.
const FINER: f64 = 2.5;
const FEWEST_PIECES: usize = 5;

/// Pieces when the count of clusters is unknown, and the most that a recut may ask for.
const OPEN_PIECES: usize = 32;
const MOST_OPEN_PIECES: usize = 1024;

/// A small table has fewer pieces, of about this many rows.
const ROWS_A_PIECE: usize = 24;

/// The power of the graph's link in the cost of a merge. It doubles as pieces grow past `LINK_ROWS`,
/// since a link of many edges is surer. The loss alone would favour clusters of equal size.
const LINK_POWER: f64 = 0.2;
const LINK_ROWS: f64 = 48.0;

/// The share of rows that must lie in true subspaces for the mixture to label them.
const SUBSPACE_SHARE: f32 = 0.8;

/// Fewer sampled rows a dimension than this are a glimpse. Glimpsed subspaces that hold up to
/// `RARE_SHARE` of the rows together count as rare.
const GLIMPSE: f32 = 25.0;
const RARE_SHARE: f32 = 0.05;

/// A lone line is a subspace only if it holds this share of the rows' squared length.
const ONE_LINE: f32 = 0.999;

/// Subspaces that are more than were asked for still label the rows if their count is this clear.
pub const CLEAR: f64 = 0.7;

/// What the cut offers. At least one of the two clusterings is there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposals {
    /// A cluster for each true subspace. Rare ones may yet be added.
    pub subspaces: Option<Clustering>,
    /// The graph's clusters, in case the subspaces are none or too few.
    pub graph: Option<Clustering>,
    /// Whether the rows are one cloud that fills the space.
    pub cloud: bool,
}

/// Clusters, each of one or more components.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Clustering {
    pub components: Vec<Component>,
    /// The cluster of each component.
    pub clusters: Vec<u32>,
    /// Each row's cluster or `NONE`, where the graph decides it and not the components.
    pub labels: Option<Sealed>,
    /// How clear the count of clusters is, from 0 to 1, if the rows decided it.
    pub clarity: Option<f64>,
}

impl Clustering {
    fn of_subspaces(components: Vec<Component>, clarity: f64) -> Self {
        Self {
            clusters: (0..components.len() as u32).collect(),
            components,
            labels: None,
            clarity: Some(clarity),
        }
    }
}

/// Cuts the graph and finds its clusters.
pub fn propose(cutter: &Cutter, options: &SegmentOptions) -> Result<Proposals> {
    let asked = options.clusters;
    let lrss = options.method == Method::Lrss;
    if let Some(count) = asked.filter(|_| lrss) {
        let cloud = !cutter.settings.low_rank && is_cloud(cutter, asked)?;
        return Ok(Proposals {
            subspaces: None,
            graph: Some(finish(cutter, direct_cut(cutter, count)?)?),
            cloud,
        });
    }
    let (cut, drawn, mut subspaces) = search(cutter, asked)?;
    // Rows around a mean all lie near one line, whether they are noise or hold clusters.
    let is_mean = |only: &Component| only.dimension() == 1 && only.variances[0] < ONE_LINE;
    subspaces.take_if(|found| matches!(&found.components[..], [only] if is_mean(only)));
    let mut cloud = subspaces.is_none() && is_cloud(cutter, asked)?;
    // A cloud that leaves most of the space empty is one subspace.
    if cloud && cutter.settings.low_rank {
        let whole = Component::filling(&drawn.sample.rows, cutter.points.distinct as f32)?;
        (subspaces, cloud) = (Some(Clustering::of_subspaces(vec![whole], 1.0)), false);
    }

    let found = subspaces.as_ref().map(|found| (found.components.len(), found.clarity.unwrap_or(0.0)));
    let (count, clarity) = match (asked, found) {
        (None, Some(_)) if !lrss => return Ok(Proposals { subspaces, graph: None, cloud }),
        (Some(asked), Some((count, clarity))) if count == asked || (count > asked && clarity >= CLEAR) => {
            return Ok(Proposals { subspaces, graph: None, cloud });
        }
        (Some(asked), _) => (asked, None),
        (None, Some((count, clarity))) => (count, Some(clarity)),
        (None, None) if cloud => (1, Some(0.0)),
        (None, None) => count_by_gap(cutter).map(|(count, clarity)| (count, Some(clarity)))?,
    };
    let cut = if lrss {
        drop((cut, drawn));
        direct_cut(cutter, count)?
    } else if asked.is_some() || cut.pieces >= 2 * count {
        merge_pieces(cutter, cut, drawn, count)?
    } else {
        drop((cut, drawn));
        let cut = cutter.cut(Pieces::AtLeast(finer(count)), count)?;
        let drawn = cutter.draw(&cut)?;
        merge_pieces(cutter, cut, drawn, count)?
    };
    let graph = finish(cutter, cut)?;
    // Subspaces that are too few are kept, since rare ones may make up the count.
    let subspaces = subspaces.filter(|found| !lrss && found.components.len() < count);
    Ok(Proposals { subspaces, graph: Some(Clustering { clarity, ..graph }), cloud })
}

fn finer(clusters: usize) -> usize {
    ((FINER * clusters as f64) as usize).max(FEWEST_PIECES)
}

/// A fine cut, its sample, and the true subspaces that its pieces settle into, if they do.
fn search(cutter: &Cutter, asked: Option<usize>) -> Result<(Cut, Drawn, Option<Clustering>)> {
    let mut pieces = asked.map_or(OPEN_PIECES.min(cutter.points.distinct.div_ceil(ROWS_A_PIECE)), finer);
    loop {
        let cut = cutter.cut(Pieces::AtLeast(pieces), asked.unwrap_or(1))?;
        let drawn = cutter.draw(&cut)?;
        let runtime = cutter.stage.runtime();
        let mixture = match Mixture::search(&drawn.sample, cut.pieces, runtime)? {
            Some(found) if asked.is_none_or(|asked| found.subspaces() < asked) => {
                found.split(&drawn.sample, cutter.seed, runtime)?
            }
            found => found,
        };
        let Some(mixture) = mixture.filter(|found| found.subspace_share() >= SUBSPACE_SHARE) else {
            return Ok((cut, drawn, None));
        };
        let components = well_sampled(&mixture, cutter.points.distinct);
        let clarity = mixture.clarity;
        // With hardly more pieces than subspaces, some piece may hold two.
        let crowded =
            4 * components.len() > 3 * cut.pieces && (pieces..MOST_OPEN_PIECES).contains(&cut.pieces);
        if asked.is_some() || !crowded {
            return Ok((cut, drawn, Some(Clustering::of_subspaces(components, clarity))));
        }
        pieces = finer(cut.pieces);
    }
}

/// The subspaces of `mixture`, but for small ones that the sample only glimpsed inside large pieces. Such
/// a one may be two, so it is left to the search for rare subspaces, which sees all its rows.
fn well_sampled(mixture: &Mixture, rows: usize) -> Vec<Component> {
    let mut room = (rare::ROWS as f32 / 2.0).min(RARE_SHARE * rows as f32);
    let mut kept = Vec::new();
    for (component, members) in mixture.components.iter().zip(mixture.members()) {
        let sampled = members.len() as f32;
        let glimpsed = 2.0 * sampled < component.size && sampled < GLIMPSE * component.dimension() as f32;
        if glimpsed && component.size <= room {
            room -= component.size;
        } else if component.is_subspace() {
            kept.push(component.clone());
        }
    }
    kept
}

/// The paper's clusters: a cut straight into `count`. Only components beyond that count are merged.
fn direct_cut(cutter: &Cutter, count: usize) -> Result<Cut> {
    let mut cut = cutter.cut(Pieces::Exactly(count), count)?;
    if cut.pieces > count {
        let drawn = cutter.draw(&cut)?;
        merge(cutter, &mut cut, &drawn, count)?;
    }
    Ok(cut)
}

/// Merges the pieces down to `count`. A direct cut into that many is kept instead if it describes the
/// rows in fewer nats, as it does when pieces are too small to judge.
fn merge_pieces(cutter: &Cutter, mut fine: Cut, drawn: Drawn, count: usize) -> Result<Cut> {
    let judge = |cut: &mut Cut| -> Result<f64> {
        cut::improve(cutter.graph, &mut cut.labels, count, cutter.stage)?;
        Ok(cutter.scatters(&drawn, &cut.labels, count)?.iter().map(Scatter::code_length).sum())
    };
    merge(cutter, &mut fine, &drawn, count)?;
    let _memory = cutter.stage.runtime().reserve(4 * cutter.points.rows, "a second cut")?;
    let mut direct = direct_cut(cutter, count)?;
    Ok(if judge(&mut direct)? < judge(&mut fine)? { direct } else { fine })
}

/// Joins the pieces of `cut` by subspace until `count` are left.
fn merge(cutter: &Cutter, cut: &mut Cut, drawn: &Drawn, count: usize) -> Result<()> {
    if cut.pieces <= count {
        return Ok(());
    }
    let runtime = cutter.stage.runtime();
    let directions = cutter.directions(cut.pieces);
    let links = cut::quotient(cutter.graph, cut, cutter.scratch, cutter.stage)?;
    let rank = cutter.points.layout.rank;
    let _memory = runtime.reserve(8 * cut.pieces * directions.min(rank) * rank, "merging the pieces")?;
    let scatters = cutter.scatters(drawn, &cut.labels, cut.pieces)?;
    let rows = cutter.points.distinct as f64 / cut.pieces as f64;
    let power = LINK_POWER * (1.0 + rows / (rows + LINK_ROWS));
    let clusters = Path::new(scatters, Order::Linked { links: &links, power }, count, directions, runtime)?
        .clusters(count);
    cut.labels.iter_mut().for_each(|label| *label = clusters.get(*label as usize).copied().unwrap_or(NONE));
    cut.pieces = count;
    Ok(())
}

/// Stores the labels, and fits the patches that will label rows to come.
fn finish(cutter: &Cutter, cut: Cut) -> Result<Clustering> {
    let drawn = cutter.draw_at_most(&cut, CLUSTER_ROWS)?;
    let Cut { mut labels, pieces, .. } = cut;
    let members = subspace::members(drawn.sample.pieces.iter().copied(), pieces);
    let (clusters, components) =
        patches(&drawn, &members, cutter.seed, cutter.stage.runtime())?.into_iter().unzip();
    cutter.points.label_twins(&mut labels, cutter.scratch)?;
    let mut file = cutter.scratch.create("clusters")?;
    file.put(&labels)?;
    Ok(Clustering { components, clusters, labels: Some(file.seal()), clarity: None })
}
