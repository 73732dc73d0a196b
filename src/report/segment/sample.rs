//! The rows on the map: some from each pictured group, read back from the table.
//!
//! A group's share goes by the root of its size, so a small one shows. Reading one row can cost a page of
//! each column, so rows come from a few evenly spaced blocks, and from others only where those have too few.

use crate::Result;
use crate::math::{Matrix, hash};
use crate::runtime::Stage;
use crate::segment::label::{Assignment, Classifier};
use crate::segment::labelled::Labelled;
use crate::table::{Block, Table};

/// The most rows in the sample, and the most coordinates of them in all.
const MAX_ROWS: usize = 1500;
const MAX_COORDINATES: usize = 1 << 19;

/// The most groups that are pictured. More cannot be told apart.
const MAX_GROUPS: usize = 40;

/// The blocks that rows are taken from first.
const PREFERRED_BLOCKS: usize = 32;

/// The most cells that are read at once.
const READ_CELLS: usize = 1 << 20;

/// Bytes that laying out one row takes.
const LAYOUT_BYTES: usize = 2048;

fn capacity(rank: usize) -> usize {
    MAX_ROWS.min(MAX_COORDINATES / rank.max(1))
}

/// The most bytes that the sample and its map hold.
pub fn bytes(rank: usize, features: usize) -> usize {
    8 * MAX_COORDINATES.min(MAX_ROWS * rank)
        + MAX_ROWS * LAYOUT_BYTES
        + 4 * READ_CELLS.min(MAX_ROWS * features)
}

/// The level of the tree that is pictured, and the group of each component there. With many clusters it is a coarser
/// one: a few of them, without the rest, would look more apart than they are.
pub fn pictured_groups(classifier: &Classifier) -> (usize, Vec<i32>) {
    let tree = &classifier.tree;
    let level = tree.counts()[..=tree.level].iter().rposition(|&count| count <= MAX_GROUPS).unwrap_or(0);
    let leaves = tree.groups(tree.level);
    (level, classifier.clusters.iter().map(|cluster| tree.paths[leaves[cluster][0]][level]).collect())
}

/// The sampled rows in random order: their assignments, and their coordinates in the model's basis. `groups` are
/// those of the components.
pub fn read(
    classifier: &Classifier,
    groups: &[i32],
    labelled: &Labelled,
    table: &Table,
    stage: &Stage,
) -> Result<(Vec<Assignment>, Matrix)> {
    let mut pictured = Vec::from_iter(labelled.tally.census.sizes(groups));
    pictured.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    pictured.truncate(MAX_GROUPS);
    let root = |&(_, size): &(i32, u64)| (size as f64).sqrt();
    let scale = capacity(classifier.basis.rows()) as f64 / pictured.iter().map(root).sum::<f64>();
    let quotas: Vec<usize> = pictured.iter().map(|group| ((scale * root(group)) as usize).max(1)).collect();
    let place = |&number: &i32| pictured.iter().position(|group| group.0 == number);
    let places: Vec<Option<usize>> = groups.iter().map(place).collect();
    let stride = table.rows().div_ceil(table.block_rows() * PREFERRED_BLOCKS);
    let sample = labelled.sample(
        &quotas,
        |row| *places.get(row.component as usize)?,
        |row| (row / table.block_rows()).is_multiple_of(stride),
        stage.runtime(),
    )?;

    let rows: Vec<usize> = sample.iter().map(|sampled| sampled.row).collect();
    let labeller = classifier.labeller();
    let mut coordinates = Matrix::zeros(0, classifier.basis.rows());
    for some in rows.chunks(READ_CELLS.div_ceil(table.features().len())) {
        let values = &mut table.read(stage, some, classifier.preparation.view())?;
        coordinates.append(&labeller.coordinates(&mut Block { first_row: 0, values, complete: false }));
    }
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by_key(|&place| hash(2, rows[place] as u64));
    Ok((order.iter().map(|&place| sample[place].assignment).collect(), coordinates.select_rows(order)))
}
