//! True subspaces, among the pieces of a fine cut.

use serde::{Deserialize, Serialize};

use super::cutter::{Cutter, Pieces, pieces_for};
use crate::Result;
use crate::cut::PieceCount;
use crate::segment::label::MAX_WORST_ROWS;
use crate::segment::prepare::Geometry;
use crate::subspace::{Component, Mixture};

/// Pieces when the count of clusters is unknown, and the most that a recut may ask for.
pub const DEFAULT_PIECES: usize = 32;
pub const MAX_RECUT_PIECES: usize = 1024;

/// A small table has fewer pieces, of about this many rows.
const MIN_ROWS_PER_PIECE: usize = 24;

/// The share of rows that must lie in true subspaces for the mixture to label them.
const MIN_SUBSPACE_SHARE: f32 = 0.8;

/// A subspace with fewer sampled rows a dimension is undersampled. Such subspaces count as rare while
/// together they hold up to `MAX_RARE_SHARE` of the rows.
const MIN_ROWS_PER_DIMENSION: f32 = 25.0;
const MAX_RARE_SHARE: f32 = 0.05;

/// A lone line is a subspace only if it holds this share of the rows' squared length.
const MIN_LINE_SHARE: f32 = 0.999;

/// A cluster for each true subspace. Rare ones may yet be added.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SubspaceClusters {
    pub components: Vec<Component>,
    /// How clear their count is, from 0 to 1.
    pub clarity: f64,
}

/// A fine cut, and the true subspaces that its pieces settle into, if they do. Positions have neither.
pub fn search(cutter: &Cutter, asked: Option<usize>) -> Result<(Option<Pieces>, Option<SubspaceClusters>)> {
    if cutter.settings.sample.geometry == Geometry::Positions {
        return Ok((None, None));
    }
    let mut wanted =
        asked.map_or(DEFAULT_PIECES.min(cutter.points.distinct.div_ceil(MIN_ROWS_PER_PIECE)), pieces_for);
    loop {
        let pieces = cutter.pieces(PieceCount::AtLeast(wanted), asked.unwrap_or(1))?;
        let count = pieces.cut.pieces;
        let sample = &pieces.sampled.sample;
        let runtime = cutter.stage.runtime();
        let mixture = match Mixture::search(sample, count, runtime)? {
            Some(found) if asked.is_none_or(|asked| found.subspaces() < asked) => {
                found.split(sample, cutter.seed, runtime)?
            }
            found => found,
        };
        let Some(mixture) = mixture.filter(|found| found.subspace_share() >= MIN_SUBSPACE_SHARE) else {
            return Ok((Some(pieces), None));
        };
        let components = well_sampled(&mixture, cutter.points.distinct);
        // With hardly more pieces than subspaces, some piece may hold two.
        let crowded = 4 * components.len() > 3 * count && (wanted..MAX_RECUT_PIECES).contains(&count);
        if asked.is_some() || !crowded {
            // Rows around a mean all lie near one line, whether they are noise or hold clusters.
            let is_mean = matches!(&components[..], [only] if only.dimension() == 1 && only.variances[0] < MIN_LINE_SHARE);
            return Ok((
                Some(pieces),
                (!is_mean).then_some(SubspaceClusters { components, clarity: mixture.clarity }),
            ));
        }
        wanted = pieces_for(count);
    }
}

/// The subspaces of `mixture`, but for small ones that are undersampled inside large pieces. Such
/// a one may be two, so it is left to the search for rare subspaces, which sees all its rows.
fn well_sampled(mixture: &Mixture, rows: usize) -> Vec<Component> {
    let mut room = (MAX_WORST_ROWS as f32 / 2.0).min(MAX_RARE_SHARE * rows as f32);
    let mut kept = Vec::new();
    for (component, members) in mixture.components.iter().zip(mixture.members()) {
        let sampled = members.len() as f32;
        let undersampled =
            2.0 * sampled < component.size && sampled < MIN_ROWS_PER_DIMENSION * component.dimension() as f32;
        if undersampled && component.size <= room {
            room -= component.size;
        } else if component.is_subspace() {
            kept.push(component.clone());
        }
    }
    kept
}
