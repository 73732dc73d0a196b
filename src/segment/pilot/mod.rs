//! The choice of how rows are compared, by trying each way on a sample.
//!
//! The sample is clustered as directions, and as positions. Several true subspaces settle it, and so does one that
//! holds no clear groups. Otherwise one score judges the clusters of every way, with a lead for directions that
//! [`prior`] sets.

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
use trial::{Subspaces, Trial, Trials};
pub use trial::{leakage_bytes, sketch_bytes, width as trial_width};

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
    let sample = distinct::without_copies(sample);
    let trials = Trials { sample: &sample, repair: repair.as_ref(), options, scratch, runtime: &muted };
    let (units, traits) = best_way(&trials)?;
    let _memory = runtime.reserve(trials.sketch_bytes(), "a sketch of the pilot's sample")?;
    let (preparation, prepared) =
        Preparation::fit(&sample, units, repair, &mut Random::new(options.seed, "fill"))?;
    Ok(Choice { preparation, prepared, traits })
}

fn best_way(trials: &Trials) -> Result<(Units, SampleTraits)> {
    let options = trials.options;
    let units = Units::of_directions(trials.sample);
    let (Some(directions), positions) = trials.embed(&units)? else {
        let traits = SampleTraits {
            geometry: Geometry::Directions,
            whitened: 1,
            copy_radius: ROUNDING_RADIUS,
            cloud: false,
        };
        return Ok((units, traits));
    };
    if options.method == Method::Lrss {
        return Ok(directions.finish(trials.is_cloud(&directions)?));
    }
    let subspaces = trials.subspaces(&directions)?;
    if subspaces == Subspaces::Several {
        return Ok(directions.finish(false));
    }
    let in_one_subspace = subspaces == Subspaces::One;

    let Some(evened) = positions.first() else { return Ok(directions.finish(false)) };
    let cloud = trials.is_cloud(evened)?;
    // One subspace is one cluster, unless it holds clear groups. Others may be too rare for the sample.
    if (in_one_subspace || directions.is_thin) && !trials.is_clear(evened)? {
        let fills =
            (cloud && options.clusters.is_none_or(|count| count == 1)) || trials.is_cloud(&directions)?;
        if fills || in_one_subspace {
            return Ok(directions.finish(fills));
        }
    }

    let lead = prior::lead_of_directions(trials.sample, &directions.points, evened.settings.grain);
    let best = best_scored(trials, &positions, lead.map(|lead| Entry { trial: &directions, lead }))?;
    Ok(best.finish(cloud && (std::ptr::eq(best, evened) || trials.is_cloud(best)?)))
}

/// A way, and by how much its score may be worse than the others'.
struct Entry<'a> {
    trial: &'a Trial,
    lead: f64,
}

/// The way whose clusters score best among the points of the first of `positions`.
fn best_scored<'a>(
    trials: &Trials,
    positions: &'a [Trial],
    directions: Option<Entry<'a>>,
) -> Result<&'a Trial> {
    if let ([only], None) = (positions, &directions) {
        return Ok(only);
    }
    let entries = Vec::from_iter(positions.iter().map(|trial| Entry { trial, lead: 0.0 }).chain(directions));
    let clusterings = entries.iter().map(|entry| trials.cluster(entry.trial)).collect::<Result<Vec<_>>>()?;
    let scores = trials.scores(&positions[0], clusterings.iter().map(Vec::as_slice))?;
    Ok(entries[argmax(entries.iter().zip(scores).map(|(entry, score)| entry.lead - score))].trial)
}
