//! Whether the rows fall into clusters at all and, where these are not true subspaces, how many.
//!
//! Both are judged on the graph of a bounded, uniform sample of the embedding.

use super::pieces::Cutter;
use crate::Result;
use crate::cut::laplacian_spectrum;
use crate::math::{Matrix, Random, Subsample};
use crate::neighbors::{Points, connect};
use crate::segment::prepare::pilot::trial;

/// Rows that are compared with a Gaussian cloud.
const COMPARED_ROWS: usize = 2000;

/// Both are cut into as many pieces as were asked for, within these bounds, and then into a few.
const COMPARED_PIECES: std::ops::RangeInclusive<usize> = 2..=40;
const SECOND_COMPARED_PIECES: usize = 8;

/// Rows have no structure when their cut is above this share of the cloud's.
const MIN_CLOUD_LEAKAGE_RATIO: f64 = 0.88;

/// Fewer rows than this cannot be told from a cloud either way.
const MIN_COMPARED_ROWS: usize = 100;

/// Rows whose graph gives the count, the most clusters that it can give, and the rows that each needs.
const COUNTED_ROWS: usize = 6000;
const MAX_COUNTED_CLUSTERS: usize = 60;
const MIN_ROWS_PER_CLUSTER: usize = 13;

/// Eigenvalues of the Laplacian below this are as good as zero.
const ZERO_EIGENVALUE: f64 = 1e-3;

/// The most cells in a sample.
const MAX_SAMPLE_CELLS: usize = 1 << 20;

fn uniform_sample(cutter: &Cutter, rows: usize) -> Result<Matrix> {
    let key = Random::new(cutter.seed, "even sample").bits();
    let rows = rows.min(MAX_SAMPLE_CELLS / cutter.points.layout.rank);
    let subsample = Subsample::new(key, rows, cutter.points.distinct);
    Ok(cutter.points.select(|row| subsample.contains(row as usize), cutter.scratch, cutter.stage)?.1)
}

/// Whether the rows cut no better than a Gaussian cloud with their mean and spread.
pub fn is_cloud(cutter: &Cutter, clusters: Option<usize>) -> Result<bool> {
    let runtime = cutter.stage.runtime().muted();
    let _memory = runtime.reserve(8 * MAX_SAMPLE_CELLS, "the test for structure")?;
    let points = uniform_sample(cutter, COMPARED_ROWS)?;
    if points.rows() < MIN_COMPARED_ROWS {
        return Ok(false);
    }
    // The coordinates are along singular vectors, so they are as good as uncorrelated.
    let moments = |j: usize| {
        let mean = points.column(j).sum::<f32>() / points.rows() as f32;
        (
            mean,
            (points.column(j).map(|value| (value - mean).powi(2)).sum::<f32>() / points.rows() as f32).sqrt(),
        )
    };
    let moments: Vec<_> = (0..points.cols()).map(moments).collect();
    let mut random = Random::new(cutter.seed, "cloud");
    let cloud = Matrix::from_fn(points.rows(), points.cols(), |_, j| {
        moments[j].0 + moments[j].1 * random.normal() as f32
    });
    for pieces in [
        clusters.unwrap_or(0).clamp(*COMPARED_PIECES.start(), *COMPARED_PIECES.end()),
        SECOND_COMPARED_PIECES,
    ] {
        let leakage = |points| trial(points, pieces, cutter.seed, cutter.scratch, &runtime);
        if leakage(&points)? < MIN_CLOUD_LEAKAGE_RATIO * leakage(&cloud)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The count of clusters at the widest gap in the spectrum of the sample's graph, and how clear that is.
pub fn count_by_gap(cutter: &Cutter) -> Result<(usize, f64)> {
    let runtime = cutter.stage.runtime().muted();
    let scratch = cutter.scratch.nested()?;
    let stage = runtime.uncounted_stage("count");
    let _memory = runtime.reserve(4 * MAX_SAMPLE_CELLS, "counting the clusters")?;
    let points = Points::of_matrix(&uniform_sample(cutter, COUNTED_ROWS)?, &scratch, &stage)?;
    let graph =
        connect(&points, cutter.settings.affinity, cutter.seed, &scratch, &runtime)?.graph.open(&scratch)?;
    let values = laplacian_spectrum(
        &graph,
        (points.distinct / MIN_ROWS_PER_CLUSTER).clamp(3, MAX_COUNTED_CLUSTERS) + 1,
        cutter.seed,
        &runtime,
    )?;
    let width = |count: usize| (values[count] - values[count - 1]) / (values[count] + ZERO_EIGENVALUE).sqrt();
    let mut counts: Vec<usize> = (2..values.len()).collect();
    counts.sort_by(|&a, &b| width(b).total_cmp(&width(a)));
    Ok(match counts[..] {
        [best, second, ..] if width(best) > 0.0 => {
            (best, (1.0 - width(second) / width(best)).min(1.0 - values[best - 1] / values[best]))
        }
        _ => (1, 0.0),
    })
}
