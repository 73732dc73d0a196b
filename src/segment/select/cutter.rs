//! The graph cut into pieces, with a bounded sample of each.

use std::ops::Range;

use crate::Result;
use crate::cut::{self, Cut, Hierarchy, PieceCount, quotient};
use crate::graph::{CsrGraph, Edge, NONE, composed, members};
use crate::math::{Matrix, Random, Subsample};
use crate::neighbors::Points;
use crate::runtime::{Reservation, Stage, Tasks};
use crate::segment::SegmentOptions;
use crate::segment::prepare::GraphSettings;
use crate::store::Scratch;
use crate::subspace::{MergeOrder, MergePath, Scatter, WeightedSample};

/// The most atoms, and the most cells in their centres, unless the clusters need more.
const MAX_ATOMS: usize = 1 << 14;
const MAX_ATOM_CELLS: usize = 1 << 21;
const MIN_ATOMS_PER_CLUSTER: usize = 8;

/// Pieces for each cluster, and the fewest pieces.
const PIECES_PER_CLUSTER: f64 = 2.5;
const MIN_PIECES: usize = 5;

/// Rows sampled from a piece, unless `MAX_SAMPLE_CELLS` allows fewer, and the fewest.
pub const MAX_PIECE_ROWS: usize = 1000;
const MIN_PIECE_ROWS: usize = 48;
pub const MAX_SAMPLE_CELLS: usize = 3 << 20;

/// The ridge at which groups of points are compared, times the rank. Groups with few rows to a
/// dimension get more, since their scatter is less sure.
const RIDGE: f64 = 0.3;

/// Cells in the scatters of all groups together, and the fewest directions that one keeps.
const MAX_SCATTER_CELLS: usize = 1 << 20;
const MIN_SCATTER_DIRECTIONS: usize = 12;

/// The power of the graph's link in the cost of a merge. It doubles as pieces grow past `LINK_ROWS`,
/// since a link of many edges is surer. The loss alone would favour clusters of equal size.
const LINK_POWER: f64 = 0.2;
const LINK_ROWS: f64 = 48.0;

/// A table's graph, coarsened to atoms, and all that it takes to cut and sample it.
pub struct Cutter<'a> {
    pub hierarchy: Hierarchy<'a>,
    pub points: &'a Points,
    pub settings: &'a GraphSettings,
    pub seed: u64,
    pub scratch: &'a Scratch,
    pub stage: &'a Stage<'a>,
}

/// A cut of the atoms, and a sample of its pieces.
pub struct Pieces {
    pub cut: Cut,
    pub sampled: PieceSample,
}

/// Sampled rows of a cut.
pub struct PieceSample {
    /// Their directions along the singular vectors.
    pub sample: WeightedSample,
    /// Their directions in the embedding.
    pub points: Matrix,
    _memory: Reservation,
}

/// The atoms that a graph is coarsened to.
pub fn atoms_for(clusters: Option<usize>, rank: usize) -> usize {
    MAX_ATOMS.min(MAX_ATOM_CELLS / rank).max(MIN_ATOMS_PER_CLUSTER * clusters.unwrap_or(1))
}

/// The pieces that are cut to be merged into `clusters`.
pub fn pieces_for(clusters: usize) -> usize {
    ((PIECES_PER_CLUSTER * clusters as f64) as usize).max(MIN_PIECES)
}

/// The rows that are sampled from each of that many `pieces`, up to `max_rows`.
pub fn piece_rows(pieces: usize, rank: usize, max_rows: usize) -> usize {
    (MAX_SAMPLE_CELLS / rank / pieces.max(1)).clamp(MIN_PIECE_ROWS, max_rows)
}

/// The most rows that are sampled from up to that many `pieces`.
pub fn sample_rows(pieces: usize, rank: usize) -> usize {
    (MAX_SAMPLE_CELLS / rank).max(MIN_PIECE_ROWS * pieces)
}

/// What a [`PieceSample`] of that many `rows` holds, with a mixture's record of each.
pub fn sample_bytes(rows: usize, rank: usize) -> usize {
    rows * (8 * rank + 96)
}

fn scatter_directions(pieces: usize, rank: usize) -> usize {
    (MAX_SCATTER_CELLS / rank / pieces).max(MIN_SCATTER_DIRECTIONS)
}

/// What the scatters of that many `pieces` hold.
pub fn merge_bytes(pieces: usize, rank: usize) -> usize {
    size_of::<f64>() * pieces * scatter_directions(pieces, rank).min(rank) * rank
}

impl<'a> Cutter<'a> {
    /// Coarsens `graph`. In a small table, each distinct row is an atom.
    pub fn new(
        graph: &'a CsrGraph,
        points: &'a Points,
        settings: &'a GraphSettings,
        options: &SegmentOptions,
        scratch: &'a Scratch,
        stage: &'a Stage<'a>,
    ) -> Result<Self> {
        let atoms = atoms_for(options.clusters, points.layout.rank);
        let coarsened = (points.distinct > atoms).then(|| Hierarchy::coarsen(graph, atoms, scratch, stage));
        let hierarchy = match coarsened.transpose()?.filter(Hierarchy::has_levels) {
            Some(hierarchy) => hierarchy,
            None => {
                let mut rows = Vec::new();
                points.for_each(|_| true, |row, _| rows.push(row), scratch, stage)?;
                Hierarchy::of_nodes(graph, &rows, scratch, stage)?
            }
        };
        Ok(Self { hierarchy, points, settings, seed: options.seed, scratch, stage })
    }

