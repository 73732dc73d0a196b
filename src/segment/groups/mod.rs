//! Each group at each level of the tree as a person reads it: its size and typical rows and, given a column of text,
//! its telling words and typical texts.
//!
//! The texts of a bounded sample are read in one pass over that column, and only their words are kept.

mod words;

use std::collections::BTreeMap;

use super::SegmentModel;
use super::label::{Assignment, MAX_LEVELS};
use super::labelled::Labelled;
use crate::runtime::{MIB, Outlook};
use crate::table::Table;
use crate::{Result, Runtime};
use words::WordCounts;

/// The rows whose words are counted. Half are shared evenly among the leaves, and half by their sizes.
const SAMPLED_ROWS: usize = 1 << 15;

/// The bytes of all typical texts, and the bounds within which each gets its share.
const EXAMPLES_BYTES: usize = 2 * MIB;
const EXAMPLE_BYTES: std::ops::RangeInclusive<usize> = 160..=4096;

/// The groups of a table.
pub struct Groups {
    /// By level and then by number.
    pub all: Vec<Group>,
    /// The telling words of the outliers, if the groups are described.
    pub outlier_words: Option<Vec<String>>,
}

pub struct Group {
    pub level: usize,
    pub number: i32,
    pub parent: Option<i32>,
    pub size: u64,
    pub typical_rows: Vec<usize>,
    /// The most telling first.
    pub words: Vec<String>,
    /// The text of each typical row.
    pub examples: Vec<Option<String>>,
    leaves: Vec<usize>,
}

impl Groups {
    /// Those of `model`, with the rows of `table`.
    pub fn new(model: &SegmentModel, labelled: &Labelled, table: &Table, runtime: &Runtime) -> Result<Self> {
        let tree = &model.classifier.tree;
        let census = &labelled.tally.census;
        let sizes = census.leaf_sizes();
        let mut all = Vec::new();
        for level in 0..tree.levels() {
            all.extend(tree.groups(level).into_iter().map(|(number, leaves)| Group {
                level,
                number,
                parent: level.checked_sub(1).map(|above| tree.paths[leaves[0]][above]),
                size: leaves.iter().map(|&leaf| sizes[leaf]).sum(),
                typical_rows: census.typical_rows(&leaves),
                words: Vec::new(),
                examples: Vec::new(),
                leaves,
            }));
        }
        let outlier_words =
            table.has_texts().then(|| describe(&mut all, model, labelled, table, runtime)).transpose()?;
        Ok(Self { all, outlier_words })
    }

    /// The most that describing the groups of `table` holds.
    pub fn bytes(table: &Table, outlook: Outlook) -> usize {
        let describing =
            WordCounts::bytes(table.rows().min(2 * SAMPLED_ROWS)) + EXAMPLES_BYTES * (1 + MAX_LEVELS);
        if table.has_texts() { describing + table.carried_bytes(outlook) } else { 0 }
    }

    pub fn are_described(&self) -> bool {
        self.outlier_words.is_some()
    }
}

/// The start of `text`, with an ellipsis if there is more.
pub fn shortened(text: &str, bytes: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(bytes));
    if rest.is_empty() { kept.to_owned() } else { format!("{kept}…") }
}

/// Gives `groups` their words and examples, and returns the words of the outliers, which count in no group.
fn describe(
    groups: &mut [Group],
    model: &SegmentModel,
    labelled: &Labelled,
    table: &Table,
    runtime: &Runtime,
) -> Result<Vec<String>> {
    // The outliers are one more leaf.
    let mut sizes = labelled.tally.census.leaf_sizes();
    let outliers = sizes.len();
    sizes.push(labelled.tally.misfits.outlier_count() as u64);
    let leaf_of = |row: &Assignment| {
        model
            .classifier
            .cluster_of(row)
            .map(|_| if model.thresholds.is_outlier(row) { outliers } else { row.leaf as usize })
    };
    let quota = |&size: &u64| {
        (SAMPLED_ROWS / 2).div_ceil(sizes.len()) + SAMPLED_ROWS / 2 * size as usize / table.rows()
    };
    let sample = labelled.sample(&Vec::from_iter(sizes.iter().map(quota)), leaf_of, |_| true, runtime)?;
    let leaves: BTreeMap<usize, usize> =
        sample.into_iter().map(|sampled| (sampled.row, sampled.group)).collect();

    let mut examples: BTreeMap<usize, Option<String>> =
        groups.iter().flat_map(|group| &group.typical_rows).map(|&row| (row, None)).collect();
    let example_bytes =
        (EXAMPLES_BYTES / examples.len().max(1)).clamp(*EXAMPLE_BYTES.start(), *EXAMPLE_BYTES.end());
    let mut rows: Vec<usize> = leaves.keys().chain(examples.keys()).copied().collect();
    rows.sort_unstable();
    rows.dedup();

    let stage = runtime.stage("describe", rows.len(), "rows");
    let bytes = WordCounts::bytes(leaves.len()) + example_bytes * examples.len() * (1 + model.levels().len());
    let _memory = runtime.reserve(bytes, "describing the clusters")?;
    let mut counts = WordCounts::new(sizes, leaves.len());
    table.for_each_text(&rows, &stage, |row, text| {
        if let Some(&leaf) = leaves.get(&row) {
            counts.add(leaf, text);
        }
        if let Some(example) = examples.get_mut(&row) {
            *example = Some(shortened(text, example_bytes));
        }
    })?;
    let ranking = counts.ranking();
    for group in groups {
        runtime.check()?;
        group.words = ranking.telling(&group.leaves);
        group.examples = group.typical_rows.iter().map(|row| examples[row].clone()).collect();
    }
    Ok(ranking.telling(&[outliers]))
}
