mod ordinary;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Float32Type;

use super::pursuit::testing::{clusters, corrupt, error, low_rank, noisy};
use super::scan::Pass;
use super::*;
use crate::Runtime;
use crate::math::{Matrix, Random, Real};
use crate::store::framed::Unreadable;
use crate::table::{Table, View};

fn fit_with<T: Real>(rows: &Matrix<T>, options: DecomposeOptions) -> (DecomposeModel, Provenance) {
    DecomposeModel::fit(&Table::from_matrix(rows.clone()), &options, &Runtime::default()).unwrap()
}

fn split(model: &DecomposeModel, rows: &Matrix) -> Split<f32> {
    let cleaner = Cleaner::new(model, Order::Kept);
    cleaner.split(&mut cleaner.state(), &rows.cast(), 0..rows.rows(), Parts::ALL)
}

fn decomposed(rows: &Matrix) -> (DecomposeModel, Split<f32>) {
    let model = fit_with(rows, DecomposeOptions::default()).0;
    let split = split(&model, rows);
    (model, split)
}

fn warnings(rows: &Matrix) -> Vec<String> {
    let runtime = Runtime::default();
    DecomposeModel::fit(&Table::from_matrix(rows.clone()), &DecomposeOptions::default(), &runtime).unwrap();
    runtime.journal().warnings.iter().map(|warning| warning.code.clone()).collect()
}

#[test]
fn recovers_tall_and_wide_tables_and_lists_their_spikes() {
    let mut random = Random::new(0, "test");
    for (rows, features, rank, share) in
        [(9000, 90, 4, 0.15), (300, 40, 1, 0.05), (90, 3000, 3, 0.05), (700, 200, 20, 0.03)]
    {
        let truth = low_rank(rows, features, rank, &mut random);
        let table = corrupt(&truth, share, &mut random);
        let (model, split) = decomposed(&table);
        assert_eq!(model.rank(), rank);
        assert!(
            error(&split.low_rank, &truth) < 1e-4,
            "{rows} x {features}: {}",
            error(&split.low_rank, &truth)
        );

        let mut rest = table.clone();
        let SparseCells { row, feature, observed, expected, .. } = split.sparse;
        for (line, (&i, &j)) in row.iter().zip(&feature).enumerate() {
            assert_eq!(observed[line], table[(i as usize, j as usize)]);
            rest[(i as usize, j as usize)] = expected[line];
        }
        assert!(error(&rest, &truth) < 1e-4);
        assert!((row.len() as f64) < 1.1 * share * (rows * features) as f64);
    }
}

#[test]
fn noise_is_not_listed_however_few_the_features() {
    let mut random = Random::new(1, "test");
    for (features, rank) in [(4, 1), (8, 2), (16, 3), (100, 8)] {
        let table = noisy(&low_rank(3000, features, rank, &mut random), 0.05, &mut random);
        let (model, split) = decomposed(&table);
        assert_eq!(model.rank(), rank, "of {features}");
        assert!(
            split.sparse.row.len() < table.values().len() / 1000,
            "{} of {features}",
            split.sparse.row.len()
        );
    }
}

#[test]
fn adaptive_sampling_finds_the_clusters_that_a_uniform_sample_misses() {
    for seed in 0..3 {
        let mut random = Random::new(seed, "test");
        let truth = clusters(&[10_000, 10_000, 20, 20, 20], 200, 2, &mut random);
        let table = corrupt(&truth, 0.02, &mut random);
        let (model, provenance) = fit_with(&table, DecomposeOptions { seed, ..DecomposeOptions::default() });
        assert_eq!(model.rank(), 10);
        assert!(
            error(&split(&model, &table).low_rank, &truth) < 1e-3 && provenance.sampled_rows.len() < 2000
        );
        assert!(
            fit_with(&table, DecomposeOptions { sampling: Sampling::Uniform, ..DecomposeOptions::default() })
                .0
                .rank()
                < 10
        );
    }
}

#[test]
fn a_small_cluster_is_found_among_more_lone_rows_which_score_highest() {
    let mut random = Random::new(2, "test");
    let mut table = noisy(&clusters(&[30_000, 40], 80, 2, &mut random), 0.02, &mut random);
    table.append(&random.gaussian(600, 80));
    let (model, split) = decomposed(&table);
    assert_eq!(model.rank(), 4);
    let highest_sound = split.scores[..30_040].iter().copied().fold(0.0, f32::max);
    assert!(split.scores[30_040..].iter().all(|&score| score > highest_sound));
}

#[test]
fn an_outage_of_some_features_is_corruption() {
    let mut random = Random::new(3, "test");
    let truth = low_rank(4000, 60, 3, &mut random);
    let table =
        Matrix::from_fn(
            4000,
            60,
            |i, j| if (900..1100).contains(&i) && j < 6 { -77.7 } else { truth[(i, j)] },
        );
    let (model, split) = decomposed(&table);
    assert_eq!((model.rank(), split.sparse.row.len()), (3, 1200));
}

