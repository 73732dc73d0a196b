//! Small subspaces among rows that a model does not explain, and that may be mostly junk.
//!
//! Each is grown from a seed: a row and its nearest neighbours give a rough subspace, which gathers the
//! rows that lie along it and is refitted to them. Nearness is between residuals, since rows that are
//! merely noisy are near one another but their residuals are not. Time is quadratic in the rows, of
//! which there are a few thousand at most.

use super::{Component, MOST_DIMENSIONS};
use crate::math::vector::{argmax, dot, energy, normalize};
use crate::math::{Matrix, dense};
use crate::runtime::Tasks;
use crate::{Result, Runtime};

/// The fewest rows that make a subspace.
pub const FEWEST_ROWS: usize = 20;

/// Neighbours in a seed, tried in turn. Small seeds are purer, and large ones span more dimensions.
const SEEDS: [usize; 5] = [12, 24, 48, 96, 192];

/// Seeds are tried from the row whose neighbour of this rank is nearest.
const DENSITY_RANK: usize = 8;

/// A row with that neighbour at this cosine is always worth a seed.
const DENSE: f32 = 0.25;

/// Seeds that may fail before the rest are taken for junk. Later ones are ever less dense.
const FAILURES: usize = 16;

/// Rounds of fitting and gathering.
const ROUNDS: usize = 3;

/// A row joins a subspace that leaves this share of its residual at most.
const BETTER: f32 = 0.5;

/// Rows whose densities one task finds.
const TASK_ROWS: usize = 64;

/// The subspaces among the unit `rows`, whose `residuals` under the model so far are given. Their
/// members lie within `limit` of them.
pub fn grow(rows: &Matrix, mut residuals: Matrix, limit: f32, runtime: &Runtime) -> Result<Vec<Component>> {
    let before: Vec<f32> = residuals.iter_rows().map(|row| energy(row).sqrt()).collect();
    residuals.iter_rows_mut().for_each(|row| _ = normalize(row));
    let mut pool = Pool { rows, before, limit, free: vec![true; rows.rows()], runtime };
    let mut tried = vec![false; rows.rows()];
    let mut failures = 0;
    let mut found = Vec::new();
    // Among scattered rows, about this cosine is reached by chance.
    let chance = (2.0 * (rows.rows() as f32 / DENSITY_RANK as f32).ln() / rows.cols() as f32).sqrt();
    let densities = densities(&residuals, runtime)?;
    for centre in falling(densities.clone()).into_iter().filter(|&row| densities[row] >= chance.min(DENSE)) {
        if tried[centre] || !pool.free[centre] {
            continue;
        }
        let cosines = residuals.iter_rows().map(|row| dot(row, residuals.row(centre)).abs()).collect();
        let neighbors: Vec<usize> = falling(cosines).into_iter().filter(|&row| pool.free[row]).collect();
        if let Some(subspace) = pool.take_around(&neighbors)? {
            found.push(subspace);
            continue;
        }
        neighbors.iter().take(SEEDS[0]).for_each(|&row| tried[row] = true);
        failures += 1;
        if failures == FAILURES {
            break;
        }
    }
    Ok(found)
}

/// Each row's absolute cosine with its neighbour of rank `DENSITY_RANK`.
fn densities(directions: &Matrix, runtime: &Runtime) -> Result<Vec<f32>> {
    let count = directions.rows();
    let width = directions.cols();
    let densities = runtime.collect(
        Tasks { count: count.div_ceil(TASK_ROWS), worker_bytes: 4 * TASK_ROWS * (count + width) },
        |task| {
            let some = directions.select_rows(task * TASK_ROWS..count.min((task + 1) * TASK_ROWS));
            let density = |cosines: &mut [f32]| {
                let nearer = |a: &f32, b: &f32| b.abs().total_cmp(&a.abs());
                cosines.select_nth_unstable_by(DENSITY_RANK.min(count) - 1, nearer).1.abs()
            };
            Ok(dense::row_products(&some, directions).iter_rows_mut().map(density).collect::<Vec<_>>())
        },
    )?;
    Ok(densities.concat())
}

/// The places of `values`, from the largest.
fn falling(values: Vec<f32>) -> Vec<usize> {
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    order
}

struct Pool<'a> {
    rows: &'a Matrix,
    /// The length of each row's residual under the model so far.
    before: Vec<f32>,
    limit: f32,
    /// Whether each row is in no subspace yet.
    free: Vec<bool>,
    runtime: &'a Runtime,
}

impl Pool<'_> {
    /// The subspace that the first of `neighbors` grow into, if any. Its rows leave the pool.
    fn take_around(&mut self, neighbors: &[usize]) -> Result<Option<Component>> {
        'seeds: for size in SEEDS.into_iter().filter(|&size| size < 2 * neighbors.len()) {
            let mut members = neighbors[..size.min(neighbors.len())].to_vec();
            for round in 1..=ROUNDS {
                self.runtime.check()?;
                let subspace = self.fit(&members)?;
                let inside = dense::row_products(self.rows, &subspace.basis);
                let within = |limit: f32, better: f32| -> Vec<usize> {
                    let near = |&row: &usize| {
                        1.0 - energy(inside.row(row)) <= limit.min(better * self.before[row]).powi(2)
                    };
                    (0..self.free.len()).filter(|&row| self.free[row]).filter(near).collect()
                };
                members = within(self.limit, BETTER);
                if members.len() < SEEDS[0] {
                    continue 'seeds;
                }
                // A slab cut out of scattered rows is thin too, but they are as dense just outside it.
                let apart = || 3 * within(2.0 * self.limit, 1.8 * BETTER).len() <= 4 * members.len();
                let subspace = Component { size: members.len() as f32, ..subspace };
                if round == ROUNDS && members.len() >= FEWEST_ROWS && subspace.is_subspace() && apart() {
                    members.iter().for_each(|&row| self.free[row] = false);
                    return Ok(Some(subspace));
                }
            }
        }
        Ok(None)
    }

    /// Ends the subspace at its widest gap. The noise of a few short rows would add dimensions past that.
    fn fit(&self, members: &[usize]) -> Result<Component> {
        let fit =
            |most| Component::fit_without_strays(self.rows, members, |_| 1.0, members.len() as f32, most);
        let whole = fit(MOST_DIMENSIONS)?;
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
        let mut rows = rows.map(|cell| cell + 0.005 * random.normal() as f32);
        rows.iter_rows_mut().for_each(|row| _ = normalize(row));
        let inside = dense::product(&dense::row_products(&rows, &known), &known);
        let residuals = Matrix::from_fn(rows.rows(), features, |i, j| rows[(i, j)] - inside[(i, j)]);
        let grown = grow(&rows, residuals, 0.1, &Runtime::default()).unwrap();
        let mut found: Vec<_> = grown.iter().map(|each| (each.size as usize, each.dimension())).collect();
        found.sort_unstable();
        found
    }

    #[test]
    fn finds_each_subspace_among_junk_and_nothing_in_junk_alone() {
        for seed in 0..4 {
            assert_eq!(found(50, 3, &[25, 30, 60], seed), [(25, 3), (30, 3), (60, 3)]);
            assert_eq!(found(100, 10, &[80], seed), [(80, 10)]);
            assert_eq!([found(4, 1, &[], seed), found(8, 1, &[], seed), found(40, 1, &[], seed)], [[]; 3]);
        }
    }
}
