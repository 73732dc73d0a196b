//! From Arrow's messages to the index of an [`IpcSource`].

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::layout;
use arrow::datatypes::{DataType, Fields};
use arrow::ipc::{self, CompressionType, Message, root_as_message};

use super::schema::{PREFIX_BYTES, is_known, node_dictionaries, node_types, read_schema, unknown_node_types};
use crate::table::bytes::DataFile;
use crate::table::columns::{Hint, describe};
use crate::table::limits;
use crate::table::messages::damaged;
use crate::table::source::{Footprint, Opening};
use crate::{InputError, Result};

/// Arrow batches in an input file, or in the scratch file.
pub(crate) struct IpcSource {
    pub(super) fields: Fields,
    /// The first node of each column.
    pub(super) columns: Vec<usize>,
    /// For each node, the dictionary that it refers to.
    pub(super) dictionary_ids: Vec<Option<i64>>,
    pub(super) batches: Vec<Batch>,
    /// The values of each dictionary: a first batch, and the deltas that followed it. These only append, so the whole
    /// serves the rows before them too.
    pub(super) dictionaries: Vec<Vec<Batch>>,
    /// Of the columns in use that have long values or dictionaries.
    pub(super) footprints: BTreeMap<usize, Footprint>,
}

/// Where one record batch is. It has a node for each field and subfield, depth first.
#[derive(Clone)]
pub(super) struct Batch {
    pub file: Arc<DataFile>,
    pub rows: Range<usize>,
    pub nodes: Vec<Node>,
    pub buffers: Vec<Range<u64>>,
    /// For each id, the place in [`IpcSource::dictionaries`].
    pub dictionaries: Arc<HashMap<i64, usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub length: usize,
    pub has_nulls: bool,
    pub first_buffer: u32,
}

impl IpcSource {
    /// The row after the last batch.
    pub(super) fn end(&self) -> usize {
        self.batches.last().map_or(0, |batch| batch.rows.end)
    }
}

/// An [`IpcSource`] that batches are still being added to.
pub(super) struct IpcIndexer {
    index: IpcSource,
    file: Arc<DataFile>,
    /// The type of each node.
    types: Vec<DataType>,
    /// Those of the next batch.
    dictionaries: Arc<HashMap<i64, usize>>,
}

