//! `segment` on rows that are not subspaces: blobs, curves and embeddings, with their trees and their strays.

use std::collections::BTreeSet;
use std::f32::consts::TAU;

use arrow::array::AsArray;
use arrow::datatypes::{Float32Type, Int32Type, Int64Type};
use serde_json::json;

use subseg::math::Matrix;

use crate::harness::{Sandbox, accuracy, warnings};
use crate::random::{Random, embeddings, product};

/// Row `i` is in cluster `i % count`.
fn truth(rows: usize, count: usize) -> Vec<usize> {
    (0..rows).map(|row| row % count).collect()
}

#[test]
fn sign_size_and_curves_tell_clusters_apart() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(0);
    let noise: Matrix = random.gaussian(1800, 20);
    let turns: Vec<f32> = (0..1800).map(|_| TAU * random.uniform() as f32).collect();
    let side = |i: usize| (i % 2) as f32;
    let circle = |angle: f32, j: usize| [angle.cos(), angle.sin()][j];
    let moon = |i: usize, j: usize| (1.0 - 2.0 * side(i)) * (circle(turns[i] / 2.0, j) - [0.5, 0.25][j]);
    type Cell<'a> = &'a dyn Fn(usize, usize) -> f32;
    let tables: [(&str, usize, usize, Cell); 7] = [
        ("about the origin", 2, 20, &|i, j| 4.0 * side(i) - 2.0 + noise[(i, j)]),
        ("on one ray", 2, 20, &|i, j| 4.0 * side(i) + 4.0 + noise[(i, j)]),
        ("one feature", 3, 1, &|i, j| 8.0 * (i % 3) as f32 + noise[(i, j)]),
        ("islands", 12, 2, &|i, j| [i % 12 / 3, i % 3][j] as f32 + 0.07 * noise[(i, j)]),
        ("mixed units", 4, 6, &|i, j| (8.0 * f32::from(j == i % 4) + noise[(i, j)]) * 10f32.powi(j as i32)),
        ("moons", 2, 2, &|i, j| moon(i, j) + 0.05 * noise[(i, j)]),
        ("rings", 2, 2, &|i, j| (1.0 + side(i)) * circle(turns[i], j) + 0.08 * noise[(i, j)]),
    ];
    for (name, count, features, cell) in tables {
        sandbox.save("t.parquet", &Matrix::from_fn(1800, features, cell));
        for options in [String::new(), format!(" --clusters {count}")] {
            let summary = sandbox.run(&format!("segment t.parquet -o r --overwrite{options}"));
            let found = accuracy(&truth(1800, count), &sandbox.clusters("r"));
            assert!(found > 0.99 && summary["compared_by"] == "positions", "{name}{options}: {found}");
        }
    }
}

#[test]
fn small_clusters_that_touch_stay_apart_beside_a_very_large_one() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(7);
    // Every other row is in the first cluster.
    let truth = Vec::from_iter((0..12_000).map(|row| if row % 2 == 0 { 0 } else { 1 + row / 2 % 24 }));
    let centres = random.gaussian(25, 16);
    let cell = |i: usize, j| 1.6 * centres[(truth[i], j)] + random.normal() as f32;
    sandbox.save("t.parquet", &Matrix::from_fn(12_000, 16, cell));
    for options in ["", " --clusters 25"] {
        let summary = sandbox.run(&format!("segment t.parquet -o r --overwrite{options}"));
        let found = accuracy(&truth, &sandbox.clusters("r"));
        assert!(found > 0.98 && summary["clusters"] == 25, "{options}: {found}, {}", summary["clusters"]);
    }
}

#[test]
fn curved_sheets_in_many_features_are_found() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(1);
    let waves: Vec<Matrix> = (0..6).map(|_| random.gaussian(3, 60)).collect();
    let places: Matrix = random.gaussian(3000, 2);
    let rows = Matrix::from_fn(3000, 60, |i, j| {
        let wave = &waves[i % 6];
        let phase = wave[(0, j)] * places[(i, 0)] + wave[(1, j)] * places[(i, 1)] + 3.0 * wave[(2, j)];
        phase.sin() + 0.2 * random.normal() as f32
    });
    sandbox.save("t.parquet", &rows);
    sandbox.run("segment t.parquet -o r --clusters 6");
    assert!(accuracy(&truth(3000, 6), &sandbox.clusters("r")) > 0.98);
}

