//! Sums of edge weights by label, for one node at a time.

use super::NONE;

/// A small hash table that lists its labels in the order of their first appearance.
#[derive(Debug, Default)]
pub struct Tally {
    /// For each slot, the place of its label in `sums`, or `NONE`.
    slots: Vec<u32>,
    sums: Vec<(u32, f32)>,
}

impl Tally {
    /// The sum of the weights of each label.
    #[inline(always)]
    pub fn sum(&mut self, weighted: impl ExactSizeIterator<Item = (u32, f32)>) -> &[(u32, f32)] {
        // A sparse table makes the first probe nearly always the last.
        let size = (4 * weighted.len()).next_power_of_two().max(64);
        self.slots.clear();
        self.slots.resize(size, NONE);
        self.sums.clear();
        for (label, weight) in weighted {
            let mut slot = (label.wrapping_mul(0x9E37_79B1) >> (32 - size.ilog2())) as usize;
            loop {
                match self.sums.get_mut(self.slots[slot] as usize) {
                    None => {
                        self.slots[slot] = self.sums.len() as u32;
                        break self.sums.push((label, weight));
                    }
                    Some(sum) if sum.0 == label => break sum.1 += weight,
                    Some(_) => slot = (slot + 1) & (size - 1),
                }
            }
        }
        &self.sums
    }
}
