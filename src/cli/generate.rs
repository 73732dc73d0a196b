//! `subseg generate`.

use std::sync::Arc;

use bytesize::ByteSize;
use serde_json::json;

use super::answer::Answer;
use super::args::{TableArgs, TableKind};
use super::console::Console;
use crate::generate::{Generator, LowRank, Recipe, Subspaces, is_generated};
use crate::{Error, Result};

/// Suffixes that promise another format than Parquet.
const OTHER_FORMATS: [&str; 5] = ["csv", "tsv", "npy", "arrow", "feather"];

pub fn run(kind: TableKind, console: &Arc<Console>) -> Result<Answer> {
    let (recipe, TableArgs { output, overwrite, rows, features, resources, .. }) = match kind {
        TableKind::Subspaces { file, clusters, dimension } => {
            (Recipe::Subspaces(Subspaces { clusters, dimension, noise: file.noise as f32 }), file)
        }
        TableKind::LowRank { file, rank, corrupted, missing } => {
            (Recipe::LowRank(LowRank { rank, corrupted, missing, noise: file.noise as f32 }), file)
        }
    };
    if output
        .extension()
        .is_some_and(|suffix| OTHER_FORMATS.iter().any(|other| suffix.eq_ignore_ascii_case(other)))
    {
        let message = format!("{}: generate writes only Parquet; end the name in .parquet", output.display());
        return Err(Error::Options(message));
    }
    if output.symlink_metadata().is_ok() {
        let occupied =
            |cause: &str, remedy| Err(Error::Occupied { path: output.clone(), cause: cause.into(), remedy });
        if !is_generated(&output) {
            return occupied(
                "it is already there, and generate did not write it",
                "choose another name with -o",
            );
        }
        if !overwrite {
            return occupied(
                "it is already there",
                "add --overwrite to replace it, or choose another name with -o",
            );
        }
    }
    let runtime = resources.runtime(console);
    let _memory = runtime.reserve(recipe.bytes(features), "the subspaces")?;
    let bytes = Generator::new(recipe, features, resources.seed)?.write(rows, &output, &runtime)?;
    let text = format!("{}: {rows} rows, {features} features, {}\n", output.display(), ByteSize(bytes));
    Ok(Answer {
        text,
        json: json!({ "file": output.to_string_lossy(), "rows": rows, "features": features, "bytes": bytes }),
    })
}
