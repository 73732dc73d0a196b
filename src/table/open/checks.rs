//! Every file is checked against the roles, so that no long run ends at one that does not fit.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use super::probe::first_length_in;
use crate::table::bytes::Reading;
use crate::table::columns::{Features, Hint, Kind, Prefer, common_type, is_scalar, portable, retyped};
use crate::table::joined::{Table, TableFile};
use crate::table::messages::some_of;
use crate::table::source::Opening;
use crate::{Error, InputError, Result};

impl Table {
    /// Fails unless the features of every file are of types that hold numbers, and vectors of one length.
    pub(super) fn check_feature_types(&self, model: Option<&Features>, opening: &Opening) -> Result<()> {
        let mistyped = |data_type: &DataType, wanted: &str| {
            let cause = format!("its type is {data_type}, and a feature must be {wanted}");
            InputError::new(cause, "convert it, or choose other columns with --features or --exclude").into()
        };
        for column in self.present_features() {
            let length = self.vector_length(column);
            for (file, data_type) in self.types(column) {
                let is_fixed = matches!(data_type, DataType::FixedSizeList(..));
                let is_convertible = file.source.is_untyped() && file.place(column).is_some();
                file.guarded(Some(&self.columns[column].name), || match (length, Kind::of(data_type)) {
                    (_, Kind::Empty) => Ok(()),
                    // Only a page would tell this length, and the first scan reads that anyway.
                    (Some(_), Kind::Vector) if file.rows.start > 0 && !is_fixed => Ok(()),
                    (Some(length), Kind::Vector) => match first_length_in(file, column, &opening.reading)? {
                        Some((row, found)) if found != length => {
                            let owner = model.map_or("those before it have", |_| "the model's have");
                            let cause = format!("the vector has length {found}, and {owner} length {length}");
                            Err(InputError::new(cause, "give every row the same features").row(row).into())
                        }
                        _ => Ok(()),
                    },
                    (Some(_), _) => Err(mistyped(data_type, "a vector of numbers")),
                    (None, _) if is_scalar(data_type) || is_convertible => Ok(()),
                    (None, _) => Err(mistyped(data_type, "a number")),
                })?;
            }
        }
        Ok(())
    }

    /// A file that lacks a few features is an older version of the table. One that lacks half of
    /// them is another table.
    pub(super) fn check_absent_features(&self, opening: &mut Opening) -> Result<()> {
        let features = self.present_features();
        for file in &self.files {
            let lacks = |&&column: &&usize| file.place(column).is_none() && self.partition(column).is_none();
            let absent = features.iter().filter(lacks).map(|&column| self.columns[column].name.as_str());
            let count = absent.clone().count();
            if 2 * count >= features.len() {
                let cause = format!("it lacks features that other files have: {}", some_of(absent));
                let remedy =
                    "give only the files of one table, or name the features that they share with --features";
                return file.guarded(None, || Err(InputError::new(cause, remedy).into()));
            } else if let Some(data) = file.data.as_ref().filter(|_| count > 0) {
                let message = format!("features that it lacks count as unobserved: {}", some_of(absent));
                opening.remark("absent_features", data, message);
            }
        }
        Ok(())
    }

    /// The place of the column that `--describe` names. Fails unless it holds text.
    pub(super) fn text_column(&self, name: &str) -> Result<usize> {
        let kinds = |column| self.types(column).map(|(_, data_type)| Kind::of(data_type));
        let is_text = |&column: &usize| {
            kinds(column).any(|kind| matches!(kind, Kind::Text | Kind::Category))
                || kinds(column).all(|kind| kind == Kind::Empty)
        };
        let texts: Vec<usize> = (0..self.columns.len()).filter(is_text).collect();
        texts.iter().copied().find(|&column| self.columns[column].name == name).ok_or_else(|| {
            let names = some_of(texts.iter().map(|&column| self.columns[column].name.as_str()));
            let names = if texts.is_empty() { "none".into() } else { names };
            Error::Options(format!(
                "--describe {name:?} is not a column of text; of those the table has {names}"
            ))
        })
    }

    /// The common type of a column in all files, going by the types alone.
    pub(super) fn widest_type(&self, column: usize) -> Option<DataType> {
        self.types(column).try_fold(DataType::Null, |all, (_, own)| common_type(&all, own, Prefer::Fractions))
    }

    /// The columns of the features, each in a type that holds its values in all files: `f64`, if nothing
    /// else does.
    pub(super) fn unify_features(&self, fields: &[FieldRef]) -> SchemaRef {
        let unify = |column: usize| {
            let field = &fields[column];
            let common = self.widest_type(column);
            let common = match (common.map(|common| (Kind::of(&common), common)), self.vector_length(column))
            {
                (Some((Kind::Vector, vector)), Some(_)) => vector,
                (Some((Kind::Number | Kind::Boolean | Kind::Time, scalar)), None) => scalar,
                (_, Some(_)) => DataType::new_list(DataType::Float64, true),
                (_, None) => DataType::Float64,
            };
            with_type(field, common)
        };
        Arc::new(Schema::new(Vec::from_iter(self.present_features().into_iter().map(unify))))
    }

    /// The carried columns, each in a type that holds its values in all files. Fails if there is none.
    pub(super) fn unify_carried(&self, fields: &[FieldRef], reading: &Reading) -> Result<SchemaRef> {
        let carried = fields.iter().enumerate().filter(|(column, _)| self.columns[*column].carried);
        let unify = |(column, field): (usize, &FieldRef)| {
            let exact = self.exact_type(column, Prefer::Fractions, reading).or_else(|error| match error {
                Error::Input(_) => self.exact_type(column, Prefer::Range, reading).map_err(|_| error),
                other => Err(other),
            });
            Ok(with_type(field, exact?))
        };
        Ok(Arc::new(Schema::new(carried.map(unify).collect::<Result<Vec<_>>>()?)))
    }

    fn exact_type(&self, column: usize, prefer: Prefer, reading: &Reading) -> Result<DataType> {
        let refuse = |file: &TableFile, cause: String| {
            let error =
                InputError::new(cause, "give it one type in all files, or leave it out with --exclude");
            file.guarded(Some(&self.columns[column].name), || Err(error.into()))
        };
        let mut types = self.types(column);
        let mut common = types.next().map_or(DataType::Null, |(_, data_type)| data_type.clone());
        for (file, own) in types {
            match common_type(&common, own, prefer).filter(|wider| portable(wider).is_some()) {
                Some(wider) => common = wider,
                None => {
                    return refuse(file, format!("its type is {own} here, and {common} in the files before"));
                }
            }
        }
        let common = portable(&common).unwrap_or(common);
        match self.first_misfit(column, &common, reading)? {
            Some((file, own)) => {
                refuse(file, format!("its values are {own} here, and would change as {common}"))
            }
            None => Ok(common),
        }
    }
}

/// `field` as it is written out. It keeps its metadata only with its type.
fn with_type(field: &Field, data_type: DataType) -> Field {
    let is_own = data_type == *field.data_type() || portable(field.data_type()).as_ref() == Some(&data_type);
    let mut field =
        if is_own { retyped(field, data_type) } else { Field::new(field.name(), data_type, true) };
    Hint::erase(&mut field);
    field.with_nullable(true)
}
