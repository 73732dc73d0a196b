//! A table as its files joined end to end, and the one place where a reader's failure gets its address.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};

use super::bytes::{DataFile, Staging};
use super::columns::{Column, Features, MissingCode};
use super::formats::ipc::IpcSource;
use super::messages::damaged;
use super::source::{Footprint, Source};
use crate::runtime::Reservation;
use crate::{Error, InputError, Result};

/// Rows of features, with the other columns that came with them.
pub struct Table {
    /// The files that have rows, in order.
    pub(super) files: Vec<TableFile>,
    pub(super) columns: Vec<Column>,
    pub(super) features: Features,
    /// The column of each named feature, or of the vector. A model's feature may have none.
    pub(super) feature_columns: Vec<Option<usize>>,
    /// The column of texts that describe the clusters.
    pub(super) described: Option<usize>,
    pub(super) double: bool,
    /// The values that the user has declared to be gaps.
    pub(super) codes: Vec<MissingCode>,
    /// The columns that come from folder names, with a value for each file.
    pub(super) partitions: Vec<(usize, ArrayRef)>,
    pub(super) carried_schema: SchemaRef,
    /// The field of each of `feature_columns` that is there, in a type that holds its values in all files.
    pub(super) feature_schema: SchemaRef,
    pub(super) staging: Arc<Staging>,
    /// The memory of the indexes, which grows if columns are staged later.
    pub(super) memory: Mutex<Vec<Reservation>>,
}

impl Table {
    /// The count of rows.
    pub fn rows(&self) -> usize {
        self.files.last().map_or(0, |file| file.rows.end)
    }

    /// What the features are.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// Every column of the input, with its role.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Whether the type of some feature holds more than `f32` does.
    pub(crate) fn is_double(&self) -> bool {
        self.double
    }

    /// The values that are read as gaps under every view.
    pub(crate) fn codes(&self) -> &[MissingCode] {
        &self.codes
    }

    /// The columns that hold the features, in the order of the features.
    pub(crate) fn feature_fields(&self) -> impl Iterator<Item = FeatureField<'_>> {
        let present = self.feature_columns.iter().enumerate().filter_map(|(j, column)| Some((j, (*column)?)));
        let describe = |((feature, column), field)| FeatureField { column, feature, field };
        present.zip(self.feature_schema.fields()).map(describe)
    }

    /// Bytes that the table has written to the scratch folder so far.
    pub(crate) fn staged_bytes(&self) -> u64 {
        self.staging.bytes()
    }

    pub(super) fn file_of(&self, row: usize) -> usize {
        self.files.partition_point(|file| file.rows.end <= row)
    }

    pub(super) fn verify_unchanged(&self) -> Result<()> {
        let inputs = self.files.iter().filter_map(|file| file.data.as_ref());
        inputs.chain([self.staging.file()]).try_for_each(|data| data.verify())
    }

    /// The most memory that cursors over all of `columns` hold in any one file.
    pub(super) fn footprint(&self, columns: &[usize]) -> usize {
        self.files.iter().map(|file| file.page_bytes(columns)).max().unwrap_or(0)
    }

    /// The length of the vectors of a column, if they are the features.
    pub(super) fn vector_length(&self, column: usize) -> Option<usize> {
        match self.features {
            Features::Vector { length, .. } if self.feature_columns == [Some(column)] => Some(length),
            _ => None,
        }
    }

    /// The most memory that a cursor over any one of `columns` holds.
    pub(super) fn largest_footprint(&self, columns: &[usize]) -> usize {
        columns.iter().map(|&column| self.footprint(&[column])).max().unwrap_or(0)
    }

    /// Fails if there is nothing to fit, which only a matrix allows.
    pub(crate) fn require_cells(&self) -> Result<()> {
        if self.rows() == 0 || self.features.is_empty() {
            let cause = format!("the table has {} rows of {} features", self.rows(), self.features.len());
            return Err(InputError::new(cause, "check the job that wrote it").into());
        }
        Ok(())
    }

    /// The columns of those features that the table has.
    pub(super) fn present_features(&self) -> Vec<usize> {
        self.feature_columns.iter().flatten().copied().collect()
    }

    /// The value for each file of a column that comes from folder names.
    pub(super) fn partition(&self, column: usize) -> Option<&ArrayRef> {
        self.partitions.iter().find(|(known, _)| *known == column).map(|(_, values)| values)
    }

    /// The type of a column in each file that has it, or has it in its folder's name.
    pub(super) fn types(&self, column: usize) -> impl Iterator<Item = (&TableFile, &DataType)> {
        let folder = self.partition(column).map(|values| values.data_type());
        let data_type = move |file| TableFile::field(file, column).map(|field| field.data_type()).or(folder);
        self.files.iter().filter_map(move |file| Some((file, data_type(file)?)))
    }
}

