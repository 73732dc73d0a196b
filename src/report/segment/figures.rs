//! What the report shows of a segmentation.
//!
//! A [`Sample`] of rows is kept while they are labelled, and is part of that stage's checkpoint. It
//! holds at most 2 MiB of coordinates, and nothing is read for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::map;
use super::page::{Bin, Cluster, Figures, Point};
use crate::commands::findings::segment::Findings;
use crate::math::vector::normalize;
use crate::math::{Matrix, Packed, dense, hash};
use crate::segment::label::Mark;
use crate::segment::label::census::{Census, Histogram};
use crate::segment::{SegmentModel, Segmentation};
use crate::subspace::Scorer;
use crate::table::Block;
use crate::{Result, Runtime};

/// The most rows in the sample, and the most coordinates of them in all.
const ROWS: usize = 1000;
const CELLS: usize = 1 << 19;

/// The most clusters that are pictured. More cannot be told apart.
const PICTURED: usize = 40;

/// Leading coordinates by which rows that fit the same subspaces are arranged within an island.
const LEADING: usize = 24;

/// The weight of their squared cosine, beside that of fitting the same subspaces.
const ANGLE_WEIGHT: f32 = 0.3;

/// Bounds on a row's distance to a cluster, which keep every ratio of two finite.
const DISTANCES: (f32, f32) = (1e-6, 1e6);

/// Bars in the histogram of residuals, at most.
const BARS: usize = 64;

/// Rows of the largest clusters. A cluster's share goes by the root of its size, so a small one shows.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    capacity: usize,
    rows: Vec<Drawn>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Drawn {
    /// The rows of least lot are kept.
    lot: f32,
    row: usize,
    part: usize,
    residual: f32,
    /// In the model's basis.
    coordinates: Vec<f32>,
}

impl Sample {
    pub fn new(model: &SegmentModel) -> Self {
        Self { capacity: ROWS.min(CELLS / model.basis.rows().max(1)), rows: Vec::new() }
    }

    /// The most bytes that it holds.
    pub fn bytes(&self, model: &SegmentModel) -> usize {
        2 * self.capacity * (4 * model.basis.rows() + size_of::<Drawn>())
    }

    /// A function that picks among a block's prepared rows for [`add`](Self::add), on any thread.
    pub fn picker<'a>(
        &self,
        model: &'a SegmentModel,
    ) -> impl Fn(&Block, &[Mark]) -> Vec<Drawn> + Sync + use<'a> {
        /// Rows are picked for this many times the capacity, since the clusters' sizes are estimates.
        const SPARE: f32 = 1.5;
        let mut sizes = BTreeMap::<i32, f32>::new();
        model.parts.iter().for_each(|part| *sizes.entry(part.cluster).or_default() += part.component.size);
        let mut largest: Vec<(i32, f32)> = sizes.into_iter().collect();
        largest.sort_by(|a, b| b.1.total_cmp(&a.1));
        let roots: BTreeMap<i32, f32> =
            largest.into_iter().take(PICTURED).map(|(cluster, size)| (cluster, size.sqrt())).collect();
        let capacity = self.capacity;
        let scale = SPARE * self.capacity as f32 / roots.values().sum::<f32>();
        let chance = |cluster| roots.get(&cluster).map_or(0.0, |root| scale / root);
        let chances: Vec<f32> = model.parts.iter().map(|part| chance(part.cluster)).collect();

        move |block, marks| {
            let draw = |(row, mark): (usize, &Mark)| {
                let part = mark.part as usize;
                let uniform = (hash(1, row as u64) >> 32) as f32 / u32::MAX as f32;
                let chance = chances.get(part).filter(|&&chance| uniform < chance)?;
                Some(Drawn {
                    lot: uniform / chance,
                    row,
                    part,
                    residual: mark.residual,
                    coordinates: Vec::new(),
                })
            };
            let mut drawn: Vec<Drawn> = (block.first_row..).zip(marks).filter_map(draw).collect();
            keep_least(&mut drawn, capacity);
            // A few at a time, so that the copy is small however wide the rows are.
            for some in drawn.chunks_mut(16) {
                let rows = block.values.select_rows(some.iter().map(|drawn| drawn.row - block.first_row));
                for (drawn, row) in some.iter_mut().zip(dense::row_products(&rows, &model.basis).iter_rows())
                {
                    drawn.coordinates = row.to_vec();
                }
            }
            drawn
        }
    }

    /// Adds the next block's.
    pub fn add(&mut self, more: Vec<Drawn>) {
        self.rows.extend(more);
        keep_least(&mut self.rows, self.capacity);
    }
}

fn keep_least(rows: &mut Vec<Drawn>, capacity: usize) {
    if rows.len() > capacity {
        rows.select_nth_unstable_by(capacity, |a, b| a.lot.total_cmp(&b.lot));
        rows.truncate(capacity);
    }
}

