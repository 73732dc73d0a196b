//! Opening a table: its files are indexed, their columns matched and given roles, and every file
//! is checked against those roles before a long run can start.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use super::bytes::file::DataFile;
use super::bytes::staging::Staging;
use super::cells::first_length;
use super::columns::partitions::partitions;
use super::columns::roles;
use super::columns::types;
use super::columns::types::{Hint, Kind, Union};
use super::formats::memory::MemorySource;
use super::part::{TableFile, guarded};
use super::read::spill::require_room;
use super::source::{Opening, Reading, Request, Source, Use};
use super::{Column, Features, Inputs, Role, Selection, Table, formats, limits, some_of};
use crate::math::{Matrix, Real};
use crate::runtime::MIB;
use crate::store::Scratch;
use crate::{Error, InputError, Result, Runtime};

/// Bytes that a file takes in memory beside its index.
const FILE_BYTES: usize = 1024;

/// Bytes that a column takes while files are matched, and in the summary.
const COLUMN_BYTES: usize = 640;

/// Rises in a row from which a column is taken for a counter. Chance gives five once in 720 times.
const MIN_RISES: usize = 5;

/// Rises needed if the count starts again in each file, where chance has more ways.
const MIN_RISES_WITHIN_FILES: usize = 32;

/// A column whose pages need more than one part in this many of the budget is staged at once,
/// while the whole budget is still free for them.
const PAGES_BUDGET_DIVISOR: usize = 8;

type File = (Box<dyn Source>, Option<Arc<DataFile>>);

