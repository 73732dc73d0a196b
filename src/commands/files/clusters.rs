//! `clusters.parquet`: a line for each group at each level of the tree.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, ListArray, ListBuilder, RecordBatch, StringBuilder};
use arrow::datatypes::Int64Type;

use crate::commands::job::Workspace;
use crate::output::ParquetFile;
use crate::segment::groups::Groups;
use crate::{Error, Result};

pub fn write(groups: &Groups, work: &Workspace) -> Result<()> {
    let batch = batch(groups)?;
    let mut file = ParquetFile::new(work.folder.create("clusters.parquet")?, batch.schema(), work.runtime)?;
    file.write(&batch)?;
    work.folder.finish(file.close()?).map(drop)
}

fn batch(groups: &Groups) -> Result<RecordBatch> {
    let each = || groups.all.iter();
    let typical = each().map(|group| Some(group.typical_rows.iter().map(|&row| Some(row as i64))));
    let mut columns: Vec<(&str, ArrayRef, bool)> = vec![
        ("level", Arc::new(Int32Array::from_iter_values(each().map(|group| group.level as i32))), false),
        ("group", Arc::new(Int32Array::from_iter_values(each().map(|group| group.number))), false),
        ("parent", Arc::new(Int32Array::from_iter(each().map(|group| group.parent))), true),
        ("size", Arc::new(Int64Array::from_iter_values(each().map(|group| group.size as i64))), false),
        ("typical_rows", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(typical)), false),
    ];
    if groups.are_described() {
        columns.push(("words", texts(each().map(|group| group.words.iter().map(Some))), false));
        columns.push((
            "examples",
            texts(each().map(|group| group.examples.iter().map(Option::as_ref))),
            false,
        ));
    }
    RecordBatch::try_from_iter_with_nullable(columns).map_err(Error::internal)
}

fn texts<'a>(lists: impl Iterator<Item = impl Iterator<Item = Option<&'a String>>>) -> ArrayRef {
    let mut builder = ListBuilder::new(StringBuilder::new());
    builder.extend(lists.map(Some));
    Arc::new(builder.finish())
}
