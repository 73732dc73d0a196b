//! The few components that are worth scoring for a row, where a component's first axis is its centre.
//!
//! Every centre is compared, at one product each. Going down a tree would take fewer, but clusters that have no
//! families give a row nothing to follow.

use super::Component;
use crate::math::{MAX_NEAREST, Matrix, Nearest, Packed};
use crate::store::Grouped;

/// Components on a row's list.
pub const SHORTLIST_LENGTH: usize = MAX_NEAREST;

/// Rows and centres that are compared at a time, so that their cosines stay in the first-level cache.
const STRIP_ROWS: usize = 64;
const STRIP_CENTRES: usize = 96;

pub struct Shortlist {
    /// In strips.
    centres: Vec<Matrix>,
    count: usize,
}

/// The lists of some rows.
pub struct Listed {
    /// For each component, the places of the rows that have it on their list.
    pub rows: Grouped<u32>,
    /// The first component of each row's.
    pub nearest: Vec<u32>,
}

/// One worker's buffers.
#[derive(Default)]
pub struct ShortlistBuffers {
    rows: Packed,
    cosines: Matrix,
    nearest: Nearest,
    places: Vec<u32>,
}

impl Shortlist {
    /// `None` if the components are too few for it to save anything.
    pub fn new(components: &[Component]) -> Option<Self> {
        let strip = |some: &[Component]| {
            Matrix::from_fn(some.len(), some[0].basis.cols(), |place, j| some[place].basis[(0, j)])
        };
        let count = components.len();
        (count > 4 * SHORTLIST_LENGTH)
            .then(|| Self { centres: components.chunks(STRIP_CENTRES).map(strip).collect(), count })
    }

    pub fn of_rows(&self, rows: &[f32], buffers: &mut ShortlistBuffers) -> Listed {
        let ShortlistBuffers { rows: packed, cosines, nearest, places } = buffers;
        let rank = self.centres[0].cols();
        places.clear();
        for strip in rows.chunks(STRIP_ROWS * rank) {
            let count = strip.len() / rank;
            let width = count.next_multiple_of(16);
            packed.set_columns(rank, (0..width).map(|row| &strip[row.min(count - 1) * rank..][..rank]));
            nearest.start(SHORTLIST_LENGTH, width, self.count);
            for (number, centres) in self.centres.iter().enumerate() {
                packed.multiply(centres, cosines);
                nearest.offer(cosines, number * STRIP_CENTRES);
            }
            (0..count).for_each(|row| places.extend(nearest.of(row).map(|(place, _)| place as u32)));
        }
        let pairs = || (0..).zip(&*places).map(|(i, &place)| (place as usize, [i / SHORTLIST_LENGTH as u32]));
        Listed {
            rows: Grouped::new(self.count, 1, pairs),
            nearest: places.iter().step_by(SHORTLIST_LENGTH).copied().collect(),
        }
    }
}
