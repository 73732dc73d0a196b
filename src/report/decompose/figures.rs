//! The figures of a decomposition, gathered in the pass that writes its rows. Nothing is read for them, and
//! they hold about 300 kB.

use crate::decompose::{Cleaner, DecomposeModel, Split, Totals};
use crate::math::vector::{argmax, energy};
use crate::math::{Matrix, Real, dense};
use crate::table::Window;

/// The most rows and features in the heat maps: a cell is then two pixels by three.
const MAX_GRID_ROWS: usize = 160;
const MAX_GRID_FEATURES: usize = 114;

/// The most steps in the chart of scores.
const MAX_RANGES: usize = 340;

/// The cells in the list of the worst.
const WORST_CELLS: usize = 10;

pub struct DecomposeFigures {
    /// The root mean square of the heat maps' rows along each direction of the basis.
    pub strengths: Vec<f32>,
    /// The same for noise along any one direction.
    pub noise: f32,
    /// The score that sound rows stay under.
    pub score_limit: f32,
    /// Evenly spaced rows and features in standard units, with NaN where a cell is missing.
    pub input: Matrix,
    /// The same cells of the low-rank part.
    pub low_rank: Matrix,
    /// And of the sparse part.
    pub sparse: Matrix,
    /// Equal runs of rows, in order.
    pub ranges: Vec<RowRange>,
    /// Highest score first.
    pub worst_rows: Vec<ScoredRow>,
    /// Furthest from their expected values first.
    pub worst_cells: Vec<WrongCell>,
}

pub struct WrongCell {
    pub row: usize,
    pub feature: usize,
    pub observed: f64,
    pub expected: f64,
    pub z: f32,
}

/// The scores of a run of rows.
#[derive(Clone, Copy, Default)]
pub struct RowRange {
    /// The count of rows that have a score.
    pub scored: usize,
    pub sum: f64,
    pub highest: f32,
}

pub struct ScoredRow {
    pub row: usize,
    pub score: f32,
    pub corrupted: usize,
    /// The name and `z` of the cell that stands out most, if any does.
    pub worst_cell: Option<(String, f32)>,
}

/// The cells of the heat maps.
#[derive(Clone)]
pub struct Grid {
    rows: Vec<usize>,
    features: Vec<usize>,
}

impl Grid {
    fn new(rows: usize, features: usize) -> Self {
        let spaced = |all: usize, most: usize| (0..most.min(all)).map(|i| i * all / most.min(all)).collect();
        Self { rows: spaced(rows, MAX_GRID_ROWS), features: spaced(features, MAX_GRID_FEATURES) }
    }

    /// The places of its rows in a block of `count` rows.
    fn within(&self, first_row: usize, count: usize) -> impl Iterator<Item = usize> {
        let [start, end] =
            [first_row, first_row + count].map(|row| self.rows.partition_point(|&own| own < row));
        self.rows[start..end].iter().map(move |row| row - first_row)
    }

    /// Its cells in the block of `window`, in standard units.
    pub fn pick(&self, window: &Window, cleaner: &Cleaner) -> Matrix {
        let rows: Vec<usize> = self.within(window.first_row, window.block.len()).collect();
        Matrix::from_fn(rows.len(), self.features.len(), |i, j| {
            cleaner.standardize(
                self.features[j],
                window.values[(window.block.start + rows[i], self.features[j])],
            )
        })
    }
}

/// What the blocks so far give.
pub struct Gatherer<'a> {
    model: &'a DecomposeModel,
    pub grid: Grid,
    rows: usize,
    input: Matrix,
    coefficients: Matrix,
    /// The grid's cells that stand out.
    corrupted: Vec<(usize, usize)>,
    ranges: Vec<RowRange>,
    worst: Vec<ScoredRow>,
    worst_cells: Vec<WrongCell>,
}

impl<'a> Gatherer<'a> {
    pub fn new(model: &'a DecomposeModel, rows: usize) -> Self {
        let grid = Grid::new(rows, model.features().len());
        Self {
            input: Matrix::zeros(0, grid.features.len()),
            coefficients: Matrix::zeros(0, model.rank()),
            corrupted: Vec::new(),
            ranges: vec![RowRange::default(); MAX_RANGES.min(rows)],
            worst: Vec::new(),
            worst_cells: Vec::new(),
            model,
            grid,
            rows,
        }
    }

