//! The k-sparse affinity graph, from locality-sensitive hash tables whose buckets are on disk.
//!
//! Each table reads the embedding, writes it again bucket by bucket, searches each bucket, and writes
//! the candidates by range of rows. Tables are added until the estimated recall is high
//! enough. Then one pass merges the candidates and builds the graph. No memory is held for each row.
//!
//! The paper hashes by random directions and stores each row with both signs. Here a row goes to the
//! direction with the largest absolute product, which treats both signs alike, and the directions are
//! rows of the bucket being split, which follows the data and needs about half as many tables.

mod buckets;
mod candidates;
mod copies;
mod disk_bucket;
mod hash;
mod memory_bucket;
mod points;
mod recall;
mod search;

use serde::{Deserialize, Serialize};

use crate::graph::{GraphBuilder, NodeRanges, StoredGraph};
use crate::math::{Random, hash as mix};
use crate::runtime::{THREAD_BYTES, peak};
use crate::store::{Checkpoint, Partitioner, Partitions, Scratch, Sealed};
use crate::{Result, Runtime};
pub use copies::{CopyGrid, ROUNDING_RADIUS, copy_radius, first_copies};
use disk_bucket::DiskBucket;
pub use points::{Points, PointsWriter, RecordLayout};
use recall::RecallEstimate;

/// Rows in a bucket of a large table. The search costs this many products a row.
const MIN_BUCKET_ROWS: usize = 128;

/// Inner products that one hash table may cost, as rows times bucket size. Fewer rows get larger buckets.
const PRODUCT_BUDGET: usize = 1 << 26;

/// The most rows in a bucket of a table that is hashed at all.
const MAX_BUCKET_ROWS: usize = 1024;

/// A table of at most this many rows is one bucket, and its graph is exact.
const MAX_EXACT_ROWS: usize = 4096;

/// The fewest hash tables. One alone would leave its buckets as connected components.
const MIN_TABLES: usize = 2;

/// The most hash tables, whatever the recall.
const MAX_TABLES: usize = 12;

/// The estimated recall at which no hash table is added.
const TARGET_RECALL: f64 = 0.97;

/// How rows are joined.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Affinity {
    /// Edges kept for each row.
    pub neighbors: usize,
    pub weight: EdgeWeight,
}

/// The weight of an edge.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum EdgeWeight {
    /// One, whatever the angle.
    Equal,
    /// A power of the absolute cosine, falling further from a row's nearest neighbour to its last.
    Local,
    /// The absolute inner product, as in the paper's equation 4.
    InnerProduct,
}

/// A neighbour graph, and how it was found.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NeighborGraph {
    /// A node for each row.
    pub graph: StoredGraph,
    pub tables: usize,
    /// The share of some sampled rows' edges that are as heavy as those that an exact search finds.
    pub recall: f64,
}

impl Checkpoint for NeighborGraph {
    fn files(&self) -> Vec<&Sealed> {
        vec![&self.graph.file]
    }
}

/// The candidates from one hash table, and the recall of all the tables up to it.
#[derive(Serialize, Deserialize)]
struct SearchedTable {
    candidates: Partitions,
    recall: RecallEstimate,
}

impl Checkpoint for SearchedTable {
    fn files(&self) -> Vec<&Sealed> {
        vec![&self.candidates.file]
    }
}

impl Checkpoint for Points {
    fn files(&self) -> Vec<&Sealed> {
        vec![&self.file, &self.duplicates]
    }
}

/// What one hash table needs to know.
#[derive(Debug, Clone, Copy)]
struct HashPlan {
    layout: RecordLayout,
    affinity: Affinity,
    /// The most rows in a bucket.
    bucket_rows: usize,
    /// The key of this table's random choices.
    key: u64,
    ranges: NodeRanges,
}