impl Table {
    /// Opens the files of `inputs`. Only those that cannot be read in place use `scratch`.
    ///
    /// With `model`, the features are the model's, matched by name. One that is absent is
    /// unobserved, with a warning; a vector of another length is an error.
    pub fn open(
        inputs: &Inputs,
        selection: &Selection,
        model: Option<&Features>,
        scratch: &Scratch,
        runtime: &Runtime,
    ) -> Result<Self> {
        inputs.report(runtime);
        let stage = runtime.stage("open", inputs.files.len(), "files");
        let staging = Staging::new(scratch.folder());
        let mut opening = Opening::new(runtime, &staging);
        let mut sources: Vec<File> = vec![];
        for data in &inputs.files {
            runtime.check()?;
            opening.keep(FILE_BYTES)?;
            sources
                .push((guarded(Some(data), None, || formats::open(data, &mut opening))?, Some(data.clone())));
            stage.advance(1);
        }
        let mut table = Self::assemble(sources, selection, model, &mut opening)
            .map_err(|error| at_first(error, inputs))?;
        stage.read(opening.reading.traffic.take_fetched());
        (table.memory, table.staging) = (Mutex::new(opening.finish()), Some(staging));
        let limit = runtime.memory() / PAGES_BUDGET_DIVISOR;
        let used =
            |&column: &usize| table.columns[column].carried || table.columns[column].role == Role::Feature;
        let large: Vec<usize> = (0..table.columns.len())
            .filter(used)
            .filter(|&column| table.footprint(&[column]) > limit)
            .collect();
        stage.read(table.stage_beyond(&large, limit, limit, runtime)?);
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
        let mut note = format!(
            "{} rows of {} features, from {}",
            self.rows(),
            self.features.len(),
            names(|column| column.role == Role::Feature)
        );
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
    pub fn from_batches(
        batches: Vec<RecordBatch>,
        selection: &Selection,
        model: Option<&Features>,
        runtime: &Runtime,
    ) -> Result<Self> {
        let unused = Staging::new(Path::new(""));
        let mut opening = Opening::new(runtime, &unused);
        let table = Self::assemble(
            vec![(Box::new(MemorySource::new(batches)?), None)],
            selection,
            model,
            &mut opening,
        )?;
        Ok(Self { memory: Mutex::new(opening.finish()), ..table })
    }

    /// A table with one vector column, `x`. NaN is an unobserved cell.
    pub fn from_matrix<T: Real>(matrix: Matrix<T>) -> Self {
        let name = "x".to_owned();
        let rows = 0..matrix.rows();
        let length = matrix.cols();
        let source = Box::new(MemorySource::from_matrix(&name, matrix));
        Self {
            vector_field: Some(source.fields()[0].clone()),
            files: vec![TableFile {
                source,
                data: None,
                rows,
                places: [Some(0)].into(),
                staged: OnceLock::new(),
            }],
            columns: vec![Column {
                name: name.clone(),
                role: Role::Feature,
                reason: "the one vector column".into(),
                carried: false,
            }],
            features: Features::Vector { name, length },
            feature_columns: vec![Some(0)],
            double: size_of::<T>() > size_of::<f32>(),
            partitions: vec![],
            carried_schema: Arc::new(Schema::empty()),
            staging: None,
            memory: Mutex::default(),
        }
    }

    fn assemble(
        sources: Vec<File>,
        selection: &Selection,
        model: Option<&Features>,
        opening: &mut Opening,
    ) -> Result<Self> {
        let reading = opening.reading.clone();
        let (files, mut fields) = join(sources, opening)?;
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
        let roles = roles::assign(&fields, selection, model, reading.runtime, |column| {
            rises(&files, column, &reading)
        })?;
        let vector = roles.features[0].filter(|_| roles.is_vector);
        let features = match (model, vector) {
            (Some(model), _) => model.clone(),
            (None, Some(column)) => Features::Vector {
                name: fields[column].name().clone(),
                length: vector_length(&files, column, &reading)?,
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
            vector_field: vector.map(|column| fields[column].clone()),
            double: false,
            partitions: folder_columns,
            carried_schema: Arc::new(Schema::empty()),
            staging: None,
            memory: Mutex::default(),
        };
        table.check_features(model.is_some(), opening)?;
        table.prepare_files(opening)?;

        let is_double =
            |&column: &usize| table.types(column).any(|(_, data_type)| !types::is_single(data_type));
        table.double = table.feature_columns.iter().flatten().any(is_double);
        table.carried_schema = table.carried_schema(&fields)?;
        Ok(table)
    }

    /// The type of a column in each file that has it, or has it in its folder's name.
    fn types(&self, column: usize) -> impl Iterator<Item = (&TableFile, &DataType)> {
        let folder =
            self.partitions.iter().find(|(known, _)| *known == column).map(|(_, values)| values.data_type());
        self.files.iter().filter_map(move |file| {
            Some((file, file.field(column).map(|field| field.data_type()).or(folder)?))
        })
    }

    /// Fails unless every file has the features, in types that hold numbers.
    fn check_features(&self, from_model: bool, opening: &mut Opening) -> Result<()> {
        let reading = &opening.reading;
        let features: Vec<usize> = self.feature_columns.iter().flatten().copied().collect();
        for &column in &features {
            let name = &self.columns[column].name;
            let length = self.vector_length(column);
            for (file, data_type) in self.types(column) {
                file.guarded(Some(name), || match (length, Kind::of(data_type)) {
                    // Only a page would tell this length, and the first pass reads that anyway.
                    (Some(_), Kind::Vector)
                        if file.rows.start > 0 && !matches!(data_type, DataType::FixedSizeList(..)) =>
                    {
                        Ok(())
                    }
                    (Some(length), Kind::Vector) => match first_length_in(file, column, reading)? {
                        Some((row, found)) if found != length => {
                            let owner = if from_model { "the model's have" } else { "those before it have" };
                            let cause = format!("the vector has length {found}, and {owner} length {length}");
                            Err(InputError::new(cause, "give every row the same features").row(row).into())
                        }
                        _ => Ok(()),
                    },
                    (_, Kind::Empty) => Ok(()),
                    (None, _)
                        if types::is_scalar(data_type)
                            || file.source.is_text() && file.place(column).is_some() =>
                    {
                        Ok(())
                    }
                    _ => {
                        let wanted = if length.is_some() { "a vector of numbers" } else { "a number" };
                        let cause = format!("its type is {data_type}, and a feature must be {wanted}");
                        Err(InputError::new(
                            cause,
                            "convert it, or choose other columns with --features or --exclude",
                        )
                        .into())
                    }
                })?;
            }
        }
        self.check_absent(&features, opening)
    }

    /// A file that lacks a few features is an older version of the table. One that lacks half of
    /// them is another table.
    fn check_absent(&self, features: &[usize], opening: &mut Opening) -> Result<()> {
        let in_folders = |column: usize| self.partitions.iter().any(|(known, _)| *known == column);

        for file in &self.files {
            let absent: Vec<usize> = features
                .iter()
                .copied()
                .filter(|&column| file.place(column).is_none() && !in_folders(column))
                .collect();
            let names = || some_of(absent.iter().map(|&column| self.columns[column].name.as_str()));
            if 2 * absent.len() >= features.len() {
                let cause = format!("it lacks features that other files have: {}", names());
                let remedy =
                    "give only the files of one table, or name the features that they share with --features";
                return file.guarded(None, || Err(InputError::new(cause, remedy).into()));
            } else if let (Some(data), false) = (&file.data, absent.is_empty()) {
                opening.remark(
                    "absent_features",
                    data,
                    format!("features that it lacks count as unobserved: {}", names()),
                );
            }
        }

        Ok(())
    }

    fn prepare_files(&mut self, opening: &mut Opening) -> Result<()> {
        for file in &mut self.files {
            opening.reading.runtime.check()?;
            let mut uses = vec![Use::Nothing; file.source.fields().len()];
            for (place, column) in
                self.columns.iter().enumerate().filter_map(|(j, column)| Some((file.place(j)?, column)))
            {
                uses[place] = match (column.role, column.carried) {
                    (Role::Feature, _) => Use::Feature,
                    (_, false) => Use::Nothing,
                    (Role::Key, true) => Use::Key,
                    (_, true) => Use::Carried,
                };
            }
            guarded(file.data.as_deref(), None, || file.source.prepare(&uses, opening))?;
        }
        Ok(())
    }

    fn carried_schema(&self, fields: &[FieldRef]) -> Result<SchemaRef> {
        let mut carried = vec![];
        for (column, field) in fields.iter().enumerate().filter(|(column, _)| self.columns[*column].carried) {
            let mut types = self.types(column);
            let mut common = types.next().map_or(DataType::Null, |(_, data_type)| data_type.clone());
            for (file, data_type) in types {
                common = file.guarded(Some(field.name()), || {
                    let cause = || format!("its type is {data_type} here, and {common} in the files before");
                    let clash = || {
                        InputError::new(cause(), "give it one type, or leave it out with --exclude").into()
                    };
                    types::common_type(&common, data_type).ok_or_else(clash)
                })?;
            }
            let common = types::portable(&common).unwrap_or(common);
            let mut field = if common == *field.data_type() {
                Field::clone(field).with_nullable(true)
            } else {
                Field::new(field.name(), common, true)
            };
            Hint::erase(&mut field);
            carried.push(field);
        }
        Ok(Arc::new(Schema::new(carried)))
    }
}

/// Puts the files that have rows one after the other, and matches their columns.
fn join(mut sources: Vec<File>, opening: &mut Opening) -> Result<(Vec<TableFile>, Vec<FieldRef>)> {
    sources.retain(|(source, _)| source.rows() > 0);
    if sources.is_empty() {
        return Err(InputError::new("the table has no rows", "check the job that wrote it").into());
    }
    let Union { fields, places } = Union::of(sources.iter().map(|(source, _)| &**source));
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

/// Whether a column is of integers that strictly rise, through the table or within each file.
fn rises(files: &[TableFile], column: usize, reading: &Reading) -> Result<bool> {
    let mut throughout = true;
    let mut before = None;
    for file in files {
        let Some(place) = file.place(column) else { return Ok(false) };
        let field = &file.source.fields()[place];
        if !field.data_type().is_integer() {
            return Ok(false);
        }
        let Some((first, last)) = file.guarded(Some(field.name()), || file.source.rise(place, reading))?
        else {
            return Ok(false);
        };
        throughout &= before < Some(first);
        before = Some(last);
    }
    let rows = files.last().map_or(0, |file| file.rows.end);
    Ok(throughout && rows > MIN_RISES || rows - files.len() >= MIN_RISES_WITHIN_FILES)
}

fn vector_length(files: &[TableFile], column: usize, reading: &Reading) -> Result<usize> {
    for file in files {
        let name = file.field(column).map(|field| field.name().as_str());
        if let Some((_, length)) = file.guarded(name, || first_length_in(file, column, reading))? {
            return Ok(length);
        }
    }
    Err(InputError::new("every vector is null", "check the job that wrote it").into())
}

/// The row and the length of a file's first vector.
fn first_length_in(file: &TableFile, column: usize, reading: &Reading) -> Result<Option<(usize, usize)>> {
    let Some(place) = file.place(column) else { return Ok(None) };
    match file.source.fields()[place].data_type() {
        DataType::FixedSizeList(_, length) => return Ok(Some((0, *length as usize))),
        other if Kind::of(other) != Kind::Vector => return Ok(None),
        _ => {}
    }
    require_room(file.source.measure(place, reading)?.bytes, reading.runtime)?;
    let request = Request { probing: true, ..Request::arrays(reading, 256, MIB) };
    let mut cursor = file.source.cursor(place, request.clone())?;
    let mut row = 0;
    while row < file.rows.len() {
        reading.runtime.check()?;
        let slice = cursor.array(row..file.rows.len().min(row + request.rows))?;
        if let Some((within, length)) = first_length(&slice) {
            return Ok(Some((row + within, length)));
        }
        row += slice.len();
    }
    Ok(None)
}
