//! Embeddings day after day: drift, and refits under `--previous`.

use serde_json::{Value, json};
use subseg::math::Matrix;

use crate::harness::{Sandbox, warnings};
use crate::random::{Random, embeddings, unit_rows};

/// Saves `rows` rows, of each of `topics` in turn.
fn day(sandbox: &Sandbox, name: &str, topics: &[usize], rows: usize, seed: u64) {
    let topics: Vec<usize> = topics.iter().copied().cycle().take(rows).collect();
    sandbox.save(&format!("{name}.parquet"), &embeddings(&topics, seed));
}

fn topics(range: std::ops::Range<usize>) -> Vec<usize> {
    range.collect()
}

/// The clusters that a result gives the rows of `probe.parquet`.
fn probed(sandbox: &Sandbox, result: &str) -> Vec<Option<i32>> {
    sandbox.run(&format!("apply {result} probe.parquet -o probed --overwrite"));
    sandbox.clusters("probed")
}

fn kept(before: &[Option<i32>], now: &[Option<i32>]) -> f64 {
    before.iter().zip(now).filter(|(before, now)| before == now).count() as f64 / before.len() as f64
}

/// The counts of numbers kept, returned, new and retired.
fn lineage(summary: &Value) -> [usize; 4] {
    ["kept", "returned", "new", "retired"].map(|fate| summary["numbers"][fate].as_array().unwrap().len())
}

#[test]
fn the_baseline_is_that_of_unseen_rows_and_only_a_change_is_drift() {
    let sandbox = Sandbox::new();
    day(&sandbox, "first", &topics(0..18), 400, 0);
    sandbox.run("segment first.parquet -o model --clusters 18");
    let apply = |topics: &[usize], rows| {
        day(&sandbox, "today", topics, rows, 1);
        sandbox.run("apply model today.parquet -o r --overwrite")
    };
    let same = apply(&topics(0..18), 6000);
    let gap = |summary: &Value, figure: &str| {
        summary["shares"][figure].as_f64().unwrap() - summary["baseline"][figure].as_f64().unwrap()
    };
    assert!(gap(&same, "median_residual").abs() < 0.01 && gap(&same, "loose").abs() < 0.05, "{same}");
    assert!(gap(&sandbox.run("apply model first.parquet -o seen"), "median_residual") < -0.015);
    assert!(warnings(&same).is_empty() && warnings(&apply(&topics(0..18), 30)).is_empty());
    assert_eq!(warnings(&apply(&topics(0..24), 2000)), ["drift"]);

    let swollen = apply(&[topics(1..18), vec![1; 8]].concat(), 2000);
    let clusters = sandbox.clusters("model");
    assert_eq!((warnings(&swollen), &swollen["grown"]), (vec!["drift"], &json!([clusters[1]])));
    assert_eq!(swollen["shrunk"], json!([clusters[0]]));
    let page = std::fs::read_to_string(sandbox.path("r/report.html")).unwrap();
    assert!(page.contains("Today beside the baseline") && page.contains("1 grown and 1 shrunk"));
}

#[test]
fn rows_that_leave_the_span_of_broad_clusters_are_outliers() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(0);
    let centres: Matrix = random.gaussian(6, 240);
    // Most of the table lies along 60 features, and the foreign rows along 60 others.
    let mut draw = |rows: usize, first: usize| {
        unit_rows(Matrix::from_fn(rows, 240, |i, j| match (first..first + 60).contains(&j) {
            true => 0.35 * centres[(i % 6, j)] + random.normal() as f32,
            false => 0.5 * random.normal() as f32,
        }))
    };
    sandbox.save("first.parquet", &draw(3000, 0));
    sandbox.save("foreign.parquet", &draw(300, 100));
    sandbox.run("segment first.parquet -o model --clusters 6");
    let summary = sandbox.run("apply model foreign.parquet -o r");
    assert!(
        summary["outliers"].as_u64() > Some(270) && summary["baseline"]["outliers"].as_f64() < Some(0.15),
        "{summary}"
    );
}

#[test]
fn a_refit_keeps_rows_and_numbers_and_gives_new_subjects_new_ones() {
    let sandbox = Sandbox::new();
    day(&sandbox, "probe", &topics(0..18), 1800, 9);
    day(&sandbox, "first", &topics(0..18), 1800, 0);
    day(&sandbox, "same", &topics(0..18), 1800, 1);
    day(&sandbox, "more", &topics(0..24), 2400, 2);
    sandbox.run("segment first.parquet -o first --clusters 18");
    let before = probed(&sandbox, "first");
    for (arguments, numbers) in [
        ("same.parquet --clusters 18", [18, 0, 0, 0]),
        ("same.parquet", [18, 0, 0, 0]),
        ("more.parquet --clusters 24", [18, 0, 6, 0]),
        ("more.parquet", [18, 0, 6, 0]),
    ] {
        let summary = sandbox.run(&format!("segment {arguments} -o r --overwrite --previous first"));
        assert_eq!(lineage(&summary), numbers, "{arguments}");
        assert!(kept(&before, &probed(&sandbox, "r")) > 0.97, "{arguments}");
        let details = summary["cluster_details"].as_array().unwrap();
        assert!(details[..18].iter().all(|cluster| cluster["match"].as_f64() > Some(0.4)), "{arguments}");
        assert!(details[18..].iter().all(|cluster| cluster["match"].is_null()));
    }
    for count in [1, 5, 30] {
        let summary = sandbox
            .run(&format!("segment same.parquet -o r --overwrite --previous first --clusters {count}"));
        assert_eq!(summary["clusters"], count);
    }
}

