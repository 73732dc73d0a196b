//! Small subspaces among rows that a model does not explain, and that may be mostly outliers.
//!
//! Each is grown from a seed: a row and its nearest neighbours give a rough subspace, which gathers the
//! rows that lie along it and is refitted to them. Nearness is between residuals, since rows that are
//! merely noisy are near one another but their residuals are not. Time is quadratic in the rows, of
//! which there are a few thousand at most.

use super::{Component, MAX_DIMENSION};
use crate::math::vector::{argmax, dot, energy};
use crate::math::{Matrix, dense};
use crate::runtime::Tasks;
use crate::{Result, Runtime};

/// The fewest rows that make a subspace.
pub const MIN_SUBSPACE_ROWS: usize = 20;

/// Neighbours in a seed, tried in turn. Small seeds are purer, and large ones span more dimensions.
const SEED_SIZES: [usize; 5] = [12, 24, 48, 96, 192];

/// A row's density is its cosine with its neighbour of this rank. Seeds are tried densest first.
const DENSITY_NEIGHBOR: usize = 8;

/// A row of this density may be a seed, even where chance would give as much.
const SUFFICIENT_DENSITY: f32 = 0.25;

/// Seeds that may fail before the search ends. Later ones are ever less dense.
const MAX_FAILED_SEEDS: usize = 16;

/// Times that a seed is fitted and gathers its rows anew.
const REFITS: usize = 3;

/// A row joins a subspace only if its residual there is at most this share of that under the model so far.
const MAX_RESIDUAL_RATIO: f32 = 0.5;

/// Rows whose densities one task finds.
const TASK_ROWS: usize = 64;

/// What a worker holds while it compares that many `rows` of `width` cells.
pub fn growth_bytes(rows: usize, width: usize) -> usize {
    4 * TASK_ROWS * (rows + width)
}

/// The subspaces among the unit `rows`, whose `residuals` under the model so far are given. Their
/// members lie within `limit` of them.
pub fn grow(rows: &Matrix, residuals: Matrix, limit: f32, runtime: &Runtime) -> Result<Vec<Component>> {
    let old_residuals: Vec<f32> = residuals.iter_rows().map(|row| energy(row).sqrt()).collect();
    let residuals = residuals.unit_rows();
    let mut pool = UnexplainedRows { rows, old_residuals, limit, free: vec![true; rows.rows()], runtime };
    let mut tried = vec![false; rows.rows()];
    let mut failures = 0;
    let mut found = Vec::new();
    // Among scattered rows, about this cosine is reached by chance.
    let chance = (2.0 * (rows.rows() as f32 / DENSITY_NEIGHBOR as f32).ln() / rows.cols() as f32).sqrt();
    let densities = densities(&residuals, runtime)?;
    let min_density = chance.min(SUFFICIENT_DENSITY);
    for centre in descending_order(&densities).into_iter().filter(|&row| densities[row] >= min_density) {
        if tried[centre] || !pool.free[centre] {
            continue;
        }
        let cosines: Vec<f32> =
            residuals.iter_rows().map(|row| dot(row, residuals.row(centre)).abs()).collect();
        let neighbors: Vec<usize> =
            descending_order(&cosines).into_iter().filter(|&row| pool.free[row]).collect();
        if let Some(subspace) = pool.grow_seed(&neighbors)? {
            found.push(subspace);
            continue;
        }
        neighbors.iter().take(SEED_SIZES[0]).for_each(|&row| tried[row] = true);
        failures += 1;
        if failures == MAX_FAILED_SEEDS {
            break;
        }
    }
    Ok(found)
}

/// Each row's absolute cosine with its neighbour number `DENSITY_NEIGHBOR`.
fn densities(directions: &Matrix, runtime: &Runtime) -> Result<Vec<f32>> {
    let count = directions.rows();
    let width = directions.cols();
    let densities = runtime.collect(
        Tasks { count: count.div_ceil(TASK_ROWS), worker_bytes: growth_bytes(count, width) },
        |task| {
            let some = directions.select_rows(task * TASK_ROWS..count.min((task + 1) * TASK_ROWS));
            let density = |cosines: &mut [f32]| {
                let nearer = |a: &f32, b: &f32| b.abs().total_cmp(&a.abs());
                cosines.select_nth_unstable_by(DENSITY_NEIGHBOR.min(count) - 1, nearer).1.abs()
            };
            Ok(dense::row_products(&some, directions).iter_rows_mut().map(density).collect::<Vec<_>>())
        },
    )?;
    Ok(densities.concat())
}

