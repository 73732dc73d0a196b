//! The one score by which partitions are compared: how briefly they describe the rows.
//!
//! A cluster's rows cost the logarithm of the volume that they fill, to within the table's grain (Ma, Derksen,
//! Hong and Wright, 2007). In a table of few, unrelated features the grain is coarse, and the score is near to
//! that of k-means. In pixels or trajectories it is fine, and flat clusters win.

use super::{Atoms, Cutter};
use crate::cut::crossing;
use crate::graph::{Edge, label_count, label_of, members, renumber};
use crate::math::vector::argmax;
use crate::math::{Matrix, Random, Subsample, dense};
use crate::runtime::{Reservation, Tasks};
use crate::subspace::Component;
use crate::{Result, Runtime};

/// The cells of the sample, unless that leaves a cluster fewer rows than it needs.
const SAMPLE_CELLS: usize = 1 << 20;
const MIN_ROWS_PER_CLUSTER: usize = 8;

/// Rows are described to within this many grains.
const GRAINS: f64 = 4.0;

/// A cluster's shape costs as much as this many more rows for each direction.
const SHAPE_ROWS: f64 = 0.1;

/// The share of the description that a cut is worth each time that it is `e` times lower. Volume alone would
/// split a broad cluster sooner than part two that touch, and cannot see that two rings are apart.
const CROSSING_WEIGHT: f64 = 0.02;

/// The same for the chance that two rows share a cluster. A cut is lowest around scraps.
const CONCENTRATION_WEIGHT: f64 = 0.1;

pub struct Judge<'a> {
    /// A uniform sample of the rows, along the singular vectors, and the atom of each.
    directions: Matrix,
    atoms: Vec<u32>,
    lists: &'a [Vec<Edge>],
    grain: f64,
    runtime: &'a Runtime,
    _memory: Reservation,
}

impl<'a> Judge<'a> {
    /// For partitions of `atoms` into about `count` clusters, or fewer.
    pub fn new(cutter: &'a Cutter, atoms: &'a Atoms, count: usize) -> Result<Self> {
        let runtime = cutter.stage.runtime();
        let rank = cutter.points.layout.rank;
        let wanted = Self::rows(count, rank, cutter.points.distinct);
        let mut memory = runtime.reserve(2 * Self::bytes(wanted, rank), "comparing clusterings")?;
        let subsample =
            Subsample::new(Random::new(cutter.seed, "judge").bits(), wanted, cutter.points.distinct);
        let (rows, points) =
            cutter.points.select(|row| subsample.contains(row as usize), cutter.scratch, cutter.stage)?;
        let directions = cutter.settings.embedding.restore(&points).unit_rows();
        drop(points);
        memory.shrink_to(Self::bytes(wanted, rank));
        Ok(Self {
            directions,
            atoms: rows.into_iter().map(|row| cutter.hierarchy.ancestor(row)).collect(),
            lists: &atoms.lists,
            grain: cutter.settings.grain,
            runtime,
            _memory: memory,
        })
    }

    /// The count of rows that it samples from that many `distinct` ones.
    pub fn rows(count: usize, rank: usize, distinct: usize) -> usize {
        (SAMPLE_CELLS / rank).max(MIN_ROWS_PER_CLUSTER * count).min(distinct)
    }

    /// What it holds for that many `rows`. Reading them takes twice that.
    pub fn bytes(rows: usize, rank: usize) -> usize {
        rows * (4 * rank + 16)
    }

    /// The score of each of `partitions`, which give the atoms clusters that are numbered from 0. Lower is better.
    pub fn scores(&self, partitions: &[Vec<u32>]) -> Result<Vec<f64>> {
        let clusters_of = |labels: &Vec<u32>| {
            members(self.atoms.iter().map(|&atom| label_of(labels, atom)), label_count(labels))
        };
        let clusters = Vec::from_iter(partitions.iter().map(clusters_of));
        let rows = self.atoms.len().max(1) as f64;
        let all = Vec::from_iter(clusters.iter().flatten());
        let largest = all.iter().map(|members| members.len()).max().unwrap_or(0);
        let worker_bytes = Component::fit_bytes(largest, self.directions.cols());
        let volumes = self
            .runtime
            .collect(Tasks { count: all.len(), worker_bytes }, |task| Ok(self.volume(all[task])))?;
        let tasks = Tasks { count: partitions.len(), worker_bytes: 0 };
        let crossings = self.runtime.collect(tasks, |task| Ok(crossing(self.lists, &partitions[task])))?;
        let mut volumes = volumes.into_iter();
        let score = |(clusters, crossing): (&Vec<Vec<usize>>, f64)| {
            let concentration: f64 =
                clusters.iter().map(|members| (members.len() as f64 / rows).powi(2)).sum();
            // A cut of less than one row's edges is as good as none.
            volumes.by_ref().take(clusters.len()).sum::<f64>().ln()
                + CROSSING_WEIGHT * (crossing + rows.recip()).ln()
                + CONCENTRATION_WEIGHT * concentration
        };
        Ok(clusters.iter().zip(crossings).map(score).collect())
    }

    /// What it takes to describe those sampled rows as one cluster.
    fn volume(&self, members: &[usize]) -> f64 {
        let size = members.len() as f64;
        if size == 0.0 {
            return 0.0;
        }
        let own = self.directions.select_rows(members.iter().copied()).cast();
        (size + SHAPE_ROWS * own.cols() as f64) * dense::log_volume(&own, size * GRAINS * self.grain)
    }

    /// The best of `candidates`, among those with the most clusters, numbered from 0.
    pub fn best(&self, mut candidates: Vec<Vec<u32>>) -> Result<Vec<u32>> {
        let most = candidates.iter_mut().map(|labels| renumber(labels)).max().unwrap_or(0);
        candidates.retain(|labels| label_count(labels) == most);
        candidates.dedup();
        let scores = self.scores(&candidates)?;
        Ok(candidates.swap_remove(argmax(scores.into_iter().map(|score| -score))))
    }
}
