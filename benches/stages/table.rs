//! Opening, scanning and slicing 100,000 rows of 128 features in each layout, from the page cache.

use std::fmt::Write;
use std::fs::{self, File};
use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, RecordBatch};
use arrow::datatypes::{DataType, Field};
use arrow::ipc::writer::FileWriter;
use divan::Bencher;
use divan::counter::BytesCount;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use subseg::Runtime;
use subseg::math::{Matrix, Random};
use subseg::store::Scratch;
use subseg::table::{Inputs, Scan, Selection, Table, View};

const ROWS: usize = 100_000;
const FEATURES: usize = 128;
const LAYOUTS: [&str; 4] = ["vectors.parquet", "columns.parquet", "vectors.arrow", "columns.arrow"];

fn write(layout: &str, scratch: &Scratch) -> Inputs {
    let matrix: Matrix = Random::new(0, "table").gaussian(ROWS, FEATURES);
    let path = scratch.path(layout);
    let columns: Vec<(String, ArrayRef)> = if layout.starts_with("vectors") {
        let item = Arc::new(Field::new_list_field(DataType::Float32, true));
        let values = Arc::new(Float32Array::from(matrix.values().to_vec()));
        vec![("x".into(), Arc::new(FixedSizeListArray::new(item, FEATURES as i32, values, None)))]
    } else {
        (0..FEATURES)
            .map(|j| (format!("f{j}"), Arc::new(Float32Array::from_iter_values(matrix.column(j))) as _))
            .collect()
    };
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let file = File::create(&path).unwrap();
    if layout.ends_with("parquet") {
        let properties =
            WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_enabled(false);
        let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
    } else if layout.ends_with("arrow") {
        let mut writer = FileWriter::try_new(file, &batch.schema()).unwrap();
        writer.write(&batch).unwrap();
        writer.finish().unwrap();
    } else {
        let mut text = String::new();
        for (cell, value) in matrix.values().iter().enumerate() {
            write!(text, "{value}{}", if (cell + 1) % FEATURES == 0 { '\n' } else { ',' }).unwrap();
        }
        fs::write(&path, text).unwrap();
    }
    Inputs::list(&[path], |_| false).unwrap()
}

#[divan::bench(args = LAYOUTS, sample_count = 10)]
fn scan(bencher: Bencher, layout: &str) {
    let scratch = Scratch::temporary(None).unwrap();
    let runtime = Runtime::default();
    let table =
        Table::open(&write(layout, &scratch), &Selection::default(), None, &scratch, &runtime).unwrap();
    bencher.counter(BytesCount::of_many::<f32>(ROWS * FEATURES)).bench(|| {
        let stage = runtime.stage("scan", ROWS, "rows");
        table
            .scan(
                Scan { stage: &stage, view: View::default(), state_bytes: 0, result_bytes: 0 },
                || (),
                |(), _| Ok(()),
                Ok,
            )
            .unwrap();
    });
}

/// Sixteen runs of sixteen rows.
#[divan::bench(args = LAYOUTS, sample_count = 10)]
fn slices(bencher: Bencher, layout: &str) {
    let scratch = Scratch::temporary(None).unwrap();
    let runtime = Runtime::default();
    let table =
        Table::open(&write(layout, &scratch), &Selection::default(), None, &scratch, &runtime).unwrap();
    let rows: Vec<usize> = (0..ROWS).filter(|row| row % (ROWS / 16) < 16).collect();
    bencher.bench(|| table.read::<f32>(&runtime.uncounted_stage("read"), &rows, View::default()).unwrap());
}

#[divan::bench(sample_count = 3)]
fn convert_text(bencher: Bencher) {
    let scratch = Scratch::temporary(None).unwrap();
    let runtime = Runtime::default();
    let inputs = write("columns.csv", &scratch);
    let open = || Table::open(&inputs, &Selection::default(), None, &scratch, &runtime).unwrap().rows();
    bencher.counter(BytesCount::new(inputs.bytes())).bench(open);
}
