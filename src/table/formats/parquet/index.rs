//! What is kept of a Parquet file between reads: the place of each column chunk.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::datatypes::Fields;
use parquet::schema::types::{Type, TypePtr};

use super::footer::Footer;
use super::pages::{ColumnChunk, Directory, PageEntry};
use super::schema::FileSchema;
use crate::Result;
use crate::runtime::lock;
use crate::table::bytes::{DataFile, Reader};
use crate::table::source::{Footprint, Opening};

/// Bytes of a chunk up to which its own size stands for that of its pages, which saves a read.
pub(super) const MAX_SMALL_CHUNK_BYTES: u64 = 64 << 10;

/// Bytes of pages for each byte of their directories that is kept: enough for pages of 400 KiB.
const PAGE_BYTES_PER_DIRECTORY_BYTE: u64 = 8192;

/// The same for bytes of the file, which bounds the directories of pages that are compressed very well.
const FILE_BYTES_PER_DIRECTORY_BYTE: u64 = 64;

pub(crate) struct ParquetSource {
    pub(super) file: Arc<DataFile>,
    pub(super) fields: Fields,
    pub(super) schema: TypePtr,
    /// See [`FileSchema::rounded`].
    pub(super) rounded: Vec<usize>,
    /// The first leaf of each column, and then the count of leaves.
    leaves: Vec<u32>,
    /// The first row of each row group that has any, and then the count of rows.
    pub(super) groups: Vec<usize>,
    /// Group after group, one for each leaf.
    chunks: Vec<ColumnChunk>,
    /// Of each column in use.
    pub(super) footprints: Vec<Footprint>,
    /// Bytes left for directories that outlive their cursor.
    directory_room: AtomicUsize,
}

impl ParquetSource {
    /// `last_schema` is that of the file before, which is shared if it is the same.
    pub fn open(reader: &Reader, last_schema: &mut Option<TypePtr>, opening: &mut Opening) -> Result<Self> {
        let footer = Footer::read(reader, opening.reading.runtime)?;
        let FileSchema { stored: descriptor, fields, rounded } = FileSchema::of(&footer.metadata)?;
        let fields = opening.share(fields)?;
        let schema = match last_schema.clone().filter(|last| **last == *descriptor.root_schema()) {
            Some(shared) => shared,
            None => {
                opening.keep(descriptor.num_columns() * 2 * size_of::<Type>())?;
                last_schema.insert(descriptor.root_schema_ptr()).clone()
            }
        };
        let mut leaves = vec![0; schema.get_fields().len() + 1];
        (0..descriptor.num_columns()).for_each(|leaf| leaves[descriptor.get_column_root_idx(leaf) + 1] += 1);
        (1..leaves.len()).for_each(|column| leaves[column] += leaves[column - 1]);

        opening.keep(leaves.len() * (size_of::<u32>() + size_of::<Footprint>()))?;
        let (groups, chunks) = footer.row_groups(reader.file().length(), opening)?;
        let uncompressed = chunks.iter().fold(0u64, |sum, chunk| sum.saturating_add(chunk.uncompressed));
        let file = reader.file().clone();
        let kept =
            (uncompressed / PAGE_BYTES_PER_DIRECTORY_BYTE).min(file.length() / FILE_BYTES_PER_DIRECTORY_BYTE);
        opening.keep(kept as usize)?;
        let directory_room = AtomicUsize::new(kept as usize);
        Ok(Self { file, fields, schema, rounded, leaves, groups, chunks, footprints: vec![], directory_room })
    }

    pub(super) fn chunks(&self, group: usize, column: usize) -> &[ColumnChunk] {
        let first = group * self.leaves[self.fields.len()] as usize;
        &self.chunks[first + self.leaves[column] as usize..first + self.leaves[column + 1] as usize]
    }

    /// A chunk's directory, from `make` unless an earlier cursor left it.
    pub(super) fn directory(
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
