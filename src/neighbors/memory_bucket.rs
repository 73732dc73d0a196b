//! A bucket that fits in memory: split until its children are small, then searched.

use super::candidates::{Neighbor, merge};
use super::hash::{BucketHasher, HashBuffers, MAX_CHILDREN};
use super::search::BucketSearcher;
use super::{HashPlan, MIN_BUCKET_ROWS};
use crate::math::stats::quantile;
use crate::store::Grouped;
use crate::{Result, Runtime};

/// The share of rows that are also compared with their second-best child: those of the smallest margin. It
/// holds at `MIN_BUCKET_ROWS`, and grows with the root of the bucket size.
const MULTI_PROBE_SHARE: f64 = 0.2;

/// One worker's buffers.
#[derive(Default)]
pub struct MemoryBucket {
    /// The bucket's records.
    pub words: Vec<u32>,
    /// A record for each of those: the row, then its candidates.
    lists: Vec<Neighbor>,
    hashing: HashBuffers,
    searcher: BucketSearcher,
}

impl HashPlan {
    /// The size up to which a bucket's split is meant to be the last. There a row may also be compared
    /// with its second-best child (the paper's multi-probe), so such a bucket must be in memory.
    pub fn last_split_rows(self) -> usize {
        MAX_CHILDREN * self.bucket_rows / 2
    }

    /// The bytes that a worker holds for a bucket of `size` rows.
    pub fn loaded_bytes(self, size: usize) -> usize {
        let row = 4 * self.layout.words() + 3 * 8 * (self.affinity.neighbors + 1) + 56;
        size * row + BucketSearcher::bytes(self.layout, self.bucket_rows.min(size))
    }
}

impl MemoryBucket {
    /// The lists of the rows in `words`, which are a bucket at `depth`, grouped by range of rows.
    pub fn search(&mut self, plan: HashPlan, depth: usize, runtime: &Runtime) -> Result<Grouped<Neighbor>> {
        let records = self.words.chunks_exact(plan.layout.words());
        let width = plan.affinity.neighbors + 1;
        let places: Vec<u32> = (0..records.len() as u32).collect();
        self.lists.clear();
        self.lists.reserve_exact(places.len() * width);
        self.lists.resize(places.len() * width, Neighbor::EMPTY);
        for (head, record) in self.lists.iter_mut().step_by(width).zip(records) {
            head.0 = record[0].into();
        }
        self.descend(plan, depth, &places, runtime)?;
        let lists = || self.lists.chunks_exact(width).map(|list| (plan.ranges.of(list[0].0 as usize), list));
        Ok(Grouped::new(plan.ranges.count(), width, lists))
    }

    /// Splits the records at `places` recursively, and searches each child that is small enough.
    fn descend(&mut self, plan: HashPlan, depth: usize, places: &[u32], runtime: &Runtime) -> Result<()> {
        if places.len() <= plan.bucket_rows {
            self.compare(plan, places, &[]);
            return Ok(());
        }
        let width = plan.layout.words();
        let record = |place: u32| &self.words[place as usize * width..][..width];
        let mut keyed: Vec<(u64, u32)> =
            places.iter().map(|&place| (plan.priority(depth, record(place)[0]), place)).collect();
        let children = plan.children(places.len());
        keyed.select_nth_unstable(children - 1);
        keyed[..children].sort_unstable();
        let hasher = BucketHasher::new(plan, depth, keyed[..children].iter().map(|keyed| record(keyed.1)));
        drop(keyed);
        let choices = hasher.assign(places.len(), |i| record(places[i]), &mut self.hashing);

        let mut max_margin = -1.0;
        if places.len() <= plan.last_split_rows() {
            let share = MULTI_PROBE_SHARE * (plan.bucket_rows as f64 / MIN_BUCKET_ROWS as f64).sqrt();
            max_margin = quantile(&mut Vec::from_iter(choices.iter().map(|choice| choice.margin)), share);
        }
        let grouped = |rank: usize, max_margin: f32| {
            let chosen = || choices.iter().zip(places).filter(|(choice, _)| choice.margin <= max_margin);
            Grouped::new(MAX_CHILDREN, 1, || {
                chosen().map(|(choice, &place)| (choice.children[rank].into(), [place]))
            })
        };
        let members = grouped(0, f32::INFINITY);
        let probes = grouped(1, max_margin);
        for (members, probes) in members.groups().zip(probes.groups()) {
            runtime.check()?;
            if members.len() > plan.bucket_rows {
                self.descend(plan, depth + 1, members, runtime)?;
            } else if !members.is_empty() {
                self.compare(plan, members, probes);
            }
        }
        Ok(())
    }

    /// Searches `members` for the neighbours of each of them, and of each of `probes`.
    fn compare(&mut self, plan: HashPlan, members: &[u32], probes: &[u32]) {
        let width = plan.layout.words();
        let k = plan.affinity.neighbors;
        let places = [members, probes].concat();
        let records: Vec<&[u32]> =
            places.iter().map(|&place| &self.words[place as usize * width..][..width]).collect();
        self.searcher.search(
            plan,
            &records[..members.len()],
            &records,
            |query| (query < members.len()).then_some(query),
            |query, found| {
                merge(&mut self.lists[places[query] as usize * (k + 1) + 1..][..k], found);
            },
        );
    }
}
