//! Each row's likeliest subspace: two thin matrix products a block.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::repeats::fingerprint;
use super::{Tree, WorstRows};
use crate::Result;
use crate::graph::{NONE, label_of};
use crate::math::vector::{argmax, dot, energy, sum_pairs};
use crate::math::{Matrix, Packed};
use crate::runtime::{Outlook, Stage};
use crate::segment::prepare::{Geometry, Preparation, Preparer, RowLength};
use crate::store::SpillReader;
use crate::subspace::{Component, ComponentFit, Scorer, ScorerBuffers};
use crate::table::{Block, Scan, Table};

/// A row fits nothing if its likeliest component holds under this share of it, and its squared
/// Mahalanobis length is over that many times the usual. The component is then just the noisiest, so
/// the row takes the nearest instead.
const MIN_SHARE_INSIDE: f32 = 0.5;
const MAX_DISTANCE_RATIO: f32 = 16.0;

/// A row of more leverage than this has made a direction of its own, so the fit says nothing of how it would fare
/// unseen.
const MAX_LEVERAGE: f32 = 0.9;

/// Bytes for each cell of the basis. It and the loadings that fill gaps are each in the survey, the classifier and a
/// file's bytes, and it is laid out for products.
const BASIS_CELL_BYTES: usize = 32;

/// Bytes for each feature: its units and its name, likewise.
const FEATURE_BYTES: usize = 160;

/// Bytes for each cell of a component: it, and two copies while it is laid out or stored.
const COMPONENT_CELL_BYTES: usize = 16;

/// Bytes for each component beside those: the histograms of its residuals, and its cluster's line in each result.
const COMPONENT_BYTES: usize = 8 << 10;

/// Bytes for each row of a block's result: its assignment, as it is and unseen, and its labels.
const RESULT_ROW_BYTES: usize = 144;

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
    pub tree: Tree,
    /// The [`leverages`](crate::sketch::Spectrum::leverages) of the basis, while it is being fitted.
    pub leverages: Vec<f32>,
}

/// Where one row fits.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Assignment {
    /// Its component, or `NONE`.
    pub component: u32,
    /// Its leaf of the tree.
    pub leaf: u32,
    /// Its distance to that subspace, or among positions to its centre, over its length.
    pub residual: f32,
    /// Its distance to the span of the basis, likewise.
    pub outside: f32,
    /// Those two for [`unseen`](Self::unseen).
    unseen_residual: f32,
    unseen_outside: f32,
    /// The odds of the next likeliest cluster, against its own.
    pub rival_odds: f32,
    /// Its count of missing cells.
    pub missing: u32,
    /// The same for its copies.
    pub fingerprint: u32,
}

impl Assignment {
    /// A fitted row, as it would fit had the model not seen it.
    pub fn unseen(&self) -> Self {
        Self { residual: self.unseen_residual, outside: self.unseen_outside, ..*self }
    }
}

/// The distance that a row would have from a fit that left it out, by the PRESS identity (Allen, 1974).
fn left_out(distance: f32, leverage: f32) -> f32 {
    if leverage < MAX_LEVERAGE { (distance / (1.0 - leverage)).min(1.0) } else { 1.0 }
}

fn state_bytes(table: &Table, rank: usize) -> usize {
    table.block_rows() * 2 * (size_of::<f32>() * rank + size_of::<ComponentFit>()) + Scorer::state_bytes(rank)
}

/// At first, every row of a block is among the worst so far.
fn result_bytes(table: &Table) -> usize {
    table.block_rows().min(table.rows()) * (RESULT_ROW_BYTES + WorstRows::row_bytes(table.features().len()))
}

/// A classifier laid out for blocks.
pub struct Labeller<'a> {
    classifier: &'a Classifier,
    preparer: Preparer<'a>,
    basis: Packed,
    scorer: Scorer,
    /// The leaves of each component's cluster.
    leaves: Vec<Vec<usize>>,
}

/// One worker's buffers.
#[derive(Default)]
pub struct LabellerState {
    coordinates: Matrix,
    scoring: ScorerBuffers,
}

