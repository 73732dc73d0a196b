//! Tables as people have them: noisy, in order, stepped, idle and frozen.

use super::*;
use crate::decompose::drift::{Drift, Fault};

/// Sensors about 50, driven by three causes.
fn sensors(rows: usize, features: usize, noise: f64, random: &mut Random) -> Matrix {
    noisy(&low_rank(rows, features, 3, random), noise, random).map(|cell| cell + 50.0)
}

/// The same rows, smoothed over about twenty.
fn smooth(mut rows: Matrix) -> Matrix {
    for (i, j) in (1..rows.rows()).flat_map(|i| (0..8).map(move |j| (i, j))) {
        rows[(i, j)] = 50.0 + 0.95 * (rows[(i - 1, j)] - 50.0) + 0.3 * (rows[(i, j)] - 50.0);
    }
    rows.left_cols(8)
}

fn changed(rows: &Matrix, mut change: impl FnMut(usize, usize, f32) -> f32) -> Matrix {
    Matrix::from_fn(rows.rows(), rows.cols(), |i, j| change(i, j, rows[(i, j)]))
}

fn listed(split: &Split<f32>) -> Vec<(usize, usize)> {
    split.sparse.row.iter().zip(&split.sparse.feature).map(|(&i, &j)| (i as usize, j as usize)).collect()
}

/// The root mean square error of `found` in the gaps of `holed`.
fn fill_error(found: &Matrix, holed: &Matrix, truth: &Matrix) -> f32 {
    let cells = holed.values().iter().zip(found.values().iter().zip(truth.values()));
    let errors: Vec<f32> =
        cells.filter(|(cell, _)| cell.is_nan()).map(|(_, (a, b))| (a - b).powi(2)).collect();
    (errors.iter().sum::<f32>() / errors.len() as f32).sqrt()
}

fn holed(rows: &Matrix, random: &mut Random) -> Matrix {
    rows.map(|cell| if random.uniform() < 0.1 { f32::NAN } else { cell })
}

#[test]
fn sound_cells_come_back_exactly_and_the_others_within_range() {
    let mut random = Random::new(0, "test");
    let truth = sensors(2000, 9, 1.0, &mut random).map(|cell| (cell - 50.0).exp());
    let table = holed(&truth, &mut random);
    let split = decomposed(&table).1;
    let wrong = listed(&split);
    assert!(wrong.len() < table.values().len() / 100, "{}", wrong.len());
    for (i, j) in (0..2000).flat_map(|i| (0..9).map(move |j| (i, j))) {
        assert!(table[(i, j)].is_nan() || wrong.contains(&(i, j)) || split.clean[(i, j)] == table[(i, j)]);
        assert!(split.clean[(i, j)] > 0.0);
    }
}

#[test]
fn a_row_with_few_cells_is_filled_near_the_centre() {
    let mut random = Random::new(1, "test");
    let truth = sensors(3000, 24, 1.0, &mut random);
    let table =
        changed(&truth, |i, j, cell| if i % 10 == 0 && (i / 10 + j) % 8 > 0 { f32::NAN } else { cell });
    let deviation = fill_error(&table.map(|_| 50.0), &table, &truth);
    let error = fill_error(&decomposed(&table).1.clean, &table, &truth);
    assert!(error < 0.9 * deviation, "{error} of {deviation}");

    let mut exact = low_rank(40_000, 40, 10, &mut random);
    exact.row_mut(20_011)[5..].fill(f32::NAN);
    assert_eq!(
        fit_with(&exact, DecomposeOptions { rank: Some(10), ..DecomposeOptions::default() }).0.rank(),
        10
    );
}

#[test]
fn the_order_of_rows_is_used_where_it_tells_something() {
    let mut random = Random::new(2, "test");
    let truth = smooth(sensors(4000, 8, 1.5, &mut random));
    let mut table = holed(&truth, &mut random);
    table.row_mut(700).fill(f32::NAN);
    // Within the feature's range, and plausible beside its row.
    table[(900, 2)] = truth[(900, 2)] + 3.5;
    let (model, split) = decomposed(&table);
    assert!(model.uses_order() && listed(&split) == [(900, 2)] && split.scores[700].is_nan());
    let alone = model.clean(&Table::from_matrix(table.clone()), Order::Ignored, &Runtime::default()).unwrap();
    assert!(alone[(700, 0)].is_nan());
    let alone = alone.map(|cell| if cell.is_nan() { 50.0 } else { cell as f32 });
    assert!(fill_error(&split.clean, &table, &truth) < 0.35 * fill_error(&alone, &table, &truth));

    let mut order = Vec::from_iter(0..4000);
    random.shuffle(&mut order);
    let shuffled = decomposed(&table.select_rows(order)).0;
    assert!(!shuffled.uses_order() && shuffled.basis() == model.basis());
}

