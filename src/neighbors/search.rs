//! The search within one bucket: a matrix product gives every cosine, and a SIMD pass keeps each
//! row's best.

use pulp::{Arch, Simd, WithSimd};

use super::candidates::Neighbor;
use super::{Affinity, EdgeWeight, HashPlan, RecordLayout};
use crate::math::{Matrix, Packed};

/// Queries compared at a time: four AVX-512 registers.
const STRIP_QUERIES: usize = 64;

/// The longest list that is kept in registers.
const MAX_REGISTER_NEIGHBORS: usize = 16;

/// The members that a key can number. Its low bits hold a member's place, and the rest its distance.
const KEY_PLACES: u32 = 4096;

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
    keys: Vec<u32>,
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
        let in_registers = affinity.neighbors <= MAX_REGISTER_NEIGHBORS
            && members.len() <= KEY_PLACES as usize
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
                Arch::new().dispatch(NearestKernel {
                    cosines: &self.cosines,
                    count: affinity.neighbors,
                    keys: &mut self.keys,
                });
            }
            for (i, query) in queries.iter().enumerate() {
                self.found.clear();
                if in_registers {
                    let keys =
                        (0..affinity.neighbors.min(members.len())).map(|rank| self.keys[rank * width + i]);
                    let candidate = |key: u32| {
                        Neighbor::new(
                            self.rows[(key % KEY_PLACES) as usize],
                            1.0 - f32::from_bits(key & !(KEY_PLACES - 1)),
                        )
                    };
                    self.found.extend(keys.map(candidate));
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

/// The `count` smallest keys of each column of `cosines`, as rows of `keys`. A query is a SIMD lane, and
/// each member passes through a chain of minima and maxima: an insertion sort without branches.
struct NearestKernel<'a> {
    cosines: &'a Matrix,
    count: usize,
    keys: &'a mut Vec<u32>,
}

impl WithSimd for NearestKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.count {
            ..=4 => self.keep::<S, 4>(simd),
            5..=6 => self.keep::<S, 6>(simd),
            7..=8 => self.keep::<S, 8>(simd),
            9..=12 => self.keep::<S, 12>(simd),
            _ => self.keep::<S, MAX_REGISTER_NEIGHBORS>(simd),
        }
    }
}

impl NearestKernel<'_> {
    #[inline(always)]
    fn keep<S: Simd, const K: usize>(self, simd: S) {
        let registers = self.cosines.cols() / S::F32_LANES;
        self.keys.resize(K * self.cosines.cols(), 0);
        let cosines = S::as_simd_f32s(self.cosines.values()).0;
        let keys = S::as_mut_simd_u32s(self.keys).0;
        let zero = simd.splat_f32s(0.0);
        let one = simd.splat_f32s(1.0);
        let high = simd.splat_u32s(!(KEY_PLACES - 1));
        for register in 0..registers {
            let mut smallest = [simd.splat_u32s(u32::MAX); K];
            for (place, line) in cosines.chunks_exact(registers).enumerate() {
                // As a distance, the nearest keep their precision when the low bits are replaced.
                let distance = simd.max_f32s(simd.sub_f32s(one, simd.abs_f32s(line[register])), zero);
                let mut key = simd.or_u32s(
                    simd.and_u32s(simd.transmute_u32s_f32s(distance), high),
                    simd.splat_u32s(place as u32),
                );
                for kept in &mut smallest {
                    (*kept, key) = (simd.min_u32s(*kept, key), simd.max_u32s(*kept, key));
                }
            }
            for (rank, kept) in smallest.into_iter().enumerate() {
                keys[rank * registers + register] = kept;
            }
        }
    }
}
