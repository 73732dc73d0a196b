//! Places a small sample of rows in the plane, for the report. Their labels play no part, so rows that form no
//! islands are shown in none.
//!
//! No linear projection parts subspaces, which all pass through the origin. So this is a neighbour
//! embedding, with the forces of UMAP (McInnes et al., 2018): each dot is pulled toward its nearest
//! and pushed from some others. Time grows with the square of the dots, and memory with their count.

use crate::math::vector::normalize;
use crate::math::{Matrix, Packed, Random};
use crate::segment::prepare::Geometry;

/// The nearest dots that pull on each.
const NEIGHBORS: usize = 8;

/// Directions are compared once this many of the strongest are brought to about one size. Those may hold only what
/// all clusters share, as the lighting of faces.
const WHITENED: usize = 24;

/// Steps of averaging over neighbours, which take random places to a start in which near rows are near.
const START_STEPS: usize = 40;

/// The side of the square that they start in, over the root of their count.
const START_SIDE: f32 = 1.3;

/// The other dots that push on each in a sweep.
const NEGATIVE_SAMPLES: usize = 24;

/// Sweeps over the dots.
const SWEEPS: usize = 150;

/// A pull ends at this distance, which keeps an island from shrinking to a dot.
const MIN_DISTANCE: f32 = 1.5;

/// The step of the first sweep, and the longest push.
const FIRST_STEP: f32 = 0.5;
const MAX_REPULSION: f32 = 6.0;

/// A place for each row of `coordinates`, which are in random order.
pub fn arrange(coordinates: &Matrix, geometry: Geometry) -> Vec<[f32; 2]> {
    if coordinates.rows() == 0 {
        return Vec::new();
    }
    let points = match geometry {
        Geometry::Positions => coordinates.clone(),
        Geometry::Directions => whitened(coordinates),
    };
    lay_out(&neighbors(&points.unit_rows()))
}

fn whitened(coordinates: &Matrix) -> Matrix {
    let size = |j| coordinates.column(j).map(|cell| cell * cell).sum::<f32>().sqrt();
    let sizes: Vec<f32> = (0..coordinates.cols()).map(size).collect();
    let knee = sizes[WHITENED.min(sizes.len()) - 1].max(f32::MIN_POSITIVE);
    Matrix::from_fn(coordinates.rows(), sizes.len(), |i, j| coordinates[(i, j)] / sizes[j].hypot(knee))
}

/// For each of `points`, those that lie along most nearly the same line.
fn neighbors(points: &Matrix) -> Vec<Vec<usize>> {
    /// Rows compared with all the others at once.
    const STRIP_ROWS: usize = 48;
    let packed = Packed::transposed(points);
    let mut neighbors = Vec::new();
    for first in (0..points.rows()).step_by(STRIP_ROWS) {
        let cosines = packed.product(&points.select_rows(first..points.rows().min(first + STRIP_ROWS)));
        let of_row =
            |(row, cosines): (usize, &[f32])| nearest(cosines.iter().map(|cosine| cosine.abs()), row);
        neighbors.extend((first..).zip(cosines.iter_rows()).map(of_row));
    }
    neighbors
}

/// The places of the `NEIGHBORS` largest of `closeness`, other than `own`.
fn nearest(closeness: impl Iterator<Item = f32>, own: usize) -> Vec<usize> {
    let mut best = Vec::<(f32, usize)>::with_capacity(NEIGHBORS + 1);
    let mut bound = f32::NEG_INFINITY;
    for (other, value) in closeness.enumerate() {
        if value > bound && other != own {
            best.insert(best.partition_point(|kept| kept.0 >= value), (value, other));
            best.truncate(NEIGHBORS);
            bound = best.get(NEIGHBORS - 1).map_or(bound, |last| last.0);
        }
    }
    best.into_iter().map(|kept| kept.1).collect()
}

/// Nearly the leading eigenvectors of the walk over `neighbors`, with the dots spread evenly along each.
fn start(neighbors: &[Vec<usize>], random: &mut Random) -> Vec<[f32; 2]> {
    let count = neighbors.len() as f32;
    let [across, up] = [(); 2].map(|()| {
        let mut places: Vec<f32> = neighbors.iter().map(|_| random.normal() as f32).collect();
        for _ in 0..START_STEPS {
            let mean = |(near, own): (&Vec<usize>, &f32)| {
                (own + near.iter().map(|&other| places[other]).sum::<f32>()) / (1 + near.len()) as f32
            };
            places = neighbors.iter().zip(&places).map(mean).collect();
            let centre = places.iter().sum::<f32>() / count;
            places.iter_mut().for_each(|place| *place -= centre);
            normalize(&mut places);
        }
        let mut order = Vec::from_iter(0..places.len());
        order.sort_by(|&a, &b| places[a].total_cmp(&places[b]));
        order
            .into_iter()
            .enumerate()
            .for_each(|(rank, dot)| places[dot] = START_SIDE * rank as f32 / count.sqrt());
        places
    });
    across.into_iter().zip(up).map(<[f32; 2]>::from).collect()
}

fn lay_out(neighbors: &[Vec<usize>]) -> Vec<[f32; 2]> {
    let count = neighbors.len();
    let mut random = Random::new(0, "layout");
    let mut places = start(neighbors, &mut random);
    let negatives = NEGATIVE_SAMPLES.min(count);
    for sweep in 0..SWEEPS {
        let step = FIRST_STEP * (1.0 - sweep as f32 / SWEEPS as f32);
        for (dot, neighbors) in neighbors.iter().enumerate() {
            let [x, y] = places[dot];
            let mut force = [0.0; 2];
            let mut exert = |[other_x, other_y]: [f32; 2], strength: fn(f32) -> f32| {
                let dx = x - other_x;
                let dy = y - other_y;
                let strength = strength(dx * dx + dy * dy);
                force = [force[0] + strength * dx, force[1] + strength * dy];
            };
            for &other in neighbors {
                exert(places[other], |square| {
                    -(square - MIN_DISTANCE * MIN_DISTANCE).max(0.0) / (square + 1e-6) / (1.0 + 0.1 * square)
                });
            }
            for &other in &places[random.below(count - negatives + 1)..][..negatives] {
                exert(other, |square| MAX_REPULSION / ((0.2 + square) * (1.0 + 0.1 * square)));
            }
            places[dot] = [x + step * force[0], y + step * force[1]];
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of dots whose nearest on the map is of their own group, when the groups' centres have that spread.
    fn purity(spread: f32) -> f64 {
        let mut random = Random::new(0, "test");
        let centres: Matrix = random.gaussian(12, 20);
        let noise: Matrix = random.gaussian(900, 20);
        let rows = Matrix::from_fn(900, 20, |i, j| spread * centres[(i % 12, j)] + noise[(i, j)]);
        let places = arrange(&rows, Geometry::Positions);
        let pure = |&i: &usize| {
            let closeness = places.iter().map(|[x, y]| -(x - places[i][0]).hypot(y - places[i][1]));
            nearest(closeness, i)[0] % 12 == i % 12
        };
        (0..900).filter(pure).count() as f64 / 900.0
    }

    #[test]
    fn groups_are_islands_only_if_their_rows_make_them_so() {
        assert!(purity(2.0) > 0.97 && purity(0.0) < 0.15, "{} and {}", purity(2.0), purity(0.0));
    }
}
