//! A model of clusters that are only roughly subspaces: a few small subspaces, its patches, for each.

use super::pieces::Drawn;
use crate::math::{Random, kmeans};
use crate::runtime::Tasks;
use crate::subspace;
use crate::subspace::{Component, Scorer};
use crate::{Result, Runtime};

/// Rows sampled from each cluster.
pub const CLUSTER_ROWS: usize = 2500;

/// The most patches of a cluster, and the sampled rows that each needs.
const PATCHES: usize = 8;
const PATCH_ROWS: usize = 128;

/// The largest dimension of a patch.
const DIMENSION: usize = 24;

/// Rounds in which rows move to their likeliest patch.
const ROUNDS: usize = 2;

/// The patches of each cluster, with its number. `clusters` has the sampled rows of each.
pub fn patches(
    drawn: &Drawn,
    clusters: &[Vec<usize>],
    seed: u64,
    runtime: &Runtime,
) -> Result<Vec<(u32, Component)>> {
    let random = Random::new(seed, "patches");
    let largest = clusters.iter().map(Vec::len).max().unwrap_or(0);
    let bytes = Component::fit_bytes(largest, drawn.points.cols());
    let all = runtime.collect(Tasks { count: clusters.len(), worker_bytes: bytes }, |cluster| {
        of_cluster(drawn, &clusters[cluster], &mut random.fork(cluster))
    })?;
    Ok((0..)
        .zip(all)
        .flat_map(|(cluster, patches)| patches.into_iter().map(move |patch| (cluster, patch)))
        .collect())
}

fn of_cluster(
    Drawn { sample, points, .. }: &Drawn,
    members: &[usize],
    random: &mut Random,
) -> Result<Vec<Component>> {
    if members.is_empty() {
        return Ok(Vec::new());
    }
    let rows = sample.rows.select_rows(members.iter().copied());
    let weights: Vec<f32> = members.iter().map(|&member| sample.weights[member]).collect();
    let count = (members.len() / PATCH_ROWS).clamp(1, PATCHES);
    let fit = |labels: Vec<u32>| -> Result<Vec<Component>> {
        let mut groups = subspace::members(labels, count);
        // The largest always stays: it has at least the mean count of rows.
        groups.retain(|group| group.len() >= (PATCH_ROWS / 4).min(members.len() / count));
        let patch = |group: &Vec<usize>| {
            Component::fit(
                &rows,
                group,
                |row| weights[row],
                group.iter().map(|&row| weights[row]).sum(),
                DIMENSION,
            )
        };
        groups.iter().map(patch).collect()
    };
    let mut patches = fit(kmeans(&points.select_rows(members.iter().copied()), &weights, count, random))?;
    for _ in 0..if count > 1 { ROUNDS } else { 0 } {
        let mut fits = Vec::new();
        Scorer::new(patches.iter()).score(rows.values(), |_, _| true, &mut Default::default(), &mut fits);
        patches = fit(fits.iter().map(|fit| fit.component).collect())?;
    }
    Ok(patches)
}
