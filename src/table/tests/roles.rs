//! Which columns become features, within one file and across several.

use arrow::array::{AsArray, BooleanArray, Date32Array, Float64Array, Int32Array, Int64Array, StringArray};
use arrow::datatypes::{Date32Type, Int32Type, Int64Type};

use super::*;

fn reals() -> ArrayRef {
    Arc::new(Float64Array::from_iter_values((0..40).map(|i| f64::from(i % 7))))
}

fn roles(table: &Table) -> Vec<(&str, Role)> {
    table.columns().iter().map(|column| (&*column.name, column.role)).collect()
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

fn in_memory(batch: &RecordBatch, selection: &Selection, model: Option<&Features>) -> Result<Table> {
    Table::from_batches(vec![batch.clone()], selection, model, &Runtime::default())
}

#[test]
fn keys_labels_and_times_are_not_features() {
    let integers =
        |value: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..40).map(value))) as ArrayRef;
    let mut cases: Vec<(&str, ArrayRef, Role)> = vec![
        ("Unnamed: 0", reals(), Role::Key),
        ("epoch", integers(|i| 60 * i), Role::Key),
        ("count", integers(|i| i.min(38)), Role::Feature),
        ("day", Arc::new(Date32Array::from(vec![3; 40])), Role::Time),
        ("active", Arc::new(BooleanArray::from(vec![true; 40])), Role::Carried),
    ];
    cases.extend(
        ["ID", "user_id", "userId", "CustomerID", "Index", "__index_level_0__"]
            .map(|name| (name, reals(), Role::Key)),
    );
    cases.extend(["date", "Time", "order_date", "orderDate"].map(|name| (name, reals(), Role::Time)));
    cases.extend(["response_time", "sales_to_date", "update"].map(|name| (name, reals(), Role::Feature)));
    cases.extend(["Label", "target", "CLASS"].map(|name| (name, reals(), Role::Label)));
    cases
        .extend(["humid", "HUMID", "identity", "labels_per_hour"].map(|name| (name, reals(), Role::Feature)));
    let table =
        in_memory(&batch(cases.iter().map(|case| (case.0, case.1.clone()))), &Selection::default(), None)
            .unwrap();
    assert_eq!(roles(&table), cases.iter().map(|case| (case.0, case.2)).collect::<Vec<_>>());
}

#[test]
fn options_choose_by_name_and_by_pattern() {
    let flags: ArrayRef = Arc::new(BooleanArray::from(vec![true; 40]));
    let data = batch([("id", reals()), ("a[0]", reals()), ("s1", reals()), ("s2", reals()), ("flag", flags)]);
    let outcome = |features: Option<&[&str]>, exclude: &[&str], keep: Option<&[&str]>| {
        let table = in_memory(
            &data,
            &Selection {
                features: features.map(names),
                exclude: names(exclude),
                keep: keep.map(names),
                ..Selection::default()
            },
            None,
        )?;
        let carried =
            table.carried_schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
        Ok((table.features().clone(), carried))
    };
    let expected = |features, carried| (Features::Named(names(features)), names(carried));
    assert_eq!(
        outcome(Some(&["s*", "flag"]), &["s2"], None).unwrap(),
        expected(&["s1", "flag"], &["id", "a[0]"])
    );
    assert_eq!(outcome(None, &["a[0]"], Some(&[""])).unwrap(), expected(&["s1", "s2"], &[]));
    assert_eq!(outcome(None, &[], Some(&["flag"])).unwrap(), expected(&["a[0]", "s1", "s2"], &["flag"]));
    assert_refused(outcome(None, &["nosuch"], None), 2, &["--exclude", "nosuch"]);
    assert_refused(outcome(None, &["a*", "s*"], None), 3, &["no numeric column"]);
}

#[test]
fn one_vector_column_is_the_features() {
    let vector = vectors(&Matrix::zeros(40, 7));
    let data = batch([("price", reals()), ("title", vector.clone()), ("body", vector)]);
    assert_refused(in_memory(&data, &Selection::default(), None), 3, &["title", "body", "--features"]);
    let table =
        in_memory(&data, &Selection { exclude: names(&["body"]), ..Selection::default() }, None).unwrap();
    assert_eq!(roles(&table), [("price", Role::Carried), ("title", Role::Feature), ("body", Role::Excluded)]);
    let model = Features::Vector { name: "body".into(), length: 20 };
    assert_refused(in_memory(&data, &Selection::default(), Some(&model)), 3, &["length 7", "length 20"]);
}

#[test]
fn a_model_finds_its_features_by_name() {
    let setup = Setup::new();
    let matrix = Matrix::from_vec(1, 3, vec![10.0, 11.0, 12.0]);
    let path = setup.parquet("t", &batch(columns(&matrix)), None);
    let open =
        |features| setup.open_with(&path, &Selection::default(), Some(&Features::Named(names(features))));
    let table = open(&["f2", "gone", "f0"]).unwrap();
    let expected = Matrix::from_vec(1, 3, vec![12.0, f32::NAN, 10.0]);
    assert_same(&setup.scan(&table, View::default()).unwrap(), &expected, "");
    assert_eq!(setup.warnings(), ["absent_features"]);
    assert_eq!(table.columns()[1].role, Role::Carried);
    assert_refused(open(&["gone"]), 3, &["gone"]);
}

