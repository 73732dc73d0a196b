//! Enough of Thrift's compact protocol to pick numbers out of footers and page headers. Every
//! method gives `None` where the bytes end early or make no sense.

use std::ops::Range;

/// Type codes.
pub(super) const I32: u8 = 5;
pub(super) const I64: u8 = 6;
pub(super) const LIST: u8 = 9;
pub(crate) const STRUCT: u8 = 12;

/// The number of a field, and its type code.
pub(crate) type Field = (u32, u8);

/// Fields of a footer.
pub(crate) const ROWS_FIELD: Field = (3, I64);
pub(crate) const ROW_GROUPS_FIELD: Field = (4, LIST);

/// Parquet's structures nest six deep.
const MAX_DEPTH: usize = 16;

/// Takes a ULEB128 number off the front of `bytes`.
#[inline]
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

/// Appends a ULEB128 number.
pub(crate) fn put_varint(bytes: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// Where the value of `wanted` lies in the struct that `bytes` start with.
pub(crate) fn find(bytes: &[u8], wanted: Field) -> Option<Range<usize>> {
    let mut found = None;
    Thrift(bytes).fields(&mut |input, field, code| {
        let start = bytes.len() - input.0.len();
        input.skip(code)?;
        if (field, code) == wanted {
            found = Some(start..bytes.len() - input.0.len());
        }
        Some(())
    })?;
    found
}

/// The bytes not yet read.
pub(super) struct Thrift<'a>(pub &'a [u8]);

impl Thrift<'_> {
    /// An integer that must not be negative.
    pub fn unsigned(&mut self) -> Option<u64> {
        let zigzag = varint(&mut self.0)?;
        zigzag.is_multiple_of(2).then_some(zigzag / 2)
    }

    /// A 32-bit integer that must not be negative.
    pub fn count(&mut self) -> Option<u32> {
        Some(i32::try_from(self.unsigned()?).ok()? as u32)
    }

    /// The length of a list and the type code of its items, which follow.
    pub fn list(&mut self) -> Option<(usize, u8)> {
        let byte = *self.0.split_off_first()?;
        let length = if byte >> 4 == 15 { varint(&mut self.0)? as usize } else { usize::from(byte >> 4) };
        Some((length, byte & 15))
    }

    /// Hands the number and type code of each field of a struct to `read`, which must consume it.
    pub fn fields(&mut self, read: &mut dyn FnMut(&mut Self, u32, u8) -> Option<()>) -> Option<()> {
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

    /// Passes over the value of a field.
    pub fn skip(&mut self, code: u8) -> Option<()> {
        self.skip_within(code, MAX_DEPTH)
    }

    fn skip_within(&mut self, code: u8, depth: usize) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        let bytes = match code {
            1 | 2 => 0,
            3 => 1,
            4..=I64 => varint(&mut self.0).map(|_| 0)?,
            7 => 8,
            8 => varint(&mut self.0)? as usize,
            LIST | 10 => {
                let (length, item) = self.list()?;
                // In a list, a Boolean takes a byte.
                return (0..length).try_for_each(|_| self.skip_within(item.max(3), depth));
            }
            STRUCT => return self.fields(&mut |input, _, code| input.skip_within(code, depth)),
            _ => return None,
        };
        self.0.split_off(..bytes).map(drop)
    }
}
