//! The product of many rows with one matrix that is packed once.
//!
//! Every output cell is one chain of fused multiply-adds in the order of the inner index. So a row's
//! result does not depend on the rows beside it, which a general matrix product does not promise.

use pulp::{Arch, Simd, WithSimd};

use super::Matrix;
use super::vector::vectorized;

/// Columns in a panel: one AVX-512 register, two of AVX2, four of NEON.
const PANEL_COLUMNS: usize = 16;

/// The right-hand factor of a product, laid out in panels of columns.
#[derive(Debug, Clone, Default)]
pub struct Packed {
    depth: usize,
    cols: usize,
    /// Panel after panel; within one, a line for each step of the inner index.
    lines: Vec<PanelLine>,
    /// Room for one panel while it is transposed.
    spare: Vec<PanelLine>,
}

#[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct PanelLine([f32; PANEL_COLUMNS]);

impl Packed {
    /// Packs `b`, for products `a · b`.
    pub fn new(b: &Matrix) -> Self {
        let mut packed = Self::default();
        packed.reshape(b.rows(), b.cols());
        for (step, row) in b.iter_rows().enumerate() {
            for (panel, values) in row.chunks(PANEL_COLUMNS).enumerate() {
                packed.lines[panel * b.rows() + step].0[..values.len()].copy_from_slice(values);
            }
        }
        packed
    }

    /// Packs the transpose of `b`, for products `a · bᵀ`: the inner product of each pair of rows.
    pub fn transposed(b: &Matrix) -> Self {
        let mut packed = Self::default();
        packed.set_columns(b.cols(), b.iter_rows());
        Self { spare: Vec::new(), ..packed }
    }

    /// Packs anew, in the same allocation, from columns of `depth` values each.
    pub fn set_columns<'a>(&mut self, depth: usize, mut columns: impl ExactSizeIterator<Item = &'a [f32]>) {
        self.reshape(depth, columns.len());
        self.spare.resize(depth, PanelLine::default());
        for panel in self.lines.chunks_exact_mut(depth.max(1)) {
            let panel: &mut [f32] = bytemuck::cast_slice_mut(panel);
            let spare: &mut [f32] = bytemuck::cast_slice_mut(&mut self.spare);
            panel
                .chunks_exact_mut(depth)
                .zip(&mut columns)
                .for_each(|(cells, column)| cells.copy_from_slice(column));
            // Four perfect shuffles transpose sixteen columns, and unlike single moves they are SIMD work.
            vectorized(
                #[inline(always)]
                || {
                    for _ in 0..PANEL_COLUMNS.ilog2() / 2 {
                        shuffle(panel, spare);
                        shuffle(spare, panel);
                    }
                },
            );
        }
    }

    /// Lanes past the last column may keep old values: their products are never stored.
    fn reshape(&mut self, depth: usize, cols: usize) {
        self.depth = depth;
        self.cols = cols;
        self.lines.resize(cols.div_ceil(PANEL_COLUMNS) * depth, PanelLine::default());
    }

    /// The columns of a product.
    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn product(&self, a: &Matrix) -> Matrix {
        let mut out = Matrix::default();
        self.multiply(a, &mut out);
        out
    }

    /// The product with `a`, into `out`, which takes the right shape.
    pub fn multiply(&self, a: &Matrix, out: &mut Matrix) {
        assert_eq!(a.cols(), self.depth);
        out.reshape(a.rows(), self.cols);
        self.multiply_slices(a.values(), out.values_mut());
    }

    /// The product with the rows in `a`, into as many rows of `out`.
    pub fn multiply_slices(&self, a: &[f32], out: &mut [f32]) {
        if self.depth == 0 || self.cols == 0 {
            return out.fill(0.0);
        }
        assert_eq!(a.len() / self.depth * self.cols, out.len());
        Arch::new().dispatch(ProductKernel { b: self, a, out });
    }
}

/// Interleaves the two halves of `values`.
#[inline(always)]
fn shuffle(values: &[f32], out: &mut [f32]) {
    let (first, second) = values.split_at(values.len() / 2);
    for ((pair, &a), &b) in out.as_chunks_mut::<2>().0.iter_mut().zip(first).zip(second) {
        *pair = [a, b];
    }
}

struct ProductKernel<'a> {
    b: &'a Packed,
    a: &'a [f32],
    out: &'a mut [f32],
}

