//! Whether a sample falls into clusters at all: whether it cuts better than a Gaussian cloud like it.

use std::borrow::Cow;

use super::trial::Trials;
use crate::Result;
use crate::math::{Matrix, Random};

/// The most rows that are compared.
const MAX_COMPARED_ROWS: usize = 2000;

/// Fewer rows than this cannot be told from a cloud either way.
const MIN_COMPARED_ROWS: usize = 100;

/// Both are cut into as many pieces as were asked for, within these bounds, and then into a few.
const COMPARED_PIECES: std::ops::RangeInclusive<usize> = 2..=40;
const SECOND_COMPARED_PIECES: usize = 8;

/// Rows have structure when their cut is below this share of the cloud's.
const MAX_LEAKAGE_RATIO: f64 = 0.88;

/// A cut of few edges is low by chance. The logarithm of that share is lowered by this much over the root of
/// the rows' worth of edges that the cloud loses.
const CHANCE_MARGIN: f64 = 2.0;

/// `points` are of unit length, along singular vectors, so their coordinates are as good as uncorrelated.
pub fn is_cloud(points: &Matrix, trials: &Trials) -> Result<bool> {
    if points.rows() < MIN_COMPARED_ROWS {
        return Ok(false);
    }
    let points = points.select_rows((0..points.rows()).step_by(points.rows().div_ceil(MAX_COMPARED_ROWS)));
    let count = points.rows() as f32;
    let moments = |j: usize| {
        let mean = points.column(j).sum::<f32>() / count;
        (mean, (points.column(j).map(|value| (value - mean).powi(2)).sum::<f32>() / count).sqrt())
    };
    let moments: Vec<_> = (0..points.cols()).map(moments).collect();
    let mut random = Random::new(trials.options.seed, "cloud");
    let cloud = Matrix::from_fn(points.rows(), points.cols(), |_, j| {
        moments[j].0 + moments[j].1 * random.normal() as f32
    });
    let asked = trials.options.clusters.unwrap_or(0).clamp(*COMPARED_PIECES.start(), *COMPARED_PIECES.end());
    for pieces in [asked, SECOND_COMPARED_PIECES] {
        let compared = [&cloud, &points];
        let leakages = trials.leakages(2, points.cols(), |place| Cow::Borrowed(compared[place]), pieces)?;
        let [expected, found] = [leakages[0], leakages[1]];
        let margin = CHANCE_MARGIN / (expected * f64::from(count)).sqrt();
        if found < MAX_LEAKAGE_RATIO * (-margin).exp() * expected {
            return Ok(false);
        }
    }
    Ok(true)
}
