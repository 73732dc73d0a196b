//! The model of `segment` as it is stored (`formats/segment-model.md`).
//!
//! A released version's types never change. A new version gets new ones, and the old keep their
//! conversion to the working model.

use serde::{Deserialize, Serialize};

use super::SegmentModel;
use super::label::{Classifier, ClusterShares};
use super::prepare::{Completion, Preparation};
use crate::decompose::stored::{DecomposeV1, FeaturesV1, MatrixV1};
use crate::store::framed::{Format, Unreadable};
use crate::subspace::Component;

const V1: Format = Format { kind: *b"SEGM", version: 1 };

#[derive(Serialize, Deserialize)]
struct SegmentV1 {
    features: FeaturesV1,
    centre: Option<Vec<f64>>,
    factor: Option<Vec<f64>>,
    repair: Option<DecomposeV1>,
    ignored: Vec<usize>,
    loadings: MatrixV1,
    basis: MatrixV1,
    components: Vec<ComponentV1>,
    next_number: i32,
    baseline: [f64; 4],
    cluster_shares: Vec<(i32, f64)>,
}

#[derive(Serialize, Deserialize)]
struct ComponentV1 {
    axes: MatrixV1,
    variances: Vec<f32>,
    noise: f32,
    size: f32,
    gap: f32,
    cluster: i32,
    threshold: f32,
}

impl SegmentModel {
    /// The bytes of its file, which every later release opens.
    pub fn to_bytes(&self) -> Vec<u8> {
        V1.encode(&SegmentV1::from(self.clone()))
    }

    /// The model in the bytes of its file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        V1.decode::<SegmentV1>(bytes)?.try_into()
    }
}

impl From<SegmentModel> for SegmentV1 {
    fn from(SegmentModel { features, classifier, thresholds, next_number, baseline }: SegmentModel) -> Self {
        let Classifier { preparation, basis, components, clusters } = classifier;
        let Preparation { centre, factor, repair, ignored, completion } = preparation;
        let stored = |((component, cluster), threshold)| {
            let Component { basis, variances, noise, size, gap } = component;
            ComponentV1 { axes: basis.into(), variances, noise, size, gap, cluster, threshold }
        };
        Self {
            features: features.into(),
            centre,
            factor,
            repair: repair.map(Into::into),
            ignored,
            loadings: completion.loadings.into(),
            basis: basis.into(),
            components: components.into_iter().zip(clusters).zip(thresholds).map(stored).collect(),
            next_number,
            baseline: [baseline.outliers, baseline.unassigned, baseline.missing, baseline.median_residual],
            cluster_shares: baseline.clusters,
        }
    }
}

impl TryFrom<SegmentV1> for SegmentModel {
    type Error = Unreadable;

    fn try_from(stored: SegmentV1) -> Result<Self, Unreadable> {
        let preparation = Preparation {
            centre: stored.centre,
            factor: stored.factor,
            repair: stored.repair.map(TryInto::try_into).transpose()?,
            ignored: stored.ignored,
            completion: Completion { loadings: stored.loadings.try_into()? },
        };
        let clusters = stored.components.iter().map(|component| component.cluster).collect();
        let thresholds = stored.components.iter().map(|component| component.threshold).collect();
        let component = |ComponentV1 { axes, variances, noise, size, gap, .. }| {
            Ok(Component { basis: axes.try_into()?, variances, noise, size, gap })
        };
        let components = stored.components.into_iter().map(component).collect::<Result<_, _>>()?;
        let [outliers, unassigned, missing, median_residual] = stored.baseline;
        let model = Self {
            features: stored.features.into(),
            classifier: Classifier { preparation, basis: stored.basis.try_into()?, components, clusters },
            thresholds,
            next_number: stored.next_number,
            baseline: ClusterShares {
                outliers,
                unassigned,
                missing,
                median_residual,
                clusters: stored.cluster_shares,
            },
        };
        if shapes_agree(&model) { Ok(model) } else { Err(Unreadable::Damaged) }
    }
}

fn shapes_agree(model: &SegmentModel) -> bool {
    let Classifier { preparation, basis, components, .. } = &model.classifier;
    let fits =
        |each: &Component| each.basis.cols() == basis.rows() && each.basis.rows() == each.variances.len();
    basis.cols() == model.features.len()
        && preparation.fits(model.features.len())
        && !components.is_empty()
        && components.iter().all(fits)
}
