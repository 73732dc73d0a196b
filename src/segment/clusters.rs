//! From the graph to clusters.
//!
//! The lowest cut is not the truth: it splits a thin cluster and joins two that touch. So the graph is
//! cut finer than asked. If the pieces settle into a mixture of true subspaces, that mixture labels
//! the rows. If not, as with images or text, the pieces are merged and the graph's labels stand.

use serde::{Deserialize, Serialize};

use super::pieces::{Cutter, Drawn};
use super::{Method, SegmentOptions};
use crate::Result;
use crate::cut::{self, Cut, Pieces};
use crate::graph::NONE;
use crate::store::Sealed;
use crate::subspace::{self, Component, MOST_DIMENSIONS, Mixture, Order, Path, Scatter};

/// Pieces for each cluster, and the fewest pieces.
const FINER: f64 = 2.5;
const FEWEST_PIECES: usize = 5;

/// Pieces when the count of clusters is unknown, and the most that a recut may ask for.
const OPEN_PIECES: usize = 32;
const MOST_OPEN_PIECES: usize = 1024;

/// The share of rows that must lie in true subspaces for the mixture to label them.
const SUBSPACE_SHARE: f32 = 0.8;

/// What the cut offers. At least one of the two is there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposals {
    /// A cluster for each true subspace. Rare ones may yet be added.
    pub subspaces: Option<Clustering>,
    /// The graph's clusters, in case the subspaces are none or too few.
    pub graph: Option<Clustering>,
}

/// Clusters, each of one or more components.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Clustering {
    pub components: Vec<Component>,
    /// The cluster of each component.
    pub clusters: Vec<u32>,
    /// Each row's cluster or `NONE`, where the graph decides it and not the components.
    pub labels: Option<Sealed>,
    /// The count of clusters that the rows themselves suggest.
    pub natural_count: usize,
    /// How clear that count is, from 0 to 1.
    pub clarity: f64,
}

/// Cuts the graph and finds its clusters.
pub fn propose(cutter: &Cutter, options: &SegmentOptions) -> Result<Proposals> {
    let fewest = options.clusters.unwrap_or(1);
    let finer = |count: usize| ((FINER * count as f64) as usize).max(FEWEST_PIECES);
    let mut pieces = options.clusters.map_or(OPEN_PIECES.min(cutter.points.distinct.div_ceil(8)), finer);
    if let (Method::Lrss, Some(count)) = (options.method, options.clusters) {
        return Ok(Proposals { subspaces: None, graph: Some(as_in_the_paper(cutter, count)?) });
    }
    loop {
        let cut = cutter.cut(Pieces::AtLeast(pieces), fewest)?;
        let drawn = cutter.draw(&cut)?;
        let subspaces = true_subspaces(cutter, &drawn, cut.pieces)?;
        match (subspaces, options.clusters) {
            // With hardly more pieces than subspaces, some piece may hold two.
            (Some(found), None)
                if 4 * found.natural_count > 3 * cut.pieces
                    && pieces < MOST_OPEN_PIECES
                    && cut.pieces >= pieces =>
            {
                pieces = finer(cut.pieces);
            }
            (Some(found), _) if options.method == Method::Lrss => {
                drop((cut, drawn));
                let graph =
                    Clustering { clarity: found.clarity, ..as_in_the_paper(cutter, found.natural_count)? };
                return Ok(Proposals { subspaces: None, graph: Some(graph) });
            }
            (Some(found), _) if found.natural_count >= fewest => {
                return Ok(Proposals { subspaces: Some(found), graph: None });
            }
            (subspaces, count) => {
                return Ok(Proposals { subspaces, graph: Some(merge_pieces(cutter, cut, &drawn, count)?) });
            }
        }
    }
}

fn true_subspaces(cutter: &Cutter, drawn: &Drawn, pieces: usize) -> Result<Option<Clustering>> {
    let mixture = Mixture::search(&drawn.sample, pieces, cutter.stage.runtime())?;
    Ok(mixture.filter(|mixture| mixture.subspace_share() >= SUBSPACE_SHARE).map(
        |Mixture { mut components, clarity, .. }| {
            components.retain(Component::is_subspace);
            let count = components.len();
            Clustering {
                components,
                clusters: (0..count as u32).collect(),
                labels: None,
                natural_count: count,
                clarity,
            }
        },
    ))
}

