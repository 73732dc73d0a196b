//! Decomposed rows as Arrow columns. NaN, which stands for "could not be fitted", becomes null.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, FixedSizeListArray, Int32Array, ListArray, PrimitiveArray, RecordBatch,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::concat_batches;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Field, FieldRef, Float32Type, Float64Type, Schema};

use super::scan::Pass;
use super::{DecomposeModel, Order, Parts, Split};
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

fn feature_item<T: Float>() -> FieldRef {
    Arc::new(Field::new_list_field(T::Arrow::DATA_TYPE, true))
}

fn coefficient_item() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Float32, false))
}

/// The features under the input's names: one vector column, or a column each.
pub fn feature_fields<T: Float>(features: &Features) -> Vec<Field> {
    match features {
        Features::Named(names) => {
            names.iter().map(|name| Field::new(name, T::Arrow::DATA_TYPE, true)).collect()
        }
        Features::Vector { name, length, .. } => {
            vec![Field::new(name, DataType::FixedSizeList(feature_item::<T>(), *length as i32), false)]
        }
    }
}

/// The columns of [`feature_fields`].
pub fn feature_columns<T: Float>(features: &Features, rows: Matrix<T>) -> Vec<ArrayRef> {
    match features {
        Features::Named(_) => (0..rows.cols()).map(|j| floats(rows.column(j).collect())).collect(),
        Features::Vector { length, .. } => {
            vec![Arc::new(FixedSizeListArray::new(
                feature_item::<T>(),
                *length as i32,
                floats(rows.into_values()),
                None,
            ))]
        }
    }
}

/// `score`, `anomalous`, `corrupted`, `missing` and `coefficients`.
pub fn score_fields() -> Vec<Field> {
    vec![
        Field::new("score", DataType::Float32, true),
        Field::new("anomalous", DataType::Boolean, false),
        Field::new("corrupted", DataType::Int32, false),
        Field::new("missing", DataType::Int32, false),
        Field::new("coefficients", DataType::List(coefficient_item()), true),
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
        Arc::new(BooleanArray::from(split.anomalous.clone())),
        Arc::new(Int32Array::from(split.corrupted.clone())),
        Arc::new(Int32Array::from(split.missing.clone())),
        Arc::new(ListArray::new(coefficient_item(), offsets, floats(values), nulls)),
    ]
}

impl DecomposeModel {
    /// The columns of `scores.parquet` for each row of `table`, which has this model's features, in memory.
    /// Each row stands alone.
    pub fn transform(&self, table: &Table, runtime: &Runtime) -> Result<RecordBatch> {
        let schema = Arc::new(Schema::new(score_fields()));
        let mut batches = Vec::new();
        let stage = runtime.stage("transform", table.rows(), "rows");
        let keep = |columns| {
            batches.push(RecordBatch::try_new(schema.clone(), columns).map_err(Error::internal)?);
            Ok(())
        };
        let pass = Pass { parts: Parts::NONE, order: Order::Ignored };
        self.scan::<f32, _>(table, pass, &stage, |split, _, _| Ok(score_columns(&split)), keep)?;
        concat_batches(&schema, &batches).map_err(Error::internal)
    }

    /// The rows of `table`, which has this model's features, with their gaps filled and their wrong cells
    /// repaired, in memory. A gap that cannot be filled is NaN.
    pub fn clean(&self, table: &Table, order: Order, runtime: &Runtime) -> Result<Matrix<f64>> {
        let mut rows = Matrix::zeros(0, self.features().len());
        let stage = runtime.stage("clean", table.rows(), "rows");
        let pass = Pass { parts: Parts { clean: true, low_rank: false }, order };
        self.scan(
            table,
            pass,
            &stage,
            |split, _, _| Ok(split.clean),
            |block| {
                rows.append(&block);
                Ok(())
            },
        )?;
        Ok(rows)
    }
}
