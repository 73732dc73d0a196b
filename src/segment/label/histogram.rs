//! The distribution of residuals, and the threshold past which a row is an outlier.

use serde::{Deserialize, Serialize};

/// Residuals are counted in bins of `ln(r² / (1 − r²))`, on which they are close to normal.
const BINS: usize = 384;
const BINS_PER_UNIT: f32 = 16.0;
const MIN_LOGIT: f32 = -16.0;

/// An outlier lies this many standard deviations above the median, on that scale.
const FENCE_SIGMAS: f32 = 4.0;

/// The upper quartile of a standard normal.
const UPPER_QUARTILE_SIGMAS: f32 = 0.6745;

/// No residual below this makes an outlier: it is within reach of rounding, as in `float16` input.
pub const MIN_THRESHOLD: f32 = 0.01;

/// The fewest residuals that a fence is drawn from.
const MIN_FENCE_ROWS: f64 = 10.0;

/// The residual of a row that is half outside its subspace. Among positions, that is as far from the nearest
/// centre as rows are from the table's, which is where those in no cluster lie.
pub const STRAY_RESIDUAL: f32 = std::f32::consts::FRAC_1_SQRT_2;

/// A fence stops at this residual, a row that is three quarters outside its subspace, unless most rows are near that.
const MAX_FENCE_RESIDUAL: f32 = 0.866;

/// The odds for a member against a stray that is as typical of its kind, at rank 1. They fall with the root of the
/// rank, as the strays' residuals draw together: to about 3 at the rank of embeddings.
const MEMBER_ODDS: f32 = 31.0;

/// The count of rows in each bin.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Histogram(pub Vec<u64>);

impl Default for Histogram {
    fn default() -> Self {
        Self(vec![0; BINS])
    }
}

impl Histogram {
    /// The bin of a residual. A bin holds what is above the one before, up to its own edge.
    pub fn bin(residual: f32) -> u16 {
        let square = residual * residual;
        (((square / (1.0 - square).max(0.0)).ln() - MIN_LOGIT) * BINS_PER_UNIT).clamp(0.0, BINS as f32 - 1.0)
            as u16
    }

    /// The residual at a place on the scale of bins.
    pub fn residual_at(place: f32) -> f32 {
        (1.0 + (-MIN_LOGIT - place / BINS_PER_UNIT).exp()).sqrt().recip()
    }

    pub fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(count, more)| *count += more);
    }

    /// The place that `share` of the residuals lie below.
    fn quantile(&self, share: f64) -> f32 {
        let mut left = share * self.count() as f64;
        for (bin, &count) in self.0.iter().enumerate() {
            if count > 0 && left <= count as f64 {
                return bin as f32 + (left / count as f64) as f32;
            }
            left -= count as f64;
        }
        0.0
    }

    /// The residual that `share` of them lie below.
    pub fn residual(&self, share: f64) -> f32 {
        Self::residual_at(self.quantile(share))
    }

    pub fn median(&self) -> f32 {
        self.residual(0.5)
    }

    /// The place past which residuals stand out. It rests on the median and the upper quartile.
    fn fence(&self) -> f32 {
        let median = self.quantile(0.5);
        let quartile = self.quantile(0.75);
        // Few rows give an unsure spread.
        let margin = BINS_PER_UNIT * 4.0 / (self.count().max(1) as f32).sqrt();
        median + FENCE_SIGMAS * (quartile - median) / UPPER_QUARTILE_SIGMAS + margin
    }

    /// The fence of the lowest mode, found by growing: the fence of the smallest residuals, then that of all
    /// within it, and so on.
    fn lowest_fence(&self) -> f32 {
        let mut end = self.quantile((MIN_FENCE_ROWS / self.count().max(1) as f64).clamp(0.02, 1.0));
        loop {
            let fence = Self(self.0[..BINS.min(end as usize + 1)].to_vec()).fence();
            if fence as usize <= end as usize || end as usize >= BINS {
                return fence;
            }
            end = fence;
        }
    }

    /// The residual above which a row of one component is an outlier, given the residuals of `all` components.
    /// Junk may outnumber a small cluster's own rows, so the component's fence stands only as far as the
    /// whole table's does, or as far as its own lowest mode reaches.
    pub fn subspace_threshold(&self, all: &Self) -> f32 {
        let fence = Self::residual_at(self.fence().min(all.fence()).max(self.lowest_fence()));
        // Where residuals spread widely, as those of unseen faces do, the fence is next to 1 and marks nothing.
        let (median, deviation) = self.median_and_deviation();
        fence.clamp(MIN_THRESHOLD, MAX_FENCE_RESIDUAL.max(median + FENCE_SIGMAS * deviation))
    }

    /// Whether a subspace holds under half of even its best rows, and these stand out among `all`.
    pub fn fits_nothing(&self, all: &Self) -> bool {
        let best = self.quantile((MIN_FENCE_ROWS / self.count().max(1) as f64).min(0.5));
        best > all.fence() && Self::residual_at(best) > STRAY_RESIDUAL
    }

    /// The median residual, and the standard deviation that its upper quartile implies.
    fn median_and_deviation(&self) -> (f32, f32) {
        (self.median(), (self.residual(0.75) - self.median()) / UPPER_QUARTILE_SIGMAS)
    }

    /// The same for distances to a centre, which are near normal as they are. A row is also an outlier where a
    /// stray is likelier than a member: in many dimensions, that comes well before any fence.
    pub fn centre_threshold(&self, all: &Self, rank: usize) -> f32 {
        let [own_fence, fence] = [self, all].map(|residuals| {
            let (median, deviation) = residuals.median_and_deviation();
            median + FENCE_SIGMAS * deviation
        });
        let (median, deviation) = all.median_and_deviation();
        let gap = (STRAY_RESIDUAL - median).max(f32::EPSILON);
        let even_odds = median
            + gap / 2.0
            + (MEMBER_ODDS / (rank as f32).sqrt()).ln().max(1.0) * deviation * deviation / gap;
        own_fence.max(fence).min(even_odds).max(MIN_THRESHOLD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;
    use crate::math::stats::median;

    #[test]
    fn widely_spread_residuals_still_leave_room_for_an_outlier() {
        let mut histogram = Histogram::default();
        let residuals = (0..100).map(|row| 0.03 * 1.028f32.powi(row));
        residuals.for_each(|residual| histogram.0[usize::from(Histogram::bin(residual))] += 1);
        assert!((0.7..0.9).contains(&histogram.subspace_threshold(&histogram)));
    }

    #[test]
    fn the_threshold_parts_noise_from_junk() {
        let mut random = Random::new(0, "test");
        let mut residuals: Vec<f32> =
            (0..9000).map(|_| 0.03 * (0.3 * random.normal()).exp() as f32).collect();
        residuals.extend([0.9; 1000]);
        let mut histogram = Histogram::default();
        residuals.iter().for_each(|&residual| histogram.0[usize::from(Histogram::bin(residual))] += 1);
        let flagged =
            residuals.iter().filter(|&&residual| residual > histogram.subspace_threshold(&histogram)).count();
        assert!((1000..1010).contains(&flagged), "{flagged}");
        assert!((histogram.median() / median(residuals) - 1.0).abs() < 0.01);
    }
}
