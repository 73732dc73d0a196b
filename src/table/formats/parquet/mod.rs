//! Parquet, read page by page from any row.
//!
//! Of the footer only the place of each column chunk is kept. A cursor holds one page and one
//! dictionary for each leaf of its column.

mod cursor;
mod direct;
mod footer;
mod general;
mod header;
mod index;
mod pages;
mod runs;
mod schema;
pub(crate) mod thrift;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};

use self::index::MAX_SMALL_CHUNK_BYTES;
pub(crate) use self::index::ParquetSource;
use self::pages::Directory;
use crate::Result;
use crate::table::bytes::Reading;
use crate::table::columns::{map_leaves, retyped};
use crate::table::source::{Cursor, Footprint, Opening, Request, Source, Use, short_bytes};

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
        let _kept_open = opening.reading.open(&self.file)?;
        self.footprints = vec![Footprint::default(); uses.len()];
        for column in
            std::mem::take(&mut self.rounded).into_iter().filter(|&column| uses[column].is_carried())
        {
            self.keep_nanoseconds(column, opening)?;
        }
        let short = short_bytes(uses.iter().copied());
        for column in (0..uses.len()).filter(|&column| uses[column] != Use::Nothing) {
            self.footprints[column] = self.measure(column, uses[column], short, &opening.reading)?;
        }
        Ok(())
    }

    fn footprint(&self, column: usize) -> Footprint {
        self.footprints.get(column).copied().unwrap_or_default()
    }
}

impl ParquetSource {
    /// Reads a column of INT96 times in nanoseconds, if it has some and all its years are within their range.
    fn keep_nanoseconds(&mut self, column: usize, opening: &mut Opening) -> Result<()> {
        let rounded = self.fields.clone();
        let exact = map_leaves(rounded[column].data_type(), &mut |leaf| match leaf {
            DataType::Timestamp(TimeUnit::Microsecond, None) => {
                DataType::Timestamp(TimeUnit::Nanosecond, None)
            }
            other => other.clone(),
        });
        if !self.fits(column, &exact, Request::new(&opening.reading))? {
            return Ok(());
        }
        let mut fields: Vec<Field> = rounded.iter().map(|field| Field::clone(field)).collect();
        fields[column] = retyped(&fields[column], exact);
        self.fields = opening.share(fields)?;
        if self.fits(column, rounded[column].data_type(), Request::new(&opening.reading))? {
            self.fields = rounded;
        }
        Ok(())
    }

    /// Numbers are judged by the row group in which they are largest. A long text or list may be in any.
    fn measure(&self, column: usize, usage: Use, short: usize, reading: &Reading) -> Result<Footprint> {
        let size = |&group: &usize| self.chunks(group, column).iter().map(|chunk| chunk.uncompressed).max();
        let groups = 0..self.groups.len() - 1;
        let Some(largest) = groups.clone().max_by_key(size) else { return Ok(Footprint::default()) };
        let mut footprint = self.measure_group(largest, column, reading)?;
        let data_type = self.fields[column].data_type();
        if usage == Use::Feature || data_type.is_primitive() {
            return Ok(Footprint { value_bytes: 0, ..footprint });
        }
        if data_type.is_nested() {
            footprint.value_bytes = footprint.value_bytes.max(cursor::PLANNED_ITEMS * size_of::<u64>());
        }
        for group in groups.filter(|group| *group != largest && size(group) > Some(short as u64)) {
            let other = self.measure_group(group, column, reading)?;
            footprint.bytes = footprint.bytes.max(other.bytes);
            footprint.value_bytes = footprint.value_bytes.max(other.value_bytes);
        }
        Ok(if footprint.value_bytes > short { footprint } else { Footprint { value_bytes: 0, ..footprint } })
    }

    fn measure_group(&self, group: usize, column: usize, reading: &Reading) -> Result<Footprint> {
        let rows = self.groups[group + 1] - self.groups[group];
        let mut footprint = Footprint::default();
        for chunk in self.chunks(group, column) {
            let (bytes, largest_page, pages) = if chunk.uncompressed <= MAX_SMALL_CHUNK_BYTES {
                (2 * chunk.uncompressed as usize, chunk.uncompressed as usize, 1)
            } else {
                let directory = Directory::walk(&reading.open(&self.file)?, chunk, reading.runtime)?;
                (directory.footprint(), directory.largest_page(), directory.pages.len().max(1))
            };
            footprint.bytes += bytes + cursor::LEAF_BYTES;
            footprint.value_bytes += largest_page;
            footprint.page_rows = footprint.page_rows.max(rows.div_ceil(pages));
        }
        Ok(footprint)
    }
}
