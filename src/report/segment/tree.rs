//! The tree of groups, which folds from coarse to fine without a script.
//!
//! Every cluster is on it, however many there are. The page stays small by giving each fewer examples, and by leaving
//! out the finest levels.

use std::cmp::Reverse;
use std::collections::HashMap;

use maud::{Markup, html};

use super::baseline::share_of;
use super::figures::SegmentFigures;
use super::pictures::colour;
use crate::output::summary::{Cluster, Numbers, SegmentFindings};
use crate::report::layout::{meter, wide_card};
use crate::report::text::{self, count, number, percent};
use crate::segment::groups::{Group, shortened};

/// A level finer than the clusters is shown while the tree has no more groups than this.
const MAX_GROUPS: usize = 4000;

/// The examples of all groups together, unless that leaves a group none; and the bytes shown of each.
const MAX_EXAMPLES: usize = 5000;
const EXAMPLE_BYTES: usize = 240;

/// The levels above the clusters start open while that shows no more lines than this.
const MAX_OPEN_LINES: usize = 64;

/// The words in a group's line.
const LINE_WORDS: usize = 7;

/// A longer list of groups shows these, and folds the rest into runs.
const OPEN_GROUPS: usize = 24;
const RUN_GROUPS: usize = 200;

pub struct TreeCard<'a> {
    figures: &'a SegmentFigures,
    found: &'a SegmentFindings,
    /// If the fit started from an earlier one.
    numbers: Option<&'a Numbers>,
    rows: f64,
    /// The level of the clusters.
    level: usize,
    /// The count of levels shown.
    depth: usize,
    /// The count of levels that start open.
    open: usize,
    /// The groups at a level that have this parent, largest first.
    children: HashMap<(usize, Option<i32>), Vec<&'a Group>>,
    examples: usize,
}

impl<'a> TreeCard<'a> {
    pub fn new(
        figures: &'a SegmentFigures,
        found: &'a SegmentFindings,
        numbers: Option<&'a Numbers>,
        rows: usize,
    ) -> Self {
        let all = &figures.groups.all;
        let level = found.level.unwrap_or(0);
        let depth = all.get(MAX_GROUPS).map_or(usize::MAX, |first_over| first_over.level.max(level + 1));
        let shown = &all[..all.partition_point(|group| group.level < depth)];
        let mut children = HashMap::<_, Vec<_>>::new();
        shown.iter().for_each(|group| children.entry((group.level, group.parent)).or_default().push(group));
        children.values_mut().for_each(|groups| groups.sort_by_key(|group| Reverse(group.size)));
        let open =
            all.get(MAX_OPEN_LINES).map_or(level, |first_over| level.min(first_over.level.saturating_sub(1)));
        let examples = (MAX_EXAMPLES / shown.len()).max(1);
        Self { figures, found, numbers, rows: rows as f64, level, depth, open, children, examples }
    }

    pub fn draw(&self) -> Markup {
        let levels = self.found.levels.as_deref().unwrap_or_default();
        let counts: Vec<String> = levels.iter().map(|&groups| count(groups as u64)).collect();
        let mut caption = String::from(
            "Open a line for its parts, and a cluster, in colour, for its typical rows. Bars compare the parts of one group.",
        );
        if levels.len() > 1 {
            caption += &format!(" The levels have {} groups; 0:3 is group 3 at level 0.", counts.join(", "));
        }
        if self.depth < levels.len() {
            caption += " The finest are only in clusters.parquet.";
        }
        if !self.figures.groups.are_described() && !self.figures.has_named_features {
            caption += " With --describe COLUMN, each has its words and typical texts.";
        }
        wide_card("Clusters", &caption, html! { div.tree { (self.list(&self.children[&(0, None)])) } })
    }

    /// The groups that `group` falls into. A level that does not part it is skipped, unless it is the clusters'.
    fn parts(&self, group: &Group) -> &[&'a Group] {
        match self.children.get(&(group.level + 1, Some(group.number))).map_or(&[][..], Vec::as_slice) {
            [only] if only.level != self.level => self.parts(only),
            parts => parts,
        }
    }

