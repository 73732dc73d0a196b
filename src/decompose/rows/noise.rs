//! How large a sound cell's error is where it stands.
//!
//! Real noise is not even. It grows with the value, and comes in rough rows and rough hours. Judged by one
//! level, those are all listed; judged by a level that follows them, one cut serves every table.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};

use serde::{Deserialize, Serialize};

use super::screen::MIN_CELLS;
use crate::decompose::pursuit::OUTLIER_SIGMAS;
use crate::math::dense;
use crate::math::vector::sum_pairs;

/// A constant; the roughness of the cell's row, and of its feature in the rows around; and how far above
/// and below the feature's centre it is expected.
pub const TERMS: usize = 5;
pub type Surroundings = [f32; TERMS];

/// No place is trusted to be calmer than this share of the usual.
const MIN_LOCAL_SHARE: f32 = 0.3;

/// Times that the level is measured again, with the cells that the last one let pass.
const LEVEL_STEPS: usize = 4;

/// Each list has an entry for each feature.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LocalNoise {
    /// The reciprocal of the mean size of `z`. A cell's roughness is the size of its `z` times this.
    pub roughness: Vec<f32>,
    pub each: Vec<FeatureNoise>,
}

impl LocalNoise {
    /// Take `z` at its word.
    pub fn gaussian(features: usize) -> Self {
        Self { roughness: vec![1.0; features], each: vec![FeatureNoise::GAUSSIAN; features] }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct FeatureNoise {
    /// Of the surroundings; none is negative.
    pub weights: Surroundings,
    /// The root mean square of `z` where the weighted surroundings are 1, or more under a long tail. It is
    /// infinite for a feature that so seldom leaves its usual value that nothing is known of how it does.
    pub level: f32,
}

/// An observed cell of the sample.
#[derive(Debug, Clone, Copy)]
pub struct JudgedCell {
    pub z: f32,
    /// The size of `z`, or less if a neighbour bears the cell out.
    pub excess: f32,
    pub surroundings: Surroundings,
    pub is_set_aside: bool,
    /// Whether it has the value of a mostly constant feature. That says nothing of its other values.
    pub is_usual: bool,
}

impl FeatureNoise {
    const GAUSSIAN: Self = Self { weights: [1.0, 0.0, 0.0, 0.0, 0.0], level: 1.0 };

    /// Of the cells of a feature, whose surroundings were measured with this `roughness`.
    pub fn fit(cells: &[JudgedCell], roughness: f32) -> Self {
        let mut scale = Self { weights: weights(cells, roughness), level: 1.0 };
        let varying = cells.iter().filter(|cell| !cell.is_usual);
        let relative = |cell: &JudgedCell| {
            let factor = scale.at(&cell.surroundings).recip();
            ((cell.z * factor).powi(2), cell.excess * factor, cell.is_set_aside)
        };
        let relative: Vec<(f32, f32, bool)> = varying.map(relative).collect();
        let mut level = 0.0;
        for _ in 0..LEVEL_STEPS {
            let sound = relative
                .iter()
                .filter(|(_, excess, is_set_aside)| !is_set_aside || *excess <= OUTLIER_SIGMAS * level);
            let (count, energy) =
                sound.fold((0, 0.0), |(count, sum), (square, ..)| (count + 1, sum + square));
            if count < MIN_CELLS {
                let is_mostly_constant = relative.len() < cells.len();
                return Self {
                    level: if is_mostly_constant { f32::INFINITY } else { 1.0 },
                    ..Self::GAUSSIAN
                };
            }
            level = (energy / count as f32).sqrt();
        }
        scale.level =
            beyond_tail(&Vec::from_iter(relative.iter().map(|&(_, excess, _)| excess)), level, cells.len());
        scale
    }

    /// The size that `z` has in these surroundings.
    #[inline(always)]
    pub fn at(&self, surroundings: &Surroundings) -> f32 {
        let local: f32 = self.weights.iter().zip(surroundings).map(|(weight, term)| weight * term).sum();
        self.level * local.max(MIN_LOCAL_SHARE)
    }
}

/// `level`, raised while the `sizes` beyond its cut are about what the tail below it leads one to expect.
/// The largest incomes are not errors. There are that many `cells` in all.
fn beyond_tail(sizes: &[f32], mut level: f32, cells: usize) -> f32 {
    /// The share of a feature's sound cells that may be listed.
    const MAX_FALSE_SHARE: f32 = 5e-4;
    /// A tail that thins out more slowly than this, from one half octave to the next, is corruption.
    const MAX_RATIO: f32 = 0.75;
    /// Cells are listed where they are this many times as many as the tail would give.
    const MIN_EXCESS: f32 = 3.0;
    const MAX_STEPS: usize = 16;
    for _ in 0..MAX_STEPS {
        let over =
            |share: f32| sum_pairs(sizes, sizes, |size, _| f32::from(size > share * OUTLIER_SIGMAS * level));
        let [inner, outer, beyond] = [0.5, FRAC_1_SQRT_2, 1.0].map(over);
        let (earlier, last) = (inner - outer, outer - beyond);
        let is_flat = last - MAX_RATIO * earlier > 2.0 * (earlier + last).sqrt();
        let ratio = (last / (earlier + 1.0)).min(MAX_RATIO);
        let expected = last * ratio / (1.0 - ratio);
        if is_flat || beyond > MIN_EXCESS * expected || expected.min(beyond) <= MAX_FALSE_SHARE * cells as f32
        {
            break;
        }
        level *= SQRT_2;
    }
    level
}

/// Non-negative least squares of the kept cells' roughness on their surroundings, by coordinate descent.
fn weights(cells: &[JudgedCell], roughness: f32) -> Surroundings {
    /// A prior of this many cells holds the weights at the constant.
    const PRIOR_CELLS: f64 = 4.0;
    const SWEEPS: usize = 200;
    let mut normal = [[0.0f64; TERMS]; TERMS];
    let mut target = [0.0f64; TERMS];
    for cell in cells.iter().filter(|cell| !cell.is_set_aside) {
        let terms = cell.surroundings.map(f64::from);
        for a in 0..TERMS {
            target[a] += terms[a] * f64::from(roughness * capped(cell.z));
            (0..TERMS).for_each(|b| normal[a][b] += terms[a] * terms[b]);
        }
    }
    (0..TERMS).for_each(|a| normal[a][a] += PRIOR_CELLS);
    target[0] += PRIOR_CELLS;
    let mut weights = FeatureNoise::GAUSSIAN.weights.map(f64::from);
    for _ in 0..SWEEPS {
        for a in 0..TERMS {
            weights[a] =
                (weights[a] + (target[a] - dense::dot(&normal[a], &weights)) / normal[a][a]).max(0.0);
        }
    }
    weights.map(|weight| weight as f32)
}

/// A cell is set aside, and no longer bears on the others, from this `z` on. Whether it is wrong is judged after.
pub const ASIDE_SIGMAS: f32 = 4.0;

/// The size of `z`, as far as it counts towards roughness.
#[inline(always)]
pub fn capped(z: f32) -> f32 {
    if z.abs() < ASIDE_SIGMAS { z.abs() } else { ASIDE_SIGMAS }
}
