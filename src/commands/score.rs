//! `score`: a result's clusters against a carried column of true labels.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use arrow::row::{RowConverter, SortField};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::math::matching::Agreement;
use crate::{Error, InputError, Result, Summary};

/// The most cells in the table of true against found labels.
const MAX_LABEL_PAIRS: usize = 1 << 25;

/// Compares `cluster` in the result's `labels.parquet` with its column `truth`. Rows whose truth is
/// null are left out, and rows without a cluster count as wrong.
pub fn score(result: &Path, truth: &str) -> Result<Agreement> {
    Summary::open(result)?.verify(result, || Ok(()))?;
    let path = result.join("labels.parquet");
    let unreadable = |error: &dyn std::error::Error| {
        Error::from(
            InputError::new(error.to_string(), "name a result of segment, or of apply with its model")
                .file(&path),
        )
    };
    let file = File::open(&path).map_err(|error| unreadable(&error))?;
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(|error| unreadable(&error))?;
    let schema = builder.schema().clone();
    // A carried column that is named like an output column has a prefix.
    let name = [format!("input_{truth}"), truth.to_owned()]
        .into_iter()
        .find(|name| schema.index_of(name).is_ok())
        .ok_or_else(|| {
            let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
            Error::Options(format!(
                "{}: there is no column {truth:?}; the columns are {names:?}",
                path.display()
            ))
        })?;
    let places = [name.as_str(), "cluster"].into_iter().filter_map(|name| schema.index_of(name).ok());
    let mask = ProjectionMask::roots(builder.parquet_schema(), places);

    let mut numbers = [HashMap::new(), HashMap::new()];
    let mut counts = HashMap::new();
    let mut unassigned = None;
    for batch in
        builder.with_projection(mask).with_batch_size(1 << 16).build().map_err(|error| unreadable(&error))?
    {
        let batch = batch.map_err(|error| unreadable(&error))?;
        let columns = [&batch[name.as_str()], &batch["cluster"]];
        let mut labels = [Vec::new(), Vec::new()];
        for ((column, numbers), labels) in columns.iter().zip(&mut numbers).zip(&mut labels) {
            let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())]);
            let rows = converter.and_then(|converter| converter.convert_columns(&[(*column).clone()]));
            for row in &rows.map_err(|error| unreadable(&error))? {
                let next = numbers.len();
                labels.push(
                    numbers
                        .get(row.data())
                        .copied()
                        .unwrap_or_else(|| *numbers.entry(row.data().to_vec()).or_insert(next)),
                );
            }
        }
        let known = columns[0].logical_nulls();
        for row in (0..batch.num_rows()).filter(|&row| known.as_ref().is_none_or(|known| known.is_valid(row)))
        {
            *counts.entry((labels[0][row], labels[1][row])).or_insert(0) += 1;
            unassigned = if columns[1].is_null(row) { Some(labels[1][row]) } else { unassigned };
        }
        if numbers[0].len() * numbers[1].len() > MAX_LABEL_PAIRS {
            let cause =
                format!("it has over {} different values, so it is a key and not a label", numbers[0].len());
            return Err(InputError::new(cause, "name another column with --truth")
                .file(&path)
                .column(truth)
                .into());
        }
    }
    if counts.is_empty() {
        return Err(InputError::new("it holds only nulls", "name another column with --truth")
            .file(&path)
            .column(truth)
            .into());
    }
    Ok(Agreement::of(&counts, unassigned))
}
