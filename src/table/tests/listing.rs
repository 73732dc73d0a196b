//! Which files make a table, and in what order.

use std::os::unix::fs::symlink;

use arrow::array::{Int64Array, StringArray, StructArray};
use serde_json::{Value, json};

use super::*;

/// The files that `paths` list, as paths within the setup's folder.
fn listed(setup: &Setup, paths: &[&str]) -> Result<Vec<String>> {
    let inputs = Inputs::list(&Vec::from_iter(paths.iter().map(|path| setup.scratch.path(path))), is_result)?;
    let within = |path: &Path| path.strip_prefix(setup.scratch.folder()).unwrap().display().to_string();
    Ok(inputs.files().into_iter().map(within).collect())
}

fn with_files(names: &[&str]) -> Setup {
    let setup = Setup::new();
    names.iter().for_each(|name| _ = setup.file(name, "data"));
    setup
}

fn commit(setup: &Setup, version: usize, actions: &[Value]) {
    let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
    setup.file(&format!("t/_delta_log/{version:020}.json"), lines);
}

fn add(path: &str) -> Value {
    json!({"add": {"path": path, "size": 4, "deletionVector": null}})
}

/// A Parquet file of the log, with one `action` for each of `paths`.
fn checkpoint(setup: &Setup, name: &str, action: &str, paths: &[&str]) {
    let files = batch([
        ("size", Arc::new(Int64Array::from_value(4, paths.len())) as ArrayRef),
        ("path", Arc::new(StringArray::from(paths.to_vec()))),
    ]);
    let actions = batch([(action, Arc::new(StructArray::from(files)) as ArrayRef)]);
    setup.parquet(&format!("t/_delta_log/{name}.parquet"), &actions, None);
}

#[test]
fn files_are_in_the_order_of_their_whole_paths_and_inputs_as_given() {
    let order = ["t/r=us-east/0.csv", "t/r=us.csv", "t/r=us/0.csv", "t/r=us0/0.csv"];
    let setup = with_files(&order);
    for path in ["t", "t/*", "t/**/*.csv"] {
        assert_eq!(listed(&setup, &[path]).unwrap(), order, "{path}");
    }
    assert_eq!(listed(&setup, &["t/r=us0", "t/r=us"]).unwrap(), [order[3], order[2]]);
}

#[test]
fn a_file_of_several_names_is_read_by_its_own() {
    let own = ["t/day=1/0.csv", "t/day=2/0.csv"];
    let setup = with_files(&own);
    symlink("day=2", setup.path("t/current")).unwrap();
    symlink("day=1", setup.path("t/day=0")).unwrap();
    symlink("0.csv", setup.path("t/day=1/-latest.csv")).unwrap();
    symlink("..", setup.path("t/day=1/up")).unwrap();
    std::fs::hard_link(setup.path(own[1]), setup.path("t/day=2/1.csv")).unwrap();
    for paths in [&["t"][..], &["t/*/*.csv"], &["t", "t"], &[own[0], "t"]] {
        assert_eq!(listed(&setup, paths).unwrap(), own, "{paths:?}");
    }
    assert_eq!(listed(&setup, &["t/current"]).unwrap(), ["t/current/0.csv"]);
}

#[test]
fn partitions_that_share_a_stored_file_are_different_rows() {
    let setup = with_files(&["blob"]);
    let names = ["t/site=a/0.csv", "t/site=b/0.csv"];
    names.iter().for_each(|name| symlink("../../blob", setup.path(name)).unwrap());
    assert_eq!(listed(&setup, &["t"]).unwrap(), names);
}

#[test]
fn a_hugging_face_dataset_is_its_saved_files() {
    let step =
        ["t/cache-5f0c1d2e3a4b6c7d_00000_of_00002.arrow", "t/cache-5f0c1d2e3a4b6c7d_00001_of_00002.arrow"];
    let saved = "t/data-00000-of-00001.arrow";
    let setup = with_files(&[step[0], step[1], saved, "t/cache-0123456789abcdef.arrow"]);
    assert_eq!(listed(&setup, &["t"]).unwrap(), [saved]);
    setup.file("t/data-00000-of-00002.arrow", "stale");
    setup.file("t/tmpx1y2", [0xff, 0xff, 0xff, 0xff, 0]);
    setup.file("t/state.json", json!({"_data_files": [{"filename": saved[2..]}]}).to_string());
    for paths in [&["t"][..], &["t/*.arrow"], &[step[0], saved]] {
        assert_eq!(listed(&setup, paths).unwrap(), [saved], "{paths:?}");
    }
    assert_eq!(listed(&setup, &["t/cache-5f*"]).unwrap(), step);
    assert_refused(listed(&setup, &["t/cache-*"]), 3, &["several steps"]);
    let plain = ["t/cache-hits.arrow", "t/load.arrow"];
    assert_eq!(listed(&with_files(&plain), &["t"]).unwrap(), plain);
}

