//! Telling apart subspaces that one component holds.
//!
//! Two subspaces that share most of their directions lie close everywhere, so the cut may leave them
//! in one piece, whose component then spans both. Within that span they are easy to see.

use super::{Component, Mixture, Sample};
use crate::math::vector::{argmax, normalize};
use crate::math::{Random, dense};
use crate::{Result, Runtime};

/// The most groups that the search starts from, and the rows that each needs for a dimension.
const STARTS: usize = 6;
const ROWS_A_DIMENSION: usize = 8;

/// The most rows searched, and the largest span.
const ROWS: usize = 1200;
const LARGEST_SPAN: usize = 32;

/// The bytes that one search takes.
pub const BYTES: usize = 2 << 20;

/// A part's noise within the span may be this many times the component's outside it. Parts of one
/// subspace, whatever its shape, are far thicker than that.
const THICKER: f32 = 3.0;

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
    let products = dense::row_products(&rows, &rows.select_rows(random.choose(rows.rows(), starts)));
    let pieces =
        products.iter_rows().map(|row| argmax(row.iter().map(|product| product.abs())) as u32).collect();
    let within =
        Sample { rows, pieces, weights: members.iter().map(|&member| sample.weights[member]).collect() };

    let is_thin = |part: &Component| part.is_subspace() && part.noise <= THICKER * component.noise;
    let found = Mixture::search(&within, starts, runtime)?
        .filter(|found| found.components.len() > 1 && found.components.iter().all(is_thin));
    Ok(found.map(|found| {
        found.members().iter().map(|part| part.iter().map(|&place| members[place]).collect()).collect()
    }))
}
