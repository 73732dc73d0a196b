//! `clean.parquet`: the input's columns, in its order and its types.
//!
//! The features come from the cleaned block, whose floats hold most types exactly. A column of a type that
//! they may not hold is read again, and only its replaced cells are taken from the block.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, FixedSizeListArray, Int8Array, StructArray, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Schema};
use arrow::error::ArrowError;

use crate::commands::job::Workspace;
use crate::decompose::columns::{Float, floats};
use crate::math::Matrix;
use crate::output::JoinedFile;
use crate::runtime::{Outlook, Stage};
use crate::table::{Carried, FeatureField, Role, Table, item, portable};
use crate::{Error, Result};

/// Where a column of the file comes from.
#[derive(Clone, Copy)]
enum Origin {
    /// That place among the carried columns.
    Carried(usize),
    /// That place among the columns of the features.
    Features(usize),
}

pub struct CleanFile<'a> {
    file: JoinedFile<'a>,
    table: &'a Table,
    origins: Vec<Origin>,
    /// Reads the columns of features that a float may not hold.
    originals: Carried<'a>,
}

impl<'a> CleanFile<'a> {
    pub fn create(work: &Workspace<'a>, carried: &Schema) -> Result<Self> {
        let Workspace { table, folder, runtime, .. } = *work;
        let places = table.columns().iter().enumerate().filter(|(_, column)| column.carried).enumerate();
        let others = places.filter(|(_, (_, column))| column.role != Role::Feature);
        let others = others
            .map(|(place, (column, _))| (column, (Origin::Carried(place), carried.field(place).clone())));
        let features = table.feature_fields().enumerate();
        let features =
            features.map(|(place, own)| (own.column, (Origin::Features(place), written(own.field))));
        let mut columns: Vec<_> = others.chain(features).collect();
        columns.sort_by_key(|&(column, _)| column);
        let (origins, fields): (Vec<Origin>, Vec<Field>) = columns.into_iter().map(|(_, own)| own).unzip();

        let wide = table.feature_fields().filter(|own| is_wide(own.field.data_type()));
        let (columns, wide): (Vec<usize>, Vec<FieldRef>) =
            wide.map(|own| (own.column, own.field.clone())).unzip();
        Ok(Self {
            file: JoinedFile::create(folder, "clean.parquet", &Schema::new(fields), Vec::new(), runtime)?,
            originals: table.carry(columns, Arc::new(Schema::new(wide)), runtime)?,
            origins,
            table,
        })
    }

    /// The most that reading the columns that a float may not hold takes.
    pub fn reading_bytes(table: &Table, outlook: Outlook) -> usize {
        let wide = table.feature_fields().filter(|own| is_wide(own.field.data_type()));
        table.carry_bytes(&Vec::from_iter(wide.map(|own| own.column)), outlook)
    }

    /// Appends the rows `part` of a block, with their `carried` columns.
    pub fn write(
        &mut self,
        block: &CleanBlock,
        first_row: usize,
        part: Range<usize>,
        carried: &[ArrayRef],
    ) -> Result<()> {
        let mut start = part.start;
        while start < part.end {
            let originals = self.originals.next(part.end - start)?;
            let count = originals.num_rows();
            let mut originals = originals.columns().iter();
            let column = |(own, cells): (FeatureField, &ColumnCells)| {
                let original = cells.replaced.as_ref().and_then(|_| originals.next());
                cells.column(own.field, start..start + count, original).map_err(Error::internal)
            };
            let features =
                self.table.feature_fields().zip(&block.0).map(column).collect::<Result<Vec<_>>>()?;
            let column = |origin: &Origin| match *origin {
                Origin::Carried(place) => carried[place].slice(start - part.start, count),
                Origin::Features(place) => features[place].clone(),
            };
            let columns: Vec<ArrayRef> = self.origins.iter().map(column).collect();
            self.file.write(first_row + start..first_row + start + count, &columns, [])?;
            start += count;
        }
        Ok(())
    }

    pub fn finish(self, stage: &Stage) -> Result<()> {
        stage.read(self.originals.take_bytes_read());
        self.file.finish(stage)
    }
}

/// The cells of a cleaned block, for each column of features.
pub struct CleanBlock(Vec<ColumnCells>);

struct ColumnCells {
    /// In the column's own type, row after row.
    values: ArrayRef,
    /// Cells in a row.
    length: usize,
    /// Which are not the input's, if the others must be read again.
    replaced: Option<BooleanBuffer>,
}

