//! Opening, scanning and slicing 100,000 rows of 128 features in each layout, from the page cache.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::PathBuf;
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
use subseg::bench::{self, Random};
use subseg::math::Matrix;
use subseg::store::Scratch;

const ROWS: usize = 100_000;
const FEATURES: usize = 128;
const LAYOUTS: [&str; 4] = ["vectors.parquet", "columns.parquet", "vectors.arrow", "columns.arrow"];

fn write(layout: &str, scratch: &Scratch) -> PathBuf {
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
    path
}

#[divan::bench(args = LAYOUTS, sample_count = 10)]
fn scan(bencher: Bencher, layout: &str) {
    let scratch = Scratch::temporary(None).unwrap();
    let runtime = Runtime::default();
    let table = bench::open(&write(layout, &scratch), &scratch, &runtime).unwrap();
    bencher
        .counter(BytesCount::of_many::<f32>(ROWS * FEATURES))
        .bench(|| bench::scan(&table, &runtime).unwrap());
}

/// Sixteen runs of sixteen rows.
#[divan::bench(args = LAYOUTS, sample_count = 10)]
fn slices(bencher: Bencher, layout: &str) {
    let scratch = Scratch::temporary(None).unwrap();
    let runtime = Runtime::default();
    let table = bench::open(&write(layout, &scratch), &scratch, &runtime).unwrap();
    let rows: Vec<usize> = (0..ROWS).filter(|row| row % (ROWS / 16) < 16).collect();
    bencher.bench(|| bench::read(&table, &rows, &runtime).unwrap());
}

#[divan::bench(sample_count = 3)]
fn convert_text(bencher: Bencher) {
    let scratch = Scratch::temporary(None).unwrap();
    let runtime = Runtime::default();
    let path = write("columns.csv", &scratch);
    let open = || bench::open(&path, &scratch, &runtime).unwrap().rows();
    bencher.counter(BytesCount::new(fs::metadata(&path).unwrap().len())).bench(open);
}
