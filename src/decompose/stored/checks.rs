//! Whether the parts of an opened model agree in shape, and its numbers are in range.

use crate::decompose::rows::{Gaussian, InOrder, LAGS, LocalNoise, Regime, RowModel};
use crate::decompose::{DecomposeModel, LowRank};
use crate::math::Matrix;
use crate::store::framed::Unreadable;

pub fn low_rank(low_rank: LowRank) -> Result<LowRank, Unreadable> {
    let LowRank { units, basis, noise, .. } = &low_rank;
    let count = noise.len();
    let is_usable = count > 0
        && [units.centre.len(), units.scale.len(), basis.cols()] == [count; 3]
        && basis.rows() <= count
        && units.centre.iter().all(|value| value.is_finite())
        && units.scale.iter().all(|&value| value.is_normal() && value > 0.0)
        && noise.iter().all(|&value| value > 0.0)
        && basis.values().iter().all(|value| value.abs() <= 1.01);
    if is_usable { Ok(low_rank) } else { Err(Unreadable::Damaged) }
}

pub fn model(model: DecomposeModel) -> Result<DecomposeModel, Unreadable> {
    let count = model.features.len();
    let RowModel { screen, copies, alone, local_noise, in_order, regimes, .. } = &model.rows;
    let has_shape = |matrix: &Matrix<f64>, rows: usize| (matrix.rows(), matrix.cols()) == (rows, count);
    let gaussian_fits = |Gaussian { mean, sharpness, directions, variances }: &Gaussian| {
        [mean.len(), sharpness.len()] == [count; 2] && has_shape(directions, variances.len())
    };
    let noise_fits =
        |LocalNoise { roughness, each }: &LocalNoise| [roughness.len(), each.len()] == [count; 2];
    let order_fits = |InOrder { process, local_noise, follows }: &InOrder| {
        let lags = &process.lags;
        gaussian_fits(&process.innovations)
            && noise_fits(local_noise)
            && [follows.len(), lags.summary.cols(), lags.shared.len()] == [count, count, LAGS]
            && has_shape(&lags.own, LAGS)
            && lags.shared.iter().all(|shared| has_shape(shared, lags.summary.rows()))
    };
    let regime_fits = |regime: &Regime| regime.mean.len() == count && has_shape(&regime.precision, count);
    let named = (model.codes.iter().filter_map(|code| code.feature))
        .chain(screen.states.iter().map(|&(feature, _)| feature))
        .chain(copies.iter().flat_map(|copy| [copy.feature, copy.original]));
    let is_usable = [model.low_rank.features(), model.profiles.len(), screen.limits.len()] == [count; 3]
        && named.max() < Some(count)
        && gaussian_fits(alone)
        && noise_fits(local_noise)
        && in_order.iter().all(order_fits)
        && regimes.iter().all(|regimes| regimes.parts.iter().chain([&regimes.whole]).all(regime_fits));
    if is_usable { Ok(model) } else { Err(Unreadable::Damaged) }
}
