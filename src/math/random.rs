//! Randomness keyed by seed and purpose, the same on every platform and in every release.

use std::collections::BTreeSet;

use super::{Matrix, Real};

const GOLDEN_GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

/// Mixes `value` into `key` (SplitMix64's finaliser). Ordering rows by `hash(key, row)` shuffles
/// them in a way that does not depend on how they are split among threads or files.
#[inline(always)]
pub fn hash(key: u64, value: u64) -> u64 {
    let mut z = key.wrapping_add(value.wrapping_add(1).wrapping_mul(GOLDEN_GAMMA));
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// A uniform sample of rows that needs no list of them: a row is in it if its hash is small enough.
#[derive(Debug, Clone, Copy)]
pub struct Subsample {
    key: u64,
    largest_hash: u64,
}

impl Subsample {
    /// About `wanted` of `rows` rows, or all if there are no more.
    pub fn new(key: u64, wanted: usize, rows: usize) -> Self {
        Self { key, largest_hash: (u64::MAX / rows.max(1) as u64).saturating_mul(wanted as u64) }
    }

    /// Whether that row is in the sample.
    #[inline(always)]
    pub fn contains(self, row: usize) -> bool {
        hash(self.key, row as u64) <= self.largest_hash
    }
}

/// A stream of random numbers (SplitMix64).
#[derive(Debug, Clone)]
pub struct Random {
    key: u64,
    drawn: u64,
}

impl Random {
    /// The stream for one use of a seed. Streams of different purposes are independent.
    pub fn new(seed: u64, purpose: &str) -> Self {
        Self { key: purpose.bytes().fold(hash(0, seed), |key, byte| hash(key, byte.into())), drawn: 0 }
    }

    /// An independent stream for the `index`th part of this purpose.
    pub fn fork(&self, index: usize) -> Self {
        Self { key: hash(!self.key, index as u64), drawn: 0 }
    }

    /// 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.drawn += 1;
        hash(self.key, self.drawn)
    }

    /// Uniform in `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// Uniform in [0, 1).
    pub fn uniform(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Standard normal, by Marsaglia's polar method.
    pub fn normal(&mut self) -> f64 {
        loop {
            let u = 2.0 * self.uniform() - 1.0;
            let v = 2.0 * self.uniform() - 1.0;
            let square = u * u + v * v;
            if square > 0.0 && square < 1.0 {
                return u * (-2.0 * square.ln() / square).sqrt();
            }
        }
    }

    /// A matrix of standard normal values.
    pub fn gaussian<T: Real>(&mut self, rows: usize, cols: usize) -> Matrix<T> {
        Matrix::from_fn(rows, cols, |_, _| T::of(self.normal()))
    }

    /// `count` distinct numbers below `bound` in rising order, or all if there are no more.
    pub fn choose(&mut self, bound: usize, count: usize) -> Vec<usize> {
        if count >= bound {
            return (0..bound).collect();
        }
        // Floyd's method: one draw a number, however large the bound.
        let mut chosen = BTreeSet::new();
        for top in bound - count..bound {
            if !chosen.insert(self.below(top + 1)) {
                chosen.insert(top);
            }
        }
        chosen.into_iter().collect()
    }

    /// Puts `items` in random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for top in (1..items.len()).rev() {
            items.swap(top, self.below(top + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normals_have_unit_variance() {
        let draws = Random::new(1, "test").gaussian::<f64>(200, 200);
        let moment = |power| draws.values().iter().map(|x| x.powi(power)).sum::<f64>() / 40_000.0;
        assert!(moment(1).abs() < 0.02 && (moment(2) - 1.0).abs() < 0.03 && (moment(4) - 3.0).abs() < 0.2);
    }

    #[test]
    fn choices_are_distinct_and_rising() {
        for (bound, count) in [(10, 10), (10, 30), (100, 99), (1 << 40, 50)] {
            let chosen = Random::new(2, "test").choose(bound, count);
            assert_eq!(chosen.len(), count.min(bound));
            assert!(chosen.is_sorted_by(|a, b| a < b) && chosen.iter().all(|&i| i < bound));
        }
    }
}
