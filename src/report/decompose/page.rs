//! The page of `decompose`.

use maud::{Markup, html};

use crate::Summary;
use crate::math::Matrix;
use crate::math::stats::quantile;
use crate::report::plot::{Axis, HALF, Plot, WHOLE, legend};
use crate::report::text;
use crate::report::text::{count, counted, number, percent};
use crate::report::{Content, card, heat, meter, run, tile, wide_card};

/// The share of the input's cells that lie within the heat maps' scale.
const WITHIN_SCALE: f64 = 0.95;

/// A corrupted cell has at least this much of the full colour, so that a small one shows.
const FAINTEST: f32 = 0.35;

/// The worst rows whose numbers are written on the chart of scores, if they have room.
const NAMED: usize = 5;

/// What `decompose` has to show.
pub struct Figures {
    /// The root mean square of the rows along each direction of the basis.
    pub strengths: Vec<f32>,
    /// The same for noise along any one direction.
    pub noise: f32,
    pub corrupted_cells: u64,
    pub missing_cells: u64,
    pub unexplained_rows: usize,
    /// Evenly spaced rows and features in standard units, with NaN where a cell is missing.
    pub input: Matrix,
    /// The same cells of the low-rank part.
    pub low_rank: Matrix,
    /// And of the sparse part.
    pub sparse: Matrix,
    /// Equal runs of rows, in order.
    pub stretches: Vec<Stretch>,
    /// Highest score first.
    pub worst_rows: Vec<BadRow>,
    /// Names, and counts of corrupted cells, most first.
    pub worst_features: Vec<(String, u64)>,
}

/// The scores of a run of rows.
#[derive(Clone, Copy, Default)]
pub struct Stretch {
    /// The count of rows that have a score.
    pub scored: usize,
    pub sum: f64,
    pub highest: f32,
}

pub struct BadRow {
    pub row: usize,
    pub score: f32,
    pub corrupted: usize,
    /// The name and `z` of the cell that stands out most, if any does.
    pub worst_cell: Option<(String, f32)>,
}

impl Figures {
    pub(crate) fn content(&self, summary: &Summary) -> Content {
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
            |cell: f32| if cell == 0.0 { 0.0 } else { cell.abs().max(FAINTEST * limit).copysign(cell) };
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
        let length = rows / self.stretches.len() as f64;
        let scored = || {
            let starts = (0..).map(move |i| f64::from(i) * length - 0.5);
            starts.zip(&self.stretches).filter(|(_, stretch)| stretch.scored > 0)
        };
        let mean = |stretch: &Stretch| stretch.sum / stretch.scored as f64;
        // Scores far below that of noise are all equally good.
        let range = scored().flat_map(|(_, stretch)| [mean(stretch).max(0.1), stretch.highest.into()]);
        let range = range.filter(|&score| score >= 0.1).chain([1.0]);
        let plot = Plot { width: WHOLE, x: Axis::counting(-0.5, rows - 0.5), y: Axis::logarithmic(range) };
        let worst = || self.worst_rows.iter().map(|bad| (bad.row as f64, f64::from(bad.score)));
        let mut named: Vec<(f64, f64)> = Vec::new();
        for (row, score) in worst().take(NAMED) {
            named.extend(
                named.iter().all(|other| (other.0 - row).abs() > rows / 12.0).then_some((row, score)),
            );
        }
        let marks = html! {
            (plot.bars("accent faint", scored().map(|(start, stretch)| (start, start + length, stretch.highest.into()))))
            (plot.line("accent", scored().map(|(start, stretch)| (start + length / 2.0, mean(stretch)))))
            (plot.level(1.0, "noise alone"))
            (plot.dots("above large", worst()))
            @for (row, score) in named {
                text.strong.middle x=(plot.x(row).min(WHOLE - 36.0)) y=(plot.y(score) - 8.0) { (row) }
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
                @for bad in &self.worst_rows {
                    tr {
                        td.number.key { (bad.row) }
                        td.number { (number(bad.score.into())) }
                        td.number { (bad.corrupted) }
                        @if let Some((name, z)) = &bad.worst_cell {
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
            width: HALF,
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
