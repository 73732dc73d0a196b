//! The Parquet files of a decomposition, written block by block. The carried columns are read once
//! and shared among them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Field, Schema, SchemaRef};

use crate::Result;
use crate::commands::job::Workspace;
use crate::decompose::Split;
use crate::decompose::clean::Cells;
use crate::decompose::columns::{
    Float, feature_columns, feature_fields, floats, internal, score_columns, score_fields,
};
use crate::output::{ParquetFile, joined_schema};
use crate::runtime::{MIB, Reservation, Stage};
use crate::table::{Carried, Features, Role, Table, View};

/// Lines of `sparse.parquet` made at once, since each repeats its row's keys.
const LINES: usize = 1 << 14;

/// A file whose lines start with `row` and some carried columns.
struct Joined {
    file: ParquetFile,
    schema: SchemaRef,
}

impl Joined {
    fn create(work: &Workspace, name: &str, carried: &Schema, own: Vec<Field>) -> Result<Self> {
        let schema = Arc::new(joined_schema(carried, own));
        Ok(Self { file: ParquetFile::new(work.folder.create(name)?, schema.clone(), work.runtime)?, schema })
    }

    fn write(
        &mut self,
        rows: Int64Array,
        carried: &[ArrayRef],
        own: impl IntoIterator<Item = ArrayRef>,
    ) -> Result<()> {
        let columns =
            [Arc::new(rows) as ArrayRef].into_iter().chain(carried.iter().cloned()).chain(own).collect();
        self.file.write(&RecordBatch::try_new(self.schema.clone(), columns).map_err(internal)?)
    }

    fn finish(self, work: &Workspace, stage: &Stage) -> Result<()> {
        stage.wrote(work.folder.finish(self.file.close()?)?);
        Ok(())
    }
}

/// `low_rank.parquet`, `sparse.parquet` and `scores.parquet`.
pub struct Files<'a> {
    features: &'a Features,
    carried: Carried<'a>,
    /// The places of the key and time columns among the carried ones.
    keys: Vec<usize>,
    names: Option<StringArray>,
    low_rank: Option<Joined>,
    sparse: Joined,
    scores: Joined,
    _memory: Reservation,
}

impl<'a> Files<'a> {
    /// The memory that writing takes.
    pub fn bytes(table: &Table) -> usize {
        block_bytes(table) + 3 * ParquetFile::BYTES
    }

    pub fn create<T: Float>(work: &Workspace<'a>, features: &'a Features, low_rank: bool) -> Result<Self> {
        let table = work.table;
        let memory = work.runtime.reserve(block_bytes(table), "one block of the results")?;
        let carried = table.carried(work.runtime)?;
        let schema = carried.schema();
        let is_key = |name: &str| {
            table
                .columns()
                .iter()
                .any(|column| column.name == name && matches!(column.role, Role::Key | Role::Time))
        };
        let keys: Vec<usize> =
            (0..schema.fields().len()).filter(|&i| is_key(schema.field(i).name())).collect();
        let names = match features {
            Features::Named(names) => Some(StringArray::from_iter_values(names)),
            Features::Vector { .. } => None,
        };

        let mut cell = vec![Field::new("feature", DataType::Int32, false)];
        cell.extend(names.as_ref().map(|_| Field::new("name", DataType::Utf8, false)));
        cell.extend(
            ["observed", "expected", "value"].map(|name| Field::new(name, T::Arrow::DATA_TYPE, true)),
        );
        cell.push(Field::new("z", DataType::Float32, true));
        let low_rank = low_rank
            .then(|| Joined::create(work, "low_rank.parquet", &schema, feature_fields::<T>(features)));
        Ok(Self {
            low_rank: low_rank.transpose()?,
            sparse: Joined::create(work, "sparse.parquet", &schema.project(&keys).map_err(internal)?, cell)?,
            scores: Joined::create(work, "scores.parquet", &schema, score_fields())?,
            _memory: memory,
            features,
            carried,
            keys,
            names,
        })
    }