#[test]
fn one_subspace_is_one_cluster() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(2);
    for dimension in [2, 3, 3, 5] {
        sandbox
            .save("t.parquet", &product(&random.gaussian(2500, dimension), &random.gaussian(dimension, 30)));
        let summary = sandbox.run("segment t.parquet -o r --overwrite");
        assert!(summary["levels"] == json!([1]) && warnings(&summary).is_empty(), "{dimension}: {summary}");
    }
}

#[test]
fn levels_nest_and_new_rows_get_the_same_paths() {
    let sandbox = Sandbox::new();
    let topics = truth(2400, 24);
    sandbox.save("t.parquet", &embeddings(&topics, 0));
    sandbox.save("new.parquet", &embeddings(&topics, 1));
    for (options, count) in [("", 24), (" --clusters 4", 4)] {
        let summary = sandbox.run(&format!("segment t.parquet -o r --overwrite{options}"));
        let levels: Vec<usize> = serde_json::from_value(summary["levels"].clone()).unwrap();
        let paths = sandbox.paths("r");
        let level = |level: usize| Vec::from_iter(paths.iter().map(|path| Some(path[level])));
        assert_eq!(level(summary["level"].as_u64().unwrap() as usize), sandbox.clusters("r"));
        assert!(accuracy(&truth(2400, count), &sandbox.clusters("r")) > 0.97, "{levels:?}");
        for count in [4, 24] {
            let best =
                (0..levels.len()).map(|each| accuracy(&truth(2400, count), &level(each))).fold(0.0, f64::max);
            assert!(best > 0.95, "{count} among {levels:?}: {best}");
        }
        for (depth, &groups) in levels.iter().enumerate() {
            assert_eq!(BTreeSet::from_iter(paths.iter().map(|path| &path[..=depth])).len(), groups);
        }

        let groups = sandbox.read("r/clusters.parquet");
        let [depths, numbers, parents] =
            ["level", "group", "parent"].map(|name| groups[name].as_primitive::<Int32Type>());
        assert_eq!(groups.num_rows(), levels.iter().sum::<usize>());
        for (line, parent) in parents.iter().enumerate() {
            let depth = depths.value(line) as usize;
            let is_member = |path: &&Vec<i32>| {
                path[depth] == numbers.value(line) && depth.checked_sub(1).map(|above| path[above]) == parent
            };
            assert_eq!(
                paths.iter().filter(is_member).count() as i64,
                groups["size"].as_primitive::<Int64Type>().value(line)
            );
            let typical = groups["typical_rows"].as_list::<i32>().value(line);
            assert!(
                typical
                    .as_primitive::<Int64Type>()
                    .values()
                    .iter()
                    .all(|&row| is_member(&&paths[row as usize]))
            );
        }

        sandbox.run("apply r t.parquet -o same --overwrite");
        assert_eq!(sandbox.read("same/labels.parquet"), sandbox.read("r/labels.parquet"));
        sandbox.run("apply r new.parquet -o new --overwrite");
        assert!(sandbox.paths("new").iter().all(|path| paths.contains(path)));
        assert!(accuracy(&truth(2400, count), &sandbox.clusters("new")) > 0.95);
    }
}

#[test]
fn rows_in_no_cluster_are_outliers_of_low_confidence() {
    let sandbox = Sandbox::new();
    sandbox.save("t.parquet", &embeddings(&[truth(2400, 24), vec![24; 120]].concat(), 0));
    sandbox.run("segment t.parquet -o r --clusters 24");
    let labels = sandbox.read("r/labels.parquet");
    let outliers = labels["outlier"].as_boolean();
    let [others, strays] = [outliers.slice(0, 2400), outliers.slice(2400, 120)].map(|some| some.true_count());
    assert!(strays > 80 && others < 120, "{strays} and {others}");
    let (others, strays) = labels["cluster_confidence"].as_primitive::<Float32Type>().values().split_at(2400);
    let ordered =
        strays.iter().map(|stray| others.iter().filter(|&other| other > stray).count()).sum::<usize>();
    assert!(
        ordered as f64 > 0.95 * 2400.0 * 120.0
            && others.iter().chain(strays).all(|each| (0.0..=1.0).contains(each))
    );
}

