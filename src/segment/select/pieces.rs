//! The graph cut into pieces, with a bounded sample of each.

use crate::Result;
use crate::cut::{self, Cut, PieceCount};
use crate::graph::{CsrGraph, NONE};
use crate::math::vector::normalize;
use crate::math::{Matrix, Random, Subsample};
use crate::neighbors::Points;
use crate::runtime::{Reservation, Stage, Tasks};
use crate::segment::prepare::GraphSettings;
use crate::store::Scratch;
use crate::subspace::{self, Component, Scatter, WeightedSample};

/// Rows sampled from a piece, unless `MAX_SAMPLE_CELLS` allows fewer, and the min_pieces.
const MAX_PIECE_ROWS: usize = 1000;
const MIN_PIECE_ROWS: usize = 48;
const MAX_SAMPLE_CELLS: usize = 3 << 20;

/// The ridge at which groups of points are compared, times the rank. Groups with few rows to a
/// dimension get more, since their scatter is less sure.
const RIDGE: f64 = 0.3;

/// Cells in the scatters of all groups together, and the min_pieces directions that one keeps.
const MAX_SCATTER_CELLS: usize = 1 << 20;
const MIN_SCATTER_DIRECTIONS: usize = 12;

/// A table's graph, and all that it takes to cut and sample it.
#[derive(Clone, Copy)]
pub struct Cutter<'a> {
    pub graph: &'a CsrGraph,
    pub points: &'a Points,
    pub settings: &'a GraphSettings,
    pub seed: u64,
    pub scratch: &'a Scratch,
    pub stage: &'a Stage<'a>,
}

/// Sampled rows of a cut.
pub struct PieceSample {
    /// Their numbers in the table.
    pub rows: Vec<u32>,
    /// Their directions along the singular vectors.
    pub sample: WeightedSample,
    /// Their directions in the embedding.
    pub points: Matrix,
    _memory: Reservation,
}

impl Cutter<'_> {
    /// Cuts the graph into `pieces`, and into `min_pieces` at least. There must be that many points.
    pub fn cut(&self, pieces: PieceCount, min_pieces: usize) -> Result<Cut> {
        let mut cut = cut::cut(self.graph, pieces, self.seed, self.scratch, self.stage)?;
        // Rows that are orthogonal to all others have no edges. Each is then a piece of its own.
        if cut.pieces < min_pieces {
            let lone = |row: u32| cut.labels[row as usize] == NONE;
            for row in self.points.first_rows(min_pieces - cut.pieces, lone, self.scratch, self.stage)? {
                cut.labels[row as usize] = cut.pieces as u32;
                cut.pieces += 1;
            }
        }
        Ok(cut)
    }

    /// Samples about the same count of rows from each piece, or all of a small one.
    pub fn sample(&self, cut: &Cut) -> Result<PieceSample> {
        self.sample_at_most(cut, MAX_PIECE_ROWS)
    }

    /// The same, with about `max_rows` rows of each.
    pub fn sample_at_most(&self, cut: &Cut, max_rows: usize) -> Result<PieceSample> {
        let rank = self.points.layout.rank;
        let wanted = (MAX_SAMPLE_CELLS / rank / cut.pieces.max(1)).clamp(MIN_PIECE_ROWS, max_rows);
        let mut sizes = vec![0; cut.pieces];
        cut.labels.iter().filter(|&&piece| piece != NONE).for_each(|&piece| sizes[piece as usize] += 1);
        let expected: usize = sizes.iter().map(|&size| wanted.min(size)).sum();
        let memory = self.stage.runtime().reserve(expected * (9 * rank + 64), "samples of the pieces")?;

        let key = Random::new(self.seed, "rows of pieces").bits();
        let subsamples: Vec<_> = sizes.iter().map(|&size| Subsample::new(key, wanted, size)).collect();
        let chosen = |row: u32| {
            subsamples
                .get(cut.labels[row as usize] as usize)
                .is_some_and(|piece| piece.contains(row as usize))
        };
        let (rows, mut points) = self.points.select(chosen, self.scratch, self.stage)?;
        let mut directions = self.settings.embedding.restore(&points);
        points.iter_rows_mut().chain(directions.iter_rows_mut()).for_each(|row| _ = normalize(row));

        let pieces: Vec<u32> = rows.iter().map(|&row| cut.labels[row as usize]).collect();
        let sampled = subspace::members(pieces.iter().copied(), cut.pieces);
        let weights = pieces
            .iter()
            .map(|&piece| sizes[piece as usize] as f32 / sampled[piece as usize].len() as f32)
            .collect();
        Ok(PieceSample {
            rows,
            sample: WeightedSample { rows: directions, weights, pieces },
            points,
            _memory: memory,
        })
    }

    /// The most directions that each of `groups` scatters keeps.
    pub fn directions(&self, groups: usize) -> usize {
        (MAX_SCATTER_CELLS / self.points.layout.rank / groups.max(1)).max(MIN_SCATTER_DIRECTIONS)
    }

    /// The scatter, in the embedding, of each of the `groups` in `labels`.
    pub fn scatters(&self, sampled: &PieceSample, labels: &[u32], groups: usize) -> Result<Vec<Scatter>> {
        let members = subspace::members(sampled.rows.iter().map(|&row| labels[row as usize]), groups);
        let rank = self.points.layout.rank;
        let largest = members.iter().map(Vec::len).max().unwrap_or(0);
        let ridge = RIDGE / rank as f64 + groups as f64 / self.points.distinct as f64;
        self.stage.runtime().collect(
            Tasks { count: groups, worker_bytes: Component::fit_bytes(largest, rank) },
            |group| {
                Scatter::of_rows(
                    &sampled.points,
                    &sampled.sample,
                    &members[group],
                    ridge,
                    self.directions(groups),
                )
            },
        )
    }
}
