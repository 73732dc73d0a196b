use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, RecordBatch};
use arrow::datatypes::{DataType, Field};

use super::sample::RowSample;
use super::task::Work;
use super::*;
use crate::math::{Matrix, Random, dense};
use crate::store::Scratch;
use crate::table::{Features, Table};
use crate::{DecomposeOptions, Result, Runtime, Sampling, SegmentModel, SegmentOptions};

const FEATURES: usize = 30;

fn features() -> Features {
    Features::Vector { name: "x".into(), length: FEATURES }
}

/// So many rows from each of some subspaces of three dimensions, one subspace after the other.
fn subspaces(sizes: &[usize], seed: u64) -> Matrix {
    let mut random = Random::new(seed, "test");
    let mut rows = Matrix::zeros(0, FEATURES);
    for &size in sizes {
        rows.append(&dense::product(&random.gaussian(size, 3), &random.gaussian(3, FEATURES)));
    }
    rows.map(|cell: f32| cell + 0.01 * random.normal() as f32)
}

fn batch(rows: Matrix) -> RecordBatch {
    let item = Field::new_list_field(DataType::Float32, true);
    let cells = Float32Array::from(rows.into_values());
    let vectors = FixedSizeListArray::new(item.into(), FEATURES as i32, Arc::new(cells), None);
    RecordBatch::try_from_iter([("x", Arc::new(vectors) as ArrayRef)]).unwrap()
}

/// Executors that hold `rows` shuffled, in `count` partitions and an empty one, and exchange only bytes.
fn executors(rows: &Matrix, count: usize) -> impl FnMut(&Task) -> Result<Partial> {
    let mut order = Vec::from_iter(0..rows.rows());
    Random::new(count as u64, "test").shuffle(&mut order);
    let batches =
        |part: &[usize]| part.chunks(700).map(|some| batch(rows.select_rows(some.to_vec()))).collect();
    let partitions: Vec<Vec<_>> =
        order.chunks(order.len().div_ceil(count)).map(batches).chain([vec![]]).collect();
    let runtime = Runtime::new(None, Some(1));
    move |task| {
        let task = Task::from_bytes(&task.to_bytes())?;
        let run = |batches: &Vec<_>| {
            Partial::from_bytes(&task.run(batches.iter().cloned().map(Ok), &runtime)?.to_bytes())
        };
        partitions.iter().map(run).reduce(|all, next| Ok(all?.merge(next?))).unwrap()
    }
}

#[test]
fn a_sample_is_of_distinct_rows_whatever_their_partitions() {
    let mut rows = subspaces(&[3000], 0);
    rows.append(&rows.clone());
    let sampled = |count| {
        let mut executors = executors(&rows, count);
        let mut run =
            |sample| executors(&Task { features: features(), sample, work: Work::Sample }).unwrap().sample;
        let larger = run(RowSample::new(500, 7)).larger(1000);
        run(larger).into_matrix().unwrap()
    };
    let sample = sampled(1);
    assert_eq!(sample.rows(), 1000);
    assert!(sample == sampled(2) && sample == sampled(13));
    let distinct: std::collections::HashSet<_> = sample.column(0).map(f64::to_bits).collect();
    assert_eq!(distinct.len(), 1000);
}

#[test]
fn a_subspace_too_rare_for_the_sample_is_found_whatever_the_partitions() {
    let sizes = [9000, 7000, 4000, 40];
    let runtime = Runtime::default();
    let rows = subspaces(&sizes, 0);
    let truth: Vec<_> = (0..).zip(sizes).flat_map(|(cluster, size)| vec![Some(cluster); size]).collect();
    for (count, clusters) in [(1, None), (9, None), (4, Some(4)), (2, None), (3, None)] {
        let options = SegmentOptions { clusters, seed: count as u64, ..Default::default() };
        let scratch = Scratch::temporary(None).unwrap();
        let model =
            segment(&features(), &options, Some(1000), &mut executors(&rows, count), &scratch, &runtime);
        let labels = model.unwrap().label(&Table::from_matrix(rows.clone()), &runtime).unwrap();
        assert!(labels.cluster == truth, "{count} partitions");
    }
}

#[test]
fn a_refit_is_the_same_whatever_the_partitions_and_a_rare_subspace_keeps_its_number() {
    let runtime = Runtime::default();
    let scratch = Scratch::temporary(None).unwrap();
    let path = scratch.folder().join("previous");
    let fit = |rows: &Matrix, count, previous: Option<&SegmentModel>| {
        let previous =
            previous.map(|model| std::fs::write(&path, model.to_bytes()).map(|()| path.clone()).unwrap());
        let options = SegmentOptions { previous, ..Default::default() };
        segment(&features(), &options, Some(1000), &mut executors(rows, count), &scratch, &runtime).unwrap()
    };
    let mut random = Random::new(0, "test");
    let centres: Matrix = random.gaussian(7, FEATURES);
    let blobs = Matrix::from_fn(5000, FEATURES, |i, j| 0.6 * centres[(i % 7, j)] + random.normal() as f32);
    for rows in [blobs, subspaces(&[9000, 7000, 40], 0)] {
        let first = fit(&rows, 1, None);
        let refit = fit(&rows, 2, Some(&first));
        assert!(first.to_bytes() == fit(&rows, 5, None).to_bytes());
        assert!(refit.to_bytes() == fit(&rows, 3, Some(&first)).to_bytes());
        assert_eq!(refit.findings().unwrap().fit.unwrap().numbers.kept, first.clusters());
    }
}

#[test]
fn directions_too_rare_for_the_uniform_sample_are_found_whatever_the_partitions() {
    let rows = subspaces(&[100_000, 30], 1);
    let runtime = Runtime::default();
    let fit = |count, sampling| {
        let options = DecomposeOptions { sampling, ..Default::default() };
        decompose(&features(), &options, &mut executors(&rows, count), &runtime).unwrap()
    };
    let model = fit(1, Sampling::Adaptive);
    assert_eq!((model.rank(), fit(3, Sampling::Uniform).rank()), (6, 3));
    assert!(model.to_bytes() == fit(7, Sampling::Adaptive).to_bytes());
}

#[test]
fn a_message_of_another_release_is_refused() {
    let partial = Partial { sample: RowSample::default(), tally: None, counts: None };
    let error = Partial::from_bytes(&Partial::FORMAT.encode(&("0.0.0", partial))).unwrap_err();
    assert!(error.to_string().contains("the same release"));
}
