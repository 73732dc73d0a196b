//! What the summary says of a decomposition.

use super::Origin;
use crate::decompose::drift::Drift;
use crate::decompose::{CorruptionShares, DecomposeModel, FeatureShares, Provenance, Totals};
use crate::output::summary::{
    CellShares, DecomposeFindings, DecomposedRows, FeatureCount, FeatureDetails, Findings, RowScore, Slices,
};

/// Of a fit alone, on a table of `rows` rows.
pub fn sampled(model: &DecomposeModel, provenance: Provenance, rows: usize) -> Findings {
    let shares = model.baseline();
    let observed = rows as f64 * model.features().len() as f64 * (1.0 - shares.missing_cells);
    Findings::Decompose(Box::new(DecomposeFindings {
        rank: model.rank(),
        corrupted_cells: (shares.corrupted_cells * observed).round() as u64,
        decomposed: None,
        shares: shares.into(),
        uses_order: Some(model.uses_order()),
        feature_details: details(model, |j| model.profiles()[j].shares),
        drifted_features: None,
        slices: Some(provenance.into()),
        applied: None,
    }))
}

/// Of a fit, and a pass over the same table.
pub fn decomposed(model: &DecomposeModel, provenance: Provenance, totals: &Totals) -> Findings {
    Findings::Decompose(Box::new(DecomposeFindings {
        slices: Some(provenance.into()),
        ..of_pass(model, totals)
    }))
}

/// Of a pass with an earlier model.
pub fn applied(model: &DecomposeModel, origin: Origin, totals: &Totals, drift: &Drift) -> Findings {
    let applied = Some(origin.applied("decompose", model.baseline().into()));
    let mut findings = DecomposeFindings { applied, ..of_pass(model, totals) };
    for (details, fault) in findings.feature_details.iter_mut().zip(&drift.faults) {
        details.drift = fault.map(|fault| fault.as_str().to_owned());
    }
    let drifted = findings.feature_details.iter().filter(|details| details.drift.is_some());
    findings.drifted_features = Some(drifted.map(|details| details.name.clone()).collect());
    Findings::Decompose(Box::new(findings))
}

fn details(model: &DecomposeModel, shares: impl Fn(usize) -> FeatureShares) -> Vec<FeatureDetails> {
    let of_feature = |j: usize| {
        let profile = &model.profiles()[j];
        FeatureDetails {
            name: model.features().name(j),
            predictability: Some(profile.predictability()).filter(|share| share.is_finite()),
            noise: Some(f64::from(profile.error) * model.scale()[j]).filter(|noise| noise.is_finite()),
            listed: shares(j).listed,
            missing: shares(j).missing,
            codes: model.codes(j).collect(),
            drift: None,
        }
    };
    (0..model.features().len()).map(of_feature).collect()
}

fn of_pass(model: &DecomposeModel, totals: &Totals) -> DecomposeFindings {
    let count = |feature| FeatureCount {
        feature,
        name: model.features().name(feature),
        corrupted: totals.tally.counts[feature].listed,
    };
    let decomposed = DecomposedRows {
        missing_cells: totals.missing(),
        anomalous_rows: Some(totals.anomalous),
        unexplained_rows: totals.unexplained,
        unfitted_rows: totals.unfitted,
        highest_scores: totals
            .worst
            .iter()
            .map(|&(row, score)| RowScore { row, score: score.into() })
            .collect(),
        most_corrupted_features: totals.worst_features().into_iter().map(count).collect(),
    };
    DecomposeFindings {
        rank: model.rank(),
        corrupted_cells: totals.corrupted(),
        decomposed: Some(decomposed),
        shares: totals.shares().into(),
        uses_order: Some(model.uses_order()),
        feature_details: details(model, |j| totals.feature_shares(j)),
        drifted_features: None,
        slices: None,
        applied: None,
    }
}

impl From<CorruptionShares> for CellShares {
    fn from(shares: CorruptionShares) -> Self {
        let CorruptionShares { corrupted_cells, missing_cells, unexplained_rows, anomalous_rows } = shares;
        let anomalous_rows = Some(anomalous_rows).filter(|share| !share.is_nan());
        Self { corrupted_cells, missing_cells, unexplained_rows, anomalous_rows }
    }
}

impl From<Provenance> for Slices {
    fn from(provenance: Provenance) -> Self {
        Self {
            sampled_rows: provenance.sampled_rows,
            sampled_features: provenance.sampled_features,
            rounds: provenance.rank_by_round.len(),
            rank_by_round: provenance.rank_by_round,
            strengths: provenance.strengths.into_iter().map(f64::from).collect(),
            held_out_error: provenance.held_out_error.into(),
        }
    }
}
