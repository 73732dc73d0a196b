//! Parquet, read page by page from any row.
//!
//! Of the footer only the place of each column chunk is kept. A cursor holds one page and one
//! dictionary for each leaf of its column.

mod cursor;
mod direct;
mod general;
mod header;
mod pages;
mod runs;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::{DataType, Fields, TimeUnit};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{Compression, Type as Physical};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};
use parquet::schema::types::{Type, TypePtr};

use self::pages::{Directory, Entry};
use super::file::{DataFile, Reader, damaged};
use super::limits;
use super::schema::describe;
use super::source::{Cursor, Footprint, Opening, Pass, Request, Source, Use};
use crate::runtime::Reservation;
use crate::{InputError, Result};

/// Memory taken while a footer is parsed, over its size in the file.
const PARSED: usize = 12;

/// Bytes of a chunk up to which its own size stands for that of its pages, which saves a read.
const SMALL_CHUNK: u64 = 64 << 10;

/// Bytes of pages for each byte of their directories that is kept: enough for pages of 400 KiB.
const BYTES_PER_KEPT: u64 = 8192;

pub(super) struct ParquetFile {
    file: Arc<DataFile>,
    fields: Fields,
    schema: TypePtr,
    /// The first leaf of each column, and then the count of leaves.
    leaves: Vec<u32>,
    /// The first row of each row group that has any, and then the count of rows.
    groups: Vec<usize>,
    /// Group after group, one for each leaf.
    chunks: Vec<Chunk>,
    /// Of each column in use.
    footprints: Vec<Footprint>,
    /// Bytes left for directories that outlive their cursor.
    directory_room: AtomicUsize,
}

/// One leaf in one row group.
struct Chunk {
    bytes: Range<u64>,
    plain: u64,
    codec: Compression,
    directory: Mutex<Option<Arc<Directory>>>,
}

impl ParquetFile {
    pub fn open(reader: &Reader, opening: &mut Opening) -> Result<Self> {
        let (metadata, _memory) = read_footer(reader, opening)?;
        let descriptor = metadata.file_metadata().schema_descr();
        let fields = opening.share(arrow_fields(metadata.file_metadata())?)?;
        let schema = match opening.parquet_schema.clone().filter(|last| **last == *descriptor.root_schema()) {
            Some(shared) => shared,
            None => {
                opening.keep(descriptor.num_columns() * 2 * size_of::<Type>())?;
                opening.parquet_schema.insert(descriptor.root_schema_ptr()).clone()
            }
        };
        let mut leaves = vec![0; schema.get_fields().len() + 1];
        (0..descriptor.num_columns()).for_each(|leaf| leaves[descriptor.get_column_root_idx(leaf) + 1] += 1);
        (1..leaves.len()).for_each(|column| leaves[column] += leaves[column - 1]);
        if leaves.len() != fields.len() + 1 {
            return Err(damaged("a column has no values"));
        }

        let count = metadata.num_row_groups() * descriptor.num_columns();
        opening.keep(count * size_of::<Chunk>() + leaves.len() * (4 + size_of::<Footprint>()))?;
        let (mut groups, mut chunks, mut rows) = (vec![0], Vec::with_capacity(count), 0usize);
        for group in metadata.row_groups().iter().filter(|group| group.num_rows() != 0) {
            rows = rows.saturating_add(group.num_rows() as usize);
            groups.push(rows);
            for chunk in group.columns() {
                chunks.push(Chunk::new(chunk, reader.file().length())?);
            }
        }
        if rows as i64 != metadata.file_metadata().num_rows() {
            return Err(damaged("the row groups do not add up to the rows of the file"));
        }
        let plain = chunks.iter().fold(0u64, |sum, chunk| sum.saturating_add(chunk.plain));
        let kept = (plain / BYTES_PER_KEPT).min(reader.file().length() / 64);
        opening.keep(kept as usize)?;
        let (file, directory_room) = (reader.file().clone(), AtomicUsize::new(kept as usize));
        Ok(Self { file, fields, schema, leaves, groups, chunks, footprints: vec![], directory_room })
    }

    fn chunks(&self, group: usize, column: usize) -> &[Chunk] {
        let first = group * self.leaves[self.fields.len()] as usize;
        &self.chunks[first + self.leaves[column] as usize..first + self.leaves[column + 1] as usize]
    }

    /// A chunk's directory, from `make` unless an earlier cursor left it.
    fn directory(&self, chunk: &Chunk, make: impl FnOnce() -> Result<Directory>) -> Result<Arc<Directory>> {
        let mut kept = chunk.directory.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(directory) = &*kept {
            return Ok(directory.clone());
        }
        let mut directory = make()?;
        directory.pages.shrink_to_fit();
        let bytes = size_of::<Directory>() + directory.pages.len() * size_of::<Entry>();
        let directory = Arc::new(directory);
        let take = |room: usize| room.checked_sub(bytes);
        if chunk.plain > SMALL_CHUNK && self.directory_room.fetch_update(Relaxed, Relaxed, take).is_ok() {
            *kept = Some(directory.clone());
        }
        Ok(directory)
    }
}

