//! Parquet, read page by page from any row.
//!
//! Of the footer only the place of each column chunk is kept. A cursor holds one page and one
//! dictionary for each leaf of its column.

mod cursor;
mod direct;
mod footer;
mod general;
mod header;
mod pages;
mod runs;
mod thrift;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow::datatypes::Fields;
use parquet::basic::Compression;
use parquet::schema::types::{Type, TypePtr};

use self::footer::Footer;
use self::pages::{Directory, PageEntry};
use crate::runtime::lock;
use crate::table::bytes::file::{DataFile, Reader, damaged};

use crate::table::source::{Cursor, Footprint, Opening, Reading, Request, Source, Use};

use crate::Result;

/// Bytes of a chunk up to which its own size stands for that of its pages, which saves a read.
const MAX_SMALL_CHUNK_BYTES: u64 = 64 << 10;

/// Bytes of pages for each byte of their directories that is kept: enough for pages of 400 KiB.
const PAGE_BYTES_PER_DIRECTORY_BYTE: u64 = 8192;

pub(crate) struct ParquetSource {
    file: Arc<DataFile>,
    fields: Fields,
    schema: TypePtr,
    /// The first leaf of each column, and then the count of leaves.
    leaves: Vec<u32>,
    /// The first row of each row group that has any, and then the count of rows.
    groups: Vec<usize>,
    /// Group after group, one for each leaf.
    chunks: Vec<ColumnChunk>,
    /// Of each column in use.
    footprints: Vec<Footprint>,
    /// Bytes left for directories that outlive their cursor.
    directory_room: AtomicUsize,
}

/// One leaf in one row group.
struct ColumnChunk {
    bytes: Range<u64>,
    uncompressed: u64,
    codec: Compression,
    directory: Mutex<Option<Arc<Directory>>>,
}

impl ParquetSource {
    pub fn open(reader: &Reader, opening: &mut Opening) -> Result<Self> {
        let footer = Footer::read(reader, opening.reading.runtime)?;
        let descriptor = footer.metadata.schema_descr();
        let fields = opening.share(footer.fields()?)?;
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

        opening.keep(leaves.len() * (4 + size_of::<Footprint>()))?;
        let (groups, chunks) = footer.row_groups(reader.file().length(), opening)?;
        let uncompressed = chunks.iter().fold(0u64, |sum, chunk| sum.saturating_add(chunk.uncompressed));
        let kept = (uncompressed / PAGE_BYTES_PER_DIRECTORY_BYTE).min(reader.file().length() / 64);
        opening.keep(kept as usize)?;
        let file = reader.file().clone();
        let directory_room = AtomicUsize::new(kept as usize);
        Ok(Self { file, fields, schema, leaves, groups, chunks, footprints: vec![], directory_room })
    }

    fn chunks(&self, group: usize, column: usize) -> &[ColumnChunk] {
        let first = group * self.leaves[self.fields.len()] as usize;
        &self.chunks[first + self.leaves[column] as usize..first + self.leaves[column + 1] as usize]
    }

    /// A chunk's directory, from `make` unless an earlier cursor left it.
    fn directory(
        &self,
        chunk: &ColumnChunk,
        make: impl FnOnce() -> Result<Directory>,
    ) -> Result<Arc<Directory>> {
        let mut kept = lock(&chunk.directory);
        if let Some(directory) = &*kept {
            return Ok(directory.clone());
        }
        let mut directory = make()?;
        directory.pages.shrink_to_fit();
        let bytes = size_of::<Directory>() + directory.pages.len() * size_of::<PageEntry>();
        let directory = Arc::new(directory);
        let take = |room: usize| room.checked_sub(bytes);
        if chunk.uncompressed > MAX_SMALL_CHUNK_BYTES
            && self.directory_room.fetch_update(Relaxed, Relaxed, take).is_ok()
        {
            *kept = Some(directory.clone());
        }
        Ok(directory)
    }
}

impl Source for ParquetSource {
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
        let _kept_open = self.file.open(opening.reading.access, &opening.reading.traffic)?;
        self.footprints = vec![Footprint::default(); uses.len()];
        for column in (0..uses.len()).filter(|&column| uses[column] != Use::Nothing) {
            self.footprints[column] = self.measure(column, &opening.reading)?;
        }
        Ok(())
    }

    /// Judges a column by the row group in which it is largest.
    fn measure(&self, column: usize, reading: &Reading) -> Result<Footprint> {
        let size = |&group: &usize| self.chunks(group, column).iter().map(|chunk| chunk.uncompressed).max();
        let Some(group) = (0..self.groups.len() - 1).max_by_key(size) else {
            return Ok(Footprint::default());
        };
        let rows = self.groups[group + 1] - self.groups[group];
        let mut footprint = Footprint::default();
        for chunk in self.chunks(group, column) {
            let (bytes, pages) = if chunk.uncompressed <= MAX_SMALL_CHUNK_BYTES {
                (2 * chunk.uncompressed as usize, 1)
            } else {
                let directory = Directory::walk(
                    &self.file.open(reading.access, &reading.traffic)?,
                    chunk,
                    reading.runtime,
                )?;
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