impl WithSimd for ProductKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        /// Bytes of rows that stay in the second-level cache while the panels pass over them.
        const STRIP_BYTES: usize = 128 << 10;
        let rows = self.a.len() / self.b.depth;
        let strip = (STRIP_BYTES / 4 / self.b.depth).max(1).next_multiple_of(24);
        let registers = self.b.cols.div_ceil(S::F32_LANES);
        for start in (0..rows).step_by(strip) {
            let rows = start..rows.min(start + strip);
            let mut first = 0;
            while first < registers {
                // Each tile's totals, with its operands, just fill the register file.
                first += match (registers - first, S::REGISTER_COUNT >= 32) {
                    (4.., true) => self.tiles::<S, 6, 4>(simd, rows.clone(), first),
                    (2.., true) => self.tiles::<S, 8, 2>(simd, rows.clone(), first),
                    (2.., false) => self.tiles::<S, 6, 2>(simd, rows.clone(), first),
                    _ => self.tiles::<S, 8, 1>(simd, rows.clone(), first),
                };
            }
        }
    }
}

impl ProductKernel<'_> {
    /// Fills `N` registers' worth of columns, from register `first` on, `M` rows at a time.
    #[inline(always)]
    fn tiles<S: Simd, const M: usize, const N: usize>(
        &mut self,
        simd: S,
        rows: std::ops::Range<usize>,
        first: usize,
    ) -> usize {
        let depth = self.b.depth;
        let cols = self.b.cols;
        let lanes = S::F32_LANES;
        let per_line = PANEL_COLUMNS / lanes;
        let mut panels: [&[PanelLine]; N] = [&[]; N];
        for (n, panel) in panels.iter_mut().enumerate() {
            *panel = &self.b.lines[(first + n) / per_line * depth..][..depth];
        }
        for top in rows.clone().step_by(M) {
            // A short last tile repeats its last row.
            let mut a: [&[f32]; M] = [&[]; M];
            for (m, a) in a.iter_mut().enumerate() {
                *a = &self.a[(top + m).min(rows.end - 1) * depth..][..depth];
            }
            let mut totals = [[simd.splat_f32s(0.0); N]; M];
            for step in 0..depth {
                let mut b = [simd.splat_f32s(0.0); N];
                for n in 0..N {
                    b[n] = S::as_simd_f32s(&panels[n][step].0).0[(first + n) % per_line];
                }
                for m in 0..M {
                    let a = simd.splat_f32s(a[m][step]);
                    for n in 0..N {
                        totals[m][n] = simd.mul_add_e_f32s(a, b[n], totals[m][n]);
                    }
                }
            }
            for (m, totals) in totals.into_iter().enumerate() {
                let out = &mut self.out[(top + m).min(rows.end - 1) * cols..][..cols];
                for (n, total) in totals.into_iter().enumerate() {
                    let out = &mut out[(first + n) * lanes..];
                    match S::as_mut_simd_f32s(out) {
                        ([whole, ..], _) => *whole = total,
                        (_, rest) => simd.partial_store_f32s(rest, total),
                    }
                }
            }
        }
        N
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    #[test]
    fn matches_the_plain_product_at_every_width() {
        let mut random = Random::new(0, "test");
        for _ in 0..60 {
            let rows = random.below(40);
            let depth = 1 + random.below(70);
            let cols = 1 + random.below(150);
            let a: Matrix = random.gaussian(rows, depth);
            let b: Matrix = random.gaussian(depth, cols);
            let packed = Packed::new(&b);
            let mut scalar = Matrix::zeros(rows, cols);
            Arch::Scalar.dispatch(ProductKernel { b: &packed, a: a.values(), out: scalar.values_mut() });
            for found in [packed.product(&a), Packed::transposed(&b.transposed()).product(&a), scalar] {
                for (i, j) in (0..rows).flat_map(|i| (0..cols).map(move |j| (i, j))) {
                    let plain: f32 = (0..depth).map(|k| a[(i, k)] * b[(k, j)]).sum();
                    assert!((found[(i, j)] - plain).abs() < 1e-4);
                }
            }
        }
    }

    #[test]
    fn a_row_does_not_depend_on_its_neighbours() {
        let mut random = Random::new(1, "test");
        let a = random.gaussian(29, 50);
        let b = Packed::new(&random.gaussian(50, 77));
        let whole = b.product(&a);
        assert!((0..29).all(|i| b.product(&a.select_rows([i])).row(0) == whole.row(i)));
    }
}
