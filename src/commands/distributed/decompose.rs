//! `decompose` on a table that only executors can read.
//!
//! They take a uniform sample, and then in each round a sample of the rows that the model does not explain.
//! The driver pursues those rows as a table of their own, so its memory does not grow with the rows.
//! Unlike on one machine, each round reads every feature: executors are handed whole rows in any case.

use std::collections::HashSet;

use super::sample::RowSample;
use super::task::{Executors, Task, Work};
use crate::decompose::{DecomposeModel, DecomposeOptions, Sampling, fit, warnings};
use crate::math::{Matrix, Random};
use crate::table::{Features, Table, no_rows};
use crate::{Result, Runtime};

/// Passes for unexplained rows at most. Another is made only if the last changed the model.
const MAX_ROUNDS: usize = 4;

/// Unexplained rows sampled in a pass: as many as these cells hold, within these bounds.
const ROUND_CELLS: usize = 1 << 21;
const ROUND_ROWS: std::ops::RangeInclusive<usize> = 48..=2048;

/// Fits a model to the table that `executors` read.
pub fn decompose(
    features: &Features,
    options: &DecomposeOptions,
    executors: &mut Executors,
    runtime: &Runtime,
) -> Result<DecomposeModel> {
    let width = features.len().max(1);
    let seed = Random::new(options.seed, "distributed").bits();
    let uniform_rows = fit::sample_rows(width, options.rank.unwrap_or(0).min(width));
    let round_rows = (ROUND_CELLS / width).clamp(*ROUND_ROWS.start(), *ROUND_ROWS.end());
    let bytes = 2 * RowSample::bytes(uniform_rows + MAX_ROUNDS * round_rows, width);
    let _memory = runtime.reserve(bytes, "the sampled rows")?;
    let mut take = |capacity, work| {
        let task = Task { features: features.clone(), sample: RowSample::new(capacity, seed), work };
        executors(&task).map(|partial| partial.sample)
    };
    let mut keys = HashSet::new();
    let mut rows = Matrix::zeros(0, width);
    // Returns the count of rows that are new.
    let mut add = |rows: &mut Matrix<f64>, sample: RowSample| {
        sample.into_rows().filter(|(key, _)| keys.insert(*key)).map(|(_, row)| rows.push_row(&row)).count()
    };

    let first = take(uniform_rows, Work::Sample)?;
    let rounds = if first.is_whole() || options.sampling == Sampling::Uniform { 0 } else { MAX_ROUNDS };
    let eligible = Some(add(&mut rows, first)).filter(|&count| count > 0).ok_or_else(no_rows)?;
    let fit = |rows: &Matrix<f64>| {
        let sample = Table::from_matrix(rows.clone());
        fit::admit(&sample, options, runtime)?;
        fit(&sample, features, eligible, options, runtime)
    };
    let mut model = fit(&rows)?.0;
    for _ in 0..rounds {
        if add(&mut rows, take(round_rows, Work::Unexplained(model.low_rank().clone()))?) == 0 {
            break;
        }
        let rank = model.rank();
        model = fit(&rows)?.0;
        // A given rank is filled from the start, so there it cannot show that directions were found.
        if model.rank() <= rank && options.rank.is_none() {
            break;
        }
    }
    warnings::raise(&model, runtime);
    Ok(model)
}
