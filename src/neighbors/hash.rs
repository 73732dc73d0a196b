//! The hash that splits one bucket. It is the same whether the bucket is in memory or on disk.

use pulp::{Arch, Simd, WithSimd};

use super::HashPlan;
use crate::math::{Matrix, Packed, hash};

/// The most children that a bucket is split into.
pub const MAX_CHILDREN: usize = 32;

/// The most nested splits that go by direction. A bucket that is still too large then holds rows that are
/// nearly alike, and is split at random.
const MAX_DIRECTED_DEPTH: usize = 12;

/// Records hashed at a time, so that they stay in the first-level cache.
const STRIP_RECORDS: usize = 96;

/// Where a row goes.
#[derive(Debug, Clone, Copy)]
pub struct ChildChoice {
    /// Its best child, and its second best.
    pub children: [u8; 2],
    /// By how much the best wins.
    pub margin: f32,
}

/// The hash of one bucket.
pub struct BucketHasher {
    plan: HashPlan,
    depth: usize,
    child_count: usize,
    directions: Packed,
}

/// One worker's buffers.
#[derive(Default)]
pub struct HashBuffers {
    points: Matrix,
    products: Matrix,
}

impl HashPlan {
    /// The count of children of a bucket of `size` rows.
    pub fn children(self, size: usize) -> usize {
        (2 * size).div_ceil(self.bucket_rows).min(MAX_CHILDREN)
    }

    /// A row's hash at this depth. The rows of a bucket with the smallest are the directions that split it.
    #[inline(always)]
    pub fn priority(self, depth: usize, row: u32) -> u64 {
        hash(self.key, (depth as u64) << 32 | u64::from(row))
    }
}

impl BucketHasher {
    /// From the records of smallest [`priority`](HashPlan::priority), in that order.
    pub fn new<'a>(plan: HashPlan, depth: usize, records: impl ExactSizeIterator<Item = &'a [u32]>) -> Self {
        let child_count = records.len();
        let mut directions = Matrix::default();
        plan.layout.decode(records, &mut directions);
        // Padded with zeros, which never win, so that a row's products fill whole registers.
        directions.append(&Matrix::zeros(child_count.next_multiple_of(16) - child_count, plan.layout.rank));
        Self { plan, depth, child_count, directions: Packed::transposed(&directions) }
    }

    /// Chooses children for `count` records.
    pub fn assign<'a>(
        &self,
        count: usize,
        record: impl Fn(usize) -> &'a [u32],
        buffers: &mut HashBuffers,
    ) -> Vec<ChildChoice> {
        if self.depth >= MAX_DIRECTED_DEPTH {
            let child =
                |i| (hash(self.plan.priority(self.depth, record(i)[0]), 0) % self.child_count as u64) as u8;
            return (0..count)
                .map(|i| ChildChoice {
                    children: [child(i), (child(i) + 1) % self.child_count as u8],
                    margin: 0.0,
                })
                .collect();
        }
        let mut choices = Vec::with_capacity(count);
        for start in (0..count).step_by(STRIP_RECORDS) {
            let records = (start..count.min(start + STRIP_RECORDS)).map(&record);
            self.plan.layout.decode(records, &mut buffers.points);
            self.directions.multiply(&buffers.points, &mut buffers.products);
            Arch::new().dispatch(BestTwoKernel { products: &buffers.products, choices: &mut choices });
        }
        choices
    }
}

/// The places of the two largest magnitudes in each row of `products`, the earlier where they tie.
struct BestTwoKernel<'a> {
    products: &'a Matrix,
    choices: &'a mut Vec<ChildChoice>,
}

impl WithSimd for BestTwoKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // The low bits of a magnitude are replaced by its place, so a maximum finds both at once.
        const LAST: u32 = MAX_CHILDREN as u32 - 1;
        let places: [u32; MAX_CHILDREN] = std::array::from_fn(|way| LAST - way as u32);
        let places = S::as_simd_u32s(&places).0;
        let magnitude = simd.splat_u32s(!LAST & !(1 << 31));
        let zero = simd.splat_f32s(0.0);
        for products in self.products.iter_rows() {
            let mut first = zero;
            let mut second = zero;
            for (&product, &place) in S::as_simd_f32s(products).0.iter().zip(places) {
                let key = simd.transmute_f32s_u32s(
                    simd.or_u32s(simd.and_u32s(simd.transmute_u32s_f32s(product), magnitude), place),
                );
                second = simd.max_f32s(second, simd.min_f32s(first, key));
                first = simd.max_f32s(first, key);
            }
            let best = simd.reduce_max_f32s(first);
            let next = simd.reduce_max_f32s(simd.select_f32s(
                simd.equal_f32s(first, simd.splat_f32s(best)),
                second,
                first,
            ));
            let children = [(LAST - (best.to_bits() & LAST)) as u8, (LAST - (next.to_bits() & LAST)) as u8];
            self.choices.push(ChildChoice { children, margin: best - next });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    #[test]
    fn the_best_two_match_a_sort() {
        let products = Random::new(0, "test").gaussian::<f32>(200, MAX_CHILDREN);
        let mut choices = Vec::new();
        Arch::new().dispatch(BestTwoKernel { products: &products, choices: &mut choices });
        for (row, choice) in products.iter_rows().zip(choices) {
            let mut ways = Vec::from_iter(0..MAX_CHILDREN);
            ways.sort_by(|&a, &b| row[b].abs().total_cmp(&row[a].abs()));
            assert_eq!(choice.children.map(usize::from), ways[..2]);
            assert!((choice.margin - (row[ways[0]].abs() - row[ways[1]].abs())).abs() < 1e-4);
        }
    }
}
