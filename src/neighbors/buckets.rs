//! One hash table: buckets too large for memory are split into files, and the rest are searched.

use std::sync::Arc;

use super::Plan;
use super::hash::{Buffers, Hasher, WAYS};
use super::pile::Pile;
use super::recall::Recall;
use super::tree::Tree;
use crate::Result;
use crate::runtime::{Stage, Tasks};
use crate::store::{Grouped, Partitioner, Partitions, Scratch};

/// The buckets of one table that are on disk, and the candidates found so far.
struct BucketStore<'a> {
    plan: Plan,
    /// The most rows of a bucket that is loaded whole. It changes where data waits, nothing else.
    loadable: usize,
    candidates: Partitioner,
    recall: &'a mut Recall,
    scratch: &'a Scratch,
    stage: &'a Stage<'a>,
}

/// Every point's candidates from one table, in the file `name`, partitioned by range of rows.
pub fn search_table(
    points: &Pile,
    plan: Plan,
    recall: &mut Recall,
    name: &str,
    scratch: &Scratch,
    stage: &Stage,
) -> Result<Partitions> {
    let runtime = stage.runtime();
    let candidates = Partitioner::create(scratch, name, plan.ranges.count(), runtime)?;
    // Small enough for every thread to hold one, and for there to be a few for each thread.
    let row_bytes = plan.tree_bytes(points.len()).div_ceil(points.len().max(1));
    let affordable = runtime.available() / 10 * 8 / runtime.threads() / row_bytes;
    let loadable = affordable.min(points.len() / (2 * runtime.threads())).max(plan.last_split());
    let mut store = BucketStore { plan, loadable, candidates, recall, scratch, stage };
    store.search(std::slice::from_ref(points), 0)?;
    let candidates = store.candidates.seal()?;
    stage.wrote(candidates.file.bytes);
    Ok(candidates)
}

impl BucketStore<'_> {
    fn search(&mut self, buckets: &[Pile], depth: usize) -> Result<()> {
        let Self { plan, stage, .. } = *self;
        let (mut small, large): (Vec<&Pile>, Vec<&Pile>) =
            buckets.iter().partition(|pile| pile.len() <= self.loadable);
        // The largest go first, so that the threads finish together.
        small.sort_by_key(|pile| std::cmp::Reverse(pile.len()));
        stage.runtime().map_ordered(
            Tasks {
                count: small.len(),
                worker_bytes: plan.tree_bytes(small.first().map_or(0, |pile| pile.len())),
            },
            Tree::default,
            |tree, bucket| {
                small[bucket].load(&mut tree.words)?;
                let lists = tree.search(plan, depth, stage.runtime())?;
                stage.read(4 * tree.words.len() as u64);
                stage.advance(small[bucket].len());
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
        }
        Ok(())
    }

    /// Writes a bucket again, child by child. The file's space is freed when the children are dropped.
    fn split(&self, bucket: &Pile, depth: usize) -> Result<Vec<Pile>> {
        let Self { plan, scratch, stage, .. } = *self;
        let directions = bucket.least(plan.ways(bucket.len()), stage, |row| plan.rank(depth, row))?;
        let hasher = Hasher::new(plan, depth, directions.iter().map(Vec::as_slice));
        let mut file = Partitioner::create(scratch, &format!("buckets-{depth}"), WAYS, stage.runtime())?;
        let width = plan.layout.words();
        let group = |buffers: &mut Buffers, words: &[u32]| {
            let choices = hasher.assign(words.len() / width, |i| &words[i * width..][..width], buffers);
            Grouped::new(WAYS, width, || {
                choices.iter().map(|choice| choice.children[0].into()).zip(words.chunks_exact(width))
            })
        };
        bucket.scan(stage, 0, Buffers::default, group, |grouped| file.add(&grouped))?;
        let Partitions { file, extents } = file.seal()?;
        stage.wrote(file.bytes);
        let reader = Arc::new(file.open(scratch)?);
        scratch.remove(&file.name);
        Ok(extents.iter().map(|extents| Pile::new(plan.layout, reader.clone(), extents)).collect())
    }
}
