//! What the summary says of a decomposition.

use super::Origin;
use crate::decompose::{CorruptionShares, DecomposeModel, Provenance, Totals};
use crate::output::summary::{
    CellShares, DecomposeFindings, DecomposedRows, FeatureCount, Findings, RowScore, Slices,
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
pub fn applied(model: &DecomposeModel, origin: Origin, totals: &Totals) -> Findings {
    let applied = Some(origin.applied("decompose", model.baseline().into()));
    Findings::Decompose(Box::new(DecomposeFindings { applied, ..of_pass(model, totals) }))
}

fn of_pass(model: &DecomposeModel, totals: &Totals) -> DecomposeFindings {
    let count = |feature| FeatureCount {
        feature,
        name: model.features().name(feature),
        corrupted: totals.by_feature[feature],
    };
    let decomposed = DecomposedRows {
        missing_cells: totals.missing,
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
        slices: None,
        applied: None,
    }
}

impl From<CorruptionShares> for CellShares {
    fn from(CorruptionShares { corrupted_cells, missing_cells, unexplained_rows }: CorruptionShares) -> Self {
        Self { corrupted_cells, missing_cells, unexplained_rows }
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
