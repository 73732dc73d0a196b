//! `clusters.parquet`: a line for each group at each level of the tree.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, ListArray, RecordBatch};
use arrow::datatypes::Int64Type;

use crate::commands::job::Workspace;
use crate::output::ParquetFile;
use crate::segment::SegmentModel;
use crate::segment::label::Census;
use crate::{Error, Result};

struct Group {
    level: usize,
    number: i32,
    parent: Option<i32>,
    size: u64,
    typical_rows: Vec<usize>,
}

/// Writes the groups of `model`, with the sizes and the typical rows that `census` has.
pub fn write(model: &SegmentModel, census: &Census, work: &Workspace) -> Result<()> {
    let tree = &model.classifier.tree;
    let sizes = census.leaf_sizes();
    let mut groups = Vec::new();
    for level in 0..tree.levels() {
        groups.extend(tree.groups(level).into_iter().map(|(number, leaves)| Group {
            level,
            number,
            parent: level.checked_sub(1).map(|above| tree.paths[leaves[0]][above]),
            size: leaves.iter().map(|&leaf| sizes[leaf]).sum(),
            typical_rows: census.typical_rows(&leaves),
        }));
    }
    let batch = batch(&groups)?;
    let mut file = ParquetFile::new(work.folder.create("clusters.parquet")?, batch.schema(), work.runtime)?;
    file.write(&batch)?;
    work.folder.finish(file.close()?).map(drop)
}

fn batch(groups: &[Group]) -> Result<RecordBatch> {
    let each = || groups.iter();
    let typical = each().map(|group| Some(group.typical_rows.iter().map(|&row| Some(row as i64))));
    let columns: [(&str, ArrayRef, bool); 5] = [
        ("level", Arc::new(Int32Array::from_iter_values(each().map(|group| group.level as i32))), false),
        ("group", Arc::new(Int32Array::from_iter_values(each().map(|group| group.number))), false),
        ("parent", Arc::new(Int32Array::from_iter(each().map(|group| group.parent))), true),
        ("size", Arc::new(Int64Array::from_iter_values(each().map(|group| group.size as i64))), false),
        ("typical_rows", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(typical)), false),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).map_err(Error::internal)
}
