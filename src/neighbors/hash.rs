//! The hash that splits one bucket. It is the same whether the bucket is in memory or on disk.

use super::Plan;
use crate::math::vector::vectorized;
use crate::math::{Matrix, Packed, hash};

/// The most ways that a bucket is split.
pub const WAYS: usize = 32;

/// Splits in a row that may go by direction. A bucket still too large then holds rows that are
/// nearly alike, and is cut at random.
const DEPTH: usize = 12;

/// Records hashed at a time, so that they stay in the first-level cache.
const STRIP: usize = 96;

/// A row's best and second-best child.
pub type Children = [u8; 2];

/// The hash of one bucket.
pub struct Hasher {
    plan: Plan,
    depth: usize,
    ways: usize,
    directions: Packed,
}

/// One worker's buffers.
#[derive(Default)]
pub struct Buffers {
    points: Matrix,
    products: Matrix,
}

impl Plan {
    /// How many ways a bucket of `size` rows is split.
    pub fn ways(self, size: usize) -> usize {
        (2 * size).div_ceil(self.bucket).min(WAYS)
    }

    /// The rows of least rank in a bucket are its directions.
    #[inline(always)]
    pub fn rank(self, depth: usize, row: u32) -> u64 {
        hash(self.key, (depth as u64) << 32 | u64::from(row))
    }
}

impl Hasher {
    /// From the records of least [`rank`](Plan::rank), in that order.
    pub fn new<'a>(plan: Plan, depth: usize, records: impl ExactSizeIterator<Item = &'a [u32]>) -> Self {
        let (ways, mut directions) = (records.len(), Matrix::default());
        plan.layout.decode(records, &mut directions);
        // Padded with zeros, which never win, so that a row's products fill whole registers.
        directions.append(&Matrix::zeros(WAYS - ways, plan.layout.rank));
        Self { plan, depth, ways, directions: Packed::transposed(&directions) }
    }

    /// The children of `count` records.
    pub fn assign<'a>(
        &self,
        count: usize,
        record: impl Fn(usize) -> &'a [u32],
        buffers: &mut Buffers,
    ) -> Vec<Children> {
        if self.depth >= DEPTH {
            let child = |i| (hash(self.plan.rank(self.depth, record(i)[0]), 0) % self.ways as u64) as u8;
            return (0..count).map(|i| [child(i), (child(i) + 1) % self.ways as u8]).collect();
        }
        let mut children = Vec::with_capacity(count);
        for start in (0..count).step_by(STRIP) {
            self.plan.layout.decode((start..count.min(start + STRIP)).map(&record), &mut buffers.points);
            self.directions.multiply(&buffers.points, &mut buffers.products);
            vectorized(
                #[inline(always)]
                || {
                    for products in buffers.products.values().as_chunks::<WAYS>().0 {
                        children.push(best_two(products));
                    }
                },
            );
        }
        children
    }
}

/// The places of the two largest magnitudes, the earlier where they tie.
#[inline(always)]
fn best_two(products: &[f32; WAYS]) -> Children {
    const LAST: u32 = WAYS as u32 - 1;
    let mut keys = [0; WAYS];
    for (way, key) in keys.iter_mut().enumerate() {
        *key = products[way].abs().to_bits() & !LAST | (LAST - way as u32);
    }
    let best = keys.iter().fold(0, |best, &key| best.max(key));
    let second = keys.iter().fold(0, |second, &key| second.max(if key == best { 0 } else { key }));
    [(LAST - (best & LAST)) as u8, (LAST - (second & LAST)) as u8]
}
