//! Counts over every labelled row, in memory that does not grow with the rows.

use serde::{Deserialize, Serialize};

use super::Mark;
use crate::segment::model::{SegmentModel, Shares};

/// Residuals are counted in bins of `ln(r² / (1 − r²))`, on which they are close to normal.
const BINS: usize = 384;
const BINS_A_UNIT: f32 = 16.0;
const LOWEST: f32 = -16.0;

/// An outlier lies this many standard deviations above the median, on that scale.
const FENCE: f32 = 4.0;

/// No residual below this makes an outlier: it is within reach of rounding, as in `float16` input.
const LEAST_THRESHOLD: f32 = 0.01;

/// The fewest residuals that a fence is drawn from.
const FEWEST_ROWS: f64 = 10.0;

/// Typical rows kept for each part.
pub const TYPICAL: usize = 5;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Census {
    pub parts: Vec<PartCensus>,
    pub rows: usize,
    pub unassigned: usize,
    pub missing_cells: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PartCensus {
    pub residuals: Histogram,
    /// The complete rows of least residual, with that residual, least first.
    pub typical: Vec<(f32, usize)>,
}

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
        (((square / (1.0 - square).max(0.0)).ln() - LOWEST) * BINS_A_UNIT).clamp(0.0, BINS as f32 - 1.0)
            as u16
    }

    /// The residual at a place on the scale of bins.
    pub fn residual_at(place: f32) -> f32 {
        (1.0 + (-LOWEST - place / BINS_A_UNIT).exp()).sqrt().recip()
    }

    pub fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(count, more)| *count += more);
    }

    /// The place that `share` of the residuals lie below.
    fn place(&self, share: f64) -> f32 {
        let mut left = share * self.count() as f64;
        for (bin, &count) in self.0.iter().enumerate() {
            if count > 0 && left <= count as f64 {
                return bin as f32 + (left / count as f64) as f32;
            }
            left -= count as f64;
        }
        0.0
    }

    /// About how many residuals are above this one.
    pub fn above(&self, residual: f32) -> u64 {
        self.0[usize::from(Self::bin(residual)) + 1..].iter().sum()
    }

    pub fn median(&self) -> f32 {
        Self::residual_at(self.place(0.5))
    }

    /// The place past which residuals stand out. It rests on the median and the upper quartile.
    fn fence(&self) -> f32 {
        let median = self.place(0.5);
        let quartile = self.place(0.75);
        // Few rows give an unsure spread, and are fitted more closely than new ones will be.
        let doubt = BINS_A_UNIT * 4.0 / (self.count().max(1) as f32).sqrt();
        median + FENCE * (quartile - median) / 0.6745 + doubt
    }

    /// The fence of the lowest hump: of the least residuals, then of all within their fence, and so on.
    fn lowest_fence(&self) -> f32 {
        let mut end = self.place((FEWEST_ROWS / self.count().max(1) as f64).clamp(0.02, 1.0));
        loop {
            let fence = Self(self.0[..BINS.min(end as usize + 1)].to_vec()).fence();
            if fence as usize <= end as usize || end as usize >= BINS {
                return fence;
            }
            end = fence;
        }
    }

    /// The residual above which a row of one part is an outlier, given the residuals of `all` parts.
    /// Junk may outnumber a small cluster's own rows, so the part's fence stands only as far as the
    /// whole table's does, or as far as its own lowest hump reaches.
    pub fn threshold(&self, all: &Self) -> f32 {
        Self::residual_at(self.fence().min(all.fence()).max(self.lowest_fence())).max(LEAST_THRESHOLD)
    }
}

impl Census {
    pub fn new(parts: usize) -> Self {
        let part = PartCensus { residuals: Histogram::default(), typical: Vec::new() };
        Self { parts: vec![part; parts], rows: 0, unassigned: 0, missing_cells: 0 }
    }

    /// The bins of `marks`, for [`add`](Self::add). This is the costly half, and may run in parallel.
    pub fn bins(marks: &[Mark]) -> Vec<u16> {
        marks.iter().map(|mark| Histogram::bin(mark.residual)).collect()
    }

    /// Counts the next rows.
    pub fn add(&mut self, marks: &[Mark], bins: &[u16]) {
        for (row, (mark, &bin)) in (self.rows..).zip(marks.iter().zip(bins)) {
            self.missing_cells += u64::from(mark.missing);
            let Some(PartCensus { residuals, typical }) = self.parts.get_mut(mark.part as usize) else {
                self.unassigned += 1;
                continue;
            };
            residuals.0[usize::from(bin)] += 1;
            // Filled cells flatter a row, so any complete one is more typical.
            let rank = mark.residual + mark.missing as f32;
            if typical.get(TYPICAL - 1).is_none_or(|last| rank < last.0) {
                typical.insert(typical.partition_point(|other| other.0 <= rank), (rank, row));
                typical.truncate(TYPICAL);
            }
        }
        self.rows += marks.len();
    }

    /// Adds the counts of other rows, but not their typical ones, whose places are unknown.
    pub fn merge(&mut self, other: &Self) {
        self.parts.iter_mut().zip(&other.parts).for_each(|(part, more)| part.residuals.add(&more.residuals));
        self.rows += other.rows;
        self.unassigned += other.unassigned;
        self.missing_cells += other.missing_cells;
    }

    /// The residuals of the parts that `wanted` accepts, together.
    pub fn residuals(&self, wanted: impl Fn(usize) -> bool) -> Histogram {
        let mut all = Histogram::default();
        self.parts
            .iter()
            .enumerate()
            .filter(|&(part, _)| wanted(part))
            .for_each(|(_, part)| all.add(&part.residuals));
        all
    }

    /// The count of rows in each of the model's clusters, by rising number.
    pub fn sizes(&self, model: &SegmentModel) -> Vec<(i32, u64)> {
        let mut sizes = std::collections::BTreeMap::new();
        for (part, counted) in model.parts.iter().zip(&self.parts) {
            *sizes.entry(part.cluster).or_default() += counted.residuals.count();
        }
        sizes.into_iter().collect()
    }

    /// The figures that drift is judged by.
    pub fn shares(&self, model: &SegmentModel, outliers: usize) -> Shares {
        let assigned = (self.rows - self.unassigned).max(1) as f64;
        Shares {
            outliers: outliers as f64 / assigned,
            unassigned: self.unassigned as f64 / self.rows as f64,
            missing: self.missing_cells as f64 / (self.rows * model.features.len()) as f64,
            median_residual: self.residuals(|_| true).median().into(),
            clusters: self
                .sizes(model)
                .into_iter()
                .map(|(cluster, size)| (cluster, size as f64 / assigned))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;
    use crate::math::stats::median;

    #[test]
    fn the_threshold_parts_noise_from_junk() {
        let mut random = Random::new(0, "test");
        let mut residuals: Vec<f32> =
            (0..9000).map(|_| 0.03 * (0.3 * random.normal()).exp() as f32).collect();
        residuals.extend([0.9; 1000]);
        let mut histogram = Histogram::default();
        residuals.iter().for_each(|&residual| histogram.0[usize::from(Histogram::bin(residual))] += 1);
        let flagged =
            residuals.iter().filter(|&&residual| residual > histogram.threshold(&histogram)).count();
        assert!((1000..1010).contains(&flagged), "{flagged}");
        assert!((histogram.median() / median(residuals) - 1.0).abs() < 0.01);
    }
}
