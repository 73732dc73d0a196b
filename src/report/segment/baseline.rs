//! The rows of `apply`, beside the model's baseline.

use maud::{Markup, html};

use super::pictures::colour;
use crate::output::summary::{RowShares, SegmentFindings};
use crate::report::layout::{card, meter, wide_card};
use crate::report::plot::{Axis, HALF_WIDTH, Plot, legend};
use crate::report::text::{count, number, percent};
use crate::segment::groups::Groups;

/// The clusters that are listed as grown, and as shrunk.
const MAX_LISTED: usize = 10;

/// Nothing, unless `found` has a baseline.
pub fn cards(found: &SegmentFindings, groups: &Groups) -> Markup {
    let (Some(today), Some(applied)) = (&found.shares, &found.applied) else { return html! {} };
    let changed = [&found.grown, &found.shrunk].map(|clusters| clusters.as_deref().unwrap_or_default());
    let comparison = Comparison { baseline: &applied.baseline, today, changed };
    let words = |cluster: i32| {
        let group =
            groups.all.iter().find(|group| Some(group.level) == found.level && group.number == cluster);
        group.map_or(String::new(), |group| group.words.join(", "))
    };
    html! { (comparison.fit(groups.outlier_words.as_deref())) (comparison.shares()) (comparison.changes(words)) }
}

struct Comparison<'a> {
    baseline: &'a RowShares,
    today: &'a RowShares,
    /// The grown clusters, and the shrunk.
    changed: [&'a [i32]; 2],
}

/// The share of `cluster`.
pub fn share_of(shares: &RowShares, cluster: i32) -> f64 {
    shares
        .clusters
        .binary_search_by_key(&cluster, |each| each.0)
        .map_or(0.0, |place| shares.clusters[place].1)
}

/// The cells for two shares, with bars that are full at `most`.
fn pair(then: f64, now: f64, most: f64) -> Markup {
    html! {
        td.number { (percent(then, 1.0)) } td.number { (percent(now, 1.0)) }
        td.long.pair { (meter(then / most, "muted")) (meter(now / most, "accent")) }
    }
}

impl Comparison<'_> {
    fn fit(&self, outlier_words: Option<&[String]>) -> Markup {
        let figures = |shares: &RowShares| {
            [Some(shares.outliers), shares.loose, Some(shares.unassigned), Some(shares.missing)]
        };
        let names = ["Rows in no cluster", "Rows that fit loosely", "Empty rows", "Missing cells"];
        let lines = names.into_iter().zip(figures(self.baseline)).zip(figures(self.today));
        let rows = |shares: &RowShares| count(shares.rows.unwrap_or(0) as u64);
        let body = html! {
            table {
                tr { th {} th.number { "Baseline" } th.number { "Today" } th {} }
                tr { td { "Rows" } td.number { (rows(self.baseline)) } td.number { (rows(self.today)) } td {} }
                @for ((name, then), now) in lines {
                    @if let (Some(then), Some(now)) = (then, now) { tr { td { (name) } (pair(then, now, 1.0)) } }
                }
                tr {
                    td { "Median residual" } td.number { (number(self.baseline.median_residual)) }
                    td.number { (number(self.today.median_residual)) } td {}
                }
            }
            @if let Some(words) = outlier_words.filter(|words| !words.is_empty()) {
                p.remark { small { "Words of the rows in no cluster: " } (words.join(", ")) }
            }
        };
        let caption = "The baseline is what rows like the fitted ones give, if the model has not seen them.";
        card("Today beside the baseline", caption, body)
    }

    fn shares(&self) -> Markup {
        let point =
            |cluster| (100.0 * share_of(self.baseline, cluster), 100.0 * share_of(self.today, cluster));
        let points = || self.baseline.clusters.iter().map(|&(cluster, _)| point(cluster));
        let values = points().flat_map(|(then, now)| [then, now]);
        let axis = || Axis::logarithmic(values.clone());
        let plot = Plot { width: HALF_WIDTH, x: axis(), y: axis() };
        let [grown, shrunk] = self.changed.map(|clusters| clusters.iter().map(|&cluster| point(cluster)));
        let marks = html! {
            (plot.line("muted", [(0.0, 0.0), (f64::MAX, f64::MAX)]))
            (plot.dots("muted", points()))
            (plot.dots("above large", grown)) (plot.dots("below large", shrunk))
        };
        let body = html! {
            (plot.draw("baseline, %", "today, %", marks))
            (legend(&[("above", "grown"), ("below", "shrunk"), ("muted", "much the same")]))
        };
        card("Shares of the clusters", "Each cluster's share of the rows that fit one.", body)
    }

    fn changes(&self, words: impl Fn(i32) -> String) -> Markup {
        let listed: Vec<i32> =
            self.changed.iter().flat_map(|clusters| clusters.iter().take(MAX_LISTED)).copied().collect();
        let shares = |cluster| [self.baseline, self.today].map(|shares| share_of(shares, cluster));
        let most = listed.iter().flat_map(|&cluster| shares(cluster)).fold(0.0, f64::max);
        let table = html! {
            div.scroll { table {
                tr { th { "Cluster" } th.number { "Baseline" } th.number { "Today" } th {} th {} }
                @for &cluster in &listed {
                    @let [then, now] = shares(cluster);
                    tr {
                        td.key { i class={ "swatch " (colour(cluster)) } {} (cluster) }
                        (pair(then, now, most)) td { (words(cluster)) }
                    }
                }
            } }
        };
        let [grown, shrunk] = self.changed.map(<[i32]>::len);
        let caption =
            format!("{grown} grown and {shrunk} shrunk, by more than chance; the largest changes of each.");
        html! { @if !listed.is_empty() { (wide_card("Clusters that changed", &caption, table)) } }
    }
}
