//! What the report shows of a decomposition, gathered in the pass over every row. Nothing is read
//! for it, and it holds about 300 kB.

use super::page::{BadRow, Figures, Stretch};
use crate::decompose::{DecomposeModel, Split, Tally};
use crate::math::vector::{argmax, energy};
use crate::math::{Matrix, dense};
use crate::table::Block;

/// The most rows and features in the heat maps: a cell is then two pixels by three.
const ROWS: usize = 160;
const FEATURES: usize = 114;

/// The most steps in the chart of scores.
const STRETCHES: usize = 340;

/// The cells of the heat maps.
pub struct Grid {
    rows: Vec<usize>,
    features: Vec<usize>,
}

impl Grid {
    pub fn new(rows: usize, features: usize) -> Self {
        let spaced = |all: usize, most: usize| (0..most.min(all)).map(|i| i * all / most.min(all)).collect();
        Self { rows: spaced(rows, ROWS), features: spaced(features, FEATURES) }
    }

    /// The places of its rows in a block of `count` rows.
    fn within(&self, first_row: usize, count: usize) -> impl Iterator<Item = usize> {
        let [start, end] =
            [first_row, first_row + count].map(|row| self.rows.partition_point(|&own| own < row));
        self.rows[start..end].iter().map(move |row| row - first_row)
    }

    /// Its cells in `block`, each made `standard` with its feature.
    pub fn pick(&self, block: &Block, standard: impl Fn(usize, f32) -> f32) -> Matrix {
        let rows: Vec<usize> = self.within(block.first_row, block.values.rows()).collect();
        Matrix::from_fn(rows.len(), self.features.len(), |i, j| {
            standard(self.features[j], block.values[(rows[i], self.features[j])])
        })
    }
}

/// What the blocks so far give.
pub struct Gatherer<'a> {
    model: &'a DecomposeModel,
    grid: Grid,
    rows: usize,
    input: Matrix,
    coefficients: Matrix,
    /// The grid's cells that stand out.
    corrupted: Vec<(usize, usize)>,
    stretches: Vec<Stretch>,
    worst: Vec<BadRow>,
}

impl<'a> Gatherer<'a> {
    pub fn new(model: &'a DecomposeModel, rows: usize) -> Self {
        let grid = Grid::new(rows, model.features().len());
        Self {
            input: Matrix::zeros(0, grid.features.len()),
            coefficients: Matrix::zeros(0, model.rank()),
            corrupted: Vec::new(),
            stretches: vec![Stretch::default(); STRETCHES.min(rows)],
            worst: Vec::new(),
            model,
            grid,
            rows,
        }
    }

    /// Adds the next block, which `tally` has counted.
    pub fn add<T>(&mut self, first_row: usize, split: &Split<T>, tally: &Tally) {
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
        self.input.append(&split.glimpse);

        let steps = self.stretches.len() as f64 / self.rows as f64;
        for (row, &score) in (first_row..).zip(&split.scores).filter(|(_, score)| !score.is_nan()) {
            let stretch = &mut self.stretches[((row as f64 + 0.5) * steps) as usize];
            stretch.scored += 1;
            stretch.sum += f64::from(score);
            stretch.highest = stretch.highest.max(score);
        }

        self.worst.retain(|bad| tally.worst.iter().any(|worst| worst.row == bad.row));
        for (place, worst) in tally.worst.iter().enumerate().filter(|(_, worst)| worst.row >= first_row) {
            let cells = cells_of(worst.row - first_row);
            let worst_cell = (!cells.is_empty()).then(|| {
                let cell = cells.start + argmax(sparse.z[cells.clone()].iter().map(|z| z.abs()));
                (self.model.features().name(sparse.feature[cell] as usize), sparse.z[cell])
            });
            self.worst.insert(
                place,
                BadRow { row: worst.row, score: worst.score, corrupted: cells.len(), worst_cell },
            );
        }
    }

    /// `strengths` are those of the model's directions.
    pub fn finish(self, tally: &Tally, strengths: &[f32]) -> Figures {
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
        let feature = |j: usize| (model.features().name(j), tally.by_feature[j]);
        Figures {
            strengths: strengths.to_vec(),
            noise: (energy(&noise) / noise.len().max(1) as f32).sqrt(),
            corrupted_cells: tally.corrupted(),
            missing_cells: tally.missing,
            unexplained_rows: tally.unexplained,
            stretches: self.stretches,
            worst_rows: self.worst,
            worst_features: tally.worst_features().into_iter().map(feature).collect(),
            input,
            low_rank,
            sparse,
        }
    }
}
