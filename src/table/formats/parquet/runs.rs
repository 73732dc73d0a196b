//! Parquet's mix of repeated and bit-packed runs, in which levels and dictionary indices are
//! stored. Reading it run by run makes the check of a page's levels nearly free.

use bytes::Bytes;

use super::thrift::varint;
use crate::Result;
use crate::table::messages::damaged;

/// Bits of a [`word`] that are surely left once it is shifted to start within its first byte.
const SHIFTED_WORD_BITS: usize = 56;

pub(super) struct Runs {
    bytes: Bytes,
    /// Bits of a value; at most 32.
    width: usize,
    /// The offset of the next run.
    next: usize,
    /// Values left in this run.
    left: usize,
    run: Run,
}

#[derive(Clone, Copy)]
enum Run {
    /// The value.
    Repeated(u32),
    /// The bit at which the next value starts.
    Packed(usize),
}

impl Runs {
    pub fn new(bytes: Bytes, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(damaged("a page has indices of over 32 bits"));
        }
        Ok(Self { bytes, width: width.into(), next: 0, left: 0, run: Run::Repeated(0) })
    }

    /// Levels that go up to `highest`.
    pub fn levels(bytes: Bytes, highest: i16) -> Result<Self> {
        Self::new(bytes, (i16::BITS - highest.leading_zeros()) as u8)
    }

    pub fn skip(&mut self, mut count: usize) -> Result<()> {
        while count > 0 {
            count -= self.advance(count)?.1;
        }
        Ok(())
    }

    /// Hands `visit` the place, the value and the count of each stretch of the next `count` values.
    #[inline(always)]
    pub fn for_each(&mut self, count: usize, mut visit: impl FnMut(usize, u32, usize)) -> Result<()> {
        let mut done = 0;
        while done < count {
            let (run, length) = self.advance(count - done)?;
            match run {
                Run::Repeated(value) => visit(done, value, length),
                // The usual levels: even packed, they come in stretches.
                Run::Packed(first) if self.width == 1 => {
                    let mut index = 0;
                    while index < length {
                        let bits = word(&self.bytes, (first + index) / 8) >> ((first + index) % 8);
                        let alike = if bits & 1 == 0 { bits.trailing_zeros() } else { bits.trailing_ones() };
                        let alike = (alike as usize).min(SHIFTED_WORD_BITS).min(length - index);
                        visit(done + index, bits as u32 & 1, alike);
                        index += alike;
                    }
                }
                Run::Packed(first) => {
                    let bytes = &*self.bytes;
                    let width = self.width;
                    for index in 0..length {
                        let bit = first + index * width;
                        let value = (word(bytes, bit / 8) >> (bit % 8)) & ((1 << width) - 1);
                        visit(done + index, value as u32, 1);
                    }
                }
            }
            done += length;
        }
        Ok(())
    }

    /// Takes from one to `at_most` values of one run.
    #[inline(always)]
    fn advance(&mut self, at_most: usize) -> Result<(Run, usize)> {
        while self.left == 0 {
            self.start_run().ok_or_else(|| damaged("a page has fewer values than it states"))?;
        }
        let run = self.run;
        let count = self.left.min(at_most);
        self.left -= count;
        if let Run::Packed(bit) = &mut self.run {
            *bit += count * self.width;
        }
        Ok((run, count))
    }

    #[inline(always)]
    fn start_run(&mut self) -> Option<()> {
        let mut rest = self.bytes.get(self.next..)?;
        let header = u32::try_from(varint(&mut rest)?).ok()? as usize;
        let start = self.bytes.len() - rest.len();
        let count = header / 2;
        if header.is_multiple_of(2) {
            let value = rest.get(..self.width.div_ceil(8))?;
            self.run = Run::Repeated(value.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte)));
            self.left = count;
            self.next = start + value.len();
        } else {
            // Some writers leave out the padding of the last run.
            let present = (8 * rest.len()).checked_div(self.width).unwrap_or(usize::MAX);
            self.run = Run::Packed(8 * start);
            self.left = present.min(8 * count);
            self.next = start + count * self.width;
        }
        Some(())
    }
}

/// Eight bytes from `at` on, with zeros past the end.
#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u64 {
    match bytes[at..].first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes[at..].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}
