//! Sums of edge weights by label, for one node at a time.

/// Slots for each label that may come. In so sparse a table the first probe is nearly always the last.
const SPARSE: usize = 16;

/// A small hash table that lists its labels in the order of their first appearance.
#[derive(Debug, Default)]
pub struct Tally {
    /// For each slot, the place of its label in `sums`, counted on from call to call. A number below
    /// `base` is from an earlier call, so the table never needs clearing.
    slots: Vec<u32>,
    base: u32,
    sums: Vec<(u32, f32)>,
}

impl Tally {
    /// The sum of the weights of each label.
    #[inline(always)]
    pub fn sum(&mut self, weighted: impl ExactSizeIterator<Item = (u32, f32)>) -> &[(u32, f32)] {
        let most = weighted.len();
        let size = (most * if most < 1024 { SPARSE } else { 2 }).next_power_of_two().max(1024);
        if self.slots.len() < size || self.base > u32::MAX / 2 {
            (self.slots, self.base) = (vec![0; size], 1);
        }
        if self.sums.len() < most {
            self.sums.resize(most, (0, 0.0));
        }
        let slots = &mut self.slots[..size];
        let sums = &mut self.sums[..most];
        let base = self.base;
        let mut count = 0;
        for (label, weight) in weighted {
            // Whether a label is new cannot be predicted, so it is entered either way, without a branch.
            sums[count as usize] = (label, 0.0);
            let mut slot = (label.wrapping_mul(0x9E37_79B1) >> (32 - size.ilog2())) as usize;
            let place = loop {
                let place = slots[slot].wrapping_sub(base).min(count);
                if sums[place as usize].0 == label {
                    break place;
                }
                slot = (slot + 1) & (size - 1);
            };
            slots[slot] = base + place;
            sums[place as usize].1 += weight;
            count += u32::from(place == count);
        }
        self.base += count;
        &self.sums[..count as usize]
    }
}
