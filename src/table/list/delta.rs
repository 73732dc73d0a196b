//! The current files of a Delta table: those of its last checkpoint, as the commits since have changed them.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{Type, TypePtr};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

pub(super) const LOG: &str = "_delta_log";

/// The features of the protocol that do not change what a file means, or whose use is looked for.
const KNOWN_FEATURES: [&str; 9] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
];

type Fallible<T> = Result<T, Box<dyn Error>>;

/// A line of a commit, or a row of a checkpoint. It has one of these, or none.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    add: Option<LoggedFile>,
    remove: Option<LoggedFile>,
    sidecar: Option<LoggedFile>,
    meta_data: Option<Metadata>,
    protocol: Option<Protocol>,
}

/// The same path with other deleted rows is another file, so the order within a commit does not matter.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
struct LoggedFile {
    path: String,
    deletion_vector: Option<DeletedRows>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
struct DeletedRows {
    path_or_inline_dv: String,
    offset: Option<i64>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    partition_columns: Option<Vec<String>>,
    configuration: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct Protocol {
    reader_features: Option<Vec<String>>,
}

#[derive(Default)]
struct State {
    files: BTreeSet<LoggedFile>,
    metadata: Metadata,
    protocol: Protocol,
}

/// The paths within `table`, or else why its files alone do not give its rows.
pub(super) fn current_files(table: &Path) -> Result<BTreeSet<PathBuf>, String> {
    let log = table.join(LOG);
    let mut state = State::default();
    for path in replayed(&log).map_err(|error| format!("whose log cannot be followed ({error})"))? {
        let name = path.file_name().unwrap_or_default().display();
        state.replay(&path, &log).map_err(|error| format!("whose log cannot be read at {name} ({error})"))?;
    }
    let State { files, metadata, protocol } = state;
    let mapping = metadata.configuration.unwrap_or_default().remove("delta.columnMapping.mode").flatten();
    let partitions = metadata.partition_columns.map_or(0, |columns| columns.len());
    let features = protocol.reader_features.unwrap_or_default();
    let is_outside = |path: &str| path.starts_with('/') || path.contains(":/");
    if let Some(feature) = features.iter().find(|feature| !KNOWN_FEATURES.contains(&feature.as_str())) {
        Err(format!("with the feature {feature:?}, which is not supported"))
    } else if files.iter().any(|file| file.deletion_vector.is_some()) {
        Err("with deletion vectors, so its files hold deleted rows".into())
    } else if mapping.is_some_and(|mode| mode != "none") {
        Err("with column mapping, so its files have other columns than it does".into())
    } else if files.iter().any(|file| is_outside(&file.path)) {
        Err("with files outside its folder".into())
    } else if files.iter().any(|file| file.path.matches('=').count() < partitions) {
        Err("whose partitions are not in the names of its folders".into())
    } else if let Some(file) = files.iter().find(|file| !table.join(&file.path).exists()) {
        Err(format!("whose log has the file {:?}, which is missing", file.path))
    } else {
        Ok(files.into_iter().map(|file| file.path.into()).collect())
    }
}

/// The files of the last checkpoint that is whole, and then the commits after it.
fn replayed(log: &Path) -> Fallible<Vec<PathBuf>> {
    let mut commits = BTreeMap::new();
    // By version and count of parts.
    let mut checkpoints = BTreeMap::<(u64, usize), Vec<PathBuf>>::new();
    for entry in fs::read_dir(log)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let words = Vec::from_iter(name.split('.'));
        let Ok(version) = words[0].parse::<u64>() else { continue };
        match words[1..] {
            ["json"] => _ = commits.insert(version, path),
            ["checkpoint", "parquet"] | ["checkpoint", _, "json" | "parquet"] => {
                checkpoints.insert((version, 1), vec![path]);
            }
            ["checkpoint", _, parts, "parquet"] => {
                checkpoints.entry((version, parts.parse()?)).or_default().push(path)
            }
            _ => {}
        }
    }
    let whole = checkpoints.into_iter().rfind(|((_, parts), files)| files.len() == *parts);
    let (first, mut files) =
        whole.map_or((0, vec![]), |((version, _), files)| (version.saturating_add(1), files));
    for ((version, path), expected) in commits.split_off(&first).into_iter().zip(first..=u64::MAX) {
        if version != expected {
            return Err(format!("commit {expected} is missing").into());
        }
        files.push(path);
    }
    if files.is_empty() { Err("it has no commit".into()) } else { Ok(files) }
}

impl State {
    fn replay(&mut self, path: &Path, log: &Path) -> Fallible<()> {
        for action in actions(path)? {
            let Action { add, remove, sidecar, meta_data, protocol } = action?;
            self.files.extend(add.map(LoggedFile::unescaped));
            if let Some(file) = remove {
                self.files.remove(&file.unescaped());
            }
            if let Some(file) = sidecar.map(LoggedFile::unescaped) {
                let name = Path::new(&file.path).file_name().unwrap_or_default();
                for action in actions(&log.join("_sidecars").join(name))? {
                    self.files.extend(action?.add.map(LoggedFile::unescaped));
                }
            }
            if let Some(metadata) = meta_data {
                self.metadata = metadata;
            }
            if let Some(protocol) = protocol {
                self.protocol = protocol;
            }
        }
        Ok(())
    }
}

impl LoggedFile {
    fn unescaped(self) -> Self {
        Self { path: percent_decode_str(&self.path).decode_utf8_lossy().into(), ..self }
    }
}

fn actions(path: &Path) -> Fallible<Box<dyn Iterator<Item = Fallible<Action>>>> {
    let file = File::open(path)?;
    if path.extension().is_some_and(|ending| ending == "json") {
        let lines = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter();
        return Ok(Box::new(lines.map(|action| Ok(action?))));
    }
    let reader = SerializedFileReader::new(file)?;
    // The statistics of the files are most of a checkpoint, and may be of any type.
    let mut columns =
        pick(reader.metadata().file_metadata().schema(), &["add", "sidecar", "metaData", "protocol"]);
    for files in columns.iter_mut().filter(|column| ["add", "sidecar"].contains(&column.name())) {
        let group =
            Type::group_type_builder(files.name()).with_repetition(files.get_basic_info().repetition());
        *files = Arc::new(group.with_fields(pick(files, &["path", "deletionVector"])).build()?);
    }
    let name = reader.metadata().file_metadata().schema().name().to_owned();
    let rows =
        reader.into_iter().project(Some(Type::group_type_builder(&name).with_fields(columns).build()?))?;
    Ok(Box::new(rows.map(|row| Ok(serde_json::from_value(row?.to_json_value())?))))
}

fn pick(group: &Type, names: &[&str]) -> Vec<TypePtr> {
    group.get_fields().iter().filter(|field| names.contains(&field.name())).cloned().collect()
}
