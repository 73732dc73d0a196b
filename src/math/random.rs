//! Randomness keyed by seed and purpose, the same on every platform.

use rand::rngs::ChaCha8Rng;
use rand::seq::{SliceRandom, index};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use xxhash_rust::xxh3::xxh3_64_with_seed;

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

/// A stream of random numbers. It is ChaCha, since `StdRng` may differ between versions of `rand`.
#[derive(Debug)]
pub struct Random {
    key: u64,
    stream: ChaCha8Rng,
}

impl Random {
    /// The stream for one use of a seed. Streams of different purposes are independent.
    pub fn new(seed: u64, purpose: &str) -> Self {
        Self::keyed(xxh3_64_with_seed(purpose.as_bytes(), seed))
    }

    /// An independent stream for the `index`th task of this purpose, whatever has been drawn so far.
    pub fn fork(&self, index: usize) -> Self {
        Self::keyed(hash(self.key, index as u64))
    }

    fn keyed(key: u64) -> Self {
        Self { key, stream: ChaCha8Rng::seed_from_u64(key) }
    }

    /// 64 random bits, as the key of a [`hash`].
    pub fn bits(&mut self) -> u64 {
        self.stream.random()
    }

    /// Uniform in `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.stream.random_range(0..bound)
    }

    /// Uniform in [0, 1).
    pub fn uniform(&mut self) -> f64 {
        self.stream.random()
    }

    pub fn normal(&mut self) -> f64 {
        self.stream.sample(StandardNormal)
    }

    /// A matrix of standard normal values.
    pub fn gaussian<T: Real>(&mut self, rows: usize, cols: usize) -> Matrix<T> {
        Matrix::from_fn(rows, cols, |_, _| T::of(self.normal()))
    }

    /// `count` distinct numbers below `bound` in rising order, or all if there are no more.
    pub fn choose(&mut self, bound: usize, count: usize) -> Vec<usize> {
        let mut chosen = index::sample(&mut self.stream, bound, count.min(bound)).into_vec();
        chosen.sort_unstable();
        chosen
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.stream);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_stream_depends_on_its_seed_purpose_and_fork_alone() {
        let mut used = Random::new(1, "one");
        let first = used.bits();
        let others = [Random::new(2, "one"), Random::new(1, "two"), used.fork(0), used.fork(1)];
        let draws = BTreeSet::from_iter(others.map(|mut random| random.bits()));
        assert!(draws.len() == 4 && !draws.contains(&first));
        assert_eq!(Random::new(1, "one").bits(), first);
        assert_eq!(Random::new(1, "one").fork(3).bits(), used.fork(3).bits());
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