/// The paper's clusters: the cut itself. Only components beyond the count asked for are merged.
fn as_in_the_paper(cutter: &Cutter, count: usize) -> Result<Clustering> {
    let mut cut = cutter.cut(Pieces::Exactly(count), count)?;
    let drawn = cutter.draw(&cut)?;
    let path = merge_path(cutter, &cut, &drawn, 1)?;
    relabel(&mut cut.labels, &path.clusters(count));
    finish(cutter, cut.labels, count, &drawn, path.natural_count())
}

/// Merges the pieces down to `count`, or to the natural count. A direct cut into that many is kept
/// instead if it describes the rows in fewer nats, as it does when pieces are too small to judge.
fn merge_pieces(cutter: &Cutter, fine: Cut, drawn: &Drawn, count: Option<usize>) -> Result<Clustering> {
    let path = merge_path(cutter, &fine, drawn, 1)?;
    let natural = path.natural_count();
    let count = count.unwrap_or(natural.0);
    let judged = |mut labels: Vec<u32>, clusters: &[u32]| -> Result<(f64, Vec<u32>)> {
        relabel(&mut labels, clusters);
        cut::improve(cutter.graph, &mut labels, count, cutter.stage)?;
        Ok((cutter.scatters(drawn, &labels, count)?.iter().map(Scatter::code_length).sum(), labels))
    };
    let merged = judged(fine.labels, &path.clusters(count))?;

    let direct = cutter.cut(Pieces::Exactly(count), count)?;
    let clusters = match direct.pieces > count {
        true => merge_path(cutter, &direct, &cutter.draw(&direct)?, count)?.clusters(count),
        false => (0..count as u32).collect(),
    };
    let direct = judged(direct.labels, &clusters)?;
    let labels = if direct.0 < merged.0 { direct.1 } else { merged.1 };
    finish(cutter, labels, count, drawn, natural)
}

fn merge_path(cutter: &Cutter, cut: &Cut, drawn: &Drawn, until: usize) -> Result<Path> {
    let (runtime, directions) = (cutter.stage.runtime(), cutter.directions(cut.pieces));
    let links = cut::quotient(cutter.graph, cut, cutter.scratch, cutter.stage)?;
    let rank = cutter.points.layout.rank;
    let _memory = runtime.reserve(8 * cut.pieces * directions.min(rank) * rank, "merging the pieces")?;
    Path::new(
        cutter.scatters(drawn, &cut.labels, cut.pieces)?,
        Order::Linked(&links),
        until,
        directions,
        runtime,
    )
}

fn relabel(labels: &mut [u32], clusters: &[u32]) {
    labels.iter_mut().for_each(|label| *label = clusters.get(*label as usize).copied().unwrap_or(NONE));
}

/// Stores the labels, and fits a component to each piece's rows in each cluster, for rows to come.
fn finish(
    cutter: &Cutter,
    mut labels: Vec<u32>,
    count: usize,
    drawn: &Drawn,
    natural: (usize, f64),
) -> Result<Clustering> {
    let Drawn { rows, sample, .. } = drawn;
    let mut groups: Vec<(u32, Vec<usize>)> = Vec::new();
    for (cluster, mut members) in
        (0..).zip(subspace::members(rows.iter().map(|&row| labels[row as usize]), count))
    {
        members.sort_by_key(|&member| sample.pieces[member]);
        // A piece with too few rows for a subspace of its own is pooled with the cluster's other such.
        let (own, pooled): (Vec<_>, Vec<_>) = members
            .chunk_by(|&a, &b| sample.pieces[a] == sample.pieces[b])
            .partition(|piece| piece.len() >= 2 * MOST_DIMENSIONS);
        groups.extend(own.iter().map(|piece| (cluster, piece.to_vec())));
        if (own.is_empty() && !pooled.is_empty()) || pooled.concat().len() >= 2 * MOST_DIMENSIONS {
            groups.push((cluster, pooled.concat()));
        }
    }
    let (rank, largest) = (sample.rows.cols(), groups.iter().map(|group| group.1.len()).max().unwrap_or(0));
    let components = cutter.stage.runtime().collect(
        groups.len(),
        8 * rank * (largest + 5 * rank.min(largest)),
        |group| {
            let members = &groups[group].1;
            let size = members.iter().map(|&member| sample.weights[member]).sum();
            Component::fit(&sample.rows, members, |member| sample.weights[member], size, MOST_DIMENSIONS / 2)
        },
    )?;

    cutter.points.label_twins(&mut labels, cutter.scratch)?;
    let mut file = cutter.scratch.create("clusters")?;
    file.put(&labels)?;
    let clusters = groups.iter().map(|group| group.0).collect();
    Ok(Clustering {
        components,
        clusters,
        labels: Some(file.seal()),
        natural_count: natural.0,
        clarity: natural.1,
    })
}
