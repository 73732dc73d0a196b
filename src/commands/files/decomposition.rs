//! `clean.parquet`, `low_rank.parquet`, `sparse.parquet` and `scores.parquet`, written in one pass over every
//! row. The carried columns are read once and shared among them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Field, Schema};

use super::clean::{CleanBlock, CleanFile};
use crate::commands::job::Workspace;
use crate::decompose::columns::{
    Float, feature_columns, feature_fields, floats, score_columns, score_fields,
};
use crate::decompose::scan::{Pass, cell_bytes, scan_bytes};
use crate::decompose::{Cleaner, DecomposeModel, Order, Parts, SparseCells, Split, Totals};
use crate::output::{JoinedFile, ParquetFile};
use crate::report::Gatherer;
use crate::runtime::{MIB, Outlook, Stage};
use crate::table::{Carried, Features, Role, Table, Window};
use crate::{Error, Result};

/// Lines of `sparse.parquet` made at once, since each repeats its row's keys.
const SPARSE_BATCH_LINES: usize = 1 << 14;

/// Bytes on disk of a row's score, counts and a few coefficients.
const SCORE_BYTES: usize = 24;

/// The size of the files, but for the carried columns and the corrupted cells.
pub fn disk_bytes(table: &Table, parts: Parts) -> u64 {
    let copies = usize::from(parts.clean) + usize::from(parts.low_rank);
    (SCORE_BYTES + copies * cell_bytes(table) * table.features().len()) as u64 * table.rows() as u64
}

/// Columns of a file beside the features and the carried ones, at most.
const OWN_COLUMNS: usize = 8;

/// The most that [`write`] holds with one worker, for a model of that `rank`.
pub fn bytes(table: &Table, rank: usize, parts: Parts, outlook: Outlook) -> usize {
    let narrow = OWN_COLUMNS + table.carried_leaves();
    let wide = narrow + if table.features().is_vector() { 0 } else { table.features().len() };
    let copies = usize::from(parts.clean) + usize::from(parts.low_rank);
    let files = 2 * ParquetFile::bytes(narrow) + copies * ParquetFile::bytes(wide);
    let originals = if parts.clean { CleanFile::reading_bytes(table, outlook) } else { 0 };
    block_bytes(table) + files + table.carried_bytes(outlook) + originals + scan_bytes(table, rank, outlook)
}

/// A block of clean rows as columns, and some lines of cells.
fn block_bytes(table: &Table) -> usize {
    2 * table.window_block_rows().min(table.rows()) * table.features().len() * cell_bytes(table) + 2 * MIB
}

/// Decomposes every row and writes the files. `gatherer` sees each block.
pub fn write(
    work: &Workspace,
    model: &DecomposeModel,
    parts: Parts,
    gatherer: &mut Gatherer,
) -> Result<Totals> {
    let write = if work.table.is_double() { write_as::<f64> } else { write_as::<f32> };
    write(work, model, parts, gatherer)
}

fn write_as<T: Float>(
    work: &Workspace,
    model: &DecomposeModel,
    parts: Parts,
    gatherer: &mut Gatherer,
) -> Result<Totals> {
    let stage = work.runtime.stage("fit rows", work.table.rows(), "rows");
    let _memory = work.runtime.reserve(block_bytes(work.table), "one block of the results")?;
    let mut files = Files::create::<T>(work, model.features(), parts)?;
    let mut totals = Totals::new(model.features().len());
    let grid = gatherer.grid.clone();
    let pick = |mut split: Split<T>, window: &Window, cleaner: &Cleaner| {
        let clean = parts
            .clean
            .then(|| CleanBlock::new(work.table, std::mem::take(&mut split.clean), &split.replaced));
        Ok((clean.transpose()?, grid.pick(window, cleaner), split))
    };
    model.scan(work.table, Pass { parts, order: Order::Kept }, &stage, pick, |(clean, shown, split)| {
        let first_row = totals.rows;
        totals.add(&split);
        gatherer.add(first_row, &split, &shown, &totals);
        files.write(first_row, split, clean)
    })?;
    files.finish(&stage)?;
    Ok(totals)
}

struct Files<'a> {
    features: &'a Features,
    carried: Carried<'a>,
    clean: Option<CleanFile<'a>>,
    low_rank: Option<JoinedFile<'a>>,
    sparse: SparseFile<'a>,
    scores: JoinedFile<'a>,
}

impl<'a> Files<'a> {
    fn create<T: Float>(work: &Workspace<'a>, features: &'a Features, parts: Parts) -> Result<Self> {
        let carried = work.table.carried(work.runtime)?;
        let schema = carried.schema();
        let create = |name, own| JoinedFile::create(work.folder, name, &schema, own, work.runtime);
        let low_rank = parts.low_rank.then(|| create("low_rank.parquet", feature_fields::<T>(features)));
        Ok(Self {
            clean: parts.clean.then(|| CleanFile::create(work, &schema)).transpose()?,
            low_rank: low_rank.transpose()?,
            sparse: SparseFile::create::<T>(work, features, &schema)?,
            scores: create("scores.parquet", score_fields())?,
            features,
            carried,
        })
    }

