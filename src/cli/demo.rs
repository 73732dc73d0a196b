//! `subseg demo`: the whole product on small generated tables.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::args::Resources;
use super::console::Console;
use super::{Answer, headline};
use crate::generate::{Generator, Recipe, Subspaces};
use crate::{Error, Job, Result, SegmentOptions};

const ROWS: usize = 20_000;
const FEATURES: usize = 48;

pub fn run(output: Option<PathBuf>, resources: &Resources, console: &Arc<Console>) -> Result<Answer> {
    let (runtime, seed) = (resources.runtime(console), resources.seed);
    let folder = match output {
        Some(folder) => folder,
        None => tempfile::TempDir::with_prefix("subseg-demo-")
            .map_err(Error::storage(&std::env::temp_dir()))?
            .keep(),
    };
    let job = |recipe: Recipe, table: &str, result: &str| -> Result<Job> {
        let path = folder.join(table);
        if path.exists() && !crate::generate::wrote(&path) {
            let (cause, remedy) = (
                "it is already there, and the demo did not write it".into(),
                "choose another folder with -o",
            );
            return Err(Error::Occupied { path, cause, remedy });
        }
        Generator::new(recipe, FEATURES, seed)?.write(ROWS, &path, &runtime)?;
        Ok(Job { overwrite: true, scratch: resources.scratch.clone(), ..Job::new(path, folder.join(result)) })
    };

    let subspaces = job(
        Recipe::Subspaces(Subspaces { clusters: 6, dimension: 4, noise: 0.05 }),
        "subspaces.parquet",
        "segmented",
    )?;
    let segmented =
        crate::segment(&subspaces, &SegmentOptions { seed, ..SegmentOptions::default() }, &runtime)?;
    let accuracy = crate::score(&subspaces.output, "label")?.accuracy;

    let text = format!(
        "{}\n  the table was drawn from 6 subspaces; {:.2}% of the rows are in the right one\n  result: {}\n",
        headline(&segmented),
        100.0 * accuracy,
        subspaces.output.display(),
    );
    Ok(Answer {
        text,
        json: json!({ "folder": folder.to_string_lossy(), "accuracy": accuracy, "segment": segmented }),
    })
}
