//! Version 2: the subspace, the row model, and what each feature was like.

use serde::{Deserialize, Serialize};

use super::checks;
use super::v1::{FeaturesV1, MatrixV1};
use crate::decompose::model::{FeatureProfile, FeatureShares};
use crate::decompose::pursuit::Units;
use crate::decompose::readings::Repeats;
use crate::decompose::rows::{
    ColumnCopy, FeatureNoise, Gaussian, InOrder, Lags, LocalNoise, Process, Regime, Regimes, RowModel, Screen,
};
use crate::decompose::{CorruptionShares, DecomposeModel, LowRank};
use crate::store::framed::Unreadable;
use crate::table::MissingCode;

#[derive(Serialize, Deserialize)]
pub struct DecomposeV2 {
    features: FeaturesV1,
    codes: Vec<CodeV2>,
    low_rank: LowRankV2,
    limits: Vec<[f32; 2]>,
    states: Vec<(usize, f32)>,
    /// The feature, its original, the slope, the shift and the tolerance.
    copies: Vec<(usize, usize, f64, f64, f64)>,
    alone: GaussianV2,
    local_noise: Vec<NoiseV2>,
    in_order: Option<InOrderV2>,
    /// The whole, the parts and the trust.
    regimes: Option<(RegimeV2, Vec<RegimeV2>, f64)>,
    score_limit: f32,
    profiles: Vec<ProfileV2>,
    has_structure: bool,
    baseline: [f64; 4],
}

#[derive(Serialize, Deserialize)]
pub struct CodeV2(Option<usize>, f64);

#[derive(Serialize, Deserialize)]
pub struct LowRankV2 {
    centre: Vec<f64>,
    scale: Vec<f64>,
    basis: MatrixV1,
    noise: Vec<f32>,
    level: f32,
}

#[derive(Serialize, Deserialize)]
struct GaussianV2 {
    mean: Vec<f64>,
    sharpness: Vec<f64>,
    directions: MatrixV1<f64>,
    variances: Vec<f64>,
}

/// The roughness, the weights and the level.
type NoiseV2 = (f32, [f32; 5], f32);

#[derive(Serialize, Deserialize)]
struct InOrderV2 {
    own: MatrixV1<f64>,
    summary: MatrixV1<f64>,
    shared: Vec<MatrixV1<f64>>,
    innovations: GaussianV2,
    local_noise: Vec<NoiseV2>,
    follows: Vec<bool>,
}

#[derive(Serialize, Deserialize)]
struct RegimeV2 {
    mean: Vec<f64>,
    precision: MatrixV1<f64>,
    height: f64,
}

#[derive(Serialize, Deserialize)]
struct ProfileV2 {
    range: [f64; 2],
    mean: f32,
    deviation: f32,
    error: f32,
    is_mostly_constant: bool,
    unusual_rows: Option<usize>,
    can_freeze: bool,
    rests: Vec<f64>,
    shares: [f32; 3],
}

fn each<A, B: From<A>>(all: Vec<A>) -> Vec<B> {
    all.into_iter().map(B::from).collect()
}

fn try_each<A, B: TryFrom<A>>(all: Vec<A>) -> Result<Vec<B>, B::Error> {
    all.into_iter().map(B::try_from).collect()
}

impl From<DecomposeModel> for DecomposeV2 {
    fn from(model: DecomposeModel) -> Self {
        let DecomposeModel { features, codes, low_rank, rows, profiles, has_structure, baseline } = model;
        let RowModel {
            screen: Screen { limits, states },
            copies,
            alone,
            local_noise,
            in_order,
            regimes,
            score_limit,
        } = rows;
        let CorruptionShares { corrupted_cells, missing_cells, unexplained_rows, anomalous_rows } = baseline;
        Self {
            features: features.into(),
            codes: each(codes),
            low_rank: low_rank.into(),
            copies: copies
                .iter()
                .map(|copy| (copy.feature, copy.original, copy.slope, copy.shift, copy.tolerance))
                .collect(),
            alone: alone.into(),
            local_noise: local_noise.into(),
            in_order: in_order.map(Into::into),
            regimes: regimes.map(|Regimes { whole, parts, trust }| (whole.into(), each(parts), trust)),
            profiles: each(profiles),
            baseline: [corrupted_cells, missing_cells, unexplained_rows, anomalous_rows],
            limits,
            states,
            score_limit,
            has_structure,
        }
    }
}

impl TryFrom<DecomposeV2> for DecomposeModel {
    type Error = Unreadable;

