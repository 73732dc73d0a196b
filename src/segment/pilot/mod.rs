//! The choice of how rows are compared, by trying each way on a sample.
//!
//! The sample is clustered as directions, and as positions. True subspaces settle it. Otherwise one
//! [`Judge`] scores the clusters of every way, and the best is kept.

mod cloud;
mod distinct;
mod prior;
mod trial;

use super::prepare::{Geometry, Preparation, SampleTraits, Units};
use super::{Method, SegmentOptions};
use crate::decompose::LowRank;
use crate::math::vector::argmax;
use crate::math::{Matrix, Random};
use crate::neighbors::ROUNDING_RADIUS;
use crate::store::Scratch;
use crate::{Result, Runtime};
use trial::Trials;

/// How a table is to be read and embedded.
pub struct Choice {
    pub preparation: Preparation,
    /// The sample, so prepared.
    pub prepared: Matrix,
    pub traits: SampleTraits,
}

pub fn choose(
    sample: Matrix<f64>,
    repair: Option<LowRank>,
    options: &SegmentOptions,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Choice> {
    let muted = runtime.muted();
    let (sample, thinned) = distinct::without_copies(sample);
    let trials = Trials { sample: &sample, repair: repair.as_ref(), options, scratch, runtime: &muted };
    let (units, mut traits) = best_way(&trials)?;
    // Groups of copies that form no larger clusters are the clusters themselves.
    if traits.cloud && thinned {
        traits.copy_radius = ROUNDING_RADIUS;
    }
    let (preparation, prepared) =
        Preparation::fit(&sample, units, repair, &mut Random::new(options.seed, "fill"))?;
    Ok(Choice { preparation, prepared, traits })
}

fn best_way(trials: &Trials) -> Result<(Units, SampleTraits)> {
    let options = trials.options;
    let units = Units::of_directions(trials.sample);
    let Some(directions) = trials.embed(units.clone())? else {
        let traits = SampleTraits {
            geometry: Geometry::Directions,
            whitened: 1,
            copy_radius: ROUNDING_RADIUS,
            cloud: false,
        };
        return Ok((units, traits));
    };
    if options.method == Method::Lrss {
        return directions.finish(trials.is_cloud(&directions)?);
    }
    let by_direction = trials.cluster(&directions)?;
    if by_direction.subspaces > 1 {
        return directions.finish(false);
    }

    let mut ways = Vec::new();
    for units in Units::of_positions(trials.sample) {
        ways.extend(trials.embed(units)?);
    }
    let Some(evened) = ways.first() else { return directions.finish(false) };
    let cloud = trials.is_cloud(evened)?;
    // One subspace is one cluster, unless it holds clear groups. Others may be too rare for the sample.
    if (by_direction.subspaces == 1 || directions.is_thin) && !trials.is_clear(evened)? {
        let fills =
            (cloud && options.clusters.is_none_or(|count| count == 1)) || trials.is_cloud(&directions)?;
        if fills || by_direction.subspaces == 1 {
            return directions.finish(fills);
        }
    }

    let lead = prior::lead_of_directions(trials.sample, &directions.points, evened.settings.grain);
    if ways.len() == 1 && lead.is_none() {
        return evened.finish(cloud);
    }
    let mut outcomes = ways.iter().map(|way| trials.cluster(way)).collect::<Result<Vec<_>>>()?;
    outcomes.push(by_direction);
    let mut scores = trials.scores(evened, outcomes.iter().map(|outcome| outcome.labels.as_slice()))?;
    scores[ways.len()] -= lead.unwrap_or(f64::NEG_INFINITY);
    ways.push(directions);
    let best = argmax(scores.iter().map(|score| -score));
    ways[best].finish(cloud && (best == 0 || trials.is_cloud(&ways[best])?))
}
