//! `decompose` on a table that only executors can read.
//!
//! They make the blind draw, and then in each round a draw of the rows that the model does not explain.
//! The driver pursues those rows as a table of their own, so its memory does not grow with the rows.
//! Unlike on one machine, each round reads every feature: executors are handed whole rows in any case.

use std::collections::HashSet;

use super::{Draw, Executors, Task, Work, no_rows};
use crate::decompose::DecomposeModel;
use crate::decompose::pursuit;
use crate::decompose::pursuit::DecomposeOptions;
use crate::math::{Matrix, Random};
use crate::runtime::Stage;
use crate::table::{Features, Table};
use crate::{Result, Runtime, Sampling};

/// Passes for unexplained rows at most. Another is made only if the last changed the model.
const ROUNDS: usize = 4;

/// Unexplained rows drawn in a pass: as many as these cells hold, within these bounds.
const CELLS: usize = 1 << 21;
const ROWS: (usize, usize) = (48, 2048);

/// Fits a model to the table that `executors` read.
pub fn decompose(
    features: &Features,
    options: &DecomposeOptions,
    executors: &mut Executors,
    runtime: &Runtime,
) -> Result<DecomposeModel> {
    let width = features.len().max(1);
    let seed = Random::new(options.seed, "distributed").bits();
    let blind = pursuit::blind_rows(width, options.rank.unwrap_or(0).min(width));
    let later = (CELLS / width).clamp(ROWS.0, ROWS.1);
    let _memory = runtime.reserve(2 * Draw::bytes(blind + ROUNDS * later, width), "the sampled rows")?;
    let mut draw = |capacity, work| {
        let task = Task { features: features.clone(), draw: Draw::new(capacity, seed), work };
        executors(&task).map(|partial| partial.draw)
    };
    let mut keys = HashSet::new();
    let mut sample = Matrix::zeros(0, width);
    let mut add = |sample: &mut Matrix<f64>, draw: Draw| {
        draw.into_rows().filter(|(key, _)| keys.insert(*key)).map(|(_, row)| sample.push_row(&row)).count()
    };

    let first = draw(blind, Work::Draw)?;
    let rounds = if first.is_whole() || options.sampling == Sampling::Uniform { 0 } else { ROUNDS };
    let fair = Some(add(&mut sample, first)).filter(|&rows| rows > 0).ok_or_else(no_rows)?;
    let fit = |sample: &Matrix<f64>| -> Result<_> {
        let table = Table::from_matrix(sample.clone());
        let (mut model, provenance) = DecomposeModel::fit_drawing_from(fair, &table, options, runtime)?;
        model.features = features.clone();
        Ok((model, provenance))
    };
    let (mut model, mut provenance) = fit(&sample)?;
    for _ in 0..rounds {
        if add(&mut sample, draw(later, Work::Unexplained(model.clone()))?) == 0 {
            break;
        }
        let rank = model.rank();
        (model, provenance) = fit(&sample)?;
        // A given rank is filled from the start, so there it cannot show that directions were found.
        if model.rank() <= rank && options.rank.is_none() {
            break;
        }
    }
    model.warn(&provenance, runtime);
    Ok(model)
}

impl DecomposeModel {
    /// The rows of `table` in which most cells are far from the fit.
    pub(crate) fn unexplained(&self, table: &Table, stage: &Stage) -> Result<Vec<usize>> {
        let mut rows = Vec::new();
        self.split_table::<f32>(table, false, stage, |first_row, split| {
            rows.extend(split.unexplained.iter().map(|row| first_row + row));
            Ok(())
        })?;
        Ok(rows)
    }
}
