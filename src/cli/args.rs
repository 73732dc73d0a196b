//! Arguments as typed, and how they become the library's plain values.

use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;
use clap::builder::PossibleValue;
use clap::{Args, Parser, Subcommand, ValueEnum};

use super::console::{Console, Logging};
use crate::table::Selection;
use crate::{DecomposeOptions, Job, Method, Parts, Runtime, Sampling, SegmentOptions};

const STATUSES: &str = "Exit status: 0 done; 2 wrong options, or an output in the way; 3 input that cannot be \
used; 4 not enough memory or disk, or a failed write; 130 and 143 stopped by a signal; 1 a bug.";

/// Finds the linear structure in tables larger than memory
#[derive(Parser)]
#[command(name = "subseg", bin_name = "subseg", version, after_long_help = STATUSES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Print the summary as one JSON object
    #[arg(long, global = true, display_order = 90)]
    pub json: bool,

    #[command(flatten)]
    pub logging: Logging,
}

#[derive(Subcommand)]
pub enum Command {
    /// Give each row its cluster, and its place in a tree of coarser and finer ones
    Segment {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        options: SegmentArgs,
        #[command(flatten)]
        texts: TextArgs,
        #[command(flatten)]
        resources: Resources,
    },
    /// Find the bad cells and rows, fill the gaps, and split the table into a low-rank part and corruptions
    Decompose {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        options: DecomposeArgs,
        #[command(flatten)]
        parts: PartArgs,
        #[command(flatten)]
        resources: Resources,
    },
    /// Find the few rows and features that span the table, reading only those slices
    Sample {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        options: DecomposeArgs,
        #[command(flatten)]
        resources: Resources,
    },
    /// Run new rows through the model in an earlier result, in one pass
    Apply {
        /// A folder written by segment, decompose or sample
        result: PathBuf,
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        texts: TextArgs,
        #[command(flatten)]
        parts: PartArgs,
        #[command(flatten)]
        resources: Resources,
    },
    /// Show how a table would be read and what a run needs, or verify a result
    Inspect {
        /// Files, folders or quoted globs; or one result folder
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        columns: ColumnArgs,
        #[command(flatten)]
        resources: Resources,
    },
    /// Compare a result's clusters with a carried column of true labels
    Score {
        /// A folder with labels.parquet in it
        result: PathBuf,
        /// The column of true labels
        #[arg(long, value_name = "COLUMN")]
        truth: String,
    },
    /// Write test data of any size, truth included
    #[command(subcommand)]
    Generate(TableKind),
    /// Generate two small tables, segment one and decompose the other
    Demo {
        /// Where the tables and results go [default: a new temporary folder]
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
        #[command(flatten)]
        resources: Resources,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
}

#[derive(Args)]
pub struct JobArgs {
    /// Files, folders or quoted globs: Parquet, Arrow, .npy, CSV or TSV
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The result folder, which appears whole or not at all
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Replace an earlier result there
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    columns: ColumnArgs,
}

impl JobArgs {
    pub fn resolve(self, resources: &Resources) -> Job {
        let Self { inputs, output, overwrite, columns } = self;
        Job { inputs, selection: columns.resolve(), output, overwrite, scratch: resources.scratch.clone() }
    }
}

#[derive(Args)]
pub struct ColumnArgs {
    /// The features, as comma-separated names or globs [default: the one vector column, or every numeric
    /// column but keys and labels]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Columns")]
    features: Option<Vec<String>>,
    /// Columns to drop altogether
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Columns")]
    exclude: Vec<String>,
    /// The only columns to carry to the output; '' for none [default: all but the features]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Columns")]
    keep: Option<Vec<String>>,
    /// Values that stand for no reading, where the data cannot tell, such as 0. A model remembers them. With
    /// nan among them, decompose looks for no others
    #[arg(
        long,
        value_name = "V,...",
        value_delimiter = ',',
        allow_hyphen_values = true,
        help_heading = "Columns"
    )]
    missing: Vec<f64>,
    /// Whether the first line of a text file holds names. Needed only where a line of numbers could be either
    #[arg(long, value_enum, help_heading = "Columns")]
    header: Option<Answer>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Answer {
    Yes,
    No,
}

impl ColumnArgs {
    pub fn resolve(self) -> Selection {
        let named = |names: Vec<String>| names.into_iter().filter(|name| !name.is_empty()).collect();
        Selection {
            features: self.features.map(named),
            exclude: named(self.exclude),
            keep: self.keep.map(named),
            missing: self.missing,
            header: self.header.map(|answer| answer == Answer::Yes),
            describe: None,
        }
    }
}

#[derive(Args)]
pub struct TextArgs {
    /// Describe each cluster by this text column: its telling words and typical texts go to clusters.parquet and
    /// the report
    #[arg(long, value_name = "COLUMN", help_heading = "Columns")]
    describe: Option<String>,
}

