//! The pages of one column chunk: where each lies, which rows it holds, and its bytes.
//!
//! The directory is made from the page headers, since most writers store no page index. It is
//! what lets any thread start at any row, also inside one huge row group.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::header::{PageHeader, PageKind};
use super::runs::Runs;
use crate::table::bytes::Reader;
use crate::table::messages::damaged;
use crate::{InputError, Result, Runtime};

/// Bytes tried for a header, in turn. Only statistics of long strings need more than the first.
const HEADER_BYTES: [u64; 3] = [192, 16 << 10, 16 << 20];

/// The most that any codec shrinks a page by, with a wide margin; more is a damaged header.
const MAX_COMPRESSION_RATIO: u64 = 1 << 21;

/// One leaf in one row group.
pub(super) struct ColumnChunk {
    pub bytes: Range<u64>,
    pub uncompressed: u64,
    pub codec: Compression,
    /// Left by a cursor for later ones, while there is room.
    pub directory: Mutex<Option<Arc<Directory>>>,
}

/// One page. The counts are of what comes before it in its chunk.
#[derive(Debug, Clone, Copy)]
pub(super) struct PageEntry {
    pub offset: u64,
    pub header: PageHeader,
    pub first_level: usize,
    /// The first row that starts in this page or a later one.
    pub first_row: usize,
    /// Whether it opens with the rest of an earlier page's row.
    pub continues: bool,
    /// The levels of the longest row that starts in it, or 0 where the rows are known to be alike.
    pub longest_row: u32,
}

#[derive(Debug, Default)]
pub(super) struct Directory {
    pub dictionary: Option<PageEntry>,
    pub pages: Vec<PageEntry>,
    pub levels: usize,
}

impl Directory {
    /// Walks the headers. The rows are not yet numbered.
    pub fn walk(reader: &Reader, chunk: &ColumnChunk, runtime: &Runtime) -> Result<Self> {
        let mut directory = Self::default();
        let mut offset = chunk.bytes.start;
        while offset < chunk.bytes.end {
            runtime.check()?;
            let header = read_header(reader, offset, chunk.bytes.end)?;
            let first_level = directory.levels;
            let entry =
                PageEntry { offset, header, first_level, first_row: 0, continues: false, longest_row: 0 };
            match header.kind {
                PageKind::Dictionary => directory.dictionary = Some(entry),
                PageKind::Values | PageKind::Indices if header.levels > 0 => {
                    directory.pages.push(entry);
                    directory.levels += header.levels as usize;
                }
                _ => {}
            }
            offset += u64::from(header.length) + u64::from(header.compressed);
        }
        Ok(directory)
    }

    /// Finds each page's rows. Where every row has `length` values or one, they follow from the
    /// headers, as they do for vectors in version 2 pages. Other lists have to be decompressed for it.
    pub fn number_rows(
        &mut self,
        rows: usize,
        length: usize,
        loader: &Loader,
        runtime: &Runtime,
    ) -> Result<()> {
        let repeated = loader.leaf.max_rep_level() > 0;
        let even = [1, length]
            .into_iter()
            .find(|&each| rows.checked_mul(each) == Some(self.levels) && (each == 1 || repeated));
        // Up to pyarrow 11, a header counted a list's values as rows.
        let stated: Option<usize> = self.pages.iter().map(|entry| Some(entry.header.rows? as usize)).sum();
        let mut started = 0;
        // The page and the level at which the last row started.
        let mut last = (0, 0);
        let mut longest = vec![0; self.pages.len()];
        for (page, entry) in self.pages.iter_mut().enumerate() {
            entry.first_row = started;
            if let Some(each) = even {
                entry.continues = !entry.first_level.is_multiple_of(each);
                started = (entry.first_level + entry.header.levels as usize).div_ceil(each);
            } else if !repeated {
                started += entry.header.levels as usize;
            } else if let Some(rows) = entry.header.rows.filter(|_| length > 1 && stated == Some(rows)) {
                started += rows as usize;
            } else {
                runtime.check()?;
                let sections = Sections::of(&loader.load(entry)?, &loader.leaf)?;
                let mut levels = sections.ok_or_else(outdated)?.repetition;
                levels.for_each(entry.header.levels as usize, |place, level, count| {
                    entry.continues |= place == 0 && level > 0;
                    let end = entry.first_level + place + count;
                    if level == 0 {
                        started += count;
                        last = (page, end - 1);
                    }
                    longest[last.0] = (end - last.1).max(longest[last.0]);
                })?;
            }
        }
        for (entry, levels) in self.pages.iter_mut().zip(longest) {
            entry.longest_row = u32::try_from(levels).unwrap_or(u32::MAX);
        }
        if started != rows {
            return Err(damaged(format!("a row group of {rows} rows has pages for {started}")));
        }
        Ok(())
    }

