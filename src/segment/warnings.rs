//! Doubts about a segmentation. They follow from what the checkpoints hold, so a resumed run has them too.

use super::SegmentOptions;
use super::label::Classifier;
use super::prepare::Survey;
use super::select::{Clustering, MIN_ESTIMATE_CLARITY, Structure};
use crate::Runtime;
use crate::math::dense;
use crate::subspace::Component;
use crate::table::Features;

/// The share of rows that may be without a cluster.
const MAX_UNASSIGNED_SHARE: f64 = 0.25;

/// A line is taken for spikes if one feature has this share of its squared length, and it holds under
/// that share of the rows.
const MIN_SPIKE_WEIGHT: f32 = 0.9;
const MAX_SPIKE_SHARE: f64 = 0.02;

pub fn of_survey(survey: &Survey, options: &SegmentOptions, runtime: &Runtime) {
    let rank = survey.settings.embedding.rank() - survey.preparation.geometry.constants();
    if let Some(asked) = options.rank.filter(|&asked| asked > rank) {
        let message = format!("the table's rank is only {rank}, so that is used in place of --rank {asked}");
        runtime.warn("lower_rank", message);
    }
}

pub fn of_clustering(
    clustering: &Clustering,
    features: &Features,
    options: &SegmentOptions,
    runtime: &Runtime,
) {
    let Clustering { classifier, census, structure, inherited } = clustering;
    if census.unassigned as f64 > MAX_UNASSIGNED_SHARE * census.rows as f64 {
        let message = format!(
            "{} of {} rows have no cluster: they are zeros, or too few of their cells are observed",
            census.unassigned, census.rows
        );
        runtime.warn("unassigned", message);
    }
    if matches!(structure, Structure::Subspaces { .. })
        && !options.robust
        && let Some(feature) = spiked_feature(classifier, census.rows)
    {
        let message = format!(
            "a small cluster lies along the one feature {:?}, as rows with a spike or a code such as -9999 \
             do; --robust removes such cells",
            features.name(feature)
        );
        runtime.warn("spikes", message);
    }
    if let Structure::Graph { cloud: true, .. } = structure {
        let message = "the rows do not fall into clusters: they cut no better than a Gaussian cloud, so the \
                       result means little";
        return runtime.warn("no_structure", message);
    }
    match (options.clusters, structure.clarity(), structure.subspaces()) {
        (None, Some(clarity), _) if clarity < MIN_ESTIMATE_CLARITY && inherited.is_empty() => {
            let message = format!(
                "the count of clusters is only a rough estimate (clarity {clarity:.2}); give --clusters if \
                 you know it"
            );
            runtime.warn("unclear_count", message);
        }
        (Some(asked), _, Some(found)) if asked != found => {
            let effect = if asked > found { "some are split" } else { "some share a cluster" };
            let message = format!(
                "--clusters is {asked}, but the count of subspaces in the rows is {found}, so {effect}"
            );
            runtime.warn("other_count", message);
        }
        _ => {}
    }
}

/// The feature that a small one-dimensional component lies along, if there is one.
fn spiked_feature(classifier: &Classifier, rows: usize) -> Option<usize> {
    let is_small_line =
        |each: &&Component| each.dimension() == 1 && f64::from(each.size) < MAX_SPIKE_SHARE * rows as f64;
    classifier.components.iter().filter(is_small_line).find_map(|line| {
        let axis = dense::product(&line.basis, &classifier.basis);
        axis.row(0).iter().position(|cell| cell * cell > MIN_SPIKE_WEIGHT)
    })
}
