//! What the Arrow type of a column means for its role, and one type for it across files.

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

/// The columns that a type takes in a Parquet file.
pub(crate) fn leaf_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| leaf_count(field.data_type())).sum(),
        DataType::Map(entries, _) => leaf_count(entries.data_type()),
        other => item(other).map_or(1, |item| leaf_count(item.data_type())),
    }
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
    let child =
        |field: &FieldRef| Some(Arc::new(Field::clone(field).with_data_type(portable(field.data_type())?)));
    Some(match data_type {
        // Parquet has neither seconds nor dates in milliseconds, and would store bare integers.
        Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Time32(TimeUnit::Second) => Time32(TimeUnit::Millisecond),
        Date64 => Date32,
        Dictionary(_, values) if !values.is_string() => portable(values)?,
        List(item) => List(child(item)?),
        LargeList(item) => LargeList(child(item)?),
        FixedSizeList(item, length) => FixedSizeList(child(item)?, *length),
        Map(entries, sorted) => Map(child(entries)?, *sorted),
        Struct(fields) if !fields.is_empty() => Struct(fields.iter().map(child).collect::<Option<Fields>>()?),
        // The Parquet reader drops the months of an interval.
        Struct(_) | Interval(_) | Union(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_) => {
            return None;
        }
        other => other.clone(),
    })
}

/// A type that holds the values of both, for a column that is carried from several files.
pub(crate) fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => common_type(values, other)?,
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_unsigned_integer() && b.is_unsigned_integer() => UInt64,
        (UInt64, other) | (other, UInt64) if other.is_integer() => Decimal128(20, 0),
        _ if a.is_integer() && b.is_integer() => Int64,
        (Decimal128(_, first), Decimal128(_, second)) => Decimal128(38, *first.max(second)),
        (Decimal128(_, scale), other) | (other, Decimal128(_, scale)) if other.is_integer() => {
            Decimal128(38, *scale)
        }
        _ if a.is_numeric() && b.is_numeric() => Float64,
        (Timestamp(first, zone), Timestamp(second, other)) => {
            Timestamp(*first.max(second), zone.clone().or(other.clone()))
        }
        (Binary | LargeBinary | BinaryView, other) | (other, Binary | LargeBinary | BinaryView)
            if !other.is_nested() =>
        {
            LargeBinary
        }
        (Struct(first), Struct(second))
            if first.iter().map(|field| field.name()).eq(second.iter().map(|field| field.name())) =>
        {
            let common = |(a, b): (&FieldRef, &FieldRef)| {
                Some(Field::new(a.name(), common_type(a.data_type(), b.data_type())?, true))
            };
            Struct(first.iter().zip(second).map(common).collect::<Option<Fields>>()?)
        }
        (Map(..), Map(..)) => a.clone(),
        _ if !a.is_nested() && !b.is_nested() => Utf8,
        _ => DataType::new_list(common_type(item(a)?.data_type(), item(b)?.data_type())?, true),
    })
}
