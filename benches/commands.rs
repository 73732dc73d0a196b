//! Whole commands, from Parquet to a result folder. Run with `cargo bench`.

use divan::Bencher;
use divan::counter::ItemsCount;
use subseg::generate::{Generator, LowRank, Recipe, Subspaces};
use subseg::table::Selection;
use subseg::{DecomposeOptions, Job, Result, Runtime, SegmentOptions, Summary};

fn main() {
    divan::main();
}

/// Times `command` on a generated table, with no column carried.
fn time(
    bencher: Bencher,
    table: Generator,
    rows: usize,
    command: impl Fn(&Job, &Runtime) -> Result<Summary>,
) {
    let runtime = Runtime::default();
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("table.parquet");
    table.write(rows, &input, &runtime).unwrap();
    let selection = Selection { keep: Some(Vec::new()), ..Selection::default() };
    bencher.counter(ItemsCount::new(rows)).with_inputs(|| tempfile::tempdir().unwrap()).bench_local_refs(
        |output| {
            let job = Job { selection: selection.clone(), ..Job::new(&input, output.path().join("result")) };
            command(&job, &runtime).unwrap()
        },
    );
}

#[divan::bench(sample_count = 5)]
fn segment(bencher: Bencher) {
    let recipe = Recipe::Subspaces(Subspaces { clusters: 10, dimension: 6, noise: 0.05 });
    let table = Generator::new(recipe, 128, 0).unwrap();
    let options = SegmentOptions { clusters: Some(10), ..SegmentOptions::default() };
    time(bencher, table, 200_000, |job, runtime| subseg::segment(job, &options, runtime));
}

#[divan::bench(sample_count = 5, args = [true, false])]
fn decompose(bencher: Bencher, low_rank: bool) {
    let recipe = Recipe::LowRank(LowRank { rank: 10, corrupted: 0.05, missing: 0.0, noise: 0.0 });
    let table = Generator::new(recipe, 300, 0).unwrap();
    time(bencher, table, 50_000, |job, runtime| {
        subseg::decompose(job, &DecomposeOptions::default(), low_rank, runtime)
    });
}
