//! Cluster numbers: largest first, or inherited from an earlier model.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::SegmentModel;
use super::label::{Assignment, ClusterShares};
use super::select::Clustering;
use crate::math::matching::best_pairs;
use crate::math::{Matrix, hash};
use crate::store::SpillReader;
use crate::table::{Block, Features, Table, View};
use crate::{InputError, Result, Runtime};

/// Rows of each cluster that the earlier model labels, and the most cells of them in all.
const COMPARED_ROWS: std::ops::RangeInclusive<usize> = 8..=200;
const MAX_COMPARED_CELLS: usize = 1 << 21;

/// A row overlaps an old cluster up to this residual, even past that cluster's threshold: a subspace
/// that has turned a little, or grown noisier, is still the same one.
const OVERLAP_RESIDUAL: f32 = 0.5;

/// The share of a cluster that must overlap an old one to inherit its number.
const MIN_OVERLAP: f64 = 0.2;

/// The final number of each cluster.
pub struct Numbering {
    numbers: BTreeMap<i32, i32>,
    next: i32,
    pub lineage: Lineage,
}

/// What became of the clusters' numbers.
#[derive(Debug, Clone, Default)]
pub struct Lineage {
    pub kept: Vec<i32>,
    pub new: Vec<i32>,
    pub retired: Vec<i32>,
}

impl Numbering {
    /// From 0, largest first.
    pub fn by_size(clustering: &Clustering) -> Self {
        Self { numbers: BTreeMap::new(), next: 0, lineage: Lineage::default() }.with_the_rest(clustering)
    }

    /// The numbers of `previous` for the clusters that overlap its own, and new ones for the rest.
    pub fn inherited(
        clustering: &Clustering,
        previous: &SegmentModel,
        table: &Table,
        assignments: &SpillReader,
        runtime: &Runtime,
    ) -> Result<Self> {
        let numbers = matches(clustering, previous, table, assignments, runtime)?;
        let (kept, retired) =
            previous.clusters().into_iter().partition(|old| numbers.values().any(|kept| kept == old));
        let lineage = Lineage { kept, new: Vec::new(), retired };
        Ok(Self { numbers, next: previous.next_number, lineage }.with_the_rest(clustering))
    }

    fn with_the_rest(mut self, clustering: &Clustering) -> Self {
        for (cluster, _) in largest_first(clustering) {
            self.numbers.entry(cluster).or_insert_with(|| {
                self.lineage.new.push(self.next);
                self.next += 1;
                self.next - 1
            });
        }
        self
    }

    /// The model of `clustering` under these numbers. `outliers` is their count in the fitted table.
    pub fn model(&self, clustering: &Clustering, features: &Features, outliers: usize) -> SegmentModel {
        let mut classifier = clustering.classifier.clone();
        classifier.renumber(|cluster| self.numbers[&cluster]);
        let sizes = clustering.census.leaf_sizes();
        classifier.tree.absorb_empty_leaves(&sizes);
        classifier.tree.number_by_size(&sizes);
        SegmentModel {
            features: features.clone(),
            baseline: ClusterShares::new(&classifier, &clustering.census, outliers),
            thresholds: clustering.census.thresholds(),
            next_number: self.next,
            classifier,
        }
    }
}

/// Each cluster with its count of rows.
fn largest_first(clustering: &Clustering) -> Vec<(i32, u64)> {
    let mut sizes = Vec::from_iter(clustering.census.sizes(&clustering.classifier.clusters));
    sizes.sort_by_key(|&(_, size)| Reverse(size));
    sizes
}

/// For each of the earlier model's features, its place among the table's, if it is there. It is an
/// error if none is.
pub fn match_features(previous: &SegmentModel, table: &Table) -> Result<Vec<Option<usize>>> {
    let old = &previous.features;
    let new = table.features();
    let places: Vec<Option<usize>> = match (old, new) {
        (Features::Named(old), Features::Named(new)) => {
            let places: HashMap<&String, usize> = new.iter().zip(0..).collect();
            old.iter().map(|name| places.get(name).copied()).collect()
        }
        _ => (0..old.len()).map(|place| (old.len() == new.len()).then_some(place)).collect(),
    };
    if places.iter().all(Option::is_none) {
        let cause =
            format!("none of the {} features of --previous are among this table's {}", old.len(), new.len());
        return Err(InputError::new(
            cause,
            "name a result of the same kind of table, or leave --previous out",
        )
        .into());
    }
    Ok(places)
}

/// The old number of each cluster that has one. Overlap is counted on a sample of the table's rows,
/// labelled by the earlier model, so the two tables need share no rows.
fn matches(
    clustering: &Clustering,
    previous: &SegmentModel,
    table: &Table,
    assignments: &SpillReader,
    runtime: &Runtime,
) -> Result<BTreeMap<i32, i32>> {
    let stage = runtime.uncounted_stage("numbering");
    let sizes = largest_first(clustering);
    let features = table.features().len().max(previous.features.len());
    let wanted =
        (MAX_COMPARED_CELLS / features / sizes.len()).clamp(*COMPARED_ROWS.start(), *COMPARED_ROWS.end());
    let place_of: HashMap<i32, usize> = sizes.iter().map(|size| size.0).zip(0..).collect();
    let places: Vec<usize> = clustering.classifier.clusters.iter().map(|cluster| place_of[cluster]).collect();

    // The sampled rows, and for each the place of its cluster in `sizes`.
    let mut rows = Vec::new();
    let mut row_places = Vec::new();
    let mut numbers = 0..;
    assignments.for_each_block(|block: &[Assignment]| {
        for (assignment, row) in block.iter().zip(&mut numbers) {
            let chosen = |&&place: &&usize| hash(0, row as u64) % sizes[place].1 < wanted as u64;
            if let Some(&place) = places.get(assignment.component as usize).filter(chosen) {
                rows.push(row);
                row_places.push(place);
            }
        }
        runtime.check()
    })?;

    let _memory = runtime.reserve(20 * rows.len() * features, "comparing with the earlier result")?;
    let cells = table.read::<f64>(&stage, &rows, View::default())?;
    let columns = match_features(previous, table)?;
    let cells =
        Matrix::from_fn(rows.len(), columns.len(), |i, j| columns[j].map_or(f64::NAN, |j| cells[(i, j)]));
    let mut block =
        Block { first_row: 0, values: &mut previous.classifier.preparation.viewed(&cells), complete: false };
    let earlier = previous.classifier.labeller().assign(&mut block, &[], &mut Default::default());

    let old_numbers = previous.clusters();
    let mut sampled = vec![0.0; sizes.len()];
    let mut overlaps = BTreeMap::<_, f64>::new();
    for (row, place) in earlier.iter().zip(row_places) {
        sampled[place] += 1.0;
        if let Some(old) = previous.classifier.cluster_of(row)
            && row.residual <= previous.thresholds[row.component as usize].max(OVERLAP_RESIDUAL)
        {
            *overlaps.entry((place, old_numbers.partition_point(|&number| number < old))).or_default() += 1.0;
        }
    }
    let shares = overlaps.into_iter().map(|(pair, count)| (pair, count / sampled[pair.0]));
    let large = shares.filter(|&(_, share)| share >= MIN_OVERLAP);
    let weights: Vec<_> = large.map(|(pair, share)| (pair, share * sizes[pair.0].1 as f64)).collect();
    Ok(best_pairs(&weights).into_iter().map(|(new, old)| (sizes[new].0, old_numbers[old])).collect())
}
