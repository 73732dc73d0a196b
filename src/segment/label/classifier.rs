//! Each row's likeliest subspace: two thin matrix products a block.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::graph::NONE;
use crate::math::vector::energy;
use crate::math::{Matrix, Packed};
use crate::runtime::Stage;
use crate::segment::prepare::{Preparation, Preparer, RowLength};
use crate::store::SpillReader;
use crate::subspace::{Component, ComponentFit, Scorer, ScorerBuffers};
use crate::table::{Block, Scan, Table};

/// A row fits nothing if its likeliest component holds under this share of it, and its squared
/// Mahalanobis length is over that many times the usual. The component is then just the noisiest, so
/// the row takes the nearest instead.
const MIN_SHARE_INSIDE: f32 = 0.5;
const MAX_DISTANCE_RATIO: f32 = 16.0;

/// All that it takes to give a row its cluster.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Classifier {
    pub preparation: Preparation,
    /// Orthonormal rows that span every component.
    pub basis: Matrix,
    /// In the coordinates of the basis.
    pub components: Vec<Component>,
    /// The cluster of each component.
    pub clusters: Vec<i32>,
}

/// Where one row fits.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Assignment {
    /// Its component, or `NONE`.
    pub component: u32,
    /// Its distance to that subspace, over its length.
    pub residual: f32,
    /// Its count of missing cells.
    pub missing: u32,
}

impl Assignment {
    /// Whether it is past its component's threshold. A row without a component is not.
    pub fn is_outlier(&self, thresholds: &[f32]) -> bool {
        thresholds.get(self.component as usize).is_some_and(|&threshold| self.residual > threshold)
    }
}

/// A classifier laid out for blocks.
pub struct Labeller<'a> {
    classifier: &'a Classifier,
    preparer: Preparer<'a>,
    basis: Packed,
    scorer: Scorer,
}

/// One worker's buffers.
#[derive(Default)]
pub struct LabellerState {
    coordinates: Matrix,
    scoring: ScorerBuffers,
    fits: Vec<ComponentFit>,
}

impl Classifier {
    pub fn labeller(&self) -> Labeller<'_> {
        Labeller {
            classifier: self,
            preparer: self.preparation.preparer(),
            basis: Packed::transposed(&self.basis),
            scorer: Scorer::new(self.components.iter()),
        }
    }

    /// The cluster of an assigned row.
    pub fn cluster_of(&self, row: &Assignment) -> Option<i32> {
        self.clusters.get(row.component as usize).copied()
    }

    /// The places of a cluster's components.
    pub fn components_of(&self, cluster: i32) -> impl Iterator<Item = usize> + Clone {
        (0..self.clusters.len()).filter(move |&place| self.clusters[place] == cluster)
    }
}

impl Labeller<'_> {
    /// Prepares the rows of `block` in place, and returns each one's count of missing cells.
    fn prepare(&self, block: &mut Block) -> Vec<u32> {
        self.preparer.prepare(block, RowLength::Unit)
    }

    /// The rows of `block` in the coordinates of the basis.
    pub fn coordinates(&self, block: &mut Block) -> Matrix {
        self.prepare(block);
        self.basis.product(block.values)
    }

    /// Assigns the rows of `block`, which are left prepared. A row that `given` has a cluster for stays in it.
    pub fn assign(&self, block: &mut Block, given: &[u32], state: &mut LabellerState) -> Vec<Assignment> {
        let Classifier { components, clusters, .. } = self.classifier;
        let LabellerState { coordinates, scoring, fits } = state;
        let missing = self.prepare(block);
        self.basis.multiply(block.values, coordinates);
        let given = |row: usize| given.get(row).copied().filter(|&cluster| cluster != NONE);
        let allowed =
            |row, component: usize| given(row).is_none_or(|cluster| cluster as i32 == clusters[component]);
        fits.clear();
        self.scorer.score(coordinates.values(), allowed, scoring, fits);
        for (row, fit) in fits.iter_mut().enumerate() {
            if given(row).is_none()
                && fit.inside < MIN_SHARE_INSIDE
                && fit.distance > MAX_DISTANCE_RATIO * self.basis.cols() as f32 * energy(coordinates.row(row))
            {
                (fit.component, fit.inside) = self.scorer.nearest(coordinates.row(row), scoring);
            }
        }
        let assignment = |(row, (fit, missing)): (&[f32], (&ComponentFit, u32))| {
            // As few cells as the subspace has dimensions would fit it whatever they were.
            let decided =
                missing == 0 || row.len() - missing as usize > components[fit.component as usize].dimension();
            let blank = fit.inside == 0.0 && energy(row) == 0.0;
            let component = if decided && !blank { fit.component } else { NONE };
            Assignment { component, residual: (1.0 - fit.inside).max(0.0).sqrt(), missing }
        };
        block.values.iter_rows().zip(fits.iter().zip(missing)).map(assignment).collect()
    }

    /// Assigns every row of `table`. `given` holds each row's cluster, if the graph decided them. `work`
    /// sees each prepared block in parallel, and `consume` gets its results in order.
    pub fn scan<R: Send>(
        &self,
        table: &Table,
        given: Option<&SpillReader>,
        stage: &Stage,
        work: impl Fn(&Block, Vec<Assignment>) -> R + Sync,
        consume: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        let assign = |state: &mut LabellerState, mut block: Block| {
            let mut clusters = Vec::new();
            if let Some(given) = given {
                clusters.resize(block.values.rows(), 0u32);
                given.read(4 * block.first_row as u64, &mut clusters)?;
            }
            let assignments = self.assign(&mut block, &clusters, state);
            Ok(work(&block, assignments))
        };
        let scan = Scan {
            stage,
            view: self.classifier.preparation.view(),
            state_bytes: table.block_rows() * (4 * self.basis.cols() + 24),
            result_bytes: table.block_rows() * 48,
        };
        table.scan(scan, LabellerState::default, assign, consume)
    }
}
