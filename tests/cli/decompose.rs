//! `decompose`, `sample`, and `apply` with their model.

use std::fs;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int32Type, Int64Type};
use subseg::DecomposeModel;
use subseg::math::Matrix;

use crate::harness::{Sandbox, warnings};
use crate::random::Random;

const STORED: &[u8] = include_bytes!("../../formats/decompose-v1.subseg");

fn names(batch: &RecordBatch) -> Vec<&str> {
    batch.schema_ref().fields().iter().map(|field| field.name().as_str()).collect()
}

fn cells(vectors: &ArrayRef) -> &[f32] {
    vectors.as_fixed_size_list().values().as_primitive::<Float32Type>().values()
}

fn generated(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("generate low-rank -o in.parquet --features 60 --rank 3 {options}"));
    sandbox
}

/// The clean value of sensor `j` at step `i`: rank 2, with an offset that `f32` cannot hold beside it.
fn reading(i: usize, j: usize) -> f64 {
    let time = i as f64;
    let place = j as f64;
    1e9 + 100.0 * place
        + (0.37 * time).sin() * (1.0 + place).cos()
        + (0.11 * time).cos() * (2.0 * place).sin()
}

/// 20 sensors, a key and a note. Row 40 has a spike, row 50 a gap, and row 60 nothing at all.
fn sensors(rows: usize) -> RecordBatch {
    let mut random = Random::new(0);
    let mut columns: Vec<(String, ArrayRef)> = vec![
        ("unit_id".into(), Arc::new(Int64Array::from_iter_values((0..rows as i64).map(|i| i % 7)))),
        ("score".into(), Arc::new(StringArray::from_iter_values((0..rows).map(|i| format!("note {i}"))))),
    ];
    for j in 0..20 {
        let cell = |i: usize| {
            let spike = if (i, j) == (40, 3) { 5.0 } else { 0.0 };
            (i != 60 && (i, j) != (50, 4)).then(|| reading(i, j) + spike + 0.001 * random.normal())
        };
        columns.push((format!("s{j}"), Arc::new((0..rows).map(cell).collect::<Float64Array>())));
    }
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn cleans_a_generated_table_and_counts_its_bad_cells() {
    let sandbox = generated("--rows 9000 --corrupted 0.05 --missing 0.1 --noise 0");
    let summary = sandbox.run("decompose in.parquet -o out");
    assert!(summary["rank"] == 3 && warnings(&summary).is_empty(), "{summary}");

    let low_rank = sandbox.read("out/low_rank.parquet");
    let scores = sandbox.read("out/scores.parquet");
    let truth = low_rank["truth"].as_struct();
    assert!(cells(&low_rank["x"]).iter().zip(cells(&truth["clean"])).all(|(a, b)| (a - b).abs() < 1e-3));
    let total = |counts: &ArrayRef| counts.as_primitive::<Int32Type>().values().iter().sum::<i32>();
    let listed = total(&scores["corrupted"]);
    assert!(listed.abs_diff(total(&truth["corrupted"])) < 10 && summary["corrupted_cells"] == listed);
    assert_eq!(sandbox.read("out/sparse.parquet").num_rows(), listed as usize);
    assert_eq!(summary["missing_cells"], total(&scores["missing"]));
}

#[test]
fn named_columns_keep_their_names_units_and_keys() {
    let sandbox = Sandbox::new();
    sandbox.write("in.parquet", &sensors(500));
    let summary = sandbox.run("decompose in.parquet -o out");
    assert!(
        summary["highest_scores"][0]["row"] == 40 && summary["most_corrupted_features"][0]["name"] == "s3"
    );

    let sparse = sandbox.read("out/sparse.parquet");
    assert_eq!(names(&sparse), ["row", "unit_id", "feature", "name", "observed", "expected", "value", "z"]);
    assert_eq!(sparse["row"].as_primitive::<Int64Type>().values(), &[40]);
    assert_eq!(sparse["unit_id"].as_primitive::<Int64Type>().values(), &[5]);
    assert_eq!(sparse["name"].as_string::<i32>().value(0), "s3");
    assert!((sparse["value"].as_primitive::<Float64Type>().value(0) - 5.0).abs() < 0.01);

    let low_rank = sandbox.read("out/low_rank.parquet");
    assert_eq!(names(&low_rank)[..4], ["row", "unit_id", "score", "s0"]);
    let filled = low_rank["s4"].as_primitive::<Float64Type>();
    assert!((filled.value(50) - reading(50, 4)).abs() < 0.01 && filled.is_null(60));

    let scores = sandbox.read("out/scores.parquet");
    assert_eq!(
        names(&scores),
        ["row", "unit_id", "input_score", "score", "anomalous", "corrupted", "missing", "coefficients"]
    );
    assert!(
        scores["score"].is_null(60) && scores["coefficients"].is_null(60) && summary["unfitted_rows"] == 1
    );
}

#[test]
fn threads_memory_and_files_do_not_change_the_result() {
    let sandbox = Sandbox::new();
    let table = sensors(20_000);
    sandbox.write("whole.parquet", &table);
    sandbox.write("a.parquet", &table.slice(0, 777));
    sandbox.write("b.parquet", &table.slice(777, 20_000 - 777));
    sandbox.run("decompose whole.parquet -o one --threads 3");
    let least = sandbox.run("inspect a.parquet b.parquet")["needs"]["decompose"]["least_memory"].clone();
    sandbox.run(&format!("decompose a.parquet b.parquet -o two --threads 1 --memory {least}"));
    for file in ["clean", "low_rank", "sparse", "scores"] {
        assert!(
            sandbox.read(&format!("one/{file}.parquet")) == sandbox.read(&format!("two/{file}.parquet")),
            "{file}"
        );
    }
}

#[test]
fn nor_do_they_where_rows_follow_each_other() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(1);
    let walk = |j: usize| {
        let mut level = 0.0;
        let step = |i: usize| {
            level = 0.98 * level + random.normal();
            // One outage lies across the edge of two blocks.
            (!(i + j).is_multiple_of(11) && (j > 0 || !(4080..4110).contains(&i))).then_some(level)
        };
        (format!("s{j}"), Arc::new((0..13_000).map(step).collect::<Float64Array>()) as ArrayRef)
    };
    let table = RecordBatch::try_from_iter((0..5).map(walk)).unwrap();
    sandbox.write("whole.parquet", &table);
    sandbox.write("a.parquet", &table.slice(0, 4100));
    sandbox.write("b.parquet", &table.slice(4100, 13_000 - 4100));
    assert_eq!(sandbox.run("decompose whole.parquet -o one --threads 3")["uses_order"], true);
    let least = sandbox.run("inspect a.parquet b.parquet")["needs"]["decompose"]["least_memory"].clone();
    sandbox.run(&format!("decompose a.parquet b.parquet -o two --threads 1 --memory {least}"));
    let clean = sandbox.read("one/clean.parquet");
    assert!(clean == sandbox.read("two/clean.parquet"));
    let filled = clean["s0"].as_primitive::<Float64Type>();
    assert!((filled.value(4096) - filled.value(4095)).abs() < 0.5);
}

