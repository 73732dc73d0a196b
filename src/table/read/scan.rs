//! One pass over all rows, in blocks, on all threads.
//!
//! A task is a span of blocks. Its worker keeps its cursors from span to span, so a page is
//! decompressed again only where it straddles the spans of two workers.

use std::ops::Range;

use super::lane::{Lane, LaneOrder, Lanes, View};
use super::staged::{PageLimit, STAGING_BYTES};
use crate::Result;
use crate::math::{Matrix, Real};
use crate::runtime::{MIB, Outlook, Stage, THREAD_BYTES, Tasks};
use crate::table::bytes::{Access, Reading};
use crate::table::joined::{Table, TableFile};

/// Bytes of a block: it stays in a core's own cache while it is worked on.
const BLOCK_BYTES: usize = MIB;

/// Keeps cheap what is done once for each block, such as adding a product of features by features.
const MIN_BLOCK_ROWS: usize = 512;

/// Lets a short, narrow table still spread over threads.
const MAX_BLOCK_ROWS: usize = 4096;

/// Overrides [`MIN_BLOCK_ROWS`], so that a block of very wide rows fits a small budget.
const MAX_BLOCK_BYTES: usize = 16 * MIB;

/// Cells of a window's block, whose results are many times as large; and the rows that it has all the same.
const MAX_WINDOW_CELLS: usize = 1 << 20;
const MIN_WINDOW_ROWS: usize = 64;

/// Scalar columns that are turned into rows together: a cache line of `f32`.
const BAND_COLUMNS: usize = 16;

/// Pages that a span should cover, so that those decompressed twice are a small share.
const SPAN_PAGES: usize = 16;

/// The most blocks of a span: progress is reported, and a failure noticed, once for each.
const MAX_SPAN_BLOCKS: usize = 32;

/// Spans for each thread, at least, so that all threads finish at about the same time.
const MIN_SPANS_PER_THREAD: usize = 4;

/// Bytes of one span's results, which wait in memory for their turn.
const MAX_SPAN_RESULT_BYTES: usize = 8 * MIB;

/// What a [`Table::scan`] reads, and the memory that its caller's work takes.
#[derive(Clone, Copy)]
pub(crate) struct Scan<'a> {
    /// It is advanced by rows.
    pub stage: &'a Stage<'a>,
    /// The features, and their units.
    pub view: View<'a>,
    /// The size of one thread's state.
    pub state_bytes: usize,
    /// The most that one block's result holds.
    pub result_bytes: usize,
}

/// Consecutive rows of a [`Table::scan`].
#[derive(Debug)]
pub struct Block<'a> {
    /// The number of its first row in the table.
    pub first_row: usize,
    /// The cells, with NaN for those unobserved. They may be overwritten.
    pub values: &'a mut Matrix<f32>,
    /// Whether every cell is observed.
    pub complete: bool,
}

/// A block of a [`Table::scan_windows`], with the rows on either side of it.
#[derive(Debug)]
pub struct Window<'a> {
    /// The number of the block's first row in the table.
    pub first_row: usize,
    /// The cells, with NaN for those unobserved.
    pub values: &'a Matrix<f64>,
    /// The block's rows among those.
    pub block: Range<usize>,
}

/// The rows of a block, and those that are read on each side of it.
struct BlockSize {
    rows: usize,
    margin: usize,
}

/// The size of a scan's tasks.
struct Spans {
    rows: usize,
    worker_bytes: usize,
}

struct Worker<'a, T> {
    lanes: Vec<Lane<'a>>,
    block: Matrix<T>,
    /// The table's rows that `block` holds.
    rows: Range<usize>,
    /// Whether every cell that was last read is observed.
    complete: bool,
    /// Up to [`BAND_COLUMNS`] columns, one after the other.
    band: Vec<T>,
}

