//! The memory that a fit takes, from the table's shape and the options alone.

use super::label::{Classifier, WorstRows};
use super::prepare::{Geometry, Survey, embed_bytes, settings};
use super::select::{self, Extent};
use super::{SegmentModel, SegmentOptions, previous, survey};
use crate::decompose;
use crate::neighbors;
use crate::runtime::{Case, Outlook, peak};
use crate::sketch::SketchProbe;
use crate::table::Table;

/// What a fit of one table may come to.
pub struct FitPlan<'a> {
    pub table: &'a Table,
    pub options: &'a SegmentOptions,
    pub previous: Option<&'a SegmentModel>,
}

impl FitPlan<'_> {
    /// The most that the fit holds at once, beside the earlier model.
    pub fn bytes(&self, outlook: Outlook) -> usize {
        let Self { table, options, .. } = *self;
        let rows = survey::pilot_rows(table);
        let rank = survey::pilot_width(table, options);
        let trial = graph_bytes(self.extent(rank, outlook.case).of_trial(rows));
        let [high, low] = self.extents(outlook.case).map(|extent| self.clustering_bytes(extent, outlook));
        let fitting = peak([survey::bytes(table, options, trial, outlook), high, low]);
        if !options.robust {
            return fitting;
        }
        let repair = decompose::plan::model_bytes(table, options.rank, outlook.case);
        decompose::plan::pursuit_bytes(table, options.rank, outlook).max(repair + fitting)
    }

    /// The most that the stages after the survey hold.
    fn clustering_bytes(&self, extent: Extent, outlook: Outlook) -> usize {
        let table = self.table;
        let features = table.features().len();
        let comparing = self.previous.map_or(0, |model| previous::bytes(model, table, outlook));
        let labelling = Classifier::scan_bytes(table, extent.rank, outlook);
        let settling = WorstRows::bytes(features) + labelling.max(select::rare_bytes(table));
        let cutting = embed_bytes(table, extent.rank, outlook).max(graph_bytes(extent) + comparing);
        let model = Classifier::basis_bytes(extent.rank, features + 1) + extent.components_bytes();
        (Survey::held_bytes(extent.rank, features + 1) + cutting).max(model + settling.max(comparing))
    }

    /// The most that the model holds once it is fitted.
    pub fn model_bytes(&self, case: Case) -> usize {
        let components = peak(self.extents(case).map(Extent::components_bytes));
        Classifier::basis_bytes(self.rank(), self.table.features().len() + 1) + components
    }

    /// The highest rank that the spectrum may give.
    pub fn rank(&self) -> usize {
        let Self { table, options, .. } = *self;
        let width = SketchProbe::width(table.rows(), table.features().len() + 1, options.rank);
        settings::max_rank(options, Geometry::Positions).min(width).min(table.rows())
    }

    /// At the highest rank, and at the default one, which allows more atoms and clusters.
    fn extents(&self, case: Case) -> [Extent; 2] {
        [self.rank(), self.rank().min(settings::DEFAULT_RANK)].map(|rank| self.extent(rank, case))
    }

    fn extent(&self, rank: usize, case: Case) -> Extent {
        let Self { table, options, previous } = *self;
        let rows = table.rows();
        let neighbors =
            options.neighbors.unwrap_or(settings::max_neighbors(table.features().len())).min(rows);
        let asked = options.clusters.or(previous.map(|model| model.clusters().len()));
        Extent { rows, rank, neighbors, asked, case }
    }
}

/// The most that joining and cutting the rows holds.
fn graph_bytes(extent: Extent) -> usize {
    neighbors::bytes(extent.rows, extent.rank, extent.neighbors).max(extent.cut_bytes())
}
