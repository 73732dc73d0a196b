use super::*;
use crate::decompose::pursuit::testing::{corrupt, error, noisy};
use crate::math::{Random, dense};

/// A random basis, and rows in its span whose cells are about 1.
fn problem(rank: usize, cells: usize, random: &mut Random) -> (Matrix, Matrix) {
    let basis: Matrix = dense::orthonormal_rows(&random.gaussian(rank, cells)).cast();
    let coefficients =
        random.gaussian::<f32>(40, rank).map(|value| value * (cells as f32 / rank as f32).sqrt());
    let truth = dense::product(&coefficients, &basis);
    (basis, truth)
}

fn fitted(fit: &RowFit, rows: &Matrix) -> Matrix {
    let mut state = fit.state();
    let mut out = Matrix::zeros(0, rows.cols());
    for row in rows.iter_rows() {
        fit.fit(&mut state, row);
        out.push_row(state.fitted());
    }
    out
}

#[test]
fn recovers_exact_rows_at_any_shape_and_on_any_cpu() {
    let mut random = Random::new(0, "test");
    for (rank, cells, share) in
        [(1, 33, 0.1), (3, 64, 0.05), (10, 300, 0.2), (17, 401, 0.1), (70, 1000, 0.05)]
    {
        let (basis, truth) = problem(rank, cells, &mut random);
        let rows = corrupt(&truth, share, &mut random)
            .map(|cell| if random.uniform() < 0.1 { f32::NAN } else { cell });
        for arch in [Arch::new(), Arch::Scalar] {
            let found = error(&fitted(&RowFit { arch, ..RowFit::new(&basis) }, &rows), &truth);
            assert!(found < 1e-5, "rank {rank} of {cells}: {found}");
        }
    }
}

#[test]
fn within_the_tolerance_it_is_least_squares_on_the_observed_cells() {
    let mut random = Random::new(1, "test");
    let (basis, truth) = problem(6, 50, &mut random);
    let rows =
        noisy(&truth, 0.1, &mut random).map(|cell| if random.uniform() < 0.5 { f32::NAN } else { cell });
    let found = fitted(&RowFit::new(&basis).tolerating([100.0; 50]), &rows);
    for (row, found) in rows.iter_rows().zip(found.iter_rows()) {
        let observed: Vec<usize> = (0..50).filter(|&j| !row[j].is_nan()).collect();
        let span = dense::orthonormal_rows(&basis.select_cols(&observed).cast());
        let cells = Matrix::from_fn(1, observed.len(), |_, j| f64::from(row[observed[j]]));
        let plain = dense::product(&dense::row_products(&cells, &span), &span);
        assert!(
            observed.iter().zip(plain.values()).all(|(&j, plain)| (f64::from(found[j]) - plain).abs() < 1e-3)
        );
    }
}

#[test]
fn the_size_of_a_spike_does_not_matter() {
    let (basis, truth) = problem(4, 100, &mut Random::new(2, "test"));
    for spike in [50.0, -9999.0, 1e12, f32::MAX, f32::NEG_INFINITY] {
        let rows = Matrix::from_fn(40, 100, |i, j| if (i + j) % 10 == 0 { spike } else { truth[(i, j)] });
        assert!(error(&fitted(&RowFit::new(&basis), &rows), &truth) < 1e-5, "{spike}");
    }
}

#[test]
fn a_direction_on_few_cells_is_not_taken_for_corruption() {
    // Each direction has 25 cells to itself, and each row is zero in all but one.
    let basis = Matrix::from_fn(8, 200, |k, j| if j / 25 == k { 0.2 } else { 0.0 });
    let truth = basis.map(|value| 20.0 * value);
    let rows = Matrix::from_fn(8, 200, |i, j| truth[(i, j)] + if j % 25 == i { 9.0 } else { 0.0 });
    assert!(error(&fitted(&RowFit::new(&basis), &rows), &truth) < 1e-4);
}

#[test]
fn too_few_cells_give_no_level() {
    let fit = RowFit::new(&problem(3, 5, &mut Random::new(3, "test")).0);
    let quality = fit.fit(&mut fit.state(), &[1.0, f32::NAN, 2.0, f32::NAN, f32::NAN]);
    assert!(quality.level.is_nan() && quality.observed == 2);
    assert!(fit.fit(&mut fit.state(), &[0.0; 5]).level < 1e-12);
}

#[test]
fn the_searched_median_is_near_the_sorted_one() {
    let mut random = Random::new(4, "test");
    for _ in 0..300 {
        let count = 1 + random.below(300);
        let scale = 10f64.powf(8.0 * random.uniform() - 4.0);
        let sizes: Vec<f32> = (0..count).map(|_| (scale * random.normal().abs()) as f32).collect();
        let found = kernels::order_statistic(&sizes, count, count / 2 + 1, 1.0, 1e-12);
        assert!((0.5..2.0).contains(&(found / crate::math::stats::median(sizes))));
    }
}
