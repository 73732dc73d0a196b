//! The coarsened graph in memory, with the centre of each node's rows.

use super::Cutter;
use super::valleys::Valleys;
use crate::Result;
use crate::cut::communities::{self, Rung};
use crate::cut::quotient;
use crate::graph::{Edge, volume};
use crate::math::Matrix;
use crate::math::vector::{add_scaled, normalize, vectorized};
use crate::runtime::{Reservation, Runtime};
use crate::segment::prepare::Geometry;

/// Steps of averaging over neighbours, for each of the smoothed forms of the centres. The first few take out
/// what a row has of its own, and more draw a curved cluster together.
const SMOOTHING_STEPS: [usize; 2] = [3, 7];

/// Bytes that an atom's lists and labels take, beside its edges and centres.
const ATOM_BYTES: usize = 400;

/// Bytes of an edge while finer levels are found: those within clusters, and two quotients of them.
const TREE_EDGE_BYTES: usize = 24;

/// The most edges among the atoms, unless that leaves each fewer than this many. In a large table of noisy rows most
/// atoms touch, by a few stray edges.
const MAX_EDGES: usize = 1 << 20;
const MIN_ATOM_EDGES: usize = 64;

/// Groups of rows that no cluster parts.
pub struct Atoms {
    pub lists: Vec<Vec<Edge>>,
    /// The count of distinct rows in each.
    pub sizes: Vec<f32>,
    /// The direction of each one's mean point.
    pub centres: Matrix,
    /// The length of the sum of its points.
    lengths: Vec<f32>,
    /// The centres after averaging over neighbours, and after more of it.
    pub smoothed: [Matrix; 2],
    /// Their communities at every resolution.
    pub rungs: Vec<Rung>,
    pub valleys: Valleys,
    pub geometry: Geometry,
    _memory: Reservation,
}

impl Atoms {
    pub fn of(cutter: &Cutter) -> Result<Self> {
        let graph = cutter.hierarchy.coarsest();
        let rank = cutter.points.layout.rank;
        let runtime = cutter.stage.runtime();
        let memory = runtime.reserve(Self::bytes(graph.nodes, graph.edges, rank), "the coarsened graph")?;
        let mut sizes = vec![0.0; graph.nodes];
        let mut sums = Matrix::zeros(graph.nodes, rank);
        let add = |row, point: &[f32]| {
            let atom = cutter.hierarchy.ancestor(row) as usize;
            if let Some(size) = sizes.get_mut(atom) {
                *size += 1.0;
                add_scaled(sums.row_mut(atom), 1.0, point);
            }
        };
        cutter.points.for_each(|_| true, add, cutter.scratch, cutter.stage)?;
        let lists = graph.load(max_edges(graph.nodes))?;
        Self::new(lists, sizes, sums, cutter.settings.sample.geometry, memory, runtime)
    }

    /// What that many hold.
    pub fn bytes(atoms: usize, edges: usize, rank: usize) -> usize {
        atoms * (ATOM_BYTES + 3 * rank * size_of::<f32>()) + edges.min(max_edges(atoms)) * size_of::<Edge>()
    }

    /// What making them takes beside that: a further copy of their centres, or their edges as they are thinned.
    pub fn making_bytes(atoms: usize, edges: usize, rank: usize) -> usize {
        (atoms * rank * size_of::<f32>()).max(edges.min(max_edges(atoms)) * size_of::<Edge>())
    }

    /// What partitioning them takes beside that: a copy of their centres, or their edges in a tree.
    pub fn working_bytes(atoms: usize, edges: usize, rank: usize) -> usize {
        (atoms * rank * size_of::<f32>()).max(edges.min(max_edges(atoms)) * TREE_EDGE_BYTES)
    }

    /// Sets that aside.
    pub fn reserve_work(&self, runtime: &Runtime) -> Result<Reservation> {
        let edges = self.lists.iter().map(Vec::len).sum();
        runtime.reserve(
            Self::working_bytes(self.len(), edges, self.centres.cols()),
            "partitioning the coarsened graph",
        )
    }

