//! The embedded rows on disk, as records of 32-bit words: the row's number, its length, and its
//! direction in 16-bit fixed point.
//!
//! Of [copies](super::copies) only the first is a point. The others, its duplicates, take its label afterwards.

use serde::{Deserialize, Serialize};

use super::copies::{CopyGrid, ROUNDING_RADIUS, needs_another_grid};
use super::disk_bucket::{BucketScan, DiskBucket};
use crate::graph::NONE;
use crate::math::Matrix;
use crate::math::vector::{energy, vectorized};
use crate::runtime::{MIB, Reservation, Stage};
use crate::store::{Extent, Scratch, Sealed, SpillWriter};
use crate::{Result, Runtime};

/// The stored value of a coordinate of 1.
const FIXED_POINT_ONE: f32 = i16::MAX as f32;

/// Words before the coordinates.
const HEADER_WORDS: usize = 2;

/// The shape of a record.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct RecordLayout {
    pub rank: usize,
}

/// Records of one block, and the fingerprint of each.
pub struct EncodedBlock {
    words: Vec<u32>,
    fingerprints: Vec<u64>,
}

impl RecordLayout {
    #[inline(always)]
    pub fn words(self) -> usize {
        HEADER_WORDS + self.rank.div_ceil(2)
    }

    /// Encodes the rows of `embedded`, numbered from `first_row`. A row of zeros has no record.
    pub fn encode(self, embedded: &Matrix, first_row: usize, copies: &CopyGrid) -> EncodedBlock {
        let mut words = vec![0; embedded.rows() * self.words()];
        let mut fingerprints = copies.fingerprints(embedded);
        let mut kept = 0;
        vectorized(
            #[inline(always)]
            || {
                for (place, point) in embedded.iter_rows().enumerate() {
                    let length = energy(point).sqrt();
                    if !length.is_normal() {
                        continue;
                    }
                    let (header, body) = words[kept..][..self.words()].split_at_mut(HEADER_WORDS);
                    header.copy_from_slice(&[(first_row + place) as u32, length.to_bits()]);
                    let factor = FIXED_POINT_ONE / length;
                    for (stored, value) in bytemuck::cast_slice_mut::<_, u16>(body).iter_mut().zip(point) {
                        // Adding 1.5 · 2²³ leaves the rounded integer in the low bits.
                        *stored = (value * factor + 12_582_912.0).to_bits() as u16;
                    }
                    kept += self.words();
                }
            },
        );
        words.truncate(kept);
        fingerprints.retain(|&fingerprint| fingerprint != 0);
        EncodedBlock { words, fingerprints }
    }

