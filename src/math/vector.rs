//! Operations on single rows and short lists.
//!
//! The `f32` sums keep sixteen running totals, which the compiler maps onto whatever SIMD width
//! [`vectorized`] enables, and which fixes the order of additions on every CPU.

/// Running totals in a sum.
pub const LANES: usize = 16;

/// Runs `task` compiled for the widest SIMD that this CPU has. Only code inlined into `task`
/// gains, so mark the closure and what it calls `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(task: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(task)
}

/// The sum of `term` over pairs of values.
#[inline(always)]
pub fn sum_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let (a_chunks, a_rest) = a.as_chunks::<LANES>();
    let (b_chunks, b_rest) = b.as_chunks::<LANES>();
    let mut totals = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            totals[lane] += term(a[lane], b[lane]);
        }
    }
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum();
    let halves: [f32; 8] = std::array::from_fn(|lane| totals[lane] + totals[lane + 8]);
    let quarters: [f32; 4] = std::array::from_fn(|lane| halves[lane] + halves[lane + 4]);
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]) + rest
}

/// The largest `term` of any pair of values that is a number, or `f32::MIN`.
#[inline(always)]
pub fn max_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let (a_chunks, a_rest) = a.as_chunks::<LANES>();
    let (b_chunks, b_rest) = b.as_chunks::<LANES>();
    let larger = |largest: f32, next: f32| if next > largest { next } else { largest };
    let mut largest = [f32::MIN; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            largest[lane] = larger(largest[lane], term(a[lane], b[lane]));
        }
    }
    a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).chain(largest).fold(f32::MIN, larger)
}

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_pairs(a, b, |a, b| a * b)
}

/// The sum of squares.
#[inline(always)]
pub fn energy(a: &[f32]) -> f32 {
    dot(a, a)
}

#[inline(always)]
pub fn scale(a: &mut [f32], factor: f32) {
    a.iter_mut().for_each(|value| *value *= factor);
}

/// `sum ← sum + factor · a`.
#[inline(always)]
pub(crate) fn add_scaled(sum: &mut [f32], factor: f32, a: &[f32]) {
    sum.iter_mut().zip(a).for_each(|(sum, value)| *sum += factor * value);
}

/// Scales to unit length and returns the length before. Zeros stay zeros.
#[inline(always)]
pub fn normalize(a: &mut [f32]) -> f32 {
    let length = energy(a).sqrt();
    if length > 0.0 {
        scale(a, length.recip());
    }
    length
}

/// The place of the first largest value; 0 if there is none.
#[inline(always)]
pub fn argmax<T: PartialOrd + Copy>(values: impl IntoIterator<Item = T>) -> usize {
    let larger = |best: (usize, T), next: (usize, T)| if next.1 > best.1 { next } else { best };
    values.into_iter().enumerate().reduce(larger).map_or(0, |(place, _)| place)
}

/// Calls `visit` with the place of each of `values` that is `marked`. The tests are SIMD work, and only the
/// marked cost a branch.
#[inline(always)]
pub fn for_each_marked<T: Copy>(values: &[T], marked: impl Fn(T) -> bool, mut visit: impl FnMut(usize)) {
    /// Gathers the low bits of eight bytes into the top one.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    for (word, values) in values.chunks(64).enumerate() {
        let mut flags = [0u8; 64];
        flags.iter_mut().zip(values).for_each(|(flag, &value)| *flag = u8::from(marked(value)));
        let bytes = flags
            .as_chunks::<8>()
            .0
            .iter()
            .map(|&eight| u64::from_le_bytes(eight).wrapping_mul(GATHER) >> 56);
        let mut bits = bytes.rev().fold(0, |bits, byte| bits << 8 | byte);
        while bits != 0 {
            visit(64 * word + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    #[test]
    fn sums_and_maxima_match_plain_ones() {
        for length in [0, 1, 15, 16, 17, 100] {
            let pair = Random::new(length as u64, "test").gaussian::<f32>(2, length);
            let plain: f32 = pair.row(0).iter().zip(pair.row(1)).map(|(a, b)| a * b).sum();
            assert!((vectorized(|| dot(pair.row(0), pair.row(1))) - plain).abs() < 1e-4);
            let largest = pair.row(0).iter().zip(pair.row(1)).map(|(a, b)| a - b).fold(f32::MIN, f32::max);
            assert_eq!(max_pairs(pair.row(0), pair.row(1), |a, b| a - b), largest);
        }
    }

    #[test]
    fn the_first_of_the_largest_wins() {
        assert_eq!(argmax([1, 5, 5, 2]), 1);
    }
}
