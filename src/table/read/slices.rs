//! Chosen rows of chosen features, read without the rest.
//!
//! A task is one column in some of the rows, so a worker holds one column's pages however wide the
//! table is. Nothing is read ahead: on a cold disk only the slices' own pages are fetched.

use std::ops::Range;

use super::lane::{Lane, LaneOrder, Lanes, View};
use crate::Result;
use crate::math::{Matrix, Real};
use crate::runtime::{MIB, Outlook, Stage, THREAD_BYTES, Tasks};
use crate::table::bytes::{Access, Reader, Reading};
use crate::table::joined::Table;

/// Bytes that a task returns, unless one row is larger: they wait in memory for their turn.
const MAX_TASK_BYTES: usize = MIB;

/// Tasks for each thread, at least, so that all threads finish at about the same time.
const MIN_TASKS_PER_THREAD: usize = 4;

/// Cells between two chosen rows up to which both are read at once: in `f32`, a page of the disk.
const MAX_GAP_CELLS: usize = 1024;

#[derive(Default)]
struct SliceWorker<'a> {
    /// The last task's lane and its number. Its page may serve the next task too.
    lane: Option<(usize, Lane<'a>)>,
    /// Keeps the file open from one lane to the next.
    data: Option<Reader>,
}

impl Table {
    /// The cells of `view` in `rows`, which must not fall, with NaN for those unobserved.
    ///
    /// The bytes that were really read are counted on `stage`. Where the format allows no less,
    /// they are whole pages. The caller reserves the memory of the result.
    pub(crate) fn read<T: Real>(&self, stage: &Stage, rows: &[usize], view: View) -> Result<Matrix<T>> {
        assert!(rows.is_sorted() && rows.last() < Some(&self.rows()));
        let runtime = stage.runtime();
        let reading = Reading::new(runtime, Access::Random);
        let lanes = Lanes::new(self, view, &reading, LaneOrder::OneByOne);
        let count = lanes.count();
        let width = lanes.lane_width();
        let mut matrix = Matrix::zeros(rows.len(), lanes.width);
        if matrix.values().is_empty() {
            return Ok(matrix);
        }
        let balanced = rows.len().div_ceil((MIN_TASKS_PER_THREAD * runtime.threads()).div_ceil(count));
        let task_rows = (MAX_TASK_BYTES / (width * size_of::<T>())).clamp(1, balanced);
        let groups = self.groups(rows, task_rows);
        let pages = self.largest_footprint(&lanes.columns());
        let worker_bytes = pages + lanes.lane_bytes() + 2 * task_rows * width * size_of::<T>();

        let read_task = |worker: &mut _, task: usize| {
            let group = groups[task / count].clone();
            let lane = task % count;
            let mut cells = vec![T::default(); group.len() * width];
            SliceWorker::read(worker, &lanes, lane, &rows[group.clone()], &mut cells)?;
            Ok((group, lane, cells))
        };
        let place = |(group, lane, cells): (Range<usize>, usize, Vec<T>)| {
            for (i, cells) in group.zip(cells.chunks_exact(width)) {
                matrix.row_mut(i)[lane * width..][..width].copy_from_slice(cells);
            }
            Ok(())
        };
        let tasks = Tasks { count: groups.len() * count, worker_bytes };
        let outcome = runtime.map_ordered(tasks, SliceWorker::default, read_task, place);
        stage.read(reading.traffic.take_fetched());
        self.verify_unchanged().and(outcome)?;
        lanes.check(matrix.values(), |i| rows[i])?;
        Ok(matrix)
    }

    /// The most that [`read`](Self::read) holds with one worker, beside its result.
    pub(crate) fn read_bytes(&self, outlook: Outlook) -> usize {
        let reading = Reading::new(outlook.runtime, Access::Random);
        let lanes = Lanes::planned(self, &reading, LaneOrder::OneByOne, outlook.budget);
        let pages = self.largest_footprint(&self.read_in_place(&lanes.columns(), outlook));
        THREAD_BYTES
            + pages
            + lanes.lane_bytes()
            + 2 * MAX_TASK_BYTES.max(size_of::<f64>() * lanes.lane_width())
    }

    /// Splits the places in `rows` into groups of at most `limit`, each within one file.
    fn groups(&self, rows: &[usize], limit: usize) -> Vec<Range<usize>> {
        let mut groups = vec![];
        let mut start = 0;
        while start < rows.len() {
            let end_of_file = self.files[self.file_of(rows[start])].rows.end;
            let end = rows.partition_point(|&row| row < end_of_file).min(start + limit);
            groups.push(start..end);
            start = end;
        }
        groups
    }
}

impl<'a> SliceWorker<'a> {
    fn read<T: Real>(
        &mut self,
        lanes: &'a Lanes,
        index: usize,
        rows: &[usize],
        mut out: &mut [T],
    ) -> Result<()> {
        let Lanes { table, reading, .. } = lanes;
        let file = &table.files[table.file_of(rows[0])];
        self.data = file.guarded(None, || file.data.as_ref().map(|data| reading.open(data)).transpose())?;
        let kept = self.lane.take().filter(|(number, _)| *number == index);
        let (_, lane) = self.lane.insert(kept.unwrap_or_else(|| (index, lanes.lane(index))));
        for near in rows.chunk_by(|a, b| (b - a).saturating_sub(1) * lanes.length <= MAX_GAP_CELLS) {
            let horizon = near[near.len() - 1] + 1;
            for run in near.chunk_by(|a, b| a + 1 == *b) {
                reading.runtime.check()?;
                let (now, later) = out.split_at_mut(run.len() * lanes.lane_width());
                lane.fill(run[0]..run[0] + run.len(), horizon, now)?;
                out = later;
            }
        }
        Ok(())
    }
}
