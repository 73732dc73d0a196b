//! Components that span one subspace, however their rows are spread within it.
//!
//! Merging by code length takes the rows of a subspace for one Gaussian. Mixtures, counts and other
//! rows with skewed coefficients are described better by many, and would never merge.

use super::Component;
use crate::math::vector::energy;
use crate::math::{Matrix, Packed, dense};

/// The largest squared sine between an axis and a span that holds it.
const MAX_SQUARED_SINE: f32 = 0.1;

/// The variance that rows may have outside another's span, as a share of all their noise.
const NOISE_SHARE: f32 = 0.5;

/// Standard deviations of noise that are allowed beyond that along each axis: too few to tell two subspaces
/// apart.
const SEPARATION_SIGMAS: f32 = 4.0;

/// Each component's group, numbered from 0.
pub fn groups(components: &[Component]) -> Vec<u32> {
    let mut first_axes = Matrix::zeros(0, components.first().map_or(0, |first| first.basis.cols()));
    components.iter().for_each(|component| first_axes.push_row(component.basis.row(0)));
    let first_axes = Packed::transposed(&first_axes);
    let mut roots = Vec::from_iter(0..components.len());
    for (a, one) in components.iter().enumerate().filter(|(_, one)| one.has_gap()) {
        // One product rules out nearly every pair.
        let cosines = first_axes.product(&one.basis);
        for (b, other) in components[..a].iter().enumerate() {
            let near =
                || cosines.column(b).map(|cosine| cosine * cosine).sum::<f32>() >= 1.0 - MAX_SQUARED_SINE;
            let alike = other.has_gap() && one.dimension() == other.dimension();
            if roots[a] != roots[b] && alike && near() && (holds(one, other) || holds(other, one)) {
                let kept = roots[a].min(roots[b]);
                let absorbed = roots[a].max(roots[b]);
                roots.iter_mut().filter(|root| **root == absorbed).for_each(|root| *root = kept);
            }
        }
    }
    super::numbered(&roots)
}

/// Whether the span of `outer` holds the rows of `inner`, to within their noise.
fn holds(outer: &Component, inner: &Component) -> bool {
    let cosines = dense::row_products(&inner.basis, &outer.basis);
    let sines: Vec<f32> = cosines.iter_rows().map(|axis| 1.0 - energy(axis)).collect();
    let outside: f32 = sines.iter().zip(&inner.variances).map(|(sine, variance)| sine * variance).sum();
    let dimension = inner.dimension() as f32;
    let rest = (inner.basis.cols() - inner.dimension()) as f32;
    let allowed = inner.noise.max(outer.noise) * (NOISE_SHARE * rest + SEPARATION_SIGMAS.powi(2) * dimension);
    outside <= allowed && sines.iter().all(|&sine| sine <= MAX_SQUARED_SINE)
}
