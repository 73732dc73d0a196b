//! `report.html`: one page for a person, with no scripts and nothing loaded from outside.
//!
//! It is drawn from the [`Summary`] and from plain [`Figures`] that a command gathers in a pass it
//! makes anyway. Every list on it is cut short, so its size does not grow with the table. `maud`
//! escapes all text, and so whatever comes from the user's data stays text.

pub mod decompose;
mod heat;
mod plot;
mod run;
pub mod segment;
mod text;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::output::Summary;

/// The page may use its own styles and inline images, and nothing else.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// What a command has to show, beside its summary.
pub enum Figures {
    Segment(segment::page::Figures),
    Decompose(decompose::page::Figures),
}

/// A command's own share of the page.
struct Content {
    headline: String,
    tiles: Markup,
    cards: Markup,
}

/// The text of the page.
pub fn page(summary: &Summary, figures: &Figures) -> String {
    let Content { headline, tiles, cards } = match figures {
        Figures::Segment(figures) => figures.content(summary),
        Figures::Decompose(figures) => figures.content(summary),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (headline) " · subseg " (summary.command) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    p.command { b { "subseg" } " " (summary.command) " " (run::source(summary)) }
                    h1 { (headline) }
                }
                (run::warnings(summary))
                dl.tiles { (tiles) (run::time_tile(summary)) }
                main { (cards) (run::inputs(summary)) }
                footer { "Written by subseg " (summary.subseg) ". The figures in full are in summary.json." }
            }
        }
    };
    page.into_string()
}

fn tile(name: &str, value: &str, remark: &str) -> Markup {
    html! { div { dt { (name) } dd.value { (value) } dd { (remark) } } }
}

/// A section half as wide as the page.
fn card(title: &str, caption: &str, body: Markup) -> Markup {
    html! { section { h2 { (title) } p.caption { (caption) } (body) } }
}

fn wide_card(title: &str, caption: &str, body: Markup) -> Markup {
    html! { section.wide { h2 { (title) } p.caption { (caption) } (body) } }
}

/// A bar in a table's cell, `share` of the full length.
fn meter(share: f64, class: &str) -> Markup {
    html! { span class={ "meter " (class) } { i style=(format!("width:{:.1}%", 100.0 * share)) {} } }
}
