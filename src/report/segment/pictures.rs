//! The pictures of a segmentation.

use maud::{Markup, html};

use super::figures::{Bin, Dot, SegmentFigures};
use crate::math::stats::median;
use crate::output::summary::Cluster;
use crate::report::layout::card;
use crate::report::plot::{self, Axis, HALF_WIDTH, Plot, legend, pixel, svg};
use crate::report::text::{count, counted};

/// Bars in the chart of sizes, at most.
const MAX_BARS: usize = 100;

/// The colours `.c0` and on in `style.css`.
const COLOURS: i32 = 12;

/// The height of the map and of the affinity matrix, in pixels.
const PICTURE_HEIGHT: f64 = 400.0;

/// Clusters up to which every cell of the matrix has its number, and every bar its label.
const MAX_LABELLED_CLUSTERS: usize = 12;

pub fn colour(cluster: i32) -> String {
    format!("c{}", cluster % COLOURS)
}

/// A cluster's number amid its `dots` on the map, or above an island so small that it would be hidden.
fn label(cluster: i32, dots: &[(f64, f64)]) -> Markup {
    const RADIUS: f64 = 8.5;
    let middle = |of: &dyn Fn(&(f64, f64)) -> f64| pixel(median(dots.iter().map(of)));
    let x = middle(&|dot| dot.0);
    let y = middle(&|dot| dot.1);
    let reach = middle(&|dot| (dot.0 - x).hypot(dot.1 - y));
    html! {
        @if reach > 1.2 * RADIUS {
            circle class={ "badge " (colour(cluster)) } cx=(x) cy=(y) r=(RADIUS) {}
            text.middle.label x=(x) y=(pixel(y + 3.5)) { (cluster) }
        } @else if !dots.is_empty() {
            text.middle.label.strong x=(x) y=(pixel(y - 1.4 * reach - 4.0)) { (cluster) }
        }
    }
}

impl SegmentFigures {
    /// Sentences for a picture that is not of every cluster.
    fn scope(&self) -> String {
        let level = self
            .coarser_level
            .map(|level| format!(" The clusters are many, so their groups at level {level} stand for them."));
        let shown = self.pictured.len();
        let some = (shown < self.level_groups).then(|| format!(" Shown: the {shown} largest."));
        level.into_iter().chain(some).collect()
    }

    pub fn map(&self) -> Markup {
        const MARGIN: f64 = 22.0;
        let [(left, wide), (top, high)] = [0, 1].map(|axis| {
            let values = self.dots.iter().map(|dot| f64::from(dot.place[axis]));
            let low = values.clone().fold(f64::INFINITY, f64::min);
            (low, values.fold(low, f64::max) - low)
        });
        let fit = |offset: f32, low: f64, span: f64, size: f64| match span > 0.0 {
            true => MARGIN + (f64::from(offset) - low) / span * (size - 2.0 * MARGIN),
            false => size / 2.0,
        };
        let place = |dot: &Dot| {
            (fit(dot.place[0], left, wide, HALF_WIDTH), fit(dot.place[1], top, high, PICTURE_HEIGHT))
        };
        let members = |cluster| self.dots.iter().filter(move |dot| dot.group == cluster && !dot.outlier);
        let crosses: String = (self.dots.iter().filter(|dot| dot.outlier).map(place))
            .map(|(x, y)| format!("M{} {}l4 4m0-4l-4 4", pixel(x - 2.0), pixel(y - 2.0)))
            .collect();
        let content = html! {
            rect.ground width=(HALF_WIDTH) height=(PICTURE_HEIGHT) rx="8" {}
            @for &cluster in &self.pictured { (plot::dots(&colour(cluster), members(cluster).map(place))) }
            @if !crosses.is_empty() { path.crosses d=(crosses) {} }
            @for &cluster in &self.pictured { (label(cluster, &members(cluster).map(place).collect::<Vec<_>>())) }
        };
        let caption = format!(
            "{}, each near its nearest, and only then coloured by cluster. Distances between islands mean little.{}{}",
            counted(self.dots.len(), "sampled row"),
            if crosses.is_empty() { "" } else { " A cross is an outlier." },
            self.scope()
        );
        card("Map of the rows", &caption, svg("Map of sampled rows", HALF_WIDTH, PICTURE_HEIGHT, content))
    }