impl IpcIndexer {
    pub fn new(schema: Option<ipc::Schema>, file: &Arc<DataFile>, opening: &mut Opening) -> Result<Self> {
        let schema = schema.ok_or_else(|| damaged("the Arrow schema is missing"))?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(InputError::new("it is big-endian Arrow", "save it as Parquet").into());
        }
        let fields = opening.share(describe(&read_schema(schema)?))?;
        let indexer = Self::with_fields(schema, fields, file);
        opening.keep(size_of_val(&*indexer.index.columns) + size_of_val(&*indexer.index.dictionary_ids))?;
        Ok(indexer)
    }

    /// For a stream that is being written to the scratch file, and opens with the message `head`.
    pub fn for_staged(head: &[u8], fields: Fields, file: &Arc<DataFile>) -> Result<Self> {
        let schema = root_as_message(&head[PREFIX_BYTES..]).map_err(damaged)?.header_as_schema();
        Ok(Self::with_fields(schema.ok_or_else(|| damaged("the Arrow schema is missing"))?, fields, file))
    }

    fn with_fields(schema: ipc::Schema, fields: Fields, file: &Arc<DataFile>) -> Self {
        let mut columns = vec![];
        let mut types = vec![];
        let mut dictionary_ids = vec![];
        for (field, stored) in fields.iter().zip(schema.fields().into_iter().flatten()) {
            columns.push(types.len());
            if is_known(stored) {
                node_types(field.data_type(), &mut types);
            } else {
                unknown_node_types(stored, &mut types);
            }
            node_dictionaries(stored, &mut dictionary_ids);
        }
        let index = IpcSource {
            fields,
            columns,
            dictionary_ids,
            batches: vec![],
            dictionaries: vec![],
            footprints: BTreeMap::new(),
        };
        Self { index, file: file.clone(), types, dictionaries: Arc::default() }
    }

    /// Indexes whole messages that were written at `offset`. Returns the bytes that the index grew by.
    pub fn add_staged(&mut self, messages: &[u8], offset: u64) -> Result<usize> {
        let mut at = 0;
        let mut grown = 0;
        while at < messages.len() {
            let length = bytemuck::pod_read_unaligned::<u32>(&messages[at + 4..at + PREFIX_BYTES]);
            let body = at + PREFIX_BYTES + length as usize;
            let message = root_as_message(&messages[at + PREFIX_BYTES..body]).map_err(damaged)?;
            at = body + message.bodyLength() as usize;
            grown += self.add(message, offset + body as u64..offset + at as u64, |_, _| Ok(()))?;
        }
        Ok(grown)
    }

    /// Indexes a record batch or a dictionary. Returns the bytes that the index grew by.
    pub fn add(
        &mut self,
        message: Message,
        body: Range<u64>,
        unpack: impl FnOnce(&mut Batch, CompressionType) -> Result<()>,
    ) -> Result<usize> {
        let dictionary = message.header_as_dictionary_batch();
        let header = dictionary.map_or(message.header_as_record_batch(), |dictionary| dictionary.data());
        let header = header.ok_or_else(|| damaged("a message is not a batch"))?;
        let mut batch = match dictionary {
            Some(dictionary) => self.locate(header, &self.value_types(dictionary.id())?, 0, body)?,
            None => self.locate(header, &self.types, self.index.end(), body)?,
        };
        if let Some(compression) = header.compression() {
            unpack(&mut batch, compression.codec())?;
        }
        let grown = 2 * size_of::<Batch>() + size_of_val(&*batch.nodes) + size_of_val(&*batch.buffers);
        if let Some(dictionary) = dictionary {
            if let Some(&place) = self.dictionaries.get(&dictionary.id()).filter(|_| dictionary.isDelta()) {
                self.index.dictionaries[place].push(batch);
            } else {
                Arc::make_mut(&mut self.dictionaries).insert(dictionary.id(), self.index.dictionaries.len());
                self.index.dictionaries.push(vec![batch]);
            }
        } else if self.index.columns.iter().any(|&node| batch.nodes[node].length != batch.rows.len()) {
            return Err(damaged("the columns of a batch differ in length"));
        } else if !batch.rows.is_empty() {
            self.index.batches.push(Batch { dictionaries: self.dictionaries.clone(), ..batch });
        }
        Ok(grown)
    }

    pub fn finish(self) -> IpcSource {
        self.index
    }

    /// The types of the nodes of a dictionary's values.
    fn value_types(&self, id: i64) -> Result<Vec<DataType>> {
        let node = self.index.dictionary_ids.iter().position(|&found| found == Some(id));
        let Some(DataType::Dictionary(_, values)) = node.and_then(|node| self.types.get(node)) else {
            return Err(damaged("a dictionary belongs to no column"));
        };
        let mut types = vec![];
        node_types(values, &mut types);
        Ok(types)
    }

    fn locate(
        &self,
        header: ipc::RecordBatch,
        types: &[DataType],
        first_row: usize,
        body: Range<u64>,
    ) -> Result<Batch> {
        let rows = first_row..first_row.saturating_add(header.length() as usize);
        limits::check_rows(rows.end)?;
        let mut buffers = Vec::with_capacity(header.buffers().map_or(0, |buffers| buffers.len()));
        for buffer in header.buffers().into_iter().flatten() {
            let start = body.start.saturating_add(buffer.offset() as u64);
            buffers.push(start..start.saturating_add(buffer.length() as u64));
        }
        let mut variadic = header.variadicBufferCounts().into_iter().flatten();
        let mut nodes = Vec::with_capacity(types.len());
        let mut used = 0usize;
        for (node, data_type) in header.nodes().into_iter().flatten().zip(types) {
            let has_nulls = node.null_count() > 0;
            nodes.push(Node { length: node.length() as usize, has_nulls, first_buffer: used as u32 });
            let layout = layout(data_type);
            let fixed = layout.buffers.len() + usize::from(layout.can_contain_null_mask);
            let extra = if layout.variadic { variadic.next().unwrap_or(0) as usize } else { 0 };
            used = used.saturating_add(extra).saturating_add(fixed);
        }
        let is_within = buffers.iter().all(|buffer| buffer.end <= body.end);
        if nodes.len() != types.len() || used != buffers.len() || !is_within {
            let unknown = self.index.fields.iter().find(|field| Hint::of(field) == Some(Hint::Unknown));
            let Some(field) = unknown else { return Err(damaged("a batch does not match the schema")) };
            let cause = "its type is unknown, and so is where the next column begins";
            return Err(InputError::new(cause, "save the table without it").column(field.name()).into());
        }
        Ok(Batch { file: self.file.clone(), rows, nodes, buffers, dictionaries: Arc::default() })
    }
}
