//! Files whose lines join back to the input's rows.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::{ParquetFile, ResultFolder};
use crate::runtime::{Outlook, Stage};
use crate::table::{Carried, Table};
use crate::{Error, Result, Runtime};

/// A file whose lines hold `row`, some carried columns, and then the command's own.
pub struct JoinedFile<'a> {
    file: ParquetFile,
    schema: SchemaRef,
    folder: &'a ResultFolder,
}

impl<'a> JoinedFile<'a> {
    pub fn create(
        folder: &'a ResultFolder,
        name: &str,
        carried: &Schema,
        own: Vec<Field>,
        runtime: &Runtime,
    ) -> Result<Self> {
        let schema = Arc::new(joined_schema(carried, own));
        Ok(Self { file: ParquetFile::new(folder.create(name)?, schema.clone(), runtime)?, schema, folder })
    }

    /// Appends a line for each of `rows`.
    pub fn write(
        &mut self,
        rows: impl Iterator<Item = usize>,
        carried: &[ArrayRef],
        own: impl IntoIterator<Item = ArrayRef>,
    ) -> Result<()> {
        let mut columns: Vec<ArrayRef> =
            vec![Arc::new(Int64Array::from_iter_values(rows.map(|row| row as i64)))];
        columns.extend(carried.iter().cloned().chain(own));
        self.file.write(&RecordBatch::try_new(self.schema.clone(), columns).map_err(Error::internal)?)
    }

    /// Ends the file and adds it to the result.
    pub fn finish(self, stage: &Stage) -> Result<()> {
        stage.wrote(self.folder.finish(self.file.close()?)?);
        Ok(())
    }
}

/// A [`JoinedFile`] that reads the carried columns itself.
pub struct RowWriter<'a> {
    file: JoinedFile<'a>,
    carried: Carried<'a>,
    next_row: usize,
}

impl<'a> RowWriter<'a> {
    /// The most that one holds, with that many columns of its `own`.
    pub fn bytes(table: &Table, own: usize, outlook: Outlook) -> usize {
        table.carried_bytes(outlook) + ParquetFile::bytes(1 + table.carried_leaves() + own)
    }

    /// Starts the file `name`, whose last columns are `own`.
    pub fn create(
        folder: &'a ResultFolder,
        name: &str,
        table: &'a Table,
        own: Vec<Field>,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let carried = table.carried(runtime)?;
        Ok(Self {
            file: JoinedFile::create(folder, name, &carried.schema(), own, runtime)?,
            carried,
            next_row: 0,
        })
    }

    /// Leaves out the rows before `row`.
    pub fn seek(&mut self, row: usize) {
        self.carried.seek(row);
        self.next_row = row;
    }

    /// Appends the next rows, given the command's own columns for them.
    pub fn write(&mut self, own: &[ArrayRef]) -> Result<()> {
        let mut done = 0;
        while done < own[0].len() {
            let carried = self.carried.next(own[0].len() - done)?;
            let count = carried.num_rows();
            let own = own.iter().map(|column| column.slice(done, count));
            self.file.write(self.next_row..self.next_row + count, carried.columns(), own)?;
            self.next_row += count;
            done += count;
        }
        Ok(())
    }

    /// Ends the file and adds it to the result.
    pub fn finish(self, stage: &Stage) -> Result<()> {
        stage.read(self.carried.take_bytes_read());
        self.file.finish(stage)
    }
}

/// `row`, `carried` and `own`. A carried name takes the prefix `input_` until it is unique, and so does a
/// feature among `own` that is named `row`. Letter case does not count, since DuckDB and Spark ignore it.
fn joined_schema(carried: &Schema, own: Vec<Field>) -> Schema {
    let row = Field::new("row", DataType::Int64, false);
    let mut taken: HashSet<String> =
        own.iter().chain([&row]).map(|field| field.name().to_lowercase()).collect();
    let mut unique = |field: Field| {
        let mut name = field.name().clone();
        while !taken.insert(name.to_lowercase()) {
            name.insert_str(0, "input_");
        }
        field.with_name(name)
    };
    let own = own
        .into_iter()
        .map(|field| if field.name().eq_ignore_ascii_case("row") { unique(field) } else { field });
    let own: Vec<Field> = own.collect();
    let carried = carried.fields().iter().map(|field| unique(field.as_ref().clone()));
    Schema::new(Vec::from_iter([row].into_iter().chain(carried).chain(own)))
}
