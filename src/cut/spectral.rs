//! The spectral embedding of a small graph (Ng, Jordan and Weiss, 2001).
//!
//! The leading eigenvectors come from subspace iteration with a Chebyshev filter (Zhou and Saad,
//! 2007). A block method is sure to find every copy of a repeated eigenvalue, which a
//! disconnected graph has, and its cost grows with the edges, not with the cube of the nodes.

use crate::graph::{Edge, volume};
use crate::math::vector::vectorized;
use crate::math::{Matrix, Random, dense};
use crate::{Result, Runtime};

/// The highest degree of one Chebyshev filter.
const MAX_FILTER_DEGREE: usize = 40;

/// The most that a filter may favour one direction over another and keep both within `f32`.
const MAX_FILTER_GAIN: f64 = 3e3;

/// The most subspace iterations, each of one filter.
const MAX_ITERATIONS: usize = 12;

/// The residual of an eigenvector that is good enough to cluster.
const TOLERANCE: f64 = 1e-3;

/// The most nodes whose matrix is decomposed whole, and the bytes that this takes for each of its cells.
const MAX_DENSE_NODES: usize = 832;
const DENSE_CELL_BYTES: usize = 48;

/// Bytes for each cell of the block, with its copies in single and double precision.
const BLOCK_CELL_BYTES: usize = 48;

/// The nodes up to which a block of that `width` is so much of the whole matrix that iterating gains nothing.
fn dense_nodes(width: usize) -> usize {
    MAX_DENSE_NODES.min(3 * width)
}

/// The most that [`embed`] holds for up to that many `nodes`, beside a copy of their edges.
pub fn bytes(nodes: usize, count: usize) -> usize {
    let width = block_width(count);
    let dense = nodes.min(dense_nodes(width));
    (DENSE_CELL_BYTES * dense * dense).max(BLOCK_CELL_BYTES * nodes * width.min(nodes))
}

/// The columns in the block that finds `count` eigenvectors.
pub fn block_width(count: usize) -> usize {
    (count + count / 3 + 6).next_multiple_of(16)
}

/// A unit row for each node, from the `count` leading eigenvectors.
pub fn embed(lists: &[Vec<Edge>], count: usize, random: &mut Random, runtime: &Runtime) -> Result<Matrix> {
    let (_, points) = leading(lists, count, random, runtime)?;
    Ok(points.unit_rows())
}

/// The `count` largest eigenvalues of `D^-½ W D^-½`, which lie in [−1, 1], and their vectors as columns.
fn leading(
    lists: &[Vec<Edge>],
    count: usize,
    random: &mut Random,
    runtime: &Runtime,
) -> Result<(Vec<f64>, Matrix)> {
    let roots: Vec<f32> = lists.iter().map(|edges| volume(edges).sqrt()).collect();
    let scaled =
        |root: f32, edge: &Edge| Edge { weight: edge.weight / root / roots[edge.target as usize], ..*edge };
    let affinity: &[Vec<Edge>] = &lists
        .iter()
        .zip(&roots)
        .map(|(edges, &root)| edges.iter().map(|edge| scaled(root, edge)).collect())
        .collect::<Vec<_>>();
    let nodes = affinity.len();
    let width = block_width(count);
    if nodes <= dense_nodes(width) {
        let mut dense = Matrix::zeros(nodes, nodes);
        for (node, edges) in affinity.iter().enumerate() {
            edges.iter().for_each(|edge| dense[(node, edge.target as usize)] = f64::from(edge.weight));
        }
        let dense::Eigen { values, vectors } = dense::eigen(&dense)?;
        return Ok((values[..count].to_vec(), vectors.select_rows(0..count).transposed().cast()));
    }

    let mut block = random.gaussian::<f32>(nodes, width);
    let mut damped_below = 0.3;
    let mut values = Vec::new();
    for _ in 0..MAX_ITERATIONS {
        runtime.check()?;
        let filtered = filter(affinity, block, damped_below).cast::<f64>();
        let basis = dense::orthonormal_rows(&filtered.transposed()).transposed().cast::<f32>();
        let mut image = Matrix::zeros(nodes, width);
        chebyshev_step(affinity, &basis, &mut image, 1.0, 0.0);
        let ritz = dense::eigen(&dense::column_products(&basis, &image).cast())?;
        let rotation = ritz.vectors.cast::<f32>();
        block = dense::row_products(&basis, &rotation);
        let image = dense::row_products(&image, &rotation);
        let residual = |j: usize| {
            let error = |(image, vector)| (f64::from(image) - ritz.values[j] * f64::from(vector)).powi(2);
            image.column(j).zip(block.column(j)).map(error).sum::<f64>().sqrt()
        };
        values = ritz.values[..count].to_vec();
        // Eigenvalues crowd towards 1 where the cut is low, and the tolerance must follow them.
        let spread = (1.0 - ritz.values[width - 1]).clamp(1e-3, 0.1);
        if (0..count).all(|j| residual(j) < TOLERANCE * spread / 0.1) {
            break;
        }
        damped_below = ritz.values[width - 1].clamp(-0.9, 0.9999);
    }
    Ok((values, block.left_cols(count)))
}

