//! Building a graph from edges in any order: one write and one read of them all.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::csr::CsrChunk;
use super::{Edge, EdgeAccumulator, StoredGraph};
use crate::Result;
use crate::runtime::{Stage, THREAD_BYTES, Tasks};
use crate::store::{Extent, Grouped, Partitioner, Scratch};

/// Edges sorted at a time, so that the sort stays in cache.
const RANGE_EDGES: usize = 1 << 18;

/// The most ranges. Each has a write buffer, so a larger graph takes larger ranges instead.
const MAX_RANGES: usize = 1024;

/// The most edges in a chunk, the unit of parallel work on a graph, unless one node has more.
const MAX_CHUNK_EDGES: usize = 1 << 16;
const MIN_CHUNK_EDGES: usize = 256;

/// The fewest chunks, so that even a small graph's moves are committed in several waves.
const MIN_CHUNKS: usize = 32;

fn chunk_edges(edges: usize) -> usize {
    (edges / MIN_CHUNKS).clamp(MIN_CHUNK_EDGES, MAX_CHUNK_EDGES)
}

/// About the most bytes of a chunk of a graph with that many `edges`.
pub fn chunk_bytes(edges: usize) -> usize {
    chunk_edges(edges) * (size_of::<Edge>() + 1)
}

/// An edge in one direction.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WeightedArc {
    /// The node whose list it goes in.
    pub source: u32,
    /// The other end, and the weight.
    pub edge: Edge,
}

impl WeightedArc {
    /// The arc from `source` to `target`.
    #[inline(always)]
    pub fn new(source: u32, target: u32, weight: f32) -> Self {
        Self { source, edge: Edge { target, weight } }
    }
}

/// A split of the nodes into ranges whose length is a power of two.
#[derive(Debug, Clone, Copy)]
pub struct NodeRanges {
    nodes: usize,
    shift: u32,
}

impl NodeRanges {
    /// Ranges for a graph of about `edges` edges.
    pub fn new(nodes: usize, edges: usize) -> Self {
        Self { nodes, shift: nodes.div_ceil(Self::aim(edges)).next_power_of_two().ilog2() }
    }

    /// The count of ranges, before their length is rounded up.
    fn aim(edges: usize) -> usize {
        edges.div_ceil(RANGE_EDGES).clamp(1, MAX_RANGES)
    }

    pub fn count(self) -> usize {
        self.nodes.div_ceil(1 << self.shift)
    }

    /// The range that holds `node`.
    #[inline(always)]
    pub fn of(self, node: usize) -> usize {
        node >> self.shift
    }

    pub fn nodes(self, range: usize) -> Range<usize> {
        range << self.shift..self.nodes.min((range + 1) << self.shift)
    }

    /// Sorts one task's arcs by range, for [`GraphBuilder::add`].
    pub fn group(self, arcs: &[WeightedArc]) -> Grouped<WeightedArc> {
        Grouped::new(self.count(), 1, || arcs.iter().map(|&arc| (self.of(arc.source as usize), [arc])))
    }
}

/// A graph being built. The caller adds both directions of each edge; repeats are summed.
pub struct GraphBuilder<'a> {
    scratch: &'a Scratch,
    name: String,
    ranges: NodeRanges,
    arcs: Partitioner,
}

/// A range's chunks, ready to write.
#[derive(Default)]
struct SortedRange {
    words: Vec<u32>,
    chunks: Vec<CsrChunk>,
    nodes_with_edges: usize,
    edges: usize,
    volume: f64,
}

/// One worker's buffers.
#[derive(Default)]
struct RangeSorter {
    arcs: Vec<WeightedArc>,
    ends: Vec<usize>,
    edges: Vec<Edge>,
    accumulator: EdgeAccumulator,
}

impl<'a> GraphBuilder<'a> {
    pub fn new(scratch: &'a Scratch, name: &str, ranges: NodeRanges, stage: &Stage) -> Result<Self> {
        let arcs = Partitioner::create(scratch, &format!("{name}.arcs"), ranges.count(), stage.runtime())?;
        Ok(Self { scratch, name: name.to_owned(), ranges, arcs })
    }

