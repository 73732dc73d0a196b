//! Which format a file has, going by its first bytes.

pub(super) mod ipc;
pub(super) mod memory;
mod npy;
pub(super) mod parquet;
mod text;

use std::sync::Arc;

use ::parquet::schema::types::TypePtr;

use self::ipc::IpcSource;
use self::npy::NpySource;
use self::parquet::ParquetSource;
use self::text::TextSource;
use super::bytes::{DataFile, Reader};
use super::source::{Opening, Source};
use crate::{InputError, Result};

/// Bytes within which every binary format has a control character.
const START_BYTES: u64 = 64;

/// The endings that promise a format other than text.
pub(super) const BINARY_ENDINGS: [&str; 8] =
    ["parquet", "parq", "pq", "arrow", "arrows", "feather", "ipc", "npy"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Parquet,
    ArrowFile,
    ArrowStream,
    Npy,
    /// Anything else is tried as delimited text.
    Text,
    /// Known and not readable: what it is, and the remedy.
    Foreign(&'static str, &'static str),
}

impl Format {
    pub fn of(reader: &Reader) -> Result<Self> {
        let unpack = "unpack it first";
        let start = reader.bytes(0, reader.file().length().min(START_BYTES) as usize)?;
        Ok(match &*start {
            // No other format can be empty. Spark writes such a part for a partition without rows.
            [] if !reader.file().ends_in(&BINARY_ENDINGS) => Self::Text,
            [] => Self::Foreign("empty", "write it again"),
            // A header may open with the letters of a format's mark.
            _ if !start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) => {
                Self::Text
            }
            [b'P', b'A', b'R', b'1', ..] => Self::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', ..] => Self::ArrowFile,
            [0xff, 0xff, 0xff, 0xff, ..] => Self::ArrowStream,
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Npy,
            [b'P', b'A', b'R', b'E', ..] => Self::Foreign("encrypted Parquet", "decrypt it first"),
            [b'F', b'E', b'A', b'1', ..] => Self::Foreign("Feather version 1", "save it as version 2"),
            [0x1f, 0x8b, ..] => Self::Foreign("compressed with gzip", unpack),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Foreign("compressed with zstd", unpack),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Self::Foreign("compressed with xz", unpack),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Self::Foreign("compressed with bzip2", unpack),
            [b'P', b'K', 3, 4, ..] => {
                Self::Foreign("a zip archive, .npz or Excel workbook", "unpack it, or save the sheet as CSV")
            }
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::Foreign("an Excel workbook", "save the sheet as CSV"),
            [0x89, b'H', b'D', b'F', ..] => Self::Foreign("HDF5", "save the array as .npy or Parquet"),
            _ => Self::Text,
        })
    }

    pub fn is_binary_table(self) -> bool {
        !matches!(self, Self::Text | Self::Foreign(..))
    }
}

/// Opens files one after the other. It remembers what the next is likely to share with the last.
pub(crate) struct Opener {
    parquet_schema: Option<TypePtr>,
    /// See [`Selection::header`](crate::table::Selection::header).
    has_header: Option<bool>,
}

impl Opener {
    pub fn new(has_header: Option<bool>) -> Self {
        Self { parquet_schema: None, has_header }
    }

    /// Reads as much of a file as tells its columns and rows.
    pub fn open(&mut self, file: &Arc<DataFile>, opening: &mut Opening) -> Result<Box<dyn Source>> {
        let reader = opening.reading.open(file)?;
        Ok(match Format::of(&reader)? {
            Format::Parquet => Box::new(ParquetSource::open(&reader, &mut self.parquet_schema, opening)?),
            Format::ArrowFile => Box::new(IpcSource::open_file(&reader, opening)?),
            Format::ArrowStream => Box::new(IpcSource::open_stream(&reader, opening)?),
            Format::Npy => Box::new(NpySource::open(&reader)?),
            Format::Text => Box::new(TextSource::open(&reader, self.has_header, opening)?),
            Format::Foreign(what, remedy) => {
                return Err(InputError::new(format!("it is {what}"), remedy).into());
            }
        })
    }
}