    fn try_from(stored: DecomposeV2) -> Result<Self, Unreadable> {
        let copy = |(feature, original, slope, shift, tolerance)| ColumnCopy {
            feature,
            original,
            slope,
            shift,
            tolerance,
        };
        let regimes = |(whole, parts, trust)| {
            Ok(Regimes { whole: Regime::try_from(whole)?, parts: try_each(parts)?, trust })
        };
        let rows = RowModel {
            screen: Screen { limits: stored.limits, states: stored.states },
            copies: stored.copies.into_iter().map(copy).collect(),
            alone: stored.alone.try_into()?,
            local_noise: stored.local_noise.into(),
            in_order: stored.in_order.map(TryInto::try_into).transpose()?,
            regimes: stored.regimes.map(regimes).transpose()?,
            score_limit: stored.score_limit,
        };
        let [corrupted_cells, missing_cells, unexplained_rows, anomalous_rows] = stored.baseline;
        checks::model(Self {
            features: stored.features.into(),
            codes: each(stored.codes),
            low_rank: stored.low_rank.try_into()?,
            profiles: each(stored.profiles),
            has_structure: stored.has_structure,
            baseline: CorruptionShares { corrupted_cells, missing_cells, unexplained_rows, anomalous_rows },
            rows,
        })
    }
}

impl From<MissingCode> for CodeV2 {
    fn from(MissingCode { feature, value }: MissingCode) -> Self {
        Self(feature, value)
    }
}

impl From<CodeV2> for MissingCode {
    fn from(CodeV2(feature, value): CodeV2) -> Self {
        Self { feature, value }
    }
}

impl From<LowRank> for LowRankV2 {
    fn from(LowRank { units: Units { centre, scale }, basis, noise, level }: LowRank) -> Self {
        Self { centre, scale, basis: basis.into(), noise, level }
    }
}

impl TryFrom<LowRankV2> for LowRank {
    type Error = Unreadable;

    fn try_from(LowRankV2 { centre, scale, basis, noise, level }: LowRankV2) -> Result<Self, Unreadable> {
        checks::low_rank(Self { units: Units { centre, scale }, basis: basis.try_into()?, noise, level })
    }
}

impl From<Gaussian> for GaussianV2 {
    fn from(Gaussian { mean, sharpness, directions, variances }: Gaussian) -> Self {
        Self { mean, sharpness, directions: directions.into(), variances }
    }
}

impl TryFrom<GaussianV2> for Gaussian {
    type Error = Unreadable;

    fn try_from(
        GaussianV2 { mean, sharpness, directions, variances }: GaussianV2,
    ) -> Result<Self, Unreadable> {
        Ok(Self { mean, sharpness, directions: directions.try_into()?, variances })
    }
}

impl From<LocalNoise> for Vec<NoiseV2> {
    fn from(LocalNoise { roughness, each }: LocalNoise) -> Self {
        roughness
            .into_iter()
            .zip(each)
            .map(|(roughness, scale)| (roughness, scale.weights, scale.level))
            .collect()
    }
}

impl From<Vec<NoiseV2>> for LocalNoise {
    fn from(stored: Vec<NoiseV2>) -> Self {
        let (roughness, each) = stored
            .into_iter()
            .map(|(roughness, weights, level)| (roughness, FeatureNoise { weights, level }))
            .unzip();
        Self { roughness, each }
    }
}

impl From<InOrder> for InOrderV2 {
    fn from(InOrder { process: Process { lags, innovations }, local_noise, follows }: InOrder) -> Self {
        Self {
            own: lags.own.into(),
            summary: lags.summary.into(),
            shared: each(lags.shared),
            innovations: innovations.into(),
            local_noise: local_noise.into(),
            follows,
        }
    }
}

impl TryFrom<InOrderV2> for InOrder {
    type Error = Unreadable;

    fn try_from(
        InOrderV2 { own, summary, shared, innovations, local_noise, follows }: InOrderV2,
    ) -> Result<Self, Unreadable> {
        let lags = Lags { own: own.try_into()?, summary: summary.try_into()?, shared: try_each(shared)? };
        Ok(Self {
            process: Process { lags, innovations: innovations.try_into()? },
            local_noise: local_noise.into(),
            follows,
        })
    }
}

impl From<Regime> for RegimeV2 {
    fn from(Regime { mean, precision, height }: Regime) -> Self {
        Self { mean, precision: precision.into(), height }
    }
}

impl TryFrom<RegimeV2> for Regime {
    type Error = Unreadable;

    fn try_from(RegimeV2 { mean, precision, height }: RegimeV2) -> Result<Self, Unreadable> {
        Ok(Self { mean, precision: precision.try_into()?, height })
    }
}

impl From<FeatureProfile> for ProfileV2 {
    fn from(
        FeatureProfile { range, mean, deviation, error, is_mostly_constant, repeats, shares }: FeatureProfile,
    ) -> Self {
        let Repeats { unusual_rows, can_freeze, rests } = repeats;
        let shares = [shares.missing, shares.listed, shares.doubted];
        Self { range, mean, deviation, error, is_mostly_constant, unusual_rows, can_freeze, rests, shares }
    }
}

impl From<ProfileV2> for FeatureProfile {
    fn from(stored: ProfileV2) -> Self {
        let ProfileV2 {
            range,
            mean,
            deviation,
            error,
            is_mostly_constant,
            unusual_rows,
            can_freeze,
            rests,
            shares,
        } = stored;
        let [missing, listed, doubted] = shares;
        let repeats = Repeats { unusual_rows, can_freeze, rests };
        Self {
            range,
            mean,
            deviation,
            error,
            is_mostly_constant,
            repeats,
            shares: FeatureShares { missing, listed, doubted },
        }
    }
}
