//! The stages of `decompose`, on 50,000 rows of 300 features and rank 10 with 5% of the cells corrupted.

use divan::Bencher;
use divan::counter::ItemsCount;
use subseg::decompose::Cleaner;
use subseg::generate::{Generator, LowRank, Recipe};
use subseg::math::{Matrix, Random};
use subseg::table::bench::{self, View};
use subseg::table::{Selection, Table};
use subseg::{DecomposeModel, DecomposeOptions, Job, Runtime, Sampling};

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

/// Uniform sampling is the blind draw and its pursuit; adaptive adds one survey.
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
    bencher.bench_local(|| subseg::decompose::pursuit::informative(&loadings, 150, &runtime).unwrap());
}

/// On one thread, for each share of missing cells.
#[divan::bench(sample_count = 20, args = [0.0, 0.2, 0.5])]
fn row_fit(bencher: Bencher, missing: f64) {
    let runtime = Runtime::default();
    let table = table(missing, &runtime);
    let model = DecomposeModel::fit(&table, &DecomposeOptions::default(), &runtime).unwrap().0;
    let rows: Vec<usize> = (0..bench::block_rows(&table)).collect();
    let block = bench::read(&table, &rows, &runtime).unwrap();
    let cleaner = Cleaner::new(&model, View::default());
    let mut state = cleaner.state();
    bencher
        .counter(ItemsCount::new(rows.len()))
        .bench_local(|| cleaner.split::<f32>(&mut state, &block, true));
}

/// From Parquet to Parquet.
#[divan::bench(sample_count = 5)]
fn whole(bencher: Bencher) {
    let folder = tempfile::tempdir().unwrap();
    let runtime = Runtime::default();
    let input = folder.path().join("input.parquet");
    generator(0.0).write(ROWS, &input, &runtime).unwrap();
    let selection = Selection { keep: Some(Vec::new()), ..Selection::default() };
    bencher.counter(ItemsCount::new(ROWS)).with_inputs(|| tempfile::tempdir().unwrap()).bench_local_refs(
        |output| {
            let job = Job { selection: selection.clone(), ..Job::new(&input, output.path().join("result")) };
            subseg::decompose(&job, &DecomposeOptions::default(), true, &runtime).unwrap()
        },
    );
}
