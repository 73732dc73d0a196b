//! Places a small sample of rows in the plane, for the report.
//!
//! No linear projection parts subspaces, which all pass through the origin. So this is a neighbour
//! embedding, with the forces of UMAP (McInnes et al., 2018): each dot is pulled toward its nearest
//! and pushed from some others. Time grows with the square of the dots, and memory with their count.

use crate::math::Random;

/// The nearest dots that pull on each.
pub const NEIGHBORS: usize = 8;

/// The other dots that push on each in a sweep.
const NEGATIVE_SAMPLES: usize = 24;

/// Sweeps over the dots. Few do, since groups start apart.
const SWEEPS: usize = 60;

/// A pull ends at this distance, which keeps an island from shrinking to a dot.
const MIN_DISTANCE: f32 = 1.0;

/// The distance between the groups' starting places.
const START_SPACING: f32 = 5.0;

/// The step of the first sweep, and the longest push.
const FIRST_STEP: f32 = 0.35;
const MAX_REPULSION: f32 = 2.0;

/// The places of the `NEIGHBORS` largest of `closeness`, other than `own`.
pub fn nearest(closeness: impl Iterator<Item = f32>, own: usize) -> Vec<usize> {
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

/// A place for each dot. The dots are in random order, and those of a group start together.
pub fn arrange(neighbors: &[Vec<usize>], groups: &[usize]) -> Vec<[f32; 2]> {
    const GOLDEN_ANGLE: f32 = 2.399_963;
    let count = groups.len();
    let mut random = Random::new(0, "layout");
    let start = |&group: &usize| {
        let radius = START_SPACING * (group as f32 + 0.5).sqrt();
        let angle = GOLDEN_ANGLE * group as f32;
        [angle.cos(), angle.sin()].map(|along| radius * along + random.normal() as f32)
    };
    let mut places: Vec<[f32; 2]> = groups.iter().map(start).collect();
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
                exert(other, |square| MAX_REPULSION / ((0.2 + square) * (1.0 + square)));
            }
            places[dot] = [x + step * force[0], y + step * force[1]];
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of dots whose nearest on the map is of their own group, when each dot's
    /// neighbours are drawn from those `stride` apart.
    fn purity(stride: usize) -> f64 {
        let groups: Vec<usize> = (0..600).map(|i| i % 4).collect();
        let mut random = Random::new(0, "test");
        let draw = |i: usize| (0..NEIGHBORS).map(|_| (i + stride * random.below(600)) % 600).collect();
        let places = arrange(&(0..600).map(draw).collect::<Vec<_>>(), &groups);
        let pure = |&i: &usize| {
            let closeness = places.iter().map(|[x, y]| -(x - places[i][0]).hypot(y - places[i][1]));
            groups[nearest(closeness, i)[0]] == groups[i]
        };
        (0..600).filter(pure).count() as f64 / 600.0
    }

    #[test]
    fn groups_are_islands_only_if_the_neighbours_make_them_so() {
        assert!(purity(4) > 0.99 && purity(1) < 0.5, "{} and {}", purity(4), purity(1));
    }
}
