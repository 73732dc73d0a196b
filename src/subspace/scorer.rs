//! The likeliest component of each row: one matrix product, and a few sums a component.

use std::ops::Range;

use super::Component;
use super::component::MIN_VARIANCE;
use crate::math::vector::{argmax, energy, vectorized};
use crate::math::{Matrix, Packed};

/// Cells of products at a time, so that they stay in cache.
const STRIP_CELLS: usize = 1 << 14;

/// Components laid out for scoring.
pub struct Scorer {
    rank: usize,
    bases: Packed,
    /// One over each variance, in the order of the columns of `bases`.
    precisions: Vec<f32>,
    terms: Vec<ComponentTerm>,
}

struct ComponentTerm {
    columns: Range<usize>,
    noise_precision: f32,
    /// `(determinant / prior²)^(1 / rank)`, so that `distance · cost_factor` orders like the likelihood.
    cost_factor: f32,
}

/// How a row fits a component.
#[derive(Debug, Clone, Copy)]
pub struct ComponentFit {
    pub component: u32,
    /// The row's squared length within the subspace.
    pub inside: f32,
    /// Its squared Mahalanobis length.
    pub distance: f32,
    /// Its negative log-likelihood is `rank / 2 · ln(cost)`, but for a constant.
    pub cost: f32,
}

/// One worker's buffer.
#[derive(Default)]
pub struct ScorerBuffers(Vec<f32>);

impl Scorer {
    /// For these components, which all lie in one space.
    pub fn new<'a>(components: impl Iterator<Item = &'a Component> + Clone) -> Self {
        let rank = components.clone().next().map_or(0, |component| component.basis.cols());
        let total: f32 = components.clone().map(|component| component.size).sum();
        let mut bases = Matrix::zeros(0, rank);
        let mut precisions = Vec::new();
        let mut terms = Vec::new();
        for component in components {
            let prior = f64::from(component.size / total).ln();
            terms.push(ComponentTerm {
                columns: bases.rows()..bases.rows() + component.dimension(),
                noise_precision: component.noise.recip(),
                cost_factor: (component.mean_log_variance() - 2.0 * prior / rank as f64).exp() as f32,
            });
            bases.append(&component.basis);
            precisions.extend(component.variances.iter().map(|variance| variance.recip()));
        }
        Self { rank, bases: Packed::transposed(&bases), precisions, terms }
    }

    /// Appends each row's best fit to `fits`, among the components that `allowed` lets that row have.
    pub fn score(
        &self,
        rows: &[f32],
        allowed: impl Fn(usize, usize) -> bool,
        buffers: &mut ScorerBuffers,
        fits: &mut Vec<ComponentFit>,
    ) {
        let width = self.precisions.len();
        let strip = (STRIP_CELLS / width).max(24);
        for (index, rows) in rows.chunks(strip * self.rank).enumerate() {
            buffers.0.resize(rows.len() / self.rank * width, 0.0);
            self.bases.multiply_slices(rows, &mut buffers.0);
            vectorized(
                #[inline(always)]
                || {
                    for (i, (row, products)) in
                        rows.chunks_exact(self.rank).zip(buffers.0.chunks_exact(width)).enumerate()
                    {
                        let allowed = |component| allowed(index * strip + i, component);
                        fits.push(self.best(energy(row), products, allowed));
                    }
                },
            );
        }
    }

    #[inline(always)]
    fn best(&self, energy: f32, products: &[f32], allowed: impl Fn(usize) -> bool) -> ComponentFit {
        let mut best = ComponentFit { component: 0, inside: 0.0, distance: 1.0, cost: f32::INFINITY };
        for (component, term) in self.terms.iter().enumerate().filter(|&(component, _)| allowed(component)) {
            let mut inside = 0.0;
            let mut distance = 0.0;
            for (product, precision) in
                products[term.columns.clone()].iter().zip(&self.precisions[term.columns.clone()])
            {
                inside += product * product;
                distance += product * product * precision;
            }
            distance += (energy - inside).max(MIN_VARIANCE as f32 * energy) * term.noise_precision;
            let cost = distance * term.cost_factor;
            if cost < best.cost {
                best = ComponentFit { component: component as u32, inside, distance, cost };
            }
        }
        best
    }

    /// The component that holds most of `row`, and the squared length that it holds.
    pub fn nearest(&self, row: &[f32], buffers: &mut ScorerBuffers) -> (u32, f32) {
        buffers.0.resize(self.precisions.len(), 0.0);
        self.bases.multiply_slices(row, &mut buffers.0);
        let inside = |term: &ComponentTerm| energy(&buffers.0[term.columns.clone()]);
        let nearest = argmax(self.terms.iter().map(inside));
        (nearest as u32, inside(&self.terms[nearest]))
    }
}
