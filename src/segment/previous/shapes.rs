//! An earlier cluster's components, in today's coordinates.
//!
//! They are pooled with today's rows, so a cluster's borders rest on several nights, and do not move with the chance
//! of one.

use super::{Heir, Previous, places};
use crate::math::{Matrix, dense};
use crate::segment::prepare::{Geometry, Survey};
use crate::subspace::PastRows;

/// The share of its weight that a night's rows keep at each later fit.
const KEPT_SHARE: f32 = 0.75;

/// What is remembered of each component of `heir`. That is nothing unless a linear map takes the rows as they were
/// prepared to those of today.
pub fn remembered(heir: Heir, previous: Previous, survey: &Survey) -> Vec<PastRows> {
    let Some(model) = heir.shape else { return Vec::new() };
    let old = &model.classifier.preparation;
    let new = &survey.preparation;
    let features = previous.features.len();
    let has_same_features =
        places(&model.features, previous.features).into_iter().eq((0..features).map(Some));
    // Directions have lost their lengths, so they cannot be moved to another centre.
    let can_move = old.geometry == Geometry::Positions || old.centre == new.centre;
    if !has_same_features || old.geometry != new.geometry || !can_move {
        return Vec::new();
    }
    let of =
        |values: &Option<Vec<f64>>, j: usize, default| values.as_ref().map_or(default, |values| values[j]);
    let gains: Vec<f32> =
        (0..features).map(|j| (of(&new.factor, j, 1.0) / of(&old.factor, j, 1.0)) as f32).collect();
    let shift = |j| ((of(&old.centre, j, 0.0) - of(&new.centre, j, 0.0)) * of(&new.factor, j, 1.0)) as f32;
    let shifts: Vec<f32> = (0..features).map(shift).collect();
    let noise_gain = gains.iter().map(|gain| gain * gain).sum::<f32>() / features as f32;

    let memory = |place: usize| {
        let component = &model.classifier.components[place];
        let axes = dense::product(&component.basis, &model.classifier.basis);
        let moved = Matrix::from_fn(axes.rows(), axes.cols(), |i, j| {
            let constant = axes.row(i).get(features).copied().unwrap_or(0.0);
            let cell = if j < features { axes[(i, j)] * gains[j] + constant * shifts[j] } else { constant };
            cell * (component.variances[i] - component.noise).max(0.0).sqrt()
        });
        PastRows {
            axes: dense::row_products(&moved, &survey.spectrum.vectors),
            noise: noise_gain * component.noise,
            size: KEPT_SHARE * component.size / previous.weight as f32,
        }
    };
    model.classifier.components_of(heir.number).map(memory).collect()
}
