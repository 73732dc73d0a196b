//! Cluster numbers: largest first, or inherited from the night before.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::label::Labeller;
use super::model::SegmentModel;
use super::select::settle::Labelled;
use crate::math::matching::best_pairs;
use crate::math::{Matrix, hash};
use crate::store::Scratch;
use crate::table::{Features, Table, View};
use crate::{InputError, Result, Runtime};

/// Rows of each cluster that the earlier model is asked about, and the most cells of them in all.
const ASKED_ROWS: usize = 200;
const ASKED_CELLS: usize = 1 << 21;

/// A row overlaps an old cluster up to this residual, even past that cluster's threshold: a subspace
/// that has turned a little, or grown noisier, is still the same one.
const NEAR: f32 = 0.5;

/// The share of a cluster that must overlap an old one to inherit its number.
const OVERLAP: f64 = 0.2;

/// What became of the clusters' numbers.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Lineage {
    pub kept: Vec<i32>,
    pub new: Vec<i32>,
    pub retired: Vec<i32>,
}

/// For each of the earlier model's features, its place among the table's, if it is there.
pub fn check_comparable(previous: &SegmentModel, table: &Table) -> Result<Vec<Option<usize>>> {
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

/// Gives the parts of `model` their clusters' final numbers.
pub fn number(
    model: &mut SegmentModel,
    labelled: &Labelled,
    previous: Option<&SegmentModel>,
    table: &Table,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Lineage> {
    let mut sizes = labelled.census.sizes(model);
    sizes.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    let mut numbers = match previous {
        Some(previous) => inherit(model, labelled, &sizes, previous, table, scratch, runtime)?,
        None => BTreeMap::new(),
    };
    let mut lineage = Lineage { kept: numbers.values().copied().collect(), ..Lineage::default() };
    lineage.kept.sort_unstable();
    lineage.retired = previous.map(SegmentModel::clusters).unwrap_or_default();
    lineage.retired.retain(|number| !lineage.kept.contains(number));
    model.next_number = previous.map_or(0, |previous| previous.next_number);
    for (cluster, _) in sizes {
        numbers.entry(cluster).or_insert_with(|| {
            lineage.new.push(model.next_number);
            model.next_number += 1;
            model.next_number - 1
        });
    }
    model.parts.iter_mut().for_each(|part| part.cluster = numbers[&part.cluster]);
    Ok(lineage)
}

/// The old number of each cluster that has one. Overlap is counted on a sample of tonight's rows,
/// labelled by the earlier model, so the two tables need share no rows.
fn inherit(
    model: &SegmentModel,
    labelled: &Labelled,
    sizes: &[(i32, u64)],
    previous: &SegmentModel,
    table: &Table,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<BTreeMap<i32, i32>> {
    let stage = runtime.uncounted_stage("numbering");
    let features = table.features().len().max(previous.features.len());
    let wanted = (ASKED_CELLS / features / sizes.len()).clamp(8, ASKED_ROWS);
    let place: HashMap<i32, usize> = sizes.iter().map(|size| size.0).zip(0..).collect();
    let places: Vec<usize> = model.parts.iter().map(|part| place[&part.cluster]).collect();
    let mut rows = Vec::new();
    let mut clusters = Vec::new();
    let mut row = 0;
    labelled.marks(scratch, |marks| {
        for mark in marks {
            let chosen = |&&cluster: &&usize| hash(0, row as u64) % sizes[cluster].1 < wanted as u64;
            if let Some(&cluster) = places.get(mark.part as usize).filter(chosen) {
                rows.push(row);
                clusters.push(cluster);
            }
            row += 1;
        }
        runtime.check()
    })?;

    let _memory = runtime.reserve(20 * rows.len() * features, "comparing with the earlier result")?;
    let values = table.read::<f64>(&stage, &rows, View::default())?;
    let columns = check_comparable(previous, table)?;
    let values =
        Matrix::from_fn(rows.len(), columns.len(), |i, j| columns[j].map_or(f64::NAN, |j| values[(i, j)]));
    let marks = Labeller::new(previous).mark(
        &mut previous.preparation.viewed(&values),
        false,
        &[],
        &mut Default::default(),
    );

    let old = previous.clusters();
    let mut asked = vec![0.0; sizes.len()];
    let mut overlaps = BTreeMap::<_, f64>::new();
    for (mark, cluster) in marks.iter().zip(clusters) {
        asked[cluster] += 1.0;
        if let Some(part) =
            previous.parts.get(mark.part as usize).filter(|part| mark.residual <= part.threshold.max(NEAR))
        {
            *overlaps.entry((cluster, old.partition_point(|&number| number < part.cluster))).or_default() +=
                1.0;
        }
    }
    let shares = overlaps
        .into_iter()
        .map(|(pair, count)| (pair, count / asked[pair.0]))
        .filter(|overlap| overlap.1 >= OVERLAP);
    let weights: Vec<_> = shares.map(|(pair, share)| (pair, share * sizes[pair.0].1 as f64)).collect();
    Ok(best_pairs(&weights).into_iter().map(|(new, earlier)| (sizes[new].0, old[earlier])).collect())
}
