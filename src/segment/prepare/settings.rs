//! The rank, whitening and neighbours, from a spectrum and from what the pilot found in a sample.

use serde::{Deserialize, Serialize};

use super::{Geometry, RowLength};
use crate::neighbors::{Affinity, EdgeWeight};
use crate::segment::{Method, SegmentOptions};
use crate::sketch::{Embedding, NoiseFloor, Spectrum};

/// The rank without a floor of noise. Later directions of an embedding hold mostly noise.
pub const DEFAULT_RANK: usize = 128;

/// Positions keep this many directions even past a floor. Along one or two, a graph has low cuts everywhere.
const MIN_POSITIONS_RANK: usize = 16;

/// Subspaces need this many directions each, up to `MAX_RANK` in all.
const RANK_PER_CLUSTER: usize = 8;
pub const MAX_RANK: usize = 512;

/// Edges a row, among directions.
const DEFAULT_NEIGHBORS: usize = 10;

/// Positions get one for each hundred rows, up to this many, which steadies the counts of the levels.
pub const POSITION_NEIGHBORS: usize = 16;
const ROWS_PER_NEIGHBOR: usize = 100;

/// Along one feature they may get this many, and along two half: with fewer, the graph breaks at chance gaps.
const LINE_NEIGHBORS: usize = 40;

/// Fewer do where the spectrum has a clear gap and there are this many rows a dimension: neighbours
/// are then close, and the subspaces have the last word.
const DENSE_NEIGHBORS: usize = 4;
const DENSE_ROWS_PER_DIMENSION: usize = 500;

/// What a sample shows of a table, that its spectrum does not.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SampleTraits {
    pub geometry: Geometry,
    /// The count of directions to whiten, if the spectrum leaves that open.
    pub whitened: usize,
    /// The distance within which points are copies.
    pub copy_radius: f32,
    /// Whether it cuts no better than a Gaussian cloud.
    pub cloud: bool,
}

/// How one table is embedded and joined.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GraphSettings {
    pub sample: SampleTraits,
    pub row_length: RowLength,
    pub embedding: Embedding,
    pub affinity: Affinity,
    /// The count of whitened directions, if any are.
    pub whitened: Option<usize>,
    /// Whether the rows leave much of the space empty, but for noise.
    pub low_rank: bool,
    /// The [`Spectrum::grain`] of unit rows.
    pub grain: f64,
}

/// The most singular vectors that may be used.
pub fn max_rank(options: &SegmentOptions, geometry: Geometry) -> usize {
    options.rank.map_or(MAX_RANK, |rank| rank + geometry.constants())
}

/// The rank for a spectrum with no floor of noise.
pub fn default_rank(options: &SegmentOptions, geometry: Geometry) -> usize {
    match (options.rank, geometry) {
        (Some(rank), _) => rank + geometry.constants(),
        (None, Geometry::Positions) => DEFAULT_RANK,
        (None, _) => (RANK_PER_CLUSTER * options.clusters.unwrap_or(1)).clamp(DEFAULT_RANK, MAX_RANK),
    }
}

/// The most edges that a row gets by default, among positions along that many `directions`.
pub fn max_neighbors(directions: usize) -> usize {
    POSITION_NEIGHBORS.max(LINE_NEIGHBORS / directions.max(1))
}

/// The paper weighs edges by inner products, so its rows keep their lengths.
pub fn row_length(options: &SegmentOptions) -> RowLength {
    match options.method {
        Method::Auto => RowLength::Unit,
        Method::Lrss => RowLength::Original,
    }
}

impl GraphSettings {
    pub fn new(spectrum: &Spectrum, sample: SampleTraits, options: &SegmentOptions) -> Self {
        let available = spectrum.vectors.rows();
        let default = default_rank(options, sample.geometry);
        let floor = spectrum.floor().filter(|floor| floor.rank <= available);
        let rank = match (options.rank, floor) {
            (None, Some(NoiseFloor { rank, clear: true })) => rank,
            (None, Some(NoiseFloor { rank, .. })) => rank.min(default),
            _ => default.min(available),
        };
        let clear = floor == Some(NoiseFloor { rank, clear: true });
        let mut affinity =
            Affinity { neighbors: options.neighbors.unwrap_or(DEFAULT_NEIGHBORS), weight: EdgeWeight::Local };
        let (embedding, whitened) = match (options.method, sample.geometry) {
            (Method::Lrss, _) => {
                affinity.weight = EdgeWeight::InnerProduct;
                (Embedding::lrss(spectrum, rank), None)
            }
            (Method::Auto, Geometry::Positions) => {
                let most = max_neighbors(available - 1);
                let wanted = (spectrum.rows() / ROWS_PER_NEIGHBOR).clamp(DEFAULT_NEIGHBORS, most);
                affinity.neighbors = options.neighbors.unwrap_or(wanted);
                let least = if options.rank.is_none() { MIN_POSITIONS_RANK.min(available) } else { 0 };
                (Embedding::plain(rank.max(least)), None)
            }
            (Method::Auto, Geometry::Directions) => {
                if clear && spectrum.rows() >= DENSE_ROWS_PER_DIMENSION * rank {
                    affinity.neighbors = options.neighbors.unwrap_or(DENSE_NEIGHBORS);
                }
                let whitened = if clear { rank } else { sample.whitened.min(rank) };
                (Embedding::whitened(spectrum, rank, whitened), Some(whitened))
            }
        };
        Self {
            sample,
            row_length: row_length(options),
            embedding,
            affinity,
            whitened,
            low_rank: clear || spectrum.ends_early(),
            grain: spectrum.grain(),
        }
    }
}