impl Table {
    /// The rows of each block of a scan but the last. It follows from the count of features alone.
    pub(crate) fn block_rows(&self) -> usize {
        let row_bytes = size_of::<f32>() * self.features.len().max(1);
        let rows = (BLOCK_BYTES / row_bytes).clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS);
        rows.min(MAX_BLOCK_BYTES / row_bytes).max(1)
    }

    /// The same for [`scan_windows`](Self::scan_windows).
    pub(crate) fn window_block_rows(&self) -> usize {
        self.block_rows().min((MAX_WINDOW_CELLS / self.features.len().max(1)).max(MIN_WINDOW_ROWS))
    }

    /// Goes through all rows in blocks of [`block_rows`](Self::block_rows), whatever the files and
    /// row groups. `work` runs in parallel, on a state from `init` for each thread, and `consume`
    /// gets its results in row order.
    pub(crate) fn scan<S, R: Send>(
        &self,
        scan: Scan,
        init: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, Block) -> Result<R> + Sync,
        consume: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        let work = |state: &mut S, worker: &mut Worker<f32>, block: Range<usize>| {
            work(
                state,
                Block { first_row: block.start, values: &mut worker.block, complete: worker.complete },
            )
        };
        self.scan_blocks(scan, BlockSize { rows: self.block_rows(), margin: 0 }, init, work, consume)
    }

    /// [`scan`](Self::scan) in `f64`, with up to `margin` more rows on each side of a block.
    pub(crate) fn scan_windows<S, R: Send>(
        &self,
        scan: Scan,
        margin: usize,
        init: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, Window) -> Result<R> + Sync,
        consume: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        let work = |state: &mut S, worker: &mut Worker<f64>, rows: Range<usize>| {
            let block = rows.start - worker.rows.start..rows.end - worker.rows.start;
            work(state, Window { first_row: rows.start, values: &worker.block, block })
        };
        let state_bytes = scan.state_bytes + self.window_bytes(margin);
        let size = BlockSize { rows: self.window_block_rows(), margin };
        self.scan_blocks(Scan { state_bytes, ..scan }, size, init, work, consume)
    }

    /// What a worker's window takes beyond a block.
    pub(crate) fn window_bytes(&self, margin: usize) -> usize {
        let window = size_of::<f64>() * (self.window_block_rows() + 2 * margin).min(self.rows());
        let rows = window.saturating_sub(size_of::<f32>() * self.block_rows().min(self.rows()));
        rows * (self.features.len() + BAND_COLUMNS)
    }

    fn scan_blocks<T: Real, S, R: Send>(
        &self,
        scan: Scan,
        BlockSize { rows: block_rows, margin }: BlockSize,
        init: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, &mut Worker<T>, Range<usize>) -> Result<R> + Sync,
        mut consume: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        let Scan { stage, view, .. } = scan;
        let runtime = stage.runtime();
        let chosen = view.features.map_or(self.features.len(), <[usize]>::len);
        let reads_most = 2 * chosen > self.features.len() || self.features.is_vector();
        let reading = Reading::new(runtime, if reads_most { Access::Sequential } else { Access::Random });
        let lanes = Lanes::new(self, view, &reading, LaneOrder::SideBySide);
        let Spans { rows: span_rows, worker_bytes } = self.size_spans(scan, block_rows, &lanes)?;
        let run_span = |(worker, state): &mut (Worker<T>, S), span: usize| {
            let start = span * span_rows;
            let end = self.rows().min((span + 1) * span_rows);
            let mut results = vec![];
            for first_row in (start..end).step_by(block_rows) {
                runtime.check()?;
                let block = first_row..end.min(first_row + block_rows);
                let past = |row: usize| self.rows().min(row + margin);
                worker.fill(&lanes, block.start.saturating_sub(margin)..past(block.end), past(end))?;
                results.push(work(state, worker, block)?);
            }
            Ok((end - start, results))
        };
        let finish_span = |(rows, results): (usize, Vec<R>)| {
            results.into_iter().try_for_each(&mut consume)?;
            stage.advance(rows);
            Ok(())
        };
        let tasks = Tasks { count: self.rows().div_ceil(span_rows), worker_bytes };
        let outcome = runtime.map_ordered(tasks, || (Worker::new(&lanes), init()), run_span, finish_span);
        stage.read(reading.traffic.take_fetched());
        self.verify_unchanged().and(outcome)
    }

    /// The most that a [`scan`](Self::scan) holds with one worker, given the sizes in its [`Scan`]. With more it
    /// may read a wide Parquet file in place instead of through the scratch folder.
    pub(crate) fn scan_bytes(&self, state_bytes: usize, result_bytes: usize, outlook: Outlook) -> usize {
        let reading = Reading::new(outlook.runtime, Access::Sequential);
        let lanes = Lanes::planned(self, &reading, LaneOrder::SideBySide, outlook.budget);
        let columns = self.read_in_place(&lanes.columns(), outlook);
        let largest = self.largest_footprint(&columns);
        let worker =
            THREAD_BYTES + self.buffer_bytes(&lanes) + state_bytes + result_bytes + size_of::<usize>();
        if lanes.columns().len() <= 1 {
            return worker + largest;
        }
        let small = self.footprint(&columns).min(columns.len() * lanes.lane_bytes());
        (worker + small).max(largest + STAGING_BYTES)
    }

    fn buffer_bytes(&self, lanes: &Lanes) -> usize {
        self.block_rows().min(self.rows()) * (lanes.width + BAND_COLUMNS) * size_of::<f32>()
            + lanes.count() * lanes.lane_bytes()
    }

    /// Stages the columns first, if their pages would leave no room for a second worker.
    fn size_spans(&self, scan: Scan, block_rows: usize, lanes: &Lanes) -> Result<Spans> {
        let Scan { stage, state_bytes, result_bytes, .. } = scan;
        let runtime = stage.runtime();
        let columns = lanes.columns();
        let result_bytes = result_bytes + size_of::<usize>();
        let fixed = state_bytes + self.buffer_bytes(lanes);
        if columns.len() > 1 {
            let room = (runtime.room() / runtime.threads().min(2))
                .saturating_sub(fixed + 2 * result_bytes + THREAD_BYTES);
            let before = self.staged_bytes();
            let limit = PageLimit { max_bytes: room, min_column_bytes: lanes.lane_bytes() };
            stage.read(self.stage_beyond(&columns, limit, runtime)?);
            stage.wrote(self.staged_bytes() - before);
        }
        let fixed = fixed + self.footprint(&columns);
        let page_rows = |file: &TableFile| columns.iter().map(|&j| file.footprint(j).page_rows).max();
        let wanted_rows = SPAN_PAGES * self.files.iter().filter_map(page_rows).max().unwrap_or(0);
        let wanted = wanted_rows.max(lanes.slice_rows()).div_ceil(block_rows);
        let balanced = self.rows() / block_rows / (MIN_SPANS_PER_THREAD * runtime.threads());
        let room = (runtime.room() / runtime.threads()).saturating_sub(fixed + THREAD_BYTES) / 2;
        let affordable = room.min(MAX_SPAN_RESULT_BYTES) / result_bytes;
        let blocks = wanted.min(balanced).min(affordable).clamp(1, MAX_SPAN_BLOCKS);
        // A lone worker has no result waiting while it makes the next.
        let is_lone = runtime.available() < fixed + 2 * blocks * result_bytes + THREAD_BYTES;
        let spans = if is_lone { 1 } else { 2 };
        Ok(Spans { rows: blocks * block_rows, worker_bytes: fixed + spans * blocks * result_bytes })
    }
}

