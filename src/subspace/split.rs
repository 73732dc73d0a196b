//! Telling apart subspaces that one component holds.
//!
//! Two subspaces that share most of their directions lie close everywhere, so the cut may leave them
//! in one piece, whose component then spans both. Within that span they are easy to see.

use super::{Component, Mixture, Sample};
use crate::math::vector::{argmax, dot, normalize};
use crate::math::{Matrix, Random, dense};
use crate::{Result, Runtime};

/// The most groups that the search starts from, and the rows that each needs for a dimension.
const STARTS: usize = 6;
const ROWS_A_DIMENSION: usize = 5;

/// The most rows searched, and the largest span.
const ROWS: usize = 1200;
const LARGEST_SPAN: usize = 32;

/// The bytes that one search takes.
pub const BYTES: usize = 2 << 20;

/// A part's noise within the span may be this many times the component's outside it. Parts of one
/// subspace, whatever its shape, are far thicker than that.
const THICKER: f32 = 3.0;

/// The share of the rows that the parts must hold.
const COVERED: f32 = 0.9;

/// The `members` of `component` by the smaller subspace that each lies in, if there are such.
pub fn parts(
    sample: &Sample,
    members: &[usize],
    component: &Component,
    random: &mut Random,
    runtime: &Runtime,
) -> Result<Option<Vec<Vec<usize>>>> {
    let members: Vec<usize> =
        random.choose(members.len(), ROWS).into_iter().map(|place| members[place]).collect();
    let starts = (members.len() / ROWS_A_DIMENSION / component.dimension()).min(STARTS);
    if starts < 2 || !(2..=LARGEST_SPAN).contains(&component.dimension()) || !component.is_subspace() {
        return Ok(None);
    }
    let mut rows = dense::row_products(&sample.rows.select_rows(members.iter().copied()), &component.basis);
    rows.iter_rows_mut().for_each(|row| _ = normalize(row));
    let pieces = first_pieces(&rows, &component.variances, starts, random);
    let within =
        Sample { rows, pieces, weights: members.iter().map(|&member| sample.weights[member]).collect() };

    let is_thin = |part: &Component| part.is_subspace() && part.noise <= THICKER * component.noise;
    let Some(found) = Mixture::search(&within, starts, runtime)? else { return Ok(None) };
    let thin = found.components.iter().zip(found.members()).filter(|(part, _)| is_thin(part));
    let parts: Vec<Vec<usize>> =
        thin.map(|(_, part)| part.iter().map(|&place| members[place]).collect()).collect();
    let covered = parts.iter().map(Vec::len).sum::<usize>() as f32 / members.len() as f32;
    Ok((parts.len() > 1 && covered >= COVERED).then_some(parts))
}

/// Each row's nearest of `count` seeds, which are far apart. Whitened, independent subspaces are orthogonal.
fn first_pieces(rows: &Matrix, variances: &[f32], count: usize, random: &mut Random) -> Vec<u32> {
    let mut points = Matrix::from_fn(rows.rows(), rows.cols(), |i, j| rows[(i, j)] / variances[j].sqrt());
    points.iter_rows_mut().for_each(|point| _ = normalize(point));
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
