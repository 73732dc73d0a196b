//! The memory that a fit takes, from the table's shape and the rank alone.

use super::pursuit::{self, MAX_DIRECTIONS};
use super::rows::training_bytes;
use super::sample::Sample;
use super::{Cleaner, DecomposeModel};
use crate::runtime::{Case, Outlook, THREAD_BYTES, peak};
use crate::table::Table;

/// The rank that is usually planned for when it is not given: that of a basis of this many cells, and this at least.
const USUAL_BASIS_CELLS: usize = 1 << 17;
const MIN_USUAL_RANK: usize = 32;

/// The rounds that read further rows, usually and at most. Each but the last two has raised the rank.
const USUAL_ROUNDS: usize = 2;
const GENEROUS_ROUNDS: usize = 5;

/// The rank that is planned for.
pub fn rank(table: &Table, given: Option<usize>, case: Case) -> usize {
    let features = table.features().len();
    let found = match case {
        Case::Usual => (USUAL_BASIS_CELLS / features).clamp(MIN_USUAL_RANK, MAX_DIRECTIONS),
        Case::Generous => MAX_DIRECTIONS,
    };
    given.unwrap_or(found.min(table.rows()).min(features))
}

/// The most rows that the pursuit reads.
pub fn pursued_rows(table: &Table, given: Option<usize>, case: Case) -> usize {
    let rounds = if case == Case::Usual { USUAL_ROUNDS } else { GENEROUS_ROUNDS };
    let drawn = pursuit::drawn_rows(table, given);
    table.rows().min(drawn + rounds * pursuit::round_rows(drawn, rank(table, given, case)))
}

/// The most that the pursuit holds with one worker.
pub fn pursuit_bytes(table: &Table, given: Option<usize>, outlook: Outlook) -> usize {
    let features = table.features().len();
    let rank = rank(table, given, outlook.case);
    let drawn = pursuit::drawn_rows(table, given);
    let rows = pursued_rows(table, given, outlook.case);
    let sample =
        pursuit::initial_bytes(drawn, features, given) + (rows - drawn) * pursuit::row_bytes(features);
    let surveying = if drawn < table.rows() { pursuit::survey_bytes(table, rank, outlook) } else { 0 };
    let fitting = pursuit::fitting_bytes(rows, features, rank) + THREAD_BYTES;
    sample + table.read_bytes(outlook).max(surveying).max(fitting)
}

/// The most that a whole fit holds with one worker.
pub fn bytes(table: &Table, given: Option<usize>, outlook: Outlook) -> usize {
    let features = table.features().len();
    let rank = rank(table, given, outlook.case);
    let drawn = Sample::rows(table.rows(), features, given.unwrap_or(0));
    let rare = pursued_rows(table, given, outlook.case) - pursuit::drawn_rows(table, given);
    let pursuing = pursuit::whole_bytes(table.rows(), features) + pursuit_bytes(table, given, outlook);
    let cleaning = 2 * Cleaner::bytes(rank, features, Sample::span_rows(features)) + THREAD_BYTES;
    let training =
        DecomposeModel::bytes(rank, features) + training_bytes(drawn, rare, features, rank) + cleaning;
    let drawing = Sample::drawing_bytes(drawn, features) + table.read_bytes(outlook);
    Sample::bytes(drawn, features) + peak([drawing, pursuing, training])
}

/// The most that the model holds.
pub fn model_bytes(table: &Table, given: Option<usize>, case: Case) -> usize {
    DecomposeModel::bytes(rank(table, given, case), table.features().len())
}
