//! Any column, through the Parquet crate's Arrow reader, started at any row of a row group.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Fields};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelector};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Type;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::SchemaDescPtr;

use super::header::PageKind;
use super::pages::{Directory, Loader, PageEntry};
use crate::Result;
use crate::table::messages::damaged;
use crate::table::source::Request;

/// Bytes that the reader holds for each value: its two levels, and an offset or a number.
const LEVEL_BYTES: usize = 12;

/// How much larger or smaller than a reader's first rows its later ones may be.
const MAX_ROW_SIZE_RATIO: usize = 2;

/// One leaf of a column, in one row group.
#[derive(Clone)]
pub(super) struct Leaf {
    pub directory: Arc<Directory>,
    pub loader: Loader,
}

/// A reader over a stretch of rows that are alike in size, and so can share a batch size.
pub(super) struct GeneralDecoder {
    batches: ParquetRecordBatchReader,
    /// The last batch, and its first row.
    held: Option<ArrayRef>,
    first: usize,
    end: usize,
}

impl GeneralDecoder {
    /// `schema` has only this column, and `rows` run to the end of the row group.
    pub fn new(
        schema: &SchemaDescPtr,
        field: &FieldRef,
        leaves: &[Leaf],
        rows: Range<usize>,
        request: &Request,
    ) -> Result<Self> {
        let mut row_bytes = 0;
        let mut end = rows.end;
        for leaf in leaves {
            let (bytes, until) = leaf.stretch(&rows, request.max_bytes / request.max_rows / leaves.len())?;
            row_bytes += bytes;
            end = end.min(until);
        }
        let batch_rows =
            (request.max_bytes / row_bytes.max(1)).clamp(1, request.max_rows).min(end - rows.start);
        let hint = Fields::from([field.clone()]);
        let levels =
            parquet_to_arrow_field_levels(schema, ProjectionMask::all(), Some(&hint)).map_err(damaged)?;
        let metadata =
            ParquetMetaData::new(FileMetaData::new(1, 0, None, None, schema.clone(), None), vec![]);
        let group = Group { leaves, rows: rows.clone(), metadata };
        let selection =
            Some(vec![RowSelector::skip(rows.start), RowSelector::select(end - rows.start)].into());
        let batches =
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &group, batch_rows, selection);
        Ok(Self { batches: batches.map_err(damaged)?, held: None, first: rows.start, end })
    }

    /// Whether reading on to `row` is cheaper than starting again there.
    pub fn reaches(&self, row: usize, leaves: &[Leaf]) -> bool {
        let next = self.first + self.held.as_ref().map_or(0, |held| held.len());
        let same_page = |leaf: &Leaf| leaf.directory.page_of_row(row) == leaf.directory.page_of_row(next);
        (self.first..self.end).contains(&row) && (row <= next || leaves.iter().all(same_page))
    }

    pub fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef> {
        loop {
            if let Some(held) = self.held.as_ref().filter(|held| rows.start < self.first + held.len()) {
                let skipped = rows.start - self.first;
                return Ok(held.slice(skipped, rows.len().min(held.len() - skipped)));
            }
            self.first += self.held.take().map_or(0, |held| held.len());
            let batch = self.batches.next().ok_or_else(|| damaged("a column ends before its row group"))?;
            self.held = Some(batch.map_err(damaged)?.column(0).clone());
        }
    }
}