#[test]
fn rows_on_a_curve_are_filled_better_than_any_line_can() {
    let mut random = Random::new(3, "test");
    let angles = Vec::from_iter((0..3000).map(|_| std::f64::consts::TAU * random.uniform()));
    let wave = |i: usize, j: usize| ((1 + j / 2) as f64 * angles[i] + 1.57 * (j % 2) as f64).sin();
    let truth = Matrix::from_fn(3000, 6, |i, j| (wave(i, j) + 0.05 * random.normal()) as f32);
    let table = holed(&truth, &mut random);
    // The waves are uncorrelated, so a line leaves their whole deviation of 0.7.
    assert!(fill_error(&decomposed(&table).1.clean, &table, &truth) < 0.25);
}

#[test]
fn flags_steps_and_showers_are_not_wrong() {
    let mut random = Random::new(4, "test");
    let table = changed(&smooth(sensors(6000, 8, 0.5, &mut random)), |i, j, cell| match j {
        0 => f32::from(i / 24 % 7 > 4),
        1 => (i % 24) as f32,
        2 => f32::from(random.uniform() < 0.02),
        3 if i % 300 < 6 => (0.5 + 3.0 * random.uniform()) as f32,
        3 => 0.0,
        4 => (i / 720) as f32,
        _ => cell,
    });
    assert_eq!(listed(&decomposed(&table).1), []);
}

#[test]
fn an_idle_plant_keeps_its_readings_and_loses_its_spikes() {
    for (idle, jitter) in [(3, 0.0), (45, 0.0), (70, 0.0), (3, 0.01), (60, 0.01)] {
        let mut random = Random::new(5, "test");
        let is_spike = |i: usize, j: usize| i % 100 >= idle && (7 * i + j).is_multiple_of(199);
        let table = changed(&sensors(4000, 24, 0.1, &mut random), |i, j, cell| match i % 100 < idle {
            true => (jitter * random.normal()) as f32,
            false => cell + 10.0 * f32::from(is_spike(i, j)),
        });
        let wrong = listed(&decomposed(&table).1);
        let spikes = (0..4000 * 24).filter(|cell| is_spike(cell / 24, cell % 24)).count();
        let found = wrong.iter().filter(|&&(i, j)| is_spike(i, j)).count();
        assert!(
            found > spikes * 95 / 100 && wrong.len() < found + 50,
            "{idle}%, {jitter}: {found} of {spikes}, and {:?}",
            Vec::from_iter(wrong.iter().filter(|&&(i, j)| !is_spike(i, j)).take(12))
        );
    }
}

#[test]
fn dense_corruption_is_not_taken_for_a_long_tail() {
    let mut random = Random::new(6, "test");
    for (rows, features, share) in [(300, 50, 0.1), (3000, 100, 0.2)] {
        let truth = low_rank(rows, features, 3, &mut random);
        let table = noisy(&corrupt(&truth, share, &mut random), 0.1, &mut random);
        assert!(error(&decomposed(&table).1.clean, &truth) < 0.08, "{rows} rows");
    }
}

#[test]
fn copies_of_a_column_do_not_vouch_for_it() {
    for seed in 0..4 {
        let sound = sensors(3000, 16, 0.4, &mut Random::new(seed, "test"));
        let table = changed(&sound, |i, j, cell| {
            let celsius = sound[(i, 0)] + 12.0 * f32::from(i % 50 == 7);
            [celsius, 1.8 * celsius + 32.0, celsius + 273.0].get(j).copied().unwrap_or(cell)
        });
        let wrong = listed(&decomposed(&table).1);
        assert_eq!(wrong, Vec::from_iter((7..3000).step_by(50).flat_map(|i| (0..3).map(move |j| (i, j)))));
    }
}

