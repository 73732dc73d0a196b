//! Arrow IPC, as file, stream or Feather.
//!
//! Opening indexes where each buffer of each batch lies. A cursor then fetches just the bytes of
//! its rows, so neither time nor memory depends on the size of a batch. Compressed batches allow no
//! such access, and are unpacked once into the scratch file.

mod index;
mod measure;
mod schema;
mod slice;
mod staged;
mod unpack;

use arrow::datatypes::Fields;
use arrow::ipc::reader::read_footer_length;
use arrow::ipc::{root_as_footer, root_as_message};
use bytes::Bytes;

use self::index::IpcIndexer;
pub(crate) use self::index::IpcSource;
pub(super) use self::schema::schema_of_message;
use self::slice::IpcCursor;
pub(crate) use self::staged::StagedCopy;
use crate::runtime::Reservation;
use crate::table::bytes::Reader;
use crate::table::limits;
use crate::table::messages::damaged;
use crate::table::source::{Cursor, Footprint, Opening, Request, Source, Use, short_bytes};
use crate::{InputError, Result};

/// Memory taken while metadata is parsed, over its size in the file.
const METADATA_EXPANSION: usize = 6;

/// Bytes after the footer of a file: its length, and `ARROW1`.
const TRAILER_BYTES: u64 = 10;

impl IpcSource {
    pub fn open_file(reader: &Reader, opening: &mut Opening) -> Result<Self> {
        let end = reader.file().length().saturating_sub(TRAILER_BYTES);
        let length = read_footer_length(reader.array(end)?).ok().filter(|&length| length as u64 <= end);
        let length = length.ok_or_else(|| damaged("the Arrow footer is missing"))?;
        let (footer, _memory) = metadata(reader, end - length as u64, length, opening)?;
        let footer = root_as_footer(&footer).map_err(|_| damaged("the Arrow footer cannot be parsed"))?;
        let mut indexer = IpcIndexer::new(footer.schema(), reader.file(), opening)?;
        for place in footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten() {
            let added = add_message(&mut indexer, reader, place.offset() as u64, opening)?;
            added.ok_or_else(|| damaged("a batch is missing"))?;
        }
        Ok(indexer.finish())
    }

    pub fn open_stream(reader: &Reader, opening: &mut Opening) -> Result<Self> {
        let (start, length) = frame(reader, 0)?;
        let (first, _memory) = metadata(reader, start, length, opening)?;
        let schema = root_as_message(&first).ok().and_then(|message| message.header_as_schema());
        let mut indexer = IpcIndexer::new(schema, reader.file(), opening)?;
        let mut offset = start + length as u64;
        let end = reader.file().length();
        while offset < end
            && let Some(next) = add_message(&mut indexer, reader, offset, opening)?
        {
            offset = next;
        }
        if offset == end {
            let message = "the stream has no end mark, so a cut between two batches would not show";
            opening.remark("no_end_mark", reader.file(), message.into());
        } else if frame(reader, offset)?.0 != end {
            let cause = "more bytes follow the end of its Arrow stream";
            return Err(InputError::new(cause, "save each stream in a file of its own").into());
        }
        Ok(indexer.finish())
    }

    /// A cursor over the first column, for which `first_row` is row 0.
    pub fn cursor_from<'a>(&'a self, first_row: usize, request: Request<'a>) -> Box<dyn Cursor + 'a> {
        let mut cursor = IpcCursor::new(self, 0, request);
        cursor.first_row = first_row;
        Box::new(cursor)
    }
}

/// The offset and length of the metadata of the message at `offset`.
fn frame(reader: &Reader, offset: u64) -> Result<(u64, usize)> {
    Ok(match u32::from_le_bytes(reader.array(offset)?) {
        u32::MAX => (offset + 8, u32::from_le_bytes(reader.array(offset + 4)?) as usize),
        length => (offset + 4, length as usize),
    })
}

fn metadata(reader: &Reader, offset: u64, length: usize, opening: &Opening) -> Result<(Bytes, Reservation)> {
    if offset.saturating_add(length as u64) > reader.file().length() {
        return Err(damaged("a message runs past the end"));
    }
    limits::check_footer(length)?;
    let memory =
        opening.reading.runtime.reserve(METADATA_EXPANSION * length, "the metadata of an Arrow file")?;
    Ok((reader.bytes(offset, length)?, memory))
}

/// Indexes the message at `offset`. Returns where the next begins, or `None` at the end mark.
fn add_message(
    indexer: &mut IpcIndexer,
    reader: &Reader,
    offset: u64,
    opening: &mut Opening,
) -> Result<Option<u64>> {
    opening.reading.runtime.check()?;
    let (start, length) = frame(reader, offset)?;
    if length == 0 {
        return Ok(None);
    }
    let (bytes, _memory) = metadata(reader, start, length, opening)?;
    let message = root_as_message(&bytes).map_err(|_| damaged("a message cannot be parsed"))?;
    let body = start + length as u64;
    let end = body.saturating_add(message.bodyLength() as u64);
    if end > reader.file().length() {
        return Err(damaged("a batch runs past the end"));
    }
    let grown = indexer.add(message, body..end, |batch, codec| unpack::unpack(batch, codec, opening))?;
    opening.keep(grown)?;
    Ok(Some(end))
}

impl Source for IpcSource {
    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn rows(&self) -> usize {
        self.end()
    }

    fn cursor<'a>(&'a self, column: usize, request: Request<'a>) -> Result<Box<dyn Cursor + 'a>> {
        Ok(Box::new(IpcCursor::new(self, column, request)))
    }

    fn prepare(&mut self, uses: &[Use], opening: &mut Opening) -> Result<()> {
        let short = short_bytes(uses.iter().copied());
        let mut carried = (0..uses.len()).filter(|&column| uses[column].is_carried());
        carried.try_for_each(|column| self.measure(column, short, &opening.reading))
    }

    fn footprint(&self, column: usize) -> Footprint {
        self.footprints.get(&column).copied().unwrap_or_default()
    }
}
