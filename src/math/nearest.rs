//! Each query's few nearest members, from their cosines.
//!
//! A query is a SIMD lane, and each member passes through a chain of minima and maxima: an insertion sort without
//! branches. A key has the member's place in its low bits, and its distance in the rest.

use pulp::{Arch, Simd, WithSimd};

use super::Matrix;

/// The longest list that is kept in registers.
pub const MAX_NEAREST: usize = 16;

/// The lists of some queries.
#[derive(Default)]
pub struct Nearest {
    count: usize,
    queries: usize,
    place_mask: u32,
    /// The nearest of every query, then the second nearest, and so on.
    keys: Vec<u32>,
}

impl Nearest {
    /// Starts lists of `count` for that many `queries`, a multiple of 16. The more `places` there are to number, the
    /// coarser the distances.
    pub fn start(&mut self, count: usize, queries: usize, places: usize) {
        assert!(count <= MAX_NEAREST && queries.is_multiple_of(16));
        self.count = count;
        self.queries = queries;
        self.place_mask = places.next_power_of_two() as u32 - 1;
        self.keys.clear();
        self.keys.resize(MAX_NEAREST * queries, u32::MAX);
    }

    /// Offers the members from place `first` on. `cosines` has a row for each, and a column for each query.
    pub fn offer(&mut self, cosines: &Matrix, first: usize) {
        Arch::new().dispatch(NearestKernel { lists: self, cosines, first });
    }

    /// The place and absolute cosine of a query's members, nearest first. Only as many as were offered mean anything.
    #[inline(always)]
    pub fn of(&self, query: usize) -> impl Iterator<Item = (usize, f32)> {
        (0..self.count).map(move |rank| {
            let key = self.keys[rank * self.queries + query];
            ((key & self.place_mask) as usize, 1.0 - f32::from_bits(key & !self.place_mask))
        })
    }
}

struct NearestKernel<'a> {
    lists: &'a mut Nearest,
    cosines: &'a Matrix,
    first: usize,
}

impl WithSimd for NearestKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.lists.count {
            ..=4 => self.keep::<S, 4>(simd),
            5..=6 => self.keep::<S, 6>(simd),
            7..=8 => self.keep::<S, 8>(simd),
            9..=12 => self.keep::<S, 12>(simd),
            _ => self.keep::<S, MAX_NEAREST>(simd),
        }
    }
}

impl NearestKernel<'_> {
    #[inline(always)]
    fn keep<S: Simd, const K: usize>(self, simd: S) {
        let registers = self.lists.queries / S::F32_LANES;
        let cosines = S::as_simd_f32s(self.cosines.values()).0;
        let keys = S::as_mut_simd_u32s(&mut self.lists.keys).0;
        let zero = simd.splat_f32s(0.0);
        let one = simd.splat_f32s(1.0);
        let high = simd.splat_u32s(!self.lists.place_mask);
        for register in 0..registers {
            let mut smallest: [_; K] = std::array::from_fn(|rank| keys[rank * registers + register]);
            for (place, line) in (self.first as u32..).zip(cosines.chunks_exact(registers)) {
                // As a distance, the nearest keep their precision when the low bits are replaced.
                let distance = simd.max_f32s(simd.sub_f32s(one, simd.abs_f32s(line[register])), zero);
                let mut key = simd
                    .or_u32s(simd.and_u32s(simd.transmute_u32s_f32s(distance), high), simd.splat_u32s(place));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    #[test]
    fn matches_a_sort_however_the_members_come() {
        let mut random = Random::new(0, "test");
        let cosines = Matrix::from_fn(100, 32, |_, _| 2.0 * random.uniform() as f32 - 1.0);
        let mut nearest = Nearest::default();
        for count in [1, 5, 8, 11, MAX_NEAREST] {
            nearest.start(count, 32, 100);
            nearest.offer(&cosines.select_rows(0..7), 0);
            nearest.offer(&cosines.select_rows(7..100), 7);
            for query in 0..32 {
                let mut sorted = Vec::from_iter(cosines.column(query).map(f32::abs));
                sorted.sort_by(|a, b| b.total_cmp(a));
                assert_eq!(nearest.of(query).count(), count);
                for ((place, found), exact) in nearest.of(query).zip(sorted) {
                    assert!(
                        (found - exact).abs() < 1e-4 && (cosines[(place, query)].abs() - exact).abs() < 1e-4
                    );
                }
            }
        }
    }
}
