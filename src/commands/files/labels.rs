//! `labels.parquet`.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float32Array, Int32Array};
use arrow::datatypes::{DataType, Field};

use crate::Result;
use crate::commands::job::Workspace;
use crate::output::RowWriter;
use crate::segment::{Labels, Segmentation};

/// The bytes of a row, without its carried columns.
pub const ROW_BYTES: u64 = 6;

impl Labels {
    /// The names and types of the columns.
    pub fn fields() -> Vec<Field> {
        vec![
            Field::new("cluster", DataType::Int32, true),
            Field::new("residual", DataType::Float32, true),
            Field::new("outlier", DataType::Boolean, false),
            Field::new("missing", DataType::Int32, false),
        ]
    }

    /// The columns.
    pub fn into_arrays(self) -> Vec<ArrayRef> {
        vec![
            Arc::new(Int32Array::from(self.cluster)),
            Arc::new(Float32Array::from(self.residual)),
            Arc::new(BooleanArray::from(self.outlier)),
            Arc::new(Int32Array::from(self.missing)),
        ]
    }
}

pub fn create<'a>(work: &Workspace<'a>) -> Result<RowWriter<'a>> {
    RowWriter::create(work.folder, "labels.parquet", work.table, Labels::fields(), work.runtime)
}

pub fn write_fitted(found: &Segmentation, work: &Workspace) -> Result<()> {
    let stage = work.runtime.stage("write", work.table.rows(), "rows");
    let mut writer = create(work)?;
    found.labelled.marks(work.scratch, |marks| {
        let mut labels = Labels::default();
        labels.extend(&found.model, marks);
        writer.write(&labels.into_arrays())?;
        stage.advance(marks.len());
        work.runtime.check()
    })?;
    writer.finish(work.folder, &stage)
}
