//! The memory that it takes to go from a graph to its clusters, known before there is a graph.

use super::candidates::kmeans_bytes;
use super::conviction::silhouette_bytes;
use super::cutter::{self, atoms_for, pieces_for};
use super::{Atoms, Judge, local, subspaces};
use crate::cut;
use crate::runtime::{Case, THREAD_BYTES, peak};
use crate::segment::label::Classifier;
use crate::segment::prepare::settings::DEFAULT_RANK;
use crate::subspace::{Component, Mixture, Scatter};

/// The groups that are planned for when their count is not given, at the default rank or less. At a higher one they
/// are fewer in proportion.
const USUAL_GROUPS: usize = 512;
const GENEROUS_GROUPS: usize = 10_000;

/// The most clusters of a pilot's trial.
pub const MAX_TRIAL_CLUSTERS: usize = 40;

/// Bounds on a graph and on what is found in it.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    pub rows: usize,
    pub rank: usize,
    pub neighbors: usize,
    /// The count of clusters, if it is given.
    pub asked: Option<usize>,
    pub case: Case,
}

impl Extent {
    /// That of the trials on a sample of that many `rows`.
    pub fn of_trial(self, rows: usize) -> Self {
        let asked = self.asked.map(|asked| asked.min(MAX_TRIAL_CLUSTERS));
        Self { rows, neighbors: self.neighbors.min(rows), asked, ..self }
    }

    /// The most groups that the rows may fall into by themselves.
    fn natural_groups(self) -> usize {
        let groups = if self.case == Case::Usual { USUAL_GROUPS } else { GENEROUS_GROUPS };
        groups * DEFAULT_RANK / self.rank.max(DEFAULT_RANK)
    }

    fn clusters(self) -> usize {
        self.natural_groups().max(self.asked.unwrap_or(0)).min(self.rows)
    }

    fn atoms(self) -> usize {
        // Coarsening stalls on groups that are apart.
        let stalled = (2 * self.natural_groups()).min(cut::MAX_COARSEST_NODES);
        atoms_for(self.asked, self.rank).max(stalled).min(self.rows)
    }

    /// The most that the components of a model hold.
    pub fn components_bytes(self) -> usize {
        Classifier::components_bytes(self.clusters(), self.rank * self.axes())
    }

    /// The most dimensions of all those components together.
    fn axes(self) -> usize {
        local::cells(self.clusters(), self.rank, self.rows) / self.rank
    }

    /// The most that [`propose`](super::propose()) holds, with the labels of the cut.
    pub fn cut_bytes(self) -> usize {
        let Self { rows, rank, .. } = self;
        let edges = 2 * self.neighbors * rows;
        let atoms = self.atoms();
        let atom_edges = edges.min(atoms * atoms);
        let asked_pieces = pieces_for(self.asked.unwrap_or(0)).max(subspaces::DEFAULT_PIECES);
        let pieces =
            self.natural_groups().min(pieces_for(subspaces::MAX_RECUT_PIECES)).max(asked_pieces).min(atoms);

        let sampled = cutter::sample_rows(pieces, rank).min(rows);
        let sample = cutter::sample_bytes(sampled, rank);
        let fitting = |rows| Component::fit_bytes(rows, rank) + THREAD_BYTES;
        let cutting = cut::bytes(atoms, atom_edges, pieces);
        // One subspace may take up all pieces, and one cluster all that the judge has.
        let mixing =
            Mixture::WORKING_CELL_BYTES * rank * self.axes() + fitting(cutter::MAX_PIECE_ROWS.min(rows));
        let searching =
            cutting.max(sample + mixing.max(fitting(sampled.min(cutter::MAX_SAMPLE_CELLS / rank))));
        let judged = Judge::rows(self.clusters(), rank, rows);
        let judge = Judge::bytes(judged, rank);
        let scattering = Scatter::making_bytes(cutter::MAX_PIECE_ROWS.min(rows), rank) + THREAD_BYTES;
        let with_pieces = peak([
            Atoms::making_bytes(atoms, atom_edges, rank) + THREAD_BYTES,
            silhouette_bytes(atoms, rank) + THREAD_BYTES,
            judge + judge.max(cutter::merge_bytes(pieces, rank) + scattering),
        ]);
        let partitioning = Atoms::working_bytes(atoms, atom_edges, rank)
            + kmeans_bytes(atoms, self.clusters())
            + THREAD_BYTES;
        let without_pieces = judge + peak([cutting, partitioning, fitting(judged)]);
        let choosing = Atoms::bytes(atoms, atom_edges, rank) + without_pieces.max(sample + with_pieces);
        cut::labels_bytes(rows) + peak([cut::streaming_bytes(edges), searching, choosing])
    }
}
