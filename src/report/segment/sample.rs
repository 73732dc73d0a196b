//! The rows on the map: some from each of the largest clusters, read back from the table.
//!
//! A cluster's share goes by the root of its size, so a small one shows. Reading one row can cost a page of
//! each column, so rows come from a few evenly spaced blocks, and from others only where those have too few.

use std::collections::BTreeMap;

use crate::Result;
use crate::math::{Matrix, hash};
use crate::output::summary::Cluster;
use crate::runtime::Stage;
use crate::segment::Segmentation;
use crate::segment::label::{Assignment, Classifier};
use crate::table::{Block, Table};

/// The most rows in the sample, and the most coordinates of them in all.
const MAX_ROWS: usize = 1000;
const MAX_COORDINATES: usize = 1 << 19;

/// The most clusters that are pictured. More cannot be told apart.
const MAX_CLUSTERS: usize = 40;

/// The blocks that rows are taken from first.
const PREFERRED_BLOCKS: usize = 32;

/// The most cells that are read at once.
const READ_CELLS: usize = 1 << 20;

/// Bytes that laying out one row takes.
const LAYOUT_BYTES: usize = 2048;

fn capacity(classifier: &Classifier) -> usize {
    MAX_ROWS.min(MAX_COORDINATES / classifier.basis.rows().max(1))
}

/// The most bytes that the sample and its map hold.
pub fn bytes(classifier: &Classifier) -> usize {
    let basis = &classifier.basis;
    let read = READ_CELLS.min(MAX_ROWS * basis.cols());
    capacity(classifier) * (8 * basis.rows() + LAYOUT_BYTES) + 4 * (read + basis.values().len())
}

/// The sampled rows in random order: their assignments, and their coordinates in the model's basis.
/// `clusters` are largest first.
pub fn read(
    found: &Segmentation,
    clusters: &[Cluster],
    table: &Table,
    stage: &Stage,
) -> Result<(Vec<Assignment>, Matrix)> {
    let classifier = &found.model.classifier;
    let (rows, assignments): (Vec<usize>, Vec<Assignment>) =
        choose(found, clusters, table, stage)?.into_iter().unzip();
    let labeller = classifier.labeller();
    let mut coordinates = Matrix::zeros(0, classifier.basis.rows());
    for some in rows.chunks(READ_CELLS.div_ceil(table.features().len())) {
        let values = &mut table.read(stage, some, classifier.preparation.view())?;
        coordinates.append(&labeller.coordinates(&mut Block { first_row: 0, values, complete: false }));
    }
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by_key(|&place| hash(2, rows[place] as u64));
    Ok((order.iter().map(|&place| assignments[place]).collect(), coordinates.select_rows(order)))
}

/// The assignment of each sampled row, by its number.
fn choose(
    found: &Segmentation,
    clusters: &[Cluster],
    table: &Table,
    stage: &Stage,
) -> Result<BTreeMap<usize, Assignment>> {
    let classifier = &found.model.classifier;
    let pictured = &clusters[..clusters.len().min(MAX_CLUSTERS)];
    let root = |cluster: &Cluster| (cluster.size as f64).sqrt();
    let scale = capacity(classifier) as f64 / pictured.iter().map(root).sum::<f64>();
    let quotas: Vec<usize> =
        pictured.iter().map(|cluster| ((scale * root(cluster)) as usize).max(1)).collect();
    let place = |&number: &i32| pictured.iter().position(|cluster| cluster.cluster == number);
    let places: Vec<Option<usize>> = classifier.clusters.iter().map(place).collect();
    let stride = table.rows().div_ceil(table.block_rows() * PREFERRED_BLOCKS);

    // For each cluster, the rows of smallest key so far, and the key that a row must be under to join them.
    let mut kept = vec![BTreeMap::new(); pictured.len()];
    let mut bounds = vec![u64::MAX; pictured.len()];
    let mut numbers = 0..;
    found.assignments.for_each_block(|block: &[Assignment]| {
        for (&assignment, row) in block.iter().zip(&mut numbers) {
            let Some(&Some(place)) = places.get(assignment.component as usize) else { continue };
            let is_preferred = (row / table.block_rows()).is_multiple_of(stride);
            let key = u64::from(!is_preferred) << 63 | hash(1, row as u64) >> 1;
            if key < bounds[place] {
                kept[place].insert(key, (row, assignment));
                if kept[place].len() > quotas[place] {
                    bounds[place] = kept[place].pop_last().map_or(key, |(largest, _)| largest);
                }
            }
        }
        stage.runtime().check()
    })?;
    Ok(kept.into_iter().flat_map(BTreeMap::into_values).collect())
}
