//! A table that is already in memory, as Arrow batches.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, Float64Array, RecordBatch};
use arrow::datatypes::{Field, Fields};

use crate::math::{Matrix, Real};
use crate::table::columns::describe;
use crate::table::source::{Cursor, Request, Source};
use crate::{InputError, Result};

pub(crate) struct MemorySource {
    fields: Fields,
    batches: Vec<RecordBatch>,
    /// The row after each batch.
    ends: Vec<usize>,
}

impl MemorySource {
    pub fn new(batches: Vec<RecordBatch>) -> Result<Self> {
        if batches.iter().any(|batch| batch.schema_ref().fields() != batches[0].schema_ref().fields()) {
            return Err(InputError::new("the batches have different columns", "give them one schema").into());
        }
        let fields = batches.first().map(|batch| describe(batch.schema_ref())).unwrap_or_default();
        let mut ends: Vec<usize> = batches.iter().map(RecordBatch::num_rows).collect();
        (1..ends.len()).for_each(|batch| ends[batch] += ends[batch - 1]);
        Ok(Self { fields: fields.into(), batches, ends })
    }

    /// One vector column, which takes over the matrix's allocation.
    pub fn from_matrix<T: Real>(name: &str, matrix: Matrix<T>) -> Self {
        let rows = matrix.rows();
        let length = i32::try_from(matrix.cols()).expect("under 2^31 features");
        let values: ArrayRef = match bytemuck::try_cast_vec::<T, f32>(matrix.into_values()) {
            Ok(values) => Arc::new(Float32Array::from(values)),
            Err((_, values)) => Arc::new(Float64Array::from(bytemuck::cast_vec::<T, f64>(values))),
        };
        let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let vectors = FixedSizeListArray::try_new_with_length(item, length, values, None, rows);
        let batch =
            vectors.and_then(|vectors| RecordBatch::try_from_iter([(name, Arc::new(vectors) as ArrayRef)]));
        let batch = batch.expect("a matrix has whole rows");
        Self { fields: batch.schema_ref().fields().clone(), batches: vec![batch], ends: vec![rows] }
    }
}

impl Source for MemorySource {
    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    fn cursor<'a>(&'a self, column: usize, _: Request<'a>) -> Result<Box<dyn Cursor + 'a>> {
        Ok(Box::new(BatchCursor { source: self, column }))
    }
}

struct BatchCursor<'a> {
    source: &'a MemorySource,
    column: usize,
}

impl Cursor for BatchCursor<'_> {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef> {
        let index = self.source.ends.partition_point(|&end| end <= rows.start);
        let array = self.source.batches[index].column(self.column);
        let left = self.source.ends[index] - rows.start;
        Ok(array.slice(array.len() - left, left.min(rows.len())))
    }
}
