//! The operators and the solver, against dense matrices.

use super::field::{Field, FieldBuffers, Process};
use super::gaussian::{Gaussian, Origin};
use super::lags::{LAGS, Lags};
use super::solver::{Effort, Solver};
use crate::decompose::pursuit::testing::{low_rank, noisy};
use crate::math::{Matrix, Random, dense};

/// Rows of a few directions and some noise, each seven tenths of the one before and a new draw.
fn series(rows: usize, features: usize, random: &mut Random) -> Matrix<f64> {
    let mut series: Matrix<f64> = noisy(&low_rank(rows, features, 2, random), 0.3, random).cast();
    for (i, j) in (1..rows).flat_map(|i| (0..features).map(move |j| (i, j))) {
        series[(i, j)] += 0.7 * series[(i - 1, j)];
    }
    series
}

fn gaussian(rows: &Matrix<f64>, random: &mut Random) -> Gaussian {
    let mut fitted = Gaussian::around(&Matrix::zeros(0, rows.cols()), &vec![1.0; rows.cols()]).unwrap();
    for _ in 0..3 {
        fitted = fitted.refit(rows.clone(), &vec![1.0; rows.rows()], 0, random).unwrap();
    }
    fitted
}

fn process(rows: &Matrix<f64>, alone: &Gaussian, random: &mut Random) -> Process {
    let targets = Vec::from_iter(LAGS..rows.rows());
    let lags = Lags::fit(rows, &targets, &vec![1.0; targets.len()], alone).unwrap();
    let mut left = rows.select_rows(targets);
    lags.subtract(rows.values(), left.values_mut(), &mut Vec::new());
    Process { innovations: gaussian(&left, random), lags }
}

/// The precision matrix of that many cells.
fn precision(field: &Field, cells: usize) -> Matrix<f64> {
    let mut matrix = Matrix::zeros(cells, cells);
    for (cell, row) in matrix.iter_rows_mut().enumerate() {
        let impulse = Vec::from_iter((0..cells).map(|other| f64::from(other == cell)));
        field.pull(&impulse, Origin::Zero, row, &mut FieldBuffers::default());
    }
    matrix
}

fn inverse(mut matrix: Matrix<f64>) -> Matrix<f64> {
    let size = matrix.rows();
    dense::invert_small(matrix.values_mut(), size);
    matrix
}

#[test]
fn a_gaussian_has_the_covariance_of_its_rows_whether_narrow_or_wide() {
    let mut random = Random::new(0, "test");
    for features in [3, 12, 90] {
        let loadings: Matrix<f64> = random.gaussian(2, features);
        let noise = |j: usize| 0.1 + 0.2 * (j % 4) as f64;
        let signal = dense::product(&random.gaussian(6000, 2), &loadings);
        let rows = Matrix::from_fn(6000, features, |i, j| 5.0 + signal[(i, j)] + noise(j) * random.normal());
        let fitted = gaussian(&rows, &mut random);
        let found = inverse(precision(&Field::new(&fitted, None), features));
        let mut truth = dense::gram(&loadings);
        (0..features).for_each(|j| truth[(j, j)] += noise(j).powi(2));
        for (a, b) in (0..features).flat_map(|a| (0..features).map(move |b| (a, b))) {
            assert!((found[(a, b)] - truth[(a, b)]).abs() < 0.1 * (truth[(a, a)] * truth[(b, b)]).sqrt());
        }
        let distance = |row: &[f64]| fitted.distance(&mut row.to_vec(), &mut Vec::new());
        let mean = rows.iter_rows().map(distance).sum::<f64>() / rows.values().len() as f64;
        assert!((mean - 1.0).abs() < 0.05, "{mean} of {features}");
    }
}

#[test]
fn the_lags_of_an_autoregression_are_found() {
    let mut random = Random::new(1, "test");
    let rows = series(8000, 5, &mut random);
    let Process { lags, .. } = process(&rows, &gaussian(&rows, &mut random), &mut random);
    for (lag, expected) in [0.7, 0.0].into_iter().enumerate() {
        let shared = dense::column_products(&lags.summary, &lags.shared[lag]);
        for (a, b) in (0..5).flat_map(|a| (0..5).map(move |b| (a, b))) {
            let own = f64::from(a == b) * (lags.own[(lag, a)] - expected);
            assert!((shared[(a, b)] + own).abs() < 0.1, "lag {lag}, from {a} to {b}");
        }
    }
}

#[test]
fn the_operators_and_the_solver_agree_with_the_dense_precision() {
    let mut random = Random::new(2, "test");
    for (features, count, is_ordered) in
        [(6, 1, false), (6, 14, true), (6, 3, true), (70, 1, false), (70, 7, true)]
    {
        let rows = series(1500, features, &mut random);
        let alone = gaussian(&rows, &mut random);
        let process = is_ordered.then(|| process(&rows, &alone, &mut random));
        let field = Field::new(&alone, process.as_ref());
        let cells = count * features;
        let dense = precision(&field, cells);
        assert!((0..cells).all(|a| (0..a).all(|b| (dense[(a, b)] - dense[(b, a)]).abs() < 1e-8)));
        if count != 3 {
            let middle = count / 2 * features;
            assert!(
                (0..features)
                    .all(|j| (dense[(middle + j, middle + j)] / field.diagonal[j] - 1.0).abs() < 1e-8)
            );
        }

        let unknown = random.choose(cells, cells / 4 + 1);
        let observed = &rows.values()[..cells];
        let mut values = observed.to_vec();
        unknown.iter().for_each(|&cell| values[cell] = 0.0);
        let mut pull = vec![0.0; cells];
        field.pull(&values, Origin::Mean, &mut pull, &mut FieldBuffers::default());
        let covariance = inverse(dense.select_rows(unknown.iter().copied()).select_cols(&unknown));
        let labels = Vec::from_iter((0..cells).map(|cell| unknown.contains(&cell)));
        Solver::default().solve(&field, &mut values, &labels, |label| label, Effort::FINE);
        for (row, &cell) in covariance.iter_rows().zip(&unknown) {
            let mean = -row.iter().zip(&unknown).map(|(by, &other)| by * pull[other]).sum::<f64>();
            assert!(
                (values[cell] - mean).abs() < 0.05,
                "{count} rows of {features}: {} for {mean}",
                values[cell]
            );
        }
    }
}

#[test]
fn a_cell_is_measured_by_what_the_known_cells_alone_predict() {
    let mut random = Random::new(3, "test");
    let rows = series(2000, 6, &mut random);
    let alone = gaussian(&rows, &mut random);
    let field = Field::new(&alone, None);
    let observed = rows.row(0);
    let measure = |unknown: [bool; 6]| {
        let (mut values, mut z, mut noise) = (observed.to_vec(), [0.0; 6], [0.0; 6]);
        let mut solver = Solver::default();
        solver.solve(&field, &mut values, &unknown, |label| label, Effort::FINE);
        solver.measure(&field, observed, &values, &mut z, &mut noise);
        (z[0], noise[0])
    };
    // Whether it is itself known or set aside makes no difference.
    let kept = measure([false, true, true, false, true, false]);
    let aside = measure([true, true, true, false, true, false]);
    assert!((kept.0 - aside.0).abs() < 1e-3 && (kept.1 / aside.1 - 1.0).abs() < 1e-4, "{kept:?} {aside:?}");
    assert!(kept.1 > measure([false; 6]).1);
}
