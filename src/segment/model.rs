//! The model that a segmentation gives, and the labels that it gives rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Float32Array, Int32Array, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};

use super::label::{Assignment, Classifier, ClusterShares, Drift, Tally, Thresholds, Tree};
use crate::output::summary::{RowShares, SegmentFindings};
use crate::table::{Features, Table};
use crate::{Result, Runtime};

/// Everything that labelling a row takes. Its size does not grow with the rows.
#[derive(Debug, Clone)]
pub struct SegmentModel {
    pub(super) features: Features,
    pub(crate) classifier: Classifier,
    pub(crate) thresholds: Thresholds,
    /// The number that the next new cluster takes. Numbers below it are in use or retired.
    pub(super) next_number: i32,
    /// Of unseen rows like those that it was fitted to.
    pub(crate) baseline: ClusterShares,
    /// The last few models before it that have a retired cluster, newest first. They label no rows.
    pub(super) earlier: Vec<Self>,
    /// The findings of its fit, as JSON.
    pub(super) findings: Option<String>,
}

/// What a model says of some rows.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Labels {
    /// Each row's cluster; `None` for a row of zeros, or with too little observed.
    pub cluster: Vec<Option<i32>>,
    /// Its distance to the cluster's subspace, over its length; among positions, to the cluster's nearest centre.
    pub residual: Vec<Option<f32>>,
    /// Whether it fits no cluster.
    pub outlier: Vec<bool>,
    /// Its count of missing cells.
    pub missing: Vec<i32>,
    /// From 0 to 1: low between clusters, and for a row in none.
    pub confidence: Vec<f32>,
    /// The groups at each level of each row that has a cluster, one row after another.
    paths: Vec<i32>,
    levels: usize,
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

    /// The count of groups at each level of its tree, coarsest first.
    pub fn levels(&self) -> Vec<usize> {
        self.classifier.tree.counts()
    }

    /// Which of those levels the clusters are.
    pub fn level(&self) -> usize {
        self.classifier.tree.level
    }

    /// What the summary of its fit said of the clusters. A model of 0.1 does not hold that.
    pub fn findings(&self) -> Option<SegmentFindings> {
        serde_json::from_str(self.findings.as_ref()?).ok()
    }

    /// The shares that unseen rows like the fitted ones have.
    pub fn baseline(&self) -> RowShares {
        self.baseline.clone().into()
    }

    /// Labels every row of `table`, which has this model's features, in memory. It warns of `drift`, as
    /// `apply` does.
    pub fn label(&self, table: &Table, runtime: &Runtime) -> Result<Labels> {
        self.features.require_in(table)?;
        let stage = runtime.stage("label", table.rows(), "rows");
        let mut labels = Labels::default();
        let mut tally = Tally::new(&self.classifier);
        let keep = |rows: &[Assignment], ()| {
            labels.extend(self, rows);
            Ok(())
        };
        tally.scan(&self.classifier, &self.thresholds, table, &stage, |_| (), keep)?;
        self.compare(&tally, runtime);
        Ok(labels)
    }

    /// The shares of the rows in `tally`, and how they differ from the baseline. It warns if they have drifted.
    pub(crate) fn compare(&self, tally: &Tally, runtime: &Runtime) -> (ClusterShares, Drift) {
        let shares = ClusterShares::new(&self.classifier, &tally.census, &tally.misfits);
        let drift = Drift::of(&self.baseline, &shares);
        if let Some(message) = &drift.message {
            runtime.warn("drift", message);
        }
        (shares, drift)
    }

    /// The model of these of its `clusters`, which rise, if there are any.
    pub(super) fn only(&self, clusters: &[i32]) -> Option<Self> {
        let is_chosen = |cluster: &i32| clusters.binary_search(cluster).is_ok();
        let own = &self.classifier;
        let places: Vec<usize> =
            (0..own.clusters.len()).filter(|&place| is_chosen(&own.clusters[place])).collect();
        let mut baseline = self.baseline.clone();
        baseline.clusters.retain(|(cluster, _)| is_chosen(cluster));
        (!places.is_empty()).then(|| Self {
            features: self.features.clone(),
            classifier: Classifier {
                preparation: own.preparation.clone(),
                basis: own.basis.clone(),
                components: places.iter().map(|&place| own.components[place].clone()).collect(),
                clusters: places.iter().map(|&place| own.clusters[place]).collect(),
                tree: Tree::flat(clusters),
                leverages: Vec::new(),
            },
            thresholds: self.thresholds.select(&places),
            next_number: self.next_number,
            baseline,
            earlier: Vec::new(),
            findings: None,
        })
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
        self.outlier.extend(rows.iter().map(|row| model.thresholds.is_outlier(row)));
        self.missing.extend(rows.iter().map(|row| row.missing as i32));
        self.confidence.extend(rows.iter().map(|row| model.thresholds.confidence(row)));
        let tree = &model.classifier.tree;
        self.levels = tree.levels();
        self.paths.extend(
            rows.iter().filter(|row| cluster(row).is_some()).flat_map(|row| &tree.paths[row.leaf as usize]),
        );
    }

    /// Each row's group at each level of the tree, coarsest first; `None` for a row without a cluster.
    pub fn paths(&self) -> impl Iterator<Item = Option<&[i32]>> {
        let mut paths = self.paths.chunks_exact(self.levels.max(1));
        self.cluster.iter().map(move |cluster| cluster.and_then(|_| paths.next()))
    }

    fn group_field() -> FieldRef {
        Arc::new(Field::new_list_field(DataType::Int32, true))
    }

    /// The names and types of its columns.
    pub(crate) fn fields() -> Vec<Field> {
        vec![
            Field::new("cluster", DataType::Int32, true),
            Field::new("residual", DataType::Float32, true),
            Field::new("outlier", DataType::Boolean, false),
            Field::new("missing", DataType::Int32, false),
            Field::new("cluster_path", DataType::List(Self::group_field()), true),
            Field::new("cluster_confidence", DataType::Float32, false),
        ]
    }

    /// The same as Arrow columns.
    pub fn into_batch(self) -> RecordBatch {
        let offsets = OffsetBuffer::from_lengths(self.paths().map(|path| path.map_or(0, <[i32]>::len)));
        let cluster = Int32Array::from(self.cluster);
        let groups = Arc::new(Int32Array::from(self.paths));
        let paths = ListArray::new(Self::group_field(), offsets, groups, cluster.nulls().cloned());
        let columns: Vec<ArrayRef> = vec![
            Arc::new(cluster),
            Arc::new(Float32Array::from(self.residual)),
            Arc::new(BooleanArray::from(self.outlier)),
            Arc::new(Int32Array::from(self.missing)),
            Arc::new(paths),
            Arc::new(Float32Array::from(self.confidence)),
        ];
        RecordBatch::try_new(Arc::new(Schema::new(Self::fields())), columns)
            .expect("the columns have one length")
    }
}