    /// Fills `directions` with a unit row for each record.
    pub fn decode<'a>(self, records: impl ExactSizeIterator<Item = &'a [u32]>, directions: &mut Matrix) {
        directions.reshape(records.len(), self.rank);
        vectorized(
            #[inline(always)]
            || {
                for (record, direction) in records.zip(directions.iter_rows_mut()) {
                    let stored = &bytemuck::cast_slice::<_, i16>(&record[HEADER_WORDS..])[..self.rank];
                    // Whole registers, the last overlapping the one before, leave no tail of single values.
                    let Some((last, stored_last)) =
                        direction.last_chunk_mut::<16>().zip(stored.last_chunk::<16>())
                    else {
                        widen(stored, direction);
                        continue;
                    };
                    widen(&{ *stored_last }, last);
                    for (values, stored) in
                        direction.as_chunks_mut::<16>().0.iter_mut().zip(stored.as_chunks::<16>().0)
                    {
                        widen(&{ *stored }, values);
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn widen(stored: &[i16], values: &mut [f32]) {
    for (value, &stored) in values.iter_mut().zip(stored) {
        *value = f32::from(stored) * (1.0 / FIXED_POINT_ONE);
    }
}

/// The embedding being written. It holds 14 bytes a row, to find the duplicates.
pub struct PointsWriter {
    layout: RecordLayout,
    file: SpillWriter,
    extents: Vec<Extent>,
    /// Of each row; 0 for one without a record so far.
    fingerprints: Vec<u64>,
    /// An open-addressed table of the first row with each fingerprint.
    originals: Vec<u32>,
    duplicates: SpillWriter,
    offered: usize,
    distinct: usize,
    _memory: Reservation,
}

/// The embedding, fully written.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Points {
    pub layout: RecordLayout,
    pub rows: usize,
    /// The records: rows that are neither empty nor duplicates.
    pub distinct: usize,
    /// The records, in the order of their rows.
    pub file: Sealed,
    /// Pairs of a duplicate and the row that it copies.
    pub duplicates: Sealed,
    extents: Vec<Extent>,
}

impl PointsWriter {
    /// The bytes in memory for each row.
    pub const ROW_BYTES: usize = 14;

    /// Starts the embedding of a table of `rows` rows.
    pub fn create(layout: RecordLayout, rows: usize, scratch: &Scratch, runtime: &Runtime) -> Result<Self> {
        Ok(Self {
            _memory: runtime.reserve(Self::ROW_BYTES * rows, "finding repeated rows")?,
            layout,
            file: scratch.create("points")?,
            extents: Vec::new(),
            fingerprints: vec![0; rows],
            originals: vec![NONE; rows + rows / 2 + 1],
            duplicates: scratch.create("duplicates")?,
            offered: 0,
            distinct: 0,
        })
    }

    /// Appends the next block.
    pub fn add(&mut self, EncodedBlock { mut words, fingerprints }: EncodedBlock) -> Result<()> {
        let width = self.layout.words();
        let slots = self.originals.len();
        let home_slot = |fingerprint: u64| ((u128::from(fingerprint) * slots as u128) >> 64) as usize;
        // Touching every slot first lets the cache misses overlap.
        let occupants =
            fingerprints.iter().map(|&fingerprint| self.originals[home_slot(fingerprint)] as usize);
        std::hint::black_box(
            occupants.fold(0, |sum, row| sum ^ self.fingerprints[row.min(self.fingerprints.len() - 1)]),
        );
        self.offered += fingerprints.len();

        let mut duplicates = Vec::new();
        let mut kept = 0;
        for (start, &fingerprint) in (0..words.len()).step_by(width).zip(&fingerprints) {
            let row = words[start];
            self.fingerprints[row as usize] = fingerprint;
            let mut slot = home_slot(fingerprint);
            let collides =
                |row: u32| self.fingerprints.get(row as usize).is_some_and(|&other| other != fingerprint);
            while collides(self.originals[slot]) {
                slot = if slot + 1 == slots { 0 } else { slot + 1 };
            }
            if self.originals[slot] != NONE {
                duplicates.push([row, self.originals[slot]]);
                continue;
            }
            self.originals[slot] = row;
            if kept < start {
                words.copy_within(start..start + width, kept);
            }
            kept += width;
        }
        self.duplicates.put(&duplicates)?;
        self.distinct += kept / width;
        let extent = Extent { offset: self.file.put(&words[..kept])?, bytes: 4 * kept };
        match self.extents.last_mut() {
            Some(last) if last.bytes + extent.bytes <= MIB => last.bytes += extent.bytes,
            _ => self.extents.push(extent),
        }
        Ok(())
    }

    /// Ends the embedding, whose blocks had the first grid of `copy_radius`, after any further grids.
    pub fn finish(mut self, copy_radius: f32, scratch: &Scratch, stage: &Stage) -> Result<Points> {
        for index in 0.. {
            if copy_radius <= ROUNDING_RADIUS || !needs_another_grid(index, self.offered, self.distinct) {
                break;
            }
            let points = self.seal(stage);
            self =
                points.thinned(&CopyGrid::new(points.layout.rank, copy_radius, index + 1), scratch, stage)?;
        }
        Ok(self.seal(stage))
    }

    fn seal(self, stage: &Stage) -> Points {
        let Self { layout, distinct, extents, .. } = self;
        let file = self.file.seal();
        let duplicates = self.duplicates.seal();
        stage.wrote(file.bytes + duplicates.bytes);
        Points { layout, rows: self.fingerprints.len(), distinct, file, duplicates, extents }
    }
}

impl Points {
    /// Stores rows that are already in memory. Those within about `copy_radius` of another are its duplicates.
    pub fn of_matrix(points: &Matrix, copy_radius: f32, scratch: &Scratch, stage: &Stage) -> Result<Self> {
        let layout = RecordLayout { rank: points.cols() };
        let mut writer = PointsWriter::create(layout, points.rows(), scratch, stage.runtime())?;
        let copies = CopyGrid::new(layout.rank, copy_radius, 0);
        for start in (0..points.rows()).step_by(1024) {
            writer.add(layout.encode(
                &points.select_rows(start..points.rows().min(start + 1024)),
                start,
                &copies,
            ))?;
        }
        writer.finish(copy_radius, scratch, stage)
    }

    /// Writes the records again, in place of their files, without those that share a cell of `copies`.
    fn thinned(&self, copies: &CopyGrid, scratch: &Scratch, stage: &Stage) -> Result<PointsWriter> {
        let records = self.open(scratch)?;
        let earlier = self.duplicates.open(scratch)?;
        [&self.file, &self.duplicates].iter().for_each(|file| scratch.remove(&file.name));
        let mut writer = PointsWriter::create(self.layout, self.rows, scratch, stage.runtime())?;
        let encode = |points: &mut Matrix, words: &[u32]| {
            self.layout.decode(words.chunks_exact(self.layout.words()), points);
            EncodedBlock { words: words.to_vec(), fingerprints: copies.fingerprints(points) }
        };
        records.scan(BucketScan { stage, state_bytes: 0 }, encode, |block| writer.add(block))?;
        // A row that has just become a duplicate must get its label before its own duplicates do.
        earlier.for_each_block(|pairs: &[[u32; 2]]| writer.duplicates.put(pairs).map(drop))?;
        Ok(writer)
    }

    /// The count of rows that copy another.
    pub fn copies(&self) -> usize {
        self.duplicates.bytes as usize / size_of::<[u32; 2]>()
    }

    /// Opens the records.
    pub(super) fn open(&self, scratch: &Scratch) -> Result<DiskBucket> {
        Ok(DiskBucket::new(self.layout, self.file.open(scratch)?.into(), &self.extents))
    }

    /// The rows that `wanted` accepts, and their points at unit length.
    pub fn select(
        &self,
        wanted: impl Fn(u32) -> bool + Sync,
        scratch: &Scratch,
        stage: &Stage,
    ) -> Result<(Vec<u32>, Matrix)> {
        let mut rows = Vec::new();
        let mut points = Matrix::zeros(0, self.layout.rank);
        let keep = |row, point: &[f32]| {
            rows.push(row);
            points.push_row(point);
        };
        self.for_each(wanted, keep, scratch, stage)?;
        Ok((rows, points))
    }

    /// Gives `visit` each row that `wanted` accepts, in order, and its point at unit length.
    pub fn for_each(
        &self,
        wanted: impl Fn(u32) -> bool + Sync,
        mut visit: impl FnMut(u32, &[f32]) + Send,
        scratch: &Scratch,
        stage: &Stage,
    ) -> Result<()> {
        let decode = |_: &mut (), words: &[u32]| {
            let records: Vec<&[u32]> =
                words.chunks_exact(self.layout.words()).filter(|record| wanted(record[0])).collect();
            let mut points = Matrix::default();
            self.layout.decode(records.iter().copied(), &mut points);
            (records.iter().map(|record| record[0]).collect::<Vec<_>>(), points)
        };
        self.open(scratch)?.scan(BucketScan { stage, state_bytes: 0 }, decode, |(rows, points)| {
            rows.into_iter().zip(points.iter_rows()).for_each(|(row, point)| visit(row, point));
            Ok(())
        })
    }

    /// Gives each duplicate the label of the row that it copies.
    pub fn label_duplicates(&self, labels: &mut [u32], scratch: &Scratch) -> Result<()> {
        self.duplicates.open(scratch)?.for_each_block(|pairs: &[[u32; 2]]| {
            pairs.iter().for_each(|&[duplicate, first]| labels[duplicate as usize] = labels[first as usize]);
            Ok(())
        })
    }
}
