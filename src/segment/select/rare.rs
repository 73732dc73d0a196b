//! Subspaces too rare for the sketch or the cut to see.
//!
//! This is the pursuit paper's cure: look closely at what the basis does not explain. While rows are
//! labelled, the worst fitted are kept. Among them a rare subspace is common, and each that is
//! found widens the model. The rest are the outliers.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::graph::NONE;
use crate::math::{Matrix, dense};
use crate::segment::label::Mark;
use crate::segment::model::{Part, SegmentModel};
use crate::subspace::{Component, FEWEST_ROWS, Scorer, ScorerBuffers, grow};
use crate::{Result, Runtime};

/// The most rows kept, and the most cells.
pub const ROWS: usize = 4096;
const CELLS: usize = 1 << 21;

/// A rare subspace's rows lie within this many times the usual residual, or within `TIGHT`.
const LOOSER: f32 = 3.0;
const TIGHT: f32 = 0.1;

/// A residual is well past a threshold at this many times it, or this share of the way from it to one.
const WELL_PAST: f32 = 1.5;
const TOWARDS_ONE: f32 = 0.25;

/// The rows of largest residual so far, prepared.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Worst {
    rows: Vec<Kept>,
    /// The bits of a residual that no kept row is below. It only spares work.
    #[serde(skip)]
    bound: std::sync::Arc<AtomicU32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Kept {
    residual: f32,
    /// A hash of the cells. It breaks ties, so that the order of the rows does not matter.
    key: u64,
    part: u32,
    cells: Vec<f32>,
}

impl Worst {
    fn capacity(features: usize) -> usize {
        (CELLS / features).clamp(2 * FEWEST_ROWS, ROWS)
    }

    /// The most bytes that it holds.
    pub fn bytes(features: usize) -> usize {
        2 * Self::capacity(features) * (4 * features + 64)
    }

    /// A function that picks a block's rows for [`add`](Self::add), on any thread.
    pub fn picker(&self) -> impl Fn(&Matrix, &[Mark]) -> Vec<Kept> + Sync + use<> {
        let bound = self.bound.clone();
        move |rows, marks| {
            let bound = f32::from_bits(bound.load(Relaxed));
            let worse = marks
                .iter()
                .zip(rows.iter_rows())
                .filter(|(mark, _)| mark.residual > 0.0 && mark.residual >= bound && mark.part != NONE);
            worse
                .map(|(mark, cells)| Kept {
                    residual: mark.residual,
                    key: xxh3_64(bytemuck::cast_slice(cells)),
                    part: mark.part,
                    cells: cells.to_vec(),
                })
                .collect()
        }
    }

    /// Adds the next block's.
    pub fn add(&mut self, more: Vec<Kept>) {
        for kept in more {
            let capacity = Self::capacity(kept.cells.len());
            self.rows.push(kept);
            if self.rows.len() == 2 * capacity {
                self.trim();
                self.bound.store(self.rows[capacity - 1].residual.to_bits(), Relaxed);
            }
        }
    }

    /// Adds those of other rows.
    pub fn merge(&mut self, other: Self) {
        self.add(other.rows);
        self.trim();
    }

    fn trim(&mut self) {
        self.rows.sort_by(|a, b| b.residual.total_cmp(&a.residual).then(a.key.cmp(&b.key)));
        self.rows.truncate(self.rows.first().map_or(0, |kept| Self::capacity(kept.cells.len())));
    }

    /// Those that are well past their part's threshold, and so not merely noisy.
    pub fn unexplained(mut self, model: &SegmentModel) -> Matrix {
        self.trim();
        let mut rows = Matrix::zeros(0, model.features.len());
        for Kept { residual, part, cells, .. } in &self.rows {
            let threshold = model.parts[*part as usize].threshold;
            if *residual > (WELL_PAST * threshold).min(threshold + TOWARDS_ONE * (1.0 - threshold)) {
                rows.push_row(cells);
            }
        }
        rows
    }
}

/// Adds to `model` the subspaces among the prepared rows `unexplained`, and returns how many.
/// `usual_residual` is the median over the whole table.
pub fn widen(
    model: &mut SegmentModel,
    unexplained: Matrix,
    usual_residual: f32,
    runtime: &Runtime,
) -> Result<usize> {
    if unexplained.rows() < FEWEST_ROWS {
        return Ok(0);
    }
    let _stage = runtime.uncounted_stage("rare subspaces");
    let _memory = runtime.reserve(20 * unexplained.values().len(), "the unexplained rows")?;
    let limit = (LOOSER * usual_residual).max(TIGHT);
    let found = grow(&unexplained, residuals(model, &unexplained), limit, runtime)?;
    let count = found.len();
    found.into_iter().try_for_each(|subspace| add(model, subspace))?;
    Ok(count)
}

/// What is left of each of `rows` beside its likeliest part.
fn residuals(model: &SegmentModel, rows: &Matrix) -> Matrix {
    let mut coordinates = dense::row_products(rows, &model.basis);
    let mut fits = Vec::new();
    let scorer = Scorer::new(model.parts.iter().map(|part| &part.component));
    scorer.score(coordinates.values(), |_, _| true, &mut ScorerBuffers::default(), &mut fits);
    for (row, fit) in coordinates.iter_rows_mut().zip(fits) {
        let axes = &model.parts[fit.component as usize].component.basis;
        let along = dense::row_products(&Matrix::from_vec(1, row.len(), row.to_vec()), axes);
        row.copy_from_slice(dense::product(&along, axes).values());
    }
    let mut left = dense::product(&coordinates, &model.basis);
    left.values_mut().iter_mut().zip(rows.values()).for_each(|(fitted, cell)| *fitted = cell - *fitted);
    left
}

/// Adds a subspace of the features' space as a cluster of its own, widening the basis to hold it.
fn add(model: &mut SegmentModel, subspace: Component) -> Result<()> {
    let old = model.basis.cast::<f64>();
    let own = subspace.basis.cast::<f64>();
    let inside = dense::product(&dense::row_products(&own, &old), &old);
    let outside = dense::svd(&Matrix::from_fn(own.rows(), own.cols(), |i, j| own[(i, j)] - inside[(i, j)]))?;
    let directions: Matrix =
        outside.right.select_rows(0..outside.values.partition_point(|&sine| sine > 1e-3)).cast();
    model.preparation.completion.widen(&directions);
    model.basis.append(&directions);
    for Part { component: Component { basis, .. }, .. } in &mut model.parts {
        *basis = Matrix::from_fn(basis.rows(), model.basis.rows(), |i, j| {
            basis.row(i).get(j).copied().unwrap_or(0.0)
        });
    }
    let component = Component { basis: dense::row_products(&subspace.basis, &model.basis), ..subspace };
    model.parts.push(Part { component, cluster: model.next_number, threshold: 1.0 });
    model.next_number += 1;
    Ok(())
}
