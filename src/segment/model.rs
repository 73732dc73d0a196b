//! The model that a segmentation gives, and the labels that it gives rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float32Array, Int32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};

use super::label::{Assignment, Classifier, ClusterShares};
use crate::table::{Features, Table};
use crate::{Result, Runtime};

/// Everything that labelling a row takes. Its size does not grow with the rows.
#[derive(Debug, Clone)]
pub struct SegmentModel {
    pub(super) features: Features,
    pub(crate) classifier: Classifier,
    /// For each component, the residual above which a row is an outlier.
    pub(crate) thresholds: Vec<f32>,
    /// The number that the next new cluster takes. Numbers below it are in use or retired.
    pub(super) next_number: i32,
    /// Of the table that it was fitted to.
    pub(crate) baseline: ClusterShares,
}

/// What a model says of some rows.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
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

impl SegmentModel {
    /// The features that it was fitted to.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The clusters' numbers, in rising order.
    pub fn clusters(&self) -> Vec<i32> {
        Vec::from_iter(BTreeSet::from_iter(self.classifier.clusters.iter().copied()))
    }

    /// Labels every row of `table`, which has this model's features, in memory.
    pub fn label(&self, table: &Table, runtime: &Runtime) -> Result<Labels> {
        self.features.require_in(table)?;
        let stage = runtime.stage("label", table.rows(), "rows");
        let mut labels = Labels::default();
        let keep = |rows: Vec<Assignment>| {
            labels.extend(self, &rows);
            Ok(())
        };
        self.classifier.labeller().scan(table, None, &stage, |_, rows| rows, keep)?;
        Ok(labels)
    }
}

impl Labels {
    pub(crate) fn new(model: &SegmentModel, rows: &[Assignment]) -> Self {
        let mut labels = Self::default();
        labels.extend(model, rows);
        labels
    }

    pub(super) fn extend(&mut self, model: &SegmentModel, rows: &[Assignment]) {
        let cluster = |row: &Assignment| model.classifier.cluster_of(row);
        self.cluster.extend(rows.iter().map(cluster));
        self.residual.extend(rows.iter().map(|row| cluster(row).map(|_| row.residual)));
        self.outlier.extend(rows.iter().map(|row| row.is_outlier(&model.thresholds)));
        self.missing.extend(rows.iter().map(|row| row.missing as i32));
    }

    /// The names and types of its columns.
    pub(crate) fn fields() -> Vec<Field> {
        vec![
            Field::new("cluster", DataType::Int32, true),
            Field::new("residual", DataType::Float32, true),
            Field::new("outlier", DataType::Boolean, false),
            Field::new("missing", DataType::Int32, false),
        ]
    }

    /// The same as Arrow columns.
    pub fn into_batch(self) -> RecordBatch {
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int32Array::from(self.cluster)),
            Arc::new(Float32Array::from(self.residual)),
            Arc::new(BooleanArray::from(self.outlier)),
            Arc::new(Int32Array::from(self.missing)),
        ];
        RecordBatch::try_new(Arc::new(Schema::new(Self::fields())), columns)
            .expect("the columns have one length")
    }
}
