//! The figures of a segmentation: from its census, and from a [`sample`] of its rows.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{map, sample};
use crate::math::vector::normalize;
use crate::math::{Matrix, Packed};
use crate::output::summary::{Cluster, SegmentFindings};
use crate::segment::Segmentation;
use crate::segment::label::{Assignment, Classifier, Histogram};
use crate::subspace::Scorer;
use crate::table::Table;
use crate::{Result, Runtime};

/// Leading coordinates by which rows that fit the same subspaces are arranged within an island.
const LEADING_COORDINATES: usize = 24;

/// The weight of their squared cosine, beside that of fitting the same subspaces.
const ANGLE_WEIGHT: f32 = 0.3;

/// Bounds on a row's distance to a cluster, which keep every ratio of two finite.
const MIN_DISTANCE: f32 = 1e-6;
const MAX_DISTANCE: f32 = 1e6;

/// The most bars in the histogram of residuals.
const MAX_BARS: usize = 64;

pub struct SegmentFigures {
    pub rank: usize,
    /// Largest first.
    pub singular_values: Vec<f64>,
    /// How clear the count of clusters is, from 0 to 1, if it was estimated.
    pub clarity: Option<f64>,
    pub outliers: usize,
    pub unassigned: usize,
    /// Largest first.
    pub clusters: Vec<Cluster>,
    /// The numbers of the clusters that `dots` were drawn from, rising.
    pub pictured: Vec<i32>,
    /// Between the pictured clusters, from 0 to 1.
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
    pub cluster: i32,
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
        found: &Segmentation,
        findings: &SegmentFindings,
        table: &Table,
        runtime: &Runtime,
    ) -> Result<Self> {
        let classifier = &found.model.classifier;
        let mut clusters = findings.cluster_details.clone();
        clusters.sort_by_key(|cluster| Reverse(cluster.size));

        let stage = runtime.uncounted_stage("report");
        let _memory = runtime.reserve(sample::bytes(classifier), "the report")?;
        let (rows, coordinates) = sample::read(found, &clusters, table, &stage)?;
        let cluster = |row: &Assignment| classifier.clusters[row.component as usize];
        let pictured = Vec::from_iter(BTreeSet::from_iter(rows.iter().map(cluster)));
        let groups: Vec<usize> =
            rows.iter().map(|row| pictured.partition_point(|&other| other < cluster(row))).collect();
        let outliers: Vec<bool> = rows.iter().map(|row| row.is_outlier(&found.model.thresholds)).collect();
        let distances = distances(classifier, &pictured, &rows, &coordinates, runtime)?;
        let places = map::arrange(&neighbors(&coordinates, &distances), &groups);
        let dot = |i: usize| Dot { place: places[i], cluster: pictured[groups[i]], outlier: outliers[i] };

        let mut thresholds = found.model.thresholds.clone();
        thresholds.sort_by(f32::total_cmp);
        let thresholds = [0, thresholds.len() / 2, thresholds.len() - 1].map(|i| thresholds[i]);
        Ok(Self {
            rank: findings.rank,
            singular_values: findings.fit.iter().flat_map(|fit| fit.singular_values.clone()).collect(),
            clarity: found.structure.clarity().filter(|_| found.count_estimated),
            outliers: findings.outliers,
            unassigned: findings.unassigned,
            affinity: affinity(&distances, &groups, &outliers),
            dots: (0..rows.len()).map(dot).collect(),
            residuals: bins(found, thresholds),
            clusters,
            pictured,
            thresholds,
        })
    }
}

/// From each sampled row to each pictured cluster. Only the components that have a sampled row count.
fn distances(
    classifier: &Classifier,
    pictured: &[i32],
    rows: &[Assignment],
    coordinates: &Matrix,
    runtime: &Runtime,
) -> Result<Matrix> {
    let sampled: BTreeSet<usize> = rows.iter().map(|row| row.component as usize).collect();
    let mut distances = Matrix::zeros(rows.len(), pictured.len());
    for (group, &cluster) in pictured.iter().enumerate() {
        runtime.check()?;
        let places = classifier.components_of(cluster).filter(|place| sampled.contains(place));
        let scorer = Scorer::new(places.map(|place| &classifier.components[place]));
        let fits = scorer.score(coordinates.values(), &[], &mut Default::default());
        for (distances, fit) in distances.iter_rows_mut().zip(fits) {
            distances[group] = fit.cost.sqrt().clamp(MIN_DISTANCE, MAX_DISTANCE);
        }
    }
    Ok(distances)
}

/// Rows are near when they fit the same subspaces, and then when they lie along one line. Their
/// labels play no part.
fn neighbors(coordinates: &Matrix, distances: &Matrix) -> Vec<Vec<usize>> {
    /// Rows compared with all the others at once.
    const STRIP_ROWS: usize = 48;
    let count = coordinates.rows();
    if count == 0 {
        return Vec::new();
    }
    let mut sides =
        [distances.map(f32::recip), coordinates.left_cols(LEADING_COORDINATES.min(coordinates.cols()))];
    for row in sides.iter_mut().flat_map(Matrix::iter_rows_mut) {
        normalize(row);
    }
    let packed = sides.each_ref().map(Packed::transposed);
    let mut neighbors = Vec::new();
    for first in (0..count).step_by(STRIP_ROWS) {
        let [fits, cosines] = [0, 1]
            .map(|side| packed[side].product(&sides[side].select_rows(first..count.min(first + STRIP_ROWS))));
        for (row, (fits, cosines)) in (first..).zip(fits.iter_rows().zip(cosines.iter_rows())) {
            let closeness =
                fits.iter().zip(cosines).map(|(fit, cosine)| fit + ANGLE_WEIGHT * cosine * cosine);
            neighbors.push(map::nearest(closeness, row));
        }
    }
    neighbors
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
fn bins(found: &Segmentation, thresholds: [f32; 3]) -> Vec<Bin> {
    let all = found.census.residuals().0;
    let mut outliers = Histogram::default().0;
    for (&threshold, component) in found.model.thresholds.iter().zip(&found.census.components) {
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
