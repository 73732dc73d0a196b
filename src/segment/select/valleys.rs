//! Groups of any size, with few rows on the borders between them.
//!
//! Modularity wants groups of one size: no resolution keeps a large cluster whole and two small ones apart. So small
//! communities are joined into a tree, which is then split from the top, always at the thinnest border.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::f32::consts::FRAC_1_SQRT_2;

use super::Atoms;
use crate::cut::agglomerate::{Join, Linkage, agglomerate, groups};
use crate::cut::communities::Rung;
use crate::cut::quotient;
use crate::graph::{composed, renumber};
use crate::math::Matrix;
use crate::math::vector::{add_scaled, energy, sum_pairs};
use crate::segment::prepare::Geometry;

/// Groups that lose this share of their weight are arbitrary pieces of something larger.
pub const ARBITRARY_CROSSING: f64 = 0.3;

/// On a plateau, borders twice as dense make a row's group at most this many times smaller, in the geometric mean. The
/// pieces of a cloud of `d` dimensions would shrink `2ᵈ` times.
const MAX_PLATEAU_GROWTH: f64 = 1.25;

/// The groups of a plateau have at least this many pieces each, on average. Near the leaves, any tree stops growing.
const MIN_PLATEAU_PIECES: usize = 2;

/// The factor by which a plateau is walked down to its flattest place: a quarter of its width.
const DENSITY_STEP: f32 = 1.19;

#[derive(Default)]
pub struct Valleys {
    /// Each atom's piece: a leaf of the tree.
    pieces: Vec<u32>,
    piece_count: usize,
    joins: Vec<Join>,
    /// In the order in which joins are undone.
    splits: Vec<Split>,
}

struct Split {
    /// Its place among the joins.
    join: usize,
    /// That of the densest border so far.
    density: f32,
    /// What the splits before it have added to the entropy of a row's group.
    entropy: f64,
}

impl Valleys {
    pub fn of(atoms: &Atoms) -> Self {
        let is_arbitrary = |rung: &&Rung| rung.crossing >= ARBITRARY_CROSSING;
        let Rung { labels, count, .. } = atoms.rungs.iter().rfind(is_arbitrary).unwrap_or(&atoms.rungs[0]);
        let joins = agglomerate(quotient(&atoms.lists, labels, *count), Linkage::Product);
        let sizes = atoms.group_sizes(labels, *count);
        let densities = match atoms.geometry {
            Geometry::Positions => densities(atoms.point_sums(labels, *count), sizes.clone(), &joins),
            // Rows of both signs have no centres.
            Geometry::Directions => joins.iter().map(|join| join.link).collect(),
        };
        Self { splits: splits(sizes, &joins, &densities), pieces: labels.clone(), piece_count: *count, joins }
    }

    /// Each atom's group, of `count`. There are fewer if there are fewer pieces, and more if the graph has more
    /// connected components.
    pub fn partition(&self, count: usize) -> Vec<u32> {
        let mut stays = vec![true; self.joins.len()];
        let undone = self.splits.iter().take(count.saturating_sub(self.roots()));
        undone.for_each(|split| stays[split.join] = false);
        let joins = self.joins.iter().zip(stays).filter_map(|(&join, stays)| stays.then_some(join));
        let mut labels = composed(&self.pieces, &groups(self.piece_count, &Vec::from_iter(joins)));
        renumber(&mut labels);
        labels
    }

    /// The count of groups where the finest plateau is flattest. They hold together: any further split would run through far
    /// more rows than these do. The connected components are the coarsest plateau, unless they are too few pieces each.
    pub fn plateau(&self) -> Option<usize> {
        let made = |density: f32| self.splits.partition_point(|split| split.density < density);
        let rise = |low: f32, high: f32| self.splits[made(high)].entropy - self.splits[made(low)].entropy;
        let ends_plateau = |&density: &f32| {
            rise(density / 2.0, density) <= MAX_PLATEAU_GROWTH.ln()
                && MIN_PLATEAU_PIECES * (self.roots() + made(density)) <= self.piece_count
        };
        let end = self.splits.iter().rev().map(|split| split.density).find(ends_plateau)?;
        let slope = |density: f32| rise(density / DENSITY_STEP, density * DENSITY_STEP);
        let mut density = end * FRAC_1_SQRT_2;
        while slope(density / DENSITY_STEP) < slope(density) {
            density /= DENSITY_STEP;
        }
        Some(self.roots() + made(density))
    }

