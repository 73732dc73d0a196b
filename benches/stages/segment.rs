//! The stages of `segment`, on ten noisy 6-dimensional subspaces of 128 features.

use divan::Bencher;
use divan::counter::ItemsCount;
use subseg::bench::{
    self, Affinity, EdgeWeight, Embedding, PieceCount, Points, ROUNDING_RADIUS, Random, SketchProbe,
    Spectrum, connect,
};
use subseg::generate::{Generator, Recipe, Subspaces};
use subseg::math::Matrix;
use subseg::store::Scratch;
use subseg::table::{Selection, Table};
use subseg::{Runtime, SegmentOptions};

const ROWS: usize = 200_000;
const FEATURES: usize = 128;
const RANK: usize = 60;
const AFFINITY: Affinity = Affinity { neighbors: 10, weight: EdgeWeight::Local };

fn generator() -> Generator {
    Generator::new(Recipe::Subspaces(Subspaces { clusters: 10, dimension: 6, noise: 0.05 }), FEATURES, 0)
        .unwrap()
}

fn table(runtime: &Runtime) -> Table {
    Table::from_batches(vec![generator().block(0, ROWS)], &Selection::default(), None, runtime).unwrap()
}

fn rows(runtime: &Runtime) -> Matrix {
    bench::read(&table(runtime), &Vec::from_iter(0..ROWS), runtime).unwrap()
}

fn embedded(runtime: &Runtime) -> Matrix {
    let rows = rows(runtime);
    let spectrum = Spectrum::of_matrix(&rows, FEATURES, &mut Random::new(0, "")).unwrap();
    Embedding::whitened(&spectrum, RANK, RANK).factor(&spectrum).product(&rows)
}

fn scratch() -> Scratch {
    Scratch::temporary(None).unwrap()
}

#[divan::bench(sample_count = 10)]
fn sketch(bencher: Bencher) {
    let block = rows(&Runtime::default()).select_rows(0..2048);
    let probe = SketchProbe::new(&block, FEATURES, &mut Random::new(0, ""));
    let sketcher = probe.sketcher();
    let mut sketch = probe.empty();
    bencher.counter(ItemsCount::new(block.rows())).bench_local(|| sketch.add(&sketcher(&block)));
}

#[divan::bench(sample_count = 10)]
fn store_points(bencher: Bencher) {
    let runtime = Runtime::default();
    let points = embedded(&runtime);
    let stage = bench::stage(&runtime);
    bencher
        .counter(ItemsCount::new(ROWS))
        .bench_local(|| Points::of_matrix(&points, ROUNDING_RADIUS, &scratch(), &stage).unwrap());
}

#[divan::bench(sample_count = 5)]
fn neighbors(bencher: Bencher) {
    let runtime = Runtime::default();
    let embedded = embedded(&runtime);
    let stage = bench::stage(&runtime);
    let stored = || {
        let scratch = scratch();
        (Points::of_matrix(&embedded, ROUNDING_RADIUS, &scratch, &stage).unwrap(), scratch)
    };
    bencher
        .counter(ItemsCount::new(ROWS))
        .with_inputs(stored)
        .bench_local_refs(|(points, scratch)| connect(points, AFFINITY, 0, scratch, &runtime).unwrap());
}

#[divan::bench(sample_count = 5)]
fn cut(bencher: Bencher) {
    let runtime = Runtime::default();
    let scratch = scratch();
    let stage = bench::stage(&runtime);
    let points = Points::of_matrix(&embedded(&runtime), ROUNDING_RADIUS, &scratch, &stage).unwrap();
    let graph = connect(&points, AFFINITY, 0, &scratch, &runtime).unwrap().graph.open(&scratch).unwrap();
    bencher
        .counter(ItemsCount::new(ROWS))
        .bench_local(|| bench::cut(&graph, PieceCount::AtLeast(25), 0, &scratch, &stage).unwrap());
}

#[divan::bench(sample_count = 10)]
fn label(bencher: Bencher) {
    let runtime = Runtime::default();
    let table = table(&runtime);
    let model =
        subseg::segment::fit(&table, &SegmentOptions::default(), None, &scratch(), &runtime).unwrap().model;
    bencher.counter(ItemsCount::new(ROWS)).bench_local(|| model.label(&table, &runtime).unwrap());
}
