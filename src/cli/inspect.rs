//! `subseg inspect`: how a table would be read and what a run needs, or a result verified.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use serde_json::json;

use super::args::Resources;
use super::console::{Console, printable};
use super::{Answer, headline};
use crate::output::SUMMARY;
use crate::store::Scratch;
use crate::table::{Inputs, Selection, Table};
use crate::{Result, Runtime, SegmentOptions, Summary};

/// Columns of one role and reason that are listed by name.
const LISTED: usize = 8;

pub fn run(
    paths: &[PathBuf],
    selection: Selection,
    resources: &Resources,
    console: &Arc<Console>,
) -> Result<Answer> {
    let runtime = resources.runtime(console);
    match paths {
        [folder] if folder.join(SUMMARY).is_file() && Summary::open(folder).is_ok() => {
            result(folder, &runtime)
        }
        [folder] if folder.join(crate::output::MODEL).is_file() => result(folder, &runtime),
        _ => table(paths, &selection, resources.scratch.as_deref(), &runtime),
    }
}

fn result(folder: &Path, runtime: &Runtime) -> Result<Answer> {
    let summary = Summary::open(folder)?;
    summary.verify(folder, || runtime.check())?;
    let mut text = format!("{}\n", headline(&summary));
    for warning in &summary.warnings {
        let _ = writeln!(text, "{}", printable(&format!("warning ({}): {}", warning.code, warning.message)));
    }
    for file in &summary.outputs {
        let _ = writeln!(
            text,
            "  {:<18} {:>10}  checksum verified",
            printable(&file.name),
            ByteSize(file.bytes).to_string()
        );
    }
    Ok(Answer { text, json: json!(summary) })
}

fn table(
    paths: &[PathBuf],
    selection: &Selection,
    scratch: Option<&Path>,
    runtime: &Runtime,
) -> Result<Answer> {
    let inputs = Inputs::list(paths, crate::output::is_result)?;
    let scratch = Scratch::temporary(scratch)?;
    let table = Table::open(&inputs, selection, None, &scratch, runtime)?;
    let files = inputs.files().len();
    let rows = table.rows();
    let features = table.features().len();
    let mut needs = [
        ("segment", crate::segment::needs(&table, &SegmentOptions::default())),
        ("decompose", crate::decompose::needs(&table, true, runtime)),
        ("sample", crate::decompose::needs(&table, false, runtime)),
    ];
    let staged = table.scratch_bytes(runtime);
    needs
        .iter_mut()
        .for_each(|(_, needs)| needs.scratch += if needs.passes > 0 { staged } else { table.staged_bytes() });

    let mut text = format!(
        "{rows} rows, {features} features, {files} {}\n\n",
        if files == 1 { "file" } else { "files" }
    );
    let columns = json!(table.columns());
    let field = |column: &serde_json::Value, name: &str| printable(column[name].as_str().unwrap_or_default());
    let alike =
        |a: &serde_json::Value, b: &serde_json::Value| a["role"] == b["role"] && a["reason"] == b["reason"];
    for run in columns.as_array().map_or(&[][..], Vec::as_slice).chunk_by(alike) {
        let mut names: Vec<String> = run.iter().take(LISTED).map(|column| field(column, "name")).collect();
        names.extend((run.len() > LISTED).then(|| format!("and {} more", run.len() - LISTED)));
        let _ = writeln!(
            text,
            "{:<9} {} ({})",
            field(&run[0], "role"),
            names.join(", "),
            field(&run[0], "reason")
        );
    }
    let _ = writeln!(text, "\n{:<10} {:>12} {:>12} {:>7}", "", "least memory", "disk", "passes");
    for (command, needs) in needs {
        let memory = format!("{}MiB", needs.memory.div_ceil(1 << 20));
        let disk = ByteSize(needs.scratch).to_string();
        let _ = writeln!(text, "{command:<10} {memory:>12} {disk:>12} {:>7}", needs.passes);
    }
    let needs: serde_json::Map<_, _> =
        needs.iter().map(|(command, needs)| (command.to_string(), json!(needs))).collect();
    let files: Vec<_> = inputs.files().iter().map(|path| path.to_string_lossy()).collect();
    Ok(Answer {
        text,
        json: json!({ "rows": rows, "features": features, "files": files, "columns": columns, "needs": needs }),
    })
}
