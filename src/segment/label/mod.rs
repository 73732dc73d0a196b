//! Labelling rows with a model: two thin matrix products a block.

pub(crate) mod census;
pub(crate) mod drift;

use bytemuck::{Pod, Zeroable};

use super::SegmentModel;
use super::prepare::Preparer;
use crate::graph::NONE;
use crate::math::vector::energy;
use crate::math::{Matrix, Packed};
use crate::runtime::Stage;
use crate::subspace::{Fit, Scorer, ScorerBuffers};
use crate::table::Scan;
use crate::table::{Block, Table};
use crate::{Result, Runtime};

/// A row fits nothing if its likeliest part holds under `LITTLE` of it, and its squared Mahalanobis length
/// is `FAR` times the usual. That part is then just the noisiest, so the row takes the nearest.
const LITTLE: f32 = 0.5;
const FAR: f32 = 16.0;

/// What is found for one row, before clusters have their numbers and thresholds.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Mark {
    /// Its part of the model, or `NONE`.
    pub part: u32,
    pub residual: f32,
    pub missing: u32,
}

/// The columns of `labels.parquet` for some rows.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Labels {
    /// Each row's cluster; `None` for a row of zeros, or with too little observed.
    pub cluster: Vec<Option<i32>>,
    /// Its distance to the cluster's subspace, over its length.
    pub residual: Vec<Option<f32>>,
    /// Whether it fits no cluster.
    pub outlier: Vec<bool>,
    /// Its count of missing cells.
    pub missing: Vec<i32>,
}

/// A model laid out for labelling.
pub struct Labeller<'a> {
    model: &'a SegmentModel,
    preparer: Preparer<'a>,
    basis: Packed,
    scorer: Scorer,
}

/// One worker's buffers.
#[derive(Default)]
pub struct Buffers {
    coordinates: Matrix,
    scoring: ScorerBuffers,
    fits: Vec<Fit>,
}

impl<'a> Labeller<'a> {
    pub fn new(model: &'a SegmentModel) -> Self {
        let scorer = Scorer::new(model.parts.iter().map(|part| &part.component));
        Self {
            model,
            preparer: model.preparation.preparer(),
            basis: Packed::transposed(&model.basis),
            scorer,
        }
    }

    /// Marks each of `rows`, which are left prepared. A row that `given` has a cluster for stays in it.
    pub fn mark(&self, rows: &mut Matrix, complete: bool, given: &[u32], buffers: &mut Buffers) -> Vec<Mark> {
        let parts = &self.model.parts;
        let features = rows.cols();
        let missing = self.preparer.prepare(rows, complete, true);
        self.basis.multiply(rows, &mut buffers.coordinates);
        let allowed = |row: usize, part: usize| {
            given.get(row).is_none_or(|&cluster| cluster == NONE || cluster as i32 == parts[part].cluster)
        };
        buffers.fits.clear();
        self.scorer.score(buffers.coordinates.values(), allowed, &mut buffers.scoring, &mut buffers.fits);
        for (row, fit) in buffers.fits.iter_mut().enumerate() {
            let free = given.get(row).is_none_or(|&cluster| cluster == NONE);
            if free
                && fit.inside < LITTLE
                && fit.distance > FAR * self.basis.cols() as f32 * energy(buffers.coordinates.row(row))
            {
                (fit.component, fit.inside) =
                    self.scorer.nearest(buffers.coordinates.row(row), &mut buffers.scoring);
            }
        }
        let mark = |(row, (fit, missing)): (&[f32], (&Fit, u32))| {
            // As few cells as the subspace has dimensions would fit it whatever they were.
            let decided = missing == 0
                || features - missing as usize > parts[fit.component as usize].component.dimension();
            let blank = fit.inside == 0.0 && energy(row) == 0.0;
            let part = if decided && !blank { fit.component } else { NONE };
            Mark { part, residual: (1.0 - fit.inside).max(0.0).sqrt(), missing }
        };
        rows.iter_rows().zip(buffers.fits.iter().zip(missing)).map(mark).collect()
    }

    /// Marks every row of `table`. `given` gives a block's clusters, if the graph decided them, and
    /// `work` sees each block with its marks, in parallel.
    pub fn scan<R: Send>(
        &self,
        table: &Table,
        stage: &Stage,
        result_bytes: usize,
        given: impl Fn(&Block) -> Result<Vec<u32>> + Sync,
        work: impl Fn(&Block, Vec<Mark>) -> R + Sync,
        consume: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        let mark = |buffers: &mut Buffers, block: Block| {
            let given = given(&block)?;
            let marks = self.mark(block.values, block.complete, &given, buffers);
            Ok(work(&block, marks))
        };
        let rows = table.block_rows();
        let view = self.model.preparation.view();
        table.scan(
            Scan {
                stage,
                view,
                state_bytes: rows * (4 * self.basis.cols() + 24),
                result_bytes: rows * 48 + result_bytes,
            },
            Buffers::default,
            mark,
            consume,
        )
    }
}

impl SegmentModel {
    /// Labels every row of `table`, which has this model's features, in memory.
    pub fn label(&self, table: &Table, runtime: &Runtime) -> Result<Labels> {
        let stage = runtime.stage("label", table.rows(), "rows");
        let mut labels = Labels::default();
        Labeller::new(self).scan(
            table,
            &stage,
            0,
            |_| Ok(Vec::new()),
            |_, marks| marks,
            |marks| {
                labels.extend(self, &marks);
                Ok(())
            },
        )?;
        Ok(labels)
    }
}

impl Labels {
    pub(crate) fn extend(&mut self, model: &SegmentModel, marks: &[Mark]) {
        let part = |mark: &Mark| model.parts.get(mark.part as usize);
        self.cluster.extend(marks.iter().map(|mark| part(mark).map(|part| part.cluster)));
        self.residual.extend(marks.iter().map(|mark| part(mark).map(|_| mark.residual)));
        self.outlier
            .extend(marks.iter().map(|mark| part(mark).is_some_and(|part| mark.residual > part.threshold)));
        self.missing.extend(marks.iter().map(|mark| mark.missing as i32));
    }
}