impl HashPlan {
    /// For `count` distinct points among that many `rows`.
    fn new(layout: RecordLayout, rows: usize, count: usize, affinity: Affinity, seed: u64) -> Self {
        let neighbors = affinity.neighbors.min(count.saturating_sub(1)).max(1);
        let bucket_rows = if count <= MAX_EXACT_ROWS {
            MAX_EXACT_ROWS
        } else {
            (PRODUCT_BUDGET / count).clamp(MIN_BUCKET_ROWS, MAX_BUCKET_ROWS)
        };
        Self {
            layout,
            affinity: Affinity { neighbors, ..affinity },
            bucket_rows: bucket_rows.max(4 * neighbors),
            key: Random::new(seed, "hash tables").bits(),
            // A range has a list for each of its rows, repeated or not.
            ranges: NodeRanges::new(rows, 2 * neighbors * rows),
        }
    }

    /// The plan of table number `index`. Rows that need more than the fewest tables are hard to hash,
    /// and larger buckets then gain more than further small ones.
    fn of_table(self, index: usize) -> Self {
        let doubled = self.bucket_rows << (index + 1).saturating_sub(MIN_TABLES);
        Self {
            key: mix(self.key, index as u64),
            bucket_rows: doubled.min(MAX_BUCKET_ROWS).max(self.bucket_rows),
            ..self
        }
    }
}

/// The most that [`connect`] holds with one worker, for that many `rows` of `rank` coordinates.
pub fn bytes(rows: usize, rank: usize, neighbors: usize) -> usize {
    let affinity = Affinity { neighbors, weight: EdgeWeight::Equal };
    let plan = HashPlan::new(RecordLayout { rank }, rows, rows, affinity, 0).of_table(MAX_TABLES - 1);
    let splitting =
        Partitioner::bytes(hash::MAX_CHILDREN) + DiskBucket::SCAN_BYTES + RecallEstimate::bytes(plan);
    let worker =
        peak([plan.loaded_bytes(plan.last_split_rows().min(rows)), splitting, candidates::range_bytes(plan)]);
    let searching = Partitioner::bytes(plan.ranges.count()) + worker + THREAD_BYTES;
    searching.max(GraphBuilder::bytes(2 * neighbors * rows))
}

/// Joins each of `points` to its nearest. Each table, and the graph, is a checkpoint.
pub fn connect(
    points: &Points,
    affinity: Affinity,
    seed: u64,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<NeighborGraph> {
    let mut tables = Vec::new();
    let neighbors = scratch.checkpoint(runtime, "graph", || {
        let plan = HashPlan::new(points.layout, points.rows, points.distinct, affinity, seed);
        let recall = search_tables(points, plan, &mut tables, scratch, runtime)?;
        let stage = runtime.stage("graph", points.rows, "rows");
        let graph = candidates::build_graph(&tables, plan, scratch, &stage)?;
        Ok(NeighborGraph { graph, tables: tables.len(), recall })
    })?;
    // Only once the graph's checkpoint is written can a retry do without these.
    scratch.discard(tables.iter().map(|table| table.file.name.as_str()), runtime);
    Ok(neighbors)
}

/// Adds the candidates of one hash table after another to `tables`, and returns the recall that they reach.
fn search_tables(
    points: &Points,
    plan: HashPlan,
    tables: &mut Vec<Partitions>,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<f64> {
    let root = points.open(scratch)?;
    let is_exact = points.distinct <= plan.bucket_rows;
    let mut previous = None;
    loop {
        let number = tables.len() + 1;
        let name = format!("table {number}");
        let SearchedTable { candidates, recall } = scratch.checkpoint(runtime, &name, || {
            let stage = runtime.stage(&name, points.distinct, "rows");
            let mut recall = previous.take().map_or_else(|| RecallEstimate::new(&root, plan, &stage), Ok)?;
            let plan = plan.of_table(number - 1);
            let file = format!("candidates-{number}");
            let candidates = buckets::search_table(&root, plan, &mut recall, &file, scratch, &stage)?;
            Ok(SearchedTable { candidates, recall })
        })?;
        tables.push(candidates);
        if is_exact || number == MAX_TABLES || (number >= MIN_TABLES && recall.share() >= TARGET_RECALL) {
            return Ok(recall.share());
        }
        previous = Some(recall);
    }
}

#[cfg(test)]
mod tests;
