use super::*;
use crate::Runtime;
use crate::decompose::pursuit::testing::{clusters, corrupt};
use crate::math::{Matrix, Random};
use crate::store::Scratch;
use crate::table::Table;

fn subspaces(sizes: &[usize], features: usize) -> Table {
    Table::from_matrix(clusters(sizes, features, 2, &mut Random::new(0, "test")))
}

#[test]
fn fits_that_share_a_scratch_folder_each_get_their_own_result() {
    let scratch = Scratch::temporary(None).unwrap();
    let tables = [subspaces(&[200; 2], 12), subspaces(&[150; 4], 20), subspaces(&[150; 3], 20)];
    let fit = |table| fit(table, &SegmentOptions::default(), None, &scratch, &Runtime::default()).unwrap();
    let first = fit(&tables[0]);
    let (second, third) = std::thread::scope(|scope| {
        let other = scope.spawn(|| fit(&tables[1]));
        let own = fit(&tables[2]);
        (other.join().unwrap(), own)
    });
    assert_eq!(std::fs::read_dir(scratch.folder()).unwrap().count(), 0);
    drop(scratch);
    for ((found, table), count) in [first, second, third].iter().zip(&tables).zip([2, 4, 3]) {
        assert_eq!(found.model.clusters().len(), count);
        assert_eq!(found.labels().unwrap(), found.model.label(table, &Runtime::default()).unwrap());
    }
}

#[test]
fn a_resumed_fit_has_the_same_warnings() {
    let root = tempfile::tempdir().unwrap();
    let scratch = Scratch::keyed(root.path().join("scratch"), "key").unwrap();
    let table = subspaces(&[200; 2], 12);
    let options = SegmentOptions { rank: Some(9), clusters: Some(1), ..SegmentOptions::default() };
    let [first, resumed] = [(); 2].map(|()| {
        let runtime = Runtime::default();
        fit::fit_in(&table, &options, None, &scratch, &runtime).unwrap();
        std::mem::take(&mut *runtime.journal())
    });
    assert_eq!(resumed.resumed, ["sketch", "cut", "label"]);
    assert_eq!(first.warnings[0].code, "lower_rank");
    assert_eq!(first.warnings, resumed.warnings);
}

#[test]
fn a_table_of_other_features_is_refused() {
    let runtime = Runtime::default();
    let scratch = Scratch::temporary(None).unwrap();
    let model =
        fit(&subspaces(&[100; 2], 12), &SegmentOptions::default(), None, &scratch, &runtime).unwrap().model;
    assert_eq!(model.label(&subspaces(&[10], 13), &runtime).unwrap_err().status(), 3);
}

#[test]
fn an_empty_matrix_is_refused_by_both_fits() {
    let runtime = Runtime::default();
    let scratch = Scratch::temporary(None).unwrap();
    for (rows, features) in [(0, 6), (6, 0)] {
        let table = Table::from_matrix(Matrix::<f32>::zeros(rows, features));
        let segmented = fit(&table, &SegmentOptions::default(), None, &scratch, &runtime).unwrap_err();
        let decomposed = crate::DecomposeModel::fit(&table, &Default::default(), &runtime).unwrap_err();
        for error in [segmented, decomposed] {
            assert!(error.to_string().contains(&format!("{rows} rows of {features} features")), "{error}");
        }
    }
}

#[test]
fn a_model_of_version_1_loses_nothing_in_version_2() {
    let stored = include_bytes!("../../formats/segment-v1/model.subseg");
    let written = SegmentModel::from_bytes(stored).unwrap().to_bytes();
    // Between the header and the checksum, the same fields come first.
    assert!(written[24..].starts_with(&stored[24..stored.len() - 8]));
    assert_eq!(SegmentModel::from_bytes(&written).unwrap().levels(), [3]);
}

#[test]
fn the_stored_sample_is_written_back_byte_for_byte() {
    let stored = include_bytes!("../../formats/segment-v2.subseg");
    let model = SegmentModel::from_bytes(stored).unwrap();
    let preparation = &model.classifier.preparation;
    assert!(preparation.repair.is_some() && preparation.codes.len() == 1 && model.to_bytes() == stored);
    assert!(preparation.geometry == prepare::Geometry::Positions && model.level() + 1 < model.levels().len());
    assert!(model.earlier.len() == 1 && model.thresholds.foreign.is_some() && model.findings().is_some());
}

#[test]
fn a_stored_robust_model_labels_as_the_fitted_one_does() {
    let mut random = Random::new(1, "test");
    let table = Table::from_matrix(corrupt(&clusters(&[300; 2], 40, 2, &mut random), 0.02, &mut random));
    let runtime = Runtime::default();
    let options = SegmentOptions { robust: true, ..SegmentOptions::default() };
    let model = fit(&table, &options, None, &Scratch::temporary(None).unwrap(), &runtime).unwrap().model;
    let opened = SegmentModel::from_bytes(&model.to_bytes()).unwrap();
    assert!(opened.classifier.preparation.repair.is_some());
    assert_eq!(opened.label(&table, &runtime).unwrap(), model.label(&table, &runtime).unwrap());
}
