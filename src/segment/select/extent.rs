//! The memory that it takes to go from a graph to its clusters, known before there is a graph.

use super::candidates::kmeans_bytes;
use super::conviction::silhouette_bytes;
use super::cutter::{self, MAX_ATOM_CELLS, MAX_ATOMS, MIN_ATOMS_PER_CLUSTER, pieces_for};
use super::{Atoms, Judge, local, subspaces};
use crate::cut;
use crate::runtime::{Case, THREAD_BYTES, peak};
use crate::segment::label::Classifier;
use crate::subspace::Component;

/// Clusters times the rank that are planned for when their count is not given: 512 and 10,000 at the default rank.
const USUAL_CLUSTER_CELLS: usize = 1 << 16;
const GENEROUS_CLUSTER_CELLS: usize = 10_000 << 7;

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
    /// That of the trials on a sample of up to that many `rows`.
    pub fn of_pilot(self, rows: usize) -> Self {
        let rows = rows.min(self.rows);
        let asked = self.asked.map(|asked| asked.min(MAX_TRIAL_CLUSTERS));
        Self { rows, neighbors: self.neighbors.min(rows), asked, ..self }
    }

    /// The most groups that the rows may fall into by themselves.
    fn natural_groups(self) -> usize {
        let cells = if self.case == Case::Usual { USUAL_CLUSTER_CELLS } else { GENEROUS_CLUSTER_CELLS };
        (cells / self.rank).min(MAX_ATOMS)
    }

    fn clusters(self) -> usize {
        self.natural_groups().max(self.asked.unwrap_or(0)).min(self.rows)
    }

    fn atoms(self) -> usize {
        let affordable = MAX_ATOMS.min(MAX_ATOM_CELLS / self.rank);
        // Coarsening stalls on groups that are apart.
        let stalled = (2 * self.natural_groups()).min(cut::MAX_COARSEST_NODES);
        affordable.max(stalled).max(MIN_ATOMS_PER_CLUSTER * self.asked.unwrap_or(1)).min(self.rows)
    }

    /// The most that the components of a model hold.
    pub fn components_bytes(self) -> usize {
        Classifier::components_bytes(self.clusters(), self.rank * self.axes())
    }

    /// The most dimensions of all those components together.
    pub fn axes(self) -> usize {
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
        let cut_pieces = if self.case == Case::Usual { asked_pieces } else { pieces };

        let sampled = cutter::sample_rows(pieces, rank).min(rows);
        let sample = cutter::sample_bytes(sampled, rank);
        let fitting = Component::fit_bytes(sampled.min(cutter::MAX_SAMPLE_CELLS / rank), rank) + THREAD_BYTES;
        let cutting = cut::bytes(atoms, atom_edges, cut_pieces);
        let held = Atoms::bytes(atoms, atom_edges, rank);
        let working = kmeans_bytes(atoms, self.clusters()).max(silhouette_bytes(atoms, rank)) + THREAD_BYTES;
        let judge = Judge::bytes(Judge::rows(self.clusters(), rank, rows), rank);
        let merging = cutter::merge_bytes(pieces, rank);
        let comparing = peak([working, merging + fitting, cut::sweep_bytes(atom_edges)]);
        let streaming = cut::streaming_bytes(edges);
        cut::labels_bytes(rows)
            + peak([
                streaming,
                held + judge + cutting.max(sample + comparing),
                sample + size_of::<f32>() * rank * self.axes() + fitting,
            ])
    }
}