    /// Appends the next block.
    pub fn write<T: Float>(&mut self, first_row: usize, split: Split<T>) -> Result<()> {
        let count = split.scores.len();
        let scores = score_columns(&split);
        let low_rank = self.low_rank.is_some().then(|| feature_columns(self.features, split.low_rank));
        let mut done = 0;
        while done < count {
            let carried = self.carried.next(count - done)?;
            let length = carried.num_rows();
            let rows = Int64Array::from_iter_values((done..done + length).map(|i| (first_row + i) as i64));
            let part = |column: &ArrayRef| column.slice(done, length);
            self.scores.write(rows.clone(), carried.columns(), scores.iter().map(part))?;
            if let (Some(file), Some(columns)) = (&mut self.low_rank, &low_rank) {
                file.write(rows, carried.columns(), columns.iter().map(part))?;
            }
            let [start, end] =
                [done, done + length].map(|i| split.sparse.row.partition_point(|&row| (row as usize) < i));
            for start in (start..end).step_by(LINES) {
                self.write_cells(&split.sparse, start..end.min(start + LINES), first_row, &carried, done)?;
            }
            done += length;
        }
        Ok(())
    }

    /// Appends some of a block's cells. `carried` starts at its row `skipped`.
    fn write_cells<T: Float>(
        &mut self,
        cells: &Cells<T>,
        lines: Range<usize>,
        first_row: usize,
        carried: &RecordBatch,
        skipped: usize,
    ) -> Result<()> {
        let rows = &cells.row[lines.clone()];
        let places = UInt32Array::from_iter_values(rows.iter().map(|row| row - skipped as u32));
        let keys = self.keys.iter().map(|&key| take(carried.column(key), &places, None).map_err(internal));
        let keys = keys.collect::<Result<Vec<_>>>()?;

        let features = Int32Array::from(cells.feature[lines.clone()].to_vec());
        let names =
            self.names.as_ref().map(|names| take(names, &features, None)).transpose().map_err(internal)?;
        let observed = &cells.observed[lines.clone()];
        let expected = &cells.expected[lines.clone()];
        let difference = |(&a, &b): (&T, &T)| T::of(Into::<f64>::into(a) - Into::<f64>::into(b));
        let values =
            [observed.to_vec(), expected.to_vec(), observed.iter().zip(expected).map(difference).collect()];
        let own = [Arc::new(features) as ArrayRef].into_iter().chain(names).chain(values.map(floats));
        let rows = Int64Array::from_iter_values(rows.iter().map(|&row| (first_row + row as usize) as i64));
        self.sparse.write(rows, &keys, own.chain([floats(cells.z[lines].to_vec())]))
    }

    /// Ends the files and adds them to the result.
    pub fn finish(self, work: &Workspace, stage: &Stage) -> Result<()> {
        stage.read(self.carried.take_bytes_read());
        self.low_rank
            .into_iter()
            .chain([self.sparse, self.scores])
            .try_for_each(|file| file.finish(work, stage))
    }
}

/// A block of clean rows as columns, and some lines of cells.
fn block_bytes(table: &Table) -> usize {
    2 * table.block_rows() * table.features().len() * crate::decompose::cell_bytes(table) + 2 * MIB
}

/// Writes `sample.parquet`: these `rows`, which rise, with all their columns.
pub fn write_sample<T: Float>(work: &Workspace, rows: &[usize]) -> Result<()> {
    let table = work.table;
    let stage = work.runtime.stage("write sample", rows.len(), "rows");
    let _memory =
        work.runtime.reserve(2 * rows.len() * table.features().len() * size_of::<T>(), "the sampled rows")?;
    let features = feature_columns(table.features(), table.read::<T>(&stage, rows, View::default())?);
    let mut carried = table.carried(work.runtime)?;
    let mut file =
        Joined::create(work, "sample.parquet", &carried.schema(), feature_fields::<T>(table.features()))?;
    let mut written = 0;
    for run in rows.chunk_by(|a, b| a + 1 == *b) {
        carried.seek(run[0]);
        let end = written + run.len();
        while written < end {
            work.runtime.check()?;
            let batch = carried.next(end - written)?;
            let count = batch.num_rows();
            let numbers =
                Int64Array::from_iter_values(rows[written..][..count].iter().map(|&row| row as i64));
            file.write(numbers, batch.columns(), features.iter().map(|column| column.slice(written, count)))?;
            written += count;
        }
        stage.advance(run.len());
    }
    stage.read(carried.take_bytes_read());
    file.finish(work, &stage)
}
