//! Sums of edge weights by label, for one node at a time.

/// Slots for each edge of a short list. At so low a load, collisions are rare.
const SLOTS_PER_EDGE: usize = 16;

/// A sparse accumulator: an open-addressed hash table from label to weight, reused for each node.
#[derive(Debug, Default)]
pub struct EdgeAccumulator {
    /// For each slot, `base` plus the place of its label in `sums`. `base` rises with each call, so a
    /// smaller number is stale and the table needs no clearing.
    slots: Vec<u32>,
    base: u32,
    sums: Vec<(u32, f32)>,
}

impl EdgeAccumulator {
    /// The total weight of each label, in order of first appearance.
    #[inline(always)]
    pub fn sum(&mut self, weighted: impl ExactSizeIterator<Item = (u32, f32)>) -> &[(u32, f32)] {
        let edges = weighted.len();
        let size = (edges * if edges < 1024 { SLOTS_PER_EDGE } else { 2 }).next_power_of_two().max(1024);
        if self.slots.len() < size || self.base > u32::MAX / 2 {
            self.slots = vec![0; size];
            self.base = 1;
        }
        if self.sums.len() < edges {
            self.sums.resize(edges, (0, 0.0));
        }
        let slots = &mut self.slots[..size];
        let sums = &mut self.sums[..edges];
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
