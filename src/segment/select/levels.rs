//! The tree around the clusters: coarser levels above them, and finer ones within them.
//!
//! A coarser level partitions the groups of the level below, by the same candidates and judge as the clusters.
//! A finer one has the communities of the graph once the edges between clusters are gone.

use super::conviction::{Count, counts_by_centres};
use super::{Atoms, Cutter, Judge, candidates};
use crate::cut::communities::{at_count, ladder};
use crate::cut::quotient;
use crate::graph::{Edge, composed, label_count, renumber};
use crate::math::Matrix;
use crate::segment::label::{MAX_LEVELS, Tree};
use crate::segment::prepare::Geometry;
use crate::{Result, Runtime};

/// The least ratio between the counts of two levels.
const MIN_LEVEL_RATIO: f64 = 1.3;

/// A finer level needs this share of the best one's conviction. A coarser one helps to find one's way even if
/// it is arbitrary.
const MIN_FINER_SHARE: f64 = 0.6;

/// `clusters` has the cluster of each atom, of `count`. `counts` are the most convincing first.
pub fn tree(
    cutter: &Cutter,
    atoms: &Atoms,
    judge: &Judge,
    clusters: &[u32],
    count: usize,
    counts: &[Count],
) -> Result<Tree> {
    let runtime = cutter.stage.runtime();
    let least = MIN_FINER_SHARE * counts.first().map_or(0.0, |best| best.conviction);
    let is_useful = |other: &&Count| other.clusters < count || other.conviction >= least;
    let mut others: Vec<usize> = counts.iter().filter(is_useful).map(|other| other.clusters).collect();
    if cutter.settings.sample.geometry == Geometry::Positions {
        others.extend(counts_by_centres(atoms, cutter.seed).into_iter().filter(|&other| other < count));
    }
    let wanted = level_counts(count, others);
    let (coarser, finer) = wanted.split_at(wanted.partition_point(|&other| other < count));

    // Each atom's group at each level, finest first.
    let mut levels = finer_levels(atoms, clusters, &finer[1..], runtime)?;
    let below = levels.len();
    levels.push(clusters.to_vec());
    let mut groups = count;
    for &fewer in coarser.iter().rev() {
        let mut labels = merged(cutter, atoms, judge, &levels[levels.len() - 1], groups, fewer)?;
        groups = renumber(&mut labels);
        levels.push(labels);
    }

    let leaves = label_count(&levels[0]);
    let mut paths = vec![Vec::new(); leaves];
    for (atom, &leaf) in levels[0].iter().enumerate() {
        paths[leaf as usize] = levels.iter().rev().map(|labels| labels[atom] as i32).collect();
    }
    let centres = if below == 0 {
        Matrix::default()
    } else {
        // A row's product with these orders as that of its point with the centres in the embedding.
        cutter.settings.embedding.embed(&atoms.sums(&atoms.centres, &levels[0], leaves).unit_rows())
    };
    Ok(Tree { level: coarser.len(), paths, centres })
}

/// Each atom's group, once the `count` groups of `labels` are merged into `fewer`.
pub fn merged(
    cutter: &Cutter,
    atoms: &Atoms,
    judge: &Judge,
    labels: &[u32],
    count: usize,
    fewer: usize,
) -> Result<Vec<u32>> {
    let proposed =
        candidates::of_atoms(&atoms.merged(labels, count, cutter.stage.runtime())?, fewer, cutter)?;
    judge.best(proposed.iter().map(|of_groups| composed(labels, of_groups)).collect())
}

/// The count of groups at each level, rising: `count`, and the first of `others` that are far enough apart.
fn level_counts(count: usize, others: Vec<usize>) -> Vec<usize> {
    // With very many clusters the levels spread out, so that they still reach a few groups.
    let ratio = MIN_LEVEL_RATIO.max((count as f64).powf((MAX_LEVELS as f64).recip()));
    let mut levels = vec![count];
    for other in others {
        let is_spaced = |&level: &usize| (level as f64 / other as f64).ln().abs() >= ratio.ln();
        if levels.len() < MAX_LEVELS && levels.iter().all(is_spaced) {
            levels.push(other);
        }
    }
    levels.sort_unstable();
    levels
}

/// Each atom's group at each of the rising `counts`, finest first. No group spans two of `clusters`.
fn finer_levels(
    atoms: &Atoms,
    clusters: &[u32],
    counts: &[usize],
    runtime: &Runtime,
) -> Result<Vec<Vec<u32>>> {
    let mut levels = Vec::<Vec<u32>>::new();
    if counts.is_empty() {
        return Ok(levels);
    }
    let _memory = atoms.reserve_work(runtime)?;
    let within = |(edges, &cluster): (&Vec<Edge>, &u32)| {
        edges.iter().copied().filter(|edge| clusters[edge.target as usize] == cluster).collect()
    };
    let mut lists: Vec<Vec<Edge>> = atoms.lists.iter().zip(clusters).map(within).collect();
    for &count in counts.iter().rev() {
        let mut labels = at_count(&lists, &ladder(&lists, runtime)?, count);
        let groups = renumber(&mut labels);
        lists = quotient(&lists, &labels, groups);
        levels.push(levels.last().map_or_else(|| labels.clone(), |last| composed(last, &labels)));
    }
    Ok(levels)
}
