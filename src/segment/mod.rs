//! `segment`: give each row the cluster, a subspace, that it lies in.
//!
//! The steps are the paper's: sketch, embed, join neighbours, cut. The default method then goes on:
//! it cuts finer than asked and merges by subspace, refits where the clusters really are subspaces,
//! and looks among the rows that fit nothing for subspaces that were too rare to show.
//!
//! The features are read three times (sketch, embed, label), and once more whenever rare subspaces
//! are found. Memory is 14 bytes a row at its peak, beside bounded samples.

pub(crate) mod fit;
pub(crate) mod label;
pub(crate) mod model;
pub(crate) mod numbering;
pub(crate) mod prepare;
pub(crate) mod select;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::commands::job::{Outcome, Workspace};
use crate::output::MODEL;
use crate::report::Figures;
use crate::{Error, Job, Result, Runtime, Summary};
pub use fit::{Needs, Segmentation, fit, needs};
pub use label::Labels;
pub(crate) use label::drift::apply;
pub use model::SegmentModel;

/// How rows are embedded, and what follows the cut.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Settings chosen from the data; the cut is merged by subspace and refitted where that helps
    #[default]
    Auto,
    /// The paper's embedding and weights, with no later refit
    Lrss,
}

/// The options of [`segment`]. Each `None` is chosen from the data.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SegmentOptions {
    /// The count of clusters.
    pub clusters: Option<usize>,
    /// The rank of the whole table.
    pub rank: Option<usize>,
    /// Edges kept for each row.
    pub neighbors: Option<usize>,
    /// The method.
    pub method: Method,
    /// Whether sparse corruptions are removed first.
    pub robust: bool,
    /// An earlier result whose cluster numbers are kept.
    #[serde(serialize_with = "as_text")]
    pub previous: Option<PathBuf>,
    /// The seed of every random choice.
    pub seed: u64,
}

/// A path need not be UTF-8, but JSON must.
fn as_text<S: serde::Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

/// Segments the table of `job`, and writes its result folder.
pub fn segment(job: &Job, options: &SegmentOptions, runtime: &Runtime) -> Result<Summary> {
    options.validate()?;
    let previous = options.previous.as_deref().map(SegmentModel::open).transpose()?;
    // A result that replaces its own predecessor must still recognise a retry afterwards.
    let in_place = options
        .previous
        .as_ref()
        .is_some_and(|path| path.canonicalize().ok() == job.output.canonicalize().ok());
    let numbers = previous.as_ref().filter(|_| !in_place).map(SegmentModel::digest);

    job.run("segment", &(options, numbers), None, runtime, |work| {
        let Workspace { table, scratch, folder, runtime } = *work;
        folder.require_space(crate::commands::files::labels::ROW_BYTES * table.rows() as u64)?;
        let found = fit(table, options, previous.as_ref(), scratch, runtime)?;
        crate::commands::files::labels::write_fitted(&found, work)?;
        folder.write(MODEL, &found.model.to_bytes())?;
        let findings = crate::commands::findings::segment::findings(&found);
        let figures = Figures::Segment(crate::report::segment::figures::gather(&found, &findings, runtime)?);
        Ok(Outcome::new(&findings, &found.resolved(options)).showing(figures))
    })
}

impl SegmentOptions {
    pub(crate) fn validate(&self) -> Result<()> {
        let limits = [
            ("--clusters", self.clusters, fit::MOST_CLUSTERS),
            ("--rank", self.rank, fit::MOST_RANK),
            ("--neighbors", self.neighbors, fit::MOST_NEIGHBORS),
        ];
        match limits
            .into_iter()
            .find(|(_, value, most)| value.is_some_and(|value| value == 0 || value > *most))
        {
            Some((name, _, most)) => Err(Error::Options(format!("{name} must be between 1 and {most}"))),
            None => Ok(()),
        }
    }
}
