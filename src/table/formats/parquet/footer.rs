//! The footer. The Parquet crate parses its schema; the row groups are read here, because the crate
//! would hold 500 bytes for each column of each, which in a wide file is more than the budget.

use std::ops::Range;
use std::sync::Mutex;

use parquet::basic::Compression;
use parquet::file::metadata::{FileMetaData, ParquetMetaDataReader};

use super::pages::ColumnChunk;
use super::thrift::{self, I32, I64, LIST, ROW_GROUPS_FIELD, STRUCT, Thrift};
use crate::runtime::Reservation;
use crate::table::bytes::Reader;
use crate::table::limits;
use crate::table::messages::damaged;
use crate::table::source::Opening;
use crate::{InputError, Result, Runtime};

/// Memory taken while a schema is parsed, over its size in the file.
const SCHEMA_EXPANSION: usize = 16;

/// The fewest bytes in which a chunk's codec, sizes and offset can be written.
const MIN_CHUNK_METADATA_BYTES: usize = 8;

pub(super) struct Footer {
    /// All but the row groups.
    pub metadata: FileMetaData,
    bytes: Vec<u8>,
    /// Where the list of row groups is in `bytes`.
    groups: Range<usize>,
    _memory: [Reservation; 2],
}

impl Footer {
    pub fn read(reader: &Reader, runtime: &Runtime) -> Result<Self> {
        let end = reader.file().length().saturating_sub(8);
        let [a, b, c, d, magic @ ..] = reader.array::<8>(end)?;
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        let start = end.checked_sub(length as u64).filter(|_| &magic == b"PAR1");
        let start = start.ok_or_else(|| damaged("the Parquet footer is missing"))?;
        limits::check_footer(length)?;
        let raw = runtime.reserve(length, "the footer of a Parquet file")?;
        let mut bytes = vec![0; length];
        reader.fill(start, &mut bytes)?;

        let groups = thrift::find(&bytes, ROW_GROUPS_FIELD)
            .ok_or_else(|| damaged("the Parquet footer cannot be parsed"))?;
        let parsed =
            runtime.reserve(SCHEMA_EXPANSION * (length - groups.len()), "the schema of a Parquet file")?;
        // A list's first byte is its length and the type of its items.
        let without_groups = [&bytes[..groups.start], &[STRUCT], &bytes[groups.end..]].concat();
        let metadata =
            ParquetMetaDataReader::decode_metadata(&without_groups).map_err(damaged)?.file_metadata().clone();
        Ok(Self { metadata, bytes, groups, _memory: [raw, parsed] })
    }

    /// The first row of each row group that has any, followed by the count of rows; and the chunks
    /// of those groups.
    pub fn row_groups(
        &self,
        file_length: u64,
        opening: &mut Opening,
    ) -> Result<(Vec<usize>, Vec<ColumnChunk>)> {
        let senseless = || damaged("the row groups in the footer make no sense");
        let mut input = Thrift(&self.bytes[self.groups.clone()]);
        let leaves = self.metadata.schema_descr().num_columns();
        let count = input.list().ok_or_else(senseless)?.0;
        let total = count
            .checked_mul(leaves)
            .filter(|&total| total <= self.groups.len() / MIN_CHUNK_METADATA_BYTES)
            .ok_or_else(senseless)?;
        opening.keep(total * size_of::<ColumnChunk>() + 2 * count * size_of::<usize>())?;
        let mut groups = vec![0usize];
        let mut chunks = Vec::with_capacity(total);
        for _ in 0..count {
            let before = chunks.len();
            let mut rows = None;
            let parsed = input.fields(&mut |input, field, code| match (field, code) {
                (1, LIST) => {
                    (input.list()? == (leaves, STRUCT)).then_some(())?;
                    (0..leaves).try_for_each(|_| read_chunk(input).map(|chunk| chunks.push(chunk)))
                }
                (3, I64) => input.unsigned().map(|count| rows = Some(count as usize)),
                _ => input.skip(code),
            });
            match parsed.and(rows).filter(|_| chunks.len() == before + leaves).ok_or_else(senseless)? {
                0 => chunks.truncate(before),
                rows => groups.push(groups[groups.len() - 1].saturating_add(rows)),
            }
        }
        // Early writers left the file's count of rows at 0.
        if ![0, groups[groups.len() - 1] as i64].contains(&self.metadata.num_rows())
            || chunks.iter().any(|chunk| chunk.bytes.end > file_length)
        {
            return Err(senseless());
        } else if chunks.iter().any(|chunk| chunk.codec == Compression::LZO) {
            return Err(InputError::new("it is compressed with LZO", "write it with snappy or zstd").into());
        }
        Ok((groups, chunks))
    }
}

fn read_chunk(input: &mut Thrift) -> Option<ColumnChunk> {
    // The integers of the chunk's metadata, by their field numbers in the format's `ColumnMetaData`.
    let mut integers = [None; 12];
    input.fields(&mut |input, field, code| match (field, code) {
        (3, STRUCT) => input.fields(&mut |input, field, code| {
            match (field, code) {
                (4, I32) | (6 | 7 | 9 | 11, I64) => integers[field as usize] = input.unsigned(),
                _ => input.skip(code)?,
            }
            Some(())
        }),
        _ => input.skip(code),
    })?;
    let codec = integers[4];
    let uncompressed = integers[6]?;
    let compressed = integers[7]?;
    let data_offset = integers[9];
    let dictionary_offset = integers[11];
    let codec = match codec? {
        0 => Compression::UNCOMPRESSED,
        1 => Compression::SNAPPY,
        2 => Compression::GZIP(Default::default()),
        3 => Compression::LZO,
        4 => Compression::BROTLI(Default::default()),
        5 => Compression::LZ4,
        6 => Compression::ZSTD(Default::default()),
        7 => Compression::LZ4_RAW,
        _ => return None,
    };
    // Some writers give a dictionary that is not there the offset 0.
    let start = dictionary_offset.filter(|&offset| offset > 0).or(data_offset)?;
    let uncompressed = uncompressed.max(compressed);
    Some(ColumnChunk { bytes: start..start + compressed, uncompressed, codec, directory: Mutex::default() })
}
