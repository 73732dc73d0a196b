//! Telling apart subspaces that one component holds.
//!
//! Two subspaces that share most of their directions lie close everywhere, so the cut may leave them
//! in one piece, whose component then spans both. Within that span they are easy to see.

use super::{Component, Mixture, WeightedSample};
use crate::math::vector::{argmax, dot};
use crate::math::{Matrix, Random, dense};
use crate::{Result, Runtime};

/// The most pieces that the search starts from.
const MAX_INITIAL_PIECES: usize = 6;

/// The rows that each of those needs for each dimension of the span.
const MIN_ROWS_PER_DIMENSION: usize = 5;

/// The most rows that are searched.
const MAX_ROWS: usize = 1200;

/// The largest dimension of a component that is searched.
const MAX_SPAN: usize = 32;

/// The bytes that one search takes.
pub const SEARCH_BYTES: usize = 2 << 20;

/// The noise of a smaller subspace, within the span, may be this many times the component's outside it.
/// Groups cut from one subspace, whatever its shape, have far more.
const MAX_NOISE_RATIO: f32 = 3.0;

/// The share of the rows that the smaller subspaces must hold.
const MIN_COVERED_SHARE: f32 = 0.9;

/// The `members` of `component` by the smaller subspace that each lies in, if there are such.
pub fn subspaces_within(
    sample: &WeightedSample,
    members: &[usize],
    component: &Component,
    random: &mut Random,
    runtime: &Runtime,
) -> Result<Option<Vec<Vec<usize>>>> {
    let members: Vec<usize> =
        random.choose(members.len(), MAX_ROWS).into_iter().map(|place| members[place]).collect();
    let piece_count =
        (members.len() / MIN_ROWS_PER_DIMENSION / component.dimension()).min(MAX_INITIAL_PIECES);
    if piece_count < 2 || !(2..=MAX_SPAN).contains(&component.dimension()) || !component.is_subspace() {
        return Ok(None);
    }
    let rows =
        dense::row_products(&sample.rows.select_rows(members.iter().copied()), &component.basis).unit_rows();
    let pieces = initial_pieces(&rows, &component.variances, piece_count, random);
    let within = WeightedSample {
        rows,
        pieces,
        weights: members.iter().map(|&member| sample.weights[member]).collect(),
    };

    let is_thin = |inner: &Component| inner.is_subspace() && inner.noise <= MAX_NOISE_RATIO * component.noise;
    let Some(found) = Mixture::search(&within, piece_count, runtime)? else { return Ok(None) };
    let thin = found.components.iter().zip(found.members()).filter(|(inner, _)| is_thin(inner));
    let groups: Vec<Vec<usize>> =
        thin.map(|(_, places)| places.iter().map(|&place| members[place]).collect()).collect();
    let covered = groups.iter().map(Vec::len).sum::<usize>() as f32 / members.len() as f32;
    Ok((groups.len() > 1 && covered >= MIN_COVERED_SHARE).then_some(groups))
}

/// Each row's nearest of `count` seeds, which are far apart. Whitened, independent subspaces are orthogonal.
fn initial_pieces(rows: &Matrix, variances: &[f32], count: usize, random: &mut Random) -> Vec<u32> {
    let points =
        Matrix::from_fn(rows.rows(), rows.cols(), |i, j| rows[(i, j)] / variances[j].sqrt()).unit_rows();
    let mut nearest = vec![(0.0, 0); rows.rows()];
    let mut seed = random.below(rows.rows());
    for piece in 0..count as u32 {
        for (nearest, point) in nearest.iter_mut().zip(points.iter_rows()) {
            let cosine = dot(point, points.row(seed)).abs();
            *nearest = if cosine > nearest.0 { (cosine, piece) } else { *nearest };
        }
        seed = argmax(nearest.iter().map(|nearest| -nearest.0));
    }
    nearest.into_iter().map(|(_, piece)| piece).collect()
}
