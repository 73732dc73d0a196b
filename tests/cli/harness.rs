//! A temporary folder to run the binary in, and readers for what it writes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeListArray, Float32Array, RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Int32Type};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;
use subseg::math::Matrix;
use tempfile::TempDir;

pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The binary with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_subseg"));
        command
            .args(arguments.split(' '))
            .current_dir(self.0.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn attempt(&self, arguments: &str) -> Run {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Runs a command that must succeed, and returns what it prints under `--json`.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Value {
        let run = self.attempt(&format!("{arguments} --json"));
        assert_eq!(run.status, 0, "{arguments}: {}", run.stderr);
        serde_json::from_str(&run.stdout).unwrap()
    }

    /// Runs a command that must end with `status` and one message that has all of `words`.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, status: i32, words: &[&str]) {
        let run = self.attempt(&format!("{arguments} --quiet"));
        assert!(
            run.status == status && words.iter().all(|word| run.stderr.contains(word)),
            "{arguments}: {run:?}"
        );
    }

    pub fn write(&self, name: &str, batch: &RecordBatch) {
        let mut writer =
            ArrowWriter::try_new(File::create(self.path(name)).unwrap(), batch.schema(), None).unwrap();
        writer.write(batch).unwrap();
        writer.close().unwrap();
    }

    /// Writes `matrix` as a Parquet file with one vector column, `x`.
    pub fn save(&self, name: &str, matrix: &Matrix) {
        let item = Arc::new(Field::new_list_field(DataType::Float32, true));
        let values = Arc::new(Float32Array::from(matrix.values().to_vec()));
        let column: ArrayRef = Arc::new(FixedSizeListArray::new(item, matrix.cols() as i32, values, None));
        self.write(name, &RecordBatch::try_from_iter([("x", column)]).unwrap());
    }

    pub fn read(&self, name: &str) -> RecordBatch {
        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(self.path(name)).unwrap())
            .unwrap()
            .build()
            .unwrap();
        let schema = reader.schema();
        arrow::compute::concat_batches(&schema, &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
    }

    /// The column `cluster` of a result.
    pub fn clusters(&self, result: &str) -> Vec<Option<i32>> {
        self.read(&format!("{result}/labels.parquet"))["cluster"].as_primitive::<Int32Type>().iter().collect()
    }

    /// Its column `cluster_path`, with no groups for a null.
    pub fn paths(&self, result: &str) -> Vec<Vec<i32>> {
        let groups = |path: ArrayRef| path.as_primitive::<Int32Type>().values().to_vec();
        let labels = self.read(&format!("{result}/labels.parquet"));
        labels["cluster_path"].as_list::<i32>().iter().map(|path| path.map_or(Vec::new(), groups)).collect()
    }

    /// The names in the folder, hidden ones included, in order.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// The codes of a summary's warnings.
pub fn warnings(summary: &Value) -> Vec<&str> {
    summary["warnings"].as_array().unwrap().iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}

/// The share of rows that are right when true and found clusters are paired, largest overlap first.
pub fn accuracy(truth: &[usize], found: &[Option<i32>]) -> f64 {
    let mut overlaps = HashMap::<(usize, i32), usize>::new();
    for (&truth, found) in truth.iter().zip(found) {
        found.inspect(|&found| *overlaps.entry((truth, found)).or_default() += 1);
    }
    let mut right = 0;
    while let Some((&pair, &rows)) = overlaps.iter().max_by_key(|&(pair, rows)| (rows, pair)) {
        overlaps.retain(|other, _| other.0 != pair.0 && other.1 != pair.1);
        right += rows;
    }
    right as f64 / truth.len().min(found.len()) as f64
}