    /// Cuts the atoms into `count` pieces, and into `min_pieces` at least if there are that many atoms.
    pub fn pieces(&self, count: PieceCount, min_pieces: usize) -> Result<Pieces> {
        self.with_sample(self.cut(count, min_pieces)?)
    }

    fn with_sample(&self, cut: Cut) -> Result<Pieces> {
        let wanted = piece_rows(cut.pieces, self.points.layout.rank, MAX_PIECE_ROWS);
        let sampled = self.sample(&self.hierarchy.project(&cut.labels), 0..cut.pieces, wanted)?;
        Ok(Pieces { cut, sampled })
    }

    fn cut(&self, count: PieceCount, min_pieces: usize) -> Result<Cut> {
        let mut cut = cut::cut(self.hierarchy.coarsest(), count, self.seed, self.scratch, self.stage)?;
        // Rows that are orthogonal to all others have no edges. Each is then a piece of its own.
        for lone in
            cut.labels.iter_mut().filter(|label| **label == NONE).take(min_pieces.saturating_sub(cut.pieces))
        {
            *lone = cut.pieces as u32;
            cut.pieces += 1;
        }
        Ok(cut)
    }

    /// The paper's clusters: a cut straight into `count`. Only connected components beyond that count are merged.
    /// `lists` are the atoms' edges.
    pub fn direct_cut(&self, lists: &[Vec<Edge>], count: usize) -> Result<Vec<u32>> {
        let cut = self.cut(PieceCount::Exactly(count), count)?;
        if cut.pieces <= count {
            return Ok(cut.labels);
        }
        self.merge(self.with_sample(cut)?, lists, count)
    }

    /// Samples about `wanted` rows from each of `pieces`, or all of a small one, and numbers those pieces from 0.
    /// `labels` are the rows'.
    pub fn sample(&self, labels: &[u32], pieces: Range<usize>, wanted: usize) -> Result<PieceSample> {
        let rank = self.points.layout.rank;
        let place = |label: u32| pieces.contains(&(label as usize)).then(|| label as usize - pieces.start);
        let mut sizes = vec![0; pieces.len()];
        labels.iter().filter_map(|&label| place(label)).for_each(|piece| sizes[piece] += 1);
        let expected: usize = sizes.iter().map(|&size| wanted.min(size)).sum();
        let memory = self.stage.runtime().reserve(sample_bytes(expected, rank), "samples of the pieces")?;

        let key = Random::new(self.seed, "rows of pieces").bits();
        let subsamples: Vec<_> = sizes.iter().map(|&size| Subsample::new(key, wanted, size)).collect();
        let chosen = |row: u32| {
            place(labels[row as usize]).is_some_and(|piece| subsamples[piece].contains(row as usize))
        };
        let (rows, points) = self.points.select(chosen, self.scratch, self.stage)?;
        let directions = self.settings.embedding.restore(&points).unit_rows();

        let of_rows: Vec<u32> = rows.iter().map(|&row| labels[row as usize] - pieces.start as u32).collect();
        let sampled = members(of_rows.iter().copied(), pieces.len());
        let weight = |&piece: &u32| sizes[piece as usize] as f32 / sampled[piece as usize].len() as f32;
        let weights = of_rows.iter().map(weight).collect();
        Ok(PieceSample {
            sample: WeightedSample { rows: directions, weights, pieces: of_rows },
            points,
            _memory: memory,
        })
    }

    /// Each atom's cluster, once the pieces are joined by subspace until `count` are left.
    pub fn merge(
        &self,
        Pieces { cut, sampled }: Pieces,
        lists: &[Vec<Edge>],
        count: usize,
    ) -> Result<Vec<u32>> {
        if cut.pieces <= count {
            return Ok(cut.labels);
        }
        let runtime = self.stage.runtime();
        let rank = self.points.layout.rank;
        let directions = scatter_directions(cut.pieces, rank);
        let _memory = runtime.reserve(merge_bytes(cut.pieces, rank), "merging the pieces")?;
        let rows = self.points.distinct as f64 / cut.pieces as f64;
        let ridge = RIDGE / rank as f64 + rows.recip();
        let members = members(sampled.sample.pieces.iter().copied(), cut.pieces);
        let largest = members.iter().map(Vec::len).max().unwrap_or(0);
        let scatters = runtime.collect(
            Tasks { count: cut.pieces, worker_bytes: Scatter::making_bytes(largest, rank) },
            |piece| Scatter::of_rows(&sampled.points, &sampled.sample, &members[piece], ridge, directions),
        )?;
        let links = quotient(lists, &cut.labels, cut.pieces);
        let order =
            MergeOrder::Linked { links: &links, power: LINK_POWER * (1.0 + rows / (rows + LINK_ROWS)) };
        let clusters = MergePath::new(scatters, order, count, directions, runtime)?.clusters(count);
        Ok(composed(&cut.labels, &clusters))
    }
}
