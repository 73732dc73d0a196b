//! The model that `segment` stores and `apply` runs. `formats/segment-model.md` has the layout.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::prepare::Preparation;
use crate::Result;
use crate::math::Matrix;
use crate::output::{read_model, unreadable_model};
use crate::store::framed::{Format, Unreadable};
use crate::subspace::Component;
use crate::table::Features;

/// Everything that labelling a row takes. Its size does not grow with the rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SegmentModel {
    pub(crate) features: Features,
    pub(crate) preparation: Preparation,
    /// Orthonormal rows that span every component.
    pub(crate) basis: Matrix,
    pub(crate) parts: Vec<Part>,
    /// The number that the next new cluster takes. Numbers below it are in use or retired.
    pub(crate) next_number: i32,
    pub(crate) baseline: Shares,
}

/// A subspace of one cluster.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    /// In the coordinates of the model's basis.
    pub component: Component,
    /// The cluster's number.
    pub cluster: i32,
    /// The residual above which a row is an outlier.
    pub threshold: f32,
}

/// The figures by which one table's labels are compared with another's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Shares {
    /// The share of assigned rows that are outliers.
    pub outliers: f64,
    /// The share of rows without a cluster.
    pub unassigned: f64,
    /// The share of cells that are missing.
    pub missing: f64,
    /// The median residual.
    pub median_residual: f64,
    /// Each cluster's number and its share of the assigned rows.
    pub clusters: Vec<(i32, f64)>,
}

impl SegmentModel {
    pub(crate) const FORMAT: Format = Format { kind: *b"SEGM", version: 1 };

    /// Reads the model in a result folder.
    pub fn open(result: &Path) -> Result<Self> {
        Self::from_bytes(&read_model(result)?).map_err(|cause| unreadable_model(result, cause))
    }

    /// The model in the bytes of its file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        let model: Self = Self::FORMAT.decode(bytes)?;
        let fits = |Part { component, .. }: &Part| {
            component.basis.cols() == model.basis.rows()
                && component.basis.rows() == component.variances.len()
        };
        let features = model.features.len();
        let consistent = model.basis.cols() == features
            && model.preparation.fits(features)
            && model.parts.iter().all(fits);
        if consistent && !model.parts.is_empty() { Ok(model) } else { Err(Unreadable::Damaged) }
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        Self::FORMAT.encode(self)
    }

    /// The features that it was fitted to.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The clusters' numbers, in rising order.
    pub fn clusters(&self) -> Vec<i32> {
        self.parts
            .iter()
            .map(|part| part.cluster)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    pub(crate) fn digest(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.to_bytes())
    }
}
