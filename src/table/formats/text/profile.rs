//! What each column of a text file holds, going by all its cells.

use arrow::datatypes::{DataType, Field};
use xxhash_rust::xxh3::xxh3_64;

use super::body::TextBatch;
use super::spelling::Spelling::{self, *};
use super::spelling::is_inexact;
use crate::table::columns::Hint;
use crate::table::source::{Steps, Use};

/// The counts of one column's cells, by what they spell.
#[derive(Debug, Clone, Default)]
pub(super) struct CellCounts {
    counts: [usize; Missing as usize + 1],
    /// The bits that are set in the hash of any word, and those that are clear in any.
    word_bits: (u64, u64),
    is_inexact: bool,
    steps: Steps,
}

impl CellCounts {
    /// The counts of each column.
    pub fn of(batch: &TextBatch) -> Vec<Self> {
        let mut columns = vec![Self::default(); batch.width];
        for (cell, column) in batch.cells.iter().map(str::trim_ascii).zip((0..batch.width).cycle()) {
            let own = &mut columns[column];
            let spelling = Spelling::of(cell);
            own.counts[spelling as usize] += 1;
            // Once a column has fallen, its steps tell nothing.
            if spelling == Integer && own.steps.rise() {
                own.steps.add(cell.parse().map(Steps::of).unwrap_or_default());
            } else if Spelling::WORDS.contains(&spelling) {
                let hash = xxh3_64(cell.as_bytes());
                own.word_bits = (own.word_bits.0 | hash, own.word_bits.1 | !hash);
            }
            own.is_inexact = own.is_inexact || spelling != Word && is_inexact(cell);
        }
        columns
    }

    /// Adds the counts of the rows that follow.
    pub fn add(&mut self, later: Self) {
        self.counts.iter_mut().zip(later.counts).for_each(|(count, later)| *count += later);
        self.word_bits = (self.word_bits.0 | later.word_bits.0, self.word_bits.1 | later.word_bits.1);
        self.is_inexact |= later.is_inexact;
        self.steps.add(later.steps);
    }

    pub fn sum(&self, spellings: &[Spelling]) -> usize {
        spellings.iter().map(|&spelling| self.counts[spelling as usize]).sum()
    }

    /// Whether the column is one of numbers, perhaps with strays: most of its cells are numbers, or
    /// all the others are one and the same word.
    pub fn is_numeric(&self) -> bool {
        let numbers = self.sum(&Spelling::NUMBERS);
        let is_one_word = self.word_bits.0 & self.word_bits.1 == 0 && self.sum(&[Boolean]) == 0;
        let are_most = numbers + 2 * self.sum(&[Quantity]) >= self.sum(&Spelling::WORDS);
        numbers > 0 && are_most || numbers > 1 && is_one_word
    }

    pub fn profile(&self) -> Profile {
        let numbers = self.sum(&Spelling::NUMBERS);
        let words = self.sum(&Spelling::WORDS);
        let kind = match self.is_numeric() {
            true if self.sum(&[Integer]) == numbers => Integer,
            true if self.sum(&[Integer, Code]) == numbers => Code,
            true => Number,
            false if words == 0 => Missing,
            false if 2 * self.sum(&[Date]) > words => Date,
            false if 2 * self.sum(&[Quantity]) > words => Quantity,
            false if self.sum(&[Boolean]) == numbers + words => Boolean,
            false => Word,
        };
        let is_rounded = kind == Number && self.is_inexact;
        Profile { kind, is_plain: words + self.sum(&[Code]) == 0 && !is_rounded, steps: self.steps }
    }
}

/// What is kept of a [`CellCounts`].
#[derive(Debug, Clone, Copy)]
pub(super) struct Profile {
    /// What the column as a whole is taken to spell.
    pub kind: Spelling,
    /// Whether all its cells are numbers, which its type holds.
    is_plain: bool,
    pub steps: Steps,
}

impl Profile {
    /// The field from which the column's role is chosen.
    pub fn field(self, name: String) -> Field {
        let mut field = Field::new(name, Self { is_plain: true, ..self }.stored_type(Use::Carried), true);
        match self.kind {
            Code => Hint::Code.put(&mut field),
            Date => Hint::Dates.put(&mut field),
            _ => {}
        }
        field
    }

    /// The type that the column is staged in. A carried one is text unless another type loses nothing.
    pub fn stored_type(self, usage: Use) -> DataType {
        match (self.kind, usage) {
            (_, Use::Text) => DataType::Utf8,
            (Missing, _) | (_, Use::Nothing) => DataType::Null,
            (Boolean, _) => DataType::Boolean,
            (Integer, _) if self.is_plain => DataType::Int64,
            (_, Use::Feature) => DataType::Float64,
            (Number, Use::Carried) if self.is_plain => DataType::Float64,
            _ => DataType::Utf8,
        }
    }
}
