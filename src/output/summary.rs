//! `summary.json`: what a run found, and the manifest of the folder that it wrote.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::SUMMARY;
use crate::runtime::StageRecord;
use crate::store::disk;
use crate::{Error, InputError, Result, Warning};

/// The version of the result folder's layout.
pub(crate) const FORMAT: u32 = 1;

/// The account of one run. `formats/result.md` describes every field.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
    /// What the command found, such as `rank` and `clusters`.
    #[serde(flatten)]
    pub findings: Map<String, Value>,
    /// The options, with each default resolved.
    pub options: Map<String, Value>,
    /// The files read.
    pub files: Vec<String>,
    /// Each column's role, and the reason.
    pub columns: Value,
    /// Time and bytes of each stage.
    pub stages: Vec<StageRecord>,
    /// Stages taken from a checkpoint.
    pub resumed: Vec<String>,
    /// The other files in the folder.
    pub outputs: Vec<OutputFile>,
    /// A digest of the input and the options, by which a retry is recognised.
    pub key: String,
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

impl OutputFile {
    pub(super) fn new(name: &str, (bytes, checksum): (u64, u64)) -> Self {
        Self { name: name.to_owned(), bytes, xxh3: format!("{checksum:016x}") }
    }
}

impl Summary {
    /// Reads the summary of the result in `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(SUMMARY);
        let refuse = |cause: String| InputError::new(cause, "name a folder that subseg wrote").file(&path);
        let text = fs::read(&path).map_err(|error| refuse(error.to_string()))?;
        Ok(serde_json::from_slice(&text).map_err(|error| refuse(format!("not a summary ({error})")))?)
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

    /// A count among the findings, such as `rank`, `clusters` or `outliers`.
    pub fn count(&self, name: &str) -> Option<usize> {
        self.findings.get(name)?.as_u64().map(|count| count as usize)
    }

    /// The text of `summary.json`.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("plain data always serialises") + "\n"
    }
}
