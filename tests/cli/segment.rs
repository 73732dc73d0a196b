//! `segment`, `score`, and `apply` with a model of `segment`.

use arrow::array::AsArray;

use subseg::math::Matrix;

use crate::harness::{Sandbox, accuracy, warnings};
use crate::random::{Random, product};

/// Rows from random subspaces of 30 features, in order of subspace. The subspaces do not depend on `seed`.
fn draw(sizes: &[usize], seed: u64) -> (Matrix, Vec<usize>) {
    draw_from(300, sizes, seed)
}

/// The same, from the subspaces that `family` decides.
fn draw_from(family: u64, sizes: &[usize], seed: u64) -> (Matrix, Vec<usize>) {
    let mut random = Random::new(seed);
    let mut rows = Matrix::zeros(0, 30);
    let mut truth = Vec::new();
    for (cluster, &size) in sizes.iter().enumerate() {
        let basis = Random::new(family + cluster as u64).orthonormal(3, 30);
        rows.append(&product(&random.gaussian(size, 3), &basis));
        truth.extend(vec![cluster; size]);
    }
    (rows.map(|value: f32| value + 0.005 * random.normal() as f32), truth)
}

#[test]
fn both_methods_find_generated_subspaces_and_their_count() {
    let sandbox = Sandbox::new();
    sandbox.run(
        "generate subspaces -o t.parquet --rows 5000 --features 40 --clusters 5 --dimension 4 --noise 0.01",
    );
    for options in ["--method auto", "--method lrss", "--method lrss --clusters 5 --rank 20 --neighbors 5"] {
        let summary = sandbox.run(&format!("segment t.parquet -o r --overwrite {options}"));
        assert_eq!((&summary["clusters"], &summary["rank"]), (&5.into(), &20.into()), "{options}");
        assert!(warnings(&summary).is_empty());
        assert!(sandbox.run("score r --truth label")["accuracy"].as_f64().unwrap() > 0.995, "{options}");
    }
    let labels = sandbox.read("r/labels.parquet");
    let names: Vec<_> = labels.schema_ref().fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(
        names,
        ["row", "label", "cluster", "residual", "outlier", "missing", "cluster_path", "cluster_confidence"]
    );
    assert_eq!(&labels["label"], &sandbox.read("t.parquet")["label"]);
}

#[test]
fn labels_do_not_depend_on_threads_budget_or_files() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(0);
    // A cloud has no right answer, so any difference in the arithmetic would show.
    let rows = Matrix::from_fn(24_000, 9, |_, j| random.normal() as f32 / (1.0 + j as f32));
    sandbox.save("whole.parquet", &rows);
    sandbox.save("a.parquet", &rows.select_rows(0..777));
    sandbox.save("b.parquet", &rows.select_rows(777..24_000));
    sandbox.run("segment whole.parquet --clusters 3 -o one --threads 1");
    sandbox.run("segment a.parquet b.parquet --clusters 3 -o two --threads 5 --memory 96MiB");
    assert_eq!(sandbox.read("one/labels.parquet"), sandbox.read("two/labels.parquet"));
}

#[test]
fn untidy_tables_give_the_clean_result() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(51);
    let (rows, truth) = draw(&[500, 400, 300], 0);
    type Change<'a> = &'a mut dyn FnMut(usize, usize) -> f32;
    let changes: [(&str, Change); 6] = [
        ("missing cells", &mut |i, j| if random.uniform() < 0.15 { f32::NAN } else { rows[(i, j)] }),
        ("units", &mut |i, j| rows[(i, j)] * 10f32.powi(j as i32 % 7 - 3)),
        ("an offset", &mut |i, j| rows[(i, j)] + 300.0 + j as f32),
        ("lengths", &mut |i, j| rows[(i, j)] * 10f32.powi(i as i32 % 41 - 20)),
        ("a constant", &mut |i, j| if j == 0 { 1e6 } else { rows[(i, j)] }),
        ("repeats", &mut |i, j| rows[(if i % 100 < 60 { i / 100 * 100 } else { i }, j)]),
    ];
    for (name, cell) in changes {
        sandbox.save("t.parquet", &Matrix::from_fn(1200, 30, cell));
        let summary = sandbox.run("segment t.parquet -o r --overwrite");
        assert!(
            accuracy(&truth, &sandbox.clusters("r")) > 0.99 && warnings(&summary).is_empty(),
            "{name}: {summary}"
        );
    }
}

#[test]
fn rare_subspaces_are_clusters_and_junk_rows_are_outliers() {
    let sandbox = Sandbox::new();
    let (mut rows, truth) = draw(&[20_000, 6000, 40], 0);
    rows.append(&Random::new(50).gaussian(600, 30));
    rows.push_row(&[0.0; 30]);
    sandbox.save("t.parquet", &rows);
    let summary = sandbox.run("segment t.parquet -o r");
    assert_eq!((&summary["clusters"], &summary["unassigned"]), (&3.into(), &1.into()));
    let clusters = sandbox.clusters("r");
    assert!(clusters[26_000..26_040].iter().all(|&cluster| cluster == Some(2)) && clusters[26_640].is_none());
    assert!(accuracy(&truth, &clusters) > 0.999);
    let outlier = sandbox.read("r/labels.parquet")["outlier"].as_boolean().clone();
    assert!(outlier.slice(26_040, 600).true_count() == 600 && outlier.slice(0, 26_040).true_count() < 260);
}

