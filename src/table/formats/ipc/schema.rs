//! An Arrow schema as fields and as nodes. A column of a type that is unknown here does not spoil the others.

use arrow::datatypes::{DataType, Field, Fields, Schema};
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::{self, root_as_message};

use crate::Result;
use crate::table::columns::{children, unknown_field};
use crate::table::messages::damaged;

/// Bytes before the metadata of a message that Arrow's writer makes: a mark and a length.
pub(super) const PREFIX_BYTES: usize = 8;

pub(super) fn read_schema(schema: ipc::Schema) -> Result<Schema> {
    let stored = || schema.fields().into_iter().flatten();
    if stored().all(is_known) {
        return try_fb_to_schema(schema).map_err(damaged);
    }
    let field =
        |own| if is_known(own) { Field::from(own) } else { unknown_field(own.name().unwrap_or_default()) };
    let notes = schema.custom_metadata().into_iter().flatten();
    let notes = notes.filter_map(|note| Some((note.key()?.to_owned(), note.value()?.to_owned())));
    Ok(Schema::new_with_metadata(
        Vec::from_iter(stored().map(field)),
        std::collections::HashMap::from_iter(notes),
    ))
}

/// The schema in a whole message, if it has one.
pub(crate) fn schema_of_message(message: &[u8]) -> Option<Schema> {
    read_schema(root_as_message(message.get(PREFIX_BYTES..)?).ok()?.header_as_schema()?).ok()
}

/// Not so for a type newer than the Arrow crate, or for the 128-bit integers of polars.
pub(super) fn is_known(field: ipc::Field) -> bool {
    field.type_type().0 <= ipc::Type::ENUM_MAX
        && field.type_as_int().is_none_or(|integer| integer.bitWidth() <= 64)
        && field.children().into_iter().flatten().all(is_known)
}

/// Appends the type of each node of a column, depth first.
pub(super) fn node_types(data_type: &DataType, types: &mut Vec<DataType>) {
    types.push(data_type.clone());
    let others = match data_type {
        DataType::ListView(item) | DataType::LargeListView(item) => vec![item],
        DataType::Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        DataType::RunEndEncoded(ends, values) => vec![ends, values],
        _ => vec![],
    };
    children(data_type).iter().chain(others).for_each(|child| node_types(child.data_type(), types));
}

/// The same for a column that is never read: types that have as many buffers as its own.
pub(super) fn unknown_node_types(field: ipc::Field, types: &mut Vec<DataType>) {
    if is_known(field) {
        return node_types(Field::from(field).data_type(), types);
    }
    let has_values = !matches!(field.type_type(), ipc::Type::Struct_ | ipc::Type::FixedSizeList);
    types.push(if has_values { DataType::Int8 } else { DataType::Struct(Fields::empty()) });
    field.children().into_iter().flatten().for_each(|child| unknown_node_types(child, types));
}

/// Appends, for each node of a column, the dictionary that it refers to.
pub(super) fn node_dictionaries(field: ipc::Field, ids: &mut Vec<Option<i64>>) {
    ids.push(field.dictionary().map(|dictionary| dictionary.id()));
    if field.dictionary().is_none() {
        field.children().into_iter().flatten().for_each(|child| node_dictionaries(child, ids));
    }
}
