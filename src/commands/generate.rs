//! Test tables of any size whose truth is known, streamed to Parquet a block at a time.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, Int32Array, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field};
use parquet::file::metadata::ParquetMetaDataReader;

use crate::math::{Matrix, Packed, Random, dense};
use crate::output::{ParquetFile, access};
use crate::runtime::Tasks;
use crate::store::Scratch;
use crate::store::disk::{self, Sink};
use crate::{Error, Result, Runtime};

/// Cells in a block.
const BLOCK_CELLS: usize = 1 << 18;

/// The key in a Parquet footer that marks a generated table.
const GENERATED_KEY: &str = "subseg.generated";

/// Rows drawn from a union of random subspaces. The columns are `x` and the truth, `label`.
#[derive(Debug, Clone, Copy)]
pub struct Subspaces {
    /// The count of subspaces, which are equally likely.
    pub clusters: usize,
    /// The dimension of each.
    pub dimension: usize,
    /// The standard deviation of the noise in each cell. Coefficients are standard normal.
    pub noise: f32,
}

/// A low-rank table with sparse corruptions. The columns are `x` and the truth, `truth`, which is a
/// struct so that it is carried and not taken for features: its fields are `clean` and `corrupted`.
#[derive(Debug, Clone, Copy)]
pub struct LowRank {
    /// The rank before corruption, when the cells have a variance of about one.
    pub rank: usize,
    /// The share of cells that are corrupted, by up to ten.
    pub corrupted: f64,
    /// The share of cells that are missing.
    pub missing: f64,
    /// The standard deviation of the noise in each cell.
    pub noise: f32,
}

/// A kind of table.
#[derive(Debug, Clone, Copy)]
pub enum Recipe {
    /// For `segment`.
    Subspaces(Subspaces),
    /// For `decompose`.
    LowRank(LowRank),
}

/// A table that can be drawn a block at a time.
pub struct Generator {
    recipe: Recipe,
    features: usize,
    /// The subspaces' bases one after another, or the clean table's row space.
    span: Packed,
    random: Random,
}

impl Generator {
    /// Draws the subspaces.
    pub fn new(recipe: Recipe, features: usize, seed: u64) -> Result<Self> {
        let (count, dimension) = recipe.shape();
        if dimension > features {
            return Err(Error::Options(format!("{dimension} dimensions do not fit in {features} features")));
        }
        let mut random = Random::new(seed, "generate");
        let mut span = Matrix::zeros(0, features);
        for _ in 0..count {
            span.append(&match recipe {
                Recipe::Subspaces(_) => dense::orthonormal_rows(&random.gaussian(dimension, features)).cast(),
                Recipe::LowRank(_) => {
                    random.gaussian::<f32>(dimension, features).map(|value| value / (dimension as f32).sqrt())
                }
            });
        }
        Ok(Self { recipe, features, span: Packed::new(&span), random })
    }

    /// The `index`th block, of `rows` rows.
    pub fn block(&self, index: usize, rows: usize) -> RecordBatch {
        let mut random = self.random.fork(index);
        let (count, dimension) = self.recipe.shape();
        let labels: Vec<usize> = (0..rows).map(|_| random.below(count)).collect();
        let coefficient =
            |i: usize, j: usize| if j / dimension == labels[i] { random.normal() as f32 } else { 0.0 };
        let clean = self.span.product(&Matrix::from_fn(rows, count * dimension, coefficient));
        let (Recipe::Subspaces(Subspaces { noise, .. }) | Recipe::LowRank(LowRank { noise, .. })) =
            self.recipe;
        let mut values =
            clean.map(|value| if noise > 0.0 { value + noise * random.normal() as f32 } else { value });

        let (name, truth): (_, ArrayRef) = match self.recipe {
            Recipe::Subspaces(_) => {
                ("label", Arc::new(Int32Array::from_iter_values(labels.iter().map(|&label| label as i32))))
            }
            Recipe::LowRank(recipe) => {
                let counts = values.iter_rows_mut().map(|row| recipe.spoil(row, &mut random));
                let counts: ArrayRef = Arc::new(Int32Array::from_iter_values(counts));
                let fields = vec![("clean", vectors(clean)), ("corrupted", counts)];
                ("truth", Arc::new(StructArray::try_from(fields).expect("the fields have one length")))
            }
        };
        RecordBatch::try_from_iter([("x", vectors(values)), (name, truth)])
            .expect("the columns have one length")
    }

    /// Writes `rows` rows to `path`, which appears whole or not at all. Returns its length.
    pub fn write(&self, rows: usize, path: &Path, runtime: &Runtime) -> Result<u64> {
        let absolute = std::path::absolute(path).map_err(Error::storage(path))?;
        let parent = absolute.parent().unwrap_or(&absolute);
        disk::create_folder(parent)?;
        disk::require_space(parent, (rows as u64).saturating_mul(4 * self.features as u64))?;
        let scratch = Scratch::temporary(Some(parent))?;
        let stage = runtime.stage("generate", rows, "rows");
        let mut file =
            ParquetFile::new(Sink::create(&scratch.path("table.part"))?, self.block(0, 0).schema(), runtime)?;
        file.mark(GENERATED_KEY);
        let (count, dimension) = self.recipe.shape();
        let width = self.features.max(count * dimension);
        let block = (BLOCK_CELLS / width).max(1);
        let draw = |_: &mut (), index: usize| Ok(self.block(index, block.min(rows - index * block)));
        runtime.map_ordered(
            Tasks { count: rows.div_ceil(block), worker_bytes: 24 * block * width },
            || (),
            draw,
            |batch| {
                stage.advance(batch.num_rows());
                file.write(&batch)
            },
        )?;
        let sink = file.close()?;
        sink.sync()?;
        access::inherit(sink.path(), path)?;
        disk::rename(sink.path(), path)?;
        stage.wrote(sink.bytes());
        Ok(sink.bytes())
    }
}

/// Whether `path` is a table that [`Generator::write`] wrote.
pub fn is_generated(path: &Path) -> bool {
    let is_marked = || {
        let metadata =
            ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(path).ok()?).ok()?;
        Some(metadata.file_metadata().key_value_metadata()?.iter().any(|pair| pair.key == GENERATED_KEY))
    };
    is_marked() == Some(true)
}

impl Recipe {
    /// The bytes that a [`Generator`] holds for it.
    pub fn bytes(self, features: usize) -> usize {
        let (count, dimension) = self.shape();
        count.saturating_add(3).saturating_mul(dimension).saturating_mul(features).saturating_mul(12)
    }

    /// The count of subspaces, and the dimension of each.
    fn shape(self) -> (usize, usize) {
        match self {
            Self::Subspaces(Subspaces { clusters, dimension, .. }) => (clusters, dimension),
            Self::LowRank(LowRank { rank, .. }) => (1, rank),
        }
    }
}

impl LowRank {
    /// Corrupts and hides cells of `row`, and returns the count of corrupted ones.
    fn spoil(self, row: &mut [f32], random: &mut Random) -> i32 {
        let mut count = 0;
        for cell in row {
            let draw = random.uniform();
            if draw < self.missing {
                *cell = f32::NAN;
            } else if draw < self.missing + self.corrupted {
                *cell += (20.0 * random.uniform() - 10.0) as f32;
                count += 1;
            }
        }
        count
    }
}

fn vectors(matrix: Matrix) -> ArrayRef {
    let item = Arc::new(Field::new_list_field(DataType::Float32, true));
    let length = matrix.cols() as i32;
    Arc::new(FixedSizeListArray::new(item, length, Arc::new(Float32Array::from(matrix.into_values())), None))
}
