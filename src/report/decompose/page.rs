//! The page of `decompose`.

use maud::{Markup, html};

use super::figures::{DecomposeFigures, RowRange};
use super::lists;
use crate::Summary;
use crate::math::stats::quantile;
use crate::output::summary::Findings;
use crate::report::layout::{Content, card, tile, wide_card};
use crate::report::plot::{Axis, FULL_WIDTH, HALF_WIDTH, Plot, legend};
use crate::report::text::{count, counted, percent};
use crate::report::{heat, run};

/// The share of the input's cells that lie within the heat maps' scale.
const WITHIN_SCALE: f64 = 0.95;

/// A corrupted cell has at least this much of the full colour, so that a small one shows.
const MIN_COLOUR: f32 = 0.35;

/// The worst rows whose numbers are written on the chart of scores, if they have room.
const NAMED_ROWS: usize = 5;

impl DecomposeFigures {
    pub fn content(&self, summary: &Summary) -> Content {
        let Findings::Decompose(found) = &summary.findings else {
            unreachable!("figures come with their findings")
        };
        let pass = found.decomposed.as_ref().expect("figures come from a pass over every row");
        let rows = summary.rows as f64;
        let cells = rows * summary.features as f64;
        let missing = pass.missing_cells as f64;
        let corrupted = percent(found.corrupted_cells as f64, cells - missing);
        let anomalous = pass.anomalous_rows.unwrap_or(0);
        let tiles = html! {
            (tile("Rank", &count(found.rank as u64), &format!("of {}", counted(summary.features, "feature"))))
            (tile("Corrupted cells", &count(found.corrupted_cells), &format!("{corrupted} of observed")))
            (tile("Missing cells", &count(pass.missing_cells), &format!("{} of all", percent(missing, cells))))
            (tile("Anomalous rows", &count(anomalous as u64), &format!("{} of rows", percent(anomalous as f64, rows))))
        };
        let cards = html! {
            (self.heat_maps(summary)) (lists::features(&found.feature_details)) (self.scores(rows))
            (lists::rows(&self.worst_rows)) (lists::cells(&self.worst_cells, &found.feature_details))
            (self.spectrum()) (run::stages(summary))
        };
        let cells = counted(found.corrupted_cells as usize, "corrupted cell");
        Content {
            headline: format!("Rank {}, with {cells} in {}", found.rank, counted(summary.rows, "row")),
            tiles,
            cards,
        }
    }

    fn heat_maps(&self, summary: &Summary) -> Markup {
        let sizes = self.input.values().iter().map(|cell| cell.abs());
        let mut sizes: Vec<f32> = sizes.filter(|size| size.is_normal()).collect();
        let limit = quantile(&mut sizes, WITHIN_SCALE).max(f32::MIN_POSITIVE);
        let shown =
            |cell: f32| if cell == 0.0 { 0.0 } else { cell.abs().max(MIN_COLOUR * limit).copysign(cell) };
        let parts =
            [("Input", &self.input), ("≈ Low rank", &self.low_rank), ("+ Sparse", &self.sparse.map(shown))];
        let body = html! {
            div.parts { @for (title, cells) in parts { figure { figcaption { (title) } (heat::image(title, cells, limit)) } } }
            (legend(&[("below", "below the feature's centre, or the fit"), ("above", "above it"), ("missing", "missing")]))
        };
        let some = |shown: usize, all: usize, noun| match shown < all {
            true => format!("{shown} of {}, evenly spaced", counted(all, noun)),
            false => counted(all, noun),
        };
        let caption = format!(
            "Down: {}. Across: {}. Each feature is centred and scaled.",
            some(self.input.rows(), summary.rows, "row"),
            some(self.input.cols(), summary.features, "feature")
        );
        wide_card("The table and its parts", &caption, body)
    }

    fn scores(&self, rows: f64) -> Markup {
        let length = rows / self.ranges.len() as f64;
        let scored = || {
            let starts = (0..).map(move |i| f64::from(i) * length - 0.5);
            starts.zip(&self.ranges).filter(|(_, range)| range.scored > 0)
        };
        let mean = |range: &RowRange| range.sum / range.scored as f64;
        // Scores far below that of noise are all equally good.
        let span = scored().flat_map(|(_, range)| [mean(range).max(0.1), range.highest.into()]);
        let span = span.filter(|&score| score >= 0.1).chain([1.0, self.score_limit.into()]);
        let plot =
            Plot { width: FULL_WIDTH, x: Axis::counting(-0.5, rows - 0.5), y: Axis::logarithmic(span) };
        let worst = || self.worst_rows.iter().map(|worst| (worst.row as f64, f64::from(worst.score)));
        let mut named: Vec<(f64, f64)> = Vec::new();
        for (row, score) in worst().take(NAMED_ROWS) {
            named.extend(
                named.iter().all(|other| (other.0 - row).abs() > rows / 12.0).then_some((row, score)),
            );
        }
        let marks = html! {
            (plot.bars("accent faint", scored().map(|(start, range)| (start, start + length, range.highest.into()))))
            (plot.line("accent", scored().map(|(start, range)| (start + length / 2.0, mean(range)))))
            (plot.level(self.score_limit.into(), "anomalous above"))
            (plot.dots("above large", worst()))
            @for (row, score) in named {
                text.strong.middle x=(plot.x(row).min(FULL_WIDTH - 36.0)) y=(plot.y(score) - 8.0) { (row) }
            }
        };
        let body = html! {
            (plot.draw("row", "score", marks))
            (legend(&[("accent", "mean"), ("accent faint", "highest"), ("above", "the worst rows")]))
        };
        let mut caption = String::from(
            "How unusual a row is, off the subspace or far along it. A typical row scores about 1.",
        );
        if length > 1.5 {
            caption += &format!(" Each step is about {}.", counted(length.round() as usize, "row"));
        }
        wide_card("Score along the rows", &caption, body)
    }

    fn spectrum(&self) -> Markup {
        let strengths = self.strengths.iter().copied().map(f64::from);
        let noise = f64::from(self.noise);
        let plot = Plot {
            width: HALF_WIDTH,
            x: Axis::counting(0.3, self.strengths.len() as f64 + 0.7),
            y: Axis::logarithmic(strengths.clone().chain([noise])),
        };
        let points = || (1..).map(f64::from).zip(strengths.clone());
        let marks = html! {
            (plot.line("muted", points()))
            (plot.dots("accent large", points()))
            (plot.level(noise, "noise"))
        };
        let caption = match self.strengths.len() {
            0 => "No direction stands above the noise: each feature's centre is all the structure.",
            _ => "The spread of the rows along each direction of the low-rank part.",
        };
        card("Spectrum", caption, plot.draw("direction", "strength", marks))
    }
}