impl<'a, T: Real> Worker<'a, T> {
    fn new(lanes: &'a Lanes) -> Self {
        let lanes = (0..lanes.count()).map(|lane| lanes.lane(lane)).collect();
        Self { lanes, block: Matrix::default(), rows: 0..0, complete: true, band: vec![] }
    }

    /// Reads `wanted`. Rows that it holds already are moved up, so that no cursor goes back for a margin.
    fn fill(&mut self, lanes: &Lanes, wanted: Range<usize>, end_of_span: usize) -> Result<()> {
        let table = lanes.table;
        let kept = if self.rows.contains(&wanted.start) { self.rows.end - wanted.start } else { 0 };
        self.block.values_mut().copy_within((self.rows.len() - kept) * lanes.width.., 0);
        self.block.reshape(wanted.len(), lanes.width);
        let rows = wanted.start + kept..wanted.end;
        self.rows = wanted;
        let horizon = if lanes.reads_ahead() { end_of_span } else { rows.end };
        if let [only] = &mut self.lanes[..] {
            only.fill(rows.clone(), horizon, &mut self.block.values_mut()[kept * lanes.width..])?;
        } else if !rows.is_empty() {
            // File by file, so that each is opened once and not once for each column.
            for file in &table.files[table.file_of(rows.start)..=table.file_of(rows.end - 1)] {
                let shared = file.rows.start.max(rows.start)..file.rows.end.min(rows.end);
                self.transpose(shared.start - self.rows.start, shared, horizon)?;
            }
        }
        self.complete = lanes.check(&self.block.values()[kept * lanes.width..], |row| rows.start + row)?;
        Ok(())
    }

    /// Puts `rows` of the scalar columns into the block, from its row `top` on.
    fn transpose(&mut self, top: usize, rows: Range<usize>, horizon: usize) -> Result<()> {
        // A stride that is a power of two would put the whole band into one set of the cache.
        let stride = rows.len().next_multiple_of(BAND_COLUMNS) | BAND_COLUMNS;
        self.band.resize(BAND_COLUMNS * stride, T::default());
        for (first, band) in (0..).step_by(BAND_COLUMNS).zip(self.lanes.chunks_mut(BAND_COLUMNS)) {
            for (lane, column) in band.iter_mut().zip(self.band.chunks_exact_mut(stride)) {
                lane.fill(rows.clone(), horizon, &mut column[..rows.len()])?;
            }
            for i in 0..rows.len() {
                let cells = &mut self.block.row_mut(top + i)[first..first + band.len()];
                cells.iter_mut().enumerate().for_each(|(j, cell)| *cell = self.band[j * stride + i]);
            }
        }
        Ok(())
    }
}
