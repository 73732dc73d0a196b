//! The choice of rank, whitening and neighbours.
//!
//! A spectrum with a clear gap settles them. Otherwise a few strengths of whitening are each tried
//! on a sample, graph and cut included, and the one whose cut is lowest is kept. Faces want strong
//! whitening, and digits and spectra weak.

use serde::{Deserialize, Serialize};

use super::RowLength;
use crate::cut::{PieceCount, cut};
use crate::math::Matrix;
use crate::neighbors::{Affinity, EdgeWeight, Points, connect};
use crate::segment::{Method, SegmentOptions};
use crate::sketch::{Embedding, NoiseFloor, Spectrum};
use crate::store::Scratch;
use crate::{Result, Runtime};

/// Without a floor of noise, the rank is this many a cluster, within these bounds.
const RANK_PER_CLUSTER: usize = 8;
const RANKS: std::ops::RangeInclusive<usize> = 128..=512;

/// The counts of whitened directions that are tried, as multiples of the count of clusters.
const WHITENINGS: [f64; 4] = [0.5, 1.0, 2.0, 4.0];

/// The count of clusters that the trials assume when none is given, and the most that they cut.
const ASSUMED_CLUSTERS: usize = 10;
const MAX_TRIAL_CLUSTERS: usize = 100;

/// Edges a row.
const DEFAULT_NEIGHBORS: usize = 10;

/// Fewer do where the spectrum has a clear gap and there are this many rows a dimension: neighbours
/// are then close, and the subspaces have the last word.
const DENSE_NEIGHBORS: usize = 4;
const DENSE_ROWS_PER_DIMENSION: usize = 500;

/// How one table is embedded and joined.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GraphSettings {
    pub row_length: RowLength,
    pub embedding: Embedding,
    pub affinity: Affinity,
    /// The count of whitened directions; `None` for the paper's embedding.
    pub whitened: Option<usize>,
    /// Whether the rows leave much of the space empty, but for noise.
    pub low_rank: bool,
}

/// The most singular vectors that [`choose`] may use.
pub fn max_rank(options: &SegmentOptions) -> usize {
    options.rank.unwrap_or(*RANKS.end())
}

/// The rank for a spectrum with no floor of noise.
pub fn default_rank(options: &SegmentOptions) -> usize {
    let clusters = options.clusters.unwrap_or(ASSUMED_CLUSTERS);
    options.rank.unwrap_or((RANK_PER_CLUSTER * clusters).clamp(*RANKS.start(), *RANKS.end()))
}

/// The most edges that may be kept for each row.
pub fn max_neighbors(options: &SegmentOptions) -> usize {
    options.neighbors.unwrap_or(DEFAULT_NEIGHBORS)
}

/// The paper weighs edges by inner products, so its rows keep their lengths.
pub fn row_length(options: &SegmentOptions) -> RowLength {
    match options.method {
        Method::Auto => RowLength::Unit,
        Method::Lrss => RowLength::Original,
    }
}

/// `coordinates` are those of sampled rows along the vectors of `spectrum`.
pub fn choose(
    spectrum: &Spectrum,
    coordinates: &Matrix,
    options: &SegmentOptions,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<GraphSettings> {
    let available = spectrum.vectors.rows();
    let floor = spectrum.floor().filter(|floor| floor.rank <= available);
    let rank = match (options.rank, floor) {
        (None, Some(NoiseFloor { rank, clear: true })) => rank,
        (None, Some(NoiseFloor { rank, .. })) => rank.min(default_rank(options)),
        _ => default_rank(options).min(available),
    };
    let clear = floor == Some(NoiseFloor { rank, clear: true });
    let low_rank =
        clear || 4 * spectrum.values.len() <= 3 * spectrum.vectors.cols().min(coordinates.rows() / 2);
    let dense = options.method == Method::Auto && clear && spectrum.rows() >= DENSE_ROWS_PER_DIMENSION * rank;
    let neighbors = options.neighbors.unwrap_or(if dense { DENSE_NEIGHBORS } else { DEFAULT_NEIGHBORS });
    let row_length = row_length(options);
    if options.method == Method::Lrss {
        let affinity = Affinity { neighbors, weight: EdgeWeight::InnerProduct };
        let embedding = Embedding::lrss(spectrum, rank);
        return Ok(GraphSettings { row_length, embedding, affinity, whitened: None, low_rank });
    }

    // Trials cannot tell apart embeddings that hardly differ.
    let flat = spectrum.values[0] < 2.0 * spectrum.values[rank - 1];
    let whitened = if clear || flat {
        rank
    } else {
        best_whitening(spectrum, rank, coordinates, options, scratch, runtime)?
    };
    let embedding = Embedding::whitened(spectrum, rank, whitened);
    let affinity = Affinity { neighbors, weight: EdgeWeight::Local };
    Ok(GraphSettings { row_length, embedding, affinity, whitened: Some(whitened), low_rank })
}

/// The count of whitened directions at which the sampled rows have the lowest cut.
fn best_whitening(
    spectrum: &Spectrum,
    rank: usize,
    coordinates: &Matrix,
    options: &SegmentOptions,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<usize> {
    let clusters = options.clusters.unwrap_or(ASSUMED_CLUSTERS);
    let mut trials = WHITENINGS.map(|share| ((share * clusters as f64) as usize).clamp(1, rank)).to_vec();
    trials.dedup();
    let mut best = trials[0];
    if trials.len() > 1 {
        let stage = runtime.stage("pilot", trials.len(), "trials");
        let muted = runtime.muted();
        let _memory = runtime.reserve(4 * coordinates.rows() * (coordinates.cols() + rank), "the pilot")?;
        let mut lowest = f64::INFINITY;
        for whitened in trials {
            let points = Embedding::whitened(spectrum, rank, whitened).embed(coordinates);
            let leakage =
                trial(&points, clusters.clamp(2, MAX_TRIAL_CLUSTERS), options.seed, scratch, &muted)?;
            if leakage < lowest {
                lowest = leakage;
                best = whitened;
            }
            stage.advance(1);
        }
    }
    Ok(best)
}

/// The leakage of a cut of these points. Edges weigh the same, since weighted cuts always favour more whitening.
pub fn trial(
    points: &Matrix,
    clusters: usize,
    seed: u64,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<f64> {
    let scratch = scratch.nested()?;
    let stage = runtime.uncounted_stage("trial");
    let points = Points::of_matrix(points, &scratch, &stage)?;
    let affinity = Affinity { neighbors: DEFAULT_NEIGHBORS, weight: EdgeWeight::Equal };
    let graph = connect(&points, affinity, seed, &scratch, runtime)?.graph.open(&scratch)?;
    Ok(cut(&graph, PieceCount::Exactly(clusters), seed, &scratch, &stage)?.leakage)
}
