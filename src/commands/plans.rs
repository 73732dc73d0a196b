//! The most memory that each command holds at once, stage by stage. It is asked before any of them starts.

use super::files::{decomposition, labels, sample as sample_file};
use super::model::Model;
use crate::decompose::{Parts, plan};
use crate::report::SegmentFigures;
use crate::runtime::Outlook;
use crate::segment::groups::Groups;
use crate::segment::label::Classifier;
use crate::segment::plan::FitPlan;
use crate::table::Table;

pub fn segment(fit: &FitPlan, outlook: Outlook) -> usize {
    let writing = labels::bytes(fit.table, outlook).max(describing(fit.table, fit.rank(), outlook));
    fit.bytes(outlook).max(fit.model_bytes(outlook.case) + writing)
}

pub fn decompose(table: &Table, rank: Option<usize>, parts: Parts, outlook: Outlook) -> usize {
    let splitting = decomposition::bytes(table, plan::rank(table, rank, outlook.case), parts, outlook);
    plan::bytes(table, rank, outlook).max(plan::model_bytes(table, rank, outlook.case) + splitting)
}

pub fn sample(table: &Table, rank: Option<usize>, outlook: Outlook) -> usize {
    let writing = sample_file::bytes(table, plan::pursued_rows(table, rank, outlook.case), outlook);
    plan::bytes(table, rank, outlook).max(plan::model_bytes(table, rank, outlook.case) + writing)
}

/// Beside the model.
pub fn apply(table: &Table, model: &Model, parts: Parts, outlook: Outlook) -> usize {
    match model {
        Model::Segment(model) => {
            let rank = model.classifier.basis.rows();
            let labelling = Classifier::scan_bytes(table, rank, outlook);
            let working = (labelling + labels::bytes(table, outlook)).max(describing(table, rank, outlook));
            model.classifier.census_bytes() + working
        }
        Model::Decompose(model) => decomposition::bytes(table, model.rank(), parts, outlook),
    }
}

/// What the clusters are called, and the report.
fn describing(table: &Table, rank: usize, outlook: Outlook) -> usize {
    Groups::bytes(table, outlook).max(SegmentFigures::bytes(table, rank, outlook))
}