/// A column that holds a feature, or the vector of all of them.
pub(crate) struct FeatureField<'a> {
    /// Its place among the table's columns.
    pub column: usize,
    /// The first feature that it holds.
    pub feature: usize,
    pub field: &'a FieldRef,
}

impl Features {
    /// Fails unless `table` has these features, which are those of a model. Where both have names, they
    /// must agree.
    pub(crate) fn require_in(&self, table: &Table) -> Result<()> {
        let cause = match (&table.features, self) {
            (found, _) if found.len() != self.len() => {
                format!("the table has {} features, and the model has {}", found.len(), self.len())
            }
            (Self::Named(found), Self::Named(own)) if found != own => {
                "the table's features have other names than the model's, or another order".into()
            }
            _ => return Ok(()),
        };
        Err(InputError::new(cause, "give `Table::from_batches` the model's features").into())
    }
}

/// One file's share of a table.
pub(super) struct TableFile {
    pub source: Box<dyn Source>,
    /// `None` in memory.
    pub data: Option<Arc<DataFile>>,
    /// Its rows in the table.
    pub rows: Range<usize>,
    /// The place of each column of the table: its number among the fields of the source.
    pub places: Arc<[Option<u32>]>,
    /// Copies in the scratch file, by place.
    pub staged: OnceLock<Box<[OnceLock<StagedColumn>]>>,
}

/// Where one file's share of a column is in the scratch file.
pub(super) struct StagedColumn {
    /// It may hold the column of neighbouring files too: an index for each would be too large.
    pub copy: Arc<IpcSource>,
    pub first_row: usize,
}

impl TableFile {
    pub fn place(&self, column: usize) -> Option<usize> {
        self.places.get(column).copied().flatten().map(|place| place as usize)
    }

    pub fn field(&self, column: usize) -> Option<&FieldRef> {
        Some(&self.source.fields()[self.place(column)?])
    }

    pub fn footprint(&self, column: usize) -> Footprint {
        let of_place = |place| match self.copy(place) {
            Some(staged) => staged.copy.footprint(0),
            None => self.source.footprint(place),
        };
        self.place(column).map(of_place).unwrap_or_default()
    }

    /// The memory that cursors over all of `columns` hold.
    pub fn page_bytes(&self, columns: &[usize]) -> usize {
        columns.iter().map(|&column| self.footprint(column).bytes).sum()
    }

    pub fn copy(&self, place: usize) -> Option<&StagedColumn> {
        self.staged.get()?[place].get()
    }

    /// See [`guarded`].
    pub fn guarded<T>(&self, column: Option<&str>, task: impl FnOnce() -> Result<T>) -> Result<T> {
        guarded(self.data.as_deref(), column, task)
    }
}

/// Runs a reader. Its panic is taken for a damaged file, any failure on a file that has changed is
/// put down to that, and an error about the input gets the file and the column.
pub(super) fn guarded<T>(
    data: Option<&DataFile>,
    column: Option<&str>,
    task: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let outcome =
        catch_unwind(AssertUnwindSafe(task)).unwrap_or_else(|panic| match Error::from_panic(&*panic) {
            Error::Internal(message) if data.is_some() => Err(damaged(message)),
            error => Err(error),
        });
    outcome.or_else(|mut error| {
        data.map(DataFile::verify).transpose()?;
        if let Error::Input(input) = &mut error {
            input.path = input.path.take().or(data.map(|data| data.path().to_owned()));
            input.column = input.column.take().or(column.map(str::to_owned));
        }
        Err(error)
    })
}
