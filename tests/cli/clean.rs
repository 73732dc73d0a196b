//! `clean.parquet`, and the values that stand for no reading.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, Float64Array, Int64Array, RecordBatch, StringArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};
use subseg::math::Matrix;

use crate::harness::{Sandbox, warnings};
use crate::random::{Random, product};

const ROWS: usize = 600;
const FEATURES: usize = 10;

/// Readings from about 20 to 100, of rank 2.
fn readings(seed: u64) -> Matrix {
    let mut random = Random::new(seed);
    let signal = product(&random.gaussian(ROWS, 2), &random.gaussian(2, FEATURES));
    signal.map(|cell| (60.0 + 4.0 * cell + 0.3 * random.normal() as f32).clamp(1.0, 120.0))
}

fn numbers(column: &ArrayRef) -> Float64Array {
    cast(column, &DataType::Float64).unwrap().as_primitive::<Float64Type>().clone()
}

fn table(cell: impl Fn(usize, usize) -> f64) -> RecordBatch {
    let column = |j| Arc::new(Float64Array::from_iter_values((0..ROWS).map(|i| cell(i, j)))) as ArrayRef;
    RecordBatch::try_from_iter((0..FEATURES).map(|j| (format!("s{j}"), column(j)))).unwrap()
}

#[test]
fn every_column_keeps_its_place_its_type_and_its_sound_cells() {
    use DataType::*;
    let truth = readings(0);
    let types = [Float64, Float32, Float16, Int8, UInt16, Int32, Int64, UInt64, Decimal128(30, 2), Int64];
    // Row j has a gap in feature j, and row 20 + j a spike.
    let column = |j: usize| {
        let spiked = |i: usize| if i == 20 + j { 0.0 } else { f64::from(truth[(i, j)]) };
        cast(&Float64Array::from_iter((0..ROWS).map(|i| (i != j).then(|| spiked(i)))), &types[j]).unwrap()
    };
    let mut columns: Vec<(String, ArrayRef)> = (0..FEATURES).map(|j| (format!("s{j}"), column(j))).collect();
    // No float holds these.
    let large = numbers(&columns[9].1)
        .into_iter()
        .map(|cell| Some(((cell? as i64) << 54) + 1))
        .collect::<Int64Array>();
    columns[9].1 = Arc::new(large);
    columns.insert(
        3,
        ("note".into(), Arc::new(StringArray::from_iter_values((0..ROWS).map(|i| i.to_string())))),
    );
    let input = RecordBatch::try_from_iter(columns).unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("in.parquet", &input);
    assert_eq!(sandbox.run("decompose in.parquet -o out")["corrupted_cells"], FEATURES);

    let clean = sandbox.read("out/clean.parquet");
    for (place, field) in input.schema().fields().iter().enumerate() {
        assert_eq!(clean.schema().field(place + 1).name(), field.name());
        assert!(
            clean.column(place + 1).slice(30, ROWS - 30) == input.column(place).slice(30, ROWS - 30),
            "{field}"
        );
    }
    for j in 0..FEATURES {
        let found = numbers(&clean[&format!("s{j}")]);
        let unit = if j == 9 { (1u64 << 54) as f64 } else { 1.0 };
        assert!(
            [j, 20 + j].iter().all(|&i| (found.value(i) / unit - f64::from(truth[(i, j)])).abs() < 3.0),
            "{j}"
        );
    }
}

