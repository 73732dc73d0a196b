//! The tables on the page of `decompose`.

use maud::{Markup, html};

use super::figures::{ScoredRow, WrongCell};
use crate::output::summary::FeatureDetails;
use crate::report::layout::{card, meter, wide_card};
use crate::report::text::{self, counted, number, percent};

/// The most features that are shown.
const MAX_FEATURES: usize = 64;

pub fn rows(rows: &[ScoredRow]) -> Markup {
    let table = html! {
        table {
            tr {
                th.number { "Row" } th.number { "Score" } th.number { "Corrupted" }
                th { "Worst cell" } th.number { "z" }
            }
            @for worst in rows {
                tr {
                    td.number.key { (worst.row) }
                    td.number { (number(worst.score.into())) }
                    td.number { (worst.corrupted) }
                    @if let Some((name, z)) = &worst.worst_cell {
                        td.names { code { (text::name(name)) } }
                        td.number { (number((*z).into())) }
                    } @else { td colspan="2" { small { "none stands out" } } }
                }
            }
        }
    };
    card("Worst rows", "The highest scores. Rows are numbered from 0, as in scores.parquet.", table)
}

pub fn cells(cells: &[WrongCell], features: &[FeatureDetails]) -> Markup {
    let table = html! {
        @if cells.is_empty() { p.empty { "No cell is wrong." } } @else {
            table {
                tr {
                    th.number { "Row" } th { "Feature" }
                    th.number { "Observed" } th.number { "Expected" } th.number { "z" }
                }
                @for cell in cells {
                    tr {
                        td.number.key { (cell.row) }
                        td.names { code { (text::name(&features[cell.feature].name)) } }
                        @for value in [cell.observed, cell.expected] { td.number { (reading(value, cell)) } }
                        td.number { (number(cell.z.into())) }
                    }
                }
            }
        }
    };
    card("Worst cells", "The furthest from their expected values. sparse.parquet lists them all.", table)
}

/// A value of `cell`, with the decimals that show how its two values differ.
fn reading(value: f64, cell: &WrongCell) -> String {
    let decimals = 2.0 - (cell.observed - cell.expected).abs().log10().floor();
    if decimals <= 6.0 && value.abs() < 1e12 {
        format!("{value:.0$}", decimals.max(0.0) as usize)
    } else {
        format!("{value:.5e}")
    }
}

pub fn features(features: &[FeatureDetails]) -> Markup {
    let mut shown: Vec<&FeatureDetails> = features.iter().collect();
    shown.sort_by(|a, b| b.drift.is_some().cmp(&a.drift.is_some()).then(b.listed.total_cmp(&a.listed)));
    shown.truncate(MAX_FEATURES);
    let share = |share: f32| percent(share.into(), 1.0);
    let table = html! {
        table {
            tr {
                th { "Feature" } th.number { "Predictable" } th.long {} th.number { "Noise" }
                th.number { "Corrupted" } th.number { "Missing" } th {}
            }
            @for feature in &shown {
                tr {
                    td.names { code { (text::name(&feature.name)) } }
                    td.number { (feature.predictability.map(share).unwrap_or_default()) }
                    td { (meter(feature.predictability.unwrap_or(0.0).into(), "accent")) }
                    td.number { (feature.noise.map(number).unwrap_or_default()) }
                    td.number { (share(feature.listed)) }
                    td.number { (share(feature.missing)) }
                    td {
                        @if let Some(fault) = &feature.drift { b { (fault) } " " }
                        @for code in &feature.codes { small { (format!("{code:?}")) " is no reading" } " " }
                    }
                }
            }
        }
    };
    let mut caption = String::from(
        "The share of each feature's variance that the other cells predict, and the error that is left, in its \
         own units. The most corrupted come first.",
    );
    if shown.len() < features.len() {
        caption += &format!(" summary.json has all {}.", counted(features.len(), "feature"));
    }
    wide_card("Features", &caption, table)
}
