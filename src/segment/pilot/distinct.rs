//! A sample without its near copies, which would decide its centre, its scales and its clusters.

use crate::math::Matrix;
use crate::math::vector::{argmax, energy};
use crate::neighbors::{copy_radius, first_copies};

/// Fewer groups of copies than this are tight clusters, and are left whole.
pub const MIN_COPIED_GROUPS: usize = 100;

/// Copies' lengths share a step of this many radii, on a logarithmic scale.
const RADII_PER_STEP: f32 = 16.0;

/// The first of each group of copies. The geometry is not yet known, so copies must agree in sign and size too.
pub fn without_copies(sample: Matrix<f64>) -> Matrix<f64> {
    let rows = sample.map(|cell| if cell.is_nan() { 0.0 } else { cell as f32 });
    let signed_lengths: Vec<f32> = rows
        .iter_rows()
        .map(|row| energy(row).sqrt().copysign(row[argmax(row.iter().map(|cell| cell.abs()))]))
        .collect();
    let rows = rows.unit_rows();
    let Some(radius) = copy_radius(&rows) else { return sample };
    let firsts = first_copies(&rows, radius, |row| {
        let length = signed_lengths[row];
        (length < 0.0, (length.abs().ln() / radius / RADII_PER_STEP).round() as i32)
    });
    if firsts.len() < MIN_COPIED_GROUPS { sample } else { sample.select_rows(firsts) }
}