#[test]
fn sample_writes_whole_rows_and_a_model_that_gives_the_same_decomposition() {
    let sandbox = Sandbox::new();
    let table = sensors(20_000);
    sandbox.write("in.parquet", &table);
    let summary = sandbox.run("sample in.parquet -o sampled");
    let sample = sandbox.read("sampled/sample.parquet");
    let rows = sample["row"].as_primitive::<Int64Type>();
    assert!(summary["sampled_rows"] == serde_json::json!(rows.values().to_vec()) && rows.len() < 5000);
    let expected = arrow::compute::take_record_batch(&table, rows).unwrap();
    assert!(names(&table).iter().all(|&name| sample[name].to_data() == expected[name].to_data()));

    sandbox.run("decompose in.parquet -o direct");
    assert!(warnings(&sandbox.run("apply sampled in.parquet -o applied")).is_empty());
    for file in ["clean", "low_rank", "sparse", "scores"] {
        assert!(
            sandbox.read(&format!("direct/{file}.parquet"))
                == sandbox.read(&format!("applied/{file}.parquet"))
        );
    }
}

#[test]
fn apply_fills_an_absent_feature_and_warns_of_drift() {
    let sandbox = Sandbox::new();
    let table = sensors(500);
    sandbox.write("in.parquet", &table);
    sandbox.run("decompose in.parquet -o model --no-low-rank");
    assert!(!sandbox.path("model/low_rank.parquet").exists());

    let fewer: Vec<usize> = (0..table.num_columns() - 1).rev().collect();
    sandbox.write("fewer.parquet", &table.project(&fewer).unwrap().slice(0, 30));
    assert!(!warnings(&sandbox.run("apply model fewer.parquet -o filled")).is_empty());
    let filled = sandbox.read("filled/low_rank.parquet");
    assert!((filled["s19"].as_primitive::<Float64Type>().value(9) - reading(9, 19)).abs() < 0.01);

    let other = generated("--rows 2000 --seed 1");
    other.run("generate low-rank -o new.parquet --features 60 --rank 3 --rows 500 --seed 2");
    other.run("decompose in.parquet -o model");
    let summary = other.run("apply model new.parquet -o out");
    assert!(warnings(&summary) == ["drift"] && summary["baseline"]["unexplained_rows"].as_f64() < Some(0.01));
}

