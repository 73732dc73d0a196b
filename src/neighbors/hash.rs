//! The hash that splits one bucket. It is the same whether the bucket is in memory or on disk.

use pulp::{Arch, Simd, WithSimd};

use super::Plan;
use crate::math::{Matrix, Packed, hash};

/// The most ways that a bucket is split.
pub const WAYS: usize = 32;

/// Splits in a row that may go by direction. A bucket still too large then holds rows that are
/// nearly alike, and is cut at random.
const DEPTH: usize = 12;

/// Records hashed at a time, so that they stay in the first-level cache.
const STRIP: usize = 96;

/// Where a row goes.
#[derive(Debug, Clone, Copy)]
pub struct Choice {
    /// Its best child, and its second best.
    pub children: [u8; 2],
    /// By how much the best wins.
    pub margin: f32,
}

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
        let ways = records.len();
        let mut directions = Matrix::default();
        plan.layout.decode(records, &mut directions);
        // Padded with zeros, which never win, so that a row's products fill whole registers.
        directions.append(&Matrix::zeros(ways.next_multiple_of(16) - ways, plan.layout.rank));
        Self { plan, depth, ways, directions: Packed::transposed(&directions) }
    }

    /// The children of `count` records.
    pub fn assign<'a>(
        &self,
        count: usize,
        record: impl Fn(usize) -> &'a [u32],
        buffers: &mut Buffers,
    ) -> Vec<Choice> {
        if self.depth >= DEPTH {
            let child = |i| (hash(self.plan.rank(self.depth, record(i)[0]), 0) % self.ways as u64) as u8;
            return (0..count)
                .map(|i| Choice { children: [child(i), (child(i) + 1) % self.ways as u8], margin: 0.0 })
                .collect();
        }
        let mut choices = Vec::with_capacity(count);
        for start in (0..count).step_by(STRIP) {
            self.plan.layout.decode((start..count.min(start + STRIP)).map(&record), &mut buffers.points);
            self.directions.multiply(&buffers.points, &mut buffers.products);
            Arch::new().dispatch(BestTwo { products: &buffers.products, choices: &mut choices });
        }
        choices
    }
}

/// The places of the two largest magnitudes in each row of `products`, the earlier where they tie.
struct BestTwo<'a> {
    products: &'a Matrix,
    choices: &'a mut Vec<Choice>,
}

impl WithSimd for BestTwo<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // A magnitude gives up its low bits to its place, so a maximum finds both at once.
        const LAST: u32 = WAYS as u32 - 1;
        let places: [u32; WAYS] = std::array::from_fn(|way| LAST - way as u32);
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
                (first, second) =
                    (simd.max_f32s(first, key), simd.max_f32s(second, simd.min_f32s(first, key)));
            }
            let best = simd.reduce_max_f32s(first);
            let next = simd.reduce_max_f32s(simd.select_f32s(
                simd.equal_f32s(first, simd.splat_f32s(best)),
                second,
                first,
            ));
            let children = [(LAST - (best.to_bits() & LAST)) as u8, (LAST - (next.to_bits() & LAST)) as u8];
            self.choices.push(Choice { children, margin: best - next });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    #[test]
    fn the_best_two_match_a_sort() {
        let products = Random::new(0, "test").gaussian::<f32>(200, WAYS);
        let mut choices = Vec::new();
        Arch::new().dispatch(BestTwo { products: &products, choices: &mut choices });
        for (row, choice) in products.iter_rows().zip(choices) {
            let mut ways = Vec::from_iter(0..WAYS);
            ways.sort_by(|&a, &b| row[b].abs().total_cmp(&row[a].abs()));
            assert_eq!(choice.children.map(usize::from), ways[..2]);
            assert!((choice.margin - (row[ways[0]].abs() - row[ways[1]].abs())).abs() < 1e-4);
        }
    }
}
