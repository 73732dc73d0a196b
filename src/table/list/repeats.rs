//! Files whose rows another of the inputs has too: further names of one file, and the caches of Hugging Face.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::BufReader;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::table::messages::unreadable;
use crate::{InputError, Result};

/// For each path, whether another name of its file is read in its place. That is the one through the fewest links,
/// whose folders are the file's own. Names that tie are all read if their partitions differ, since then the rows do.
pub(super) fn further_names(paths: &[&Path]) -> Result<Vec<bool>> {
    let mut names = HashMap::<(u64, u64), Vec<usize>>::new();
    for (place, path) in paths.iter().enumerate() {
        let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
        names.entry((metadata.dev(), metadata.ino())).or_default().push(place);
    }
    let mut is_further = vec![false; paths.len()];
    for places in names.into_values().filter(|places| places.len() > 1) {
        let links = |place: usize| paths[place].ancestors().filter(|path| path.is_symlink()).count();
        let partitions = |place: usize| {
            Vec::from_iter(
                paths[place].parent().into_iter().flatten().filter(|name| name.as_bytes().contains(&b'=')),
            )
        };
        let rank = |place: usize| (links(place), std::cmp::Reverse(partitions(place).len()));
        let best = places.iter().copied().map(rank).min();
        let mut seen = HashSet::new();
        for place in places {
            is_further[place] = Some(rank(place)) != best || !seen.insert(partitions(place));
        }
    }
    Ok(is_further)
}

/// For each path, whether it is a cache or a leftover of a Hugging Face dataset whose own files are among `paths`.
/// Without those, the cache of one step may be read.
pub(super) fn caches(paths: &[&Path]) -> Result<Vec<bool>> {
    let mut folders = HashMap::<&Path, Vec<usize>>::new();
    for (place, path) in paths.iter().enumerate() {
        folders.entry(path.parent().unwrap_or(path)).or_default().push(place);
    }
    let mut is_cache = vec![false; paths.len()];
    for (folder, places) in folders {
        let saved = saved_files(folder);
        let is_dataset = saved.is_some() || folder.join("dataset_info.json").is_file();
        let name = |place: usize| paths[place].file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let (others, own): (Vec<usize>, Vec<usize>) = places.into_iter().partition(|&place| {
            let name = name(place);
            let is_stale =
                saved.as_ref().is_some_and(|saved| name.ends_with(".arrow") && !saved.contains(name));
            is_stale || step(name).is_some() || is_dataset && name.starts_with("tmp") && !name.contains('.')
        });
        if !own.is_empty() {
            others.into_iter().for_each(|place| is_cache[place] = true);
        } else if others.iter().any(|&place| step(name(place)) != step(name(others[0]))) {
            let cause =
                "its cache files are of several steps of one Hugging Face dataset, so rows would count twice";
            return Err(InputError::new(cause, "save the step that you mean with save_to_disk")
                .file(folder)
                .into());
        }
    }
    Ok(is_cache)
}

/// The names that `save_to_disk` last wrote.
fn saved_files(folder: &Path) -> Option<HashSet<String>> {
    #[derive(serde::Deserialize)]
    struct State {
        _data_files: Vec<HashMap<String, String>>,
    }
    let state: State =
        serde_json::from_reader(BufReader::new(File::open(folder.join("state.json")).ok()?)).ok()?;
    state._data_files.into_iter().map(|mut file| file.remove("filename")).collect()
}

/// The fingerprint in a name such as `cache-5f0c1d2e3a4b6c7d_00001_of_00004.arrow`.
fn step(name: &str) -> Option<&str> {
    let fingerprint = name.strip_prefix("cache-")?.strip_suffix(".arrow")?.split('_').next()?;
    (fingerprint.len() >= 16 && fingerprint.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then_some(fingerprint)
}
