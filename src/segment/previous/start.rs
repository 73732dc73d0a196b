//! A partition of today's atoms that starts from the earlier clusters.
//!
//! A fresh partition serves as a probe. One of its groups is a new subject if most of its rows fit the earlier
//! model only loosely, where a quarter would by chance. Every other row takes the cluster that the earlier model
//! gives it, unless its neighbours disagree.

use std::collections::{BTreeMap, BTreeSet};

use super::Previous;
use crate::Result;
use crate::graph::{Edge, EdgeAccumulator, NONE, label_count, members, renumber};
use crate::math::vector::argmax;
use crate::segment::SegmentModel;
use crate::segment::label::Assignment;
use crate::segment::select::{Atoms, Cutter};

/// A cluster is gone if it has under this share of the rows that it should have, and these are at least that many.
const GONE_SHARE: f64 = 0.2;
const MIN_EXPECTED_ROWS: f64 = 8.0;

/// An atom joins a cluster that has this many times the weight of its edges that its own has.
const OUTVOTING_RATIO: f32 = 2.0;

/// A cluster whose rows change by more than this factor, in a split or a merge, has another shape.
const MAX_RESHAPING: f32 = 1.5;

/// An earlier cluster that goes on.
#[derive(Debug, Clone, Copy)]
pub struct Heir<'a> {
    pub number: i32,
    /// The model that has its shape, unless that no longer holds.
    pub shape: Option<&'a SegmentModel>,
}

pub struct Start<'a> {
    /// Each atom's cluster, numbered from 0.
    pub labels: Vec<u32>,
    /// For each cluster, the earlier one that it is.
    pub heirs: Vec<Option<Heir<'a>>>,
    /// The groups of the probe that earlier clusters took, the worst fitted first.
    taken: Vec<Vec<usize>>,
}

/// Where a generation puts the first row of each of some atoms.
struct Verdicts<'a> {
    generation: &'a SegmentModel,
    of_atoms: BTreeMap<usize, Assignment>,
}

impl Verdicts<'_> {
    fn cluster(&self, atom: usize) -> Option<i32> {
        self.generation.classifier.cluster_of(&self.of_atoms[&atom])
    }

    fn is_loose(&self, atom: usize) -> bool {
        self.cluster(atom).is_none() || self.generation.thresholds.is_loose(&self.of_atoms[&atom])
    }

    fn loose_share(&self, group: &[usize]) -> f64 {
        group.iter().filter(|&&atom| self.is_loose(atom)).count() as f64 / group.len() as f64
    }

    /// Whether over half of `group` is loose, by two standard errors. A small group must be all outliers.
    fn is_new(&self, group: &[usize]) -> bool {
        let share = self.loose_share(group);
        let is_outlier = |atom| self.generation.thresholds.is_outlier(&self.of_atoms[atom]);
        share > 0.5 + (group.len() as f64).sqrt().recip() || (share == 1.0 && group.iter().all(is_outlier))
    }

    /// The clusters that still have their rows among `familiar`.
    fn present(&self, familiar: &[Vec<usize>], atoms: &Atoms) -> BTreeSet<i32> {
        let mut rows = BTreeMap::<i32, f64>::new();
        for &atom in familiar.iter().flatten().filter(|&&atom| !self.is_loose(atom)) {
            *rows.entry(self.cluster(atom).unwrap_or(0)).or_default() += f64::from(atoms.sizes[atom]);
        }
        let all = atoms.rows();
        let shares = &self.generation.baseline.clusters;
        let has_most =
            rows.values().sum::<f64>() >= GONE_SHARE * all * shares.iter().map(|each| each.1).sum::<f64>();
        let is_present = |(cluster, share): &&(i32, f64)| {
            let expected = share * all;
            rows.get(cluster).is_some_and(|&rows| rows >= GONE_SHARE * expected)
                || (has_most && expected < MIN_EXPECTED_ROWS)
        };
        shares.iter().filter(is_present).map(|each| each.0).collect()
    }
}

/// The commonest of `labels`.
fn commonest<T: Ord + Copy>(labels: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::<T, usize>::new();
    labels.for_each(|label| *counts.entry(label).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(label, _)| label)
}

