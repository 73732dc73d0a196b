//! Weighted k-means on a few thousand points, with greedy k-means++ starts.

use super::vector::{argmax, energy};
use super::{Matrix, Packed, Random};

/// The most iterations of Lloyd's algorithm.
const MAX_ITERATIONS: usize = 30;

/// The group of each of `points`, which lie on the unit sphere.
pub fn kmeans(points: &Matrix, weights: &[f32], groups: usize, random: &mut Random) -> Vec<u32> {
    let mut centres = points.select_rows(seeds(points, weights, groups, random));
    let mut labels = Vec::new();
    for _ in 0..MAX_ITERATIONS {
        let half_energies: Vec<f32> = centres.iter_rows().map(|centre| energy(centre) / 2.0).collect();
        let products = Packed::transposed(&centres).product(points);
        let nearest =
            |row: &[f32]| argmax(row.iter().zip(&half_energies).map(|(product, half)| product - half)) as u32;
        let next: Vec<u32> = products.iter_rows().map(nearest).collect();
        if next == labels {
            break;
        }
        labels = next;
        let mut totals = vec![0.0; groups];
        for ((point, &weight), &label) in points.iter_rows().zip(weights).zip(&labels) {
            totals[label as usize] += weight;
            let share = weight / totals[label as usize];
            for (centre, value) in centres.row_mut(label as usize).iter_mut().zip(point) {
                *centre += share * (value - *centre);
            }
        }
    }
    labels
}

/// Each seed is the best of a few drawn in proportion to their weighted squared distance.
fn seeds(points: &Matrix, weights: &[f32], groups: usize, random: &mut Random) -> Vec<usize> {
    let total = |costs: &[f32]| costs.iter().map(|&cost| f64::from(cost)).sum::<f64>();
    // No two points of the unit sphere are further apart than this.
    let mut costs: Vec<f32> = weights.iter().map(|weight| 4.0 * weight).collect();
    let energies: Vec<f32> = points.iter_rows().map(energy).collect();
    let mut seeds = Vec::new();
    while seeds.len() < groups {
        let sum = total(&costs);
        let draw = |_| {
            let mut remaining = random.uniform() * sum;
            let passed = |&cost: &f32| {
                remaining -= f64::from(cost);
                remaining < 0.0
            };
            costs.iter().position(passed).unwrap_or(0)
        };
        let drawn: Vec<usize> = (0..2 + groups.ilog2()).map(draw).collect();
        let mut after = Packed::transposed(&points.select_rows(drawn.iter().copied())).product(points);
        let mut totals = vec![0.0; drawn.len()];
        for (i, products) in after.iter_rows_mut().enumerate() {
            for ((product, &seed), total) in products.iter_mut().zip(&drawn).zip(&mut totals) {
                let distance = (energies[i] + energies[seed] - 2.0 * *product).max(0.0);
                *product = costs[i].min(weights[i] * distance);
                *total += f64::from(*product);
            }
        }
        let best = argmax(totals.iter().map(|total| -total));
        seeds.push(drawn[best]);
        costs = after.column(best).collect();
    }
    seeds
}
