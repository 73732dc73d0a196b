//! The recall of the hash tables so far, estimated on a few query rows.
//!
//! An edge is good if it is as heavy as the query's k-th neighbour in an exact search. In a large
//! table that search covers a random share of the rows: so many are then near enough that which of
//! them become neighbours makes no difference to the cut.

use serde::{Deserialize, Serialize};

use super::candidates::{Neighbor, merge};
use super::disk_bucket::{BucketScan, DiskBucket};
use super::search::BucketSearcher;
use super::{HashPlan, MAX_BUCKET_ROWS};
use crate::Result;
use crate::math::{Subsample, hash};
use crate::runtime::Stage;
use crate::store::Grouped;

/// Rows whose neighbours are also sought exactly.
const QUERY_ROWS: usize = 192;

/// The fewest rows that the exact search covers, if the table has as many.
const MIN_REFERENCE_ROWS: usize = 100_000;

/// The exact search covers at least one row in this many.
const MAX_ROWS_PER_REFERENCE: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct RecallEstimate {
    queries: Vec<RecallQuery>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct RecallQuery {
    row: u32,
    exact: Vec<Neighbor>,
    found: Vec<Neighbor>,
}

impl RecallEstimate {
    /// The bytes of one worker's search.
    pub fn bytes(plan: HashPlan) -> usize {
        BucketSearcher::bytes(plan.layout, MAX_BUCKET_ROWS) + 16 * plan.affinity.neighbors * QUERY_ROWS
    }

    /// Chooses the queries and searches for them exactly.
    pub fn new(points: &DiskBucket, plan: HashPlan, stage: &Stage) -> Result<Self> {
        let k = plan.affinity.neighbors;
        let chosen = points.smallest_by(QUERY_ROWS, stage, |row| hash(plan.key, row.into()))?;
        let query_records: Vec<&[u32]> = chosen.iter().map(Vec::as_slice).collect();
        let count = points.len().max(1);
        let reference =
            Subsample::new(!plan.key, MIN_REFERENCE_ROWS.max(count / MAX_ROWS_PER_REFERENCE), count);
        let search = |searcher: &mut BucketSearcher, words: &[u32]| {
            let records = words.chunks_exact(plan.layout.words());
            let members: Vec<&[u32]> =
                records.filter(|record| reference.contains(record[0] as usize)).collect();
            let mut lists = vec![Neighbor::EMPTY; query_records.len() * k];
            for members in members.chunks(MAX_BUCKET_ROWS) {
                let itself = |query: usize| {
                    members.binary_search_by_key(&query_records[query][0], |member| member[0]).ok()
                };
                let offer = |query: usize, found: &[Neighbor]| merge(&mut lists[query * k..][..k], found);
                searcher.search(plan, members, &query_records, itself, offer);
            }
            lists
        };
        let empty = |record: &&[u32]| RecallQuery {
            row: record[0],
            exact: vec![Neighbor::EMPTY; k],
            found: vec![Neighbor::EMPTY; k],
        };
        let mut queries: Vec<RecallQuery> = query_records.iter().map(empty).collect();
        points.scan(BucketScan { stage, state_bytes: Self::bytes(plan) }, search, |lists| {
            for (query, list) in queries.iter_mut().zip(lists.chunks_exact(k)) {
                merge(&mut query.exact, list);
            }
            Ok(())
        })?;
        Ok(Self { queries })
    }

    /// Takes the queries' lists from those of a bucket, which are in the order of their rows.
    pub fn observe(&mut self, lists: &Grouped<Neighbor>, plan: HashPlan) {
        let ranges: Vec<_> = lists.groups().collect();
        let width = plan.affinity.neighbors + 1;
        for query in &mut self.queries {
            let mut records = ranges[plan.ranges.of(query.row as usize)];
            // A binary search among records of `width` words.
            while !records.is_empty() {
                let (before, rest) = records.split_at(records.len() / width / 2 * width);
                records = match rest[0].0.cmp(&query.row.into()) {
                    std::cmp::Ordering::Less => &rest[width..],
                    std::cmp::Ordering::Greater => before,
                    std::cmp::Ordering::Equal => {
                        merge(&mut query.found, &rest[1..width]);
                        &[]
                    }
                };
            }
        }
    }

    /// The share of good edges.
    pub fn share(&self) -> f64 {
        let mut good = 0;
        let mut wanted = 0;
        for RecallQuery { exact, found, .. } in &self.queries {
            let exact = &exact[..exact.partition_point(|candidate| candidate.exists())];
            let Some(lightest) = exact.last() else { continue };
            good += found[..exact.len()].iter().filter(|edge| edge.weight() >= lightest.weight()).count();
            wanted += exact.len();
        }
        if wanted == 0 { 1.0 } else { good as f64 / wanted as f64 }
    }
}