#[test]
fn noise_is_warned_of_and_has_no_coefficients() {
    let sandbox = Sandbox::new();
    sandbox.save("in.parquet", &Random::new(0).gaussian(1000, 20));
    let summary = sandbox.run("decompose in.parquet -o out");
    assert!(
        warnings(&summary) == ["no_structure"] && summary["rank"] == 0 && summary["corrupted_cells"] == 0
    );
    assert_eq!(sandbox.read("out/scores.parquet")["coefficients"].as_list::<i32>().value_length(0), 0);
}

#[test]
fn a_single_cell_is_a_table() {
    let sandbox = Sandbox::new();
    sandbox.save("in.parquet", &Matrix::from_vec(1, 1, vec![2.5]));
    sandbox.run("decompose in.parquet -o out");
    assert_eq!(cells(&sandbox.read("out/low_rank.parquet")["x"]), [2.5]);
}

#[test]
fn refusals_name_the_remedy() {
    let sandbox = generated("--rows 500");
    sandbox.refuses("decompose in.parquet -o out --rank 61", 2, &["--rank", "1 to 60"]);
    sandbox.refuses("decompose in.parquet -o out --rank 61 --memory 30MiB", 2, &["--rank"]);
    sandbox.refuses("decompose in.parquet -o out --memory 30MiB", 4, &["--memory"]);
    sandbox.run("sample in.parquet -o model");
    sandbox.save("narrow.parquet", &Matrix::zeros(5, 9));
    sandbox.refuses("apply model narrow.parquet -o out", 3, &["9", "60"]);
    let stored = fs::read(sandbox.path("model/model.subseg")).unwrap();
    fs::write(sandbox.path("model/model.subseg"), &stored[..stored.len() - 1]).unwrap();
    sandbox.refuses("apply model in.parquet -o out", 3, &["damaged"]);
    assert!(!sandbox.path("out").exists());
}

/// A reader written from `formats/decompose-model.md` alone.
struct Body<'a>(&'a [u8]);

impl Body<'_> {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        self.0.split_off(..N).unwrap().try_into().unwrap()
    }

    fn count(&mut self) -> usize {
        let [byte] = self.take();
        usize::from(byte & 0x7F) | if byte < 0x80 { 0 } else { self.count() << 7 }
    }

    fn list<T, const N: usize>(&mut self, value: fn([u8; N]) -> T) -> Vec<T> {
        (0..self.count()).map(|_| value(self.take())).collect()
    }
}

#[test]
fn the_stored_model_follows_its_specification_and_still_cleans_rows() {
    assert_eq!(STORED[..16], *b"\x89SUBSEG\nRPCA\x01\0\0\0");
    let model = DecomposeModel::from_bytes(STORED).unwrap();
    let mut body = Body(&STORED[24..STORED.len() - 8]);
    assert_eq!((body.count(), body.list(u8::from_le_bytes), body.count()), (0, b"x".to_vec(), 24));
    assert_eq!(
        (&*body.list(f64::from_le_bytes), &*body.list(f64::from_le_bytes)),
        (model.centre(), model.scale())
    );
    assert_eq!(
        (body.count(), body.count(), &*body.list(f32::from_le_bytes)),
        (2, 24, model.basis().values())
    );
    assert_eq!(body.list(f32::from_le_bytes), model.noise());
    assert!((1e-3..0.1).contains(&f32::from_le_bytes(body.take())));
    let corrupted_share = f64::from_le_bytes(body.take());
    assert_eq!(body.0.len(), 16);
    assert_eq!(DecomposeModel::from_bytes(&model.to_bytes()).unwrap().basis(), model.basis());

    let sandbox = Sandbox::new();
    let clean = model.reconstruct(&Matrix::from_vec(1, 2, vec![3.0, -2.0])).cast::<f32>();
    let mut row = clean.clone();
    row[(0, 5)] += 4.0;
    sandbox.save("in.parquet", &row);
    fs::create_dir(sandbox.path("model")).unwrap();
    fs::write(sandbox.path("model/model.subseg"), STORED).unwrap();
    let summary = sandbox.run("apply model in.parquet -o out");
    assert_eq!(summary["corrupted_cells"], 1);
    assert_eq!(summary["baseline"]["corrupted_cells"], corrupted_share);
    let found = sandbox.read("out/low_rank.parquet");
    assert!(matches!(found["x"].data_type(), DataType::FixedSizeList(_, 24)));
    assert!(cells(&found["x"]).iter().zip(clean.values()).all(|(a, b)| (a - b).abs() < 1e-4));
}
