//! The longest value and the largest dictionary of a column, found from a few of its offsets.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;

use arrow::datatypes::DataType;

use super::index::{Batch, IpcSource};
use super::schema::node_types;
use super::slice::{BatchNode, STRINGS, VALUES};
use crate::Result;
use crate::table::bytes::Reading;
use crate::table::source::Footprint;

/// Rows that are measured at once, which bounds the views that are read.
const STRIP_ROWS: usize = 1 << 14;

/// Bytes that a delta of a dictionary takes beside its values, as an array.
const DELTA_BYTES: usize = 512;

impl IpcSource {
    /// Values of up to `short` bytes are not told apart.
    pub(crate) fn measure(&mut self, column: usize, short: usize, reading: &Reading) -> Result<()> {
        let data_type = self.fields[column].data_type();
        let mut types = vec![];
        node_types(data_type, &mut types);
        let nodes = self.columns[column]..self.columns[column] + types.len();
        let mut footprint = Footprint::default();
        // Batches mostly share their dictionaries, so each is measured once.
        let mut measured = HashMap::new();
        for batch in &self.batches {
            let mut longest = longest(data_type, batch, nodes.clone(), short, reading)?;
            let mut dictionaries = 0;
            for (id, data_type) in self.dictionary_ids.iter().skip(nodes.start).zip(&types) {
                let place = id.and_then(|id| batch.dictionaries.get(&id));
                let (DataType::Dictionary(_, values), Some(&place)) = (data_type, place) else { continue };
                if let Entry::Vacant(entry) = measured.entry(place) {
                    let bytes = entry.insert(0);
                    for delta in &self.dictionaries[place] {
                        let nodes = 0..delta.nodes.len();
                        // As it is read, and joined to the others.
                        *bytes += 2 * stored_bytes(delta, nodes.clone()) + DELTA_BYTES;
                        longest = longest.max(self::longest(values, delta, nodes, short, reading)?);
                    }
                }
                dictionaries += measured[&place];
            }
            footprint.value_bytes = footprint.value_bytes.max(longest);
            footprint.dictionary_bytes = footprint.dictionary_bytes.max(dictionaries);
        }
        if footprint.value_bytes + footprint.dictionary_bytes > 0 {
            self.footprints.insert(column, footprint);
        }
        Ok(())
    }
}

/// The bytes of the buffers of those `nodes`.
fn stored_bytes(batch: &Batch, nodes: Range<usize>) -> usize {
    let first =
        |node: usize| batch.nodes.get(node).map_or(batch.buffers.len(), |node| node.first_buffer as usize);
    batch.buffers[first(nodes.start)..first(nodes.end)]
        .iter()
        .map(|buffer| (buffer.end - buffer.start) as usize)
        .sum()
}

/// The bytes of the longest value in the column of those `nodes`, or 0 if all are short. Rows are halved until they
/// are short together.
fn longest(
    data_type: &DataType,
    batch: &Batch,
    nodes: Range<usize>,
    short: usize,
    reading: &Reading,
) -> Result<usize> {
    let at = BatchNode { batch, node: nodes.start };
    if data_type.is_primitive() || stored_bytes(batch, nodes) <= short {
        return Ok(0);
    }
    let _kept_open = reading.open(&batch.file)?;
    let rows = batch.rows.len();
    let mut open =
        Vec::from_iter((0..rows).step_by(STRIP_ROWS).map(|first| first..rows.min(first + STRIP_ROWS)));
    let mut longest = 0;
    while let Some(rows) = open.pop() {
        reading.runtime.check()?;
        let middle = rows.start + rows.len() / 2;
        match varying_bytes(data_type, at, rows.clone(), reading)? {
            bytes if bytes <= short.max(longest) => {}
            bytes if rows.len() == 1 => longest = bytes,
            _ => open.extend([rows.start..middle, middle..rows.end]),
        }
    }
    Ok(longest)
}