#[test]
fn a_frozen_sensor_is_listed_and_a_stopped_plant_is_not() {
    let truth = smooth(sensors(3000, 8, 0.2, &mut Random::new(7, "test")));
    let table = changed(&truth, |i, j, cell| match (i, j) {
        (500..900, 3) => truth[(500, j)],
        (2000..2100, _) => truth[(2000, j)],
        _ => cell,
    });
    let split = decomposed(&table).1;
    assert_eq!(listed(&split), Vec::from_iter((500..900).map(|i| (i, 3))));
    assert!((500..900).all(|i| (split.clean[(i, 3)] - truth[(i, 3)]).abs() < 1.5));
}

#[test]
fn pauses_and_growth_are_sound_and_a_short_burst_is_not() {
    let mut random = Random::new(10, "test");
    let [mut meter, mut tank] = [0.0; 2];
    let table = changed(&smooth(sensors(4000, 8, 0.5, &mut random)), |i, j, cell| match j {
        0 => {
            meter += f32::from(i % 168 < 120) * (1.0 + random.uniform() as f32);
            meter
        }
        1 => {
            tank += f32::from(!(1000..1040).contains(&i)) * random.normal() as f32;
            tank
        }
        2 => cell + 1.3f32.powi(i as i32 - 3970),
        3 => cell + 6.0 * f32::from(i / 2 == 1000),
        _ => cell,
    });
    assert_eq!(listed(&decomposed(&table).1), [(2000, 3), (2001, 3)]);
}

#[test]
fn a_long_tail_is_not_cut_off() {
    let mut random = Random::new(11, "test");
    let table = Matrix::from_fn(4000, 8, |_, _| (1.5 * random.normal()).exp() as f32);
    let wrong = listed(&decomposed(&table).1).len();
    assert!(wrong < table.values().len() / 250, "{wrong}");
}

#[test]
fn a_score_counts_the_distance_along_the_basis_and_few_sound_rows_are_anomalous() {
    let mut random = Random::new(8, "test");
    let mut drivers: Matrix = random.gaussian(6000, 3);
    (0..10).for_each(|i| drivers[(i, 0)] = 30.0);
    let table = noisy(&crate::math::dense::product(&drivers, &random.gaussian(3, 30)), 0.1, &mut random);
    let model = fit_with(&table.select_rows(0..2000), DecomposeOptions::default()).0;
    let split = split(&model, &table);
    assert!(split.anomalous[..10] == [true; 10] && split.sparse.row.len() < 5, "{:?}", listed(&split));
    assert!(split.anomalous.iter().filter(|&&is_anomalous| is_anomalous).count() < 25);
}

#[test]
fn drift_names_the_feature_and_its_fault() {
    let mut random = Random::new(9, "test");
    let table =
        changed(
            &sensors(2400, 20, 0.3, &mut random),
            |_, j, cell| if j == 19 { random.normal() as f32 } else { cell },
        );
    let model = fit_with(&table.select_rows(0..2000), DecomposeOptions::default()).0;
    let drift = |feature: usize, change: &dyn Fn(f32) -> f32| {
        let day = changed(
            &table.select_rows(2000..2400),
            |_, j, cell| if j == feature { change(cell) } else { cell },
        );
        let mut totals = Totals::new(20);
        totals.add(&split(&model, &day));
        let Drift { faults, message } = Drift::of(&model, &totals);
        assert_eq!(
            message.is_some_and(|message| message.contains(&format!("x[{feature}]"))),
            faults[feature].is_some()
        );
        Vec::from_iter(faults.into_iter().flatten())
    };
    assert_eq!(drift(4, &|cell| cell), []);
    assert_eq!(drift(4, &|cell| 1000.0 * cell), [Fault::Broken]);
    assert_eq!(drift(4, &|cell| cell + 2.0), [Fault::Broken]);
    assert_eq!(drift(4, &|_| 50.0), [Fault::Stuck]);
    assert_eq!(drift(19, &|_| 0.0), [Fault::Stuck]);
    assert_eq!(drift(19, &|cell| cell / 1000.0), [Fault::Broken]);
    assert_eq!(drift(4, &|_| f32::NAN), [Fault::Empty]);
    assert_eq!(drift(19, &|cell| 3.6 + 0.3 * cell), [Fault::Shifted]);
}
