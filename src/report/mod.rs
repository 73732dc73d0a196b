//! `report.html`: one page for a person, with no scripts and nothing loaded from outside.
//!
//! It is drawn from the [`Summary`] and from plain [`Figures`]. Every list on it is bounded, so its size
//! does not grow with the rows. `maud` escapes all text, and so whatever comes from the user's data stays
//! text.

mod decompose;
mod heat;
mod layout;
mod plot;
mod run;
mod segment;
mod text;

pub use decompose::figures::{DecomposeFigures, Gatherer};
use maud::{DOCTYPE, PreEscaped, html};

use crate::output::Summary;
use layout::Content;
pub use segment::figures::SegmentFigures;

/// The page may use its own styles and inline images, and nothing else.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// What a command has to show, beside its summary.
pub enum Figures {
    Segment(SegmentFigures),
    Decompose(DecomposeFigures),
}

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
