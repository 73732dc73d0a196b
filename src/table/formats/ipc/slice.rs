//! Builds the array of a range of rows from just those rows' bytes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayDataBuilder, ArrayRef, ByteView, MAX_INLINE_VIEW_LEN, OffsetSizeTrait, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::concat;
use arrow::datatypes::DataType;

use super::index::{Batch, IpcSource};
use super::schema::node_types;
use crate::runtime::Reservation;
use crate::table::bytes::Reader;
use crate::table::messages::damaged;
use crate::table::source::{Cells, Cursor, Footprint, MAX_SHORT_BYTES, Request, Source, number_width};
use crate::{Error, InputError, Result};

/// The numbers of a node's buffers. The second has the offsets or the views where values vary in size.
const VALIDITY: usize = 0;
pub(super) const VALUES: usize = 1;
pub(super) const STRINGS: usize = 2;

pub(super) struct IpcCursor<'a> {
    source: &'a IpcSource,
    column: usize,
    request: Request<'a>,
    /// The source's number for the cursor's row 0.
    pub first_row: usize,
    reader: Option<Reader>,
    /// The dictionaries in use, by their id: where each is, its values, and their memory.
    loaded: HashMap<i64, (usize, ArrayData, Vec<Reservation>)>,
    /// Bytes that the slice under way may still take.
    room: usize,
    /// Whether it must be built whatever its size, and the memory taken for that.
    excess: Option<Vec<Reservation>>,
}

/// Why a slice was not built.
enum Stop {
    TooLarge,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// One node of one batch.
#[derive(Clone, Copy)]
pub(super) struct BatchNode<'a> {
    pub batch: &'a Batch,
    pub node: usize,
}

impl BatchNode<'_> {
    /// Bytes `within` one of the node's buffers, as a range of the file.
    pub fn range(self, buffer: usize, within: Range<usize>) -> Result<Range<u64>> {
        match self.batch.buffers.get(self.batch.nodes[self.node].first_buffer as usize + buffer) {
            Some(whole) if within.start <= within.end && within.end as u64 <= whole.end - whole.start => {
                Ok(whole.start + within.start as u64..whole.start + within.end as u64)
            }
            _ => Err(damaged("a buffer is shorter than its rows")),
        }
    }
}

impl Cursor for IpcCursor<'_> {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef> {
        let source = self.source;
        let (at, within) = self.locate(&rows);
        let start = within.start;
        let mut count = within.len();
        loop {
            self.room = self.request.max_bytes;
            self.excess = (count == 1).then(Vec::new);
            match self.slice(source.fields[self.column].data_type(), at, start..start + count) {
                Ok(data) => return Ok(make_array(data)),
                Err(Stop::TooLarge) => count /= 2,
                Err(Stop::Failed(error)) => return Err(error),
            }
        }
    }

    /// Plain numbers need no array, whose making would be most of the work on a wide table.
    fn cells(&mut self, rows: Range<usize>, length: usize) -> Result<Cells> {
        let (at, within) = self.locate(&rows);
        let data_type = self.source.fields[self.column].data_type();
        match number_width(data_type) {
            Some(width) if !at.batch.nodes[at.node].has_nulls => {
                let start = at.range(VALUES, within.start * width..within.end * width)?.start;
                let bytes = self.reader(at.batch)?.bytes(start, within.len() * width)?;
                Ok(Cells::new(within.len(), data_type.clone(), bytes))
            }
            _ => Cells::from_array(&self.array(rows.clone())?, length, rows.start),
        }
    }
}

impl<'a> IpcCursor<'a> {
    pub fn new(source: &'a IpcSource, column: usize, request: Request<'a>) -> Self {
        let loaded = HashMap::new();
        Self { source, column, request, first_row: 0, reader: None, loaded, room: 0, excess: None }
    }

    /// The column's node in the batch of `rows.start`, and those of the rows that the batch has.
    fn locate(&self, rows: &Range<usize>) -> (BatchNode<'a>, Range<usize>) {
        let rows = self.first_row + rows.start..self.first_row + rows.end;
        let batches = &self.source.batches;
        let batch = &batches[batches.partition_point(|batch| batch.rows.end <= rows.start)];
        let within = rows.start - batch.rows.start..rows.end.min(batch.rows.end) - batch.rows.start;
        (BatchNode { batch, node: self.source.columns[self.column] }, within)
    }

