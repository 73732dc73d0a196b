//! The SIMD loops of the row fit. Every slice is a whole number of registers long.

use std::ops::{Deref, DerefMut};

use pulp::Simd;

/// Values in a cache line, which is a whole number of registers on every CPU.
const LINE_VALUES: usize = 16;

#[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; LINE_VALUES]);

/// `length` rounded up to whole lines.
pub fn padded(length: usize) -> usize {
    length.next_multiple_of(LINE_VALUES)
}

/// Values that start on a cache line, so that no load straddles two.
#[derive(Debug, Clone, Default)]
pub struct AlignedValues(Vec<CacheLine>);

impl AlignedValues {
    /// At least `length` copies of `value`.
    pub fn filled(length: usize, value: f32) -> Self {
        Self(vec![CacheLine([value; LINE_VALUES]); length.div_ceil(LINE_VALUES)])
    }
}

impl Deref for AlignedValues {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for AlignedValues {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

#[inline(always)]
pub fn registers<S: Simd>(values: &[f32]) -> &[S::f32s] {
    S::as_simd_f32s(values).0
}

#[inline(always)]
pub fn registers_mut<S: Simd>(values: &mut [f32]) -> &mut [S::f32s] {
    S::as_mut_simd_f32s(values).0
}

/// `out = Σ coefficients[k] · directions[k]`, where each direction is as long as `out`.
#[inline(always)]
pub fn combine<S: Simd>(simd: S, directions: &[f32], coefficients: &[f32], out: &mut [f32]) {
    let directions = registers::<S>(directions);
    let out = registers_mut::<S>(out);
    let mut first = 0;
    while first < out.len() {
        first += match out.len() - first {
            8.. => combine_tile::<S, 8>(simd, directions, coefficients, out, first),
            4.. => combine_tile::<S, 4>(simd, directions, coefficients, out, first),
            2.. => combine_tile::<S, 2>(simd, directions, coefficients, out, first),
            _ => combine_tile::<S, 1>(simd, directions, coefficients, out, first),
        };
    }
}

#[inline(always)]
fn combine_tile<S: Simd, const N: usize>(
    simd: S,
    directions: &[S::f32s],
    coefficients: &[f32],
    out: &mut [S::f32s],
    first: usize,
) -> usize {
    let mut totals = [simd.splat_f32s(0.0); N];
    for (k, &coefficient) in coefficients.iter().enumerate() {
        let factor = simd.splat_f32s(coefficient);
        let direction = &directions[k * out.len() + first..][..N];
        for n in 0..N {
            totals[n] = simd.mul_add_e_f32s(factor, direction[n], totals[n]);
        }
    }
    out[first..first + N].copy_from_slice(&totals);
    N
}

/// `out[k] = ⟨directions[k], row⟩`.
#[inline(always)]
pub fn project<S: Simd>(simd: S, directions: &[f32], row: &[f32], out: &mut [f32]) {
    let directions = registers::<S>(directions);
    let row = registers::<S>(row);
    let mut first = 0;
    while first < out.len() {
        let directions = &directions[first * row.len()..];
        let out = &mut out[first..];
        first += match out.len() {
            8 | 12.. => project_tile::<S, 8>(simd, directions, row, out),
            5.. => project_tile::<S, 5>(simd, directions, row, out),
            4 => project_tile::<S, 4>(simd, directions, row, out),
            3 => project_tile::<S, 3>(simd, directions, row, out),
            2 => project_tile::<S, 2>(simd, directions, row, out),
            _ => project_tile::<S, 1>(simd, directions, row, out),
        };
    }
}

#[inline(always)]
fn project_tile<S: Simd, const N: usize>(
    simd: S,
    directions: &[S::f32s],
    row: &[S::f32s],
    out: &mut [f32],
) -> usize {
    let mut tile: [&[S::f32s]; N] = [&[]; N];
    for (n, direction) in tile.iter_mut().enumerate() {
        *direction = &directions[n * row.len()..][..row.len()];
    }
    let mut totals = [simd.splat_f32s(0.0); N];
    for (place, &value) in row.iter().enumerate() {
        for n in 0..N {
            totals[n] = simd.mul_add_e_f32s(value, tile[n][place], totals[n]);
        }
    }
    for n in 0..N {
        out[n] = simd.reduce_sum_f32s(totals[n]);
    }
    N
}

/// The mean of those `|row - fitted|` that are at most `limit`; `limit` if none is.
/// Leaves every `|row - fitted|` in `sizes`.
#[inline(always)]
pub fn measure<S: Simd>(simd: S, row: &[f32], fitted: &[f32], limit: f32, sizes: &mut [f32]) -> f32 {
    let zero = simd.splat_f32s(0.0);
    let one = simd.splat_f32s(1.0);
    let bound = simd.splat_f32s(limit);
    let mut sum = zero;
    let mut count = zero;
    let cells = registers::<S>(row).iter().zip(registers::<S>(fitted));
    for ((&cell, &fit), size) in cells.zip(registers_mut::<S>(sizes)) {
        *size = simd.abs_f32s(simd.sub_f32s(cell, fit));
        let within = simd.less_than_or_equal_f32s(*size, bound);
        sum = simd.add_f32s(sum, simd.select_f32s(within, *size, zero));
        count = simd.add_f32s(count, simd.select_f32s(within, one, zero));
    }
    let count = simd.reduce_sum_f32s(count);
    if count > 0.0 { simd.reduce_sum_f32s(sum) / count } else { limit }
}

/// How many `sizes` are at most `limit`.
#[inline(always)]
pub fn count_within(sizes: &[f32], limit: f32) -> usize {
    let mut count = 0u32;
    for &size in sizes {
        count += u32::from(size <= limit);
    }
    count as usize
}

/// The `wanted`th smallest of `sizes`, of which `observed` are finite, to about a fifth of its value;
/// `least` if it is smaller. Counting is SIMD work and sorting is not, so this searches from `guess`.
#[inline(always)]
pub fn order_statistic(sizes: &[f32], observed: usize, wanted: usize, guess: f32, least: f32) -> f32 {
    let slack = (observed - wanted) / 4;
    let mut low = 0.0;
    let mut high = f32::INFINITY;
    let mut limit = guess.max(least);
    loop {
        let count = count_within(sizes, limit);
        // Near its median, the count of a noise's sizes grows about in proportion to the limit.
        let ratio = wanted as f32 / count as f32;
        if slack >= 3 && count.abs_diff(wanted) <= slack {
            return (limit * ratio).max(least);
        }
        let next = if count < wanted {
            low = limit;
            limit * ratio.clamp(1.3, 16.0)
        } else {
            high = limit;
            (limit * (ratio * ratio).min(0.8)).max(least)
        };
        if high <= (1.2 * low).max(least) || low.is_infinite() {
            return high;
        }
        limit = if low < next && next < high { next } else { low.sqrt() * high.sqrt() };
    }
}

/// Factors `(1 + damping) · I − removedᵀ · removed` as `uᵀ · u`, and returns the least pivot.
///
/// `rows` holds the `count` rows of `removed`, each `width` long, and the `rank` rows of `u` are put
/// after them: the Cholesky recurrence subtracts the earlier rows of `u` just as it does those.
/// Each diagonal cell holds its reciprocal.
#[inline(always)]
pub fn factor<S: Simd>(simd: S, rows: &mut [f32], count: usize, rank: usize, damping: f32) -> f32 {
    let width = padded(rank);
    let lanes = S::F32_LANES;
    let mut least = 1.0f32;
    let last = rank.div_ceil(lanes);
    for a in 0..rank {
        let (earlier, rest) = rows.split_at_mut((count + a) * width);
        let row = &mut rest[..width];
        let mut first = a / lanes;
        while first < last {
            first += match last - first {
                4.. => subtract_tile::<S, 4>(simd, earlier, a, row, first),
                2.. => subtract_tile::<S, 2>(simd, earlier, a, row, first),
                _ => subtract_tile::<S, 1>(simd, earlier, a, row, first),
            };
        }
        let pivot = (row[a] + 1.0 + damping).max(damping);
        least = least.min(pivot);
        let inverse = pivot.sqrt().recip();
        for value in &mut registers_mut::<S>(row)[a / lanes..last] {
            *value = simd.mul_f32s(*value, simd.splat_f32s(inverse));
        }
        row[a] = inverse;
    }
    least
}

#[inline(always)]
fn subtract_tile<S: Simd, const N: usize>(
    simd: S,
    earlier: &[f32],
    a: usize,
    row: &mut [f32],
    first: usize,
) -> usize {
    // Two sets of totals take turns, since one would wait for its own last addition.
    let mut totals = [[simd.splat_f32s(0.0); N]; 2];
    for other in earlier.chunks_exact(row.len()) {
        let factor = simd.splat_f32s(-other[a]);
        let tile = &registers::<S>(other)[first..][..N];
        let mut sum = totals[0];
        for n in 0..N {
            sum[n] = simd.mul_add_e_f32s(factor, tile[n], sum[n]);
        }
        totals = [totals[1], sum];
    }
    for (n, out) in registers_mut::<S>(row)[first..][..N].iter_mut().enumerate() {
        *out = simd.add_f32s(totals[0][n], totals[1][n]);
    }
    N
}

/// Replaces `b` with the `x` of `uᵀ · u · x = b`, for `u` as [`factor`] leaves it.
#[inline(always)]
pub fn solve(u: &[f32], b: &mut [f32]) {
    let rank = b.len();
    let width = padded(b.len());
    for a in 0..rank {
        let row = &u[a * width..][..rank];
        b[a] *= row[a];
        let (known, later) = b.split_at_mut(a + 1);
        for (value, factor) in later.iter_mut().zip(&row[a + 1..]) {
            *value -= factor * known[a];
        }
    }
    for a in (0..rank).rev() {
        b[a] *= u[a * width + a];
        let known = b[a];
        for (earlier, value) in b[..a].iter_mut().enumerate() {
            *value -= u[earlier * width + a] * known;
        }
    }
}
