//! The stages of `decompose`, on 50,000 rows of 300 features and rank 10 with 5% of the cells corrupted.

use divan::Bencher;
use divan::counter::ItemsCount;
use subseg::bench::{self, Cleaner, Random};
use subseg::generate::{Generator, LowRank, Recipe};
use subseg::math::Matrix;
use subseg::table::{Selection, Table};
use subseg::{DecomposeModel, DecomposeOptions, Runtime, Sampling};
use subseg::{Order, Parts};

const ROWS: usize = 50_000;
const FEATURES: usize = 300;

fn generator(missing: f64) -> Generator {
    Generator::new(Recipe::LowRank(LowRank { rank: 10, corrupted: 0.05, missing, noise: 0.0 }), FEATURES, 0)
        .unwrap()
}

fn table(missing: f64, runtime: &Runtime) -> Table {
    Table::from_batches(vec![generator(missing).block(0, ROWS)], &Selection::default(), None, runtime)
        .unwrap()
}

/// Uniform sampling is one sample and its pursuit; adaptive adds one survey.
#[divan::bench(sample_count = 10, args = [Sampling::Uniform, Sampling::Adaptive])]
fn pursuit(bencher: Bencher, sampling: Sampling) {
    let runtime = Runtime::default();
    let table = table(0.0, &runtime);
    let options = DecomposeOptions { sampling, ..DecomposeOptions::default() };
    bencher.bench_local(|| DecomposeModel::fit(&table, &options, &runtime).unwrap());
}

#[divan::bench(sample_count = 10)]
fn informative_features(bencher: Bencher) {
    let loadings: Matrix = Random::new(0, "").gaussian(10_000, 50);
    let runtime = Runtime::default();
    bencher.bench_local(|| bench::informative(&loadings, 150, &runtime).unwrap());
}

/// On one thread, for each share of missing cells.
#[divan::bench(sample_count = 20, args = [0.0, 0.2, 0.5])]
fn clean_rows(bencher: Bencher, missing: f64) {
    let runtime = Runtime::default();
    let table = table(missing, &runtime);
    let model = DecomposeModel::fit(&table, &DecomposeOptions::default(), &runtime).unwrap().0;
    let block = bench::read(&table, &Vec::from_iter(0..1000), &runtime).unwrap().cast();
    let cleaner = Cleaner::new(&model, Order::Kept);
    let mut state = cleaner.state();
    bencher
        .counter(ItemsCount::new(block.rows()))
        .bench_local(|| cleaner.split::<f32>(&mut state, &block, 0..block.rows(), Parts::ALL));
}
