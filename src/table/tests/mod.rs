//! Tests of the table as a whole, and the writers and readers that they share.

mod carried;
mod damage;
mod layouts;
mod listing;
mod roles;
mod text;
mod writers;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::{Block, Features, Inputs, Role, Scan, Selection, Table, View};
use crate::math::Matrix;
use crate::runtime::MIB;
use crate::store::Scratch;
use crate::{Result, Runtime};

/// How an Arrow file is written.
#[derive(Clone, Copy)]
struct Ipc {
    batch_rows: usize,
    is_stream: bool,
    codec: Option<CompressionType>,
}

/// How a `.npy` file is written.
#[derive(PartialEq)]
enum Order {
    C,
    Fortran,
}

/// An uncompressed file of one batch.
const ONE_BATCH: Ipc = Ipc { batch_rows: usize::MAX, is_stream: false, codec: None };

/// A folder for input files and scratch, and a runtime.
struct Setup {
    scratch: Scratch,
    runtime: Runtime,
}

impl Setup {
    fn new() -> Self {
        Self::with(Runtime::new(Some(1024 * MIB), Some(3)))
    }

    fn with(runtime: Runtime) -> Self {
        Self { scratch: Scratch::temporary(None).unwrap(), runtime }
    }

    /// The path of a new file, with its folders made.
    fn path(&self, name: &str) -> PathBuf {
        let path = self.scratch.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    fn parquet(&self, name: &str, batch: &RecordBatch, properties: Option<WriterProperties>) -> PathBuf {
        let mut writer =
            ArrowWriter::try_new(File::create(self.path(name)).unwrap(), batch.schema(), properties).unwrap();
        writer.write(batch).unwrap();
        writer.close().unwrap();
        self.path(name)
    }

    fn arrow(&self, name: &str, batch: &RecordBatch, layout: Ipc) -> PathBuf {
        let Ipc { batch_rows: rows, is_stream, codec } = layout;
        let file = File::create(self.path(name)).unwrap();
        let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
        let batches = (0..batch.num_rows())
            .step_by(rows)
            .map(|first| batch.slice(first, rows.min(batch.num_rows() - first)));
        if is_stream {
            let mut writer = StreamWriter::try_new_with_options(file, &batch.schema(), options).unwrap();
            batches.for_each(|batch| writer.write(&batch).unwrap());
            writer.finish().unwrap();
        } else {
            let mut writer = FileWriter::try_new_with_options(file, &batch.schema(), options).unwrap();
            batches.for_each(|batch| writer.write(&batch).unwrap());
            writer.finish().unwrap();
        }
        self.path(name)
    }

    fn npy(&self, name: &str, descr: &str, order: Order, shape: &str, body: &[u8]) -> PathBuf {
        let order = if order == Order::Fortran { "True" } else { "False" };
        let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
        let length = (header.len() as u16).to_le_bytes();
        self.file(name, [b"\x93NUMPY\x01\0", &length[..], header.as_bytes(), body].concat())
    }

    fn open(&self, path: &Path) -> Result<Table> {
        self.open_with(path, &Selection::default(), None)
    }

    fn open_with(&self, path: &Path, selection: &Selection, model: Option<&Features>) -> Result<Table> {
        let inputs = Inputs::list(&[path.to_owned()], is_result)?;
        let table = Table::open(&inputs, selection, model, &self.scratch, &self.runtime)?;
        table.admit(&|_| 0, &self.runtime)?;
        Ok(table)
    }

    /// All rows, through a scan whose blocks are checked on the way.
    fn scan(&self, table: &Table, view: View) -> Result<Matrix> {
        let mut all = Matrix::zeros(0, view.features.map_or(table.features().len(), <[usize]>::len));
        let work = |(): &mut (), block: Block| {
            assert_eq!(block.complete, !block.values.values().iter().any(|value| value.is_nan()));
            assert_eq!(block.values.rows(), table.block_rows().min(table.rows() - block.first_row));
            Ok((block.first_row, block.values.clone()))
        };
        let keep = |(first_row, block): (usize, Matrix)| {
            assert_eq!(first_row, all.rows());
            all.append(&block);
            Ok(())
        };
        let stage = &self.runtime.uncounted_stage("scan");
        let result_bytes = size_of::<f32>() * table.block_rows() * table.features().len();
        table.scan(Scan { stage, view, state_bytes: 0, result_bytes }, || (), work, keep)?;
        Ok(all)
    }

    fn cells(&self, path: &Path) -> Result<Matrix> {
        self.scan(&self.open(path)?, View::default())
    }

    fn carried(&self, table: &Table) -> Result<RecordBatch> {
        let mut carried = table.carried(&self.runtime)?;
        let mut batches = vec![];
        let mut left = table.rows();
        while left > 0 {
            batches.push(carried.next(left.min(777))?);
            left -= batches[batches.len() - 1].num_rows();
        }
        Ok(concat_batches(&carried.schema(), &batches).unwrap())
    }

    fn warnings(&self) -> Vec<String> {
        self.runtime.journal().warnings.drain(..).map(|warning| warning.code).collect()
    }
}

fn is_result(folder: &Path) -> bool {
    folder.join("summary.json").is_file()
}

/// The rows as a vector column, with nulls for NaN.
fn vectors(matrix: &Matrix) -> ArrayRef {
    let values: Float32Array =
        matrix.values().iter().map(|&value| (!value.is_nan()).then_some(value)).collect();
    let item = Arc::new(Field::new_list_field(DataType::Float32, true));
    Arc::new(FixedSizeListArray::new(item, matrix.cols() as i32, Arc::new(values), None))
}

/// A column `f0`, `f1`, ... for each feature, with nulls for NaN.
fn columns(matrix: &Matrix) -> Vec<(String, ArrayRef)> {
    let column =
        |j| matrix.column(j).map(|value| (!value.is_nan()).then_some(value)).collect::<Float32Array>();
    (0..matrix.cols()).map(|j| (format!("f{j}"), Arc::new(column(j)) as ArrayRef)).collect()
}

fn batch<S: AsRef<str>>(columns: impl IntoIterator<Item = (S, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))
        .unwrap()
}

#[track_caller]
fn assert_same(found: &Matrix, expected: &Matrix, what: &str) {
    assert_eq!((found.rows(), found.cols()), (expected.rows(), expected.cols()), "{what}");
    let differs =
        found.values().iter().zip(expected.values()).position(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
    let differs = differs.map(|cell| (cell / found.cols(), cell % found.cols(), found.values()[cell]));
    assert_eq!(differs, None, "{what}");
}

/// Asserts an error of that status, whose message has all of `words`.
#[track_caller]
fn assert_refused<T>(outcome: Result<T>, status: u8, words: &[&str]) {
    let error = outcome.err().unwrap_or_else(|| panic!("accepted, where {words:?} was expected"));
    assert!(error.status() == status && words.iter().all(|word| error.to_string().contains(word)), "{error}");
}
