//! Which columns are features, and why the others are not.

use std::collections::HashMap;

use arrow::datatypes::{Field, FieldRef};
use glob::Pattern;

use super::description::{Column, Features, Role, Selection};
use super::names::Hint;
use super::types::{Kind, portable};
use crate::table::messages::some_of;
use crate::{Error, InputError, Result, Runtime};

/// Columns that rise unevenly from which they are meters, whatever else the table has. It may well have three keys
/// and timestamps.
const MIN_METERS: usize = 4;

/// How a column of integers strictly rises.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rise {
    /// As a counter does.
    Even,
    /// As a timestamp may, or a meter.
    Uneven,
}

pub(crate) struct Roles {
    pub columns: Vec<Column>,
    /// The column of each named feature, or of the vector. A model's feature may have none.
    pub features: Vec<Option<usize>>,
    pub is_vector: bool,
}

/// Features that need no look at each column, and the reasons to give for them and for the rest.
struct Settled {
    features: Vec<Option<usize>>,
    why: &'static str,
    why_not: &'static str,
}

/// `rise` says whether a column is one of integers that strictly rise.
pub(crate) fn assign_roles(
    fields: &[FieldRef],
    selection: &Selection,
    model: Option<&Features>,
    runtime: &Runtime,
    rise: impl Fn(usize) -> Result<Option<Rise>>,
) -> Result<Roles> {
    let places = fields.iter().enumerate().map(|(j, field)| (field.name().as_str(), j)).collect();
    let names = Names { fields, places };
    let excluded = names.matching("--exclude", &selection.exclude)?;
    let named =
        selection.features.as_ref().map(|patterns| names.matching("--features", patterns)).transpose()?;
    let kept = selection.keep.as_ref().map(|patterns| names.matching("--keep", patterns)).transpose()?;
    let allowed = |j: &usize| !excluded[*j] && named.as_ref().is_none_or(|named| named[*j]);
    let is_vector = |j: &usize| Kind::of(fields[*j].data_type()) == Kind::Vector;
    let vectors: Vec<usize> = (0..fields.len()).filter(allowed).filter(is_vector).collect();

    let settled = match (model, &named, &vectors[..]) {
        (Some(model), ..) => Some(Settled {
            features: names.of_model(model, &allowed, &vectors, runtime)?,
            why: "a feature of the model",
            why_not: "not a feature of the model",
        }),
        (None, Some(_), _) => {
            let chosen: Vec<usize> = (0..fields.len()).filter(allowed).collect();
            if chosen.is_empty() || chosen.len() > 1 && !vectors.is_empty() {
                let found = if chosen.is_empty() { "nothing".into() } else { names.list(&chosen) };
                return Err(Error::Options(format!(
                    "--features selects {found}; name one vector column, or numeric columns only"
                )));
            }
            let features = chosen.into_iter().map(Some).collect();
            Some(Settled { features, why: "named by --features", why_not: "not named by --features" })
        }
        (None, None, []) => None,
        (None, None, &[vector]) => Some(Settled {
            features: vec![Some(vector)],
            why: "the one vector column",
            why_not: "the features are the vector column",
        }),
        (None, None, _) => {
            let cause = format!("it has several vector columns: {}", names.list(&vectors));
            return Err(InputError::new(cause, "choose one with --features").into());
        }
    };

    let mut is_feature = vec![false; fields.len()];
    settled.iter().flat_map(|settled| &settled.features).flatten().for_each(|&j| is_feature[j] = true);
    let mut columns = Vec::with_capacity(fields.len());
    let mut uneven = vec![];
    for (j, field) in fields.iter().enumerate() {
        let dropped = kept.as_ref().is_some_and(|kept| !kept[j]);
        let (role, reason) = match (&settled, by_name_and_type(field)) {
            _ if excluded[j] => (Role::Excluded, "named by --exclude"),
            (Some(settled), _) if is_feature[j] => (Role::Feature, settled.why),
            _ if !dropped && portable(field.data_type()).is_none() => {
                let name = field.name();
                let message = match Hint::of(field) {
                    Some(Hint::Unknown) => format!("column {name:?} is left out: its type is unknown"),
                    _ => format!(
                        "column {name:?} is left out: its type, {}, cannot be carried",
                        field.data_type()
                    ),
                };
                runtime.warn("not_carried", message);
                (Role::Excluded, "its type cannot be carried")
            }
            (_, Some(verdict)) => verdict,
            (Some(_), None) if dropped => (Role::Excluded, "not named by --keep"),
            _ if let Some(rise) = rise(j)? => {
                uneven.extend((rise == Rise::Uneven).then_some(j));
                (Role::Key, "integers that only rise, like a counter or a timestamp")
            }
            (Some(settled), None) => (Role::Carried, settled.why_not),
            (None, None) => (Role::Feature, "numeric"),
        };
        columns.push(Column { name: field.name().clone(), role, reason: reason.into(), carried: false });
    }
    let others = columns.iter().filter(|column| column.role == Role::Feature).count();
    if settled.is_none() && (uneven.len() >= MIN_METERS || uneven.len() > others.max(1)) {
        for j in uneven {
            columns[j].role = Role::Feature;
            columns[j].reason = "one of many that rise, like meters".into();
        }
    }
    for (j, column) in columns.iter_mut().enumerate() {
        let is_wanted = kept.as_ref().map_or(column.role != Role::Feature, |kept| kept[j]);
        column.carried = is_wanted && column.role != Role::Excluded;
        if column.role == Role::Carried && !column.carried {
            column.role = Role::Excluded;
        }
    }

    let numeric = || (0..fields.len()).filter(|&j| columns[j].role == Role::Feature).map(Some).collect();
    let features: Vec<Option<usize>> = settled.map_or_else(numeric, |settled| settled.features);
    if features.is_empty() {
        let some = columns.iter().take(4).map(|column| format!("{:?}: {}", column.name, column.reason));
        let cause =
            format!("it has no numeric column to use as a feature ({})", some.collect::<Vec<_>>().join("; "));
        let remedy = "name the features with --features, or store them as numbers";
        return Err(InputError::new(cause, remedy).into());
    }
    let is_vector = model.map_or(!vectors.is_empty(), Features::is_vector);
    Ok(Roles { columns, features, is_vector })
}

