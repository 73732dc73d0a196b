//! The names of columns: made unique within a file, and matched across files.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Fields, Schema};

use super::types::Kind;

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
    /// Categories that are read as their plain values.
    Category,
    /// Its type is one that the readers do not know, and an empty struct stands in for it.
    Unknown,
}

impl Hint {
    pub fn put(self, field: &mut Field) {
        field.metadata_mut().insert(HINT_KEY, (self as u8).to_string());
    }

    pub fn of(field: &Field) -> Option<Self> {
        use Hint::*;
        let all = [PandasIndex, Unnamed, Dates, Code, Partition, Category, Unknown];
        all.get(field.metadata().get(HINT_KEY)?.parse::<usize>().ok()?).copied()
    }

    pub fn erase(field: &mut Field) {
        field.metadata_mut().remove(HINT_KEY);
    }
}

/// What stands in for a column whose type is unknown.
pub(crate) fn unknown_field(name: &str) -> Field {
    let mut field = Field::new_struct(name, Fields::empty(), true);
    Hint::Unknown.put(&mut field);
    field
}

/// The fields of a schema, with hints, and with names that are neither empty nor repeated.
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

/// The columns of all files, matched by name, in the order in which they first appear.
pub(crate) struct Matched {
    /// For each column, the first field of the kind that most rows have.
    pub fields: Vec<FieldRef>,
    /// For each file, where each column is in it. Later columns that it lacks may be left off.
    pub places: Vec<Arc<[Option<u32>]>>,
}

/// For each [`Kind`], the rows in which a column has it, and the first such field.
type Votes<'a> = [(usize, Option<&'a FieldRef>); Kind::COUNT];

impl Matched {
    /// `files` gives the fields and the count of rows of each.
    pub fn of<'a>(files: impl Iterator<Item = (&'a Fields, usize)>) -> Self {
        let mut numbers: HashMap<&str, usize> = HashMap::new();
        let mut votes: Vec<Votes> = vec![];
        let mut places: Vec<Arc<[Option<u32>]>> = vec![];
        for (fields, file_rows) in files {
            let mut own = vec![None; votes.len()];
            for (place, field) in fields.iter().enumerate() {
                let column = *numbers.entry(field.name()).or_insert(votes.len());
                if column == votes.len() {
                    votes.push(Default::default());
                    own.push(None);
                }
                own[column] = Some(place as u32);
                let kind = Kind::of(field.data_type());
                let (rows, first) = &mut votes[column][kind as usize];
                *rows += if kind == Kind::Empty { 0 } else { file_rows };
                first.get_or_insert(field);
            }
            places.push(places.last().filter(|last| ***last == *own).cloned().unwrap_or_else(|| own.into()));
        }
        let winner = |votes: &Votes| {
            let cast = votes.iter().rev().filter_map(|&(rows, field)| Some((rows, field?)));
            let most = cast.max_by_key(|&(rows, _)| rows)?.1;
            // Leading zeros in one file make codes of the integers in all.
            let codes = votes[Kind::Text as usize].1.filter(|field| Hint::of(field) == Some(Hint::Code));
            Some(codes.filter(|_| most.data_type().is_integer()).unwrap_or(most).clone())
        };
        Self { fields: votes.iter().filter_map(winner).collect(), places }
    }
}
