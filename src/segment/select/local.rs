//! A model of clusters that are only roughly subspaces: a few small local components for each.

use super::cutter::{Cutter, MAX_SAMPLE_CELLS, PieceSample, piece_rows, sample_rows};
use crate::Result;
use crate::graph::members;
use crate::math::{Matrix, Random, kmeans};
use crate::runtime::Tasks;
use crate::subspace::{Component, PastRows, SHORTLIST_LENGTH, Scorer};

/// Rows sampled from each cluster.
const MAX_CLUSTER_ROWS: usize = 2500;

/// The most components of a cluster, and the sampled rows that each needs.
const MAX_COMPONENTS: usize = 8;
const ROWS_PER_COMPONENT: usize = 128;
const _: () = assert!(MAX_COMPONENTS < SHORTLIST_LENGTH, "a row's shortlist needs room for a rival cluster");

/// The largest dimension of a component.
const MAX_DIMENSION: usize = 24;

/// The most cells in all components. It lowers their dimension only among thousands of clusters.
const MAX_CELLS: usize = 1 << 22;

/// A component without rows of today is dropped once its past weighs less than this many.
const MIN_MEMORY_ROWS: f32 = 16.0;

/// Rounds in which rows move to their likeliest component.
const ROUNDS: usize = 2;

/// The components of each of the `count` clusters in `labels`, which are the rows', with its number. `remembered` gives
/// what earlier fits knew of one.
pub fn local_components(
    labels: &[u32],
    count: usize,
    remembered: impl Fn(usize) -> Vec<PastRows> + Sync,
    cutter: &Cutter,
) -> Result<Vec<(i32, Component)>> {
    let runtime = cutter.stage.runtime();
    let rank = cutter.points.layout.rank;
    let wanted = piece_rows(count, rank, MAX_CLUSTER_ROWS);
    let max_dimension = (MAX_CELLS / rank / count.max(1)).clamp(1, MAX_DIMENSION);
    let _memory =
        runtime.reserve(size_of::<f32>() * cells(count, rank, labels.len()), "the clusters' components")?;
    let random = Random::new(cutter.seed, "patches");
    // Very many clusters are sampled some at a time.
    let each = (MAX_SAMPLE_CELLS / rank / wanted).max(1);
    let mut all = Vec::new();
    for first in (0..count).step_by(each) {
        let some = first..count.min(first + each);
        let sampled = cutter.sample(labels, some.clone(), wanted)?;
        let clusters = members(sampled.sample.pieces.iter().copied(), some.len());
        let largest = clusters.iter().map(Vec::len).max().unwrap_or(0);
        let tasks =
            Tasks { count: some.len(), worker_bytes: Component::fit_bytes(largest + MAX_DIMENSION, rank) };
        all.extend(runtime.collect(tasks, |place| {
            let cluster = first + place;
            of_cluster(
                &sampled,
                &clusters[place],
                &remembered(cluster),
                max_dimension,
                &mut random.fork(cluster),
            )
        })?);
    }
    Ok((0..)
        .zip(all)
        .flat_map(|(cluster, components)| components.into_iter().map(move |component| (cluster, component)))
        .collect())
}

/// The most cells in the components of `count` clusters. A dimension takes two sampled `rows`.
pub fn cells(count: usize, rank: usize, rows: usize) -> usize {
    (sample_rows(count, rank).min(rows) * rank / 2).min(MAX_CELLS.max(count * rank))
}

fn of_cluster(
    PieceSample { sample, points, .. }: &PieceSample,
    members: &[usize],
    memories: &[PastRows],
    max_dimension: usize,
    random: &mut Random,
) -> Result<Vec<Component>> {
    if members.is_empty() {
        return Ok(Vec::new());
    }
    let rows = sample.rows.select_rows(members.iter().copied());
    let weights: Vec<f32> = members.iter().map(|&member| sample.weights[member]).collect();
    let count = (members.len() / ROWS_PER_COMPONENT).clamp(1, MAX_COMPONENTS);
    // With rows for twice the components, the past has little to add.
    if 2 * memories.len() > count {
        return pooled(memories, &rows, weights[0], max_dimension);
    }
    let fit = |labels: Vec<u32>| -> Result<Vec<Component>> {
        let mut groups = crate::graph::members(labels, count);
        // The largest always stays: it has at least the mean count of rows.
        groups.retain(|group| group.len() >= (ROWS_PER_COMPONENT / 4).min(members.len() / count));
        let component = |group: &Vec<usize>| {
            Component::fit(
                &rows,
                group,
                |row| weights[row],
                group.iter().map(|&row| weights[row]).sum(),
                max_dimension,
            )
        };
        groups.iter().map(component).collect()
    };
    let mut components = fit(kmeans(&points.select_rows(members.iter().copied()), &weights, count, random))?;
    for _ in 0..if count > 1 { ROUNDS } else { 0 } {
        let fits = Scorer::new(components.iter()).score(rows.values(), &[], &mut Default::default());
        components = fit(fits.iter().map(|fit| fit.component).collect())?;
    }
    Ok(components)
}

/// The remembered components, each refitted with those of `rows` that it is the likeliest for.
fn pooled(memories: &[PastRows], rows: &Matrix, weight: f32, max_dimension: usize) -> Result<Vec<Component>> {
    let fit = |memory, members: Vec<usize>| {
        Component::pooled(memory, &rows.select_rows(members), weight, max_dimension)
    };
    let earlier: Vec<Component> =
        memories.iter().map(|memory| fit(memory, Vec::new())).collect::<Result<_>>()?;
    let fits = Scorer::new(earlier.iter()).score(rows.values(), &[], &mut Default::default());
    let groups = members(fits.iter().map(|fit| fit.component), memories.len());
    let has_weight =
        |(memory, members): &(&PastRows, Vec<usize>)| !members.is_empty() || memory.size >= MIN_MEMORY_ROWS;
    memories.iter().zip(groups).filter(has_weight).map(|(memory, members)| fit(memory, members)).collect()
}