#[test]
fn units_offsets_and_constants_do_no_harm() {
    let mut random = Random::new(4, "test");
    let truth = low_rank(2000, 50, 3, &mut random);
    let table = corrupt(&truth, 0.03, &mut random);
    let unit = |j: usize| if j == 0 { 0.0 } else { 10f64.powi(4 * j as i32 - 100) };
    let offset = |j: usize| 1e8 * unit(j) + f64::from(j == 0);
    let table =
        Table::from_matrix(Matrix::from_fn(2000, 50, |i, j| offset(j) + unit(j) * f64::from(table[(i, j)])));
    let runtime = Runtime::default();
    let mut found = Matrix::zeros(0, 50);
    let model = DecomposeModel::fit(&table, &DecomposeOptions::default(), &runtime).unwrap().0;
    let keep = |split: Split<f64>| {
        let rebuilt = model.reconstruct(&split.coefficients.cast());
        assert!((1..50).all(|j| ((rebuilt[(0, j)] - split.low_rank[(0, j)]) / unit(j)).abs() < 1e-4));
        found.append(&split.low_rank);
        Ok(())
    };
    let pass = Pass { parts: Parts::ALL, order: Order::Kept };
    model.scan(&table, pass, &runtime.uncounted_stage("test"), |split, _, _| Ok(split), keep).unwrap();
    assert!(model.rank() == 3 && found.column(0).all(|cell| cell == 1.0));
    let back = |i, j| if j == 0 { truth[(i, 0)] } else { ((found[(i, j)] - offset(j)) / unit(j)) as f32 };
    assert!(error(&Matrix::from_fn(2000, 50, back), &truth) < 1e-4);
}

#[test]
fn missing_cells_are_filled_where_they_can_be() {
    let mut random = Random::new(5, "test");
    let truth = low_rank(1500, 80, 4, &mut random);
    let mut table =
        corrupt(&truth, 0.02, &mut random).map(|cell| if random.uniform() < 0.3 { f32::NAN } else { cell });
    assert!(error(&decomposed(&table).1.low_rank, &truth) < 1e-3);

    table.row_mut(9).fill(f32::NAN);
    (0..1500).for_each(|i| table[(i, 5)] = f32::NAN);
    (table[(9, 0)], table[(20, 5)]) = (2.5, 7.0);
    let split = decomposed(&table).1;
    assert!(split.scores[9].is_nan() && split.missing[9] == 79 && split.low_rank[(9, 1)].is_nan());
    assert_eq!((split.low_rank[(9, 0)], split.low_rank[(20, 5)]), (2.5, 7.0));
    assert!(split.low_rank[(21, 5)].is_nan() && !split.sparse.feature.contains(&5));
    assert_eq!(warnings(&table), ["unmodelled_features"]);
}

#[test]
fn a_given_rank_is_kept() {
    let mut random = Random::new(6, "test");
    let table = noisy(&low_rank(1000, 40, 5, &mut random), 0.1, &mut random);
    for rank in [2, 5, 9] {
        assert_eq!(
            fit_with(&table, DecomposeOptions { rank: Some(rank), ..DecomposeOptions::default() }).0.rank(),
            rank
        );
    }
}

#[test]
fn only_a_table_without_low_rank_is_warned_of() {
    let mut random = Random::new(7, "test");
    assert_eq!(warnings(&random.gaussian(2000, 30)), ["no_structure"]);
    assert!(warnings(&noisy(&low_rank(2000, 30, 2, &mut random), 0.5, &mut random)).is_empty());
}

#[test]
fn any_small_table_gives_finite_results() {
    let mut random = Random::new(8, "test");
    for case in 0..400 {
        let rows = 1 + random.below(30);
        let features = 1 + random.below(12);
        let kind = random.below(5);
        let holes = [0.0, 0.3, 0.95][random.below(3)];
        let table = low_rank(rows, features, 1 + random.below(3), &mut random).map(|cell| match kind {
            _ if random.uniform() < holes => f32::NAN,
            0 => 0.0,
            1 => f32::from(cell > 1.0),
            2 => cell * 10f32.powi(random.below(60) as i32 - 30),
            _ => cell,
        });
        let rank = (case % 3 == 0).then(|| 1 + random.below(rows.min(features)));
        let model = fit_with(&table, DecomposeOptions { rank, ..DecomposeOptions::default() }).0;
        let split = split(&DecomposeModel::from_bytes(&model.to_bytes()).unwrap(), &table);
        let mut cells = table.values().iter().zip(split.low_rank.values());
        assert!(cells.all(|(cell, found)| cell.is_nan() || found.is_finite()), "case {case}");
    }
}

#[test]
fn threads_and_memory_do_not_change_the_model() {
    let mut random = Random::new(9, "test");
    let table = Table::from_matrix(corrupt(&clusters(&[9000, 30], 70, 3, &mut random), 0.03, &mut random));
    let fit = |memory, threads| {
        DecomposeModel::fit(&table, &DecomposeOptions::default(), &Runtime::new(memory, threads))
            .unwrap()
            .0
            .to_bytes()
    };
    assert_eq!(fit(Some(80 << 20), Some(1)), fit(None, Some(5)));
}