    /// Appends the next block.
    fn write<T: Float>(
        &mut self,
        first_row: usize,
        split: Split<T>,
        clean: Option<CleanBlock>,
    ) -> Result<()> {
        let count = split.scores.len();
        let scores = score_columns(&split);
        let low_rank = self.low_rank.is_some().then(|| feature_columns(self.features, split.low_rank));
        let mut done = 0;
        while done < count {
            let carried = self.carried.next(count - done)?;
            let length = carried.num_rows();
            let rows = first_row + done..first_row + done + length;
            let part = |column: &ArrayRef| column.slice(done, length);
            self.scores.write(rows.clone(), carried.columns(), scores.iter().map(part))?;
            if let (Some(file), Some(columns)) = (&mut self.low_rank, &low_rank) {
                file.write(rows, carried.columns(), columns.iter().map(part))?;
            }
            if let (Some(file), Some(block)) = (&mut self.clean, &clean) {
                file.write(block, first_row, done..done + length, carried.columns())?;
            }
            let [start, end] =
                [done, done + length].map(|i| split.sparse.row.partition_point(|&row| (row as usize) < i));
            for start in (start..end).step_by(SPARSE_BATCH_LINES) {
                let lines = start..end.min(start + SPARSE_BATCH_LINES);
                self.sparse.write(&split.sparse, lines, first_row, &carried, done)?;
            }
            done += length;
        }
        Ok(())
    }

    fn finish(self, stage: &Stage) -> Result<()> {
        stage.read(self.carried.take_bytes_read());
        self.clean.map(|file| file.finish(stage)).transpose()?;
        self.low_rank
            .into_iter()
            .chain([self.sparse.file, self.scores])
            .try_for_each(|file| file.finish(stage))
    }
}

/// A line for each corrupted cell, with its row's keys and times.
struct SparseFile<'a> {
    file: JoinedFile<'a>,
    /// The places of the key and time columns among the carried ones.
    keys: Vec<usize>,
    /// The features' names, unless they are the cells of a vector.
    names: Option<StringArray>,
}

impl<'a> SparseFile<'a> {
    fn create<T: Float>(work: &Workspace<'a>, features: &Features, carried: &Schema) -> Result<Self> {
        let is_key = |&place: &usize| {
            let name = carried.field(place).name();
            work.table
                .columns()
                .iter()
                .any(|column| column.name == *name && matches!(column.role, Role::Key | Role::Time))
        };
        let keys: Vec<usize> = (0..carried.fields().len()).filter(is_key).collect();
        let names = match features {
            Features::Named(names) => Some(StringArray::from_iter_values(names)),
            Features::Vector { .. } => None,
        };
        let mut own = vec![Field::new("feature", DataType::Int32, false)];
        own.extend(names.as_ref().map(|_| Field::new("name", DataType::Utf8, false)));
        own.extend(["observed", "expected", "value"].map(|name| Field::new(name, T::Arrow::DATA_TYPE, true)));
        own.push(Field::new("z", DataType::Float32, true));
        let carried = carried.project(&keys).map_err(Error::internal)?;
        Ok(Self {
            file: JoinedFile::create(work.folder, "sparse.parquet", &carried, own, work.runtime)?,
            keys,
            names,
        })
    }

    /// Appends some `lines` of the cells of the block at `first_row`. `carried` starts at its row `skipped`.
    fn write<T: Float>(
        &mut self,
        cells: &SparseCells<T>,
        lines: Range<usize>,
        first_row: usize,
        carried: &RecordBatch,
        skipped: usize,
    ) -> Result<()> {
        let rows = &cells.row[lines.clone()];
        let places = UInt32Array::from_iter_values(rows.iter().map(|row| row - skipped as u32));
        let keys =
            self.keys.iter().map(|&key| take(carried.column(key), &places, None).map_err(Error::internal));
        let keys = keys.collect::<Result<Vec<_>>>()?;

        let features = Int32Array::from(cells.feature[lines.clone()].to_vec());
        let names = self.names.as_ref().map(|names| take(names, &features, None));
        let observed = &cells.observed[lines.clone()];
        let expected = &cells.expected[lines.clone()];
        let difference = |(&a, &b): (&T, &T)| T::of(Into::<f64>::into(a) - Into::<f64>::into(b));
        let values = observed.iter().zip(expected).map(difference).collect();
        let mut own: Vec<ArrayRef> = vec![Arc::new(features)];
        own.extend(names.transpose().map_err(Error::internal)?);
        own.extend([observed.to_vec(), expected.to_vec(), values].map(floats));
        own.push(floats(cells.z[lines].to_vec()));
        self.file.write(rows.iter().map(|&row| first_row + row as usize), &keys, own)
    }
}
