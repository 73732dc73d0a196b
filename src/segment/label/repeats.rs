//! How many independent rows a table is worth, given that some are copies of others.
//!
//! That is Kish's effective size: the squared count of rows over the sum of each distinct row's squared count. The
//! sum comes from a fixed number of counters (Alon, Matias and Szegedy, 1996), which merge in any order.

use serde::{Deserialize, Serialize};

use crate::math::hash;

/// With this many, the estimate is within about 2%.
const COUNTERS: usize = 4096;

/// A fingerprint is of these leading coordinates, in steps that are far above the rounding by which two embeddings of
/// one text differ.
const FINGERPRINT_COORDINATES: usize = 16;
const STEPS_PER_UNIT: f32 = 4096.0;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Repeats(Vec<u64>);

impl Default for Repeats {
    fn default() -> Self {
        Self(vec![0; COUNTERS])
    }
}

/// The same for a point and its copies.
pub fn fingerprint(point: &[f32]) -> u32 {
    let steps = point.iter().take(FINGERPRINT_COORDINATES).map(|cell| (cell * STEPS_PER_UNIT) as i64 as u64);
    hash(0, steps.fold(0, |sum, step| sum.wrapping_mul(0x1_0001_0003).wrapping_add(step))) as u32
}

impl Repeats {
    pub fn add(&mut self, fingerprint: u32) {
        self.0[fingerprint as usize % COUNTERS] += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(count, more)| *count += more);
    }

    pub fn effective_rows(&self) -> f64 {
        let rows = self.0.iter().sum::<u64>() as f64;
        let mean = rows / COUNTERS as f64;
        let squares: f64 = self.0.iter().map(|&count| (count as f64 - mean).powi(2)).sum();
        rows * rows / squares.max(rows).max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::{Matrix, Random};

    #[test]
    fn copies_count_for_less() {
        let points = Random::new(0, "test").gaussian::<f32>(30_000, 20).unit_rows();
        let effective = |points: &Matrix, copies: fn(usize) -> usize| {
            let mut repeats = Repeats::default();
            for (row, point) in points.iter_rows().enumerate() {
                (0..copies(row)).for_each(|_| repeats.add(fingerprint(point)));
            }
            repeats.effective_rows()
        };
        let near = |found: f64, exact: f64| (found / exact - 1.0).abs() < 0.06;
        assert!(near(effective(&points, |_| 1), 30_000.0) && near(effective(&points, |_| 3), 30_000.0));
        assert!(near(effective(&points, |row| if row == 0 { 30_000 } else { 1 }), 4.0));
        assert_eq!(Repeats::default().effective_rows(), 0.0);
    }
}
