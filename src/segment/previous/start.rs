//! A partition of today's atoms that starts from the earlier clusters.
//!
//! A fresh partition serves as a probe. One of its groups is a new subject if most of its rows fit the earlier
//! model only loosely, where a quarter would by chance. Every other row takes the cluster that the earlier model
//! gives it, unless its neighbours disagree.

use std::collections::{BTreeMap, BTreeSet};

use super::Previous;
use super::verdicts::{Inquiry, MAJORITY, Verdicts};
use crate::Result;
use crate::graph::{Edge, EdgeAccumulator, NONE, label_count, members, renumber};
use crate::math::vector::argmax;
use crate::segment::SegmentModel;
use crate::segment::select::{self, Atoms, Cutter, Judge};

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
    /// The groups of the probe that earlier clusters took, each after its share of loose rows.
    taken: Vec<(f64, Vec<usize>)>,
}

/// The commonest of `labels`.
fn commonest<T: Ord + Copy>(labels: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::<T, usize>::new();
    labels.for_each(|label| *counts.entry(label).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(label, _)| label)
}

/// `fresh` or, where a new subject would hide in its groups, a partition as fine as the earlier clusters.
fn probe(
    base: &Verdicts,
    cutter: &Cutter,
    atoms: &Atoms,
    judge: &Judge,
    fresh: &[u32],
    asked: Option<usize>,
) -> Result<Vec<u32>> {
    let new_share = if asked.is_some() { 0.0 } else { base.new_share() };
    let count =
        ((base.generation.clusters().len() as f64 / (1.0 - new_share)).round() as usize).min(atoms.len());
    if label_count(fresh) >= count {
        return Ok(fresh.to_vec());
    }
    let mut labels = select::best_partition(cutter, atoms, judge, None, count)?;
    // A fresh group that is a new subject already stays whole, however large it is.
    let groups = members(fresh.iter().copied(), label_count(fresh));
    for (label, group) in (label_count(&labels) as u32..).zip(groups).filter(|(_, group)| base.is_new(group))
    {
        group.into_iter().for_each(|atom| labels[atom] = label);
    }
    renumber(&mut labels);
    Ok(labels)
}

impl<'a> Start<'a> {
    /// The earlier clusters that are still there beside the new subjects, in the count `asked`, if any are there.
    /// `fresh` is the partition that the fit would have by itself.
    pub fn new(
        previous: Previous<'a>,
        cutter: &Cutter,
        atoms: &Atoms,
        judge: &Judge,
        fresh: &[u32],
        asked: Option<usize>,
    ) -> Result<Option<Self>> {
        let inquiry = Inquiry::new(previous, cutter, atoms);
        let base = inquiry.base()?;
        let probe = match &base {
            Some(base) => probe(base, cutter, atoms, judge, fresh, asked)?,
            None => fresh.to_vec(),
        };

        let mut start = Self { labels: vec![NONE; atoms.len()], heirs: Vec::new(), taken: Vec::new() };
        let mut left = members(probe.iter().copied(), label_count(&probe));
        if let Some(base) = &base {
            left = start.claim(base, left, asked.filter(|_| !base.has_drifted()));
        }
        for generation in previous
            .generations()
            .filter(|generation| base.as_ref().is_none_or(|base| !std::ptr::eq(base.generation, *generation)))
        {
            left = start.claim(&inquiry.ask(generation, left.concat())?, left, None);
        }
        if base.is_none() && start.heirs.len() <= 1 {
            return Ok(None);
        }
        left.iter().for_each(|group| start.set_apart(group));
        let count = start.heirs.len();
        match asked {
            Some(asked) if asked < count => {
                start.merge_into(select::merged(cutter, atoms, judge, &start.labels, count, asked)?, atoms);
            }
            Some(asked) => start.split_to(asked, atoms),
            None => {}
        }
        start.settle(&atoms.lists);
        Ok(Some(start))
    }

    /// Gives the atoms of those `groups` that a generation knows to its clusters, and returns the others.
    ///
    /// Some groups are always loose, by chance or since the earlier fit missed them. With a `limit` on the clusters,
    /// such a one does not displace an earlier cluster, unless most of its rows are outliers.
    fn claim(
        &mut self,
        verdicts: &Verdicts<'a, '_>,
        groups: Vec<Vec<usize>>,
        limit: Option<usize>,
    ) -> Vec<Vec<usize>> {
        let (mut left, mut familiar): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|group| verdicts.is_new(group));
        if let Some(limit) = limit {
            left.sort_by(|a, b| verdicts.loose_share(b).total_cmp(&verdicts.loose_share(a)));
            let all = [familiar.concat(), left.concat()];
            let room = limit.saturating_sub(verdicts.present(&all).len()).min(left.len());
            familiar.extend(left.extract_if(room.., |group| verdicts.outlier_share(group) <= MAJORITY));
        }
        let present = verdicts.present(&familiar);
        let known = (0..).zip(&self.heirs).filter_map(|(label, heir)| Some((heir.as_ref()?.number, label)));
        let mut labels: BTreeMap<i32, u32> = known.collect();
        for group in familiar {
            let cluster = |&atom: &usize| verdicts.cluster(atom).filter(|cluster| present.contains(cluster));
            let Some(usual) = commonest(group.iter().map(cluster)).flatten() else {
                left.push(group);
                continue;
            };
            for atom in &group {
                let number = cluster(atom).unwrap_or(usual);
                let heir = Heir { number, shape: Some(verdicts.generation) };
                self.labels[*atom] = *labels.entry(number).or_insert_with(|| self.add(Some(heir)));
            }
            self.taken.push((verdicts.loose_share(&group), group));
        }
        left
    }

    fn add(&mut self, heir: Option<Heir<'a>>) -> u32 {
        self.heirs.push(heir);
        self.heirs.len() as u32 - 1
    }

    fn set_apart(&mut self, group: &[usize]) {
        let label = self.add(None);
        group.iter().for_each(|&atom| self.labels[atom] = label);
    }

    /// Makes clusters of the probe's groups, the loosest first, until there are `count`. The group that holds most
    /// of a cluster stays.
    fn split_to(&mut self, count: usize, atoms: &Atoms) {
        let before = atoms.group_sizes(&self.labels, self.heirs.len());
        self.taken.sort_by(|a, b| b.0.total_cmp(&a.0));
        let taken: Vec<Vec<usize>> = self.taken.drain(..).map(|(_, group)| group).collect();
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
    fn merge_into(&mut self, mut labels: Vec<u32>, atoms: &Atoms) {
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
    fn settle(&mut self, lists: &[Vec<Edge>]) {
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
