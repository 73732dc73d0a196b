//! A spill file that sorts what is put into it by partition, so that each can be read back alone.
//!
//! Within a partition, values keep the order that they were added in, whatever the budget.

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use super::{Scratch, Sealed, SpillReader, SpillWriter};
use crate::runtime::Reservation;
use crate::{Result, Runtime};

/// Bytes that a partition collects before they are written: enough to hide the cost of a call.
const MIN_EXTENT_BYTES: usize = 32 << 10;

/// Values of one task, laid out partition after partition.
#[derive(Debug, Default)]
pub struct Grouped<T> {
    values: Vec<T>,
    /// Where each partition ends.
    ends: Vec<usize>,
}

impl<T: Pod> Grouped<T> {
    /// Sorts records of `width` values by partition. `records` is run twice, first to count.
    #[inline(always)]
    pub fn new<R: AsRef<[T]>, I: Iterator<Item = (usize, R)>>(
        partitions: usize,
        width: usize,
        records: impl Fn() -> I,
    ) -> Self {
        let mut ends = vec![0; partitions];
        records().for_each(|(partition, _)| ends[partition] += width);
        let total = ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        let mut values = bytemuck::zeroed_vec(total);
        records().for_each(|(partition, record)| {
            let record = record.as_ref();
            values[ends[partition]..][..record.len()].copy_from_slice(record);
            ends[partition] += width;
        });
        Self { values, ends }
    }

    /// The values of each partition.
    pub fn groups(&self) -> impl Iterator<Item = &[T]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.values[start..end])
    }
}

/// A run of whole records in a file.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Extent {
    pub offset: u64,
    pub bytes: usize,
}

pub struct Partitioner {
    file: SpillWriter,
    pending: Vec<Vec<u8>>,
    extents: Vec<Vec<Extent>>,
    _memory: Reservation,
}

/// Partitions that are fully written.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Partitions {
    /// The file that holds them all.
    pub file: Sealed,
    /// The extents of each, in order.
    pub extents: Vec<Vec<Extent>>,
}

impl Partitioner {
    /// The memory that one of that many `partitions` holds.
    pub fn bytes(partitions: usize) -> usize {
        2 * MIN_EXTENT_BYTES * partitions
    }

    pub fn create(scratch: &Scratch, name: &str, partitions: usize, runtime: &Runtime) -> Result<Self> {
        Ok(Self {
            _memory: runtime.reserve(Self::bytes(partitions), "partitioning a spill file")?,
            file: scratch.create(name)?,
            pending: vec![Vec::new(); partitions],
            extents: vec![Vec::new(); partitions],
        })
    }

    /// Adds a task's values.
    pub fn add<T: Pod>(&mut self, grouped: &Grouped<T>) -> Result<()> {
        for (partition, values) in grouped.groups().enumerate() {
            let bytes: &[u8] = bytemuck::cast_slice(values);
            if bytes.len() >= MIN_EXTENT_BYTES {
                self.flush(partition)?;
                self.extents[partition].push(Extent { offset: self.file.put(bytes)?, bytes: bytes.len() });
            } else if !bytes.is_empty() {
                let pending = &mut self.pending[partition];
                pending.reserve_exact(2 * MIN_EXTENT_BYTES - pending.len());
                pending.extend_from_slice(bytes);
                if pending.len() >= MIN_EXTENT_BYTES {
                    self.flush(partition)?;
                }
            }
        }
        Ok(())
    }

    fn flush(&mut self, partition: usize) -> Result<()> {
        let pending = &mut self.pending[partition];
        if !pending.is_empty() {
            self.extents[partition].push(Extent { offset: self.file.put(pending)?, bytes: pending.len() });
            pending.clear();
        }
        Ok(())
    }

    pub fn seal(mut self) -> Result<Partitions> {
        (0..self.pending.len()).try_for_each(|partition| self.flush(partition))?;
        Ok(Partitions { file: self.file.seal(), extents: self.extents })
    }
}

impl Extent {
    /// The length of all of `extents`.
    pub fn total(extents: &[Self]) -> usize {
        extents.iter().map(|extent| extent.bytes).sum()
    }
}

impl SpillReader {
    /// Replaces `values` with the content of `extents`.
    pub fn gather<T: Pod>(&self, extents: &[Extent], values: &mut Vec<T>) -> Result<()> {
        let count = Extent::total(extents) / size_of::<T>();
        values.reserve_exact(count.saturating_sub(values.len()));
        values.resize(count, T::zeroed());
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(values);
        for extent in extents {
            let (target, after) = rest.split_at_mut(extent.bytes);
            self.read(extent.offset, target)?;
            rest = after;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    #[test]
    fn each_partition_reads_back_in_order() {
        let scratch = Scratch::temporary(None).unwrap();
        let mut random = Random::new(0, "test");
        let mut file = Partitioner::create(&scratch, "p", 5, &Runtime::default()).unwrap();
        let mut expected = vec![Vec::new(); 5];
        for count in [3, 40_000, 0, 900, 15_000, 15_000, 7] {
            let records: Vec<_> = (0..count).map(|_| (random.below(4), [random.bits()])).collect();
            records.iter().for_each(|&(partition, [value])| expected[partition].push(value));
            file.add(&Grouped::new(5, 1, || records.iter().copied())).unwrap();
        }
        let partitions = file.seal().unwrap();
        let reader = partitions.file.open(&scratch).unwrap();
        let mut found = Vec::<u64>::new();
        for (extents, expected) in partitions.extents.iter().zip(expected) {
            reader.gather(extents, &mut found).unwrap();
            assert_eq!(found, expected);
        }
    }
}
