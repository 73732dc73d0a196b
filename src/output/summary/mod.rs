//! `summary.json`: what a run found, and the manifest of the folder that it wrote.
//!
//! These types are the stored format, so every released summary opens as one. A later release may add
//! fields. JSON has no infinities or NaN: such a figure is stored as null, and read as NaN.

mod decompose;
mod segment;

use std::fs;
use std::path::Path;

pub use decompose::{
    CellShares, DecomposeFindings, DecomposedRows, FeatureCount, FeatureDetails, RowScore, Slices,
};
pub use segment::{
    Cluster, ComparedBy, FeatureWeight, Graph, LabelledBy, Numbers, RowShares, SegmentFindings, SegmentFit,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::SUMMARY;
pub use crate::runtime::StageRecord;
use crate::store::disk::{self, Digest};
use crate::table::Column;
use crate::{Error, InputError, Result, Warning};

/// The version of the result folder's layout.
pub(crate) const FORMAT: u32 = 1;

/// The account of one run. `formats/result.md` describes every field.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The release that wrote it.
    pub subseg: String,
    /// The version of the folder's layout.
    pub format: u32,
    /// `segment`, `decompose`, `sample` or `apply`.
    pub command: String,
    /// The table's count of rows.
    pub rows: usize,
    /// Its count of features.
    pub features: usize,
    /// Doubts about the result.
    pub warnings: Vec<Warning>,
    /// What the command found.
    #[serde(flatten)]
    pub findings: Findings,
    /// The options, with each default resolved.
    pub options: Map<String, Value>,
    /// The files read.
    pub files: Vec<String>,
    /// Each column's role, and the reason.
    pub columns: Vec<Column>,
    /// Time and bytes of each stage.
    pub stages: Vec<StageRecord>,
    /// Stages taken from a checkpoint.
    pub resumed: Vec<String>,
    /// The other files in the folder.
    pub outputs: Vec<OutputFile>,
    /// A digest of the input and the options, by which a retry is recognised.
    pub key: String,
}

/// What a command found, by the kind of its model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Findings {
    /// Of `segment`, or of `apply` with its model.
    Segment(Box<SegmentFindings>),
    /// Of `decompose` or `sample`, or of `apply` with their model.
    Decompose(Box<DecomposeFindings>),
}

/// What `apply` adds: the model that it ran, and that model's `S` to compare the table's with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Applied<S> {
    /// The shares for rows like those that the model was fitted to.
    pub baseline: S,
    /// `segment` or `decompose`.
    pub model: String,
    /// The result that it was read from.
    pub model_from: String,
    /// XXH3 (64 bits) of its file, in hexadecimal.
    pub model_xxh3: String,
}

/// A line of the manifest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputFile {
    /// Its name in the folder.
    pub name: String,
    /// Its length.
    pub bytes: u64,
    /// XXH3 (64 bits) of its content, in hexadecimal.
    pub xxh3: String,
}

/// Reads a float that may be null.
fn figure<'de, D: serde::Deserializer<'de>>(stored: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(stored)?.unwrap_or(f64::NAN))
}

/// Reads a list of them.
fn figures<'de, D: serde::Deserializer<'de>>(stored: D) -> Result<Vec<f64>, D::Error> {
    Ok(Vec::<Option<f64>>::deserialize(stored)?.into_iter().map(|value| value.unwrap_or(f64::NAN)).collect())
}

impl OutputFile {
    pub(super) fn new(name: &str, Digest { bytes, checksum }: Digest) -> Self {
        Self { name: name.to_owned(), bytes, xxh3: format!("{checksum:016x}") }
    }
}

impl Summary {
    /// Reads the summary of the result in `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(SUMMARY);
        let refuse = |cause: String| InputError::new(cause, "name a folder that subseg wrote").file(&path);
        let text = fs::read(&path).map_err(|error| refuse(error.to_string()))?;
        let summary: Self =
            serde_json::from_slice(&text).map_err(|error| refuse(format!("not a summary ({error})")))?;
        if !summary.is_whole() {
            return Err(refuse(format!("it lacks some of what {} finds", summary.command)).into());
        }
        Ok(summary)
    }

    /// Whether the findings have each part that the command writes. A part that does not parse reads as absent.
    fn is_whole(&self) -> bool {
        match (&self.findings, self.command.as_str()) {
            (Findings::Segment(found), "apply") => found.applied.is_some(),
            (Findings::Segment(found), _) => found.fit.is_some(),
            (Findings::Decompose(found), "apply") => found.applied.is_some() && found.decomposed.is_some(),
            (Findings::Decompose(found), "sample") => found.slices.is_some(),
            (Findings::Decompose(found), _) => found.slices.is_some() && found.decomposed.is_some(),
        }
    }

    /// Checks each file in `folder` against the manifest. `proceed` is asked between reads.
    pub fn verify(&self, folder: &Path, proceed: impl Fn() -> Result<()>) -> Result<()> {
        for expected in &self.outputs {
            let path = folder.join(&expected.name);
            let cause = match disk::measure(&path, &proceed) {
                Ok(found) if OutputFile::new(&expected.name, found) == *expected => continue,
                Ok(_) => "its checksum is not the one in the summary, so it was damaged or changed".into(),
                Err(Error::Storage { source, .. }) => source.to_string(),
                Err(error) => return Err(error),
            };
            return Err(InputError::new(cause, "restore it, or run again with --overwrite")
                .file(path)
                .into());
        }
        Ok(())
    }

    /// The count of that name among the findings, such as `rank`, `clusters` or `outliers`.
    pub fn count(&self, name: &str) -> Option<usize> {
        serde_json::json!(self.findings).get(name)?.as_u64().map(|count| count as usize)
    }

    /// The text of `summary.json`.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("plain data always serialises") + "\n"
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored() -> [Value; 5] {
        [
            include_str!("../../../formats/segment-v1/summary.json"),
            include_str!("../../../formats/summaries-v1/decompose.json"),
            include_str!("../../../formats/summaries-v1/sample.json"),
            include_str!("../../../formats/summaries-v1/apply-segment.json"),
            include_str!("../../../formats/summaries-v1/apply-decompose.json"),
        ]
        .map(|text| serde_json::from_str(text).unwrap())
    }

    #[test]
    fn a_stored_summary_of_each_command_opens_whole() {
        for stored in stored() {
            assert_eq!(json!(Summary::deserialize(&stored).unwrap()), stored);
        }
    }

    #[test]
    fn a_summary_with_a_damaged_part_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let open = |stored: &Value| {
            fs::write(folder.path().join(SUMMARY), stored.to_string()).unwrap();
            Summary::open(folder.path())
        };
        for (mut stored, field) in
            stored().into_iter().zip(["labelled_by", "unfitted_rows", "rounds", "baseline", "baseline"])
        {
            assert!(open(&stored).is_ok());
            stored[field] = "other".into();
            assert!(open(&stored).unwrap_err().to_string().contains("lacks"), "{field}");
        }
    }

    #[test]
    fn a_figure_that_was_not_a_number_loses_nothing_else() {
        let [segment, decompose, ..] = stored();
        for (stored, figure) in [
            (&segment, "/cluster_details/0/features/0/weight"),
            (&segment, "/graph/recall"),
            (&segment, "/singular_values/0"),
            (&decompose, "/highest_scores/0/score"),
            (&decompose, "/strengths/0"),
            (&decompose, "/held_out_error"),
        ] {
            let mut stored = stored.clone();
            *stored.pointer_mut(figure).unwrap() = Value::Null;
            assert_eq!(json!(Summary::deserialize(&stored).unwrap()), stored, "{figure}");
        }
    }
}