#[test]
fn a_vector_column_keeps_its_layout() {
    let truth = readings(1);
    let item = |cell| Arc::new(Field::new_list_field(cell, true));
    let cells = truth
        .values()
        .iter()
        .enumerate()
        .map(|(place, &cell)| (place != 3 && place / FEATURES != 5).then_some(cell.round().into()));
    let vectors = FixedSizeListArray::new(
        item(DataType::Float64),
        FEATURES as i32,
        Arc::new(Float64Array::from_iter(cells)),
        None,
    );
    let sandbox = Sandbox::new();
    for layout in [
        DataType::List(item(DataType::Int64)),
        DataType::LargeList(item(DataType::Float32)),
        DataType::FixedSizeList(item(DataType::UInt8), 10),
    ] {
        let input = cast(&vectors, &layout).unwrap();
        sandbox.write("in.parquet", &RecordBatch::try_from_iter([("x", input.clone())]).unwrap());
        sandbox.run("decompose in.parquet -o out --overwrite");
        let clean = sandbox.read("out/clean.parquet");
        assert!(clean["x"].slice(1, ROWS - 1) == input.slice(1, ROWS - 1), "{layout}");
        let first = cast(&clean["x"], vectors.data_type()).unwrap().as_fixed_size_list().value(0);
        assert!((numbers(&first).value(3) - f64::from(truth[(0, 3)])).abs() < 3.0);
    }
    sandbox.run("decompose in.parquet -o out --overwrite --no-clean");
    assert!(!sandbox.path("out/clean.parquet").exists() && sandbox.path("out/low_rank.parquet").exists());
}

#[test]
fn a_code_is_found_unasked_and_a_model_remembers_those_that_are_given() {
    let truth = readings(2);
    let sandbox = Sandbox::new();
    let is_gap = |i: usize, j: usize| (i + 3 * j).is_multiple_of(7);
    let coded = |code: f64| table(|i, j| if is_gap(i, j) { code } else { truth[(i, j)].into() });
    let is_filled = |result: &str| {
        let found = numbers(&sandbox.read(&format!("{result}/clean.parquet"))["s4"]);
        (0..ROWS).all(|i| {
            (found.value(i) - f64::from(truth[(i, 4)])).abs() <= if is_gap(i, 4) { 4.0 } else { 0.0 }
        })
    };
    sandbox.write("coded.parquet", &coded(-200.0));
    let summary = sandbox.run("decompose coded.parquet -o found");
    assert!(warnings(&summary) == ["missing_codes"] && summary["feature_details"][4]["codes"][0] == -200.0);
    assert!(is_filled("found") && summary["corrupted_cells"] == 0);
    assert_eq!(warnings(&sandbox.run("apply found coded.parquet -o again")), ["missing_codes"]);
    assert_eq!(sandbox.run("decompose coded.parquet -o kept --missing nan")["missing_cells"], 0);

    sandbox.write("zeros.parquet", &coded(0.0));
    sandbox.run("decompose zeros.parquet -o given --missing -1,0");
    let applied = sandbox.run("apply given zeros.parquet -o applied");
    assert!(
        is_filled("given") && is_filled("applied") && applied["missing_cells"] == summary["missing_cells"]
    );

    sandbox.run("segment zeros.parquet -o clusters --clusters 2 --missing 0");
    sandbox.run("apply clusters zeros.parquet -o labelled");
    let missing = |result: &str| numbers(&sandbox.read(&format!("{result}/labels.parquet"))["missing"]);
    assert!(missing("labelled") == missing("clusters") && missing("labelled").value(0) == 2.0);
}

#[test]
fn apply_names_the_feature_that_drifted_in_its_summary_and_its_report() {
    let truth = readings(3);
    let sandbox = Sandbox::new();
    sandbox.write("in.parquet", &table(|i, j| truth[(i, j)].into()));
    sandbox.write("day.parquet", &table(|i, j| f64::from(truth[(i, j)]) * if j == 6 { 1000.0 } else { 1.0 }));
    let details = &sandbox.run("decompose in.parquet -o model")["feature_details"][6];
    assert!(
        details["predictability"].as_f64() > Some(0.9)
            && (0.25..0.5).contains(&details["noise"].as_f64().unwrap())
    );
    assert_eq!(sandbox.run("apply model in.parquet -o same")["drifted_features"], serde_json::json!([]));
    let summary = sandbox.run("apply model day.parquet -o day");
    assert!(
        summary["drifted_features"] == serde_json::json!(["s6"])
            && summary["feature_details"][6]["drift"] == "broken"
    );
    let page = std::fs::read_to_string(sandbox.path("day/report.html")).unwrap();
    assert!(page.contains("<b>broken</b>") && page.contains("Worst cells"));
}