impl Chunk {
    fn new(chunk: &ColumnChunkMetaData, file_length: u64) -> Result<Self> {
        if chunk.compression() == Compression::LZO {
            return Err(InputError::new("it is compressed with LZO", "write it with snappy or zstd").into());
        }
        // Some writers give a dictionary that is not there the offset 0.
        let start =
            chunk.dictionary_page_offset().filter(|&offset| offset > 0).unwrap_or(chunk.data_page_offset());
        let bytes = start as u64..(start as u64).saturating_add(chunk.compressed_size() as u64);
        if bytes.end > file_length {
            return Err(damaged("a column runs past the end"));
        }
        let plain = (chunk.uncompressed_size() as u64).max(bytes.end - bytes.start);
        Ok(Self { bytes, plain, codec: chunk.compression(), directory: Mutex::default() })
    }
}

fn read_footer(reader: &Reader, opening: &Opening) -> Result<(ParquetMetaData, Reservation)> {
    let end = reader.file().length().saturating_sub(8);
    let [a, b, c, d, magic @ ..] = reader.array::<8>(end)?;
    let length = u32::from_le_bytes([a, b, c, d]) as usize;
    let start = end.checked_sub(length as u64).filter(|_| &magic == b"PAR1");
    let start = start.ok_or_else(|| damaged("the Parquet footer is missing"))?;
    limits::footer(length)?;
    let memory = opening.pass.runtime.reserve(PARSED * length, "the footer of a Parquet file")?;
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let metadata =
        ParquetMetaDataReader::decode_metadata_with_options(&reader.bytes(start, length)?, Some(&options));
    Ok((metadata.map_err(damaged)?, memory))
}

fn arrow_fields(metadata: &FileMetaData) -> Result<Vec<arrow::datatypes::Field>> {
    let (descriptor, notes) = (metadata.schema_descr(), metadata.key_value_metadata());
    // The Arrow schema that a writer leaves is only a hint, and not every writer's can be followed.
    let plain_notes = || {
        notes.map(|notes| notes.iter().filter(|note| note.key != ARROW_SCHEMA_META_KEY).cloned().collect())
    };
    let schema = parquet_to_arrow_schema(descriptor, notes)
        .or_else(|_| parquet_to_arrow_schema(descriptor, plain_notes().as_ref()));
    let mut fields = describe(&schema.map_err(damaged)?);
    for (field, stored) in fields.iter_mut().zip(descriptor.root_schema().get_fields()) {
        // The reader panics on this hint, which pandas leaves for a category of true and false.
        if matches!(field.data_type(), DataType::Dictionary(_, values) if **values == DataType::Boolean) {
            field.set_data_type(DataType::Boolean);
        }
        // Spark's timestamps. In nanoseconds the year 9999 would overflow, and Spark could not read the result.
        if stored.is_primitive()
            && stored.get_physical_type() == Physical::INT96
            && let DataType::Timestamp(TimeUnit::Nanosecond, zone) = field.data_type().clone()
        {
            field.set_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone));
        }
    }
    Ok(fields)
}

impl Source for ParquetFile {
    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn rows(&self) -> usize {
        self.groups[self.groups.len() - 1]
    }

    fn cursor<'a>(&'a self, column: usize, request: Request<'a>) -> Result<Box<dyn Cursor + 'a>> {
        Ok(Box::new(cursor::ColumnCursor::new(self, column, request)?))
    }

    fn prepare(&mut self, uses: &[Use], opening: &mut Opening) -> Result<()> {
        let _kept_open = self.file.open(opening.pass.access, &opening.pass.traffic)?;
        self.footprints = vec![Footprint::default(); uses.len()];
        for column in (0..uses.len()).filter(|&column| uses[column] != Use::Nothing) {
            self.footprints[column] = self.measure(column, &opening.pass)?;
        }
        Ok(())
    }

    /// Judges a column by the row group in which it is largest.
    fn measure(&self, column: usize, pass: &Pass) -> Result<Footprint> {
        let size = |&group: &usize| self.chunks(group, column).iter().map(|chunk| chunk.plain).max();
        let Some(group) = (0..self.groups.len() - 1).max_by_key(size) else {
            return Ok(Footprint::default());
        };
        let (rows, mut footprint) = (self.groups[group + 1] - self.groups[group], Footprint::default());
        for chunk in self.chunks(group, column) {
            let (bytes, pages) = if chunk.plain <= SMALL_CHUNK {
                (2 * chunk.plain as usize, 1)
            } else {
                let directory =
                    Directory::walk(&self.file.open(pass.access, &pass.traffic)?, chunk, pass.runtime)?;
                (directory.footprint(), directory.pages.len().max(1))
            };
            footprint.bytes += bytes + cursor::LEAF_BYTES;
            footprint.page_rows = footprint.page_rows.max(rows.div_ceil(pages));
        }
        Ok(footprint)
    }

    fn footprint(&self, column: usize) -> Footprint {
        self.footprints.get(column).copied().unwrap_or_default()
    }
}
