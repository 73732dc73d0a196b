//! The k-sparse affinity graph, from locality-sensitive hash tables whose buckets are on disk.
//!
//! Each table reads the embedding, writes it again bucket by bucket, searches each bucket, and writes
//! the candidates by range of rows. Tables are added until a probe shows that the edges are good
//! enough. Then one pass merges the candidates and builds the graph. No memory is held for each row.
//!
//! The paper hashes by random directions and stores each row with both signs. Here a row goes to the
//! direction with the largest absolute product, which treats both signs alike, and the directions are
//! rows of the bucket being split, which follows the data and needs about half as many tables.

mod buckets;
mod candidates;
mod hash;
mod pile;
mod points;
mod recall;
mod search;
mod tree;

use serde::{Deserialize, Serialize};

use crate::graph::{Ranges, StoredGraph};
use crate::math::{Random, hash as mix};
use crate::store::{Checkpoint, Partitions, Scratch, Sealed};
use crate::{Result, Runtime};
pub use points::{Layout, Points, PointsWriter};
use recall::Recall;

/// Rows in a bucket of a large table. The search costs this many products a row.
const BUCKET: usize = 128;

/// A smaller table can afford larger buckets: rows times bucket size may reach this.
const EFFORT: usize = 1 << 26;

/// The largest bucket of a table that is hashed at all.
const LARGE_BUCKET: usize = 1024;

/// A table of at most this many rows is one bucket, and its graph is exact.
const EXACT: usize = 4096;

/// The fewest and the most hash tables. One alone would leave its buckets as components.
const TABLES: std::ops::RangeInclusive<usize> = 2..=12;

/// The share of good edges at which no table is added.
const RECALL: f64 = 0.97;

/// How rows are joined.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Affinity {
    /// Edges kept for each row.
    pub neighbors: usize,
    /// What an edge weighs.
    pub weight: Weight,
}

/// The weight of an edge.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Weight {
    /// One, whatever the angle.
    Equal,
    /// A power of the absolute cosine, falling further from a row's nearest neighbour to its last.
    Local,
    /// The absolute inner product, as in the paper's equation 4.
    InnerProduct,
}

/// A neighbour graph, and how it was found.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Neighbors {
    /// A node for each row.
    pub graph: StoredGraph,
    /// The count of hash tables.
    pub tables: usize,
    /// The share of the probe rows' edges that are as heavy as their true ones.
    pub recall: f64,
}

impl Checkpoint for Neighbors {
    fn files(&self) -> Vec<&Sealed> {
        vec![&self.graph.file]
    }
}

impl Checkpoint for (Partitions, Recall) {
    fn files(&self) -> Vec<&Sealed> {
        vec![&self.0.file]
    }
}

impl Checkpoint for Points {
    fn files(&self) -> Vec<&Sealed> {
        vec![&self.file, &self.twins]
    }
}

/// What one hash table needs to know.
#[derive(Debug, Clone, Copy)]
struct Plan {
    layout: Layout,
    affinity: Affinity,
    /// The most rows in a bucket.
    bucket: usize,
    /// The key of this table's random choices.
    key: u64,
    ranges: Ranges,
}

impl Plan {
    /// The plan of table number `index`. Rows that need more than the fewest tables are hard to hash,
    /// and larger buckets then gain more than further small ones.
    fn of_table(self, index: usize) -> Self {
        let doubled = self.bucket << (index + 1).saturating_sub(*TABLES.start());
        Self { key: mix(self.key, index as u64), bucket: doubled.min(LARGE_BUCKET).max(self.bucket), ..self }
    }
}

/// Joins each of `points` to its nearest. Each table, and the graph, is a checkpoint.
pub fn connect(
    points: &Points,
    affinity: Affinity,
    seed: u64,
    scratch: &Scratch,
    runtime: &Runtime,
) -> Result<Neighbors> {
    let mut tables: Vec<Partitions> = Vec::new();
    let neighbors = scratch.checkpoint(runtime, "graph", || {
        let count = points.distinct;
        let affinity =
            Affinity { neighbors: affinity.neighbors.min(count.saturating_sub(1)).max(1), ..affinity };
        let bucket = if count <= EXACT { EXACT } else { (EFFORT / count).clamp(BUCKET, LARGE_BUCKET) };
        let plan = Plan {
            layout: points.layout,
            affinity,
            bucket: bucket.max(4 * affinity.neighbors),
            key: Random::new(seed, "hash tables").bits(),
            ranges: Ranges::new(points.rows, 2 * affinity.neighbors * count),
        };
        let source = points.open(scratch)?;
        let mut recall = None::<Recall>;
        let enough = |tables: usize, recall: &Recall| match tables {
            _ if count <= plan.bucket => true,
            tables if tables < *TABLES.start() => false,
            tables => tables == *TABLES.end() || recall.share() >= RECALL,
        };
        while !recall.as_ref().is_some_and(|recall| enough(tables.len(), recall)) {
            let name = format!("table {}", tables.len() + 1);
            let (table, after) = scratch.checkpoint(runtime, &name, || {
                let stage = runtime.stage(&name, count, "rows");
                let mut recall = recall.take().map_or_else(|| Recall::new(&source, plan, &stage), Ok)?;
                let plan = plan.of_table(tables.len());
                let file = format!("candidates-{}", tables.len() + 1);
                Ok((buckets::search_table(&source, plan, &mut recall, &file, scratch, &stage)?, recall))
            })?;
            tables.push(table);
            recall = Some(after);
        }
        let graph =
            candidates::build_graph(&tables, plan, scratch, &runtime.stage("graph", points.rows, "rows"))?;
        Ok(Neighbors { graph, tables: tables.len(), recall: recall.map_or(1.0, |recall| recall.share()) })
    })?;
    tables.iter().for_each(|table| scratch.remove(&table.file.name));
    Ok(neighbors)
}

#[cfg(test)]
mod tests;
