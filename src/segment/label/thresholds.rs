//! How well a row must fit its cluster. Each limit is drawn from the residuals that unseen rows would have.

use serde::{Deserialize, Serialize};

use super::histogram::{MIN_THRESHOLD, STRAY_RESIDUAL};
use super::{Assignment, Census, Histogram};
use crate::segment::prepare::Geometry;
use crate::subspace::Component;

/// How steeply a row's confidence falls as it passes a threshold, where it is halved.
const CONFIDENCE_POWER: i32 = 8;

/// The share of rows that lie too far outside the basis, before their residuals are looked at.
const OUTSIDE_SHARE: f64 = 0.03;

/// A loose row is past its component's upper quartile, in which the whole table's counts for this many rows.
const QUARTILE_PRIOR_ROWS: f32 = 8.0;

/// In a tight cluster it is also past this many times the median, or this share of the way from there to a
/// stray: a cluster that has grown a little noisier is still the same.
const LOOSE_RATIO: f32 = 2.0;
const LOOSE_STRAY_SHARE: f32 = 0.25;

/// A component weighs no more than this many rows for each distinct one that it was fitted to, so that the copies of
/// one row do not set the whole table's limits.
const MAX_ROWS_PER_DISTINCT: f32 = 2.0;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Thresholds {
    /// For each component, the residual above which a row is an outlier.
    pub outlier: Vec<f32>,
    /// The same for a loose row, as up to a quarter are. A new subject's rows are mostly loose, even if few are outliers.
    pub loose: Vec<f32>,
    pub foreign: Option<ForeignLimits>,
}

/// A row past both is an outlier too. Among broad clusters, a row about something else is no further from a
/// centre than many members are, but it leaves the directions that the table's rows span.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ForeignLimits {
    pub residual: f32,
    pub outside: f32,
}

impl Thresholds {
    /// `census` is of unseen rows, under a classifier with these `components`.
    pub fn new(census: &Census, components: &[Component]) -> Self {
        let mut all = Histogram::default();
        for (residuals, component) in census.components.iter().zip(components) {
            let weight = (MAX_ROWS_PER_DISTINCT * component.size / residuals.count() as f32).min(1.0);
            all.0
                .iter_mut()
                .zip(&residuals.0)
                .for_each(|(sum, &count)| *sum += (weight * count as f32).ceil() as u64);
        }
        let uncopied = all.count() as f64 / census.outside.count().max(1) as f64;
        let outlier = |component: &Histogram| match census.geometry {
            Geometry::Directions if component.count() == 0 => all.subspace_threshold(&all),
            Geometry::Directions => component.subspace_threshold(&all),
            Geometry::Positions => component.centre_threshold(&all, census.rank),
        };
        let loose = |component: &Histogram| {
            let rows = component.count() as f32;
            let own = rows / (rows + QUARTILE_PRIOR_ROWS);
            let [median, quartile] =
                [0.5, 0.75].map(|share| own * component.residual(share) + (1.0 - own) * all.residual(share));
            quartile
                .max((LOOSE_RATIO * median).min(median + LOOSE_STRAY_SHARE * (STRAY_RESIDUAL - median)))
                .max(MIN_THRESHOLD)
        };
        // Among directions, the residual already says how far a row is from a span.
        let foreign = (census.geometry == Geometry::Positions).then(|| ForeignLimits {
            residual: all.median().midpoint(STRAY_RESIDUAL),
            outside: census.outside.residual(1.0 - OUTSIDE_SHARE * uncopied).max(MIN_THRESHOLD),
        });
        Self {
            outlier: census.components.iter().map(outlier).collect(),
            loose: census.components.iter().map(loose).collect(),
            foreign,
        }
    }

    /// Those of the components at `places`.
    pub fn select(&self, places: &[usize]) -> Self {
        let select = |limits: &[f32]| places.iter().map(|&place| limits[place]).collect();
        Self { outlier: select(&self.outlier), loose: select(&self.loose), foreign: self.foreign }
    }

    /// How far `row` is towards being foreign, which it is from 1 on.
    fn foreignness(&self, row: &Assignment) -> f32 {
        self.foreign.map_or(0.0, |limits| (row.residual / limits.residual).min(row.outside / limits.outside))
    }

    /// How far it is towards being an outlier, if it has a component.
    fn misfit(&self, row: &Assignment) -> Option<f32> {
        let threshold = self.outlier.get(row.component as usize)?;
        Some((row.residual / threshold).max(self.foreignness(row)))
    }

    /// Whether `row` fits no cluster. One without a component is neither an outlier nor loose.
    pub fn is_outlier(&self, row: &Assignment) -> bool {
        self.misfit(row).is_some_and(|misfit| misfit > 1.0)
    }

    /// Whether it fits worse than most of its component's rows, or is foreign.
    pub fn is_loose(&self, row: &Assignment) -> bool {
        let limit = self.loose.get(row.component as usize);
        limit.is_some_and(|&limit| row.residual > limit || self.foreignness(row) > 1.0)
    }

    /// Whether it is loose, or halfway to a stray. A broad cluster near the table's centre fits any row as well as its
    /// own, so only a row that is neither shows that its cluster is there.
    pub fn is_doubtful(&self, row: &Assignment) -> bool {
        self.is_loose(row) || self.foreign.is_some_and(|limits| row.residual > limits.residual)
    }

    /// From 0 to 1: how much likelier the row's cluster is than the next, times how well it fits there.
    pub fn confidence(&self, row: &Assignment) -> f32 {
        let lead = (1.0 - row.rival_odds) / (1.0 + row.rival_odds);
        self.misfit(row).map_or(0.0, |misfit| lead / (1.0 + misfit.powi(CONFIDENCE_POWER)))
    }
}