impl TextArgs {
    pub fn add_to(self, job: Job) -> Job {
        Job { selection: Selection { describe: self.describe, ..job.selection }, ..job }
    }
}

#[derive(Args)]
pub struct Resources {
    /// Limit on peak resident memory, such as 512MiB or 2GB [default: half of what the machine or container
    /// allows]
    #[arg(long, value_name = "SIZE", help_heading = "Resources")]
    memory: Option<ByteSize>,
    /// Threads that work at once [default: all usable cores]
    #[arg(long, value_name = "N", value_parser = positive, help_heading = "Resources")]
    threads: Option<usize>,
    /// Seed of every random choice
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Resources")]
    pub seed: u64,
    /// Where spill files go [default: beside the output]
    #[arg(long, value_name = "DIR", help_heading = "Resources")]
    pub scratch: Option<PathBuf>,
}

impl Resources {
    /// A runtime that reports to `console` and stops on a signal.
    pub fn runtime(&self, console: &Arc<Console>) -> Runtime {
        console.signals.catch();
        Runtime::new(self.memory.map(|size| size.as_u64() as usize), self.threads)
            .with_observer(console.clone())
    }
}

#[derive(Args)]
pub struct SegmentArgs {
    /// The count of clusters [default: estimated]
    #[arg(long, value_name = "N", value_parser = positive)]
    clusters: Option<usize>,
    /// The rank of the whole table [default: estimated]
    #[arg(long, value_name = "R", value_parser = positive)]
    rank: Option<usize>,
    /// Edges kept for each row [default: chosen]
    #[arg(long, value_name = "K", value_parser = positive)]
    neighbors: Option<usize>,
    /// The embedding, and what follows the cut
    #[arg(long, value_enum, default_value_t = Method::Auto)]
    method: Method,
    /// Remove sparse corruptions first
    #[arg(long)]
    robust: bool,
    /// Start from an earlier result's clusters, and keep their numbers
    #[arg(long, value_name = "RESULT")]
    previous: Option<PathBuf>,
}

impl SegmentArgs {
    pub fn resolve(self, resources: &Resources) -> SegmentOptions {
        let Self { clusters, rank, neighbors, method, robust, previous } = self;
        SegmentOptions { clusters, rank, neighbors, method, robust, previous, seed: resources.seed }
    }
}

#[derive(Args)]
pub struct DecomposeArgs {
    /// The rank of the low-rank part, not counting its offset [default: estimated]
    #[arg(long, value_name = "R", value_parser = positive)]
    rank: Option<usize>,
    /// How rows and features are chosen
    #[arg(long, value_enum, default_value_t = Sampling::Adaptive)]
    sampling: Sampling,
}

impl DecomposeArgs {
    pub fn resolve(self, resources: &Resources) -> DecomposeOptions {
        DecomposeOptions { rank: self.rank, sampling: self.sampling, seed: resources.seed }
    }
}

#[derive(Args)]
pub struct PartArgs {
    /// Skip clean.parquet, which is as large as the input
    #[arg(long)]
    no_clean: bool,
    /// Skip low_rank.parquet, which is as large as the input
    #[arg(long)]
    no_low_rank: bool,
}

impl PartArgs {
    pub fn resolve(self) -> Parts {
        Parts { clean: !self.no_clean, low_rank: !self.no_low_rank }
    }
}

impl ValueEnum for Method {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Auto, Self::Lrss]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Auto => PossibleValue::new("auto").help(
                "Rows are compared by position or by direction, and the best of a few clusterings is kept",
            ),
            Self::Lrss => {
                PossibleValue::new("lrss").help("The paper's embedding and weights, with no later refit")
            }
        })
    }
}

impl ValueEnum for Sampling {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Adaptive, Self::Uniform]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Adaptive => {
                PossibleValue::new("adaptive").help("In rounds, by what the basis so far does not explain")
            }
            Self::Uniform => {
                PossibleValue::new("uniform").help("In one uniform sample, which misses rare directions")
            }
        })
    }
}

#[derive(Subcommand)]
pub enum TableKind {
    /// Rows from a union of subspaces, with the true cluster in `label`
    Subspaces {
        #[command(flatten)]
        file: TableArgs,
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
        file: TableArgs,
        /// The rank before corruption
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
pub struct TableArgs {
    /// The Parquet file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Replace a file that generate wrote
    #[arg(long)]
    pub overwrite: bool,
    /// The count of rows
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = positive)]
    pub rows: usize,
    /// The count of features
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = positive)]
    pub features: usize,
    /// The standard deviation of the noise in each cell, from 0 to 1
    #[arg(long, value_name = "SIZE", default_value_t = 0.05, value_parser = share)]
    pub noise: f64,
    #[command(flatten)]
    pub resources: Resources,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}

fn positive(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("expected a whole number, 1 or more")
}