    /// About the most that one holds with one worker, for a graph of that many `edges`. Ranges are up to twice as long
    /// as they aim to be, and some of their nodes have more edges than others.
    pub fn bytes(edges: usize) -> usize {
        let ranges = NodeRanges::aim(edges);
        let largest = edges.min(3 * edges / ranges) * size_of::<WeightedArc>();
        Partitioner::bytes(ranges).max(3 * largest) + THREAD_BYTES
    }

    /// Adds arcs, as [`NodeRanges::group`] sorted them.
    pub fn add(&mut self, arcs: &Grouped<WeightedArc>) -> Result<()> {
        self.arcs.add(arcs)
    }

    /// Sorts each range and writes the graph.
    pub fn finish(self, stage: &Stage) -> Result<StoredGraph> {
        let Self { scratch, name, ranges, arcs } = self;
        let arcs = arcs.seal()?;
        let reader = arcs.file.open(scratch)?;
        let mut file = scratch.create(&name)?;
        let largest = arcs.extents.iter().map(|extents| Extent::total(extents)).max().unwrap_or(0);
        let chunk_edges = chunk_edges(arcs.file.bytes as usize / size_of::<WeightedArc>());
        let mut all = SortedRange::default();
        stage.runtime().map_ordered(
            Tasks { count: ranges.count(), worker_bytes: 3 * largest + (16 << ranges.shift) },
            RangeSorter::default,
            |sorter, range| {
                reader.gather(&arcs.extents[range], &mut sorter.arcs)?;
                sorter.sort(ranges.nodes(range));
                Ok(sorter.encode(ranges.nodes(range), chunk_edges))
            },
            |range| {
                let start = file.put(&range.words)?;
                all.chunks.extend(
                    range.chunks.into_iter().map(|chunk| CsrChunk { offset: start + chunk.offset, ..chunk }),
                );
                all.nodes_with_edges += range.nodes_with_edges;
                all.edges += range.edges;
                all.volume += range.volume;
                Ok(())
            },
        )?;
        scratch.remove(&arcs.file.name);
        stage.runtime().discard(reader);
        let SortedRange { chunks, nodes_with_edges, edges, volume, .. } = all;
        let file = file.seal();
        stage.read(arcs.file.bytes);
        stage.wrote(arcs.file.bytes + file.bytes);
        Ok(StoredGraph { file, nodes: ranges.nodes, nodes_with_edges, edges, volume, chunks })
    }
}

impl RangeSorter {
    /// Counting sort of `arcs` by source, into `edges` and `ends`.
    fn sort(&mut self, nodes: Range<usize>) {
        let Self { arcs, ends, edges, .. } = self;
        ends.clear();
        ends.resize(nodes.len(), 0);
        arcs.iter().for_each(|arc| ends[arc.source as usize - nodes.start] += 1);
        ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        edges.resize(arcs.len(), Edge::zeroed());
        for arc in arcs.iter() {
            let end = &mut ends[arc.source as usize - nodes.start];
            edges[*end] = arc.edge;
            *end += 1;
        }
    }

