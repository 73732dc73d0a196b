//! Each hand-written piece of Parquet and Arrow code beside the library call that could replace it,
//! on one thread and from the page cache. `max alloc` is the peak of the heap.

use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field};
use arrow::ipc::CompressionType;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use divan::{AllocProfiler, Bencher};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::ParquetStatisticsPolicy::SkipAll;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use subseg::Runtime;
use subseg::bench::{self, ParquetFile, Random, Sink};
use subseg::math::Matrix;
use subseg::store::Scratch;

#[global_allocator]
static ALLOCATOR: AllocProfiler = AllocProfiler::system();

/// Cells of the tables of vectors: 49 MiB.
const CELLS: usize = 12_800_000;

/// Rows of a batch in the Feather files of pandas.
const FEATHER_ROWS: usize = 65_536;

/// Rows of the Arrow files.
const ARROW_ROWS: usize = 1_000_000;

/// A folder for one input file, and a runtime of one thread.
struct Setup {
    scratch: Scratch,
    runtime: Runtime,
    path: PathBuf,
}

impl Setup {
    fn new() -> Self {
        let scratch = Scratch::temporary(None).unwrap();
        Self { path: scratch.path("table"), scratch, runtime: Runtime::new(None, Some(1)) }
    }

    /// Vectors of 16 cells, and about 100 bytes of text to carry.
    fn arrow(batch_rows: usize, codec: Option<CompressionType>) -> Self {
        let setup = Self::new();
        let text = StringArray::from_iter_values((0..ARROW_ROWS).map(|row| format!("row {row} ").repeat(9)));
        let x = vectors(ARROW_ROWS, 16).column(0).clone();
        let all = RecordBatch::try_from_iter([("x", x), ("text", Arc::new(text))]).unwrap();
        let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
        let file = File::create(&setup.path).unwrap();
        let mut writer = FileWriter::try_new_with_options(file, &all.schema(), options).unwrap();
        batches(&all, batch_rows).for_each(|batch| writer.write(&batch).unwrap());
        writer.finish().unwrap();
        setup
    }

    fn file(&self) -> File {
        File::open(&self.path).unwrap()
    }

    fn index(&self) -> usize {
        bench::index(&self.path, &self.scratch, &self.runtime).unwrap()
    }
}

/// One column of Gaussian cells.
fn vectors(rows: usize, length: usize) -> RecordBatch {
    let matrix: Matrix = Random::new(0, "libraries").gaussian(rows, length);
    let cells = Float32Array::from(matrix.values().to_vec());
    let item = Arc::new(Field::new_list_field(DataType::Float32, false));
    let vectors = FixedSizeListArray::new(item, length as i32, Arc::new(cells), None);
    RecordBatch::try_from_iter([("x", Arc::new(vectors) as ArrayRef)]).unwrap()
}