    /// Adds the next block, which `totals` has counted. `shown` is what the grid picked of it.
    pub fn add<T: Real>(&mut self, first_row: usize, split: &Split<T>, shown: &Matrix, totals: &Totals) {
        let sparse = &split.sparse;
        let cells_of = |row: usize| {
            let start = sparse.row.partition_point(|&other| (other as usize) < row);
            start..start + split.corrupted[row] as usize
        };
        for row in self.grid.within(first_row, split.scores.len()) {
            let columns = cells_of(row)
                .filter_map(|cell| self.grid.features.binary_search(&(sparse.feature[cell] as usize)).ok());
            self.corrupted.extend(columns.map(|column| (self.coefficients.rows(), column)));
            self.coefficients.push_row(split.coefficients.row(row));
        }
        self.input.append(shown);

        let steps = self.ranges.len() as f64 / self.rows as f64;
        for (row, &score) in (first_row..).zip(&split.scores).filter(|(_, score)| !score.is_nan()) {
            let range = &mut self.ranges[((row as f64 + 0.5) * steps) as usize];
            range.scored += 1;
            range.sum += f64::from(score);
            range.highest = range.highest.max(score);
        }

        for (line, &z) in sparse.z.iter().enumerate() {
            if self.worst_cells.get(WORST_CELLS - 1).is_none_or(|least| z.abs() > least.z.abs()) {
                let cell = WrongCell {
                    row: first_row + sparse.row[line] as usize,
                    feature: sparse.feature[line] as usize,
                    observed: sparse.observed[line].into(),
                    expected: sparse.expected[line].into(),
                    z,
                };
                self.worst_cells
                    .insert(self.worst_cells.partition_point(|other| other.z.abs() >= z.abs()), cell);
                self.worst_cells.truncate(WORST_CELLS);
            }
        }

        self.worst.retain(|worst| totals.worst.iter().any(|&(row, _)| row == worst.row));
        for (place, &(row, score)) in
            totals.worst.iter().enumerate().filter(|(_, (row, _))| *row >= first_row)
        {
            let cells = cells_of(row - first_row);
            let worst_cell = (!cells.is_empty()).then(|| {
                let cell = cells.start + argmax(sparse.z[cells.clone()].iter().map(|z| z.abs()));
                (self.model.features().name(sparse.feature[cell] as usize), sparse.z[cell])
            });
            self.worst.insert(place, ScoredRow { row, score, corrupted: cells.len(), worst_cell });
        }
    }

    pub fn finish(self) -> DecomposeFigures {
        let Self { model, grid, input, .. } = self;
        let fitted = dense::product(&self.coefficients, &model.basis().select_cols(&grid.features));
        // As in the results, what could not be fitted is passed through.
        let low_rank = Matrix::from_fn(input.rows(), input.cols(), |i, j| {
            let modelled = model.noise()[grid.features[j]].is_finite() && !fitted[(i, j)].is_nan();
            if modelled { fitted[(i, j)] } else { input[(i, j)] }
        });
        let mut sparse = Matrix::zeros(input.rows(), input.cols());
        self.corrupted.iter().for_each(|&cell| sparse[cell] = input[cell] - low_rank[cell]);
        let noise: Vec<f32> = model.noise().iter().copied().filter(|noise| noise.is_finite()).collect();
        let strength = |k: usize| {
            let fitted: Vec<f32> = self.coefficients.column(k).filter(|value| !value.is_nan()).collect();
            (energy(&fitted) / fitted.len().max(1) as f32).sqrt()
        };
        DecomposeFigures {
            strengths: (0..model.rank()).map(strength).collect(),
            noise: (energy(&noise) / noise.len().max(1) as f32).sqrt(),
            score_limit: model.score_limit(),
            ranges: self.ranges,
            worst_rows: self.worst,
            worst_cells: self.worst_cells,
            input,
            low_rank,
            sparse,
        }
    }
}
