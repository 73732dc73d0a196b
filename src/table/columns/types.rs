//! What the Arrow type of a column means for its role, and the type that it is written in.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};

/// What a column holds, as far as its role depends on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Number,
    Vector,
    Boolean,
    Time,
    Category,
    Text,
    Other,
    Empty,
}

impl Kind {
    pub const COUNT: usize = Self::Empty as usize + 1;

    pub fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Empty,
            DataType::Boolean => Self::Boolean,
            DataType::Dictionary(..) => Self::Category,
            DataType::Struct(fields) if is_spark_vector(fields) => Self::Vector,
            DataType::Interval(_) => Self::Other,
            number if number.is_numeric() => Self::Number,
            time if time.is_temporal() => Self::Time,
            text if text.is_string() => Self::Text,
            other => match item(other).map(|item| item.data_type()) {
                Some(DataType::Null) => Self::Empty,
                Some(number) if number.is_numeric() => Self::Vector,
                _ => Self::Other,
            },
        }
    }
}

/// Whether a struct is Spark ML's vector, in which each row is dense or sparse.
fn is_spark_vector(fields: &Fields) -> bool {
    let list_of = |field: usize, wanted: DataType| match fields[field].data_type() {
        DataType::List(item) | DataType::LargeList(item) => *item.data_type() == wanted,
        _ => false,
    };
    fields.iter().map(|field| field.name()).eq(["type", "size", "indices", "values"])
        && (fields[0].data_type(), fields[1].data_type()) == (&DataType::Int8, &DataType::Int32)
        && list_of(2, DataType::Int32)
        && list_of(3, DataType::Float64)
}

/// The items of any kind of list.
pub(crate) fn item(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// The fields within a list, a map or a struct.
pub(crate) fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::Map(entries, _) => std::slice::from_ref(entries),
        other => item(other).map(std::slice::from_ref).unwrap_or_default(),
    }
}

/// The columns that a type takes in a Parquet file.
pub(crate) fn leaf_count(data_type: &DataType) -> usize {
    children(data_type).iter().map(|child| leaf_count(child.data_type())).sum::<usize>().max(1)
}

/// Whether a column of this type can be one feature.
pub(crate) fn is_scalar(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => values.is_numeric(),
        _ => matches!(Kind::of(data_type), Kind::Number | Kind::Boolean | Kind::Time | Kind::Empty),
    }
}

/// Whether `f32` holds every value of a feature of this type.
pub(crate) fn is_single(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => is_single(values),
        Null | Boolean | Int8 | Int16 | UInt8 | UInt16 | Float16 | Float32 => true,
        other => item(other).is_some_and(|item| is_single(item.data_type())),
    }
}

/// The type in which a column is carried, so that every reader of Parquet gets its values back.
/// `None` if there is none.
pub(crate) fn portable(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    let mut is_whole = true;
    let portable = map_leaves(data_type, &mut |leaf| match leaf {
        // Parquet has neither seconds nor dates in milliseconds, and would store bare integers.
        Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Time32(TimeUnit::Second) => Time32(TimeUnit::Millisecond),
        Date64 => Date32,
        // Nor has it decimals that count in tens.
        Decimal32(_, ..0) | Decimal64(_, ..0) | Decimal128(_, ..0) | Decimal256(_, ..0) => Decimal128(38, 0),
        // A row group of the result may have the categories of many of the input.
        Dictionary(_, values) if values.is_string() => Dictionary(Int32.into(), values.clone()),
        Dictionary(_, values) if let Some(plain) = portable(values) => plain,
        // The Parquet reader drops the months of an interval.
        Dictionary(..) | Struct(_) | Interval(_) | Union(..) | RunEndEncoded(..) | ListView(_)
        | LargeListView(_) => {
            is_whole = false;
            Null
        }
        other => other.clone(),
    });
    is_whole.then_some(portable)
}

/// A type with each of its leaves changed, in order. No category in it is ordered: see [`retyped`].
pub(crate) fn map_leaves(data_type: &DataType, change: &mut dyn FnMut(&DataType) -> DataType) -> DataType {
    use DataType::*;
    let mut child = |field: &FieldRef| Arc::new(retyped(field, map_leaves(field.data_type(), change)));
    match data_type {
        List(item) => List(child(item)),
        LargeList(item) => LargeList(child(item)),
        FixedSizeList(item, length) => FixedSizeList(child(item), *length),
        Map(entries, sorted) => Map(child(entries), *sorted),
        Struct(fields) if !fields.is_empty() => Struct(fields.iter().map(child).collect()),
        leaf => change(leaf),
    }
}

/// `field` in another type. Its categories lose their order, since Parquet's writer lists them as they first occur.
pub(crate) fn retyped(field: &Field, data_type: DataType) -> Field {
    Field::new(field.name(), data_type, field.is_nullable()).with_metadata(field.metadata().clone())
}
