//! Rows that are far closer to each other than neighbours usually are.
//!
//! Such copies would fill each other's lists of neighbours and form isolated cliques, so only the first of
//! them is a point. They are found in one pass, as rows that share a cell of a random grid (Datar and
//! others, 2004): two directions at a small angle `θ` do so with a chance of `exp(−θ / radius)`. The
//! walls of the cells part some copies, so where a grid finds many, further grids go over the rows that are left.

use std::collections::HashSet;
use std::hash::Hash;

use xxhash_rust::xxh3::xxh3_64;

use crate::math::stats::median;
use crate::math::vector::{energy, vectorized};
use crate::math::{Matrix, Packed, Random};

/// The axes of the grid. With fewer, unrelated rows of a large table would share cells by chance.
const AXES: usize = 32;

/// The radius at which only rounding parts two copies.
pub const ROUNDING_RADIUS: f32 = 4e-5;

/// Neighbours are this many radii apart, so that hardly any share a cell.
const RADII_PER_NEIGHBOR: f32 = 16.0;

/// Rows closer than one of these may be copies. Neighbours must be twice as far for there to be a gap between
/// the two: rows of few dimensions lie at every distance.
const COPY_DISTANCES: [f32; 3] = [0.1, 0.025, 0.006];

/// The most grids, and the share of rows that one must find to be followed by another.
const MAX_GRIDS: usize = 12;
const MIN_FOUND_SHARE: f64 = 0.01;

/// The rows whose neighbours are sought.
const QUERY_ROWS: usize = 256;

pub struct CopyGrid {
    /// Random directions, over the width of a cell.
    axes: Packed,
    offsets: [f32; AXES],
}

impl CopyGrid {
    /// Grid number `index`, from 0.
    pub fn new(rank: usize, radius: f32, index: usize) -> Self {
        let mut random = Random::new(0, "copies").fork(index);
        // Along each axis, two directions are a mean of `θ √(2/π)` apart.
        let width = AXES as f32 * radius * std::f32::consts::FRAC_2_PI.sqrt();
        let axes = random.gaussian(rank, AXES).map(|value: f32| value / width);
        Self { axes: Packed::new(&axes), offsets: std::array::from_fn(|_| random.uniform() as f32) }
    }

    /// An odd number for the cell of each row's direction, whatever its sign; 0 for a row of zeros.
    pub fn fingerprints(&self, rows: &Matrix) -> Vec<u64> {
        let products = self.axes.product(rows);
        let mut fingerprints = vec![0; rows.rows()];
        vectorized(
            #[inline(always)]
            || {
                for (place, (row, along)) in rows.iter_rows().zip(products.iter_rows()).enumerate() {
                    let length = energy(row).sqrt();
                    if length.is_normal() {
                        let factor = along[0].signum() / length;
                        // Adding 1.5 · 2²³ leaves the rounded integer in the low bits.
                        let cell: [f32; AXES] = std::array::from_fn(|axis| {
                            along[axis] * factor + self.offsets[axis] + 12_582_912.0
                        });
                        fingerprints[place] = xxh3_64(bytemuck::cast_slice(&cell)) | 1;
                    }
                }
            },
        );
        fingerprints
    }
}

/// Whether to go on after grid number `index` has left `after` of `before` rows.
pub fn needs_another_grid(index: usize, before: usize, after: usize) -> bool {
    index + 1 < MAX_GRIDS && (before - after) as f64 > MIN_FOUND_SHARE * before as f64
}

/// The first of each group of copies among `rows`. Copies also have the same `key`.
pub fn first_copies<K: Eq + Hash>(rows: &Matrix, radius: f32, key: impl Fn(usize) -> K) -> Vec<usize> {
    let mut firsts = Vec::from_iter(0..rows.rows());
    for index in 0.. {
        let cells = CopyGrid::new(rows.cols(), radius, index).fingerprints(rows);
        let before = firsts.len();
        let mut seen = HashSet::new();
        firsts.retain(|&row| seen.insert((cells[row], key(row))));
        if !needs_another_grid(index, before, firsts.len()) {
            break;
        }
    }
    firsts
}

/// The radius within which the unit `rows` of a sample are copies, if there is such a scale. Where neighbours are
/// close, a large table has real ones at any radius, so most of the sampled rows must then have copies.
pub fn copy_radius(rows: &Matrix) -> Option<f32> {
    let queries = Vec::from_iter((0..rows.rows()).step_by(rows.rows().div_ceil(QUERY_ROWS).max(1)));
    let mut squares = Packed::transposed(rows).product(&rows.select_rows(queries.iter().copied()));
    for (squares, &query) in squares.iter_rows_mut().zip(&queries) {
        squares.iter_mut().for_each(|cosine| *cosine = (2.0 - 2.0 * cosine.abs()).max(0.0));
        squares[query] = f32::NAN;
    }
    let nearest_beyond = |least: f32| {
        let nearest = |squares: &[f32]| {
            squares.iter().copied().filter(|&square| square >= least * least).fold(f32::NAN, f32::min)
        };
        median(squares.iter_rows().map(nearest)).sqrt()
    };
    let nearest = nearest_beyond(0.0);
    COPY_DISTANCES.into_iter().find_map(|least| {
        let distance = nearest_beyond(least);
        let radius = distance / RADII_PER_NEIGHBOR;
        (distance >= 2.0 * least && (least == COPY_DISTANCES[0] || nearest < radius)).then_some(radius)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_share_a_cell_and_neighbours_do_not() {
        let mut random = Random::new(0, "test");
        let rows = random.gaussian::<f32>(500, 40).unit_rows();
        let mut all = rows.clone();
        for factor in [1.0, -3.0, 0.5] {
            all.append(&rows.map(|cell| factor * (cell + 2e-3 * random.normal() as f32)));
        }
        let all = all.unit_rows();
        let firsts = first_copies(&all, copy_radius(&all).unwrap(), |_| ());
        assert!(firsts[..500].iter().copied().eq(0..500) && firsts.len() < 505, "{}", firsts.len());
    }

    #[test]
    fn rows_of_few_dimensions_have_no_radius() {
        assert_eq!(copy_radius(&Random::new(0, "test").gaussian::<f32>(2000, 3).unit_rows()), None);
    }
}