    /// The count of connected components.
    fn roots(&self) -> usize {
        self.piece_count - self.joins.len()
    }
}

/// How densely rows fill the border that each of `joins` crosses: its link, times the distance between the two groups
/// over their spread. By its link alone, the waist of one long cloud would pass for a valley.
/// `sums` are those of each piece's points, and `sizes` their counts.
fn densities(mut sums: Matrix, mut sizes: Vec<f32>, joins: &[Join]) -> Vec<f32> {
    let density = |join: &Join| {
        let [a, b] = [join.kept, join.absorbed].map(|root| root as usize);
        let distance = sum_pairs(sums.row(a), sums.row(b), |x, y| (x / sizes[a] - y / sizes[b]).powi(2));
        let spread = |group: usize| 1.0 - energy(sums.row(group)) / sizes[group].powi(2);
        let density = join.link * (distance / (spread(a) + spread(b)).max(f32::EPSILON)).sqrt();
        let absorbed = sums.row(b).to_vec();
        add_scaled(sums.row_mut(a), 1.0, &absorbed);
        sizes[a] += sizes[b];
        density
    };
    joins.iter().map(density).collect()
}

/// The `joins` of pieces of these `sizes`, from the top down. Each is the least dense of those that made a present group.
fn splits(mut sizes: Vec<f32>, joins: &[Join], densities: &[f32]) -> Vec<Split> {
    let rows: f64 = sizes.iter().copied().map(f64::from).sum();
    let term = |size: f32| f64::from(size) / rows * f64::from(size.max(1.0)).ln();
    // The last join of each root; and for each join, those that made its two sides, and the entropy that it takes.
    let mut lasts = vec![None; sizes.len()];
    let mut sides = Vec::with_capacity(joins.len());
    let mut entropies = Vec::with_capacity(joins.len());
    for (place, join) in joins.iter().enumerate() {
        let [a, b] = [join.kept, join.absorbed].map(|root| root as usize);
        sides.push([lasts[a].replace(place), lasts[b].take()]);
        entropies.push(term(sizes[a] + sizes[b]) - term(sizes[a]) - term(sizes[b]));
        sizes[a] += sizes[b];
    }
    // Positive floats are ordered like their bits.
    let entry = |join: usize| Reverse((densities[join].to_bits(), join));
    let mut heap: BinaryHeap<_> = lasts.into_iter().flatten().map(entry).collect();
    let mut splits = Vec::with_capacity(joins.len());
    let mut density = 0.0;
    let mut entropy = 0.0;
    while let Some(Reverse((_, join))) = heap.pop() {
        density = densities[join].max(density);
        splits.push(Split { join, density, entropy });
        entropy += entropies[join];
        heap.extend(sides[join].into_iter().flatten().map(entry));
    }
    splits
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four groups of eight pieces. The borders between groups have these `densities`, and the others one near 1.
    fn valleys(between: [f32; 3]) -> Valleys {
        let pair = |step: usize| (0..32).step_by(2 * step).map(move |kept| (kept, kept + step as u32));
        let joins =
            Vec::from_iter([1, 2, 4, 8, 16].into_iter().flat_map(pair).map(|(kept, absorbed)| Join {
                kept,
                absorbed,
                link: 0.0,
            }));
        let densities = Vec::from_iter((0..28).map(|join| 1.3 - 0.01 * join as f32).chain(between));
        let splits = splits(vec![10.0; 32], &joins, &densities);
        Valleys { pieces: (0..32).collect(), piece_count: 32, joins, splits }
    }

    #[test]
    fn the_thinnest_border_of_a_present_group_is_split_first() {
        let valleys = valleys([0.2, 0.01, 0.1]);
        let firsts = |count| Vec::from_iter(valleys.partition(count).into_iter().step_by(8));
        assert_eq!([1, 2, 3, 4].map(firsts), [[0, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 2], [0, 1, 2, 3]]);
        assert!((valleys.splits[3].entropy - 4f64.ln()).abs() < 1e-6);
        assert!(valleys.partition(99).into_iter().eq(0..32));
    }

    #[test]
    fn a_plateau_ends_where_borders_grow_dense() {
        let plateaus =
            [[0.2, 0.01, 0.1], [0.9, 0.8, 0.1], [0.9, 0.8, 0.7]].map(|between| valleys(between).plateau());
        assert_eq!(plateaus, [Some(4), Some(2), Some(1)]);
    }
}