    /// The page in which `row` starts.
    pub fn page_of_row(&self, row: usize) -> usize {
        self.pages.partition_point(|entry| entry.first_row <= row) - 1
    }

    /// The levels of the longest row, once the rows are numbered. See [`PageEntry::longest_row`].
    pub fn longest_row(&self) -> usize {
        self.pages.iter().map(|entry| entry.longest_row as usize).max().unwrap_or(0)
    }

    /// The bytes of the largest page, the dictionary included.
    pub fn largest_page(&self) -> usize {
        self.pages
            .iter()
            .chain(&self.dictionary)
            .map(|entry| entry.header.uncompressed as usize)
            .max()
            .unwrap_or(0)
    }

    /// The most that a reader holds at once: the dictionary, as bytes and decoded, a page in both
    /// its forms, and the page before it.
    pub fn footprint(&self) -> usize {
        let mut before = 0;
        let pages = self.pages.iter().map(|PageEntry { header, .. }| {
            let uncompressed = header.uncompressed as usize;
            std::mem::replace(&mut before, uncompressed) + uncompressed + header.compressed as usize
        });
        pages.max().unwrap_or(0) + self.dictionary.map_or(0, |entry| 2 * entry.header.uncompressed as usize)
    }
}

fn read_header(reader: &Reader, offset: u64, end: u64) -> Result<PageHeader> {
    for bytes in HEADER_BYTES {
        let Some(header) = PageHeader::parse(&reader.bytes(offset, bytes.min(end - offset) as usize)?) else {
            continue;
        };
        let fits = u64::from(header.length) + u64::from(header.compressed) <= end - offset;
        let entries = if header.kind == PageKind::Dictionary { header.levels / 8 } else { 0 };
        if fits
            && u64::from(header.uncompressed) <= MAX_COMPRESSION_RATIO * u64::from(header.compressed)
            && entries <= header.uncompressed
        {
            return Ok(header);
        }
        break;
    }
    Err(damaged(format!("the page header at byte {offset} makes no sense")))
}

fn outdated() -> InputError {
    let remedy = "write the file again with a current library";
    InputError::new("its lists use the outdated BIT_PACKED levels", remedy)
}

/// Fetches, checks and decompresses the pages of one chunk.
#[derive(Clone)]
pub(super) struct Loader {
    pub leaf: ColumnDescPtr,
    pub reader: Reader,
    pub codec: Compression,
}

impl Loader {
    pub fn load(&self, entry: &PageEntry) -> Result<Page> {
        let length = entry.header.length as usize + entry.header.compressed as usize;
        let bytes = Arc::new(self.reader.bytes(entry.offset, length)?);
        let chunk = ColumnChunkMetaData::builder(self.leaf.clone()).set_compression(self.codec);
        let chunk = chunk.set_total_compressed_size(length as i64).build().map_err(damaged)?;
        let page = SerializedPageReader::new(bytes, &chunk, 0, None).and_then(|mut one| one.get_next_page());
        page.map_err(damaged)?.ok_or_else(|| damaged("a page is missing"))
    }
}

/// The three sections of a data page.
pub(super) struct Sections {
    pub repetition: Runs,
    pub definition: Runs,
    pub values: Bytes,
}

impl Sections {
    /// `None` if the levels are in the encoding that Parquet gave up in 2013.
    pub fn of(page: &Page, leaf: &ColumnDescriptor) -> Result<Option<Self>> {
        let mut values = page.buffer().clone();
        let mut levels = |length: Option<u32>, highest: i16| {
            let short = || damaged("a page is shorter than its levels");
            let length = match length {
                Some(length) => length,
                None if highest == 0 => 0,
                None => bytes::Buf::try_get_u32_le(&mut values).map_err(|_| short())?,
            };
            if length as usize > values.len() {
                return Err(short());
            }
            Runs::levels(values.split_to(length as usize), highest)
        };
        let repeats = leaf.max_rep_level();
        let defines = leaf.max_def_level();
        let (repetition, definition) = match *page {
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                (levels(Some(rep_levels_byte_len), repeats)?, levels(Some(def_levels_byte_len), defines)?)
            }
            Page::DataPage { rep_level_encoding: repetition, def_level_encoding: definition, .. }
                if (repeats == 0 || repetition == Encoding::RLE)
                    && (defines == 0 || definition == Encoding::RLE) =>
            {
                (levels(None, repeats)?, levels(None, defines)?)
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { repetition, definition, values }))
    }
}