#[test]
fn two_rare_subspaces_are_not_taken_for_one() {
    let sandbox = Sandbox::new();
    let (rows, truth) = draw(&[50_000, 20_000, 80, 40], 0);
    sandbox.save("t.parquet", &rows);
    for seed in 0..3 {
        assert_eq!(sandbox.run(&format!("segment t.parquet -o r --overwrite --seed {seed}"))["clusters"], 4);
        assert!(accuracy(&truth[70_000..], &sandbox.clusters("r")[70_000..]) > 0.95);
    }
}

#[test]
fn junk_that_outnumbers_a_small_cluster_is_still_flagged() {
    let sandbox = Sandbox::new();
    for family in [300, 310, 320, 330] {
        for sizes in [&[6000, 150][..], &[20_000, 6000, 40]] {
            let (mut rows, truth) = draw_from(family, sizes, 0);
            rows.append(&Random::new(50).gaussian(800, 30));
            sandbox.save("t.parquet", &rows);
            assert_eq!(
                sandbox.run("segment t.parquet -o r --overwrite")["clusters"],
                sizes.len(),
                "{family}"
            );
            let outlier = sandbox.read("r/labels.parquet")["outlier"].as_boolean().clone();
            assert!(outlier.slice(truth.len(), 800).true_count() >= 795, "{family}");
            assert!(outlier.slice(truth.len() - 40, 40).true_count() < 3, "{family}");
        }
    }
}

#[test]
fn robust_sees_through_corrupted_cells() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(53);
    let (rows, truth) = draw(&[900, 600], 0);
    sandbox.save(
        "t.parquet",
        &rows.map(|cell| if random.below(20) == 0 { 20.0 * random.normal() as f32 } else { cell }),
    );
    assert_eq!(sandbox.run("segment t.parquet -o r --robust")["preparation"][0], "repaired");
    sandbox.run("apply r t.parquet -o again");
    assert!(
        accuracy(&truth, &sandbox.clusters("r")) > 0.99 && sandbox.clusters("again") == sandbox.clusters("r")
    );
}

#[test]
fn skewed_coefficients_do_not_multiply_the_count() {
    let sandbox = Sandbox::new();
    let mut random = Random::new(5);
    let mut rows = Matrix::zeros(0, 30);
    for _ in 0..3 {
        let coefficients = Matrix::from_fn(2000, 4, |_, _| -(1.0 - random.uniform()).ln() as f32);
        rows.append(&product(&coefficients, &random.gaussian(4, 30)));
    }
    sandbox.save("t.parquet", &rows.map(|cell| cell + 0.02 * random.normal() as f32));
    assert_eq!(sandbox.run("segment t.parquet -o r")["clusters"], 3);
}

#[test]
fn a_feature_that_never_varied_says_nothing_of_later_rows() {
    let sandbox = Sandbox::new();
    let rows = draw(&[400, 300], 0).0;
    for (name, first, second) in [("old.parquet", 7.0, f32::NAN), ("new.parquet", 8.0, 50.0)] {
        sandbox.save(
            name,
            &Matrix::from_fn(700, 32, |i, j| {
                [first, second].get(j).copied().unwrap_or_else(|| rows[(i, j - 2)])
            }),
        );
    }
    let fitted = sandbox.run("segment old.parquet -o r");
    assert_eq!(sandbox.run("apply r new.parquet -o again")["outliers"], fitted["outliers"]);
}

#[test]
fn a_feature_named_row_keeps_its_place_and_times_are_not_features() {
    let sandbox = Sandbox::new();
    let rows = draw(&[200], 0).0;
    let lines = rows.iter_rows().enumerate().map(|(i, row)| {
        format!("{}.5,{},{},{},{},{}\n", 1_700_000_000 + i / 2, row[0], row[1], row[2], row[3], row[4])
    });
    std::fs::write(sandbox.path("t.csv"), format!("ts,row,a,b,c,d\n{}", lines.collect::<String>())).unwrap();
    assert_eq!(sandbox.run("decompose t.csv -o r")["features"], 5);
    let cleaned = sandbox.read("r/low_rank.parquet");
    let names: Vec<_> = cleaned.schema_ref().fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(names, ["row", "ts", "input_row", "a", "b", "c", "d"]);
}

#[test]
fn noise_gets_a_warning() {
    let sandbox = Sandbox::new();
    for mean in [0.0, 5.0] {
        sandbox.save("t.parquet", &Random::new(0).gaussian(1500, 20).map(|cell: f32| cell + mean));
        assert_eq!(
            warnings(&sandbox.run("segment t.parquet -o r --clusters 4 --overwrite")),
            ["no_structure"]
        );
    }
}