fn batches(all: &RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> {
    (0..all.num_rows()).step_by(rows).map(move |first| all.slice(first, rows.min(all.num_rows() - first)))
}

/// Opening a Parquet file of so many columns and row groups.
#[divan::bench_group(sample_count = 10)]
mod footer {
    use super::*;

    const SHAPES: [&str; 3] = ["128 x 10", "2000 x 10", "5000 x 100"];

    fn setup(shape: &str) -> Setup {
        let (columns, groups) = shape.split_once(" x ").unwrap();
        let cells: ArrayRef = Arc::new(Float32Array::from(vec![1.0; groups.parse().unwrap()]));
        let columns = (0..columns.parse().unwrap()).map(|j: usize| (format!("f{j}"), cells.clone()));
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let properties = WriterProperties::builder().set_dictionary_enabled(false);
        let properties = properties.set_max_row_group_row_count(Some(1)).build();
        let setup = Setup::new();
        let file = File::create(&setup.path).unwrap();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
        setup
    }

    #[divan::bench(args = SHAPES)]
    fn own(bencher: Bencher, shape: &str) {
        let setup = setup(shape);
        bencher.bench(|| setup.index());
    }

    #[divan::bench(args = SHAPES)]
    fn library(bencher: Bencher, shape: &str) {
        let file = setup(shape).file();
        let lean = ArrowReaderOptions::new().with_column_stats_policy(SkipAll);
        let lean = lean.with_encoding_stats_policy(SkipAll).with_size_stats_policy(SkipAll);
        bencher.bench(|| drop(ArrowReaderMetadata::load(&file, lean.clone()).unwrap()));
    }
}

/// Copying LZ4 Arrow batches of so many rows into an uncompressed file.
#[divan::bench_group(sample_count = 5)]
mod unpack {
    use super::*;

    #[divan::bench(args = [FEATHER_ROWS, ARROW_ROWS])]
    fn own(bencher: Bencher, batch_rows: usize) {
        let setup = Setup::arrow(batch_rows, Some(CompressionType::LZ4_FRAME));
        bencher.bench(|| setup.index());
    }

    #[divan::bench(args = [FEATHER_ROWS, ARROW_ROWS])]
    fn library(bencher: Bencher, batch_rows: usize) {
        let setup = Setup::arrow(batch_rows, Some(CompressionType::LZ4_FRAME));
        bencher.bench(|| {
            let reader = FileReader::try_new(setup.file(), None).unwrap();
            let sink = Sink::create(&setup.scratch.path("copy")).unwrap();
            let mut writer = FileWriter::try_new(sink, &reader.schema()).unwrap();
            reader.for_each(|batch| writer.write(&batch.unwrap()).unwrap());
            std::fs::remove_file(setup.scratch.path("copy")).unwrap();
        });
    }
}

/// Reading the text column of an Arrow file with batches of so many rows.
#[divan::bench_group(sample_count = 10)]
mod carried {
    use super::*;

    #[divan::bench(args = [1000, FEATHER_ROWS, ARROW_ROWS])]
    fn own(bencher: Bencher, batch_rows: usize) {
        let Setup { path, scratch, runtime } = Setup::arrow(batch_rows, None);
        bencher.bench(|| bench::carry(&bench::open(&path, &scratch, &runtime).unwrap(), &runtime).unwrap());
    }

    #[divan::bench(args = [1000, FEATHER_ROWS, ARROW_ROWS])]
    fn library(bencher: Bencher, batch_rows: usize) {
        let setup = Setup::arrow(batch_rows, None);
        let reader = || FileReader::try_new(setup.file(), Some(vec![1])).unwrap();
        bencher.bench(|| reader().map(|batch| batch.unwrap().num_rows()).sum::<usize>());
    }
}

/// Writing vectors of so many cells to Parquet, 1 MiB at a time, into row groups of 8 MiB.
#[divan::bench_group(sample_count = 10)]
mod vector_writer {
    use super::*;

    const LENGTHS: [usize; 3] = [8, 128, 20_000];
    const BLOCK_CELLS: usize = 1 << 18;
    const ROW_GROUP_BYTES: usize = 8 << 20;

    #[divan::bench(args = LENGTHS)]
    fn own(bencher: Bencher, length: usize) {
        let setup = Setup::new();
        let all = vectors(CELLS / length, length);
        bencher.bench(|| {
            let sink = Sink::create(&setup.path).unwrap();
            let mut file = ParquetFile::new(sink, all.schema(), &setup.runtime).unwrap();
            batches(&all, BLOCK_CELLS / length).for_each(|batch| file.write(&batch).unwrap());
            file.close().unwrap();
            std::fs::remove_file(&setup.path).unwrap();
        });
    }

    #[divan::bench(args = LENGTHS)]
    fn library(bencher: Bencher, length: usize) {
        let setup = Setup::new();
        let all = vectors(CELLS / length, length);
        let plain = WriterProperties::builder().set_dictionary_enabled(false);
        let plain = plain.set_statistics_enabled(EnabledStatistics::None).build();
        bencher.bench(|| {
            let sink = BufWriter::with_capacity(128 << 10, Sink::create(&setup.path).unwrap());
            let mut writer = ArrowWriter::try_new(sink, all.schema(), Some(plain.clone())).unwrap();
            for batch in batches(&all, BLOCK_CELLS / length) {
                writer.write(&batch).unwrap();
                if writer.in_progress_size() >= ROW_GROUP_BYTES {
                    writer.flush().unwrap();
                    writer.inner().get_ref().start_sync().unwrap();
                }
            }
            writer.close().unwrap();
            std::fs::remove_file(&setup.path).unwrap();
        });
    }
}
