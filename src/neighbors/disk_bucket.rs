//! Streaming the records of a bucket that is on disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::RecordLayout;
use crate::Result;
use crate::runtime::{MIB, Stage, Tasks};
use crate::store::{Extent, SpillReader};

/// Records on disk, in the order of their rows: the whole embedding, or one bucket of it.
pub struct DiskBucket {
    layout: RecordLayout,
    reader: Arc<SpillReader>,
    /// Extents, in batches of a mebibyte or so.
    batches: Vec<Vec<Extent>>,
}

/// What a scan of a bucket is counted against.
pub struct BucketScan<'a> {
    pub stage: &'a Stage<'a>,
    /// The bytes of one worker's state.
    pub state_bytes: usize,
}

impl DiskBucket {
    /// About the most that a worker of a [`scan`](Self::scan) holds beside its state.
    pub const SCAN_BYTES: usize = 12 * MIB;

    pub fn new(layout: RecordLayout, reader: Arc<SpillReader>, extents: &[Extent]) -> Self {
        let mut batches = Vec::<Vec<Extent>>::new();
        let mut bytes = 0;
        for &extent in extents {
            bytes += extent.bytes;
            match batches.last_mut() {
                Some(batch) if bytes <= MIB => batch.push(extent),
                _ => {
                    batches.push(vec![extent]);
                    bytes = extent.bytes;
                }
            }
        }
        Self { layout, reader, batches }
    }

    pub fn len(&self) -> usize {
        self.batches.iter().map(|batch| Extent::total(batch)).sum::<usize>() / (4 * self.layout.words())
    }

    /// Replaces `words` with every record.
    pub fn load(&self, words: &mut Vec<u32>) -> Result<()> {
        self.reader.gather(&self.batches.concat(), words)
    }

    /// Streams the records a batch at a time: `work` in parallel, `consume` in order. Each worker
    /// has a state of its own, and may hold six times its batch's bytes beside it.
    pub fn scan<S: Default, R: Send>(
        &self,
        BucketScan { stage, state_bytes }: BucketScan,
        work: impl Fn(&mut S, &[u32]) -> R + Sync,
        consume: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        let largest = self.batches.iter().map(|batch| Extent::total(batch)).max().unwrap_or(0);
        let work = |(words, state): &mut (Vec<u32>, S), batch: usize| {
            self.reader.gather(&self.batches[batch], words)?;
            stage.read(4 * words.len() as u64);
            Ok(work(state, words))
        };
        stage.runtime().map_ordered(
            Tasks { count: self.batches.len(), worker_bytes: 6 * largest + state_bytes },
            Default::default,
            work,
            consume,
        )
    }

    /// The `count` records of smallest `key`, in that order. `key` sees a row's number.
    pub fn smallest_by(
        &self,
        count: usize,
        stage: &Stage,
        key: impl Fn(u32) -> u64 + Sync,
    ) -> Result<Vec<Vec<u32>>> {
        let mut best: Vec<(u64, Vec<u32>)> = Vec::new();
        let bound = AtomicU64::new(u64::MAX);
        let work = |_: &mut (), words: &[u32]| {
            // The bound only spares work: no record above it can be among the smallest.
            let bound = bound.load(Relaxed);
            let keyed = words.chunks_exact(self.layout.words()).map(|record| (key(record[0]), record));
            let mut keyed: Vec<_> = keyed.filter(|keyed| keyed.0 <= bound).collect();
            keyed.sort_unstable_by_key(|keyed| keyed.0);
            keyed.into_iter().take(count).map(|(key, record)| (key, record.to_vec())).collect::<Vec<_>>()
        };
        self.scan(BucketScan { stage, state_bytes: 0 }, work, |found| {
            best.extend(found);
            best.sort_unstable();
            best.truncate(count);
            if let Some((key, _)) = best.get(count - 1) {
                bound.store(*key, Relaxed);
            }
            Ok(())
        })?;
        Ok(best.into_iter().map(|(_, record)| record).collect())
    }
}