#[test]
fn repair_changes_only_bad_cells_in_the_units_that_were_read() {
    let mut random = Random::new(10, "test");
    let table = noisy(&low_rank(800, 40, 2, &mut random), 0.01, &mut random);
    let model = fit_with(&table, DecomposeOptions::default()).0;
    let view = View { centre: Some(&[3.0; 40]), factor: Some(&[0.5; 40]), ..View::default() };
    let sound = table.select_rows(0..2).map(|cell| (cell - 3.0) * 0.5);
    let mut block = sound.clone();
    (block[(0, 4)], block[(1, 6)]) = (50.0, f32::NAN);
    Projector::new(model.low_rank(), view).repair(&mut block);
    assert_eq!(block.values().iter().zip(sound.values()).filter(|(a, b)| a != b).count(), 2);
    assert!(error(&block, &sound) < 2e-3);
}

#[test]
fn a_table_is_transformed_as_a_block_is() {
    let mut random = Random::new(11, "test");
    let mut table = corrupt(&low_rank(600, 30, 2, &mut random), 0.03, &mut random);
    table.row_mut(1).fill(f32::NAN);
    let (model, split) = decomposed(&table);
    let found = model.transform(&Table::from_matrix(table), &Runtime::default()).unwrap();
    assert_eq!(found["score"].as_primitive::<Float32Type>().value(599), split.scores[599]);
    let coefficients = found["coefficients"].as_list::<i32>();
    assert_eq!(coefficients.value(2).as_primitive::<Float32Type>().values(), split.coefficients.row(2));
    assert!(coefficients.is_null(1) && found["score"].is_null(1));
}

#[test]
fn a_table_of_other_features_is_refused() {
    let mut random = Random::new(14, "test");
    let model = fit_with(&low_rank(100, 8, 2, &mut random), DecomposeOptions::default()).0;
    let wider = Table::from_matrix(low_rank(10, 9, 2, &mut random));
    assert_eq!(model.transform(&wider, &Runtime::default()).unwrap_err().status(), 3);
}

#[test]
fn any_damage_to_a_stored_model_is_noticed() {
    let bytes = fit_with(&low_rank(100, 8, 2, &mut Random::new(12, "test")), DecomposeOptions::default())
        .0
        .to_bytes();
    for place in 12..bytes.len() {
        let mut changed = bytes.clone();
        changed[place] ^= 0x10;
        assert_eq!(DecomposeModel::from_bytes(&changed).unwrap_err(), Unreadable::Damaged);
        assert_eq!(DecomposeModel::from_bytes(&bytes[..place]).unwrap_err(), Unreadable::Damaged);
    }
}

#[test]
fn directions_of_very_different_strength_are_all_found() {
    for seed in 0..4 {
        let mut random = Random::new(seed, "test");
        let strength = |k: usize| 0.1f64.powi(k as i32);
        let coefficients = Matrix::from_fn(2000, 4, |_, k| (strength(k) * random.normal()) as f32);
        let loadings =
            Matrix::from_fn(4, 100, |k, _| if k == 0 { 1.0 + random.uniform() } else { random.normal() });
        let truth = crate::math::dense::product(&coefficients, &loadings.cast());
        let (model, split) = decomposed(&corrupt(&truth, 0.05, &mut random));
        assert!(
            model.rank() == 4 && error(&split.low_rank, &truth) < 1e-4,
            "seed {seed}: rank {}",
            model.rank()
        );
    }
}

#[test]
fn a_given_rank_is_spanned_when_both_rows_and_features_are_clustered() {
    let mut random = Random::new(13, "test");
    let [left, right] = [(); 2].map(|()| clusters(&[500, 500, 500, 10, 10, 10], 12, 2, &mut random));
    let table = crate::math::dense::row_products(&left, &right);
    let (model, found) = fit_with(&table, DecomposeOptions { rank: Some(12), ..DecomposeOptions::default() });
    assert!(model.rank() == 12 && found.sampled_rows.len() < 600 && found.sampled_features.len() < 200);
    for (factor, chosen) in [(left, found.sampled_rows), (right, found.sampled_features)] {
        assert!(crate::math::dense::svd(&factor.select_rows(chosen).cast()).unwrap().values[11] > 1e-3);
    }
}

#[test]
fn the_stored_sample_has_every_part_and_is_written_back_byte_for_byte() {
    let stored = include_bytes!("../../../formats/decompose-v2.subseg");
    let model = DecomposeModel::from_bytes(stored).unwrap();
    let rows = &model.rows;
    assert!(
        model.uses_order() && rows.regimes.is_some() && !rows.copies.is_empty() && model.codes.len() == 2
    );
    assert_eq!(model.to_bytes(), stored);
}