#[test]
fn a_new_subject_that_is_most_of_the_day_is_one_cluster() {
    let sandbox = Sandbox::new();
    day(&sandbox, "first", &topics(0..3), 900, 0);
    day(&sandbox, "today", &[0, 1, 2, 3, 3, 3, 3, 3], 2400, 1);
    sandbox.run("segment first.parquet -o first --clusters 3");
    assert_eq!(lineage(&sandbox.run("segment today.parquet -o r --previous first")), [3, 0, 1, 0]);
}

#[test]
fn copies_are_no_drift_and_leave_the_thresholds_alone() {
    let sandbox = Sandbox::new();
    let save = |seed, copies: fn(usize) -> usize| {
        let rows = embeddings(&Vec::from_iter((0..600).map(|row| row % 12)), seed);
        sandbox.save("t.parquet", &rows.select_rows((0..600).flat_map(|row| vec![row; copies(row)])));
    };
    let threshold = |summary: Value| summary["cluster_details"][5]["outlier_threshold"].as_f64().unwrap();
    save(0, |_| 1);
    let plain = threshold(sandbox.run("segment t.parquet -o plain --clusters 12"));
    let patterns: [fn(usize) -> usize; 3] =
        [|_| 5, |row| 1 + 60 / (1 + row), |row| if row == 0 { 900 } else { 1 }];
    for (pattern, copies) in patterns.into_iter().enumerate() {
        save(0, copies);
        let copied = threshold(sandbox.run("segment t.parquet -o model --clusters 12 --overwrite"));
        assert!((copied - plain).abs() < 0.03, "{pattern}: {copied} and {plain}");
        for seed in (1..5).filter(|_| pattern < 2) {
            save(seed, copies);
            assert!(warnings(&sandbox.run("apply model t.parquet -o r --overwrite")).is_empty(), "{pattern}");
        }
    }
}

#[test]
fn a_model_of_a_few_odd_rows_does_not_silence_drift() {
    let sandbox = Sandbox::new();
    day(&sandbox, "first", &topics(0..12), 1200, 0);
    day(&sandbox, "usual", &topics(0..12), 1200, 1);
    sandbox.run("segment first.parquet -o first --clusters 12");
    let odd = embeddings(&[99; 30], 2);
    for (rows, options) in
        [(odd.select_rows([0; 500]), ""), (odd.select_rows(0..5), ""), (odd, " --clusters 12")]
    {
        sandbox.save("odd.parquet", &rows);
        sandbox.run(&format!("segment odd.parquet -o r --overwrite --previous first{options}"));
        assert_eq!(warnings(&sandbox.run("apply r usual.parquet -o applied --overwrite")), ["drift"]);
        sandbox.run(&format!("segment usual.parquet -o r --overwrite --previous r{options}"));
        assert!(sandbox.clusters("r").iter().all(|&cluster| cluster < Some(12)), "{} rows", rows.rows());
    }
}

#[test]
fn an_odd_day_does_not_lose_the_clusters() {
    let sandbox = Sandbox::new();
    day(&sandbox, "probe", &topics(0..12), 1200, 9);
    day(&sandbox, "first", &topics(0..12), 1200, 0);
    day(&sandbox, "usual", &topics(0..12), 1200, 1);
    sandbox.run("segment first.parquet -o first --clusters 12");
    let before = probed(&sandbox, "first");
    for (odd, rows, kept_numbers) in
        [(topics(12..24), 1200, 0), (topics(0..5), 500, 5), (topics(6..18), 1200, 6)]
    {
        day(&sandbox, "odd", &odd, rows, 2);
        let summary = sandbox.run("segment odd.parquet -o r --overwrite --previous first --clusters 12");
        assert_eq!(lineage(&summary), [kept_numbers, 0, 12 - kept_numbers, 12 - kept_numbers], "{odd:?}");
        let summary = sandbox.run("segment usual.parquet -o r --overwrite --previous r --clusters 12");
        assert_eq!(lineage(&summary), [kept_numbers, 12 - kept_numbers, 0, 12 - kept_numbers], "{odd:?}");
        assert!(kept(&before, &probed(&sandbox, "r")) > 0.97, "{odd:?}");
    }
}
