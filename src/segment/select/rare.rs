//! Subspaces too rare for the sketch or the cut to see.
//!
//! This is the pursuit paper's cure: look closely at what the basis does not explain. While rows are
//! labelled, the worst fitted are kept. Among them a rare subspace is common, and each that is
//! found widens the basis. The rest are the outliers.

use crate::math::{Matrix, dense};
use crate::runtime::THREAD_BYTES;
use crate::segment::label::{Classifier, WorstRows};
use crate::subspace::{Component, MIN_SUBSPACE_ROWS, Scorer, ScorerBuffers, grow, growth_bytes};
use crate::table::Table;
use crate::{Result, Runtime};

/// A rare subspace's rows lie within this many times the usual residual, or within `MIN_RESIDUAL_LIMIT`.
const MAX_RESIDUAL_RATIO: f32 = 3.0;
const MIN_RESIDUAL_LIMIT: f32 = 0.1;

/// Bytes for each cell of the unexplained rows, in the copies that are fitted. They and their residuals take the place
/// of the [`WorstRows`].
const CELL_BYTES: usize = 12;

/// The most that [`widen`] holds for `table`, beside the room of the worst rows.
pub fn bytes(table: &Table) -> usize {
    let features = table.features().len() + 1;
    let rows = WorstRows::capacity(features).min(table.rows());
    CELL_BYTES * rows * features + growth_bytes(rows, features) + THREAD_BYTES
}

/// Adds to `classifier` the subspaces among the prepared rows `unexplained`, and returns how many.
/// `usual_residual` is the median over the whole table.
pub fn widen(
    classifier: &mut Classifier,
    unexplained: Matrix,
    usual_residual: f32,
    runtime: &Runtime,
) -> Result<usize> {
    if unexplained.rows() < MIN_SUBSPACE_ROWS {
        return Ok(0);
    }
    let _stage = runtime.uncounted_stage("rare subspaces");
    let _memory = runtime.reserve(CELL_BYTES * unexplained.values().len(), "the unexplained rows")?;
    let limit = (MAX_RESIDUAL_RATIO * usual_residual).max(MIN_RESIDUAL_LIMIT);
    let found = grow(&unexplained, residuals(classifier, &unexplained), limit, runtime)?;
    let count = found.len();
    found.into_iter().try_for_each(|subspace| add(classifier, subspace))?;
    Ok(count)
}

/// What is left of each of `rows` beside its likeliest component.
fn residuals(classifier: &Classifier, rows: &Matrix) -> Matrix {
    let mut coordinates = dense::row_products(rows, &classifier.basis);
    let scorer = Scorer::new(classifier.components.iter());
    let fits = scorer.score(coordinates.values(), &[], &mut ScorerBuffers::default());
    for (row, fit) in coordinates.iter_rows_mut().zip(fits) {
        let axes = &classifier.components[fit.component as usize].basis;
        let along = dense::row_products(&Matrix::from_vec(1, row.len(), row.to_vec()), axes);
        row.copy_from_slice(dense::product(&along, axes).values());
    }
    let mut left = dense::product(&coordinates, &classifier.basis);
    left.values_mut().iter_mut().zip(rows.values()).for_each(|(fitted, cell)| *fitted = cell - *fitted);
    left
}

/// Adds a subspace of the features' space as a cluster of its own, widening the basis to hold it.
fn add(classifier: &mut Classifier, subspace: Component) -> Result<()> {
    let old = classifier.basis.cast::<f64>();
    let own = subspace.basis.cast::<f64>();
    let inside = dense::product(&dense::row_products(&own, &old), &old);
    let outside = dense::svd(&Matrix::from_fn(own.rows(), own.cols(), |i, j| own[(i, j)] - inside[(i, j)]))?;
    let directions: Matrix =
        outside.right.select_rows(0..outside.values.partition_point(|&sine| sine > 1e-3)).cast();
    classifier.preparation.completion.widen(&directions);
    classifier.basis.append(&directions);
    for Component { basis, .. } in &mut classifier.components {
        *basis = Matrix::from_fn(basis.rows(), classifier.basis.rows(), |i, j| {
            basis.row(i).get(j).copied().unwrap_or(0.0)
        });
    }
    let component = Component { basis: dense::row_products(&subspace.basis, &classifier.basis), ..subspace };
    let cluster = classifier.components.len() as i32;
    classifier.clusters.push(cluster);
    classifier.tree.paths.push(vec![cluster]);
    classifier.components.push(component);
    Ok(())
}
