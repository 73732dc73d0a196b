//! Whether new rows are still like those that a model was fitted to: as a whole, and feature by feature.

use super::{DecomposeModel, Totals};

/// A share of the whole table has drifted when it exceeds twice its baseline by this much.
const TABLE_MARGIN: f64 = 0.02;

/// Anomalous rows come in episodes, so their share on one day varies far more.
const ANOMALOUS_MARGIN: f64 = 0.25;

/// The margins of one feature's shares. An ordinary day has its rough hours.
const LISTED_MARGIN: f32 = 0.1;
const DOUBTED_MARGIN: f32 = 0.3;
const MISSING_MARGIN: f32 = 0.3;

/// No share has drifted by as little as this many rows give.
const MIN_ROWS: f64 = 3.0;

/// A feature has shifted when its mean has moved this many of its deviations: further than seasons move it.
const SHIFT_DEVIATIONS: f32 = 3.0;

/// A feature is in a smaller unit when, over this many rows, it varies by less than this share of its noise.
const MIN_FLAT_ROWS: u64 = 24;
const MAX_FLAT_SHARE: f32 = 0.02;

/// The features that a message names.
const MAX_NAMED: usize = 20;

/// What has gone wrong with a feature.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Empty,
    Stuck,
    /// It no longer agrees with the others.
    Broken,
    Shifted,
}

impl Fault {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Stuck => "stuck",
            Self::Broken => "broken",
            Self::Shifted => "shifted",
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Drift {
    /// For each feature.
    pub faults: Vec<Option<Fault>>,
    /// All that has drifted, in words, if anything has.
    pub message: Option<String>,
}

impl Drift {
    pub fn of(model: &DecomposeModel, totals: &Totals) -> Self {
        let faults: Vec<Option<Fault>> =
            (0..model.features().len()).map(|j| fault(model, totals, j)).collect();
        let describe = |(j, fault): (usize, &Option<Fault>)| {
            Some(format!("{:?} is {}", model.features().name(j), (*fault)?.as_str()))
        };
        let mut findings: Vec<String> =
            faults.iter().enumerate().filter_map(describe).take(MAX_NAMED).collect();
        let unnamed = faults.iter().flatten().count() - findings.len();
        findings.extend((unnamed > 0).then(|| format!("{unnamed} more features have drifted")));
        findings.extend(of_table(model, totals));
        let message =
            (!findings.is_empty()).then(|| findings.join("; ") + "; check the input, or fit a new model");
        Self { faults, message }
    }
}

fn fault(model: &DecomposeModel, totals: &Totals, j: usize) -> Option<Fault> {
    let profile = &model.profiles[j];
    let (now, then) = (totals.feature_shares(j), profile.shares);
    let observed = totals.observed(j) as f32;
    let exceeds =
        |now: f32, then: f32, margin: f32| now > 2.0 * then + margin.max(MIN_ROWS as f32 / observed);
    let (low, high) = (totals.tally.lows[j], totals.tally.highs[j]);
    let is_constant = low == high && profile.repeats.is_unusual(low, totals.sound(j) as usize);
    let is_frozen = exceeds(totals.tally.counts[j].frozen as f32 / observed, then.listed, LISTED_MARGIN);

    let (mean, deviation) = totals.moments(j);
    let is_flat = low < high
        && !profile.is_mostly_constant
        && totals.sound(j) >= MIN_FLAT_ROWS
        && profile.deviation > 0.0
        && deviation < MAX_FLAT_SHARE * profile.error;
    let limit = SHIFT_DEVIATIONS * profile.deviation * (1.0 + (totals.sound(j) as f32).sqrt().recip());
    // A day of rain is many deviations from the mean of a column that is mostly zero.
    let is_known = profile.is_mostly_constant && profile.range[0] <= low && high <= profile.range[1];
    if !model.low_rank.is_modelled(j) {
        None
    } else if now.missing > then.missing + MISSING_MARGIN.max(MIN_ROWS as f32 / totals.rows as f32) {
        Some(Fault::Empty)
    } else if is_constant || is_frozen {
        Some(Fault::Stuck)
    } else if is_flat || exceeds(now.listed, then.listed, LISTED_MARGIN) {
        Some(Fault::Broken)
    } else if is_known {
        None
    } else if (mean - profile.mean).abs() > limit {
        Some(Fault::Shifted)
    } else {
        exceeds(now.doubted, then.doubted, DOUBTED_MARGIN).then_some(Fault::Broken)
    }
}

/// The first share of the whole table that has grown far beyond its baseline, in words.
fn of_table(model: &DecomposeModel, totals: &Totals) -> Option<String> {
    let (now, then) = (totals.shares(), model.baseline);
    let shares = [
        ("rows do not fit", now.unexplained_rows, then.unexplained_rows, TABLE_MARGIN),
        ("cells are corrupted", now.corrupted_cells, then.corrupted_cells, TABLE_MARGIN),
        ("cells are missing", now.missing_cells, then.missing_cells, TABLE_MARGIN),
        ("rows are anomalous", now.anomalous_rows, then.anomalous_rows, ANOMALOUS_MARGIN),
    ];
    let least = MIN_ROWS / totals.rows as f64;
    let (what, now, then, _) =
        shares.into_iter().find(|&(_, now, then, margin)| now > 2.0 * then + margin.max(least))?;
    Some(format!("{:.1}% of {what}, against {:.1}% when the model was fitted", 100.0 * now, 100.0 * then))
}
