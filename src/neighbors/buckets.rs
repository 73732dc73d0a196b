//! One hash table: buckets too large for memory are split into files, and the rest are searched.

use std::sync::Arc;

use super::HashPlan;
use super::disk_bucket::{BucketScan, DiskBucket};
use super::hash::{BucketHasher, HashBuffers, MAX_CHILDREN};
use super::memory_bucket::MemoryBucket;
use super::recall::RecallEstimate;
use crate::Result;
use crate::runtime::{Stage, THREAD_BYTES, Tasks};
use crate::store::{Grouped, Partitioner, Partitions, Scratch};

/// The buckets of one table that are on disk, and the candidates found so far.
struct BucketStore<'a> {
    plan: HashPlan,
    /// The most rows of a bucket that is loaded whole. It changes where data waits, nothing else.
    max_loaded_rows: usize,
    candidates: Partitioner,
    recall: &'a mut RecallEstimate,
    scratch: &'a Scratch,
    stage: &'a Stage<'a>,
}

/// Every point's candidates from one table, in the file `name`, partitioned by range of rows.
pub fn search_table(
    points: &DiskBucket,
    plan: HashPlan,
    recall: &mut RecallEstimate,
    name: &str,
    scratch: &Scratch,
    stage: &Stage,
) -> Result<Partitions> {
    let runtime = stage.runtime();
    let candidates = Partitioner::create(scratch, name, plan.ranges.count(), runtime)?;
    // Small enough for every thread to hold one, and for there to be a few for each thread.
    let row_bytes = plan.loaded_bytes(points.len()).div_ceil(points.len().max(1));
    let affordable = (runtime.room() / runtime.threads()).saturating_sub(THREAD_BYTES) / row_bytes;
    let max_loaded_rows = affordable.min(points.len() / (2 * runtime.threads())).max(plan.last_split_rows());
    let mut store = BucketStore { plan, max_loaded_rows, candidates, recall, scratch, stage };
    store.search(std::slice::from_ref(points), 0)?;
    let candidates = store.candidates.seal()?;
    stage.wrote(candidates.file.bytes);
    Ok(candidates)
}

impl BucketStore<'_> {
    fn search(&mut self, buckets: &[DiskBucket], depth: usize) -> Result<()> {
        let Self { plan, stage, .. } = *self;
        let (mut small, large): (Vec<&DiskBucket>, Vec<&DiskBucket>) =
            buckets.iter().partition(|bucket| bucket.len() <= self.max_loaded_rows);
        // The largest go first, so that the threads finish together.
        small.sort_by_key(|bucket| std::cmp::Reverse(bucket.len()));
        stage.runtime().map_ordered(
            Tasks {
                count: small.len(),
                worker_bytes: plan.loaded_bytes(small.first().map_or(0, |bucket| bucket.len())),
            },
            MemoryBucket::default,
            |loaded, task| {
                small[task].load(&mut loaded.words)?;
                let lists = loaded.search(plan, depth, stage.runtime())?;
                stage.read(4 * loaded.words.len() as u64);
                stage.advance(small[task].len());
                Ok(lists)
            },
            |lists| {
                self.recall.observe(&lists, plan);
                self.candidates.add(&lists)
            },
        )?;
        for bucket in large {
            let children = self.split(bucket, depth)?;
            self.search(&children, depth + 1)?;
            stage.runtime().discard(children);
        }
        Ok(())
    }

    /// Writes a bucket again, child by child. The file's space is freed when the children are dropped.
    fn split(&self, bucket: &DiskBucket, depth: usize) -> Result<Vec<DiskBucket>> {
        let Self { plan, scratch, stage, .. } = *self;
        let directions =
            bucket.smallest_by(plan.children(bucket.len()), stage, |row| plan.priority(depth, row))?;
        let hasher = BucketHasher::new(plan, depth, directions.iter().map(Vec::as_slice));
        let mut file =
            Partitioner::create(scratch, &format!("buckets-{depth}"), MAX_CHILDREN, stage.runtime())?;
        let width = plan.layout.words();
        let group = |buffers: &mut HashBuffers, words: &[u32]| {
            let choices = hasher.assign(words.len() / width, |i| &words[i * width..][..width], buffers);
            Grouped::new(MAX_CHILDREN, width, || {
                choices.iter().map(|choice| choice.children[0].into()).zip(words.chunks_exact(width))
            })
        };
        bucket.scan(BucketScan { stage, state_bytes: 0 }, group, |grouped| file.add(&grouped))?;
        let Partitions { file, extents } = file.seal()?;
        stage.wrote(file.bytes);
        let reader = Arc::new(file.open(scratch)?);
        scratch.remove(&file.name);
        Ok(extents.iter().map(|extents| DiskBucket::new(plan.layout, reader.clone(), extents)).collect())
    }
}