/// Applies the Chebyshev polynomial that stays within ±1 on [−1, `bound`] and grows fastest above it.
fn filter(affinity: &[Vec<Edge>], block: Matrix, bound: f64) -> Matrix {
    let centre = (bound - 1.0) / 2.0;
    let radius = (bound + 1.0) / 2.0;
    let degree =
        ((MAX_FILTER_GAIN.acosh() / ((1.0 - centre) / radius).acosh()) as usize).clamp(1, MAX_FILTER_DEGREE);
    let mut previous = Matrix::zeros(block.rows(), block.cols());
    let mut current = block;
    for order in 0..degree {
        let factor = if order == 0 { 1.0 } else { 2.0 } / radius;
        chebyshev_step(affinity, &current, &mut previous, factor as f32, (factor * centre) as f32);
        std::mem::swap(&mut previous, &mut current);
    }
    current
}

/// `out ← factor · affinity · block − shift · block − out`.
fn chebyshev_step(affinity: &[Vec<Edge>], block: &Matrix, out: &mut Matrix, factor: f32, shift: f32) {
    vectorized(
        #[inline(always)]
        || {
            for (node, (edges, out)) in affinity.iter().zip(out.iter_rows_mut()).enumerate() {
                for (strip, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                    let line = |node: usize| &block.row(node).as_chunks::<16>().0[strip];
                    let mut sum = [0.0; 16];
                    for edge in edges {
                        let line = line(edge.target as usize);
                        (0..16).for_each(|lane| sum[lane] += edge.weight * line[lane]);
                    }
                    let own = line(node);
                    (0..16).for_each(|lane| out[lane] = factor * sum[lane] - shift * own[lane] - out[lane]);
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_what_the_dense_solver_finds() {
        // Three rings with chords: the eigenvalue 1 comes three times.
        let edge = |target: usize| Edge { target: target as u32, weight: 0.25 };
        let ring =
            |node: usize| [1, 69, 9, 61].map(|step| edge(node / 70 * 70 + (node + step) % 70)).to_vec();
        let affinity: Vec<Vec<Edge>> = (0..210).map(ring).collect();
        let (values, found) =
            leading(&affinity, 3, &mut Random::new(0, "test"), &Runtime::default()).unwrap();
        assert!(values.iter().all(|value| (value - 1.0).abs() < 1e-5));
        let projector = dense::row_products(&found, &found);
        for (i, j) in (0..210).flat_map(|i| (0..210).map(move |j| (i, j))) {
            let exact = if i / 70 == j / 70 { 1.0 / 70.0 } else { 0.0 };
            assert!((projector[(i, j)] - exact).abs() < 1e-3);
        }
    }
}