    /// `centres` come as the sums of the points.
    fn new(
        lists: Vec<Vec<Edge>>,
        sizes: Vec<f32>,
        mut centres: Matrix,
        geometry: Geometry,
        memory: Reservation,
        runtime: &Runtime,
    ) -> Result<Self> {
        let edges = lists.iter().map(Vec::len).sum();
        let lengths = centres.iter_rows_mut().map(normalize).collect();
        let making = Self::making_bytes(lists.len(), edges, centres.cols());
        let smooth = || {
            let smoother = smoothed(&lists, &centres, SMOOTHING_STEPS[0]);
            let smoothest = smoothed(&lists, &smoother, SMOOTHING_STEPS[1]);
            Ok([smoother, smoothest])
        };
        let (rungs, smoothed) = runtime.join(making, || communities::ladder(&lists, runtime), smooth)?;
        let _making = runtime.reserve(making, "the coarsened graph")?;
        let valleys = Valleys::default();
        let atoms =
            Self { lists, sizes, centres, lengths, smoothed, rungs, valleys, geometry, _memory: memory };
        Ok(Self { valleys: Valleys::of(&atoms), ..atoms })
    }

    pub fn len(&self) -> usize {
        self.sizes.len()
    }

    /// The count of distinct rows.
    pub fn rows(&self) -> f64 {
        self.sizes.iter().copied().map(f64::from).sum()
    }

    /// An atom for each of the `count` groups in `labels`.
    pub fn merged(&self, labels: &[u32], count: usize, runtime: &Runtime) -> Result<Self> {
        let lists = quotient(&self.lists, labels, count);
        let edges = lists.iter().map(Vec::len).sum();
        let memory = runtime.reserve(Self::bytes(count, edges, self.centres.cols()), "the tree")?;
        Self::new(
            lists,
            self.group_sizes(labels, count),
            self.point_sums(labels, count),
            self.geometry,
            memory,
            runtime,
        )
    }

    /// The count of distinct rows in each group.
    pub fn group_sizes(&self, labels: &[u32], count: usize) -> Vec<f32> {
        let mut sizes = vec![0.0; count];
        labels.iter().zip(&self.sizes).for_each(|(&label, size)| sizes[label as usize] += size);
        sizes
    }

    /// The sum of `centres` over the rows of each group.
    pub fn sums(&self, centres: &Matrix, labels: &[u32], count: usize) -> Matrix {
        weighted_sums(centres, &self.sizes, labels, count)
    }

    /// The sum of the points of each group.
    pub fn point_sums(&self, labels: &[u32], count: usize) -> Matrix {
        weighted_sums(&self.centres, &self.lengths, labels, count)
    }
}

fn weighted_sums(centres: &Matrix, weights: &[f32], labels: &[u32], count: usize) -> Matrix {
    let mut sums = Matrix::zeros(count, centres.cols());
    vectorized(
        #[inline(always)]
        || {
            for ((centre, &weight), &label) in centres.iter_rows().zip(weights).zip(labels) {
                add_scaled(sums.row_mut(label as usize), weight, centre);
            }
        },
    );
    sums
}

fn max_edges(atoms: usize) -> usize {
    MAX_EDGES.max(MIN_ATOM_EDGES * atoms)
}

/// `centres` after each has become the mean direction of its neighbours', `steps` times over.
fn smoothed(lists: &[Vec<Edge>], centres: &Matrix, steps: usize) -> Matrix {
    let mut current = centres.clone();
    let mut next = centres.clone();
    for _ in 0..steps {
        vectorized(
            #[inline(always)]
            || {
                for (edges, mean) in
                    lists.iter().zip(next.iter_rows_mut()).filter(|(edges, _)| !edges.is_empty())
                {
                    let total = volume(edges);
                    mean.fill(0.0);
                    for edge in edges {
                        add_scaled(mean, edge.weight / total, current.row(edge.target as usize));
                    }
                    normalize(mean);
                }
            },
        );
        std::mem::swap(&mut current, &mut next);
    }
    current
}
