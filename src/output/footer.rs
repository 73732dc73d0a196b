//! The footer of a Parquet file that is being written.
//!
//! It describes every column of every row group, so in a wide file it grows fast with the rows. The `parquet` crate
//! keeps all of that in memory, at ten times its size in the file. Here the crate encodes each row group's share as
//! soon as that is written, and the bytes wait on disk.

use std::io::{self, Seek, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type};
use tempfile::SpooledTempFile;

use crate::table::thrift::{self, ROW_GROUPS_FIELD, ROWS_FIELD, STRUCT};

/// What a file starts and ends with.
pub const MAGIC: &[u8] = b"PAR1";

/// Bytes of a footer that are not worth a file.
const MAX_HELD_BYTES: usize = 64 << 10;

/// Thrift's head of a list of structs whose length follows.
const LONG_LIST: u8 = 0xf0 | STRUCT;

pub struct Footer {
    /// The encoded row groups, one after another.
    encoded: SpooledTempFile,
    groups: usize,
    rows: usize,
}

impl Footer {
    /// It waits in a file without a name in `folder`.
    pub fn new(folder: &Path) -> Self {
        Self { encoded: SpooledTempFile::new_in(MAX_HELD_BYTES, folder), groups: 0, rows: 0 }
    }

    pub fn groups(&self) -> usize {
        self.groups
    }

    pub fn add(&mut self, group: RowGroupMetaData) -> Result<()> {
        self.groups += 1;
        self.rows += group.num_rows() as usize;
        let no_columns = SchemaDescriptor::new(Arc::new(Type::group_type_builder("").build()?));
        let file = FileMetaData::new(1, 0, None, None, Arc::new(no_columns), None);
        let mut alone = Vec::new();
        ParquetMetaDataWriter::new(&mut alone, &ParquetMetaData::new(file, vec![group])).finish()?;
        // A short list's head is one byte.
        Ok(self.encoded.write_all(&alone[field(&alone, ROW_GROUPS_FIELD)?][1..])?)
    }

    /// Ends the file `out`. All but the rows is taken from `empty`, a whole file of the same schema that has none.
    pub fn write(mut self, empty: &[u8], out: &mut impl Write) -> Result<()> {
        let empty = &empty[MAGIC.len()..empty.len() - size_of::<u32>() - MAGIC.len()];
        let rows = field(empty, ROWS_FIELD)?;
        let groups = field(empty, ROW_GROUPS_FIELD)?;
        let mut head = empty[..rows.start].to_vec();
        // Thrift doubles a number that is not negative.
        thrift::put_varint(&mut head, 2 * self.rows);
        head.extend(&empty[rows.end..groups.start]);
        head.push(LONG_LIST);
        thrift::put_varint(&mut head, self.groups);
        let tail = &empty[groups.end..];

        let length = (head.len() + tail.len()) as u64 + self.encoded.stream_position()?;
        let too_long =
            |_| io::Error::other("its footer would pass Parquet's 4 GiB, so the table must be split");
        let length = u32::try_from(length).map_err(too_long)?;
        out.write_all(&head)?;
        self.encoded.rewind()?;
        io::copy(&mut self.encoded, out)?;
        Ok(out.write_all(&[tail, &length.to_le_bytes(), MAGIC].concat())?)
    }
}

fn field(footer: &[u8], field: thrift::Field) -> Result<Range<usize>> {
    thrift::find(footer, field).ok_or_else(|| ParquetError::General("a footer lacks a field".into()))
}
