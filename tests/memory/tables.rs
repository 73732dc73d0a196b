//! Seeded tables of many shapes, saved in many ways.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, FixedSizeListArray, Float32Array, ListArray, RecordBatch, StringArray,
    TimestampMillisecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use arrow::ipc::writer::FileWriter;
use parquet::arrow::ArrowWriter;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use subseg::math::Matrix;

const SUBSPACE_DIMENSION: usize = 5;

#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub rows: usize,
    pub features: usize,
    pub content: Content,
    pub layout: Layout,
    pub format: Format,
    pub carried: Carried,
    pub files: usize,
}

#[derive(Debug, Clone, Copy)]
pub enum Content {
    Subspaces(usize),
    Blobs(usize),
    /// Of that rank, with a tenth of the cells wrong.
    LowRank(usize),
    Noise,
    /// That many distinct rows, of which one is zero.
    Repeats(usize),
}

/// The columns beside the features.
#[derive(Debug, Clone, Copy)]
pub enum Carried {
    Nothing,
    /// That many columns, which are short but for one row.
    Texts {
        columns: usize,
        longest: usize,
    },
    /// Lists of one time, which take no room in Parquet. Some rows in a run have that many items.
    Lists {
        longest: usize,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layout {
    Vector,
    Floats,
    Doubles,
    Integers,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Parquet,
    Arrow,
    Csv,
}

impl Shape {
    /// Of about that many `cells`.
    pub fn random(cells: usize, random: &mut ChaCha8Rng) -> Self {
        let features = *[2, 12, 64, 256, 768, 3000, 20_000].choose(random).unwrap();
        let count = *[3, 10, 30].choose(random).unwrap();
        let contents = [
            Content::Subspaces(count),
            Content::Blobs(10 * count),
            Content::LowRank(count),
            Content::Noise,
            Content::Repeats(100 * count),
        ];
        let layouts = [Layout::Vector, Layout::Vector, Layout::Floats, Layout::Doubles, Layout::Integers];
        let layout = *layouts.choose(random).unwrap();
        let formats = [Format::Parquet, Format::Parquet, Format::Arrow, Format::Csv];
        let format =
            *formats[..formats.len() - usize::from(layout == Layout::Vector)].choose(random).unwrap();
        let carried = [
            Carried::Nothing,
            Carried::Nothing,
            Carried::Texts { columns: 1, longest: 200 },
            Carried::Texts { columns: 24, longest: 1 << 20 },
            Carried::Texts { columns: 1, longest: 12 << 20 },
            Carried::Lists { longest: 1 << 16 },
        ];
        Self {
            rows: (cells / features.max(32)).max(64),
            features,
            content: *contents.choose(random).unwrap(),
            layout,
            format,
            carried: *carried[..if format == Format::Csv { 3 } else { carried.len() }]
                .choose(random)
                .unwrap(),
            files: *[1, 1, 7].choose(random).unwrap(),
        }
    }

    /// Whether `decompose` may find a higher rank than the least budget is planned for.
    pub fn has_unusual_rank(self) -> bool {
        let rank = match self.content {
            Content::Subspaces(count) => SUBSPACE_DIMENSION * count,
            Content::Blobs(rank) | Content::LowRank(rank) => rank,
            Content::Noise => 0,
            Content::Repeats(count) => count,
        };
        self.features > 800 && rank > 32
    }

    pub fn save(self, folder: &Path, random: &mut ChaCha8Rng) {
        fs::create_dir(folder).unwrap();
        let batch = self.batch(random);
        for part in 0..self.files {
            let [first, end] = [part, part + 1].map(|part| part * self.rows / self.files);
            let batch = batch.slice(first, end - first);
            let name = format!("{part}.{:?}", self.format).to_lowercase();
            let file = BufWriter::new(File::create(folder.join(name)).unwrap());
            match self.format {
                Format::Parquet => {
                    let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
                    writer.write(&batch).and_then(|()| writer.close()).unwrap();
                }
                Format::Arrow => {
                    let mut writer = FileWriter::try_new(file, &batch.schema()).unwrap();
                    writer.write(&batch).and_then(|()| writer.finish()).unwrap();
                }
                Format::Csv => write_csv(&batch, file),
            }
        }
    }

    fn batch(self, random: &mut ChaCha8Rng) -> RecordBatch {
        let cells = self.cells(random);
        let column = |j: usize, data_type| {
            let cells: Float32Array = cells.column(j).map(|cell| 100.0 * cell).collect();
            (format!("sensor_{j}"), cast(&cells, data_type).unwrap())
        };
        let named = |data_type| Vec::from_iter((0..self.features).map(|j| column(j, data_type)));
        let mut columns = match self.layout {
            Layout::Vector => {
                let item = Arc::new(Field::new_list_field(DataType::Float32, true));
                let cells = Arc::new(Float32Array::from(cells.values().to_vec()));
                let vectors = FixedSizeListArray::new(item, self.features as i32, cells, None);
                vec![("x".to_owned(), Arc::new(vectors) as ArrayRef)]
            }
            Layout::Floats => named(&DataType::Float32),
            Layout::Doubles => named(&DataType::Float64),
            Layout::Integers => named(&DataType::Int64),
        };
        columns.extend(
            self.carried(random).into_iter().enumerate().map(|(j, cells)| (format!("note_{j}"), cells)),
        );
        RecordBatch::try_from_iter(columns).unwrap()
    }

    fn carried(self, random: &mut ChaCha8Rng) -> Vec<ArrayRef> {
        let long = random.random_range(0..self.rows);
        match self.carried {
            Carried::Nothing => vec![],
            Carried::Texts { columns, longest } => {
                let mut text = |row| {
                    let bytes = if row == long { longest } else { 100 };
                    String::from_iter((0..bytes / 9).map(|_| format!("{:08x} ", random.next_u32())))
                };
                let column =
                    |_| Arc::new(StringArray::from_iter_values((0..self.rows).map(&mut text))) as ArrayRef;
                (0..columns).map(column).collect()
            }
            Carried::Lists { longest } => {
                let lengths = (0..self.rows).map(|row| if row.abs_diff(long) < 50 { longest } else { 2 });
                let items = Arc::new(TimestampMillisecondArray::from_value(1, lengths.clone().sum()));
                let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
                vec![Arc::new(ListArray::new(item, OffsetBuffer::from_lengths(lengths), items, None))]
            }
        }
    }

    fn cells(self, random: &mut ChaCha8Rng) -> Matrix {
        let (groups, dimension, noise) = match self.content {
            Content::Subspaces(count) => (count, SUBSPACE_DIMENSION, 0.02),
            Content::Blobs(count) => (count, 1, 0.3),
            Content::LowRank(rank) => (1, rank, 0.02),
            Content::Noise => (1, 0, 1.0),
            Content::Repeats(count) => (count, 1, 0.0),
        };
        let axes: Matrix =
            Matrix::from_fn(groups * dimension, self.features, |_, _| random.sample(StandardNormal));
        let mut cells: Matrix =
            Matrix::from_fn(self.rows, self.features, |_, _| noise * random.sample::<f32, _>(StandardNormal));
        for row in cells.iter_rows_mut() {
            let group = random.random_range(0..groups);
            for axis in group * dimension..(group + 1) * dimension {
                let along = match self.content {
                    Content::Blobs(_) => 1.0,
                    Content::Repeats(_) => f32::from(group > 0),
                    _ => random.sample(StandardNormal),
                };
                row.iter_mut().zip(axes.row(axis)).for_each(|(cell, part)| *cell += along * part);
            }
            if matches!(self.content, Content::LowRank(_)) {
                row.iter_mut().filter(|_| random.random_bool(0.1)).for_each(|cell| *cell += 50.0);
            }
        }
        cells
    }
}

fn write_csv(batch: &RecordBatch, file: impl Write) {
    let mut writer = csv::Writer::from_writer(file);
    writer.write_record(batch.schema().fields().iter().map(|field| field.name())).unwrap();
    for row in 0..batch.num_rows() {
        let cell = |column: &ArrayRef| arrow::util::display::array_value_to_string(column, row).unwrap();
        writer.write_record(batch.columns().iter().map(cell)).unwrap();
    }
}
