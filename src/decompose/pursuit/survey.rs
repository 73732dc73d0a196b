//! One pass over a few features of every row, to find the rows that are worth reading whole.
//!
//! The paper holds this slice in memory and pursues it. Here each row of it is fitted to the basis
//! as it streams by, which by the Nyström relation (equation 5) gives the row's coefficients in the
//! whole basis. Memory is two bounded lists of candidates, whatever the count of rows.

use super::directions::UNEXPLAINED_LEVEL_RATIO;
use super::factors::{FULL_WEIGHT_SIGMAS, Factors, FitKind, StandardizedSample};
use super::informative::informative;
use super::robust::row_weights;
use super::row_fit::{RowFit, RowFitState};
use super::sampling::{INFORMATIVE_SETS, SAMPLES_PER_DIRECTION};
use super::svd::{ThinSvd, scale_rows};
use super::units::Units;
use crate::math::stats::median;
use crate::math::{Matrix, Packed, hash, vector};
use crate::runtime::{Outlook, Stage};
use crate::table::{Block, MissingCode, Scan, Table, View};
use crate::{Result, Runtime};

/// Features streamed, at a low rank: enough for a robust fit with a fifth of them corrupted.
const SLICE_FEATURES: usize = 56;

/// Rows of each kind that are kept to choose from.
const MAX_CANDIDATES: usize = 2048;

/// A row whose residuals are under this share of its cells is explained, and its fit ends there.
const MAX_EXPLAINED_RESIDUAL: f32 = 0.01;

/// When the sample is fitted exactly, a row with this many stray cells is unexplained too.
const MIN_STRAY_CELLS: usize = 3;

/// A cell is stray if its residual is over this share of its row's size.
const MIN_STRAY_RESIDUAL: f32 = 10.0 * MAX_EXPLAINED_RESIDUAL;

/// A row is informative when its leverage against the sample is this much above twice the mean:
/// fewer than five sampled rows then hold one of its directions.
const MIN_EXCESS_LEVERAGE: f32 = 0.2;

/// The rows that a survey found, in the order in which to read them.
#[derive(Debug, Default)]
pub struct RowsToRead {
    /// Rows that the basis does not explain.
    pub unexplained: Vec<usize>,
    /// Rows that it explains by directions of which the sample has few rows.
    pub informative: Vec<usize>,
}

/// The basis restricted to a slice of the features, and the limits by which rows are chosen.
pub struct SliceSurvey<'a> {
    features: &'a [usize],
    centre: Vec<f64>,
    factor: Vec<f64>,
    fit: RowFit,
    /// From coefficients on the slice to coordinates in which the sample's rows are isotropic.
    whitening: Matrix,
    /// The weight of a row of size zero.
    max_weight: f32,
    level_limit: f32,
    leverage_limit: f32,
    fit_kind: FitKind,
}

struct CandidateRow {
    /// A hash of the row's number: the rows with the smallest are a uniform sample.
    key: u64,
    row: usize,
    vector: Vec<f32>,
}

#[derive(Default)]
struct CandidateRows {
    unexplained: Vec<CandidateRow>,
    informative: Vec<CandidateRow>,
}

/// The features that are streamed, unless earlier rounds have read more.
pub fn slice_features(rank: usize) -> usize {
    SLICE_FEATURES.max(SAMPLES_PER_DIRECTION * (rank + 4))
}

fn candidate_bytes(rows: usize, width: usize) -> usize {
    rows * (4 * width + 2 * size_of::<CandidateRow>())
}

/// The most that a survey of `table` holds with one worker.
pub fn survey_bytes(table: &Table, rank: usize, outlook: Outlook) -> usize {
    let width = (slice_features(rank) + 2 * rank).min(table.features().len());
    let result_bytes = candidate_bytes(table.block_rows(), width);
    let scan = table.scan_bytes(RowFit::bytes(rank, width), result_bytes, outlook);
    candidate_bytes(4 * MAX_CANDIDATES, width) + result_bytes + scan
}

