//! What a sample says for or against directions before it is clustered.

use crate::math::stats::quantile;
use crate::math::vector::argmax;
use crate::math::{Matrix, Packed};

/// The rows whose nearest neighbour is sought.
const QUERY_ROWS: usize = 512;

/// Rows come with both signs if this share of their nearest neighbours are opposed to them. Directions then
/// start with that much less of a score.
const MIN_OPPOSED_SHARE: f64 = 0.42;
const BOTH_SIGNS_LEAD: f64 = 0.05;

/// Features are thinly spread if the grain is below this share of their mean variance, as pixels and trajectories
/// are. Directions then lead by that much for each factor of `e` further.
const MAX_FINE_GRAIN: f64 = 0.03;
const FINE_GRAIN_LEAD: f64 = 0.01;

/// Rows fill their space if the grain is at least this share.
const MIN_EMBEDDING_GRAIN: f64 = 0.02;

/// Rows are of one size if the quartiles of their lengths are within this ratio.
const MAX_SIZE_RATIO: f64 = 1.25;

/// By how much the score of directions may be worse than that of positions, or `None` if they have nothing to
/// offer: the rows are of one sign and size, and fill their space, as embeddings do.
///
/// `directions` is `sample` so embedded, and `grain` is that of its positions.
pub fn lead_of_directions(sample: &Matrix<f64>, directions: &Matrix, grain: f64) -> Option<f64> {
    let grain = grain * sample.cols() as f64;
    let has_both_signs = opposed_share(directions) >= MIN_OPPOSED_SHARE;
    let is_embedding = !has_both_signs && grain >= MIN_EMBEDDING_GRAIN && is_of_one_size(sample);
    let signs = if has_both_signs { BOTH_SIGNS_LEAD } else { 0.0 };
    (!is_embedding).then_some(signs + FINE_GRAIN_LEAD * (MAX_FINE_GRAIN / grain).ln().max(0.0))
}

fn opposed_share(points: &Matrix) -> f64 {
    let queries: Vec<usize> = (0..points.rows()).step_by(points.rows().div_ceil(QUERY_ROWS)).collect();
    let mut cosines = Packed::transposed(points).product(&points.select_rows(queries.iter().copied()));
    let is_opposed = |(cosines, &query): (&mut [f32], &usize)| {
        cosines[query] = 0.0;
        cosines[argmax(cosines.iter().map(|cosine| cosine.abs()))] < 0.0
    };
    cosines.iter_rows_mut().zip(&queries).map(is_opposed).filter(|&opposed| opposed).count() as f64
        / queries.len() as f64
}

fn is_of_one_size(sample: &Matrix<f64>) -> bool {
    let length =
        |row: &[f64]| row.iter().filter(|cell| !cell.is_nan()).map(|cell| cell * cell).sum::<f64>().sqrt();
    let mut lengths: Vec<f64> = sample.iter_rows().map(length).collect();
    quantile(&mut lengths, 0.75) <= MAX_SIZE_RATIO * quantile(&mut lengths, 0.25)
}
