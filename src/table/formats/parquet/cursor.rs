//! A cursor over one Parquet column: the direct decoder while the pages allow it, else the general one.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use parquet::schema::types::SchemaDescPtr;

use super::direct::DirectDecoder;
use super::general::{GeneralDecoder, Leaf};
use super::index::ParquetSource;
use super::pages::{Directory, Loader};
use super::schema::alone;
use crate::Result;
use crate::runtime::{MIB, Reservation};
use crate::table::bytes::Reader;
use crate::table::messages::damaged;
use crate::table::source::{Cells, Cursor, Request};

/// Bytes of a leaf's decoders, beside its pages.
pub(super) const LEAF_BYTES: usize = 4 << 10;

/// Bytes by which a row group may exceed the footprint within the budget's margin.
const MAX_UNRESERVED_BYTES: usize = MIB;

/// No page bounds a list: it may run over many, or be stored as one run. The footprint allows for this many items.
pub(super) const PLANNED_ITEMS: usize = 1 << 20;

/// Bytes that an item of a carried list takes: its levels, value and place, in the reader and again in the writer.
const CARRIED_ITEM_BYTES: usize = 48;

pub(super) struct ColumnCursor<'a> {
    source: &'a ParquetSource,
    column: usize,
    request: Request<'a>,
    reader: Reader,
    /// A schema of this column alone.
    schema: SchemaDescPtr,
    direct: Option<DirectDecoder>,
    group: OpenGroup,
}

/// The row group that a cursor is in.
#[derive(Default)]
struct OpenGroup {
    rows: Range<usize>,
    leaves: Vec<Leaf>,
    /// Whether a page has been found not to suit the direct decoder.
    uneven: bool,
    general: Option<GeneralDecoder>,
    _excess: Option<Reservation>,
}

impl<'a> ColumnCursor<'a> {
    pub fn new(source: &'a ParquetSource, column: usize, request: Request<'a>) -> Result<Self> {
        let schema = Arc::new(alone(&source.schema.get_fields()[column]).map_err(damaged)?);
        let data_type = source.fields[column].data_type();
        let direct = schema.columns().first().and_then(|leaf| DirectDecoder::new(data_type, leaf));
        let reader = request.reading.open(&source.file)?;
        Ok(Self { source, column, request, reader, schema, direct, group: OpenGroup::default() })
    }

    /// Moves to the row group of `rows.start`, and returns those rows as it counts them.
    fn enter(&mut self, rows: Range<usize>) -> Result<Range<usize>> {
        if !self.group.rows.contains(&rows.start) {
            // The old pages go before the new ones come.
            self.direct.iter_mut().for_each(DirectDecoder::leave);
            self.group = OpenGroup::default();
            self.group = self.open(self.source.groups.partition_point(|&first| first <= rows.start) - 1)?;
        }
        let Range { start, end } = self.group.rows;
        Ok(rows.start - start..rows.end.min(end) - start)
    }

    fn open(&self, group: usize) -> Result<OpenGroup> {
        let Self { source, request, .. } = self;
        let runtime = request.reading.runtime;
        let rows = source.groups[group]..source.groups[group + 1];
        let mut leaves = vec![];
        let mut bytes = 0;
        for (chunk, leaf) in source.chunks(group, self.column).iter().zip(self.schema.columns()) {
            let loader = Loader { leaf: leaf.clone(), reader: self.reader.clone(), codec: chunk.codec };
            let make = || {
                let mut directory = Directory::walk(&self.reader, chunk, runtime)?;
                let _memory = self.reserve(bytes + directory.footprint())?;
                let length =
                    if request.probing { directory.levels / rows.len() } else { request.length.unwrap_or(1) };
                directory.number_rows(rows.len(), length.max(1), &loader, runtime)?;
                Ok(directory)
            };
            let directory =
                if request.probing { Arc::new(make()?) } else { source.directory(chunk, make)? };
            bytes += directory.footprint();
            leaves.push(Leaf { directory, loader });
        }
        if request.length.is_none() && !request.probing {
            let items: usize = leaves.iter().map(|leaf| leaf.directory.longest_row()).sum();
            bytes += CARRIED_ITEM_BYTES * items.saturating_sub(PLANNED_ITEMS);
        }
        Ok(OpenGroup { rows, leaves, _excess: self.reserve(bytes)?, ..OpenGroup::default() })
    }

    /// Reserves what pages of `bytes` take beyond the footprint, which the caller has reserved.
    fn reserve(&self, bytes: usize) -> Result<Option<Reservation>> {
        let reserved = self.source.footprints.get(self.column).map_or(0, |footprint| footprint.bytes);
        let excess = bytes.saturating_sub(reserved);
        let reserve = || self.request.reading.runtime.reserve(excess, "a page or a list of a Parquet file");
        (excess > MAX_UNRESERVED_BYTES).then(reserve).transpose()
    }
}

impl Cursor for ColumnCursor<'_> {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef> {
        let rows = self.enter(rows)?;
        let OpenGroup { rows: all, leaves, general, .. } = &mut self.group;
        let decoder = match general.take().filter(|general| general.reaches(rows.start, leaves)) {
            Some(decoder) => decoder,
            None => {
                let field = &self.source.fields[self.column];
                GeneralDecoder::new(&self.schema, field, leaves, rows.start..all.len(), &self.request)?
            }
        };
        general.insert(decoder).array(rows)
    }

    fn cells(&mut self, rows: Range<usize>, length: usize) -> Result<Cells> {
        let local = self.enter(rows.clone())?;
        if let Some(direct) = &mut self.direct
            && let [Leaf { directory, loader }] = &self.group.leaves[..]
            && !self.group.uneven
        {
            if directory.levels == self.group.rows.len() * length
                && let Some(cells) = direct.cells(directory, loader, local, length)?
            {
                return Ok(cells);
            }
            direct.leave();
            self.group.uneven = true;
        }
        Cells::from_array(&self.array(rows.clone())?, length, rows.start)
    }
}
