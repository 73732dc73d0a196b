//! The model of `segment` as it is stored (`formats/segment-model.md`).
//!
//! A released version's types never change. A new version gets new ones, and the old keep their
//! conversion to the working model.

use serde::{Deserialize, Serialize};

use super::SegmentModel;
use super::label::{Classifier, ClusterShares, ForeignLimits, Thresholds, Tree};
use super::prepare::{Completion, Geometry, Preparation};
use crate::decompose::LowRank;
use crate::decompose::stored::{CodeV2, DecomposeV1, FeaturesV1, LowRankV2, MatrixV1};
use crate::store::framed::{Format, Unreadable};
use crate::subspace::Component;

const V1: Format = Format { kind: *b"SEGM", version: 1 };
const V2: Format = Format { version: 2, ..V1 };

#[derive(Serialize, Deserialize)]
struct SegmentV2 {
    own: GenerationV2,
    earlier: Vec<GenerationV2>,
    findings: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct GenerationV2 {
    /// Version 1, with only the subspace to repair by.
    base: SegmentV1<LowRankV2>,
    codes: Vec<CodeV2>,
    positions: bool,
    level: usize,
    paths: Vec<Vec<i32>>,
    centres: MatrixV1,
    loose: Vec<f32>,
    foreign: Option<[f32; 2]>,
    baseline_rows: usize,
    baseline_effective_rows: f64,
    baseline_loose: Option<f64>,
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
        let mut own = self.clone();
        let earlier = std::mem::take(&mut own.earlier).into_iter().map(Into::into).collect();
        let findings = own.findings.take();
        V2.encode(&SegmentV2 { own: own.into(), earlier, findings })
    }

    /// The model in the bytes of its file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        match V2.decode::<SegmentV2>(bytes) {
            Err(Unreadable::Version(1)) => checked(V1.decode::<SegmentV1>(bytes)?.open()?),
            stored => {
                let SegmentV2 { own, earlier, findings } = stored?;
                let earlier = earlier.into_iter().map(GenerationV2::open).collect::<Result<_, _>>()?;
                Ok(Self { earlier, findings, ..own.open()? })
            }
        }
    }
}

impl GenerationV2 {
    fn open(self) -> Result<SegmentModel, Unreadable> {
        let mut model = self.base.open()?;
        let preparation = &mut model.classifier.preparation;
        preparation.codes = self.codes.into_iter().map(Into::into).collect();
        preparation.geometry = if self.positions { Geometry::Positions } else { Geometry::Directions };
        model.classifier.tree =
            Tree { level: self.level, paths: self.paths, centres: self.centres.try_into()? };
        model.thresholds.loose = self.loose;
        model.thresholds.foreign =
            self.foreign.map(|[residual, outside]| ForeignLimits { residual, outside });
        model.baseline.rows = self.baseline_rows;
        model.baseline.effective_rows = self.baseline_effective_rows;
        model.baseline.loose = self.baseline_loose;
        checked(model)
    }
}

impl From<SegmentModel> for GenerationV2 {
    fn from(
        SegmentModel { features, classifier, thresholds, next_number, baseline, .. }: SegmentModel,
    ) -> Self {
        let Classifier { preparation, basis, components, clusters, tree, .. } = classifier;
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
            components: components.into_iter().zip(clusters).zip(thresholds.outlier).map(stored).collect(),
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
            loose: thresholds.loose,
            foreign: thresholds.foreign.map(|limits| [limits.residual, limits.outside]),
            baseline_rows: baseline.rows,
            baseline_effective_rows: baseline.effective_rows,
            baseline_loose: baseline.loose,
        }
    }
}

impl<Repair: TryInto<LowRank, Error = Unreadable>> SegmentV1<Repair> {
    /// As version 1 means it: it compares by direction, has one level, and only its outliers are loose.
    fn open(self) -> Result<SegmentModel, Unreadable> {
        let clusters: Vec<i32> = self.components.iter().map(|component| component.cluster).collect();
        let outlier: Vec<f32> = self.components.iter().map(|component| component.threshold).collect();
        let rows: f64 = self.components.iter().map(|component| f64::from(component.size)).sum();
        let preparation = Preparation {
            geometry: Geometry::Directions,
            codes: Vec::new(),
            centre: self.centre,
            factor: self.factor,
            repair: self.repair.map(TryInto::try_into).transpose()?,
            ignored: self.ignored,
            completion: Completion { loadings: self.loadings.try_into()? },
        };
        let component = |ComponentV1 { axes, variances, noise, size, gap, .. }| {
            Ok(Component { basis: axes.try_into()?, variances, noise, size, gap })
        };
        let [outliers, unassigned, missing, median_residual] = self.baseline;
        Ok(SegmentModel {
            features: self.features.into(),
            classifier: Classifier {
                preparation,
                basis: self.basis.try_into()?,
                components: self.components.into_iter().map(component).collect::<Result<_, _>>()?,
                tree: Tree::flat(&clusters),
                clusters,
                leverages: Vec::new(),
            },
            thresholds: Thresholds { loose: outlier.clone(), outlier, foreign: None },
            next_number: self.next_number,
            baseline: ClusterShares {
                rows: rows.round() as usize,
                effective_rows: rows,
                outliers,
                loose: None,
                unassigned,
                missing,
                median_residual,
                clusters: self.cluster_shares,
            },
            earlier: Vec::new(),
            findings: None,
        })
    }
}

/// `model`, if its shapes agree.
fn checked(model: SegmentModel) -> Result<SegmentModel, Unreadable> {
    let Classifier { preparation, basis, components, clusters, tree, .. } = &model.classifier;
    let fits = |each: &Component| {
        each.basis.cols() == basis.rows() && each.basis.rows() == each.dimension() && each.dimension() > 0
    };
    let agree = basis.cols() == model.features.len() + preparation.geometry.constants()
        && preparation.fits(model.features.len())
        && !components.is_empty()
        && components.iter().all(fits)
        && model.thresholds.loose.len() == components.len()
        && tree.fits(basis.rows(), clusters);
    if agree { Ok(model) } else { Err(Unreadable::Damaged) }
}
