//! Decomposed rows as Arrow columns. NaN, which stands for "could not be fitted", becomes null.

use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Int32Array, ListArray, PrimitiveArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Field, FieldRef, Float32Type, Float64Type, Schema};
use arrow::error::ArrowError;

use super::{DecomposeModel, Split};
use crate::math::{Matrix, Real};
use crate::table::{Features, Table};
use crate::{Error, Result, Runtime};

/// A float that Arrow stores.
pub trait Float: Real + arrow::datatypes::ArrowNativeType {
    type Arrow: ArrowPrimitiveType<Native = Self>;
}

impl Float for f32 {
    type Arrow = Float32Type;
}

impl Float for f64 {
    type Arrow = Float64Type;
}

pub fn floats<T: Float>(values: Vec<T>) -> ArrayRef {
    let known = |value: T| !Into::<f64>::into(value).is_nan();
    let whole = values.iter().fold(true, |whole, &value| whole & known(value));
    let nulls =
        (!whole).then(|| NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |i| known(values[i]))));
    Arc::new(PrimitiveArray::<T::Arrow>::new(values.into(), nulls))
}

fn item<T: Float>(nullable: bool) -> FieldRef {
    Arc::new(Field::new_list_field(T::Arrow::DATA_TYPE, nullable))
}

/// The features under the input's names: one vector column, or a column each.
pub fn feature_fields<T: Float>(features: &Features) -> Vec<Field> {
    match features {
        Features::Named(names) => {
            names.iter().map(|name| Field::new(name, T::Arrow::DATA_TYPE, true)).collect()
        }
        Features::Vector { name, length, .. } => {
            vec![Field::new(name, DataType::FixedSizeList(item::<T>(true), *length as i32), false)]
        }
    }
}

/// The columns of [`feature_fields`].
pub fn feature_columns<T: Float>(features: &Features, rows: Matrix<T>) -> Vec<ArrayRef> {
    match features {
        Features::Named(_) => (0..rows.cols()).map(|j| floats(rows.column(j).collect())).collect(),
        Features::Vector { length, .. } => {
            vec![Arc::new(FixedSizeListArray::new(
                item::<T>(true),
                *length as i32,
                floats(rows.into_values()),
                None,
            ))]
        }
    }
}

/// `score`, `corrupted`, `missing` and `coefficients`.
pub fn score_fields() -> Vec<Field> {
    vec![
        Field::new("score", DataType::Float32, true),
        Field::new("corrupted", DataType::Int32, false),
        Field::new("missing", DataType::Int32, false),
        Field::new("coefficients", DataType::List(item::<f32>(false)), true),
    ]
}

/// The columns of [`score_fields`].
pub fn score_columns<T>(split: &Split<T>) -> Vec<ArrayRef> {
    let scores = floats(split.scores.clone());
    let fitted = |i: usize| !split.scores[i].is_nan();
    let values = split.coefficients.select_rows((0..split.scores.len()).filter(|&i| fitted(i))).into_values();
    let lengths = (0..split.scores.len()).map(|i| if fitted(i) { split.coefficients.cols() } else { 0 });
    let offsets = OffsetBuffer::from_lengths(lengths);
    let nulls = scores.nulls().cloned();
    vec![
        scores,
        Arc::new(Int32Array::from(split.corrupted.clone())),
        Arc::new(Int32Array::from(split.missing.clone())),
        Arc::new(ListArray::new(item::<f32>(false), offsets, floats(values), nulls)),
    ]
}

/// For errors of Arrow's that only a fault here can cause.
pub fn internal(error: ArrowError) -> Error {
    Error::Internal(error.to_string())
}

impl DecomposeModel {
    /// The `score`, `corrupted`, `missing` and `coefficients` of each row of `table`, which has this
    /// model's features, in memory.
    pub fn transform(&self, table: &Table, runtime: &Runtime) -> Result<RecordBatch> {
        let schema = Arc::new(Schema::new(score_fields()));
        let mut parts = Vec::new();
        let stage = runtime.stage("transform", table.rows(), "rows");
        self.split_table::<f32>(table, false, &stage, |_, split| {
            parts.push(RecordBatch::try_new(schema.clone(), score_columns(&split)).map_err(internal)?);
            Ok(())
        })?;
        arrow::compute::concat_batches(&schema, &parts).map_err(internal)
    }
}
