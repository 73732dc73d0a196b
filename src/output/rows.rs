//! The per-row file that joins back to the input.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::{ParquetFile, ResultFolder};
use crate::runtime::Stage;
use crate::table::{Carried, Table};
use crate::{Error, Result, Runtime};

/// A file with a line for each input row: `row`, the carried columns, then the command's own.
pub struct RowWriter<'a> {
    file: ParquetFile,
    schema: SchemaRef,
    carried: Carried<'a>,
    next_row: i64,
}

impl<'a> RowWriter<'a> {
    /// Starts the file `name`, whose last columns are `own`.
    pub fn create(
        folder: &ResultFolder,
        name: &str,
        table: &'a Table,
        own: Vec<Field>,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let carried = table.carried(runtime)?;
        let schema = Arc::new(joined_schema(&carried.schema(), own));
        let file = ParquetFile::new(folder.create(name)?, schema.clone(), runtime)?;
        Ok(Self { file, schema, carried, next_row: 0 })
    }

    /// Appends the next rows, given the command's own columns for them.
    pub fn write(&mut self, own: &[ArrayRef]) -> Result<()> {
        let rows = own[0].len();
        let mut done = 0;
        while done < rows {
            let carried = self.carried.next(rows - done)?;
            let count = carried.num_rows();
            let numbers = Int64Array::from_iter_values(self.next_row..self.next_row + count as i64);
            let mut columns: Vec<ArrayRef> = vec![Arc::new(numbers)];
            columns.extend_from_slice(carried.columns());
            columns.extend(own.iter().map(|column| column.slice(done, count)));
            let batch = RecordBatch::try_new(self.schema.clone(), columns);
            self.file.write(&batch.map_err(|error| Error::Internal(error.to_string()))?)?;
            self.next_row += count as i64;
            done += count;
        }
        Ok(())
    }

    /// Ends the file and adds it to the result.
    pub fn finish(self, folder: &ResultFolder, stage: &Stage) -> Result<()> {
        stage.wrote(folder.finish(self.file.close()?)?);
        Ok(())
    }
}

/// `row`, `carried` and `own`. Readers such as DuckDB and Spark ignore letter case, so a carried
/// name that differs from another only in case takes the prefix `input_` too.
pub(crate) fn joined_schema(carried: &Schema, own: Vec<Field>) -> Schema {
    let mut fields = vec![Field::new("row", DataType::Int64, false)];
    // The command's own columns may be features, under the input's names.
    let mut taken: HashSet<String> =
        fields.iter().chain(&own).map(|field| field.name().to_lowercase()).collect();
    let own = Vec::from_iter(own.into_iter().map(|field| {
        let mut name = field.name().clone();
        while name.eq_ignore_ascii_case("row")
            || (name != *field.name() && !taken.insert(name.to_lowercase()))
        {
            name = format!("input_{name}");
        }
        field.with_name(name)
    }));
    for field in carried.fields() {
        let mut name = field.name().clone();
        while !taken.insert(name.to_lowercase()) {
            name = format!("input_{name}");
        }
        fields.push(field.as_ref().clone().with_name(name));
    }
    fields.extend(own);
    Schema::new(fields)
}