#[test]
fn near_copies_count_as_one_row() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(3);
    let mut rows = embeddings(&truth(1200, 24), 0);
    // A feature that holds only the copies' noise must not part them.
    rows.iter_rows_mut().for_each(|row| row[95] = 0.0);
    let each_twelve_times: Vec<usize> = (0..14_400).map(|i| i % 1200).collect();
    let one_many_times: Vec<usize> = (0..1200).chain([0; 9000]).collect();
    for copied in [each_twelve_times, one_many_times] {
        sandbox.save("t.parquet", &rows.select_rows(copied).map(|cell| cell + 5e-4 * random.normal() as f32));
        let summary = sandbox.run("segment t.parquet -o r --overwrite");
        assert!((1195..1210).contains(&summary["graph"]["nodes"].as_u64().unwrap()), "{}", summary["graph"]);
        assert!(accuracy(&truth(1200, 24), &sandbox.clusters("r")) > 0.95, "{}", summary["levels"]);
    }
}

/// Blobs of those sizes and spreads, in order, around centres that are `gap` apart along each feature in turn.
fn blobs(sizes_and_spreads: &[(usize, f32)], features: usize, gap: f32) -> (Matrix, Vec<usize>) {
    let mut random = Random::new(5);
    let truth: Vec<usize> =
        sizes_and_spreads.iter().enumerate().flat_map(|(blob, each)| vec![blob; each.0]).collect();
    let cell = |i: usize, j| {
        3.0 + gap * f32::from(j + 1 == truth[i]) + sizes_and_spreads[truth[i]].1 * random.normal() as f32
    };
    (Matrix::from_fn(truth.len(), features, cell), truth)
}

#[test]
fn uneven_tight_spiked_and_copied_blobs_are_counted() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(6);
    let mut spiked = blobs(&[(30, 1.0); 3], 2, 20.0);
    spiked.0[(0, 0)] = -9999.0;
    let (rows, truth) = blobs(&[(50, 1.0); 4], 24, 40.0);
    let repeated = || (0..4000).map(|i| i % 200);
    let copies = rows.select_rows(repeated()).map(|cell| cell + 1e-3 * random.normal() as f32);
    for (name, (rows, truth)) in [
        ("one large", blobs(&[(2000, 1.0), (100, 1.0), (100, 1.0)], 2, 20.0)),
        ("uneven", blobs(&[(3000, 2.0), (500, 1.0), (100, 0.5), (30, 0.3)], 5, 20.0)),
        ("tight", blobs(&[(300, 1e-6); 4], 6, 5.0)),
        ("spiked", spiked),
        ("copied", (copies, repeated().map(|i| truth[i]).collect())),
    ] {
        sandbox.save("t.parquet", &rows);
        let summary = sandbox.run("segment t.parquet -o r --overwrite");
        let is_counted = summary["clusters"] == truth[truth.len() - 1] + 1;
        assert!(
            is_counted && accuracy(&truth, &sandbox.clusters("r")) > 0.98,
            "{name}: {}",
            summary["levels"]
        );
    }
}

#[test]
fn hundreds_of_clusters_are_counted_however_tight() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(4);
    let centres: Matrix = random.gaussian(300, 48);
    for noise in [0.4, 0.003] {
        sandbox.save(
            "t.parquet",
            &Matrix::from_fn(9000, 48, |i, j| centres[(i % 300, j)] + noise * random.normal() as f32),
        );
        let count = sandbox.run("segment t.parquet -o r --overwrite")["clusters"].as_u64().unwrap();
        assert!(count.abs_diff(300) <= 3, "{noise}: {count}");
        assert!(accuracy(&truth(9000, 300), &sandbox.clusters("r")) > 0.98);
    }
}