pub fn gather(found: &Segmentation, findings: &Findings, runtime: &Runtime) -> Result<Figures> {
    let model = &found.model;
    let sample = &found.labelled.sample;
    let _memory = runtime.reserve(sample.bytes(model) + ROWS * 2048, "the report")?;
    let mut rows: Vec<&Drawn> = sample.rows.iter().collect();
    rows.sort_by_key(|drawn| hash(2, drawn.row as u64));
    let cluster = |drawn: &&Drawn| model.parts[drawn.part].cluster;
    let mut pictured: Vec<i32> = rows.iter().map(cluster).collect();
    pictured.sort_unstable();
    pictured.dedup();
    let groups: Vec<usize> =
        rows.iter().map(|drawn| pictured.partition_point(|&other| other < cluster(drawn))).collect();
    let outliers: Vec<bool> =
        rows.iter().map(|drawn| drawn.residual > model.parts[drawn.part].threshold).collect();

    let coordinates = Matrix::from_fn(rows.len(), model.basis.rows(), |i, j| rows[i].coordinates[j]);
    let mut distances = Matrix::zeros(rows.len(), pictured.len());
    let drawn_parts: BTreeSet<usize> = rows.iter().map(|drawn| drawn.part).collect();
    for (group, &cluster) in pictured.iter().enumerate() {
        runtime.check()?;
        let parts = drawn_parts.iter().map(|&part| &model.parts[part]).filter(|part| part.cluster == cluster);
        let scorer = Scorer::new(parts.map(|part| &part.component));
        let mut fits = Vec::new();
        scorer.score(coordinates.values(), |_, _| true, &mut Default::default(), &mut fits);
        for (distances, fit) in distances.iter_rows_mut().zip(fits) {
            distances[group] = fit.cost.sqrt().clamp(DISTANCES.0, DISTANCES.1);
        }
    }
    let places = map::arrange(&neighbours(&coordinates, &distances), &groups);
    let point = |i: usize| Point { place: places[i], cluster: pictured[groups[i]], outlier: outliers[i] };

    let mut clusters: Vec<Cluster> = findings.cluster_details.iter().map(described).collect();
    clusters.sort_by_key(|cluster| Reverse(cluster.size));
    let mut thresholds: Vec<f32> = model.parts.iter().map(|part| part.threshold).collect();
    thresholds.sort_by(f32::total_cmp);
    let thresholds = [0, thresholds.len() / 2, thresholds.len() - 1].map(|i| thresholds[i]);
    Ok(Figures {
        rank: findings.rank,
        singular_values: findings.singular_values.clone(),
        clarity: findings.clarity.filter(|_| findings.clusters_estimated),
        outliers: findings.outliers,
        unassigned: findings.unassigned,
        affinity: affinity(&distances, &groups, &outliers),
        points: (0..rows.len()).map(point).collect(),
        residuals: bins(model, &found.labelled.census, thresholds),
        clusters,
        pictured,
        thresholds,
    })
}

fn described(cluster: &crate::commands::findings::segment::Cluster) -> Cluster {
    Cluster {
        number: cluster.cluster,
        size: cluster.size,
        dimension: cluster.dimension,
        median_residual: cluster.median_residual,
        features: cluster.features.iter().map(|feature| (feature.name.clone(), feature.weight)).collect(),
        typical_rows: cluster.typical_rows.clone(),
    }
}

/// Rows are near when they fit the same subspaces, and then when they lie along one line. Their
/// labels play no part.
fn neighbours(coordinates: &Matrix, distances: &Matrix) -> Vec<Vec<usize>> {
    /// Rows compared with all the others at once.
    const STRIP: usize = 48;
    let count = coordinates.rows();
    if count == 0 {
        return Vec::new();
    }
    let mut sides = [distances.map(f32::recip), coordinates.left_cols(LEADING.min(coordinates.cols()))];
    for row in sides.iter_mut().flat_map(Matrix::iter_rows_mut) {
        normalize(row);
    }
    let packed = sides.each_ref().map(Packed::transposed);
    let mut neighbours = Vec::new();
    for first in (0..count).step_by(STRIP) {
        let [fits, cosines] = [0, 1]
            .map(|side| packed[side].product(&sides[side].select_rows(first..count.min(first + STRIP))));
        for (row, (fits, cosines)) in (first..).zip(fits.iter_rows().zip(cosines.iter_rows())) {
            let closeness =
                fits.iter().zip(cosines).map(|(fit, cosine)| fit + ANGLE_WEIGHT * cosine * cosine);
            neighbours.push(map::nearest(closeness, row));
        }
    }
    neighbours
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
fn bins(model: &SegmentModel, census: &Census, thresholds: [f32; 3]) -> Vec<Bin> {
    let all = census.residuals(|_| true).0;
    let mut outliers = Histogram::default().0;
    for (part, counted) in model.parts.iter().zip(&census.parts) {
        let beyond = usize::from(Histogram::bin(part.threshold)) + 1;
        outliers.iter_mut().zip(&counted.residuals.0).skip(beyond).for_each(|(sum, rows)| *sum += rows);
    }
    let filled = (0..all.len()).filter(|&bin| all[bin] > 0);
    let spanned = filled.chain(thresholds.map(|threshold| usize::from(Histogram::bin(threshold))));
    let (first, last) = spanned.fold((all.len(), 0), |(first, last), bin| (first.min(bin), last.max(bin)));
    let width = (last + 1 - first).div_ceil(BARS);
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
