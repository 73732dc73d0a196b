//! What a command has to say on standard output.

use std::path::Path;

use serde_json::{Value, json};

use crate::Summary;
use crate::summary::Findings;

pub struct Answer {
    /// For people.
    pub text: String,
    /// Under `--json`.
    pub json: Value,
}

impl Answer {
    pub fn of_result(summary: &Summary, folder: &Path) -> Self {
        Self { text: format!("{}\nresult: {}\n", headline(summary), folder.display()), json: json!(summary) }
    }

    pub fn of_document(text: &[u8]) -> Self {
        let text = String::from_utf8_lossy(text).into_owned();
        Self { json: json!({ "text": text }), text }
    }
}

/// A result in one line.
pub fn headline(summary: &Summary) -> String {
    let findings = match &summary.findings {
        Findings::Segment(found) => format!(
            "rank {}, clusters {}{}, outliers {}, unassigned {}",
            found.rank,
            found.clusters,
            found
                .levels
                .as_ref()
                .filter(|levels| levels.len() > 1)
                .map_or(String::new(), |levels| format!(" of levels {levels:?}")),
            found.outliers,
            found.unassigned
        ),
        Findings::Decompose(found) => {
            format!("rank {}, corrupted cells {}", found.rank, found.corrupted_cells)
        }
    };
    format!("{}: {} rows, {} features, {findings}", summary.command, summary.rows, summary.features)
}
