//! One table in several formats, from the outside.

use std::fmt::Write;
use std::fs;

use arrow::array::AsArray;
use subseg::math::Matrix;

use crate::harness::Sandbox;
use crate::random::Random;

/// Rows on two planes, in eighths, which print exactly.
fn planes() -> Matrix {
    let mut random = Random::new(0);
    Matrix::from_fn(
        400,
        6,
        |i, j| if j / 2 == i % 2 { (random.below(4000) as f32 - 1999.0) / 8.0 } else { 0.0 },
    )
}

fn csv(matrix: &Matrix) -> String {
    let mut text = "id,a,b,c,d,e,f\n".to_owned();
    for (i, row) in matrix.iter_rows().enumerate() {
        writeln!(text, "{i:05},{}", row.iter().map(f32::to_string).collect::<Vec<_>>().join(",")).unwrap();
    }
    text
}

#[test]
fn every_format_gives_the_same_labels() {
    let sandbox = Sandbox::new();
    let matrix = planes();
    sandbox.save("vectors.parquet", &matrix);
    fs::write(sandbox.path("plain.csv"), csv(&matrix)).unwrap();
    fs::write(
        sandbox.path("german.txt"),
        format!("Export\r\n\r\n{}", csv(&matrix).replace(',', ";").replace('.', ",")),
    )
    .unwrap();
    fs::create_dir(sandbox.path("parts")).unwrap();
    sandbox.save("parts/0.parquet", &matrix.select_rows(0..77));
    sandbox.save("parts/1.parquet", &matrix.select_rows(77..400));

    for input in ["vectors.parquet", "plain.csv", "german.txt", "parts", "parts/*.parquet"] {
        let summary = sandbox.run(&format!("segment {input} --clusters 2 -o out --overwrite"));
        let clusters = sandbox.clusters("out");
        assert!(summary["features"] == 6 && clusters.len() == 400 && clusters[0] != clusters[1], "{input}");
        assert!(clusters.chunks(2).all(|pair| pair == &clusters[..2]), "{input}");
    }
}

#[test]
fn a_key_is_carried_as_typed_and_nothing_staged_stays() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("t.csv"), csv(&planes())).unwrap();
    let summary = sandbox.run("segment t.csv --clusters 2 -o out");
    assert_eq!(summary["columns"][0]["role"], "key");
    assert_eq!(sandbox.read("out/labels.parquet")["id"].as_string::<i32>().value(7), "00007");
    assert_eq!(sandbox.names(), ["out", "t.csv"]);
}

#[test]
fn unusable_input_gets_its_place_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("t.csv"), csv(&planes()) + "00400,1,2,1.2.3,4,5,6\n").unwrap();
    sandbox.refuses("segment t.csv -o out", 3, &["t.csv", "row 400", "\"c\"", "1.2.3", "line 402"]);
    sandbox.refuses("segment t.csv --features nosuch -o out", 2, &["nosuch"]);
    sandbox.refuses("segment absent.parquet -o out", 3, &["absent.parquet"]);
    assert_eq!(sandbox.names(), ["t.csv"]);
}

#[test]
fn a_line_of_numbers_that_could_be_names_asks_for_header() {
    let sandbox = Sandbox::new();
    let rows = (0..50).map(|i| format!("{}.5,{}.5,{}.25\n", i % 7, 2 * (i % 7), i % 7));
    fs::write(sandbox.path("t.csv"), "773869,717447,767542\n".to_owned() + &String::from_iter(rows)).unwrap();
    sandbox.refuses("inspect t.csv", 3, &["t.csv", "773869", "--header yes"]);
    assert_eq!(sandbox.run("inspect t.csv --header no")["rows"], 51);
    assert_eq!(sandbox.run("decompose t.csv --header yes -o out")["rows"], 50);
    assert_eq!(sandbox.read("out/clean.parquet").schema().field(1).name(), "773869");
}

#[test]
fn the_budget_that_inspect_names_allows_the_longest_line() {
    let sandbox = Sandbox::new();
    let line =
        |i: usize| format!("{}.5,{}.25,a{}\n", i % 7, i % 11, "b".repeat(if i == 50 { 5 << 20 } else { i }));
    fs::write(sandbox.path("t.csv"), "x,y,text\n".to_owned() + &String::from_iter((0..99).map(line)))
        .unwrap();
    sandbox.refuses("sample t.csv -o r --memory 200MiB", 3, &["line 52", "at 4.0 GiB"]);
    let least = sandbox.run("inspect t.csv --memory 1GiB")["needs"]["sample"]["least_memory"].clone();
    assert_eq!(sandbox.run(&format!("sample t.csv -o r --memory {least}"))["rows"], 99);
}

#[test]
fn the_budget_that_inspect_names_allows_the_smaller_batches_of_wide_text() {
    let sandbox = Sandbox::new();
    let line =
        |i: usize| Vec::from_iter((0..2000).map(|j| format!("{}.5", (i % 7) * (j % 5)))).join(",") + "\n";
    let header = Vec::from_iter((0..2000).map(|j| format!("s{j}"))).join(",") + "\n";
    fs::write(sandbox.path("t.csv"), header + &String::from_iter((0..4000).map(line))).unwrap();
    let least = sandbox.run("inspect t.csv --memory 4GiB")["needs"]["sample"]["least_memory"].clone();
    assert_eq!(sandbox.run(&format!("sample t.csv -o r --memory {least}"))["rows"], 4000);
}
