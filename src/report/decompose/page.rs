//! The page of `decompose`.

use maud::{Markup, html};

use super::figures::{DecomposeFigures, RowRange};
use crate::Summary;
use crate::math::stats::quantile;
use crate::report::layout::{Content, card, meter, tile, wide_card};
use crate::report::plot::{Axis, FULL_WIDTH, HALF_WIDTH, Plot, legend};
use crate::report::text::{self, count, counted, number, percent};
use crate::report::{heat, run};

/// The share of the input's cells that lie within the heat maps' scale.
const WITHIN_SCALE: f64 = 0.95;

/// A corrupted cell has at least this much of the full colour, so that a small one shows.
const MIN_COLOUR: f32 = 0.35;

/// The worst rows whose numbers are written on the chart of scores, if they have room.
const NAMED_ROWS: usize = 5;

impl DecomposeFigures {
    pub fn content(&self, summary: &Summary) -> Content {
        let rows = summary.rows as f64;
        let rank = self.strengths.len();
        let cells = rows * summary.features as f64;
        let missing = self.missing_cells as f64;
        let corrupted = percent(self.corrupted_cells as f64, cells - missing);
        let unexplained = percent(self.unexplained_rows as f64, rows);
        let tiles = html! {
            (tile("Rank", &count(rank as u64), &format!("of {}", counted(summary.features, "feature"))))
            (tile("Corrupted cells", &count(self.corrupted_cells), &format!("{corrupted} of observed")))
            (tile("Missing cells", &count(self.missing_cells), &format!("{} of all", percent(missing, cells))))
            (tile("Unexplained rows", &count(self.unexplained_rows as u64), &format!("{unexplained} of rows")))
        };
        let cards = html! {
            (self.heat_maps(summary)) (self.scores(rows)) (self.rows()) (self.features(rows))
            (self.spectrum()) (run::stages(summary))
        };
        let cells = counted(self.corrupted_cells as usize, "corrupted cell");
        Content {
            headline: format!("Rank {rank}, with {cells} in {}", counted(summary.rows, "row")),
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
        let span = span.filter(|&score| score >= 0.1).chain([1.0]);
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
            (plot.level(1.0, "noise alone"))
            (plot.dots("above large", worst()))
            @for (row, score) in named {
                text.strong.middle x=(plot.x(row).min(FULL_WIDTH - 36.0)) y=(plot.y(score) - 8.0) { (row) }
            }
        };
        let body = html! {
            (plot.draw("row", "score", marks))
            (legend(&[("accent", "mean"), ("accent faint", "highest"), ("above", "the worst rows")]))
        };
        let mut caption = String::from("A row's distance from its fit, in units of the noise.");
        if length > 1.5 {
            caption += &format!(" Each step is about {}.", counted(length.round() as usize, "row"));
        }
        wide_card("Score along the rows", &caption, body)
    }

    fn rows(&self) -> Markup {
        let table = html! {
            table {
                tr {
                    th.number { "Row" } th.number { "Score" } th.number { "Corrupted" }
                    th { "Worst cell" } th.number { "z" }
                }
                @for worst in &self.worst_rows {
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

    fn features(&self, rows: f64) -> Markup {
        let table = html! {
            @if let Some((_, most)) = self.worst_features.first() {
                table {
                    tr { th { "Feature" } th.number { "Cells" } th.number { "Of rows" } th.long {} }
                    @for (name, cells) in &self.worst_features {
                        tr {
                            td.names { code { (text::name(name)) } }
                            td.number { (count(*cells)) }
                            td.number { (percent(*cells as f64, rows)) }
                            td { (meter(*cells as f64 / *most as f64, "above")) }
                        }
                    }
                }
            } @else { p.empty { "No cell stands out of the noise." } }
        };
        card("Worst features", "Those with the most corrupted cells, which sparse.parquet lists.", table)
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