impl Classifier {
    pub fn labeller(&self) -> Labeller<'_> {
        let leaves = self.tree.groups(self.tree.level);
        let clusters = self.clusters.iter().copied();
        Labeller {
            classifier: self,
            preparer: self.preparation.preparer(),
            basis: Packed::transposed(&self.basis),
            scorer: match self.preparation.geometry {
                Geometry::Positions => Scorer::of_centred(&self.components, clusters),
                Geometry::Directions => Scorer::of_clusters(self.components.iter(), clusters),
            },
            leaves: self.clusters.iter().map(|cluster| leaves[cluster].clone()).collect(),
        }
    }

    /// The memory that it takes while it labels rows or is stored.
    pub fn bytes(&self) -> usize {
        Self::basis_bytes(self.basis.rows(), self.basis.cols()) + Self::bytes_of(&self.components)
    }

    /// The share of that which a basis and the preparation take, with the survey's copies of them.
    pub fn basis_bytes(rank: usize, features: usize) -> usize {
        (BASIS_CELL_BYTES * rank + FEATURE_BYTES) * features
    }

    /// The share of `count` components, with that many `cells` in all.
    pub fn components_bytes(count: usize, cells: usize) -> usize {
        COMPONENT_BYTES * count + COMPONENT_CELL_BYTES * cells
    }

    /// The share that is counted and said of its components.
    pub fn census_bytes(&self) -> usize {
        Self::components_bytes(self.components.len(), 0)
    }

    pub fn bytes_of(components: &[Component]) -> usize {
        Self::components_bytes(
            components.len(),
            components.iter().map(|each| each.basis.values().len()).sum(),
        )
    }

    /// The most that labelling `table` holds with one worker, for a classifier of that `rank`.
    pub fn scan_bytes(table: &Table, rank: usize, outlook: Outlook) -> usize {
        table.scan_bytes(state_bytes(table, rank), result_bytes(table), outlook)
    }

    pub fn features(&self) -> usize {
        self.basis.cols() - self.preparation.geometry.constants()
    }

    /// Gives each cluster another number. Some may share one.
    pub fn renumber(&mut self, number: impl Fn(i32) -> i32) {
        let of_leaves = self.tree.paths.iter_mut().map(|path| &mut path[self.tree.level]);
        self.clusters.iter_mut().chain(of_leaves).for_each(|cluster| *cluster = number(*cluster));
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
        let LabellerState { coordinates, scoring } = state;
        let missing = self.prepare(block);
        self.basis.multiply(block.values, coordinates);
        let mut fits = self.scorer.score(coordinates.values(), given, scoring);
        let fits_nothing = |&row: &usize| {
            fits[row].inside < MIN_SHARE_INSIDE
                && fits[row].distance
                    > MAX_DISTANCE_RATIO * coordinates.cols() as f32 * energy(coordinates.row(row))
                && label_of(given, row as u32) == NONE
        };
        let strays = Vec::from_iter((0..fits.len()).filter(fits_nothing));
        let nearest = self.scorer.nearest(coordinates.select_rows(strays.iter().copied()).values(), scoring);
        strays.into_iter().zip(nearest).for_each(|(row, fit)| fits[row] = fit);
        let assignment = |(row, (fit, missing))| {
            self.assignment(block.values.row(row), coordinates.row(row), fit, missing)
        };
        fits.into_iter().zip(missing).enumerate().map(assignment).collect()
    }

    /// Of a prepared `row`, whose coordinates are `point`.
    fn assignment(&self, row: &[f32], point: &[f32], fit: ComponentFit, missing: u32) -> Assignment {
        let Classifier { preparation, components, tree, leverages, .. } = self.classifier;
        let component = &components[fit.component as usize];
        let dimension = component.dimension();
        let (held, weight, is_decided) = match preparation.geometry {
            // As few cells as the subspace has dimensions would fit it whatever they were.
            Geometry::Directions => {
                (fit.inside, fit.inside_distance, missing == 0 || row.len() - missing as usize > dimension)
            }
            Geometry::Positions => (fit.leading, 1.0, true),
        };
        let is_blank = fit.inside == 0.0 && energy(row) == 0.0;
        let leaves = &self.leaves[fit.component as usize];
        let closeness = |&leaf: &usize| dot(tree.centres.row(leaf), point).abs();
        let nearest = if tree.centres.rows() == 0 { 0 } else { argmax(leaves.iter().map(closeness)) };
        let [residual, outside, off_first_axis] =
            [held, energy(point), fit.leading].map(|held| (1.0 - held).max(0.0).sqrt());
        let leverage =
            sum_pairs(&point[..leverages.len()], leverages, |along, leverage| along * along * leverage);
        // Left out, a row takes with it the axes that it alone bears out, but not the first.
        let farthest =
            if preparation.geometry == Geometry::Directions && dimension > 1 { off_first_axis } else { 1.0 };
        Assignment {
            component: if is_decided && !is_blank { fit.component } else { NONE },
            leaf: leaves[nearest] as u32,
            residual,
            outside,
            unseen_residual: left_out(residual, weight / component.size).min(farthest),
            unseen_outside: left_out(outside, leverage),
            rival_odds: fit.rival_odds(point.len()),
            missing,
            fingerprint: fingerprint(point),
        }
    }

    /// The assignment of every row of `table`, in memory.
    pub fn assignments(&self, table: &Table, stage: &Stage) -> Result<Vec<Assignment>> {
        let mut assignments = Vec::with_capacity(table.rows());
        let keep = |rows: Vec<Assignment>| {
            assignments.extend(rows);
            Ok(())
        };
        self.scan(table, None, stage, |_, rows| rows, keep)?;
        Ok(assignments)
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
            state_bytes: state_bytes(table, self.basis.cols()),
            result_bytes: result_bytes(table),
        };
        table.scan(scan, LabellerState::default, assign, consume)
    }
}
