//! The figures of a segmentation: from its census, and from a [`sample`] of its rows.

use std::collections::BTreeSet;

use super::{map, sample};
use crate::math::Matrix;
use crate::runtime::Outlook;
use crate::segment::SegmentModel;
use crate::segment::groups::Groups;
use crate::segment::label::{Assignment, Census, Classifier, Histogram};
use crate::segment::labelled::Labelled;
use crate::subspace::Scorer;
use crate::table::Table;
use crate::{Result, Runtime};

/// Bounds on a row's distance to a cluster, which keep every ratio of two finite.
const MIN_DISTANCE: f32 = 1e-6;
const MAX_DISTANCE: f32 = 1e6;

/// The most bars in the histogram of residuals.
const MAX_BARS: usize = 64;

pub struct SegmentFigures {
    pub groups: Groups,
    /// Whether the features have names that tell a person something.
    pub has_named_features: bool,
    /// The level of the tree that is pictured, if it is coarser than the clusters'; and its count of groups.
    pub coarser_level: Option<usize>,
    pub level_groups: usize,
    /// The numbers of the groups that `dots` were drawn from, rising.
    pub pictured: Vec<i32>,
    /// Between the pictured groups, from 0 to 1.
    pub affinity: Matrix,
    pub dots: Vec<Dot>,
    /// Rising, with no gaps.
    pub residuals: Vec<Bin>,
    /// The least, the middle and the largest of the outlier thresholds.
    pub thresholds: [f32; 3],
}

/// A sampled row on the map, in any units.
pub struct Dot {
    pub place: [f32; 2],
    pub group: i32,
    pub outlier: bool,
}

/// The rows whose residuals lie between two values.
pub struct Bin {
    pub edges: [f32; 2],
    pub rows: u64,
    pub outliers: u64,
}

impl SegmentFigures {
    pub fn new(
        model: &SegmentModel,
        labelled: &Labelled,
        groups: Groups,
        table: &Table,
        runtime: &Runtime,
    ) -> Result<Self> {
        let classifier = &model.classifier;
        let stage = runtime.uncounted_stage("report");
        let _memory =
            runtime.reserve(sample::bytes(classifier.basis.rows(), table.features().len()), "the report")?;
        let (level, of_components) = sample::pictured_groups(classifier);
        let (rows, coordinates) = sample::read(classifier, &of_components, labelled, table, &stage)?;
        let group = |row: &Assignment| of_components[row.component as usize];
        let pictured = Vec::from_iter(BTreeSet::from_iter(rows.iter().map(group)));
        let members: Vec<usize> =
            rows.iter().map(|row| pictured.partition_point(|&other| other < group(row))).collect();
        let outliers: Vec<bool> = rows.iter().map(|row| model.thresholds.is_outlier(row)).collect();
        let distances = distances(classifier, &of_components, &pictured, &rows, &coordinates, runtime)?;
        let places = map::arrange(&coordinates, classifier.preparation.geometry);
        let dot = |i: usize| Dot { place: places[i], group: pictured[members[i]], outlier: outliers[i] };

        let mut thresholds = model.thresholds.outlier.clone();
        thresholds.sort_by(f32::total_cmp);
        let thresholds = [0, thresholds.len() / 2, thresholds.len() - 1].map(|i| thresholds[i]);
        Ok(Self {
            groups,
            coarser_level: (level < model.level()).then_some(level),
            level_groups: model.levels()[level],
            has_named_features: !model.features().is_vector(),
            affinity: affinity(&distances, &members, &outliers),
            dots: (0..rows.len()).map(dot).collect(),
            residuals: bins(&labelled.tally.census, &model.thresholds.outlier, thresholds),
            pictured,
            thresholds,
        })
    }

    /// The most that gathering them from `table` holds, for a model of that `rank`.
    pub fn bytes(table: &Table, rank: usize, outlook: Outlook) -> usize {
        sample::bytes(rank, table.features().len()) + table.read_bytes(outlook)
    }

    /// The pictured cluster that `cluster` has most affinity with.
    pub fn nearest(&self, cluster: i32) -> Option<(i32, f32)> {
        let place = self.pictured.binary_search(&cluster).ok().filter(|_| self.coarser_level.is_none())?;
        let affinities = self.affinity.row(place);
        let others = self.pictured.iter().copied().zip(affinities.iter().copied());
        others.filter(|other| other.0 != cluster).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// From each sampled row to each pictured group. Only the components that have a sampled row count.
fn distances(
    classifier: &Classifier,
    of_components: &[i32],
    pictured: &[i32],
    rows: &[Assignment],
    coordinates: &Matrix,
    runtime: &Runtime,
) -> Result<Matrix> {
    let sampled: BTreeSet<usize> = rows.iter().map(|row| row.component as usize).collect();
    let mut distances = Matrix::zeros(rows.len(), pictured.len());
    for (group, &number) in pictured.iter().enumerate() {
        runtime.check()?;
        let places = sampled.iter().copied().filter(|&place| of_components[place] == number);
        let scorer = Scorer::new(places.map(|place| &classifier.components[place]));
        let fits = scorer.score(coordinates.values(), &[], &mut Default::default());
        for (distances, fit) in distances.iter_rows_mut().zip(fits) {
            distances[group] = fit.cost.sqrt().clamp(MIN_DISTANCE, MAX_DISTANCE);
        }
    }
    Ok(distances)
}

/// For two clusters, the mean over the rows of both of the distance to the row's own over that to
/// the other, up to one. Outliers fit neither, and are left out.
fn affinity(distances: &Matrix, groups: &[usize], outliers: &[bool]) -> Matrix {
    let count = distances.cols();
    let mut sums = Matrix::<f32>::zeros(count, count);
    let mut sizes = vec![0.0f32; count];
    for (row, &group) in groups.iter().enumerate().filter(|&(row, _)| !outliers[row]) {
        sizes[group] += 1.0;
        for (sum, other) in sums.row_mut(group).iter_mut().zip(distances.row(row)) {
            *sum += (distances[(row, group)] / other).min(1.0);
        }
    }
    Matrix::from_fn(count, count, |i, j| (sums[(i, j)] + sums[(j, i)]) / (sizes[i] + sizes[j]).max(1.0))
}

/// The census's bins, joined into bars that span the residuals and the thresholds.
fn bins(census: &Census, of_components: &[f32], thresholds: [f32; 3]) -> Vec<Bin> {
    let all = census.residuals().0;
    let mut outliers = Histogram::default().0;
    for (&threshold, component) in of_components.iter().zip(&census.components) {
        let beyond = usize::from(Histogram::bin(threshold)) + 1;
        outliers.iter_mut().zip(&component.0).skip(beyond).for_each(|(sum, rows)| *sum += rows);
    }
    let filled = (0..all.len()).filter(|&bin| all[bin] > 0);
    let spanned = filled.chain(thresholds.map(|threshold| usize::from(Histogram::bin(threshold))));
    let (first, last) = spanned.fold((all.len(), 0), |(first, last), bin| (first.min(bin), last.max(bin)));
    let width = (last + 1 - first).div_ceil(MAX_BARS);
    let bar = |start: usize| {
        let [rows, outliers] = [&all, &outliers].map(|counts| counts.iter().skip(start).take(width).sum());
        Bin {
            edges: [start, start + width].map(|place| Histogram::residual_at(place as f32)),
            rows,
            outliers,
        }
    };
    (first.saturating_sub(width)..=last + 2 * width).step_by(width).map(bar).collect()
}