/// The places of `values`, from the largest.
fn descending_order(values: &[f32]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    order
}

struct UnexplainedRows<'a> {
    rows: &'a Matrix,
    /// The length of each row's residual under the model so far.
    old_residuals: Vec<f32>,
    limit: f32,
    /// Whether each row is in no subspace yet.
    free: Vec<bool>,
    runtime: &'a Runtime,
}

impl UnexplainedRows<'_> {
    /// The subspace that the first of `neighbors` grow into, if any. Its rows leave the pool.
    fn grow_seed(&mut self, neighbors: &[usize]) -> Result<Option<Component>> {
        'seeds: for size in SEED_SIZES.into_iter().filter(|&size| size < 2 * neighbors.len()) {
            let mut members = neighbors[..size.min(neighbors.len())].to_vec();
            for round in 1..=REFITS {
                self.runtime.check()?;
                let subspace = self.fit(&members)?;
                let inside = dense::row_products(self.rows, &subspace.basis);
                let within = |limit: f32, ratio: f32| -> Vec<usize> {
                    let near = |&row: &usize| {
                        1.0 - energy(inside.row(row)) <= limit.min(ratio * self.old_residuals[row]).powi(2)
                    };
                    (0..self.free.len()).filter(|&row| self.free[row]).filter(near).collect()
                };
                members = within(self.limit, MAX_RESIDUAL_RATIO);
                if members.len() < SEED_SIZES[0] {
                    continue 'seeds;
                }
                // Scattered rows also fill a thin slab, but then twice the limit admits many more.
                let is_isolated =
                    || 3 * within(2.0 * self.limit, 1.8 * MAX_RESIDUAL_RATIO).len() <= 4 * members.len();
                let subspace = Component { size: members.len() as f32, ..subspace };
                if round == REFITS
                    && members.len() >= MIN_SUBSPACE_ROWS
                    && subspace.is_subspace()
                    && is_isolated()
                {
                    members.iter().for_each(|&row| self.free[row] = false);
                    return Ok(Some(subspace));
                }
            }
        }
        Ok(None)
    }

    /// Ends the subspace at its widest gap. The noise of a few short rows would add dimensions past that.
    fn fit(&self, members: &[usize]) -> Result<Component> {
        let fit = |max_dimension| {
            Component::fit_without_strays(self.rows, members, |_| 1.0, members.len() as f32, max_dimension)
        };
        let whole = fit(MAX_DIMENSION)?;
        let gaps = whole.variances.windows(2).map(|pair| pair[0] / pair[1]).chain([whole.gap]);
        let dimension = argmax(gaps) + 1;
        if dimension < whole.dimension() { fit(dimension) } else { Ok(whole) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Random;

    /// The sizes and dimensions found among subspaces of those `sizes`, scattered rows, and short, noisy
    /// rows of a subspace that the model has.
    fn found(features: usize, dimension: usize, sizes: &[usize], seed: u64) -> Vec<(usize, usize)> {
        let mut random = Random::new(seed, "test");
        let known: Matrix = dense::orthonormal_rows(&random.gaussian(2, features)).cast();
        let mut rows: Matrix = dense::product(&random.gaussian(200, 2), &known).map(|cell: f32| 0.1 * cell);
        for &size in sizes {
            rows.append(&dense::product(
                &random.gaussian(size, dimension),
                &random.gaussian(dimension, features),
            ));
        }
        rows.append(&random.gaussian(500, features));
        let rows = rows.map(|cell| cell + 0.005 * random.normal() as f32).unit_rows();
        let inside = dense::product(&dense::row_products(&rows, &known), &known);
        let residuals = Matrix::from_fn(rows.rows(), features, |i, j| rows[(i, j)] - inside[(i, j)]);
        let grown = grow(&rows, residuals, 0.1, &Runtime::default()).unwrap();
        let mut found: Vec<_> = grown.iter().map(|each| (each.size as usize, each.dimension())).collect();
        found.sort_unstable();
        found
    }

    #[test]
    fn finds_each_subspace_among_outliers_and_none_in_outliers_alone() {
        for seed in 0..4 {
            assert_eq!(found(50, 3, &[25, 30, 60], seed), [(25, 3), (30, 3), (60, 3)]);
            assert_eq!(found(100, 10, &[80], seed), [(80, 10)]);
            assert_eq!([found(4, 1, &[], seed), found(8, 1, &[], seed), found(40, 1, &[], seed)], [[]; 3]);
        }
    }
}
