//! The sizes and counts in a page header. The Parquet crate parses headers too, but shows them
//! only together with the decompressed page, which is too late to skip it or to budget for it.

use super::thrift::{I32, STRUCT, Thrift};

/// What a page holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum PageKind {
    #[default]
    Other,
    Dictionary,
    Values,
    /// Values, as indices into the dictionary.
    Indices,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct PageHeader {
    pub kind: PageKind,
    /// Bytes of the header itself.
    pub length: u32,
    /// Bytes after it.
    pub compressed: u32,
    /// Those bytes once they are decompressed.
    pub uncompressed: u32,
    /// Values, nulls included.
    pub levels: u32,
    /// Only version 2 pages state this.
    pub rows: Option<u32>,
}

impl PageHeader {
    /// `None` if `bytes` end before the header does, or hold no header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut input = Thrift(bytes);
        let mut header = Self::default();
        let mut page_type = u32::MAX;
        let mut encoding = 0;
        input.fields(&mut |input, field, code| {
            match (field, code) {
                (1, I32) => page_type = input.count()?,
                (2, I32) => header.uncompressed = input.count()?,
                (3, I32) => header.compressed = input.count()?,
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
        header.kind = match (page_type, encoding) {
            (0 | 3, 2 | 8) => PageKind::Indices,
            (0 | 3, _) => PageKind::Values,
            (1, _) => PageKind::Other,
            (2, _) => PageKind::Dictionary,
            _ => return None,
        };
        Some(header)
    }
}