impl<'a> SliceSurvey<'a> {
    /// For rising `features`. Beside an exact fit, a row is unexplained when even a few cells are.
    pub fn new(
        features: &'a [usize],
        units: &Units,
        sample: &StandardizedSample,
        factors: &Factors,
        fit_kind: FitKind,
        runtime: &Runtime,
    ) -> Result<Self> {
        let noise: Vec<f32> = features.iter().map(|&j| factors.noise[j]).collect();
        let basis = ThinSvd::of(&factors.basis.select_cols(features))?.right;
        let fit = RowFit::new(&basis)
            .tolerating(noise.iter().map(|noise| FULL_WEIGHT_SIGMAS * noise))
            .stopping_below(MAX_EXPLAINED_RESIDUAL);

        // The sample's own rows show what is usual on this slice.
        let cell = |i: usize, j: usize| sample.values[(i, features[j])] - factors.offset[features[j]];
        let slice = Matrix::from_fn(sample.sizes.len(), features.len(), cell);
        let (mut coefficients, levels) =
            fit.fit_each(slice.rows(), &|i, row| row.copy_from_slice(slice.row(i)), runtime)?;
        let sizes: Vec<f32> = coefficients.iter_rows().map(|row| size(row, features.len())).collect();
        let weights = row_weights(&sizes, factors.level());
        scale_rows(&mut coefficients, weights.iter().copied());
        let ThinSvd { left: mut whitening, values, .. } = ThinSvd::of(&coefficients.transposed())?;
        scale_rows(&mut whitening, values.iter().map(|value| value.recip()));

        Ok(Self {
            centre: features
                .iter()
                .map(|&j| units.centre[j] + units.scale[j] * f64::from(factors.offset[j]))
                .collect(),
            factor: features.iter().map(|&j| units.scale[j].recip()).collect(),
            max_weight: weights.iter().copied().fold(0.0, f32::max),
            level_limit: UNEXPLAINED_LEVEL_RATIO * median(levels),
            leverage_limit: MIN_EXCESS_LEVERAGE + 2.0 * basis.rows() as f32 / slice.rows() as f32,
            features,
            fit,
            whitening,
            fit_kind,
        })
    }

    /// Streams the slice. Rows in `sampled`, which rises, are not chosen again.
    pub fn run(
        &self,
        table: &Table,
        codes: &[MissingCode],
        sampled: &[usize],
        key: u64,
        stage: &Stage,
    ) -> Result<RowsToRead> {
        let runtime = stage.runtime();
        let width = self.features.len();
        let bytes = |rows: usize| candidate_bytes(rows, width);
        let _memory =
            runtime.reserve(bytes(4 * MAX_CANDIDATES + table.block_rows()), "the candidate rows")?;
        let view = View {
            features: Some(self.features),
            centre: Some(&self.centre),
            factor: Some(&self.factor),
            codes,
        };
        let mut all = CandidateRows::default();
        table.scan(
            Scan {
                stage,
                view,
                state_bytes: RowFit::bytes(self.whitening.cols(), width),
                result_bytes: bytes(table.block_rows()),
            },
            || self.fit.state(),
            |state, block| Ok(self.classify(state, &block, sampled, key)),
            |found| {
                for (all, found) in
                    [(&mut all.unexplained, found.unexplained), (&mut all.informative, found.informative)]
                {
                    all.extend(found);
                    if all.len() > 2 * MAX_CANDIDATES {
                        keep_smallest_keys(all);
                    }
                }
                Ok(())
            },
        )?;
        let (rows, vectors) = uniform_subset(all.informative, self.whitening.rows());
        let chosen = informative(&vectors, INFORMATIVE_SETS * vectors.cols(), runtime)?;
        let (unexplained, residuals) = uniform_subset(all.unexplained, width);
        Ok(RowsToRead {
            unexplained: reading_order(&residuals).into_iter().map(|place| unexplained[place]).collect(),
            informative: chosen.into_iter().map(|place| rows[place]).collect(),
        })
    }

