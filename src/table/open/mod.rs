//! Opening a table: its files are indexed, and their columns matched and given roles.

mod checks;
mod probe;

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, FieldRef, Schema};

use super::bytes::{DataFile, Staging};
use super::columns::{
    Column, Features, Hint, Matched, MissingCode, Role, Selection, assign_roles, is_single, partitions,
};
use super::formats::Opener;
use super::formats::memory::MemorySource;
use super::joined::{Table, TableFile, guarded};
use super::limits;
use super::list::Inputs;
use super::messages::{no_rows, some_of};
use super::source::{Opening, Source, Use};
use crate::math::{Matrix, Real};
use crate::store::Scratch;
use crate::{Error, Result, Runtime};

/// Bytes that a file takes in memory beside its index.
const FILE_BYTES: usize = 1024;

/// Bytes that a column takes while files are matched, and in the summary.
const COLUMN_BYTES: usize = 640;

/// A refusal to open a table names what each file keeps, and this many times what one has asked for: a run holds far
/// more for a column than its index does.
const SPARE_FILES: usize = 16;

/// A source, and its file unless it is in memory.
type Opened = (Box<dyn Source>, Option<Arc<DataFile>>);

impl Table {
    /// Opens the files of `inputs`. Only those that cannot be read in place use `scratch`.
    ///
    /// With `model`, the features are the model's, matched by name. One that is absent is
    /// unobserved, with a warning; a vector of another length is an error.
    pub(crate) fn open(
        inputs: &Inputs,
        selection: &Selection,
        model: Option<&Features>,
        scratch: &Scratch,
        runtime: &Runtime,
    ) -> Result<Self> {
        inputs.report(runtime);
        let stage = runtime.stage("open", inputs.files.len(), "files");
        let mut opening = Opening::new(runtime, Staging::new(scratch.folder()));
        let mut opener = Opener::new(selection.header);
        let mut sources = vec![];
        let refusal = |opened: usize| {
            move |mut error| {
                if let Error::Memory { needed, budget, .. } = &mut error {
                    let kept = runtime.reserved() / opened;
                    let asked = needed.saturating_sub(*budget) + runtime.available();
                    *needed += kept * inputs.files.len() + (kept + asked) * SPARE_FILES;
                }
                at_first(error, inputs)
            }
        };
        for data in &inputs.files {
            runtime.check()?;
            let open = || opening.keep(FILE_BYTES).and_then(|()| opener.open(data, &mut opening));
            let source = guarded(Some(data), None, open).map_err(refusal(sources.len() + 1))?;
            sources.push((source, Some(data.clone())));
            stage.advance(1);
        }
        let traffic = opening.reading.traffic.clone();
        let table =
            Self::assemble(sources, selection, model, opening).map_err(refusal(inputs.files.len()))?;
        stage.read(traffic.take_fetched());
        stage.wrote(table.staged_bytes());
        inputs.verify_unchanged()?;
        drop(stage);
        table.report(runtime);
        Ok(table)
    }

    /// Says which columns are used, and which are not.
    fn report(&self, runtime: &Runtime) {
        let names = |wanted: fn(&Column) -> bool| {
            some_of(self.columns.iter().filter(|column| wanted(column)).map(|column| &*column.name))
        };
        let features = names(|column| column.role == Role::Feature);
        let mut note = format!("{} rows of {} features, from {features}", self.rows(), self.features.len());
        let others = [
            ("carried", names(|column| column.carried)),
            ("left out", names(|column| !column.carried && column.role != Role::Feature)),
        ];
        for (fate, names) in others.iter().filter(|(_, names)| !names.is_empty()) {
            note += &format!("; {fate}: {names}");
        }
        runtime.note(&note);
    }

    /// A table of Arrow batches that share one schema. Nothing is copied.
    ///
    /// `selection` chooses the features, unless `model` gives those of a fitted model. These are
    /// matched by name: one that is absent is unobserved, with a warning to `runtime`.
    ///
    /// Fails if there is no row or no feature, or if a name in `selection` matches no column.
    pub fn from_batches(
        batches: Vec<RecordBatch>,
        selection: &Selection,
        model: Option<&Features>,
        runtime: &Runtime,
    ) -> Result<Self> {
        let source = Box::new(MemorySource::new(batches)?);
        Self::assemble(vec![(source, None)], selection, model, Opening::new(runtime, Staging::unused()))
    }

    /// A table with one vector column, `x`. NaN is an unobserved cell.
    pub fn from_matrix<T: Real>(matrix: Matrix<T>) -> Self {
        let name = "x".to_owned();
        let rows = 0..matrix.rows();
        let length = matrix.cols();
        let source = Box::new(MemorySource::from_matrix(&name, matrix));
        let feature_schema = Arc::new(Schema::new(source.fields().clone()));
        let places = [Some(0)].into();
        let reason = "the one vector column".into();
        Self {
            files: vec![TableFile { source, data: None, rows, places, staged: OnceLock::new() }],
            columns: vec![Column { name: name.clone(), role: Role::Feature, reason, carried: false }],
            features: Features::Vector { name, length },
            feature_columns: vec![Some(0)],
            described: None,
            double: size_of::<T>() > size_of::<f32>(),
            codes: vec![],
            partitions: vec![],
            feature_schema,
            carried_schema: Arc::new(Schema::empty()),
            staging: Staging::unused(),
            memory: Mutex::default(),
        }
    }

