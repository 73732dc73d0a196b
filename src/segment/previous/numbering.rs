//! Cluster numbers: largest first, or inherited from an earlier model.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{MIN_CHANGE, Previous};
use crate::segment::SegmentModel;
use crate::segment::label::{Assignment, ClusterShares, Misfits, Thresholds};
use crate::segment::labelled::{Labelled, Sampled};
use crate::segment::select::Clustering;
use crate::table::Features;
use crate::{Result, Runtime};

/// Rows of each cluster that the earlier model labels, and the most of them in all.
const COMPARED_ROWS: std::ops::RangeInclusive<usize> = 8..=400;
const MAX_COMPARED_ROWS: usize = 1 << 14;

/// A row is in an old cluster up to this residual, even past that cluster's thresholds: a subspace
/// that has turned a little, or grown noisier, is still the same one.
const NEAR_RESIDUAL: f32 = 0.5;

/// A cluster that was found afresh inherits the number of one that holds this share of it, beyond doubt.
const MIN_OVERLAP: f64 = 0.4;

/// The earlier generations that a model keeps: a week of nights, if each retires a cluster.
const MAX_GENERATIONS: usize = 7;

/// The final number of each cluster.
#[derive(Default)]
pub struct Numbering {
    numbers: BTreeMap<i32, i32>,
    next: i32,
    earlier: Vec<SegmentModel>,
    lineage: Lineage,
}

/// What became of the clusters' numbers.
#[derive(Debug, Clone, Default)]
pub struct Lineage {
    pub kept: Vec<i32>,
    /// Retired by an earlier fit, and there again.
    pub returned: Vec<i32>,
    pub new: Vec<i32>,
    pub retired: Vec<i32>,
    /// For each of the first two: of the rows that either model gives it, the share that both do.
    pub matches: BTreeMap<i32, f64>,
}

/// The rows that each of today's clusters shares with each earlier one.
struct Overlaps(BTreeMap<(i32, i32), f64>);

impl Overlaps {
    fn new(pairs: impl Iterator<Item = ((i32, i32), f64)>) -> Self {
        let mut rows = BTreeMap::new();
        pairs.for_each(|(pair, weight)| *rows.entry(pair).or_default() += weight);
        Self(rows)
    }

    /// The Jaccard index of each pair.
    fn matches(&self) -> HashMap<(i32, i32), f64> {
        let [mut of_new, mut of_old] = [(); 2].map(|()| HashMap::<i32, f64>::new());
        for (&(new, old), rows) in &self.0 {
            *of_new.entry(new).or_default() += rows;
            *of_old.entry(old).or_default() += rows;
        }
        self.0.iter().map(|(&pair, rows)| (pair, rows / (of_new[&pair.0] + of_old[&pair.1] - rows))).collect()
    }
}

impl Numbering {
    /// From 0, largest first.
    pub fn by_size(clustering: &Clustering) -> Self {
        Self::default().with_the_rest(clustering)
    }

    /// The earlier numbers for the clusters that started from them or overlap them, and new ones for the rest.
    /// `labelled` has the rows of the table of `previous`.
    pub fn inherited(
        clustering: &Clustering,
        previous: Previous,
        labelled: &Labelled,
        runtime: &Runtime,
    ) -> Result<Self> {
        let stage = runtime.uncounted_stage("numbering");
        let classifier = &clustering.classifier;
        let (clusters, sizes): (Vec<i32>, Vec<u64>) =
            clustering.census.sizes(&classifier.clusters).into_iter().unzip();
        let quota = (MAX_COMPARED_ROWS / clusters.len()).clamp(*COMPARED_ROWS.start(), *COMPARED_ROWS.end());
        let place = |row: &Assignment| clusters.binary_search(&classifier.cluster_of(row)?).ok();
        let mut sample = labelled.sample(&vec![quota; clusters.len()], place, |_| true, runtime)?;
        let mut counts = vec![0.0; clusters.len()];
        sample.iter().for_each(|sampled| counts[sampled.group] += 1.0);

        let mut numbering = Self {
            numbers: clustering.inherited.clone(),
            next: previous.model.next_number,
            ..Self::default()
        };
        for generation in previous.generations() {
            let rows: Vec<usize> = sample.iter().map(|sampled| sampled.row).collect();
            let earlier = previous.assign(generation, &rows, &stage)?;
            let overlaps = |is_out: fn(&Thresholds, &Assignment) -> bool| {
                Overlaps::new(sample.iter().zip(&earlier).filter_map(|(&Sampled { group, .. }, row)| {
                    let is_in = row.residual <= NEAR_RESIDUAL || !is_out(&generation.thresholds, row);
                    let old = generation.classifier.cluster_of(row).filter(|_| is_in)?;
                    Some(((clusters[group], old), sizes[group] as f64 / counts[group]))
                }))
            };
            let size = |cluster| sizes[clusters.partition_point(|&other| other < cluster)] as f64;
            let close = overlaps(Thresholds::is_doubtful).0.into_iter();
            numbering.inherit(close.filter(|&((new, _), rows)| rows >= MIN_OVERLAP * size(new)).collect());
            numbering.record(generation, previous, &overlaps(Thresholds::is_outlier));
            let is_open = |cluster| {
                numbering.numbers.get(cluster).is_none_or(|old| !numbering.lineage.matches.contains_key(old))
            };
            sample.retain(|sampled| is_open(&clusters[sampled.group]));
        }
        numbering.earlier.truncate(MAX_GENERATIONS);
        numbering.lineage.returned.sort_unstable();
        Ok(numbering.with_the_rest(clustering))
    }

