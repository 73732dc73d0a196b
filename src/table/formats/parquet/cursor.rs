//! A cursor over one Parquet column: the direct way while the pages allow it, else the general.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type};

use super::ParquetSource;
use super::direct::DirectDecoder;
use super::general::{GeneralDecoder, Leaf};
use super::pages::{Directory, Loader};
use crate::Result;
use crate::runtime::{MIB, Reservation};
use crate::table::bytes::file::{Reader, damaged};
use crate::table::cells::Cells;
use crate::table::source::{Cursor, Request, Source};

/// Bytes of a leaf's decoders, beside its pages.
pub(super) const LEAF_BYTES: usize = 4 << 10;

/// Bytes by which a chunk may exceed the column's footprint before the rest is reserved.
const MAX_UNRESERVED_BYTES: usize = MIB;

pub(super) struct ColumnCursor<'a> {
    source: &'a ParquetSource,
    column: usize,
    request: Request<'a>,
    reader: Reader,
    /// A schema of this column alone.
    schema: SchemaDescPtr,
    /// The rows of the row group that the cursor is in, and its chunks.
    group: Range<usize>,
    leaves: Vec<Leaf>,
    excess: Option<Reservation>,
    direct: Option<DirectDecoder>,
    /// Whether a page of this group has been found not to suit `direct`.
    uneven: bool,
    general: Option<GeneralDecoder>,
}

impl<'a> ColumnCursor<'a> {
    pub fn new(source: &'a ParquetSource, column: usize, request: Request<'a>) -> Result<Self> {
        let root =
            Type::group_type_builder("schema").with_fields(vec![source.schema.get_fields()[column].clone()]);
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root.build().map_err(damaged)?)));
        let direct = schema
            .columns()
            .first()
            .and_then(|leaf| DirectDecoder::new(source.fields[column].data_type(), leaf));
        let reader = source.file.open(request.reading.access, &request.reading.traffic)?;
        let group = 0..0;
        let leaves = vec![];
        let excess = None;
        let uneven = false;
        let general = None;
        Ok(Self { source, column, request, reader, schema, group, leaves, excess, direct, uneven, general })
    }

    /// Moves to the row group of `rows.start`, and returns those rows as it counts them.
    fn enter(&mut self, rows: Range<usize>) -> Result<Range<usize>> {
        if !self.group.contains(&rows.start) {
            let source = self.source;
            let runtime = self.request.reading.runtime;
            let group = source.groups.partition_point(|&first| first <= rows.start) - 1;
            let count = source.groups[group + 1] - source.groups[group];
            self.direct.iter_mut().for_each(DirectDecoder::leave);
            (self.group, self.general, self.excess, self.uneven) = (0..0, None, None, false);
            self.leaves.clear();
            let mut bytes = 0;
            for (chunk, leaf) in source.chunks(group, self.column).iter().zip(self.schema.columns()) {
                let loader = Loader::new(&self.reader, leaf.clone(), chunk.codec);
                let make = || {
                    let mut directory = Directory::walk(&self.reader, chunk, runtime)?;
                    let _memory = self.reserve(bytes + directory.footprint())?;
                    let length = if self.request.probing {
                        directory.levels / count
                    } else {
                        self.request.length.unwrap_or(1)
                    };
                    directory.number_rows(count, length.max(1), &loader, runtime)?;
                    Ok(directory)
                };
                let directory =
                    if self.request.probing { Arc::new(make()?) } else { source.directory(chunk, make)? };
                bytes += directory.footprint();
                self.leaves.push(Leaf { directory, loader });
            }
            self.excess = self.reserve(bytes)?;
            self.group = source.groups[group]..source.groups[group + 1];
        }
        Ok(rows.start - self.group.start..rows.end.min(self.group.end) - self.group.start)
    }

    /// Reserves what pages of `bytes` take beyond the footprint, which the caller has reserved.
    fn reserve(&self, bytes: usize) -> Result<Option<Reservation>> {
        let excess = bytes.saturating_sub(self.source.footprint(self.column).bytes);
        (excess > MAX_UNRESERVED_BYTES)
            .then(|| self.request.reading.runtime.reserve(excess, "a page of a Parquet file"))
            .transpose()
    }
}

impl Cursor for ColumnCursor<'_> {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef> {
        let rows = self.enter(rows)?;
        let general = match self.general.take().filter(|general| general.reaches(rows.start, &self.leaves)) {
            Some(general) => general,
            None => {
                let field = &self.source.fields[self.column];
                GeneralDecoder::new(
                    &self.schema,
                    field,
                    &self.leaves,
                    rows.start..self.group.len(),
                    &self.request,
                )?
            }
        };
        self.general.insert(general).array(rows)
    }

    fn cells(&mut self, rows: Range<usize>, length: usize) -> Result<Cells> {
        let local = self.enter(rows.clone())?;
        if let (Some(direct), [Leaf { directory, loader }], false) =
            (&mut self.direct, &self.leaves[..], self.uneven)
        {
            if directory.levels == self.group.len() * length
                && let Some(cells) = direct.cells(directory, loader, local, length)?
            {
                return Ok(cells);
            }
            direct.leave();
            self.uneven = true;
        }
        Cells::from_array(&self.array(rows.clone())?, length, rows.start)
    }
}
