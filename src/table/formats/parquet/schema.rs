//! The Arrow field of each column of a Parquet file, where that takes more than the Parquet crate's reading.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{FileMetaData, KeyValue};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use crate::Result;
use crate::table::columns::{Hint, describe, map_leaves, unknown_field};
use crate::table::formats::ipc::schema_of_message;
use crate::table::messages::damaged;

pub(super) struct FileSchema {
    pub stored: SchemaDescPtr,
    pub fields: Vec<Field>,
    /// Columns of INT96 times that are read in microseconds, and may have nanoseconds.
    pub rounded: Vec<usize>,
}

impl FileSchema {
    pub fn of(metadata: &FileMetaData) -> Result<Self> {
        let mut stored = metadata.schema_descr_ptr();
        if metadata.created_by().is_some_and(|writer| writer.starts_with("DuckDB")) {
            stored = Arc::new(SchemaDescriptor::new(
                with_lists(&stored.root_schema_ptr(), None).map_err(damaged)?,
            ));
        }
        let notes = metadata.key_value_metadata();
        let has_note = |start: &str| notes.into_iter().flatten().any(|note| note.key.starts_with(start));
        let columns = stored.root_schema().get_fields();
        let whole =
            parquet_to_arrow_schema(&stored, notes).ok().filter(|all| all.fields.len() == columns.len());
        let mut fields = describe(&whole.unwrap_or_else(|| column_by_column(columns, notes)));

        let is_hinted = has_note(ARROW_SCHEMA_META_KEY);
        let is_spark = has_note("org.apache.spark.");
        let mut is_int96 = vec![vec![]; columns.len()];
        for (leaf, column) in stored.columns().iter().enumerate() {
            is_int96[stored.get_column_root_idx(leaf)].push(column.physical_type() == Physical::INT96);
        }
        for (field, is_int96) in fields.iter_mut().zip(&is_int96) {
            if matches!(field.data_type(), DataType::Dictionary(..)) && Hint::of(field).is_none() {
                Hint::Category.put(field);
            }
            let mut is_int96 = is_int96.iter();
            field.set_data_type(map_leaves(field.data_type(), &mut |leaf| match (leaf, is_int96.next()) {
                // A row group may have more categories than each of the batches that it was written from.
                (DataType::Dictionary(_, values), _) if values.is_string() => {
                    DataType::Dictionary(DataType::Int32.into(), values.clone())
                }
                // The reader cannot give all types as categories.
                (DataType::Dictionary(_, values), _) => DataType::clone(values),
                // In nanoseconds the year 9999 would overflow, and Spark could not read the result. Spark's are instants.
                (DataType::Timestamp(..), Some(true)) if !is_hinted => {
                    DataType::Timestamp(TimeUnit::Microsecond, is_spark.then(|| "UTC".into()))
                }
                _ => leaf.clone(),
            }));
        }
        let is_rounded = |&column: &usize| !is_hinted && !is_spark && is_int96[column].contains(&true);
        Ok(Self { rounded: (0..columns.len()).filter(is_rounded).collect(), stored, fields })
    }
}

/// The schema of a file that had only this column.
pub(super) fn alone(column: &TypePtr) -> ParquetResult<SchemaDescriptor> {
    let root = Type::group_type_builder("schema").with_fields(vec![column.clone()]).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

/// The Arrow schema that a writer leaves is only a hint, and types are still being added to both formats. A column
/// that cannot be followed must not spoil the others.
fn column_by_column(columns: &[TypePtr], notes: Option<&Vec<KeyValue>>) -> Schema {
    let hint = notes.into_iter().flatten().find(|note| note.key == ARROW_SCHEMA_META_KEY);
    let hint = hint.and_then(|note| schema_of_message(&BASE64_STANDARD.decode(note.value.as_ref()?).ok()?));
    let hint = hint.unwrap_or_else(Schema::empty);
    let field = |(place, column): (usize, &TypePtr)| {
        let read = |notes: Option<Vec<KeyValue>>| {
            parquet_to_arrow_schema(&alone(column).ok()?, notes.as_ref()).ok()?.fields.first().cloned()
        };
        let note = |own: Schema| vec![KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&own))];
        let hinted = read(hint.project(&[place]).ok().map(|own| note(Schema::new(own.fields))));
        hinted.or_else(|| read(None)).unwrap_or_else(|| unknown_field(column.name()).into())
    };
    Schema::new_with_metadata(Vec::from_iter(columns.iter().enumerate().map(field)), hint.metadata.clone())
}

/// DuckDB 1.2 names the repeated group of a fixed-size list `array`, which by the format's rules makes each item a
/// struct. This gives it the usual name.
fn with_lists(node: &TypePtr, parent: Option<ConvertedType>) -> ParquetResult<TypePtr> {
    let Type::GroupType { basic_info: info, fields } = &**node else { return Ok(node.clone()) };
    let is_misnamed = parent == Some(ConvertedType::LIST) && info.name() == "array";
    let fields = fields.iter().map(|field| with_lists(field, Some(info.converted_type())));
    let mut group = Type::group_type_builder(if is_misnamed { "list" } else { info.name() })
        .with_converted_type(info.converted_type())
        .with_logical_type(info.logical_type_ref().cloned())
        .with_fields(fields.collect::<ParquetResult<_>>()?);
    if info.has_repetition() {
        group = group.with_repetition(info.repetition());
    }
    Ok(Arc::new(group.build()?))
}