    /// Pairs clusters with old numbers, those that share most rows first.
    fn inherit(&mut self, mut overlaps: Vec<((i32, i32), f64)>) {
        overlaps.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut given: BTreeSet<i32> = self.numbers.values().copied().collect();
        for ((cluster, old), _) in overlaps {
            if !self.numbers.contains_key(&cluster) && given.insert(old) {
                self.numbers.insert(cluster, old);
            }
        }
    }

    /// Notes which clusters of `generation` go on, and keeps the others for later fits.
    fn record(&mut self, generation: &SegmentModel, previous: Previous, overlaps: &Overlaps) {
        let heirs: HashMap<i32, i32> = self.numbers.iter().map(|(&cluster, &old)| (old, cluster)).collect();
        let (living, gone): (Vec<i32>, Vec<i32>) =
            generation.clusters().into_iter().partition(|old| heirs.contains_key(old));
        let gone_shares =
            generation.baseline.clusters.iter().filter(|(old, _)| gone.binary_search(old).is_ok());
        let is_change = gone_shares.map(|(_, share)| share).sum::<f64>() >= MIN_CHANGE;
        self.earlier.extend(generation.only(&if is_change { generation.clusters() } else { gone.clone() }));

        let matches = overlaps.matches();
        let living: Vec<i32> =
            living.into_iter().filter(|old| !self.lineage.matches.contains_key(old)).collect();
        let with_match = |&old: &i32| (old, matches.get(&(heirs[&old], old)).copied().unwrap_or(0.0));
        self.lineage.matches.extend(living.iter().map(with_match));
        if std::ptr::eq(generation, previous.model) {
            self.lineage.kept = living;
            self.lineage.retired = gone;
        } else {
            self.lineage.returned.extend(living);
        }
    }

    fn with_the_rest(mut self, clustering: &Clustering) -> Self {
        let mut sizes = Vec::from_iter(clustering.census.sizes(&clustering.classifier.clusters));
        sizes.sort_by_key(|&(_, size)| Reverse(size));
        for (cluster, _) in sizes {
            self.numbers.entry(cluster).or_insert_with(|| {
                self.lineage.new.push(self.next);
                self.next += 1;
                self.next - 1
            });
        }
        self
    }

    /// The model of `clustering` under these numbers. `unseen` are the misfits that go with its census.
    pub fn model(
        self,
        clustering: Clustering,
        features: &Features,
        unseen: &Misfits,
    ) -> (SegmentModel, Lineage) {
        let thresholds = clustering.thresholds();
        let Clustering { mut classifier, census, .. } = clustering;
        classifier.renumber(|cluster| self.numbers[&cluster]);
        classifier.leverages.clear();
        let sizes = census.leaf_sizes();
        classifier.tree.absorb_empty_leaves(&sizes);
        classifier.tree.number_by_size(&sizes);
        let model = SegmentModel {
            features: features.clone(),
            baseline: ClusterShares::new(&classifier, &census, unseen),
            thresholds,
            next_number: self.next,
            earlier: self.earlier,
            findings: None,
            classifier,
        };
        (model, self.lineage)
    }
}