impl Leaf {
    /// The bytes of a decoded row near `rows.start`, and the row up to which that holds. Rows
    /// smaller than `min_row_bytes` count as alike.
    fn stretch(&self, rows: &Range<usize>, min_row_bytes: usize) -> Result<(usize, usize)> {
        let pages = &self.directory.pages[self.directory.page_of_row(rows.start)..];
        let entry_bytes = if pages[0].header.kind == PageKind::Indices { self.longest_entry()? } else { 0 };
        let row_bytes = |page: usize| {
            let PageEntry { header, first_row, longest_row, .. } = pages[page];
            let bytes = header.uncompressed as usize + header.levels as usize * (LEVEL_BYTES + entry_bytes);
            let count = pages.get(page + 1).map_or(rows.end, |next| next.first_row) - first_row;
            let longest = (bytes / header.levels as usize).saturating_mul(longest_row as usize);
            (bytes / count.max(1)).max(longest).max(min_row_bytes)
        };
        let mut largest = row_bytes(0);
        for page in (1..pages.len()).filter(|&page| pages[page].first_row > rows.start) {
            let alike = (row_bytes(0) / MAX_ROW_SIZE_RATIO..=row_bytes(0) * MAX_ROW_SIZE_RATIO)
                .contains(&row_bytes(page));
            if !alike || pages[page].header.kind != pages[0].header.kind {
                return Ok((largest, pages[page].first_row));
            }
            largest = largest.max(row_bytes(page));
        }
        Ok((largest, rows.end))
    }

    /// The bytes that one index into the dictionary may stand for.
    fn longest_entry(&self) -> Result<usize> {
        let leaf = &self.loader.leaf;
        let Some(dictionary) = self.directory.dictionary.filter(|_| leaf.physical_type() == Type::BYTE_ARRAY)
        else {
            return Ok(leaf.type_length().max(0) as usize);
        };
        let page = self.loader.load(&dictionary)?;
        let mut rest = &**page.buffer();
        let mut longest = 0;
        while let Some((length, after)) = rest.split_first_chunk() {
            let length = after.len().min(u32::from_le_bytes(*length) as usize);
            rest = &after[length..];
            longest = longest.max(length);
        }
        Ok(longest)
    }
}

/// One row group of a one-column file, as the Arrow reader wants to see it.
struct Group<'a> {
    leaves: &'a [Leaf],
    rows: Range<usize>,
    metadata: ParquetMetaData,
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.rows.end
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let leaf = self.leaves[leaf].clone();
        let next = leaf.directory.page_of_row(self.rows.start);
        let PageEntry { first_row, continues, .. } = leaf.directory.pages[next];
        // The reader takes the rest of a row at the start of its first page for a row of its own.
        let before = first_row.saturating_sub(continues.into());
        let dictionary = leaf.directory.dictionary;
        Ok(Box::new(OneChunk(Some(Box::new(Pages { leaf, before, next, dictionary })))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::empty())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}

/// The one chunk that a leaf has in a [`Group`].
struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

/// A chunk from one of its pages on. All pages before that appear as one, which the reader skips.
struct Pages {
    leaf: Leaf,
    /// The rows of that stand-in.
    before: usize,
    next: usize,
    /// Until a page needs it.
    dictionary: Option<PageEntry>,
}

impl Pages {
    fn load(&self, entry: Option<PageEntry>) -> ParquetResult<Option<Page>> {
        let page = entry.map(|entry| self.leaf.loader.load(&entry)).transpose();
        page.map_err(|error| match error {
            crate::Error::Input(error) => ParquetError::General(error.cause),
            error => ParquetError::External(error.into()),
        })
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        if self.before > 0 {
            return Err(ParquetError::General("rows were read that should be skipped".into()));
        }
        self.next += 1;
        self.load(self.leaf.directory.pages.get(self.next - 1).copied())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        let num_rows = (self.before > 0).then_some(self.before);
        Ok(self.leaf.directory.pages.get(self.next).map(|entry| {
            let num_levels = num_rows.is_none().then_some(entry.header.levels as usize);
            PageMetadata { num_rows, num_levels, is_dict: false }
        }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.next += usize::from(std::mem::take(&mut self.before) == 0);
        Ok(())
    }

    fn supports_deferred_dictionary(&self) -> bool {
        true
    }

    fn take_deferred_dictionary(&mut self) -> ParquetResult<Option<Page>> {
        let entry = self.dictionary.take();
        self.load(entry)
    }
}

impl Iterator for Pages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
