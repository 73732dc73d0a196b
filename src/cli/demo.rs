//! `subseg demo`: the whole product on small generated tables.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float32Type;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::json;

use super::answer::{Answer, headline};
use super::args::Resources;
use super::console::Console;
use crate::generate::{Generator, LowRank, Recipe, Subspaces, is_generated};
use crate::{DecomposeOptions, Error, Job, Result, SegmentOptions};

const ROWS: usize = 20_000;
const FEATURES: usize = 48;

pub fn run(output: Option<PathBuf>, resources: &Resources, console: &Arc<Console>) -> Result<Answer> {
    let runtime = resources.runtime(console);
    let seed = resources.seed;
    let folder = match output {
        Some(folder) => folder,
        None => tempfile::TempDir::with_prefix("subseg-demo-")
            .map_err(Error::storage(&std::env::temp_dir()))?
            .keep(),
    };
    let job = |recipe: Recipe, table: &str, result: &str| -> Result<Job> {
        let path = folder.join(table);
        if path.exists() && !is_generated(&path) {
            let cause = "it is already there, and the demo did not write it".into();
            let remedy = "choose another folder with -o";
            return Err(Error::Occupied { path, cause, remedy });
        }
        Generator::new(recipe, FEATURES, seed)?.write(ROWS, &path, &runtime)?;
        Ok(Job { overwrite: true, scratch: resources.scratch.clone(), ..Job::new(path, folder.join(result)) })
    };

    let recipe = Recipe::Subspaces(Subspaces { clusters: 6, dimension: 4, noise: 0.05 });
    let subspaces = job(recipe, "subspaces.parquet", "segmented")?;
    let options = SegmentOptions { seed, ..SegmentOptions::default() };
    let segmented = crate::segment(&subspaces, &options, &runtime)?;
    let accuracy = crate::score(&subspaces.output, "label")?.accuracy;

    let recipe = Recipe::LowRank(LowRank { rank: 4, corrupted: 0.03, missing: 0.05, noise: 0.01 });
    let low_rank = job(recipe, "low_rank.parquet", "decomposed")?;
    let options = DecomposeOptions { seed, ..DecomposeOptions::default() };

    let decomposed = crate::decompose(&low_rank, &options, crate::Parts::ALL, &runtime)?;
    let error = error_against_truth(&low_rank.output.join("low_rank.parquet"))?;

    let text = format!(
        "{}\n  the table was drawn from 6 subspaces; {:.2}% of the rows are in the right one\n  result: {}\n\
         {}\n  the table has rank 4, with 3% of its cells corrupted, 5% missing and noise of 1%; \
         the cleaned one is {:.2}% from the truth\n  result: {}\n",
        headline(&segmented),
        100.0 * accuracy,
        subspaces.output.display(),
        headline(&decomposed),
        100.0 * error,
        low_rank.output.display(),
    );
    Ok(Answer {
        text,
        json: json!({
            "folder": folder.to_string_lossy(),
            "accuracy": accuracy, "segment": segmented,
            "error": error, "decompose": decomposed,
        }),
    })
}

/// The length of the difference between the cleaned rows and the truth carried beside them, over the truth's.
fn error_against_truth(path: &Path) -> Result<f64> {
    let reader = ParquetRecordBatchReader::try_new(File::open(path).map_err(Error::storage(path))?, 4096);
    let cells = |vectors: &ArrayRef| {
        vectors.as_fixed_size_list().values().as_primitive::<Float32Type>().values().clone()
    };
    let mut difference = 0.0;
    let mut size = 0.0;
    for batch in reader.map_err(Error::storage(path))? {
        let batch = batch.map_err(Error::internal)?;
        for (found, truth) in cells(&batch["x"]).iter().zip(&cells(&batch["truth"].as_struct()["clean"])) {
            difference += f64::from(found - truth).powi(2);
            size += f64::from(*truth).powi(2);
        }
    }
    Ok((difference / size).sqrt())
}
