//! The search within one bucket: a matrix product gives every cosine, and a SIMD pass keeps each
//! row's best.

use super::candidates::Neighbor;
use super::{Affinity, EdgeWeight, HashPlan, RecordLayout};
use crate::math::{MAX_NEAREST, Matrix, Nearest, Packed};

/// Queries compared at a time: four AVX-512 registers.
const STRIP_QUERIES: usize = 64;

/// The most members whose nearest are kept in registers. It sets how cosines are rounded, so it is one for all buckets.
const MAX_REGISTER_MEMBERS: usize = 4096;

/// The paper takes a row's k by inner product from this many times k nearest. By inner product
/// alone, a few long rows would be everyone's neighbours.
const SHORTLIST_FACTOR: usize = 10;

/// One worker's buffers.
#[derive(Default)]
pub struct BucketSearcher {
    members: Matrix,
    rows: Vec<u32>,
    queries: Matrix,
    packed: Packed,
    cosines: Matrix,
    nearest: Nearest,
    found: Vec<Neighbor>,
}

impl BucketSearcher {
    /// The bytes that searching a bucket of `members` takes.
    pub fn bytes(layout: RecordLayout, members: usize) -> usize {
        4 * (members + 2 * STRIP_QUERIES) * (layout.rank + STRIP_QUERIES + 8)
    }

    /// Offers each query its best among `members`: `offer` takes the query's place and its candidates,
    /// heaviest first. `itself` gives a query's place among the members, if it is one.
    pub fn search(
        &mut self,
        HashPlan { layout, affinity, .. }: HashPlan,
        members: &[&[u32]],
        queries: &[&[u32]],
        itself: impl Fn(usize) -> Option<usize>,
        mut offer: impl FnMut(usize, &[Neighbor]),
    ) {
        layout.decode(members.iter().copied(), &mut self.members);
        self.rows.clear();
        self.rows.extend(members.iter().map(|record| record[0]));
        let in_registers = affinity.neighbors <= MAX_NEAREST
            && members.len() <= MAX_REGISTER_MEMBERS
            && affinity.weight != EdgeWeight::InnerProduct;
        for (strip, queries) in queries.chunks(STRIP_QUERIES).enumerate() {
            layout.decode(queries.iter().copied(), &mut self.queries);
            let width = queries.len().next_multiple_of(16);
            self.packed
                .set_columns(layout.rank, (0..width).map(|i| self.queries.row(i.min(queries.len() - 1))));
            self.packed.multiply(&self.members, &mut self.cosines);
            for i in 0..queries.len() {
                if let Some(member) = itself(strip * STRIP_QUERIES + i) {
                    self.cosines[(member, i)] = 0.0;
                }
            }
            if in_registers {
                self.nearest.start(affinity.neighbors, width, MAX_REGISTER_MEMBERS);
                self.nearest.offer(&self.cosines, 0);
            }
            for (i, query) in queries.iter().enumerate() {
                self.found.clear();
                if in_registers {
                    let nearest = self.nearest.of(i).take(members.len());
                    self.found.extend(nearest.map(|(place, cosine)| Neighbor::new(self.rows[place], cosine)));
                    // Two distances may round to one weight, and then their rows decide.
                    if self.found.windows(2).fold(false, |unsorted, pair| unsorted | (pair[0] < pair[1])) {
                        self.found.sort_unstable_by(|a, b| b.cmp(a));
                    }
                } else {
                    self.select(affinity, members, f32::from_bits(query[1]), i);
                }
                offer(strip * STRIP_QUERIES + i, &self.found);
            }
        }
    }

    /// The general way to one query's candidates, for long lists and for inner products.
    fn select(&mut self, affinity: Affinity, members: &[&[u32]], length: f32, query: usize) {
        let keep_best = |found: &mut Vec<Neighbor>, count: usize| {
            if found.len() > count {
                found.select_nth_unstable_by(count, |a, b| b.cmp(a));
                found.truncate(count);
            }
        };
        let found = &mut self.found;
        found.extend(
            (0..).zip(self.cosines.column(query)).map(|(place, cosine)| Neighbor::new(place, cosine.abs())),
        );
        let by_product = affinity.weight == EdgeWeight::InnerProduct;
        keep_best(found, affinity.neighbors * if by_product { SHORTLIST_FACTOR } else { 1 });
        found.retain(|candidate| candidate.exists());
        for candidate in found.iter_mut() {
            let member = members[candidate.row() as usize];
            let lengths = if by_product { length * f32::from_bits(member[1]) } else { 1.0 };
            *candidate = Neighbor::new(member[0], candidate.weight() * lengths);
        }
        keep_best(found, affinity.neighbors);
        found.sort_unstable_by(|a, b| b.cmp(a));
    }
}
