//! The current files of an Iceberg table. Its manifests are not read, so all its files must be current: the totals of
//! its snapshot tell whether they are.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// The newest file of metadata, such as `v3.metadata.json` or `00003-<id>.metadata.json`, if `folder` is a table.
pub(super) fn metadata_file(folder: &Path) -> Option<PathBuf> {
    let version = |path: PathBuf| {
        let name = path.file_name()?.to_str().filter(|name| name.contains(".metadata.json"))?;
        Some((name.trim_start_matches('v').split(['-', '.']).next()?.parse::<u64>().ok()?, path))
    };
    let files = fs::read_dir(folder.join("metadata")).ok()?.flatten().map(|entry| entry.path());
    files.filter_map(version).max().map(|(_, path)| path)
}

/// The paths within `table`, or else why its files alone do not give its rows.
pub(super) fn current_files(table: &Path, metadata: &Path) -> Result<BTreeSet<PathBuf>, String> {
    let metadata =
        File::open(metadata).ok().and_then(|file| serde_json::from_reader(BufReader::new(file)).ok());
    let metadata: Value = metadata.ok_or("whose metadata cannot be read")?;
    let current = |list: &str, id: &str| {
        items(&metadata[list])
            .find(|item| item[id] == metadata[format!("current-{id}")])
            .unwrap_or(&Value::Null)
    };
    let columns = Vec::from_iter(items(&current("schemas", "schema-id")["fields"]));
    let is_kept =
        |old: &Value| columns.iter().any(|new| new["id"] == old["id"] && new["name"] == old["name"]);
    if !items(&metadata["schemas"]).flat_map(|schema| items(&schema["fields"])).all(is_kept) {
        return Err("with renamed or dropped columns".into());
    }
    let summary = &current("snapshots", "snapshot-id")["summary"];
    let total = |name: &str| summary[name].as_str()?.parse::<u64>().ok();
    let pattern = glob::Pattern::escape(&table.to_string_lossy()) + "/**/*.parquet";
    let files = Vec::from_iter(glob::glob(&pattern).into_iter().flatten().flatten());
    let bytes: u64 = files.iter().filter_map(|path| Some(fs::metadata(path).ok()?.len())).sum();
    let are_current = total("total-data-files") == Some(files.len() as u64)
        && total("total-files-size").is_none_or(|total| total == bytes)
        && total("total-delete-files").is_none_or(|count| count == 0);
    if !are_current {
        return Err(
            "whose files are not just those of its current snapshot, so deleted or replaced rows would count"
                .into(),
        );
    }
    Ok(files.iter().filter_map(|path| Some(path.strip_prefix(table).ok()?.to_owned())).collect())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
