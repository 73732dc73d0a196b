//! Partitions of the atoms into a given count, by methods that fail on different data.
//!
//! - The graph's communities follow curved clusters, but split a broad one.
//! - Small communities joined by their links keep clusters of very different sizes, but set scraps apart.
//! - Splits along valleys tell clusters that touch from the halves of a long one, but need many rows.
//! - k-means on smoothed rows holds a broad cluster together, but cuts a large one in two.
//! - Pieces merged by subspace part clusters that touch, as digits do.

use super::conviction::is_apart;
use super::cutter::{Pieces, pieces_for};
use super::{Atoms, Cutter, Judge};
use crate::cut::{self, PieceCount, communities};
use crate::graph::{NONE, composed, label_count};
use crate::math::vector::{add_scaled, argmax, dot, energy};
use crate::math::{Matrix, Random, kmeans};
use crate::runtime::Tasks;
use crate::segment::prepare::Geometry;
use crate::{Result, Runtime};

/// The most clusters that k-means and a new cut are tried for: both compare each atom with every cluster.
const MAX_DENSE_CLUSTERS: usize = 256;

/// k-means runs from several starts, as many as find this count of centres in all, within these bounds.
const CENTRES_OF_ALL_STARTS: usize = 100;
const MIN_STARTS: usize = 2;
const MAX_STARTS: usize = 4;

/// The best partition of the atoms into `count`. `pieces` is a cut that is at hand.
///
/// If the graph falls apart into just that many groups, no other candidate is needed.
pub fn best_partition(
    cutter: &Cutter,
    atoms: &Atoms,
    judge: &Judge,
    pieces: Option<Pieces>,
    count: usize,
) -> Result<Vec<u32>> {
    if let Some(rung) = atoms.rungs.iter().find(|rung| rung.count == count && is_apart(atoms, rung)) {
        return Ok(rung.labels.clone());
    }
    let mut merged = None;
    if count > 1 && (pieces.is_some() || count <= MAX_DENSE_CLUSTERS) {
        let pieces = match pieces.filter(|pieces| pieces.cut.pieces >= 2 * count) {
            Some(pieces) => pieces,
            None => cutter.pieces(PieceCount::AtLeast(pieces_for(count)), count)?,
        };
        let labels = merged.insert(cutter.merge(pieces, &atoms.lists, count)?);
        cut::improve(cutter.hierarchy.coarsest(), labels, count, cutter.stage)?;
        place_strays(labels);
    }
    let mut candidates = of_atoms(atoms, count, cutter)?;
    candidates.extend(merged);
    judge.best(candidates)
}

/// Puts the atoms that a cut left out, which touch nothing that counts, in its first cluster.
pub fn place_strays(labels: &mut [u32]) {
    labels.iter_mut().filter(|label| **label == NONE).for_each(|label| *label = 0);
}

/// The candidates that need only the atoms.
pub fn of_atoms(atoms: &Atoms, count: usize, cutter: &Cutter) -> Result<Vec<Vec<u32>>> {
    let runtime = cutter.stage.runtime();
    let _memory = atoms.reserve_work(runtime)?;
    let communities = communities::at_count(&atoms.lists, &atoms.rungs, count);
    let linked = communities::linked(&atoms.lists, &atoms.rungs, pieces_for(count), count);
    let parted = atoms.valleys.partition(count);
    let mut candidates =
        Vec::from([communities, linked, parted].map(|labels| keep_largest(atoms, labels, count)));
    let has_centres = atoms.geometry == Geometry::Positions;
    if has_centres && (2..=MAX_DENSE_CLUSTERS).contains(&count) && count < atoms.len() {
        let random = Random::new(cutter.seed, "centres");
        let [_, smoothest] = &atoms.smoothed;
        candidates.push(best_kmeans(atoms, smoothest, count, &random, runtime)?);
        for smoothed in &atoms.smoothed {
            candidates.push(best_kmeans(atoms, &bearings(atoms, smoothed), count, &random, runtime)?);
        }
    }
    Ok(candidates)
}

/// The directions of `centres` from their mean. Smoothing draws the rows between clusters towards it, where they
/// would make a cluster of their own.
fn bearings(atoms: &Atoms, centres: &Matrix) -> Matrix {
    let sum = atoms.sums(centres, &vec![0; atoms.len()], 1);
    let rows: f32 = atoms.sizes.iter().sum();
    let mut bearings = centres.clone();
    bearings.iter_rows_mut().for_each(|centre| add_scaled(centre, -rows.recip(), sum.values()));
    bearings.unit_rows()
}

/// What one run of k-means holds.
pub fn kmeans_bytes(atoms: usize, count: usize) -> usize {
    4 * atoms * (count.min(MAX_DENSE_CLUSTERS) + 32)
}

fn best_kmeans(
    atoms: &Atoms,
    centres: &Matrix,
    count: usize,
    random: &Random,
    runtime: &Runtime,
) -> Result<Vec<u32>> {
    let starts = (CENTRES_OF_ALL_STARTS / count).clamp(MIN_STARTS, MAX_STARTS);
    let mut runs = runtime.collect(
        Tasks { count: starts, worker_bytes: kmeans_bytes(atoms.len(), count) },
        |start| {
            let labels = kmeans(centres, &atoms.sizes, count, &mut random.fork(start));
            Ok((explained(atoms, centres, &labels, count), labels))
        },
    )?;
    Ok(runs.swap_remove(argmax(runs.iter().map(|run| run.0))).1)
}

/// The squared length of the rows' cluster means, which k-means raises.
fn explained(atoms: &Atoms, centres: &Matrix, labels: &[u32], count: usize) -> f32 {
    let sums = atoms.sums(centres, labels, count);
    sums.iter_rows()
        .zip(atoms.group_sizes(labels, count))
        .map(|(sum, size)| energy(sum) / size.max(1.0))
        .sum()
}

/// At most `count` groups: each one beyond the largest goes to the nearest of those.
fn keep_largest(atoms: &Atoms, labels: Vec<u32>, count: usize) -> Vec<u32> {
    let groups = label_count(&labels);
    if groups <= count {
        return labels;
    }
    let sizes = atoms.group_sizes(&labels, groups);
    let centres = atoms.sums(&atoms.centres, &labels, groups).unit_rows();
    let mut order = Vec::from_iter(0..groups);
    order.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
    let (kept, rest) = order.split_at(count);
    let mut targets = Vec::from_iter(0..groups as u32);
    for &group in rest {
        let nearest = argmax(kept.iter().map(|&other| dot(centres.row(group), centres.row(other)).abs()));
        targets[group] = kept[nearest] as u32;
    }
    composed(&labels, &targets)
}
