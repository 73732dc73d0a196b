//! `subseg inspect`: how a table would be read and what a run needs, or a result verified.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use serde_json::json;

use super::answer::{Answer, headline};
use super::args::Resources;
use super::console::{Console, printable};
use crate::output::MODEL;
use crate::runtime::MIB;
use crate::table::Selection;
use crate::{Inspection, Result, Runtime, Summary};

/// Columns of one role and reason that are listed by name.
const NAMED_COLUMNS: usize = 8;

pub fn run(
    paths: &[PathBuf],
    selection: Selection,
    resources: &Resources,
    console: &Arc<Console>,
) -> Result<Answer> {
    let runtime = resources.runtime(console);
    match paths {
        [folder] if folder.join(MODEL).is_file() || Summary::open(folder).is_ok() => result(folder, &runtime),
        _ => Ok(table(&crate::inspect(paths, &selection, resources.scratch.as_deref(), &runtime)?)),
    }
}

fn result(folder: &Path, runtime: &Runtime) -> Result<Answer> {
    let summary = Summary::open(folder)?;
    summary.verify(folder, || runtime.check())?;
    let mut lines = vec![headline(&summary)];
    lines.extend(
        summary.warnings.iter().map(|warning| format!("warning ({}): {}", warning.code, warning.message)),
    );
    for file in &summary.outputs {
        lines.push(format!(
            "  {:<18} {:>10}  checksum verified",
            file.name,
            ByteSize(file.bytes).to_string()
        ));
    }
    Ok(Answer { text: text(&lines), json: json!(summary) })
}

fn table(inspection: &Inspection) -> Answer {
    let Inspection { rows, features, files, columns, needs } = inspection;
    let noun = if files.len() == 1 { "file" } else { "files" };
    let mut lines = vec![format!("{rows} rows, {features} features, {} {noun}", files.len()), String::new()];
    for alike in columns.chunk_by(|a, b| a.role == b.role && a.reason == b.reason) {
        let mut names: Vec<String> =
            alike.iter().take(NAMED_COLUMNS).map(|column| column.name.clone()).collect();
        names.extend(
            (alike.len() > NAMED_COLUMNS).then(|| format!("and {} more", alike.len() - NAMED_COLUMNS)),
        );
        lines.push(format!("{:<9} {} ({})", alike[0].role.as_str(), names.join(", "), alike[0].reason));
    }
    lines.push(String::new());
    lines.push(format!(
        "{:<10} {:>12} {:>13} {:>12} {:>7}",
        "", "least memory", "enough memory", "disk", "passes"
    ));
    for (command, needs) in
        [("segment", needs.segment), ("decompose", needs.decompose), ("sample", needs.sample)]
    {
        let [least, enough] =
            [needs.least_memory, needs.memory].map(|bytes| format!("{}MiB", bytes.div_ceil(MIB)));
        let disk = ByteSize(needs.scratch).to_string();
        lines.push(format!("{command:<10} {least:>12} {enough:>13} {disk:>12} {:>7}", needs.passes));
    }
    Answer { text: text(&lines), json: json!(inspection) }
}

fn text(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}
