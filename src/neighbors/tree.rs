//! A bucket that fits in memory: split until the parts are small, then searched.

use super::candidates::{Candidate, merge};
use super::hash::{self, Hasher, WAYS};
use super::search::Searcher;
use super::{BUCKET, Plan};
use crate::math::stats::quantile;
use crate::store::Grouped;
use crate::{Result, Runtime};

/// The share of rows that are also compared with their second-best child, those nearest to it, in the
/// smallest buckets. It grows with the buckets, as effort does.
const PROBED: f64 = 0.2;

/// One worker's buffers.
#[derive(Default)]
pub struct Tree {
    /// The bucket's records.
    pub words: Vec<u32>,
    /// A record for each of those: the row, then its candidates.
    lists: Vec<Candidate>,
    hashing: hash::Buffers,
    searcher: Searcher,
}

impl Plan {
    /// The size up to which a bucket's split is meant to be the last. There a row may also be compared
    /// with its second-best child (the paper's multi-probe), so such a bucket must be in memory.
    pub fn last_split(self) -> usize {
        WAYS * self.bucket / 2
    }

    /// The bytes that a worker holds for a bucket of `size` rows.
    pub fn tree_bytes(self, size: usize) -> usize {
        let row = 4 * self.layout.words() + 3 * 8 * (self.affinity.neighbors + 1) + 56;
        size * row + Searcher::bytes(self.layout, self.bucket.min(size))
    }
}

impl Tree {
    /// The lists of the rows in `words`, which are a bucket at `depth`, grouped by range of rows.
    pub fn search(&mut self, plan: Plan, depth: usize, runtime: &Runtime) -> Result<Grouped<Candidate>> {
        let records = self.words.chunks_exact(plan.layout.words());
        let width = plan.affinity.neighbors + 1;
        let places: Vec<u32> = (0..records.len() as u32).collect();
        self.lists.clear();
        self.lists.reserve_exact(places.len() * width);
        self.lists.resize(places.len() * width, Candidate(0));
        self.lists
            .iter_mut()
            .step_by(width)
            .zip(records)
            .for_each(|(head, record)| head.0 = record[0].into());
        self.descend(plan, depth, &places, runtime)?;
        let lists = || self.lists.chunks_exact(width).map(|list| (plan.ranges.of(list[0].0 as usize), list));
        Ok(Grouped::new(plan.ranges.count(), width, lists))
    }

    fn descend(&mut self, plan: Plan, depth: usize, places: &[u32], runtime: &Runtime) -> Result<()> {
        if places.len() <= plan.bucket {
            self.compare(plan, places, &[]);
            return Ok(());
        }
        let width = plan.layout.words();
        let record = |place: u32| &self.words[place as usize * width..][..width];
        let mut ranked: Vec<(u64, u32)> =
            places.iter().map(|&place| (plan.rank(depth, record(place)[0]), place)).collect();
        let ways = plan.ways(places.len());
        ranked.select_nth_unstable(ways - 1);
        ranked[..ways].sort_unstable();
        let hasher = Hasher::new(plan, depth, ranked[..ways].iter().map(|ranked| record(ranked.1)));
        drop(ranked);
        let choices = hasher.assign(places.len(), |i| record(places[i]), &mut self.hashing);

        let mut widest = -1.0;
        if places.len() <= plan.last_split() {
            let share = PROBED * (plan.bucket as f64 / BUCKET as f64).sqrt();
            widest = quantile(&mut Vec::from_iter(choices.iter().map(|choice| choice.margin)), share);
        }
        let grouped = |rank: usize, widest: f32| {
            let chosen = || choices.iter().zip(places).filter(|(choice, _)| choice.margin <= widest);
            Grouped::new(WAYS, 1, || chosen().map(|(choice, &place)| (choice.children[rank].into(), [place])))
        };
        let members = grouped(0, f32::INFINITY);
        let probes = grouped(1, widest);
        for (members, probes) in members.groups().zip(probes.groups()) {
            runtime.check()?;
            if members.len() > plan.bucket {
                self.descend(plan, depth + 1, members, runtime)?;
            } else if !members.is_empty() {
                self.compare(plan, members, probes);
            }
        }
        Ok(())
    }

    /// Offers `members` to each of them, and to each of `probes`.
    fn compare(&mut self, plan: Plan, members: &[u32], probes: &[u32]) {
        let width = plan.layout.words();
        let k = plan.affinity.neighbors;
        let places = [members, probes].concat();
        let records: Vec<&[u32]> =
            places.iter().map(|&place| &self.words[place as usize * width..][..width]).collect();
        self.searcher.search(
            (plan.layout, plan.affinity),
            &records[..members.len()],
            &records,
            |query| (query < members.len()).then_some(query),
            |query, found| {
                merge(&mut self.lists[places[query] as usize * (k + 1) + 1..][..k], found);
            },
        );
    }
}