    /// Sums repeated edges, and lays the sorted ones out in chunks of about `chunk_edges`.
    fn encode(&mut self, nodes: Range<usize>, chunk_edges: usize) -> SortedRange {
        let Self { ends, edges, accumulator, .. } = self;
        let mut sorted = SortedRange {
            words: Vec::with_capacity(2 * (edges.len() + nodes.len())),
            ..SortedRange::default()
        };
        let mut first = 0;
        let mut start = 0;
        while first < nodes.len() {
            let count =
                ends[first..].partition_point(|&end| end <= start + chunk_edges).clamp(1, MAX_CHUNK_EDGES);
            let words = &mut sorted.words;
            let head = words.len();
            let body = words.len() + count.next_multiple_of(2);
            words.resize(body, 0);
            for (place, &end) in ends[first..first + count].iter().enumerate() {
                let mut degree = 0.0;
                for &(target, weight) in
                    accumulator.sum(edges[start..end].iter().map(|edge| (edge.target, edge.weight)))
                {
                    words.extend([target, weight.to_bits()]);
                    degree += f64::from(weight);
                }
                words[head + place] = ((words.len() - body) / 2) as u32;
                sorted.volume += degree;
                sorted.nodes_with_edges += usize::from(end > start);
                start = end;
            }
            sorted.edges += (words.len() - body) / 2;
            let nodes = nodes.start + first..nodes.start + first + count;
            sorted.chunks.push(CsrChunk { nodes, offset: 4 * head as u64, bytes: 4 * (words.len() - head) });
            first += count;
        }
        sorted
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::Runtime;
    use crate::graph::CsrGraph;
    use crate::math::{Matrix, Random};

    /// The graph with these edges, each in both directions.
    pub fn graph_of(nodes: usize, edges: &[(u32, u32, f32)], scratch: &Scratch) -> CsrGraph {
        let arc = WeightedArc::new;
        let arcs: Vec<WeightedArc> =
            edges.iter().flat_map(|&(a, b, w)| [arc(a, b, w), arc(b, a, w)]).collect();
        let runtime = Runtime::default();
        let ranges = NodeRanges::new(nodes, 5 * RANGE_EDGES);
        let stage = runtime.uncounted_stage("test");
        let mut builder = GraphBuilder::new(scratch, "graph", ranges, &stage).unwrap();
        arcs.chunks(1000).for_each(|arcs| builder.add(&ranges.group(arcs)).unwrap());
        builder.finish(&stage).unwrap().open(scratch).unwrap()
    }

    #[test]
    fn a_graph_of_too_many_edges_loads_each_nodes_heaviest_in_both_directions() {
        let mut random = Random::new(0, "test");
        let pairs = (0..200).flat_map(|a| (a..200).map(move |b| (a, b)));
        let edges = Vec::from_iter(pairs.map(|(a, b)| (a, b, 0.1 + random.uniform() as f32)));
        let graph = graph_of(200, &edges, &Scratch::temporary(None).unwrap());
        let [all, thinned] = [usize::MAX, 4000].map(|most| graph.load(most).unwrap());
        assert!((2000..=4000).contains(&thinned.iter().map(Vec::len).sum::<usize>()));
        for (node, (all, kept)) in (0..).zip(all.iter().zip(&thinned)) {
            let heaviest = all.iter().max_by(|a, b| a.weight.total_cmp(&b.weight)).unwrap();
            assert!(kept.contains(heaviest) && kept.iter().any(|edge| edge.target == node));
            let has_reverse =
                |edge: &Edge| thinned[edge.target as usize].contains(&Edge { target: node, ..*edge });
            assert!(kept.iter().all(|edge| all.contains(edge) && has_reverse(edge)));
        }
    }

    #[test]
    fn matches_a_dense_matrix() {
        let mut random = Random::new(0, "test");
        for (nodes, count) in [(1, 0), (7, 5), (300, 200), (90, 9000)] {
            let mut end = || random.below(nodes) as u32;
            let edges: Vec<_> = (0..count).map(|i| (end(), end(), 1.0 + (i % 3) as f32)).collect();
            let mut expected = Matrix::<f32>::zeros(nodes, nodes);
            for &(a, b, weight) in &edges {
                expected[(a as usize, b as usize)] += weight;
                expected[(b as usize, a as usize)] += weight;
            }
            let graph = graph_of(nodes, &edges, &Scratch::temporary(None).unwrap());
            let mut found = Matrix::zeros(nodes, nodes);
            for (node, edges) in graph.load(usize::MAX).unwrap().iter().enumerate() {
                edges.iter().for_each(|edge| found[(node, edge.target as usize)] = edge.weight);
            }
            assert_eq!(found, expected);
            assert_eq!(graph.volume, expected.values().iter().map(|&weight| f64::from(weight)).sum::<f64>());
            assert_eq!(graph.edges, expected.values().iter().filter(|&&weight| weight > 0.0).count());
        }
    }
}
