//! Informative sampling (the paper's Algorithm 2): several disjoint sets of vectors that each span
//! them all, so that the choice survives the corruption of some.

use crate::math::{Matrix, vector};
use crate::{Result, Runtime};

/// Up to `count` rows of `vectors`, in the order chosen.
///
/// Each set is the pivots of a QR factorization of the rows not yet taken, the greedy form of the
/// paper's volume sampling: the longest row, then the longest once that direction is taken out.
pub fn informative(vectors: &Matrix, count: usize, runtime: &Runtime) -> Result<Vec<usize>> {
    /// A row with less than this share of the first pivot's energy left adds only rounding error.
    const MIN_ENERGY_SHARE: f32 = 1e-5;
    let mut chosen: Vec<usize> = Vec::new();
    while chosen.len() < count {
        let mut remaining: Vec<f32> = vectors.iter_rows().map(vector::energy).collect();
        chosen.iter().for_each(|&taken| remaining[taken] = 0.0);
        let min_energy = MIN_ENERGY_SHARE * remaining.iter().copied().fold(0.0, f32::max);
        let mut span = Matrix::zeros(0, vectors.cols());
        while span.rows() < vectors.cols() && chosen.len() < count {
            runtime.check()?;
            let pivot = vector::argmax(remaining.iter().copied());
            if remaining.get(pivot).is_none_or(|&energy| energy <= min_energy) {
                break;
            }
            let mut direction = vectors.row(pivot).to_vec();
            for earlier in span.iter_rows() {
                let along = vector::dot(&direction, earlier);
                direction.iter_mut().zip(earlier).for_each(|(value, earlier)| *value -= along * earlier);
            }
            vector::normalize(&mut direction);
            for (energy, row) in remaining.iter_mut().zip(vectors.iter_rows()) {
                *energy -= vector::dot(row, &direction).powi(2);
            }
            remaining[pivot] = 0.0;
            span.push_row(&direction);
            chosen.push(pivot);
        }
        if span.rows() == 0 {
            break;
        }
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::{Random, dense};

    #[test]
    fn each_set_spans_the_rare_directions_too() {
        for seed in 0..5 {
            let mut random = Random::new(seed, "test");
            // Three rows for each of four rare directions, among 500 in two common ones.
            let present = |i: usize, k: usize| if i < 12 { k == 2 + i % 4 } else { k < 2 };
            let vectors =
                Matrix::from_fn(
                    512,
                    6,
                    |i, k| if present(i, k) { 1.0 + random.uniform() as f32 } else { 0.0 },
                );
            let chosen = informative(&vectors, 18, &Runtime::default()).unwrap();
            for set in chosen.chunks(6) {
                assert!(
                    dense::svd(&vectors.select_rows(set.iter().copied()).cast()).unwrap().values[5] > 0.1
                );
            }
            assert_eq!(chosen.iter().collect::<std::collections::BTreeSet<_>>().len(), 18);
        }
    }

    #[test]
    fn zeros_are_never_chosen() {
        let vectors = Matrix::from_fn(9, 2, |i, k| f32::from(i == k));
        assert_eq!(informative(&vectors, 5, &Runtime::default()).unwrap(), [0, 1]);
        assert!(informative(&Matrix::zeros(4, 0), 5, &Runtime::default()).unwrap().is_empty());
    }
}