    pub fn matrix(&self) -> Markup {
        const LEFT: f64 = 44.0;
        const TOP: f64 = 20.0;
        const SIDE: f64 = PICTURE_HEIGHT - TOP;
        /// Shades of the cells, and steps of the key.
        const SHADES: usize = 20;
        let clusters = self.pictured.len();
        let cell = SIDE / clusters as f64;
        let every = clusters.div_ceil(20).max(1);
        let x = |j: f64| pixel(LEFT + j * cell);
        let y = |i: f64| pixel(TOP + i * cell);
        let side = pixel(cell - if clusters <= MAX_LABELLED_CLUSTERS { 2.0 } else { 1.0 });
        let pairs = || (0..clusters).flat_map(|i| (0..clusters).map(move |j| (i, j)));
        let mut paths = vec![String::new(); SHADES + 1];
        for (i, j) in pairs().filter(|(i, j)| i != j) {
            paths[(self.affinity[(i, j)] * SHADES as f32).round() as usize] +=
                &format!("M{} {}h{side}v{side}h-{side}z", x(j as f64), y(i as f64));
        }
        // Steeper toward the top, since only pairs near one can be mistaken for each other.
        let opacity = |shade: usize| format!("{:.2}", 0.04 + 0.96 * (shade as f64 / SHADES as f64).powf(1.5));
        let key = LEFT + SIDE + 20.0;
        let step = SIDE / (SHADES + 1) as f64;
        let content = html! {
            @for (shade, path) in paths.iter().enumerate() {
                @let top = pixel(TOP + (SHADES - shade) as f64 * step);
                path.bars.accent opacity=(opacity(shade)) d={ (path) (format!("M{key} {top}h12v{}h-12z", pixel(step - 1.0))) } {}
                @if shade % 5 == 0 { text x=(key + 18.0) y=(pixel(top + 13.0)) { (shade as f64 / SHADES as f64) } }
            }
            @for (i, &cluster) in self.pictured.iter().enumerate() {
                @let at = i as f64;
                @let middle = at + 0.5;
                circle class={ "bars " (colour(cluster)) } cx=(pixel(x(at) + side / 2.0)) cy=(pixel(y(at) + side / 2.0)) r=(pixel(side / 2.5).min(6.0)) {}
                @if i % every == 0 {
                    text.end x=(LEFT - 7.0) y=(pixel(y(middle) + 3.0)) { (cluster) }
                    text.middle x=(x(middle)) y=(TOP - 7.0) { (cluster) }
                }
            }
            @for (i, j) in pairs().filter(|(i, j)| i != j && clusters <= MAX_LABELLED_CLUSTERS) {
                @let affinity = self.affinity[(i, j)];
                text.middle.cell.inverse[affinity > 0.8] x=(pixel(x(j as f64) + side / 2.0)) y=(pixel(y(i as f64 + 0.5) + 3.0)) {
                    (format!("{affinity:.2}"))
                }
            }
        };
        let caption = format!(
            "A row's distance to its own cluster over that to another, given their spreads. Near 0 the two are far apart; at 1 either would do.{}",
            self.scope()
        );
        card(
            "Affinity between clusters",
            &caption,
            svg("Affinity between clusters", HALF_WIDTH, PICTURE_HEIGHT, content),
        )
    }

    pub fn histogram(&self) -> Markup {
        let [least, middle, most] = self.thresholds.map(f64::from);
        let edge = |bin: Option<&Bin>, side: usize| bin.map_or(middle, |bin| bin.edges[side].into());
        let odds = |residual: f64| (residual / (1.0 - residual * residual).max(1e-9).sqrt()).ln();
        let ticks = [0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 0.9, 0.99, 0.999];
        let plot = Plot {
            width: HALF_WIDTH,
            x: Axis::warped(odds, edge(self.residuals.first(), 0), edge(self.residuals.last(), 1), ticks),
            y: Axis::logarithmic(self.residuals.iter().map(|bin| bin.rows as f64).chain([1.0, 10.0])),
        };
        let bars = |class, rows: fn(&Bin) -> u64| {
            let filled = self.residuals.iter().filter(|bin| rows(bin) > 0);
            plot.bars(class, filled.map(|bin| (bin.edges[0].into(), bin.edges[1].into(), rows(bin) as f64)))
        };
        let marks = html! {
            (plot.band(least, most))
            (bars("accent parted", |bin| bin.rows))
            (bars("above parted", |bin| bin.outliers))
            (plot.upright(middle, &format!("threshold {middle:.3}")))
        };
        let body = html! {
            (plot.draw("residual", "rows", marks))
            (legend(&[("accent", "rows"), ("above", "past their threshold"), ("band", "range of the thresholds")]))
        };
        card(
            "Residuals",
            "A row's distance to its cluster's subspace or nearest centre, over its length.",
            body,
        )
    }
}

pub fn sizes(clusters: &[Cluster]) -> Markup {
    let mut clusters = Vec::from_iter(clusters);
    clusters.sort_by_key(|cluster| std::cmp::Reverse(cluster.size));
    let every = clusters.len().div_ceil(MAX_BARS).max(1);
    let shown: Vec<&Cluster> = clusters.iter().copied().step_by(every).collect();
    let size = |cluster: Option<&&Cluster>| cluster.map_or(0, |cluster| cluster.size);
    let largest = size(clusters.first());
    let smallest = size(clusters.last());
    let labels = shown.iter().enumerate().step_by(shown.len().div_ceil(MAX_LABELLED_CLUSTERS).max(1));
    let plot = Plot {
        width: HALF_WIDTH,
        x: Axis::counting(-0.6, shown.len() as f64 - 0.4)
            .labelled(labels.map(|(i, cluster)| (i as f64, cluster.cluster.to_string()))),
        y: Axis::counting(0.0, 1.05 * largest as f64),
    };
    let bars = html! {
        @for (i, cluster) in shown.iter().enumerate() {
            (plot.bars(&colour(cluster.cluster), [(i as f64 - 0.38, i as f64 + 0.38, cluster.size as f64)]))
        }
    };
    let mut caption = format!(
        "The largest has {}, and the smallest {}.",
        counted(largest as usize, "row"),
        count(smallest)
    );
    if every > 1 {
        caption += &format!(" One cluster in {every} is drawn.");
    }
    card("Cluster sizes", &caption, plot.draw("cluster", "rows", bars))
}

/// `values` are largest first.
pub fn spectrum(values: &[f64], rank: usize) -> Markup {
    let plot = Plot {
        width: HALF_WIDTH,
        x: Axis::counting(0.0, values.len() as f64 + 0.9),
        y: Axis::logarithmic(values.iter().copied()),
    };
    let points = || (1..).map(f64::from).zip(values.iter().copied());
    let marks = html! {
        (plot.line("muted", points()))
        (plot.dots("muted", points().skip(rank)))
        (plot.dots("accent", points().take(rank)))
        (plot.upright(rank as f64 + 0.5, &format!("rank {}", rank)))
    };
    let caption = "Rows are compared along the directions left of the line.";
    card("Spectrum", caption, plot.draw("direction", "singular value", marks))
}