#[test]
fn the_smallest_tables_work() {
    let sandbox = Sandbox::new();
    let identity = Matrix::from_fn(4, 4, |i, j| f32::from(i == j));
    for (rows, clusters) in [
        (Matrix::from_vec(1, 1, vec![3.0]), 1),
        (identity, 4),
        (draw(&[2, 3], 0).0, 5),
        (draw(&[4, 4], 0).0, 2),
    ] {
        sandbox.save("t.parquet", &rows);
        assert_eq!(
            sandbox.run(&format!("segment t.parquet -o r --overwrite --clusters {clusters}"))["clusters"],
            clusters
        );
        let found = sandbox.clusters("r");
        assert!((0..clusters).all(|cluster| found.contains(&Some(cluster))), "{found:?}");
        assert_eq!(sandbox.run("segment t.parquet -o r --overwrite")["unassigned"], 0);
    }
}

#[test]
fn a_model_labels_new_rows_and_sees_drift() {
    let sandbox = Sandbox::new();
    sandbox.save("old.parquet", &draw(&[900, 600, 300], 0).0);
    sandbox.run("segment old.parquet -o fit");
    let (rows, truth) = draw(&[600, 400, 200], 1);
    sandbox.save("new.parquet", &rows);
    assert!(warnings(&sandbox.run("apply fit new.parquet -o same")).is_empty());
    assert_eq!(
        sandbox.clusters("same"),
        truth.iter().map(|&cluster| Some(cluster as i32)).collect::<Vec<_>>()
    );
    sandbox.save("new.parquet", &draw(&[600, 400, 200, 150], 1).0);
    assert_eq!(warnings(&sandbox.run("apply fit new.parquet -o drifted")), ["drift"]);
}

#[test]
fn a_number_goes_only_to_its_own_cluster() {
    let sandbox = Sandbox::new();
    let night = |sizes: &[usize], previous: &str| {
        sandbox.save("t.parquet", &draw(sizes, sizes[1] as u64).0);
        sandbox.run(&format!("segment t.parquet -o r --overwrite{previous}"));
        let mut numbers: Vec<i32> = sandbox.clusters("r").into_iter().flatten().collect();
        numbers.dedup();
        numbers
    };
    assert_eq!(night(&[300, 400, 200], ""), [1, 0, 2]);
    assert_eq!(night(&[500, 100, 0, 300], " --previous r"), [1, 0, 3]);
    assert_eq!(night(&[200, 300, 400, 0], " --previous r"), [1, 0, 2]);
    assert_eq!(night(&[200, 300, 0, 0, 400], " --previous r"), [1, 0, 4]);
}

#[test]
fn bad_input_gets_one_message_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.save("t.parquet", &draw(&[2], 0).0.select_rows([0, 1, 0, 1, 0, 1]));
    sandbox.save("zeros.parquet", &Matrix::zeros(5, 3));
    sandbox.refuses("segment absent.parquet -o r", 3, &["absent.parquet"]);
    sandbox.refuses("segment zeros.parquet -o r", 3, &["zeros"]);
    sandbox.refuses("segment t.parquet -o r --clusters 7", 3, &["clusters"]);
    sandbox.refuses("segment t.parquet -o r --clusters 3", 3, &["2 distinct"]);
    sandbox.refuses("segment t.parquet -o r --clusters 0", 2, &["--clusters"]);
    sandbox.refuses("segment t.parquet -o r --rank 99999", 2, &["--rank"]);
    sandbox.refuses("segment t.parquet -o r --memory 1MiB", 4, &["--memory"]);
    sandbox.refuses("segment t.parquet -o r --scratch r/spill", 2, &["--scratch"]);
    sandbox.refuses("segment t.parquet -o r --clusters 0 --log json", 2, &[r#""event":"error""#]);
    sandbox.refuses("segment t.parquet -o r --previous t.parquet", 3, &["not a model"]);
    sandbox.refuses("generate subspaces -o t.parquet --overwrite", 2, &["did not write"]);
    assert_eq!(sandbox.names(), ["t.parquet", "zeros.parquet"]);
}

#[test]
fn the_stored_result_of_version_1_opens_whole() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/formats"), sandbox.path("formats"))
        .unwrap();
    assert_eq!(sandbox.run("inspect formats/segment-v1")["clusters"], 3);
    assert_eq!(sandbox.run("score formats/segment-v1 --truth label")["accuracy"], 1.0);
    assert!(warnings(&sandbox.run("apply formats/segment-v1 formats/segment-v1.csv -o again")).is_empty());
    assert_eq!(sandbox.clusters("again"), sandbox.clusters("formats/segment-v1"));
    assert_eq!(
        sandbox.paths("again"),
        Vec::from_iter(sandbox.clusters("again").into_iter().map(Vec::from_iter))
    );
    let summary = sandbox.run("segment formats/segment-v1.csv -o next --previous formats/segment-v1");
    assert_eq!(summary["numbers"]["kept"], serde_json::json!([0, 1, 2]));
}