    fn classify(&self, state: &mut RowFitState, block: &Block, sampled: &[usize], key: u64) -> CandidateRows {
        let mut found = CandidateRows::default();
        let mut whitened = vec![0.0; self.whitening.rows()];
        for (cells, row) in block.values.iter_rows().zip(block.first_row..) {
            let level = self.fit.fit(state, cells).level;
            if level.is_nan() {
                continue;
            }
            let size = size(state.coefficients(), cells.len());
            let strays = |(cell, fit): &(&f32, &f32)| (*cell - *fit).abs() > MIN_STRAY_RESIDUAL * size;
            let stray = self.fit_kind == FitKind::Exact
                && cells.iter().zip(state.fitted()).filter(strays).count() >= MIN_STRAY_CELLS;
            let candidate = |vector| {
                sampled.binary_search(&row).is_err().then(|| CandidateRow {
                    key: hash(key, row as u64),
                    row,
                    vector,
                })
            };
            if stray || level > self.level_limit.max(2.0 * MAX_EXPLAINED_RESIDUAL * size) {
                let clipped = |(cell, fit): (&f32, &f32)| {
                    if cell.is_nan() { 0.0 } else { (cell - fit).clamp(-4.0 * level, 4.0 * level) }
                };
                let mut residuals: Vec<f32> = cells.iter().zip(state.fitted()).map(clipped).collect();
                vector::normalize(&mut residuals);
                found.unexplained.extend(candidate(residuals));
            } else {
                let weight = size.recip().min(self.max_weight);
                for (value, direction) in whitened.iter_mut().zip(self.whitening.iter_rows()) {
                    *value =
                        weight * direction.iter().zip(state.coefficients()).map(|(a, b)| a * b).sum::<f32>();
                }
                if whitened.iter().map(|value| value * value).sum::<f32>() > self.leverage_limit {
                    found.informative.extend(candidate(whitened.clone()));
                }
            }
        }
        found
    }
}

/// The root mean square of the `cells` that these coefficients give.
fn size(coefficients: &[f32], cells: usize) -> f32 {
    (coefficients.iter().map(|value| value * value).sum::<f32>() / cells as f32).sqrt()
}

fn keep_smallest_keys(candidates: &mut Vec<CandidateRow>) {
    candidates.sort_unstable_by_key(|candidate| (candidate.key, candidate.row));
    candidates.truncate(MAX_CANDIDATES);
}

/// The rows with the smallest keys, and their vectors.
fn uniform_subset(mut candidates: Vec<CandidateRow>, width: usize) -> (Vec<usize>, Matrix) {
    keep_smallest_keys(&mut candidates);
    let mut vectors = Matrix::zeros(0, width);
    candidates.iter().for_each(|candidate| vectors.push_row(&candidate.vector));
    (candidates.iter().map(|candidate| candidate.row).collect(), vectors)
}

/// An order of unit `residuals` that takes in turn the one most nearly parallel to another, and the
/// next as they come. The first finds a small cluster among many lone outliers; the second keeps the
/// tightest cluster from crowding out the rest.
fn reading_order(residuals: &Matrix) -> Vec<usize> {
    let count = residuals.rows();
    let others = Packed::transposed(residuals);
    let mut cosines = vec![0.0; count];
    let mut nearest = |i: usize| {
        others.multiply_slices(residuals.row(i), &mut cosines);
        cosines[i] = 0.0;
        cosines.iter().fold(0.0f32, |best, cosine| best.max(cosine.abs()))
    };
    let mut ranked: Vec<(f32, usize)> = (0..count).map(|i| (nearest(i), i)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut taken = vec![false; count];
    let turns = ranked.iter().zip(0..count).flat_map(|(&(_, parallel), next)| [parallel, next]);
    turns.filter(|&i| !std::mem::replace(&mut taken[i], true)).collect()
}