/// The role of a column that is not a feature by default, and the reason.
fn by_name_and_type(field: &Field) -> Option<(Role, &'static str)> {
    let lower = field.name().trim().to_lowercase();
    Some(match (Hint::of(field), Kind::of(field.data_type())) {
        (Some(Hint::Partition), _) => (Role::Key, "a partition key"),
        (Some(Hint::Dates), _) | (_, Kind::Time) => (Role::Time, "dates or times"),
        (Some(Hint::PandasIndex), _) => (Role::Key, "a pandas index"),
        (Some(Hint::Unnamed), _) => (Role::Key, "a leading column with no name"),
        _ if is_key_name(field.name()) => (Role::Key, "named like a key"),
        _ if is_time_name(field.name()) => (Role::Time, "named like a date or a time"),
        _ if ["label", "target", "class"].contains(&&*lower) => (Role::Label, "named like a label"),
        (Some(Hint::Code), _) => (Role::Carried, "digits with leading zeros, like a code"),
        (Some(Hint::Category), _) | (_, Kind::Category) => (Role::Carried, "categories"),
        (_, Kind::Number | Kind::Vector) => return None,
        (_, Kind::Boolean) => (Role::Carried, "true or false"),
        (_, Kind::Text) => (Role::Carried, "text"),
        (_, Kind::Empty) => (Role::Carried, "empty"),
        (_, Kind::Other) => (Role::Carried, "neither a number nor a list of numbers"),
    })
}