    fn list(&self, groups: &[&Group]) -> Markup {
        let largest = groups.first().map_or(0, |group| group.size).max(1) as f64;
        let (open, rest) =
            groups.split_at(if groups.len() > 2 * OPEN_GROUPS { OPEN_GROUPS } else { groups.len() });
        html! {
            @for group in open { (self.node(group, largest)) }
            @for run in rest.chunks(RUN_GROUPS) {
                details.run {
                    summary { (run.len()) " more, of " (count(run[0].size)) " to " (count(run[run.len() - 1].size)) " rows" }
                    @for group in run { (self.node(group, largest)) }
                }
            }
        }
    }

    fn node(&self, group: &Group, largest: f64) -> Markup {
        let parts = self.parts(group);
        if let [only] = parts {
            return self.node(only, largest);
        }
        let details = &self.found.cluster_details;
        let place = details.binary_search_by_key(&group.number, |cluster| cluster.cluster).ok();
        let cluster = place.filter(|_| group.level == self.level).map(|place| &details[place]);
        let class = cluster.map_or("muted".into(), |cluster| colour(cluster.cluster));
        html! {
            details open[group.level < self.open] {
                summary {
                    @if cluster.is_some() { b { (group.number) } } @else { small { (group.level) ":" (group.number) } }
                    span.number { (count(group.size)) }
                    (meter(group.size as f64 / largest, &class))
                    span { (self.badge(cluster)) (self.title(group, cluster)) }
                }
                div {
                    @if group.level >= self.level { p { small { (self.facts(group, cluster)) } } (self.examples(group)) }
                    (self.list(parts))
                }
            }
        }
    }

    /// What has become of a cluster since the earlier fit.
    fn badge(&self, cluster: Option<&Cluster>) -> Markup {
        let lists = [
            ("new", self.numbers.map(|numbers| &numbers.new)),
            ("back", self.numbers.and_then(|numbers| numbers.returned.as_ref())),
            ("grown", self.found.grown.as_ref()),
            ("shrunk", self.found.shrunk.as_ref()),
        ];
        let is_in = |list: &Vec<i32>| cluster.is_some_and(|cluster| list.contains(&cluster.cluster));
        html! { @for (name, list) in lists { @if list.is_some_and(is_in) { mark { (name) } " " } } }
    }

    fn title(&self, group: &Group, cluster: Option<&Cluster>) -> Markup {
        html! {
            @if self.figures.groups.are_described() {
                (group.words[..group.words.len().min(LINE_WORDS)].join(", "))
            } @else if let Some(cluster) = cluster.filter(|_| self.figures.has_named_features) {
                span.names {
                    @for feature in &cluster.features {
                        code title=(percent(feature.weight, 1.0)) { (text::name(&feature.name)) } " "
                    }
                }
            } @else {
                small { (percent(group.size as f64, self.rows)) }
            }
        }
    }

    fn facts(&self, group: &Group, cluster: Option<&Cluster>) -> String {
        let mut facts = vec![format!("{} of rows", percent(group.size as f64, self.rows))];
        if let Some(cluster) = cluster {
            let baseline =
                self.found.applied.as_ref().map(|applied| share_of(&applied.baseline, cluster.cluster));
            facts.extend(baseline.map(|share| format!("baseline {}", percent(share, 1.0))));
            facts.extend(cluster.overlap.map(|overlap| format!("match {overlap:.2}")));
            facts.push(format!("dimension {}", cluster.dimension));
            facts.extend(
                cluster.median_residual.map(|residual| format!("median residual {}", number(residual))),
            );
            let nearest = self.figures.nearest(cluster.cluster);
            facts.extend(nearest.map(|(other, affinity)| format!("nearest to {other} ({affinity:.2})")));
        }
        if !group.typical_rows.is_empty() {
            let rows: Vec<String> = group.typical_rows.iter().map(usize::to_string).collect();
            facts.push(format!("typical rows {}", rows.join(", ")));
        }
        facts.join(" · ")
    }

    fn examples(&self, group: &Group) -> Markup {
        html! {
            @for example in group.examples.iter().flatten().take(self.examples) {
                blockquote dir="auto" { (shortened(example, EXAMPLE_BYTES)) }
            }
        }
    }
}