    fn assemble(
        sources: Vec<Opened>,
        selection: &Selection,
        model: Option<&Features>,
        mut opening: Opening,
    ) -> Result<Self> {
        let reading = opening.reading.clone();
        let (files, mut fields) = join(sources, &mut opening)?;
        let paths: Vec<&Path> = files.iter().filter_map(|file| Some(file.data.as_ref()?.path())).collect();
        let mut folder_columns = vec![];
        for (key, values) in partitions(&paths) {
            // A file's own column of that name wins; the folder fills in for files without it.
            let column = fields.iter().position(|field| *field.name() == key).unwrap_or(fields.len());
            if column == fields.len() {
                let mut field = Field::new(key, values.data_type().clone(), true);
                Hint::Partition.put(&mut field);
                fields.push(field.into());
            }
            folder_columns.push((column, values));
        }
        let rise = |column| probe::rise(&files, column, &reading);
        let roles = assign_roles(&fields, selection, model, reading.runtime, rise)?;
        let vector = roles.features[0].filter(|_| roles.is_vector);
        let features = match (model, vector) {
            (Some(model), _) => model.clone(),
            (None, Some(column)) => Features::Vector {
                name: fields[column].name().clone(),
                length: probe::vector_length(&files, column, &reading)?,
            },
            (None, None) => Features::Named(
                roles.features.iter().flatten().map(|&column| fields[column].name().clone()).collect(),
            ),
        };
        limits::check_features(features.len())?;
        let mut table = Self {
            files,
            columns: roles.columns,
            features,
            feature_columns: roles.features,
            described: None,
            double: false,
            codes: selection.missing.iter().map(|&value| MissingCode { feature: None, value }).collect(),
            partitions: folder_columns,
            feature_schema: Arc::new(Schema::empty()),
            carried_schema: Arc::new(Schema::empty()),
            staging: opening.staging.clone(),
            memory: Mutex::default(),
        };
        table.check_feature_types(model, &opening)?;
        table.check_absent_features(&mut opening)?;
        table.described = selection.describe.as_ref().map(|name| table.text_column(name)).transpose()?;
        table.prepare_files(&mut opening)?;

        let is_double = |&column: &usize| table.types(column).any(|(_, data_type)| !is_single(data_type));
        table.double = table.feature_columns.iter().flatten().any(is_double);
        table.carried_schema = table.unify_carried(&fields, &reading)?;
        table.feature_schema = table.unify_features(&fields);
        table.memory = Mutex::new(opening.finish());
        Ok(table)
    }

    fn prepare_files(&mut self, opening: &mut Opening) -> Result<()> {
        let is_text = |column| self.widest_type(column).is_some_and(|widest| widest.is_string());
        let usage = |column| match self.usage(column) {
            usage if usage.is_carried() && is_text(column) => Use::Text,
            usage => usage,
        };
        let usages: Vec<Use> = (0..self.columns.len()).map(usage).collect();
        for file in &mut self.files {
            opening.reading.runtime.check()?;
            let mut uses = vec![Use::Nothing; file.source.fields().len()];
            for (number, &usage) in usages.iter().enumerate() {
                if let Some(place) = file.place(number) {
                    uses[place] = usage;
                }
            }
            guarded(file.data.as_deref(), None, || file.source.prepare(&uses, opening))?;
        }
        Ok(())
    }

    pub(super) fn usage(&self, column: usize) -> Use {
        match self.columns[column].role {
            Role::Feature => Use::Feature,
            _ if !self.columns[column].carried && self.described != Some(column) => Use::Nothing,
            Role::Key => Use::Key,
            _ => Use::Carried,
        }
    }
}

/// Puts the files that have rows one after the other, and matches their columns.
fn join(mut sources: Vec<Opened>, opening: &mut Opening) -> Result<(Vec<TableFile>, Vec<FieldRef>)> {
    sources.retain(|(source, _)| source.rows() > 0);
    if sources.is_empty() {
        return Err(no_rows());
    }
    let Matched { fields, places } =
        Matched::of(sources.iter().map(|(source, _)| (source.fields(), source.rows())));
    opening.keep(fields.len() * COLUMN_BYTES)?;
    let mut files: Vec<TableFile> = Vec::with_capacity(sources.len());
    for ((source, data), places) in sources.into_iter().zip(places) {
        let first = files.last().map_or(0, |file| file.rows.end);
        let rows = first..first.saturating_add(source.rows());
        limits::check_rows(rows.end)?;
        files.push(TableFile { source, data, rows, places, staged: OnceLock::new() });
    }
    Ok((files, fields))
}

/// Gives an error about the table as a whole the name of its first file.
fn at_first(mut error: Error, inputs: &Inputs) -> Error {
    if let Error::Input(input) = &mut error {
        input.path.get_or_insert_with(|| inputs.files[0].path().to_owned());
    }
    error
}