/// The bytes of the values in `rows`, less their offsets.
fn varying_bytes(
    data_type: &DataType,
    at: BatchNode,
    rows: Range<usize>,
    reading: &Reading,
) -> Result<usize> {
    use DataType::*;
    if rows.is_empty() {
        return Ok(0);
    }
    let read = |width: usize, rows: Range<usize>| {
        let range = at.range(VALUES, rows.start.saturating_mul(width)..rows.end.saturating_mul(width))?;
        reading.open(&at.batch.file)?.bytes(range.start, rows.len() * width)
    };
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte));
    let covered = || -> Result<Range<usize>> {
        let width = if matches!(data_type, LargeUtf8 | LargeBinary | LargeList(_)) { 8 } else { 4 };
        let offset = |row: usize| read(width, row..row.saturating_add(1)).map(|bytes| number(&bytes));
        Ok(offset(rows.start)?..offset(rows.end)?)
    };
    let mut child = BatchNode { node: at.node + 1, ..at };
    Ok(match data_type {
        Utf8 | Binary | LargeUtf8 | LargeBinary => {
            let bytes = at.range(STRINGS, covered()?)?;
            (bytes.end - bytes.start) as usize
        }
        // Under a list they may be any count, and are then long enough to be halved anyway.
        Utf8View | BinaryView if rows.len() > STRIP_ROWS => stored_bytes(at.batch, at.node..at.node + 1),
        Utf8View | BinaryView => read(16, rows)?.chunks_exact(16).map(|view| number(&view[..4])).sum(),
        List(item) | LargeList(item) | Map(item, _) => {
            varying_bytes(item.data_type(), child, covered()?, reading)?
        }
        FixedSizeList(item, size) => {
            let [start, end] = [rows.start, rows.end].map(|row| row.saturating_mul(*size as usize));
            varying_bytes(item.data_type(), child, start..end, reading)?
        }
        Struct(fields) => {
            let mut bytes = 0usize;
            for field in fields {
                bytes = bytes.saturating_add(varying_bytes(field.data_type(), child, rows.clone(), reading)?);
                let mut nodes = vec![];
                node_types(field.data_type(), &mut nodes);
                child.node += nodes.len();
            }
            bytes
        }
        FixedSizeBinary(width) => rows.len().saturating_mul(*width as usize),
        other => rows.len().saturating_mul(other.primitive_width().unwrap_or(1)),
    }
    .min(stored_bytes(at.batch, 0..at.batch.nodes.len())))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Array, ArrayRef, ListArray, StringArray, StructArray};
    use arrow::buffer::OffsetBuffer;
    use arrow::compute::cast;
    use arrow::datatypes::Field;

    use super::*;
    use crate::Runtime;
    use crate::table::bytes::{Access, Staging};
    use crate::table::formats::ipc::StagedCopy;
    use crate::table::source::{MAX_SHORT_BYTES, Source};

    fn footprint(column: ArrayRef) -> Footprint {
        let folder = tempfile::tempdir().unwrap();
        let staging = Staging::new(folder.path());
        let field = Field::new("column", column.data_type().clone(), true);
        let mut copy = StagedCopy::new(&staging, vec![field].into()).unwrap();
        copy.push(vec![column]).unwrap();
        let mut source = copy.finish();
        source.measure(0, MAX_SHORT_BYTES, &Reading::new(&Runtime::default(), Access::Random)).unwrap();
        source.footprint(0)
    }

    #[test]
    fn finds_the_longest_value_in_any_layout() {
        let rows = STRIP_ROWS + 999;
        for (longest, expected) in [(200, 0), (3 << 20, 3 << 20)] {
            let text =
                |row| format!("{row:08}") + &"x".repeat(if row == rows - 7 { longest } else { 200 } - 8);
            let texts: ArrayRef = Arc::new(StringArray::from_iter_values((0..rows).map(text)));
            let item = Arc::new(Field::new("item", DataType::Utf8, true));
            let category = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
            let casts =
                [DataType::LargeBinary, DataType::Utf8View, category].map(|to| cast(&texts, &to).unwrap());
            let nested: [ArrayRef; 2] = [
                Arc::new(ListArray::new(
                    item.clone(),
                    OffsetBuffer::from_lengths(vec![1; rows]),
                    texts.clone(),
                    None,
                )),
                Arc::new(StructArray::from(vec![(item, texts.clone())])),
            ];
            assert!(footprint(casts[2].clone()).dictionary_bytes > 200 * rows);
            for column in casts.into_iter().chain(nested).chain([texts]) {
                assert_eq!(footprint(column.clone()).value_bytes, expected, "{}", column.data_type());
            }
        }
    }
}
