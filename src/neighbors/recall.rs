//! How good the graph is so far, measured on a few probe rows.
//!
//! An edge is good if it is as heavy as the probe's k-th neighbour in an exact search. In a large
//! table that search covers a random share of the rows: so many are then near enough that which of
//! them become neighbours makes no difference to the cut.

use serde::{Deserialize, Serialize};

use super::candidates::{Candidate, merge};
use super::pile::Pile;
use super::search::Searcher;
use super::{LARGE_BUCKET, Plan};
use crate::Result;
use crate::math::{Subsample, hash};
use crate::runtime::Stage;
use crate::store::Grouped;

/// Probe rows.
const PROBES: usize = 192;

/// The exact search covers this many rows, or one in `THINNING` if that is more.
const REFERENCE: usize = 100_000;
const THINNING: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Recall {
    probes: Vec<Probe>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Probe {
    row: u32,
    exact: Vec<Candidate>,
    found: Vec<Candidate>,
}

impl Recall {
    /// Chooses the probes and searches for them exactly.
    pub fn new(points: &Pile, plan: Plan, stage: &Stage) -> Result<Self> {
        let k = plan.affinity.neighbors;
        let probes = points.least(PROBES, stage, |row| hash(plan.key, row.into()))?;
        let queries: Vec<&[u32]> = probes.iter().map(Vec::as_slice).collect();
        let count = points.len().max(1);
        let reference = Subsample::new(!plan.key, REFERENCE.max(count / THINNING), count);
        let search = |searcher: &mut Searcher, words: &[u32]| {
            let records = words.chunks_exact(plan.layout.words());
            let members: Vec<&[u32]> =
                records.filter(|record| reference.contains(record[0] as usize)).collect();
            let mut lists = vec![Candidate(0); queries.len() * k];
            for members in members.chunks(LARGE_BUCKET) {
                let itself =
                    |query: usize| members.binary_search_by_key(&queries[query][0], |member| member[0]).ok();
                let offer = |query: usize, found: &[Candidate]| merge(&mut lists[query * k..][..k], found);
                searcher.search((plan.layout, plan.affinity), members, &queries, itself, offer);
            }
            lists
        };
        let empty = |record: &&[u32]| Probe {
            row: record[0],
            exact: vec![Candidate(0); k],
            found: vec![Candidate(0); k],
        };
        let mut probes: Vec<Probe> = queries.iter().map(empty).collect();
        let bytes = Searcher::bytes(plan.layout, LARGE_BUCKET) + 16 * k * PROBES;
        points.scan(stage, bytes, Searcher::default, search, |lists| {
            probes
                .iter_mut()
                .zip(lists.chunks_exact(k))
                .for_each(|(probe, list)| merge(&mut probe.exact, list));
            Ok(())
        })?;
        Ok(Self { probes })
    }

    /// Takes the probes' lists from those of a bucket, which are in the order of their rows.
    pub fn observe(&mut self, lists: &Grouped<Candidate>, plan: Plan) {
        let ranges: Vec<_> = lists.groups().collect();
        let width = plan.affinity.neighbors + 1;
        for probe in &mut self.probes {
            let mut records = ranges[plan.ranges.of(probe.row as usize)];
            while !records.is_empty() {
                let (before, rest) = records.split_at(records.len() / width / 2 * width);
                records = match rest[0].0.cmp(&probe.row.into()) {
                    std::cmp::Ordering::Less => &rest[width..],
                    std::cmp::Ordering::Greater => before,
                    std::cmp::Ordering::Equal => {
                        merge(&mut probe.found, &rest[1..width]);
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
        for Probe { exact, found, .. } in &self.probes {
            let exact = &exact[..exact.partition_point(|candidate| candidate.exists())];
            let Some(lightest) = exact.last() else { continue };
            good += found[..exact.len()].iter().filter(|edge| edge.weight() >= lightest.weight()).count();
            wanted += exact.len();
        }
        if wanted == 0 { 1.0 } else { good as f64 / wanted as f64 }
    }
}