impl CleanBlock {
    /// From the `clean` rows and the places of their `replaced` cells.
    pub fn new<T: Float>(table: &Table, mut clean: Matrix<T>, replaced: &[u32]) -> Result<Self> {
        let width = clean.cols();
        let mut is_replaced = Vec::new();
        if table.feature_fields().any(|own| is_wide(own.field.data_type())) {
            is_replaced.resize(clean.values().len(), false);
            replaced.iter().for_each(|&place| is_replaced[place as usize] = true);
        }
        let cells = |FeatureField { feature, field, .. }| {
            let (values, length) = match table.features().is_vector() {
                true => (std::mem::take(&mut clean).into_values(), width),
                false => (clean.column(feature).collect(), 1),
            };
            let marks = || Vec::from_iter(is_replaced.iter().copied().skip(feature).step_by(width / length));
            Ok(ColumnCells {
                values: in_type(floats(values), cell_type(field.data_type())).map_err(Error::internal)?,
                replaced: is_wide(field.data_type()).then(|| marks().into()),
                length,
            })
        };
        table.feature_fields().map(cells).collect::<Result<_>>().map(Self)
    }
}

impl ColumnCells {
    /// Some `rows` as a column of `field`. `original` is the input's, if that is needed.
    fn column(
        &self,
        field: &Field,
        rows: Range<usize>,
        original: Option<&ArrayRef>,
    ) -> Result<ArrayRef, ArrowError> {
        let (first, count) = (rows.start * self.length, rows.len() * self.length);
        let mut values = self.values.slice(first, count);
        let cell = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        if let (Some(original), Some(replaced)) = (original, &self.replaced) {
            let original = match item(field.data_type()) {
                Some(_) => cast(original, &DataType::FixedSizeList(cell.clone(), self.length as i32))?
                    .as_fixed_size_list()
                    .values()
                    .clone(),
                None => original.clone(),
            };
            // A code for no reading that could not be filled is null, like any such gap.
            let mut is_own = replaced.slice(first, count);
            if let Some(nulls) = values.nulls() {
                is_own |= &!nulls.inner();
            }
            values = zip(&BooleanArray::from(is_own), &values, &original)?;
        }
        let written = written(field);
        if field.data_type().is_nested() {
            values = Arc::new(FixedSizeListArray::try_new(cell, self.length as i32, values, None)?);
        }
        let DataType::Struct(parts) = written.data_type() else { return cast(&values, written.data_type()) };
        // Spark's dense vector: its kind, no size, no indices, and its cells.
        let absent = |part: usize| new_null_array(parts[part].data_type(), rows.len());
        let columns = vec![
            Arc::new(Int8Array::from_value(1, rows.len())),
            absent(1),
            absent(2),
            cast(&values, parts[3].data_type())?,
        ];
        Ok(Arc::new(StructArray::try_new(parts.clone(), columns, None)?))
    }
}

/// A column of features as it is written. A vector is never null itself, and its cells may be.
fn written(field: &Field) -> Field {
    fn with_null_cells(data_type: &DataType) -> DataType {
        let open = |field: &FieldRef| {
            Arc::new(
                Field::clone(field).with_nullable(true).with_data_type(with_null_cells(field.data_type())),
            )
        };
        match data_type {
            DataType::List(item) => DataType::List(open(item)),
            DataType::LargeList(item) => DataType::LargeList(open(item)),
            DataType::FixedSizeList(item, length) => DataType::FixedSizeList(open(item), *length),
            DataType::Struct(parts) => DataType::Struct(parts.iter().map(open).collect()),
            scalar => portable(scalar).unwrap_or(scalar.clone()),
        }
    }
    field
        .clone()
        .with_data_type(with_null_cells(field.data_type()))
        .with_nullable(!field.data_type().is_nested())
}

fn cell_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Struct(_) => &DataType::Float64,
        other => item(other).map_or(other, |item| item.data_type()),
    }
}

/// Whether a column of this type has values that `f64` does not hold.
fn is_wide(data_type: &DataType) -> bool {
    let cell = cell_type(data_type);
    !cell.is_floating() && (cell.is_decimal() || cell.primitive_width() >= Some(size_of::<f64>()))
}

/// The nearest values of `data_type` to these floats.
fn in_type(floats: ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    if data_type.is_floating() {
        return cast(&floats, data_type);
    }
    let floats = cast(&floats, &DataType::Float64)?;
    if data_type.is_decimal() {
        return cast(&floats, data_type);
    }
    // The greatest integers of 64 bits round to a float beyond them.
    let most = if *data_type == DataType::UInt64 { u64::MAX as f64 } else { i64::MAX as f64 }.next_down();
    let whole = floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(|cell| cell.round().min(most));
    match data_type {
        DataType::Date32 | DataType::Time32(_) => cast(&cast(&whole, &DataType::Int32)?, data_type),
        time if time.is_temporal() => cast(&cast(&whole, &DataType::Int64)?, time),
        other => cast(&whole, other),
    }
}
