//! Columns across files: their names, their kinds, and one type for each.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};

use crate::table::cells::is_spark_vector;
use crate::table::source::Source;

/// The key in a field's metadata under which a reader leaves a [`Hint`].
const HINT_KEY: &str = "subseg:mark";

/// What a file tells of a column beyond its name and type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hint {
    PandasIndex,
    /// A leading column with no name: how pandas and R write row labels.
    Unnamed,
    /// Text that spells dates or times.
    Dates,
    /// Text of digits with leading zeros.
    Code,
    Partition,
}

impl Hint {
    pub fn put(self, field: &mut Field) {
        field.metadata_mut().insert(HINT_KEY, (self as u8).to_string());
    }

    pub fn of(field: &Field) -> Option<Self> {
        let all = [Self::PandasIndex, Self::Unnamed, Self::Dates, Self::Code, Self::Partition];
        all.get(field.metadata().get(HINT_KEY)?.parse::<usize>().ok()?).copied()
    }

    pub fn erase(field: &mut Field) {
        field.metadata_mut().remove(HINT_KEY);
    }
}

/// The fields of a schema, with marks, and with names that are neither empty nor repeated.
pub(crate) fn describe(schema: &Schema) -> Vec<Field> {
    let pandas =
        schema.metadata.get("pandas").and_then(|json| serde_json::from_str::<PandasNotes>(json).ok());
    let index = pandas.map(|notes| notes.index_columns).unwrap_or_default();
    let given: HashSet<&str> = schema.fields.iter().map(|field| field.name().as_str()).collect();
    let mut copies = HashMap::new();
    let mut fields: Vec<Field> = schema.fields.iter().map(|field| Field::clone(field)).collect();
    let mut leading = true;
    for (place, field) in fields.iter_mut().enumerate() {
        let name = field.name().clone();
        leading &= name.is_empty() || name.starts_with("Unnamed: ");
        if name.starts_with("__index_level_") || index.iter().any(|column| column.as_str() == Some(&name)) {
            Hint::PandasIndex.put(field);
        } else if leading {
            Hint::Unnamed.put(field);
        }
        let stem = if name.is_empty() { format!("column_{}", place + 1) } else { name.clone() };
        let count = copies.entry(stem.clone()).or_insert(0);
        let mut free = (*count + 1..)
            .map(|copy| (copy, if copy == 1 { stem.clone() } else { format!("{stem}_{copy}") }));
        if let Some((copy, unique)) =
            free.find(|(_, unique)| *unique == name || !given.contains(unique.as_str()))
        {
            *count = copy;
            field.set_name(unique);
        }
    }
    fields
}

#[derive(serde::Deserialize)]
struct PandasNotes {
    index_columns: Vec<serde_json::Value>,
}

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
    const COUNT: usize = Self::Empty as usize + 1;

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

fn item(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Some(item),
        _ => None,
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

/// The columns of all files, matched by name, in the order in which they first appear.
pub(crate) struct Union {
    /// For each column, the first field of the kind that most rows have.
    pub fields: Vec<FieldRef>,
    /// For each file, where each column is in it. Later columns that it lacks may be left off.
    pub places: Vec<Arc<[Option<u32>]>>,
}

impl Union {
    pub fn of<'a>(sources: impl Iterator<Item = &'a dyn Source>) -> Self {
        let mut numbers: HashMap<&str, usize> = HashMap::new();
        let mut votes: Vec<[(usize, Option<&FieldRef>); Kind::COUNT]> = vec![];
        let mut places: Vec<Arc<[Option<u32>]>> = vec![];
        for source in sources {
            let mut own = vec![None; votes.len()];
            for (place, field) in source.fields().iter().enumerate() {
                let column = *numbers.entry(field.name()).or_insert(votes.len());
                if column == votes.len() {
                    votes.push(Default::default());
                    own.push(None);
                }
                own[column] = Some(place as u32);
                let kind = Kind::of(field.data_type());
                let (rows, first) = &mut votes[column][kind as usize];
                *rows += if kind == Kind::Empty { 0 } else { source.rows() };
                first.get_or_insert(field);
            }
            places.push(places.last().filter(|last| ***last == *own).cloned().unwrap_or_else(|| own.into()));
        }
        let winner = |votes: &[(usize, Option<&FieldRef>); Kind::COUNT]| {
            votes
                .iter()
                .rev()
                .filter_map(|&(rows, field)| Some((rows, field?)))
                .max_by_key(|vote| vote.0)
                .map(|vote| vote.1.clone())
        };
        Self { fields: votes.iter().filter_map(winner).collect(), places }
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
