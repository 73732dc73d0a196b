//! `subseg generate`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};
use serde_json::json;

use super::Answer;
use super::args::{Resources, positive};
use super::console::Console;
use crate::commands::generate::{Generator, LowRank, Recipe, Subspaces};
use crate::{Error, Result};

#[derive(Subcommand)]
pub enum Kind {
    /// Rows from a union of subspaces, with the true cluster in `label`
    Subspaces {
        #[command(flatten)]
        file: File,
        /// The count of subspaces
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = positive)]
        clusters: usize,
        /// The dimension of each
        #[arg(long, value_name = "D", default_value_t = 6, value_parser = positive)]
        dimension: usize,
    },
    /// A low-rank table with sparse corruptions, with the clean row in `truth`
    LowRank {
        #[command(flatten)]
        file: File,
        /// The rank of the clean table
        #[arg(long, value_name = "R", default_value_t = 10, value_parser = positive)]
        rank: usize,
        /// The share of cells that are corrupted
        #[arg(long, value_name = "SHARE", default_value_t = 0.05, value_parser = share)]
        corrupted: f64,
        /// The share of cells that are missing
        #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = share)]
        missing: f64,
    },
}

#[derive(Args)]
pub struct File {
    /// The Parquet file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Replace a file that generate wrote
    #[arg(long)]
    overwrite: bool,
    /// The count of rows
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = positive)]
    rows: usize,
    /// The count of features
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = positive)]
    features: usize,
    /// The standard deviation of the noise in each cell, from 0 to 1
    #[arg(long, value_name = "SIZE", default_value_t = 0.05, value_parser = share)]
    noise: f64,
    #[command(flatten)]
    resources: Resources,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}

pub fn run(kind: Kind, console: &Arc<Console>) -> Result<Answer> {
    let (recipe, File { output, overwrite, rows, features, resources, .. }) = match kind {
        Kind::Subspaces { file, clusters, dimension } => {
            (Recipe::Subspaces(Subspaces { clusters, dimension, noise: file.noise as f32 }), file)
        }
        Kind::LowRank { file, rank, corrupted, missing } => {
            (Recipe::LowRank(LowRank { rank, corrupted, missing, noise: file.noise as f32 }), file)
        }
    };
    if output.extension().is_some_and(|suffix| {
        ["csv", "tsv", "npy", "arrow", "feather"].iter().any(|other| suffix.eq_ignore_ascii_case(other))
    }) {
        return Err(Error::Options(format!(
            "{}: generate writes only Parquet; end the name in .parquet",
            output.display()
        )));
    }
    if output.symlink_metadata().is_ok() {
        let (cause, remedy) = match crate::generate::wrote(&output) {
            true => ("it is already there", "add --overwrite to replace it, or choose another name with -o"),
            false => ("it is already there, and generate did not write it", "choose another name with -o"),
        };
        if !(overwrite && crate::generate::wrote(&output)) {
            return Err(Error::Occupied { path: output, cause: cause.into(), remedy });
        }
    }
    let runtime = resources.runtime(console);
    let _memory = runtime.reserve(recipe.bytes(features), "the subspaces")?;
    let bytes = Generator::new(recipe, features, resources.seed)?.write(rows, &output, &runtime)?;
    let text =
        format!("{}: {rows} rows, {features} features, {}\n", output.display(), bytesize::ByteSize(bytes));
    Ok(Answer {
        text,
        json: json!({ "file": output.to_string_lossy(), "rows": rows, "features": features, "bytes": bytes }),
    })
}
