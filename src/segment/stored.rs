//! The model of `segment` as it is stored (`formats/segment-model.md`).
//!
//! A released version's types never change. A new version gets new ones, and the old keep their
//! conversion to the working model.

use serde::{Deserialize, Serialize};

use super::SegmentModel;
use super::label::{Classifier, ClusterShares, Tree};
use super::prepare::{Completion, Geometry, Preparation};
use crate::decompose::LowRank;
use crate::decompose::stored::{CodeV2, DecomposeV1, FeaturesV1, LowRankV2, MatrixV1};
use crate::store::framed::{Format, Unreadable};
use crate::subspace::Component;
use crate::table::MissingCode;

const V1: Format = Format { kind: *b"SEGM", version: 1 };
const V2: Format = Format { version: 2, ..V1 };

#[derive(Serialize, Deserialize)]
struct SegmentV2 {
    /// Version 1, with only the subspace to repair by.
    base: SegmentV1<LowRankV2>,
    codes: Vec<CodeV2>,
    positions: bool,
    level: usize,
    paths: Vec<Vec<i32>>,
    centres: MatrixV1,
}

#[derive(Serialize, Deserialize)]
struct SegmentV1<Repair = DecomposeV1> {
    features: FeaturesV1,
    centre: Option<Vec<f64>>,
    factor: Option<Vec<f64>>,
    repair: Option<Repair>,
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
        V2.encode(&SegmentV2::from(self.clone()))
    }

    /// The model in the bytes of its file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        match V2.decode::<SegmentV2>(bytes) {
            Err(Unreadable::Version(1)) => {
                let base = V1.decode::<SegmentV1>(bytes)?;
                let tree = Tree::flat(&base.clusters());
                base.open(Vec::new(), Geometry::Directions, tree)
            }
            stored => {
                let SegmentV2 { base, codes, positions, level, paths, centres } = stored?;
                let geometry = if positions { Geometry::Positions } else { Geometry::Directions };
                let tree = Tree { level, paths, centres: centres.try_into()? };
                base.open(codes.into_iter().map(Into::into).collect(), geometry, tree)
            }
        }
    }
}

impl From<SegmentModel> for SegmentV2 {
    fn from(SegmentModel { features, classifier, thresholds, next_number, baseline }: SegmentModel) -> Self {
        let Classifier { preparation, basis, components, clusters, tree } = classifier;
        let Preparation { geometry, centre, factor, codes, repair, ignored, completion } = preparation;
        let stored = |((component, cluster), threshold)| {
            let Component { basis, variances, noise, size, gap } = component;
            ComponentV1 { axes: basis.into(), variances, noise, size, gap, cluster, threshold }
        };
        let base = SegmentV1 {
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
        };
        Self {
            base,
            codes: codes.into_iter().map(Into::into).collect(),
            positions: geometry == Geometry::Positions,
            level: tree.level,
            paths: tree.paths,
            centres: tree.centres.into(),
        }
    }
}

impl<Repair: TryInto<LowRank, Error = Unreadable>> SegmentV1<Repair> {
    fn clusters(&self) -> Vec<i32> {
        self.components.iter().map(|component| component.cluster).collect()
    }

    fn open(
        self,
        codes: Vec<MissingCode>,
        geometry: Geometry,
        tree: Tree,
    ) -> Result<SegmentModel, Unreadable> {
        let clusters = self.clusters();
        let preparation = Preparation {
            geometry,
            codes,
            centre: self.centre,
            factor: self.factor,
            repair: self.repair.map(TryInto::try_into).transpose()?,
            ignored: self.ignored,
            completion: Completion { loadings: self.loadings.try_into()? },
        };
        let thresholds = self.components.iter().map(|component| component.threshold).collect();
        let component = |ComponentV1 { axes, variances, noise, size, gap, .. }| {
            Ok(Component { basis: axes.try_into()?, variances, noise, size, gap })
        };
        let components = self.components.into_iter().map(component).collect::<Result<_, _>>()?;
        let [outliers, unassigned, missing, median_residual] = self.baseline;
        let model = SegmentModel {
            features: self.features.into(),
            classifier: Classifier { preparation, basis: self.basis.try_into()?, components, clusters, tree },
            thresholds,
            next_number: self.next_number,
            baseline: ClusterShares {
                outliers,
                unassigned,
                missing,
                median_residual,
                clusters: self.cluster_shares,
            },
        };
        if shapes_agree(&model) { Ok(model) } else { Err(Unreadable::Damaged) }
    }
}

fn shapes_agree(model: &SegmentModel) -> bool {
    let Classifier { preparation, basis, components, clusters, tree } = &model.classifier;
    let fits = |each: &Component| {
        each.basis.cols() == basis.rows() && each.basis.rows() == each.dimension() && each.dimension() > 0
    };
    basis.cols() == model.features.len() + preparation.geometry.constants()
        && preparation.fits(model.features.len())
        && !components.is_empty()
        && components.iter().all(fits)
        && tree.fits(basis.rows(), clusters)
}
