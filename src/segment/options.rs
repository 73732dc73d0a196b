//! The choices that a segmentation depends on.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The limits of the options.
const MAX_CLUSTERS: usize = 10_000;
const MAX_RANK: usize = 4096;
const MAX_NEIGHBORS: usize = 2000;

/// How rows are embedded, and what follows the cut.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Rows are compared by position or by direction, and the best of a few clusterings is kept.
    #[default]
    Auto,
    /// The paper's embedding and weights, with no later refit.
    Lrss,
}

/// The options of [`segment`](crate::segment()). Each `None` is chosen from the data.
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
    /// An earlier result, whose clusters the command starts from. [`fit`](super::fit()) takes its model instead.
    #[serde(serialize_with = "as_text")]
    pub previous: Option<PathBuf>,
    /// The seed of every random choice.
    pub seed: u64,
}

/// A path need not be UTF-8, but JSON must.
fn as_text<S: serde::Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

impl SegmentOptions {
    pub(crate) fn validate(&self) -> Result<()> {
        let limits = [
            ("--clusters", self.clusters, MAX_CLUSTERS),
            ("--rank", self.rank, MAX_RANK),
            ("--neighbors", self.neighbors, MAX_NEIGHBORS),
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
