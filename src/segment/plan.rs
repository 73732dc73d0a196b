//! The memory that a fit takes, from the table's shape and the options alone.

use super::label::{Classifier, WorstRows};
use super::prepare::{Geometry, embed_bytes, settings};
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
        let features = table.features().len();
        let repairing = decompose::plan::pursuit_bytes(table, options.rank, outlook);
        let repair = decompose::plan::model_bytes(table, options.rank, outlook.case);
        let extent = self.extent(table.rows(), outlook.case);
        let pilot = Extent { rank: extent.rank.min(settings::MAX_RANK), ..extent }
            .of_pilot(survey::sample_rows(features));
        let surveying = survey::bytes(table, options, graph_bytes(pilot), outlook);
        let comparing = self.previous.map_or(0, |model| previous::bytes(model, table, outlook));
        let labelling =
            WorstRows::bytes(features) + Classifier::scan_bytes(table, extent.rank, extent.axes(), outlook);
        let fitting = surveying.max(
            Classifier::basis_bytes(extent.rank, features)
                + peak([
                    embed_bytes(table, extent.rank, outlook),
                    graph_bytes(extent) + comparing,
                    extent.components_bytes() + peak([labelling, select::rare_bytes(table), comparing]),
                ]),
        );
        if options.robust { repairing.max(repair + fitting) } else { fitting }
    }

    /// What the earlier model holds all along.
    pub fn previous_bytes(&self) -> usize {
        self.previous.map_or(0, SegmentModel::bytes)
    }

    /// The most that the model holds once it is fitted.
    pub fn model_bytes(&self, case: Case) -> usize {
        let extent = self.extent(self.table.rows(), case);
        Classifier::basis_bytes(extent.rank, self.table.features().len()) + extent.components_bytes()
    }

    /// The highest rank that the spectrum may give.
    pub fn rank(&self) -> usize {
        let Self { table, options, .. } = *self;
        let width = SketchProbe::width(table.rows(), table.features().len() + 1, options.rank);
        settings::max_rank(options, Geometry::Positions).min(width).min(table.rows())
    }

    fn extent(&self, rows: usize, case: Case) -> Extent {
        let Self { table, options, previous } = *self;
        let neighbors = options.neighbors.unwrap_or(settings::max_neighbors(table.features().len()));
        let inherited = previous.map(|model| model.clusters().len());
        Extent {
            rows,
            rank: self.rank(),
            neighbors: neighbors.min(rows),
            asked: options.clusters.or(inherited),
            case,
        }
    }
}

/// The most that joining and cutting the rows holds.
fn graph_bytes(extent: Extent) -> usize {
    neighbors::bytes(extent.rows, extent.rank, extent.neighbors).max(extent.cut_bytes())
}
