//! The sizes and counts in a page header. The Parquet crate parses headers too, but shows them
//! only together with the decompressed page, which is too late to skip it or to budget for it.

use super::thrift::{I32, STRUCT, Thrift};

/// What a page holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Content {
    #[default]
    Other,
    Dictionary,
    Values,
    /// Values, as indices into the dictionary.
    Indices,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Header {
    pub content: Content,
    /// Bytes of the header itself.
    pub length: u32,
    /// Bytes after it.
    pub packed: u32,
    /// Those bytes once they are decompressed.
    pub plain: u32,
    /// Values, nulls included.
    pub levels: u32,
    /// Only version 2 pages state this.
    pub rows: Option<u32>,
}

impl Header {
    /// `None` if `bytes` end before the header does, or hold no header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut input = Thrift(bytes);
        let mut header = Self::default();
        let mut kind = u32::MAX;
        let mut encoding = 0;
        input.fields(&mut |input, field, code| {
            match (field, code) {
                (1, I32) => kind = input.count()?,
                (2, I32) => header.plain = input.count()?,
                (3, I32) => header.packed = input.count()?,
                (5 | 7 | 8, STRUCT) => input.fields(&mut |input, inner, code| {
                    match (field, inner, code) {
                        (_, 1, I32) => header.levels = input.count()?,
                        (5, 2, I32) | (8, 4, I32) => encoding = input.count()?,
                        (8, 3, I32) => header.rows = Some(input.count()?),
                        _ => input.skip(code)?,
                    }
                    Some(())
                })?,
                _ => input.skip(code)?,
            }
            Some(())
        })?;
        header.length = (bytes.len() - input.0.len()) as u32;
        header.content = match (kind, encoding) {
            (0 | 3, 2 | 8) => Content::Indices,
            (0 | 3, _) => Content::Values,
            (1, _) => Content::Other,
            (2, _) => Content::Dictionary,
            _ => return None,
        };
        Some(header)
    }
}
