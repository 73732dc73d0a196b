//! The choice of rank, whitening and neighbours.
//!
//! A spectrum with a clear gap settles them. Otherwise a few strengths of whitening are each tried
//! on a sample, graph and cut included, and the one whose cut is lowest is kept. Faces want strong
//! whitening, and digits and spectra weak.

use serde::{Deserialize, Serialize};

use crate::cut::{Pieces, cut};
use crate::math::Matrix;
use crate::neighbors::{Affinity, Points, Weight, connect};
use crate::segment::{Method, SegmentOptions};
use crate::sketch::{Embedding, Floor, Spectrum};
use crate::store::Scratch;
use crate::{Result, Runtime};

/// Without a floor of noise, the rank is this many a cluster, within these bounds.
const RANK_A_CLUSTER: usize = 8;
const RANKS: std::ops::RangeInclusive<usize> = 128..=512;

/// The counts of whitened directions that are tried, as multiples of the count of clusters.
const WHITENINGS: [f64; 4] = [0.5, 1.0, 2.0, 4.0];

/// The count of clusters that the trials assume when none is given, and the most that they cut.
const USUAL_CLUSTERS: usize = 10;
const TRIAL_CLUSTERS: usize = 100;

/// Edges a row.
const NEIGHBORS: usize = 10;

/// Fewer do where the spectrum has a clear gap and there are this many rows a dimension: neighbours
/// are then close, and the subspaces have the last word.
const DENSE_NEIGHBORS: usize = 4;
const DENSE_ROWS: usize = 500;

/// How one table is embedded and joined.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    pub method: Method,
    pub embedding: Embedding,
    pub affinity: Affinity,
    /// The count of whitened directions; `None` for the paper's embedding.
    pub whitened: Option<usize>,
    /// Whether the rows leave much of the space empty, but for noise.
    pub low_rank: bool,
}

/// The most singular vectors that [`choose`] may use.
pub fn most_rank(options: &SegmentOptions) -> usize {
    options.rank.unwrap_or(*RANKS.end())
}

/// The rank for a spectrum with no floor of noise.
pub fn usual_rank(options: &SegmentOptions) -> usize {
    let clusters = options.clusters.unwrap_or(USUAL_CLUSTERS);
    options.rank.unwrap_or((RANK_A_CLUSTER * clusters).clamp(*RANKS.start(), *RANKS.end()))
}

/// The most edges that may be kept for each row.
pub fn neighbors(options: &SegmentOptions) -> usize {
    options.neighbors.unwrap_or(NEIGHBORS)
}

/// `coordinates` are those of sampled rows along the vectors of `spectrum`.
pub fn choose(
    spectrum: &Spectrum,
    coordinates: &Matrix,
    options: &SegmentOptions,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Settings> {
    let available = spectrum.vectors.rows();
    let floor = spectrum.floor().filter(|floor| floor.rank <= available);
    let rank = match (options.rank, floor) {
        (None, Some(Floor { rank, clear: true })) => rank,
        (None, Some(Floor { rank, .. })) => rank.min(usual_rank(options)),
        _ => usual_rank(options).min(available),
    };
    if let Some(asked) = options.rank.filter(|&asked| asked > rank) {
        runtime.warn(
            "lower_rank",
            format!("the table's rank is only {rank}, so that is used in place of --rank {asked}"),
        );
    }
    let clear = floor == Some(Floor { rank, clear: true });
    let low_rank =
        clear || 4 * spectrum.values.len() <= 3 * spectrum.vectors.cols().min(coordinates.rows() / 2);
    let dense = options.method == Method::Auto && clear && spectrum.rows() >= DENSE_ROWS * rank;
    let method = options.method;
    let neighbors = options.neighbors.unwrap_or(if dense { DENSE_NEIGHBORS } else { NEIGHBORS });
    if method == Method::Lrss {
        let affinity = Affinity { neighbors, weight: Weight::InnerProduct };
        return Ok(Settings {
            method,
            embedding: Embedding::lrss(spectrum, rank),
            affinity,
            whitened: None,
            low_rank,
        });
    }

    let clusters = options.clusters.unwrap_or(USUAL_CLUSTERS);
    let mut trials = WHITENINGS.map(|share| ((share * clusters as f64) as usize).clamp(1, rank)).to_vec();
    trials.dedup();
    // Trials cannot tell apart embeddings that hardly differ.
    let alike = spectrum.values[0] < 2.0 * spectrum.values[rank - 1];
    let mut best = (f64::INFINITY, if clear || alike { rank } else { trials[0] });
    if !clear && !alike && trials.len() > 1 {
        let stage = runtime.stage("pilot", trials.len(), "trials");
        let muted = runtime.muted();
        let _memory = runtime.reserve(4 * coordinates.rows() * (coordinates.cols() + rank), "the pilot")?;
        for whitened in trials {
            let points = Embedding::whitened(spectrum, rank, whitened).embed(coordinates);
            let leakage = trial(&points, clusters.clamp(2, TRIAL_CLUSTERS), options.seed, scratch, &muted)?;
            if leakage < best.0 {
                best = (leakage, whitened);
            }
            stage.advance(1);
        }
    }
    let embedding = Embedding::whitened(spectrum, rank, best.1);
    let affinity = Affinity { neighbors, weight: Weight::Local };
    Ok(Settings { method, embedding, affinity, whitened: Some(best.1), low_rank })
}

/// The cut of these points. Edges weigh the same, since weighted cuts always favour more whitening.
pub fn trial(
    points: &Matrix,
    clusters: usize,
    seed: u64,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<f64> {
    let scratch = Scratch::temporary(Some(scratch.folder()))?;
    let stage = runtime.uncounted_stage("trial");
    let points = Points::of_matrix(points, &scratch, &stage)?;
    let affinity = Affinity { neighbors: NEIGHBORS, weight: Weight::Equal };
    let graph = connect(&points, affinity, seed, &scratch, runtime)?.graph.open(&scratch)?;
    Ok(cut(&graph, Pieces::Exactly(clusters), seed, &scratch, &stage)?.leakage)
}