    fn slice(&mut self, data_type: &DataType, at: BatchNode, rows: Range<usize>) -> Result<ArrayData, Stop> {
        let node = at.batch.nodes[at.node];
        if rows.is_empty() {
            return Ok(ArrayData::new_empty(data_type));
        } else if rows.end > node.length {
            return Err(damaged("a list refers to values that are not there").into());
        }
        let mut data = ArrayDataBuilder::new(data_type.clone()).len(rows.len()).align_buffers(true);
        let mut child = BatchNode { node: at.node + 1, ..at };
        let scaled = |width: usize| rows.start.saturating_mul(width)..rows.end.saturating_mul(width);
        data = match data_type {
            DataType::Null => {
                self.spend(rows.len())?;
                return Ok(ArrayData::new_null(data_type, rows.len()));
            }
            DataType::Boolean => data.add_buffer(self.bits(at, VALUES, &rows)?.sliced()),
            DataType::FixedSizeBinary(width) => {
                data.add_buffer(self.fetch(at, VALUES, scaled(*width as usize))?)
            }
            DataType::Utf8View | DataType::BinaryView => data.add_buffers(self.views(at, &rows)?),
            DataType::Utf8 | DataType::Binary | DataType::LargeUtf8 | DataType::LargeBinary => {
                let (offsets, bytes) = self.offsets(data_type, at, &rows)?;
                data.add_buffer(offsets).add_buffer(self.fetch(at, STRINGS, bytes)?)
            }
            DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => {
                let (offsets, items) = self.offsets(data_type, at, &rows)?;
                data.add_buffer(offsets).add_child_data(self.slice(item.data_type(), child, items)?)
            }
            DataType::FixedSizeList(item, size) => {
                data.add_child_data(self.slice(item.data_type(), child, scaled(*size as usize))?)
            }
            DataType::Struct(fields) => {
                for field in fields {
                    data = data.add_child_data(self.slice(field.data_type(), child, rows.clone())?);
                    let mut nodes = vec![];
                    node_types(field.data_type(), &mut nodes);
                    child.node += nodes.len();
                }
                data
            }
            DataType::Dictionary(key, values) => {
                let keys = self.fetch(at, VALUES, scaled(key.primitive_width().unwrap_or(0)))?;
                data.add_buffer(keys).add_child_data(self.dictionary(values, at)?)
            }
            other => {
                let Some(width) = other.primitive_width() else {
                    let cause = format!("Arrow's type {other} is not supported");
                    return Err(Error::from(InputError::new(cause, "leave it out with --exclude")).into());
                };
                data.add_buffer(self.fetch(at, VALUES, scaled(width))?)
            }
        };
        if node.has_nulls {
            data = data.nulls(Some(NullBuffer::new(self.bits(at, VALIDITY, &rows)?)));
        }
        Ok(data.build().map_err(damaged)?)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Stop> {
        if bytes <= self.room {
            self.room -= bytes;
        } else {
            let excess = self.excess.as_mut().ok_or(Stop::TooLarge)?;
            // The caller has reserved the footprint, of a column that is measured.
            let Footprint { value_bytes, dictionary_bytes, .. } = self.source.footprint(self.column);
            if bytes > MAX_SHORT_BYTES.max(value_bytes).max(dictionary_bytes) {
                excess.push(self.request.reading.runtime.reserve(bytes, "a long value in an Arrow file")?);
            }
        }
        Ok(())
    }

    fn reader(&mut self, batch: &Batch) -> Result<&Reader> {
        let reading = &self.request.reading;
        let reader = self.reader.take().filter(|reader| Arc::ptr_eq(reader.file(), &batch.file));
        Ok(self.reader.insert(reader.map_or_else(|| reading.open(&batch.file), Ok)?))
    }

    fn fetch(&mut self, at: BatchNode, buffer: usize, within: Range<usize>) -> Result<Buffer, Stop> {
        let start = at.range(buffer, within.clone())?.start;
        self.spend(within.len())?;
        Ok(self.reader(at.batch)?.bytes(start, within.len())?.into())
    }

    fn bits(&mut self, at: BatchNode, buffer: usize, rows: &Range<usize>) -> Result<BooleanBuffer, Stop> {
        let bytes = self.fetch(at, buffer, rows.start / 8..rows.end.div_ceil(8))?;
        Ok(BooleanBuffer::new(bytes, rows.start % 8, rows.len()))
    }

    /// The offsets of the rows, counted from the first, and the range that they covered.
    fn offsets(
        &mut self,
        data_type: &DataType,
        at: BatchNode,
        rows: &Range<usize>,
    ) -> Result<(Buffer, Range<usize>), Stop> {
        fn rebased<O: OffsetSizeTrait + bytemuck::Pod>(bytes: &[u8]) -> Result<(Buffer, Range<usize>)> {
            let mut offsets: Vec<O> = bytemuck::pod_collect_to_vec(bytes);
            let first = offsets[0];
            let last = offsets[offsets.len() - 1];
            if first < O::zero() || !offsets.is_sorted() {
                return Err(damaged("offsets are out of order"));
            }
            offsets.iter_mut().for_each(|offset| *offset = *offset - first);
            Ok((Buffer::from_vec(offsets), first.as_usize()..last.as_usize()))
        }
        let large = matches!(data_type, DataType::LargeUtf8 | DataType::LargeBinary | DataType::LargeList(_));
        let width = if large { 8 } else { 4 };
        let bytes =
            self.fetch(at, VALUES, rows.start.saturating_mul(width)..(rows.end + 1).saturating_mul(width))?;
        Ok(if large { rebased::<i64>(&bytes)? } else { rebased::<i32>(&bytes)? })
    }

    /// The views of the rows, and one buffer with the strings that they point to.
    fn views(&mut self, at: BatchNode, rows: &Range<usize>) -> Result<Vec<Buffer>, Stop> {
        let bytes = self.fetch(at, VALUES, rows.start * size_of::<u128>()..rows.end * size_of::<u128>())?;
        let mut views: Vec<u128> = bytemuck::pod_collect_to_vec(&bytes);
        drop(bytes);
        let mut stretches = Vec::<Range<u64>>::new();
        let mut total = 0;
        for raw in views.iter_mut().filter(|raw| **raw as u32 > MAX_INLINE_VIEW_LEN) {
            let view = ByteView::from(*raw);
            let within = view.offset as usize..view.offset as usize + view.length as usize;
            let range = at.range(STRINGS + view.buffer_index as usize, within)?;
            match stretches.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => stretches.push(range),
            }
            *raw = view.with_buffer_index(0).with_offset(total as u32).as_u128();
            total += view.length as usize;
        }
        self.spend(total)?;
        let mut strings = vec![0u8; total];
        let mut filled = 0;
        for stretch in stretches {
            let length = (stretch.end - stretch.start) as usize;
            self.reader(at.batch)?.fill(stretch.start, &mut strings[filled..filled + length])?;
            filled += length;
        }
        Ok(vec![Buffer::from_vec(views), Buffer::from_vec(strings)])
    }

    fn dictionary(&mut self, values: &DataType, at: BatchNode) -> Result<ArrayData, Stop> {
        let id = self.source.dictionary_ids.get(at.node).copied().flatten();
        let Some((&id, &place)) = id.and_then(|id| at.batch.dictionaries.get_key_value(&id)) else {
            // A column of nulls needs none. In any other, the keys then fail their check.
            return Ok(ArrayData::new_empty(values));
        };
        if let Some((_, data, _)) = self.loaded.get(&id).filter(|(loaded, ..)| *loaded == place) {
            return Ok(data.clone());
        }
        self.loaded.remove(&id);
        let mut whole = Self::new(self.source, self.column, self.request.clone());
        whole.room = self.request.max_bytes;
        whole.excess = Some(vec![]);
        let mut deltas = vec![];
        for batch in &self.source.dictionaries[place] {
            deltas.push(make_array(whole.slice(values, BatchNode { batch, node: 0 }, batch.rows.clone())?));
        }
        let deltas: Vec<&dyn Array> = deltas.iter().map(AsRef::as_ref).collect();
        let data = concat(&deltas).map_err(damaged)?.to_data();
        self.loaded.insert(id, (place, data.clone(), whole.excess.unwrap_or_default()));
        Ok(data)
    }
}