impl<'a> Start<'a> {
    /// `probe` is a fresh partition, numbered from 0. `None` if no earlier cluster is there.
    pub fn new(
        previous: Previous<'a>,
        cutter: &Cutter,
        atoms: &Atoms,
        probe: &[u32],
    ) -> Result<Option<Self>> {
        let mut first_rows = vec![usize::MAX; atoms.len()];
        for row in (0..previous.table.rows()).rev() {
            if let Some(first) = first_rows.get_mut(cutter.hierarchy.ancestor(row as u32) as usize) {
                *first = row;
            }
        }
        let mut left = members(probe.iter().copied(), label_count(probe));
        let mut start = Self { labels: vec![NONE; atoms.len()], heirs: Vec::new(), taken: Vec::new() };
        let mut taken = Vec::new();
        // One cluster is no start: it would take every row, for good.
        for generation in previous.generations().skip(usize::from(previous.model.clusters().len() == 1)) {
            let mut asked = left.concat();
            asked.sort_by_key(|&atom| first_rows[atom]);
            let rows: Vec<usize> = asked.iter().map(|&atom| first_rows[atom]).collect();
            let of_atoms = asked.into_iter().zip(previous.assign(generation, &rows, cutter.stage)?).collect();
            let verdicts = Verdicts { generation, of_atoms };

            let (new, familiar): (Vec<_>, Vec<_>) =
                left.into_iter().partition(|group| verdicts.is_new(group));
            let present = verdicts.present(&familiar, atoms);
            left = new;
            let mut labels = BTreeMap::new();
            for group in familiar {
                let cluster =
                    |&atom: &usize| verdicts.cluster(atom).filter(|cluster| present.contains(cluster));
                let Some(usual) = commonest(group.iter().map(cluster)).flatten() else {
                    left.push(group);
                    continue;
                };
                for atom in &group {
                    let number = cluster(atom).unwrap_or(usual);
                    let heir = Heir { number, shape: Some(generation) };
                    start.labels[*atom] = *labels.entry(number).or_insert_with(|| start.add(Some(heir)));
                }
                taken.push((verdicts.loose_share(&group), group));
            }
        }
        if start.heirs.is_empty() {
            return Ok(None);
        }
        left.iter().for_each(|group| start.set_apart(group));
        taken.sort_by(|a, b| b.0.total_cmp(&a.0));
        start.taken = taken.into_iter().map(|(_, group)| group).collect();
        Ok(Some(start))
    }

    fn add(&mut self, heir: Option<Heir<'a>>) -> u32 {
        self.heirs.push(heir);
        self.heirs.len() as u32 - 1
    }

    fn set_apart(&mut self, group: &[usize]) {
        let label = self.add(None);
        group.iter().for_each(|&atom| self.labels[atom] = label);
    }

    /// Makes clusters of the probe's groups until there are `count`. The group that holds most of a cluster stays.
    pub fn split_to(&mut self, count: usize, atoms: &Atoms) {
        let before = atoms.group_sizes(&self.labels, self.heirs.len());
        let taken = std::mem::take(&mut self.taken);
        let mut places = vec![None; atoms.len()];
        for (place, group) in taken.iter().enumerate() {
            group.iter().for_each(|&atom| places[atom] = Some(place));
        }
        let home = |cluster: Vec<usize>| commonest(cluster.into_iter().filter_map(|atom| places[atom]));
        let homes: BTreeSet<usize> =
            members(self.labels.iter().copied(), self.heirs.len()).into_iter().filter_map(home).collect();
        let spare = (0..taken.len()).filter(|place| !homes.contains(place));
        for place in spare.take(count.saturating_sub(self.heirs.len())) {
            self.set_apart(&taken[place]);
        }
        self.forget_reshaped(&before, atoms);
    }

    /// Takes the coarser `labels`. Each of their clusters is the largest that went into it.
    pub fn merge_into(&mut self, mut labels: Vec<u32>, atoms: &Atoms) {
        let sizes = atoms.group_sizes(&self.labels, self.heirs.len());
        let count = renumber(&mut labels);
        let largest = |cluster: Vec<usize>| {
            self.labels[cluster[argmax(cluster.iter().map(|&atom| sizes[self.labels[atom] as usize]))]]
                as usize
        };
        let largest: Vec<usize> = members(labels.iter().copied(), count).into_iter().map(largest).collect();
        self.heirs = largest.iter().map(|&part| self.heirs[part]).collect();
        self.labels = labels;
        self.forget_reshaped(&Vec::from_iter(largest.iter().map(|&part| sizes[part])), atoms);
    }

    fn forget_reshaped(&mut self, before: &[f32], atoms: &Atoms) {
        let after = atoms.group_sizes(&self.labels, self.heirs.len());
        for ((heir, &before), after) in self.heirs.iter_mut().zip(before).zip(after) {
            if let Some(heir) =
                heir.as_mut().filter(|_| before.max(after) > MAX_RESHAPING * before.min(after))
            {
                heir.shape = None;
            }
        }
    }

    /// Moves each atom that its neighbours outvote, so that the clusters follow today's graph a little each night.
    /// None is left empty.
    pub fn settle(&mut self, lists: &[Vec<Edge>]) {
        let before = self.labels.clone();
        let mut sizes: Vec<usize> =
            members(before.iter().copied(), self.heirs.len()).iter().map(Vec::len).collect();
        let mut accumulator = EdgeAccumulator::default();
        for (label, edges) in self.labels.iter_mut().zip(lists).filter(|(_, edges)| !edges.is_empty()) {
            let votes = accumulator.sum(edges.iter().map(|edge| (before[edge.target as usize], edge.weight)));
            let weight = |&(other, weight): &(u32, f32)| {
                if other == *label { OUTVOTING_RATIO * weight } else { weight }
            };
            let (winner, _) = votes[argmax(votes.iter().map(weight))];
            if sizes[*label as usize] > 1 {
                sizes[*label as usize] -= 1;
                sizes[winner as usize] += 1;
                *label = winner;
            }
        }
    }
}