#[test]
fn a_model_refuses_a_table_of_other_features() {
    let model = Features::Named(names(&["a", "b"]));
    let table = |width| Table::from_matrix(Matrix::<f32>::zeros(5, width));
    assert!(model.require_in(&table(2)).is_ok());
    assert_refused(model.require_in(&table(3)), 3, &["table has 3 features", "model has 2"]);
    let reversed = RecordBatch::try_from_iter([("b", reals()), ("a", reals())]).unwrap();
    let open = |model| in_memory(&reversed, &Selection::default(), model).unwrap();
    assert_refused(model.require_in(&open(None)), 3, &["another order"]);
    assert!(model.require_in(&open(Some(&model))).is_ok());
}

#[test]
fn a_partitioned_folder_is_one_table() {
    let setup = Setup::new();
    let matrix = Matrix::from_fn(2, 3, |i, j| (3 * i + j) as f32);
    let mut second = columns(&matrix);
    second.reverse();
    second.remove(1);
    second.push(("id".into(), Arc::new(Int64Array::from(vec![1 << 40, 7]))));
    let first = columns(&matrix)
        .into_iter()
        .chain([("id".into(), Arc::new(Int32Array::from(vec![5, 6])) as ArrayRef)]);
    setup.parquet("t/n=01/day=2026-01-02/city=S%C3%A3o Paulo/part.parquet", &batch(first), None);
    let stream = Ipc { is_stream: true, ..ONE_BATCH };
    setup.arrow("t/n=02/day=2026-01-03/city=__HIVE_DEFAULT_PARTITION__/000000_0", &batch(second), stream);
    for junk in [
        "_SUCCESS",
        ".part.crc",
        "_temporary/0.parquet",
        "state.json",
        "README.txt",
        "out/summary.json",
        "out/model.subseg",
        "out/labels.parquet",
    ] {
        setup.file(&format!("t/{junk}"), "junk");
    }
    for path in [setup.path("t"), setup.scratch.path("t/*/*/*/*"), setup.scratch.path("t/[n_o]*")] {
        let table = setup.open(&path).unwrap();
        let mut expected = matrix.select_rows([0, 1, 0, 1]);
        expected[(2, 1)] = f32::NAN;
        expected[(3, 1)] = f32::NAN;
        assert_same(&setup.scan(&table, View::default()).unwrap(), &expected, "");
        assert_eq!(setup.warnings(), ["absent_features"]);
        let carried = setup.carried(&table).unwrap();
        assert_eq!(carried["id"].as_primitive::<Int64Type>().values(), &[5, 6, 1 << 40, 7]);
        assert_eq!(carried["n"].as_primitive::<Int32Type>().values(), &[1, 1, 2, 2]);
        assert_eq!(carried["day"].as_primitive::<Date32Type>().values(), &[20_455, 20_455, 20_456, 20_456]);
        assert_eq!(
            carried["city"].as_string(),
            &StringArray::from(vec![Some("São Paulo"), Some("São Paulo"), None, None])
        );
    }
    setup.parquet("t/other.parquet", &batch([("f0", reals())]), None);
    assert_refused(setup.open(&setup.path("t")), 3, &["other.parquet", "\"f1\", \"f2\""]);
}

#[test]
fn a_carried_type_is_one_that_parquet_has() {
    let setup = Setup::new();
    let seconds: ArrayRef = Arc::new(arrow::array::TimestampSecondArray::from(vec![7; 40]));
    let months: ArrayRef = Arc::new(arrow::array::IntervalYearMonthArray::from(vec![2; 40]));
    let data = batch([("x", reals()), ("at", seconds), ("term", months)]);
    let table = setup.open(&setup.arrow("t", &data, ONE_BATCH)).unwrap();
    assert_eq!(roles(&table), [("x", Role::Feature), ("at", Role::Time), ("term", Role::Excluded)]);
    let carried = setup.carried(&table).unwrap();
    assert_eq!(carried["at"].as_primitive::<arrow::datatypes::TimestampMillisecondType>().value(0), 7000);
    assert_eq!(setup.warnings(), ["not_carried"]);
}

#[test]
fn many_columns_that_rise_unevenly_are_meters() {
    let rising =
        |value: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..40).map(value))) as ArrayRef;
    for (meters, others, are_features) in
        [(12, 0, true), (4, 9, true), (2, 0, true), (3, 9, false), (1, 1, false)]
    {
        let columns = (0..meters).map(|j| (format!("m{j}"), rising(|i| i * i)));
        let columns = columns.chain((0..others).map(|j| (format!("f{j}"), reals())));
        let data = batch(columns.chain([("minute".into(), rising(|i| 60 * i))]));
        let table = in_memory(&data, &Selection::default(), None).unwrap();
        assert_eq!(table.features().len(), others + if are_features { meters } else { 0 });
        assert_eq!(roles(&table).last(), Some(&("minute", Role::Key)));
    }
}

#[test]
fn repeated_and_empty_names_are_told_apart() {
    let data = batch(["", "a", "a", "a_2", "", "a"].map(|name| (name, reals())));
    let table = in_memory(&data, &Selection::default(), None).unwrap();
    assert_eq!(table.features(), &Features::Named(names(&["a", "a_3", "a_2", "column_5", "a_4"])));
}

#[test]
fn the_fingerprint_follows_the_content() {
    let setup = Setup::new();
    let list = || Inputs::list(&[setup.path("t.csv")], is_result).unwrap();
    setup.file("t.csv", "a,b\n1,2\n");
    let before = list();
    assert!(before.fingerprint() == list().fingerprint() && before.verify_unchanged().is_ok());
    setup.file("t.csv", "a,b\n1,23\n");
    assert_ne!(before.fingerprint(), list().fingerprint());
    assert_refused(before.verify_unchanged(), 3, &["t.csv", "changed"]);
}
