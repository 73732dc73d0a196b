//! The page of `segment`, and of `apply` with its model.

use maud::{Markup, html};

use super::figures::SegmentFigures;
use super::tree::TreeCard;
use super::{baseline, pictures};
use crate::Summary;
use crate::output::summary::{Findings, Numbers, SegmentFindings};
use crate::report::layout::{Content, tile};
use crate::report::run;
use crate::report::text::{count, counted, percent};

impl SegmentFigures {
    pub fn content(&self, summary: &Summary) -> Content {
        let Findings::Segment(found) = &summary.findings else {
            unreachable!("figures come with their findings")
        };
        let share = |part: usize| format!("{} of rows", percent(part as f64, summary.rows as f64));
        let has_previous = summary.options.get("previous").is_some_and(|previous| !previous.is_null());
        let numbers = found.fit.as_ref().filter(|_| has_previous).map(|fit| &fit.numbers);
        let tiles = html! {
            (tile("Clusters", &count(found.clusters as u64), &origin(found, numbers)))
            @if let Some(numbers) = numbers { (numbers_tile(numbers)) }
            (tile("Rank", &count(found.rank as u64), &format!("of {}", counted(summary.features, "feature"))))
            (tile("Outliers", &count(found.outliers as u64), &share(found.outliers)))
            (tile("Unassigned", &count(found.unassigned as u64), &share(found.unassigned)))
        };
        let cards = html! {
            (baseline::cards(found, &self.groups))
            (TreeCard::new(self, found, numbers, summary.rows).draw())
            (self.map()) (self.matrix())
            (pictures::sizes(&found.cluster_details)) (self.histogram())
            @if let Some(fit) = &found.fit { (pictures::spectrum(&fit.singular_values, found.rank)) }
            (run::stages(summary))
        };
        let headline = format!("{} in {}", counted(found.clusters, "cluster"), counted(summary.rows, "row"));
        Content { headline, tiles, cards }
    }
}

/// Where the count of clusters comes from.
fn origin(found: &SegmentFindings, numbers: Option<&Numbers>) -> String {
    match &found.fit {
        None => "of the model".into(),
        Some(fit) if !fit.clusters_estimated => "as asked".into(),
        Some(_) if numbers.is_some_and(|numbers| !numbers.kept.is_empty()) => "from the earlier ones".into(),
        Some(fit) => format!("estimated, clarity {:.2}", fit.clarity.unwrap_or(0.0)),
    }
}

fn numbers_tile(Numbers { kept, returned, new, retired }: &Numbers) -> Markup {
    let returned = returned.as_ref().map_or(0, Vec::len);
    let remark = format!("{} new, {returned} back, {} retired", new.len(), retired.len());
    tile("Numbers kept", &count(kept.len() as u64), &remark)
}
