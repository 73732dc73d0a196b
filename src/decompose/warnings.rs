//! Doubts about a decomposition. They follow from what the checkpoint holds, so a resumed run has them too.

use super::{DecomposeModel, Provenance};
use crate::Runtime;
use crate::table::Features;

/// Above this held-out error, over that of the offset alone, a table has no low rank to speak of.
const MAX_HELD_OUT_ERROR: f32 = 0.8;

/// A feature whose modelled variance is under this share of its noise follows no other.
const MIN_SIGNAL_TO_NOISE: f32 = 0.1;

pub fn raise(model: &DecomposeModel, provenance: &Provenance, runtime: &Runtime) {
    if provenance.held_out_error > MAX_HELD_OUT_ERROR {
        let message = format!(
            "most rows have no low rank: predicting a cell from the rest of its row leaves {:.0}% of the \
             error that its feature's centre leaves, so the low-rank part says little",
            100.0 * provenance.held_out_error.min(1.0)
        );
        runtime.warn("no_structure", message);
    } else if let independent @ [first, ..] = &independent_features(model, &provenance.strengths)[..] {
        let message = format!(
            "{} of the features, such as {:?}, follow no others, so the low-rank part has little more than \
             their mean; leave times, states and the like out of --features, and they are carried unchanged",
            independent.len(),
            model.features.name(*first)
        );
        runtime.warn("independent_features", message);
    }
    if let unmodelled @ [first, ..] = &model.unmodelled()[..] {
        let message = format!(
            "{} of the features, such as {:?}, have too few values in the sampled rows to be modelled; \
             their cells are passed through unchecked and their gaps are not filled",
            unmodelled.len(),
            model.features.name(*first)
        );
        runtime.warn("unmodelled_features", message);
    }
}

/// The named features that vary as much as others do, but are nearly all noise to the model.
fn independent_features(model: &DecomposeModel, strengths: &[f32]) -> Vec<usize> {
    let Features::Named(names) = &model.features else { return Vec::new() };
    let signal = |j| {
        model.basis.column(j).zip(strengths).map(|(cell, strength)| (cell * strength).powi(2)).sum::<f32>()
    };
    let usual = (0..names.len()).map(signal).sum::<f32>() / names.len() as f32;
    let is_independent = |&j: &usize| {
        let noise = model.noise[j].powi(2);
        noise.is_finite() && signal(j) < MIN_SIGNAL_TO_NOISE * noise && noise > MIN_SIGNAL_TO_NOISE * usual
    };
    (0..names.len()).filter(is_independent).collect()
}
