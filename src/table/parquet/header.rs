//! The sizes and counts in a page header. The Parquet crate parses headers too, but shows them
//! only together with the decompressed page, which is too late to skip it or to budget for it.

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

/// Type codes of Thrift's compact protocol.
const I32: u8 = 5;
const STRUCT: u8 = 12;

/// Real headers nest three deep.
const DEPTH: usize = 8;

impl Header {
    /// `None` if `bytes` end before the header does, or hold no header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut input, mut header) = (Thrift(bytes), Self::default());
        let (mut kind, mut encoding) = (u32::MAX, 0);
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
                        _ => input.skip(code, DEPTH)?,
                    }
                    Some(())
                })?,
                _ => input.skip(code, DEPTH)?,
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

/// Takes a ULEB128 number off the front of `bytes`.
pub(super) fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    /// A number that must not be negative.
    fn count(&mut self) -> Option<u32> {
        let zigzag = u32::try_from(varint(&mut self.0)?).ok()?;
        zigzag.is_multiple_of(2).then_some(zigzag / 2)
    }

    /// Hands the number and type code of each field of a struct to `read`, which must consume it.
    fn fields(&mut self, read: &mut dyn FnMut(&mut Self, u32, u8) -> Option<()>) -> Option<()> {
        let mut field = 0u32;
        loop {
            let byte = *self.0.split_off_first()?;
            field = match byte {
                0 => return Some(()),
                1..16 => self.count()?,
                _ => field.checked_add(u32::from(byte >> 4))?,
            };
            read(self, field, byte & 15)?;
        }
    }

    fn skip(&mut self, code: u8, depth: usize) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        let bytes = match code {
            1 | 2 => 0,
            3 => 1,
            4..=6 => varint(&mut self.0).map(|_| 0)?,
            7 => 8,
            8 => varint(&mut self.0)? as usize,
            9 | 10 => {
                let byte = *self.0.split_off_first()?;
                let count = if byte >> 4 == 15 { varint(&mut self.0)? } else { u64::from(byte >> 4) };
                // In a list, a Boolean takes a byte.
                return (0..count).try_for_each(|_| self.skip((byte & 15).max(3), depth));
            }
            STRUCT => return self.fields(&mut |input, _, code| input.skip(code, depth)),
            _ => return None,
        };
        self.0.split_off(..bytes).map(drop)
    }
}
