//! Tables whose truth is known.

use crate::math::{Matrix, Random, dense};

pub fn low_rank(rows: usize, features: usize, rank: usize, random: &mut Random) -> Matrix {
    dense::product(&random.gaussian(rows, rank), &random.gaussian(rank, features))
}

/// A cluster of each size, each in a subspace of its own, in random order.
pub fn clusters(sizes: &[usize], features: usize, dimension: usize, random: &mut Random) -> Matrix {
    let mut rows = Matrix::zeros(0, features);
    sizes.iter().for_each(|&size| rows.append(&low_rank(size, features, dimension, random)));
    let mut order: Vec<usize> = (0..rows.rows()).collect();
    random.shuffle(&mut order);
    rows.select_rows(order)
}

/// Adds to `share` of the cells a spike of up to ten times the mean size.
pub fn corrupt(truth: &Matrix, share: f64, random: &mut Random) -> Matrix {
    let reach = 10.0 * truth.values().iter().map(|cell| f64::from(cell.abs())).sum::<f64>()
        / truth.values().len() as f64;
    truth.map(|cell| {
        cell + if random.uniform() < share { (reach * (2.0 * random.uniform() - 1.0)) as f32 } else { 0.0 }
    })
}

pub fn noisy(truth: &Matrix, sigma: f64, random: &mut Random) -> Matrix {
    truth.map(|cell| cell + (sigma * random.normal()) as f32)
}

/// The length of the difference over that of the truth.
pub fn error(found: &Matrix, truth: &Matrix) -> f64 {
    let square = |value: f32| f64::from(value).powi(2);
    let difference: f64 = found.values().iter().zip(truth.values()).map(|(a, b)| square(a - b)).sum();
    (difference / truth.values().iter().map(|&cell| square(cell)).sum::<f64>()).sqrt()
}
