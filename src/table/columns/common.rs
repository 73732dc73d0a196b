//! One type for a column that files store in several, and whether values survive the change.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use arrow::error::ArrowError;

use super::types::{children, item};

/// The zones in which a time that has none is taken as it stands. In any other, it could be local or not.
const UTC: [&str; 5] = ["UTC", "Etc/UTC", "GMT", "Z", "+00:00"];

/// What to keep where no type holds all that two others can. Only the values tell which will do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prefer {
    /// Floats rather than integers, and the finer unit.
    Fractions,
    /// Integers rather than floats, and the coarser unit.
    Range,
}

/// A type for the values of both, if there is any.
pub(crate) fn common_type(a: &DataType, b: &DataType, prefer: Prefer) -> Option<DataType> {
    use DataType::*;
    let common = |a: &FieldRef, b: &FieldRef| common_type(a.data_type(), b.data_type(), prefer);
    let unit = |a: &TimeUnit, b: &TimeUnit| *if prefer == Prefer::Fractions { a.max(b) } else { a.min(b) };
    Some(match (a, b) {
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => {
            common_type(values, other, prefer)?
        }
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_numeric() && b.is_numeric() => common_number(a, b, prefer),
        (Timestamp(first, Some(zone)), Timestamp(second, Some(_))) => {
            Timestamp(unit(first, second), Some(zone.clone()))
        }
        (Timestamp(_, Some(zone)), other) | (other, Timestamp(_, Some(zone)))
            if other.is_temporal() && !UTC.contains(&&**zone) =>
        {
            return None;
        }
        (Timestamp(first, zone), Timestamp(second, other)) => {
            Timestamp(unit(first, second), zone.clone().or(other.clone()))
        }
        (Date32 | Date64, time @ (Date32 | Timestamp(..)))
        | (time @ (Date32 | Timestamp(..)), Date32 | Date64) => time.clone(),
        (Duration(first), Duration(second)) => Duration(unit(first, second)),
        (Time32(first) | Time64(first), Time32(second) | Time64(second)) => {
            if first > second { a } else { b }.clone()
        }
        _ if a.is_binary() || b.is_binary() => (is_bytes(a) && is_bytes(b)).then_some(LargeBinary)?,
        _ if !a.is_nested() && !b.is_nested() => Utf8,
        (Struct(first), Struct(second))
            if first.iter().map(|field| field.name()).eq(second.iter().map(|field| field.name())) =>
        {
            let field = |(a, b): (&FieldRef, &FieldRef)| Some(Field::new(a.name(), common(a, b)?, true));
            Struct(first.iter().zip(second).map(field).collect::<Option<Fields>>()?)
        }
        (Map(first, _), Map(second, _)) => {
            let ([key, value], [other_key, other_value]) =
                (children(first.data_type()), children(second.data_type()))
            else {
                return None;
            };
            let key = Field::new(key.name(), common(key, other_key)?, false);
            let value = Field::new(value.name(), common(value, other_value)?, true);
            Map(Arc::new(Field::new_struct(first.name(), vec![key, value], false)), false)
        }
        _ => DataType::new_list(common(item(a)?, item(b)?)?, true),
    })
}

fn common_number(a: &DataType, b: &DataType, prefer: Prefer) -> DataType {
    use DataType::*;
    let scale = |number: &DataType| match *number {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            scale.max(0)
        }
        _ => 0,
    };
    match (a.is_floating(), b.is_floating(), prefer) {
        (true, true, _) | (true, _, Prefer::Fractions) | (_, true, Prefer::Fractions) => Float64,
        (true, false, Prefer::Range) => common_number(b, b, prefer),
        (false, true, Prefer::Range) => common_number(a, a, prefer),
        _ if a.is_unsigned_integer() && b.is_unsigned_integer() && (a != b || *a == UInt64) => UInt64,
        _ if a.is_integer() && b.is_integer() && *a != UInt64 && *b != UInt64 => Int64,
        _ if a.is_integer() && b.is_integer() => Decimal128(20, 0),
        // Spark and polars know no wider decimal.
        _ => Decimal128(38, scale(a).max(scale(b))),
    }
}

fn is_bytes(data_type: &DataType) -> bool {
    data_type.is_string() || data_type.is_binary()
}

/// Fails where a value has no place in `data_type`. It may round one.
pub(crate) fn convert(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        same if same == data_type => Ok(array.clone()),
        DataType::Null => Ok(new_null_array(data_type, array.len())),
        _ => cast_with_options(array, data_type, &CastOptions { safe: false, ..CastOptions::default() }),
    }
}

/// Whether every value of the type `from` is one of its common type `to`.
pub(crate) fn always_fits(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => true,
        (Dictionary(_, from), Dictionary(_, to)) => always_fits(from, to),
        (Dictionary(_, from), _) => always_fits(from, to),
        (Null, _) | (Float16 | Float32, Float64) => true,
        _ if from.is_integer() => to.is_integer() || to.is_string(),
        _ if from.is_nested() => children(from)
            .iter()
            .zip(children(to))
            .all(|(from, to)| always_fits(from.data_type(), to.data_type())),
        _ => is_bytes(from),
    }
}

/// Whether every value of `array` comes back from its common type `to` as it was.
pub(crate) fn fits(array: &ArrayRef, to: &DataType) -> bool {
    let data = array.to_data();
    let mut parts = data.child_data().iter().cloned().map(make_array);
    match array.data_type() {
        from if always_fits(from, to) => true,
        DataType::Dictionary(..) => parts.all(|values| fits(&values, to)),
        from if from.is_nested() => parts.zip(children(to)).all(|(part, to)| fits(&part, to.data_type())),
        from => convert(array, to).and_then(|there| convert(&there, from)).is_ok_and(|back| *back == **array),
    }
}
