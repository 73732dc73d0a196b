//! The pages of a Parquet column of float vectors, made straight from the cells.
//!
//! The general writer spells out two levels for every cell and then run-length encodes them, and
//! takes about twice as long. For vectors of one length the runs are known in advance.
//! The cells are not compressed: fitted floats do not shrink.

use arrow::array::{Array, FixedSizeListArray};
use arrow::datatypes::{DataType, Field};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::table::thrift::put_varint;

/// Bytes of cells in a page, unless one row has more. A page is built within the second-level cache.
const PAGE_BYTES: usize = 256 << 10;

/// About the most bytes that the levels of a row with no nulls take.
const ROW_LEVEL_BYTES: usize = 8;

/// One row group's share of such a column.
pub struct VectorChunk {
    column: ColumnDescPtr,
    pages: Vec<u8>,
    rows: usize,
    cells: usize,
}

impl VectorChunk {
    /// Whether `field` is a fixed-size list of floats that is never null itself. Its cells may be.
    pub fn suits(field: &Field) -> bool {
        let DataType::FixedSizeList(item, 1..) = field.data_type() else { return false };
        let floats = matches!(item.data_type(), DataType::Float32 | DataType::Float64);
        floats && !field.is_nullable() && cfg!(target_endian = "little")
    }

    pub fn new(column: ColumnDescPtr) -> Self {
        Self { column, pages: Vec::new(), rows: 0, cells: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.pages.len()
    }

    /// Appends rows.
    pub fn write(&mut self, vectors: &FixedSizeListArray) -> Result<()> {
        let length = vectors.value_length() as usize;
        let cells = vectors.values().to_data();
        let width = if *cells.data_type() == DataType::Float32 { size_of::<f32>() } else { size_of::<f64>() };
        let values = &cells.buffers()[0][cells.offset() * width..];
        let present = self.column.max_def_level() as u8;
        let page_rows = (PAGE_BYTES / (length * width)).max(1);
        let mut sink = TrackedWrite::new(&mut self.pages);
        let mut writer = SerializedPageWriter::new(&mut sink);
        for first in (0..vectors.len()).step_by(page_rows) {
            let rows = page_rows.min(vectors.len() - first);
            let start = first * length;
            let count = rows * length;
            let observed: Vec<(usize, usize)> = match cells.nulls() {
                Some(nulls) => nulls.inner().slice(start, count).set_slices().collect(),
                None => vec![(0, count)],
            };

            let mut page = Vec::with_capacity(count * width + ROW_LEVEL_BYTES * (rows + 2));
            // Repetition levels: 0 starts a row, and 1 continues it.
            put_levels(&mut page, (0..rows).flat_map(|_| [(0, 1), (1, length - 1)]));
            // Definition levels: the nulls before each run of observed cells, and then that run.
            let mut end = 0;
            let definition = observed.iter().copied().chain([(count, count)]).flat_map(|(from, to)| {
                [(present - 1, from - std::mem::replace(&mut end, to)), (present, to - from)]
            });
            put_levels(&mut page, definition);
            for (from, to) in observed {
                page.extend_from_slice(&values[(start + from) * width..(start + to) * width]);
            }

            let size = page.len();
            let page = Page::DataPage {
                buf: page.into(),
                num_values: count as u32,
                encoding: Encoding::PLAIN,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            };
            writer.write_page(CompressedPage::new(page, size))?;
        }
        self.rows += vectors.len();
        self.cells += vectors.len() * length;
        writer.close()
    }

    /// Hands the pages and their description to `append`, and starts the next row group's.
    pub fn drain(&mut self, append: impl FnOnce(&Bytes, ColumnCloseResult) -> Result<()>) -> Result<()> {
        let pages = Bytes::from(std::mem::take(&mut self.pages));
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(Compression::UNCOMPRESSED)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_total_compressed_size(pages.len() as i64)
            .set_total_uncompressed_size(pages.len() as i64)
            .set_num_values(std::mem::take(&mut self.cells) as i64)
            .set_data_page_offset(0)
            .build()?;
        let description = ColumnCloseResult {
            bytes_written: pages.len() as u64,
            rows_written: std::mem::take(&mut self.rows) as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        append(&pages, description)?;
        // The allocation is used again, which spares a page fault for every 4 KiB of the file.
        self.pages = pages.into();
        self.pages.clear();
        Ok(())
    }
}

/// Appends a page's levels, given as runs of a level and a count, with their length before them.
fn put_levels(page: &mut Vec<u8>, runs: impl Iterator<Item = (u8, usize)>) {
    let start = page.len();
    page.extend([0; 4]);
    for (level, count) in runs.filter(|&(_, count)| count > 0) {
        put_varint(page, count << 1);
        page.push(level);
    }
    let length = (page.len() - start - 4) as u32;
    page[start..start + 4].copy_from_slice(&length.to_le_bytes());
}
