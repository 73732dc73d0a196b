//! What every page says of its run: warnings, stage times, and what was read.

use std::path::Path;

use bytesize::ByteSize;
use maud::{Markup, html};
use serde_json::Value;

use super::layout::{card, meter, tile, wide_card};
use super::text::{self, counted};
use crate::Summary;
use crate::runtime::StageRecord;
use crate::table::Role;

/// The most files, features and other columns that are named.
const NAMED_FILES: usize = 12;
const NAMED_FEATURES: usize = 60;
const NAMED_COLUMNS: usize = 20;

/// The first input file's name, and how many follow.
pub fn source(summary: &Summary) -> String {
    let first = summary.files.first().and_then(|file| Path::new(file).file_name()).unwrap_or_default();
    let first = text::name(&first.to_string_lossy());
    match summary.files.len() {
        0 | 1 => first,
        files => format!("{first} and {}", counted(files - 1, "more file")),
    }
}

pub fn warnings(summary: &Summary) -> Markup {
    html! {
        @for warning in &summary.warnings {
            p.warning { b { "Warning " code { (warning.code) } } span { (warning.message) } }
        }
    }
}

pub fn time_tile(summary: &Summary) -> Markup {
    let seconds = summary.stages.iter().map(|stage| stage.seconds).sum();
    let threads = summary.options.get("threads").and_then(Value::as_u64).unwrap_or(1);
    let remark = match summary.resumed.is_empty() {
        true => format!("on {}", counted(threads as usize, "thread")),
        false => "since it was resumed".into(),
    };
    tile("Time", &text::duration(seconds), &remark)
}

/// Stages that differ only by a number, or ran more than once, share a line.
pub fn stages(summary: &Summary) -> Markup {
    fn kind(name: &str) -> &str {
        name.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end()
    }
    let mut kinds: Vec<&str> = Vec::new();
    for name in summary.stages.iter().map(|stage| kind(&stage.name)) {
        kinds.extend((!kinds.contains(&name)).then_some(name));
    }
    let runs = |name| summary.stages.iter().filter(move |stage| kind(&stage.name) == name);
    let seconds = |name| runs(name).map(|stage| stage.seconds).sum::<f64>();
    let bytes = |name, of: fn(&StageRecord) -> u64| match runs(name).map(of).sum() {
        0 => String::new(),
        bytes => ByteSize(bytes).to_string(),
    };
    let longest = kinds.iter().copied().map(seconds).fold(1e-9, f64::max);
    let table = html! {
        table.tight {
            tr { th { "Stage" } th.number { "Time" } th.long {} th.number { "Read" } th.number { "Written" } }
            @for &name in &kinds {
                tr {
                    td { (name) @if runs(name).count() > 1 { small { " ×" (runs(name).count()) } } }
                    td.number { (text::duration(seconds(name))) }
                    td { (meter(seconds(name) / longest, "accent")) }
                    td.number { (bytes(name, |stage| stage.bytes_read)) }
                    td.number { (bytes(name, |stage| stage.bytes_written)) }
                }
            }
        }
    };
    let caption = match summary.resumed.is_empty() {
        true => "Wall-clock time and bytes, with scratch files included.".into(),
        false => format!("Taken from a checkpoint, and not timed here: {}.", summary.resumed.join(", ")),
    };
    card("Stages", &caption, table)
}

pub fn inputs(summary: &Summary) -> Markup {
    let (features, others): (Vec<_>, Vec<_>) =
        summary.columns.iter().partition(|column| column.role == Role::Feature);
    let options: Vec<_> = summary.options.iter().filter_map(|(name, value)| option(name, value)).collect();
    let list = html! {
        dl.facts {
            dt { (counted(summary.files.len(), "file")) }
            dd { (names(&summary.files, NAMED_FILES, |file| html! { code { (text::name(&without_keys(file))) } })) }
            dt { (counted(summary.features, "feature")) }
            dd {
                (names(&features, NAMED_FEATURES, |column| html! { code { (text::name(&column.name)) } }))
                @if features.len() < summary.features { small { "a vector" } }
            }
            @if !others.is_empty() {
                dt { (counted(others.len(), "other column")) }
                dd {
                    (names(&others, NAMED_COLUMNS, |column| html! {
                        code title=(text::name(&column.reason)) { (text::name(&column.name)) " " small { (column.role.as_str()) } }
                    }))
                }
            }
            dt { "Options" }
            dd { @for (name, value) in &options { code { small { (name) } " " (value) } } }
        }
    };
    wide_card("Input", "What was read, and the options as resolved.", list)
}

fn names<T>(items: &[T], most: usize, show: impl Fn(&T) -> Markup) -> Markup {
    html! {
        @for item in items.iter().take(most) { (show(item)) }
        @if items.len() > most { small { "and " (text::count((items.len() - most) as u64)) " more" } }
    }
}

/// An option's name and value, if it has one.
fn option<'a>(name: &'a str, value: &Value) -> Option<(&'a str, String)> {
    let value = match value {
        Value::Null => return None,
        Value::Array(items) if items.is_empty() => return None,
        Value::Number(bytes) if name == "memory" => ByteSize(bytes.as_u64()?).to_string(),
        Value::String(word) => word.clone(),
        other => other.to_string(),
    };
    Some((name, text::name(&value)))
}

/// A path less the values of its `key=value` folders, which are carried values.
fn without_keys(path: &str) -> String {
    let step = |step: &str| match step.split_once('=') {
        Some((key, _)) if step.ends_with('/') => format!("{key}=…/"),
        _ => step.to_owned(),
    };
    path.split_inclusive('/').map(step).collect()
}