/// After another word, `time` is as often a duration, and `to_date` is a sum.
fn is_time_name(name: &str) -> bool {
    let lower = name.trim().replace("ToDate", "_to_date").replace("Date", "_date").to_lowercase();
    match Vec::from_iter(lower.rsplit(['_', '-', '.', ' ']))[..] {
        ["date", "to", ..] => false,
        ["time"] | ["date" | "timestamp" | "ts" | "datetime" | "unixtime", ..] => true,
        _ => lower.ends_with("ed_at"),
    }
}

pub(crate) fn is_key_name(name: &str) -> bool {
    let name = name.trim();
    let lower = name.to_lowercase();
    let before = |ending| name.strip_suffix(ending).and_then(|stem: &str| stem.chars().next_back());
    // `userId` and `CustomerID`, but not `HUMID` or `solid`.
    let camel = before("Id").is_some() || before("ID").is_some_and(|last| !last.is_uppercase());
    camel
        || ["id", "index"].contains(&&*lower)
        || ["_id", " id", "-id", ".id"].iter().any(|end| lower.ends_with(end))
}

struct Names<'a> {
    fields: &'a [FieldRef],
    places: HashMap<&'a str, usize>,
}

impl Names<'_> {
    fn list(&self, columns: &[usize]) -> String {
        some_of(columns.iter().map(|&j| self.fields[j].name().as_str()))
    }

    /// For each column, whether some pattern matches it. A column's exact name is never a pattern.
    fn matching(&self, option: &str, patterns: &[String]) -> Result<Vec<bool>> {
        let mut matched = vec![false; self.fields.len()];
        for text in patterns.iter().filter(|text| !text.is_empty()) {
            let found: Vec<usize> = match (self.places.get(text.as_str()), Pattern::new(text.trim())) {
                (Some(&j), _) => vec![j],
                (None, Ok(pattern)) => {
                    (0..matched.len()).filter(|&j| pattern.matches(self.fields[j].name())).collect()
                }
                (None, Err(_)) => vec![],
            };
            if found.is_empty() {
                let all = some_of(self.fields.iter().map(|field| field.name().as_str()));
                return Err(Error::Options(format!(
                    "{option} {text:?} matches no column; the table has {all}"
                )));
            }
            found.into_iter().for_each(|j| matched[j] = true);
        }
        Ok(matched)
    }

    fn of_model(
        &self,
        model: &Features,
        allowed: &dyn Fn(&usize) -> bool,
        vectors: &[usize],
        runtime: &Runtime,
    ) -> Result<Vec<Option<usize>>> {
        let find = |name: &String| self.places.get(name.as_str()).copied().filter(allowed);
        let remedy = "give a table like the one that the model was fitted to";
        let lacking = |what: String| InputError::new(format!("it lacks {what}"), remedy);
        match (model, vectors) {
            (Features::Vector { name, .. }, _) if find(name).is_some() => Ok(vec![find(name)]),
            (Features::Vector { name, .. }, &[only]) => {
                let message = format!(
                    "the model's vector column {name:?} is absent; {} is used in its place",
                    self.list(vectors)
                );
                runtime.warn("renamed_features", message);
                Ok(vec![Some(only)])
            }
            (Features::Vector { name, length }, _) => {
                Err(lacking(format!("the model's vector column {name:?}, of length {length}")).into())
            }
            (Features::Named(names), _) => {
                let absent: Vec<&str> =
                    names.iter().filter(|name| find(name).is_none()).map(String::as_str).collect();
                let list = some_of(absent.iter().copied());
                if absent.len() == names.len() {
                    return Err(lacking(format!("all {} features of the model: {list}", names.len())).into());
                } else if !absent.is_empty() {
                    let message =
                        format!("features of the model that are absent count as unobserved: {list}");
                    runtime.warn("absent_features", message);
                }
                Ok(names.iter().map(find).collect())
            }
        }
    }
}
