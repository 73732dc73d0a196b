//! The short way from pages to numbers, for what nearly every table of features is: plain or
//! dictionary pages with no nulls, and the same count of numbers in each row.
//!
//! A plain page is handed on as it is. The Arrow reader would expand two levels for each number,
//! which costs several times more than all the rest of a scan.

use std::ops::Range;

use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::schema::types::ColumnDescriptor;

use super::pages::{Directory, Loader, Sections};
use super::runs::Runs;
use crate::Result;
use crate::table::columns::item;
use crate::table::messages::damaged;
use crate::table::source::Cells;

pub(super) struct DirectDecoder {
    number: DataType,
    /// Bytes of a number.
    width: usize,
    dictionary: Option<Bytes>,
    page: Option<OpenPage>,
}

struct OpenPage {
    /// Its cells, counted from the start of the chunk. Indices can only be read forward, so those
    /// already read are left out.
    cells: Range<usize>,
    values: Values,
}

enum Values {
    Plain(Bytes),
    Indices(Runs),
}

impl DirectDecoder {
    /// `None` unless the column is numbers, or a list of them, stored as they are meant.
    pub fn new(data_type: &DataType, leaf: &ColumnDescriptor) -> Option<Self> {
        use DataType::*;
        let item = item(data_type).map_or(data_type, |item| item.data_type());
        let number = match (item, leaf.physical_type()) {
            (Int8 | Int16 | UInt8 | UInt16, Type::INT32) => Int32,
            (Int32 | UInt32, Type::INT32) | (Int64 | UInt64, Type::INT64) => item.clone(),
            (Float32, Type::FLOAT) | (Float64, Type::DOUBLE) => item.clone(),
            (Float16, Type::FIXED_LEN_BYTE_ARRAY) if leaf.type_length() == 2 => Float16,
            _ => return None,
        };
        Some(Self { width: number.primitive_width()?, number, dictionary: None, page: None })
    }

    /// Forgets the chunk.
    pub fn leave(&mut self) {
        self.dictionary = None;
        self.page = None;
    }

    /// A slice from `rows.start` on, or `None` if its page is not of the simple kind.
    pub fn cells(
        &mut self,
        directory: &Directory,
        loader: &Loader,
        rows: Range<usize>,
        length: usize,
    ) -> Result<Option<Cells>> {
        let start = rows.start * length;
        let width = self.width;
        let Some(mut page) = self.open(directory, loader, start, length)? else { return Ok(None) };
        let whole = ((page.cells.end - start) / length).min(rows.len());
        if let (Values::Plain(values), 1..) = (&page.values, whole) {
            let first = (start - page.cells.start) * width;
            let slice = values.slice(first..first + whole * length * width);
            self.page = Some(page);
            return Ok(Some(Cells::new(whole, self.number.clone(), slice)));
        }
        // Indices, or one row that runs on into further pages.
        let mut slice = loader.reader.lend(whole.max(1) * length * width);
        let mut at = start;
        let end = start + whole.max(1) * length;
        loop {
            let stop = end.min(page.cells.end);
            self.copy(&mut page, at, &mut slice[(at - start) * width..(stop - start) * width])?;
            at = stop;
            self.page = Some(page);
            if at == end {
                return Ok(Some(Cells::new(whole.max(1), self.number.clone(), slice.freeze())));
            }
            let Some(next) = self.open(directory, loader, at, length)? else { return Ok(None) };
            page = next;
        }
    }

    /// Takes the page that holds `cell`, loading it unless it is the open one.
    fn open(
        &mut self,
        directory: &Directory,
        loader: &Loader,
        cell: usize,
        length: usize,
    ) -> Result<Option<OpenPage>> {
        if let Some(page) = self.page.take().filter(|page| page.cells.contains(&cell)) {
            return Ok(Some(page));
        }
        let entry = &directory.pages[directory.pages.partition_point(|entry| entry.first_level <= cell) - 1];
        let cells = entry.first_level..entry.first_level + entry.header.levels as usize;
        let page = loader.load(entry)?;
        let Some(mut sections) = Sections::of(&page, &loader.leaf)? else { return Ok(None) };
        if !is_even(&mut sections, &loader.leaf, &cells, length)? {
            return Ok(None);
        }
        let values = match (page.encoding(), sections.values.first(), directory.dictionary) {
            (Encoding::PLAIN, ..) if sections.values.len() >= cells.len() * self.width => {
                Values::Plain(sections.values)
            }
            (Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY, Some(&bits), Some(dictionary)) => {
                if self.dictionary.is_none() {
                    self.dictionary = Some(loader.load(&dictionary)?.buffer().clone());
                }
                Values::Indices(Runs::new(sections.values.slice(1..), bits)?)
            }
            _ => return Ok(None),
        };
        Ok(Some(OpenPage { cells, values }))
    }

    /// Fills `out` with the page's numbers from cell `at` on.
    fn copy(&self, page: &mut OpenPage, at: usize, out: &mut [u8]) -> Result<()> {
        let skipped = at - page.cells.start;
        let width = self.width;
        match &mut page.values {
            Values::Plain(values) => out.copy_from_slice(&values[skipped * width..][..out.len()]),
            Values::Indices(indices) => {
                indices.skip(skipped)?;
                page.cells.start = at + out.len() / width;
                let dictionary = self.dictionary.as_deref().unwrap_or_default();
                match width {
                    2 => look_up::<2>(indices, dictionary, out)?,
                    4 => look_up::<4>(indices, dictionary, out)?,
                    _ => look_up::<8>(indices, dictionary, out)?,
                }
            }
        }
        Ok(())
    }
}

/// Whether no cell is null, and a row starts at every multiple of `length` and nowhere else.
fn is_even(
    sections: &mut Sections,
    leaf: &ColumnDescriptor,
    cells: &Range<usize>,
    length: usize,
) -> Result<bool> {
    let mut even = true;
    if let defined @ 1.. = leaf.max_def_level() as u32 {
        sections.definition.for_each(cells.len(), |_, level, _| even &= level == defined)?;
    }
    if leaf.max_rep_level() > 0 {
        let mut next_row = cells.start.next_multiple_of(length) - cells.start;
        sections.repetition.for_each(cells.len(), |place, level, count| {
            if level == 0 {
                even &= place == next_row && (count == 1 || length == 1);
                next_row += count * length;
            }
        })?;
        even &= next_row >= cells.len();
    }
    Ok(even)
}

fn look_up<const N: usize>(indices: &mut Runs, dictionary: &[u8], out: &mut [u8]) -> Result<()> {
    let dictionary = dictionary.as_chunks::<N>().0;
    let out = out.as_chunks_mut::<N>().0;
    let mut valid = true;
    indices.for_each(
        out.len(),
        #[inline(always)]
        |place, index, count| match dictionary.get(index as usize) {
            Some(&value) => out[place..place + count].fill(value),
            None => valid = false,
        },
    )?;
    if valid { Ok(()) } else { Err(damaged("an index is past the end of its dictionary")) }
}
