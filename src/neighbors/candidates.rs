//! Lists of candidate neighbours, and their merging into the graph.
//!
//! On disk a list is a record of 64-bit words: the row, then its candidates, heaviest first.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{EdgeWeight, HashPlan};
use crate::Result;
use crate::graph::{GraphBuilder, StoredGraph, WeightedArc};
use crate::runtime::{Stage, Tasks};
use crate::store::{Partitions, Scratch};

/// An edge must weigh more than this: below it, rows are orthogonal to within rounding.
const MIN_WEIGHT: f32 = 1e-20;

/// A row's last neighbour weighs about `exp(−WEIGHT_DECAY)` of what its cosine alone would give.
const WEIGHT_DECAY: f32 = 2.0;

/// A neighbour and its weight, in one word that orders by weight and then by the earlier row.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable, Serialize, Deserialize,
)]
#[repr(transparent)]
pub struct Neighbor(pub u64);

impl Neighbor {
    /// An empty place in a list.
    pub const EMPTY: Self = Self(0);

    #[inline(always)]
    pub fn new(row: u32, weight: f32) -> Self {
        Self(if weight > MIN_WEIGHT { u64::from(weight.to_bits()) << 32 | u64::from(!row) } else { 0 })
    }

    #[inline(always)]
    pub fn exists(self) -> bool {
        self.0 != 0
    }

    #[inline(always)]
    pub fn row(self) -> u32 {
        !(self.0 as u32)
    }

    #[inline(always)]
    pub fn weight(self) -> f32 {
        f32::from_bits((self.0 >> 32) as u32)
    }
}

/// Keeps in `list` the best of it and `more`, both heaviest first. A pair of rows has the same weight
/// in every bucket, so a repeat is an equal word.
#[inline(always)]
pub fn merge(list: &mut [Neighbor], more: &[Neighbor]) {
    /// A list of up to this many neighbours is copied on the stack.
    const STACK_LIST_LENGTH: usize = 16;
    let mut short;
    let long;
    let old: &[Neighbor] = if !list[0].exists() {
        return list[..more.len()].copy_from_slice(more);
    } else if list.len() <= STACK_LIST_LENGTH {
        short = [Neighbor::EMPTY; STACK_LIST_LENGTH];
        short[..list.len()].copy_from_slice(list);
        &short
    } else {
        long = list.to_vec();
        &long
    };
    let mut i = 0;
    let mut j = 0;
    for place in list {
        let a = old[i];
        let b = more.get(j).copied().unwrap_or_default();
        *place = a.max(b);
        i += usize::from(a >= b);
        j += usize::from(b >= a);
    }
}

impl EdgeWeight {
    /// The weight of the edge to `candidate`, one of `list`.
    #[inline(always)]
    fn of(self, candidate: Neighbor, list: &[Neighbor]) -> f32 {
        match self {
            Self::Equal => 1.0,
            Self::InnerProduct => candidate.weight(),
            // The fourth power weakens the edges of a row that is near nothing. The decay weakens those
            // to a row's far neighbours, which are in another cluster when its own is small.
            Self::Local => {
                let [square, first, last] =
                    [candidate, list[0], list[list.len() - 1]].map(|edge| edge.weight().powi(2));
                let place = (first - square) / (first - last + 1e-9);
                (square * square * (1.0 - WEIGHT_DECAY / 16.0 * place).powi(16)).max(1e-12)
            }
        }
    }
}

/// One worker's buffers.
#[derive(Default)]
struct MergeBuffers {
    records: Vec<Neighbor>,
    lists: Vec<Neighbor>,
    arcs: Vec<WeightedArc>,
}

/// The bytes that a worker holds for one range of rows.
pub fn range_bytes(plan: HashPlan) -> usize {
    let row_bytes =
        (plan.affinity.neighbors + 1) * (2 * size_of::<Neighbor>() + 6 * size_of::<WeightedArc>());
    plan.ranges.nodes(0).len() * row_bytes
}

/// Merges the tables' lists a range of rows at a time, and adds each edge in both directions.
pub fn build_graph(
    tables: &[Partitions],
    plan: HashPlan,
    scratch: &Scratch,
    stage: &Stage,
) -> Result<StoredGraph> {
    let k = plan.affinity.neighbors;
    let ranges = plan.ranges;
    let readers = tables.iter().map(|table| table.file.open(scratch)).collect::<Result<Vec<_>>>()?;
    let mut builder = GraphBuilder::new(scratch, "graph", ranges, stage)?;
    stage.runtime().map_ordered(
        Tasks { count: ranges.count(), worker_bytes: range_bytes(plan) },
        MergeBuffers::default,
        |MergeBuffers { records, lists, arcs }, range| {
            let rows = ranges.nodes(range);
            lists.clear();
            lists.resize(rows.len() * k, Neighbor::EMPTY);
            for (table, reader) in tables.iter().zip(&readers) {
                reader.gather(&table.extents[range], records)?;
                for record in records.chunks_exact(k + 1) {
                    merge(&mut lists[(record[0].0 as usize - rows.start) * k..][..k], &record[1..]);
                }
            }
            arcs.clear();
            arcs.reserve_exact(2 * lists.len());
            for (source, list) in (rows.start as u32..).zip(lists.chunks_exact(k)) {
                for candidate in list.iter().filter(|candidate| candidate.exists()) {
                    let weight = plan.affinity.weight.of(*candidate, list);
                    let arc = |source, target| WeightedArc::new(source, target, weight);
                    arcs.extend([arc(source, candidate.row()), arc(candidate.row(), source)]);
                }
            }
            stage.advance(rows.len());
            Ok(ranges.group(arcs))
        },
        |arcs| builder.add(&arcs),
    )?;
    stage.read(tables.iter().map(|table| table.file.bytes).sum());
    builder.finish(stage)
}