#[test]
fn a_delta_table_is_its_current_files_by_any_way_in() {
    let current = ["t/d=a b/new.parquet", "t/d=c/kept.parquet"];
    let setup = with_files(&[current[0], current[1], "t/d=a b/old.parquet", "t/d=c/uncommitted.parquet"]);
    let metadata = json!({"metaData": {"partitionColumns": ["d"], "configuration": {}}});
    commit(&setup, 0, &[metadata, add("d=a%20b/old.parquet"), add("d=c/kept.parquet")]);
    commit(&setup, 1, &[add("d=a%20b/new.parquet"), json!({"remove": {"path": "d=a%20b/old.parquet"}})]);
    symlink("t/d=c", setup.path("today")).unwrap();
    for path in ["t", "t/*", "t/*/*.parquet"] {
        assert_eq!(listed(&setup, &[path]).unwrap(), current, "{path}");
    }
    assert_eq!(listed(&setup, &["t/d=a b", current[1]]).unwrap(), current);
    assert_eq!(listed(&setup, &["today"]).unwrap(), ["today/kept.parquet"]);
    assert_refused(listed(&setup, &["t/d=a b/old.parquet"]), 3, &["old.parquet", "Delta", "quoted pattern"]);
    let others = ["t/export.csv", "t/out/clean.parquet"];
    others.iter().chain(&["t/out/summary.json"]).for_each(|name| _ = setup.file(name, "data"));
    assert_eq!(listed(&setup, &others).unwrap(), others);
    std::fs::remove_file(setup.path(current[1])).unwrap();
    for path in ["t", "t/*/*.parquet"] {
        assert_refused(listed(&setup, &[path]), 3, &["kept.parquet", "log", "missing"]);
    }
}

#[test]
fn a_delta_log_starts_from_its_last_whole_checkpoint() {
    let setup = with_files(&["t/a.parquet", "t/b.parquet", "t/c.parquet", "t/d.parquet"]);
    let files = || listed(&setup, &["t"]).map(|files| files.join(" "));
    commit(&setup, 6, &[add("b.parquet")]);
    assert_refused(files(), 3, &["Delta", "commit 0 is missing"]);
    checkpoint(&setup, "5.checkpoint", "add", &["a.parquet"]);
    checkpoint(&setup, "7.checkpoint.1.2", "add", &["c.parquet"]);
    assert_eq!(files().unwrap(), "t/a.parquet t/b.parquet");
    checkpoint(&setup, "7.checkpoint.2.2", "add", &["b.parquet"]);
    assert_eq!(files().unwrap(), "t/b.parquet t/c.parquet");
    checkpoint(&setup, "8.checkpoint.80a083e8", "sidecar", &["side.parquet"]);
    checkpoint(&setup, "_sidecars/side", "add", &["d.parquet"]);
    assert_eq!(files().unwrap(), "t/d.parquet");
    setup.file("t/_delta_log/9.json", r#"{"add": {"pa"#);
    assert_refused(files(), 3, &["Delta", "9.json"]);
}

#[test]
fn a_delta_table_whose_files_are_not_its_rows_is_refused() {
    let setup = with_files(&["t/a.parquet"]);
    commit(&setup, 0, &[add("a.parquet")]);
    let deleted = json!({"add": {"path": "a.parquet", "deletionVector": {"pathOrInlineDv": "x"}}});
    for (actions, words) in [
        (vec![deleted, json!({"remove": {"path": "a.parquet"}})], "deletion vectors"),
        (
            vec![json!({"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}})],
            "column mapping",
        ),
        (vec![json!({"metaData": {"partitionColumns": ["day"]}})], "partitions"),
        (vec![json!({"protocol": {"readerFeatures": ["timestampNtz", "novel"]}})], "novel"),
        (vec![add("s3://lake/b.parquet")], "outside"),
    ] {
        commit(&setup, 1, &actions);
        assert_refused(listed(&setup, &["t"]), 3, &["Delta", words, "export"]);
    }
}

#[test]
fn an_iceberg_table_is_read_only_while_all_its_files_are_current() {
    let files = ["t/data/a.parquet", "t/data/b.parquet"];
    let setup = with_files(&files);
    let write = |version: &str, count: &str, deletes: &str, name: &str| {
        let schema = |id, name| json!({"schema-id": id, "fields": [{"id": 1, "name": name}]});
        let summary = json!({"total-data-files": count, "total-delete-files": deletes});
        let metadata = json!({
            "current-schema-id": 1, "schemas": [schema(0, "x"), schema(1, name)],
            "current-snapshot-id": 7, "snapshots": [{"snapshot-id": 6}, {"snapshot-id": 7, "summary": summary}],
        });
        setup.file(&format!("t/metadata/{version}.metadata.json"), metadata.to_string());
    };
    write("v9", "2", "0", "x");
    assert_eq!(listed(&setup, &["t"]).unwrap(), files);
    for (count, deletes, name) in [("1", "0", "x"), ("2", "1", "x"), ("2", "0", "renamed")] {
        write("00010-id", count, deletes, name);
        for path in ["t", "t/data", "t/*/*.parquet", files[0]] {
            assert_refused(listed(&setup, &[path]), 3, &["Iceberg", "export"]);
        }
    }
}

#[test]
fn other_versioned_tables_are_refused() {
    for (marks, format) in
        [([".hoodie/a", ".hoodie/b"], "Hudi"), (["schema/schema-0", "snapshot/LATEST"], "Paimon")]
    {
        assert_refused(
            listed(&with_files(&[marks[0], marks[1], "d=1/a.parquet"]), &["d=1"]),
            3,
            &[format, "export"],
        );
    }
}
