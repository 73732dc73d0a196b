//! Components that span one subspace, however their rows are spread within it.
//!
//! Merging by code length takes the rows of a subspace for one Gaussian. Mixtures, counts and other
//! rows with skewed coefficients are described better by many, and would never merge.

use super::Component;
use crate::math::vector::energy;
use crate::math::{Matrix, Packed, dense};

/// The largest squared sine between an axis and a span that holds it.
const WIDEST: f32 = 0.1;

/// The variance that rows may have outside another's span: this many times all their noise, and as much
/// again as `SEPARATION` standard deviations along each axis, which is too little to tell two apart.
const NOISE_SHARE: f32 = 0.5;
const SEPARATION: f32 = 4.0;

/// Each component's group, numbered from 0, and the count of groups.
pub fn groups(components: &[Component]) -> (Vec<u32>, usize) {
    let mut firsts = Matrix::zeros(0, components.first().map_or(0, |first| first.basis.cols()));
    components.iter().for_each(|component| firsts.push_row(component.basis.row(0)));
    let firsts = Packed::transposed(&firsts);
    let mut names = Vec::from_iter(0..components.len());
    for (a, one) in components.iter().enumerate().filter(|(_, one)| one.has_gap()) {
        // One product rules out nearly every pair.
        let cosines = firsts.product(&one.basis);
        for (b, other) in components[..a].iter().enumerate() {
            let near = || cosines.column(b).map(|cosine| cosine * cosine).sum::<f32>() >= 1.0 - WIDEST;
            let alike = other.has_gap() && one.dimension() == other.dimension();
            if names[a] != names[b] && alike && near() && (holds(one, other) || holds(other, one)) {
                let kept = names[a].min(names[b]);
                let absorbed = names[a].max(names[b]);
                names.iter_mut().filter(|name| **name == absorbed).for_each(|name| *name = kept);
            }
        }
    }
    super::numbered(&names)
}

/// Whether the span of `outer` holds the rows of `inner`, to within their noise.
fn holds(outer: &Component, inner: &Component) -> bool {
    let cosines = dense::row_products(&inner.basis, &outer.basis);
    let sines: Vec<f32> = cosines.iter_rows().map(|axis| 1.0 - energy(axis)).collect();
    let outside: f32 = sines.iter().zip(&inner.variances).map(|(sine, variance)| sine * variance).sum();
    let dimension = inner.dimension() as f32;
    let rest = (inner.basis.cols() - inner.dimension()) as f32;
    let allowed = inner.noise.max(outer.noise) * (NOISE_SHARE * rest + SEPARATION.powi(2) * dimension);
    outside <= allowed && sines.iter().all(|&sine| sine <= WIDEST)
}
