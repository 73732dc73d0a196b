//! Carried values come back as they were, or the table does not open.

use arrow::array::*;
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType::*;
use arrow::datatypes::TimeUnit::*;
use arrow::datatypes::{Int8Type, Schema};

use super::*;
use crate::math::Random;

/// Beyond what `f64` holds.
const LONG: &str = "1234567890123456789";

fn value(text: &str, data_type: DataType) -> ArrayRef {
    let text = StringArray::from(vec![text]);
    match data_type {
        Duration(_) => cast(&cast(&text, &Int64).unwrap(), &data_type).unwrap(),
        _ => cast(&text, &data_type).unwrap(),
    }
}

fn in_map(values: &ArrayRef) -> ArrayRef {
    Arc::new(MapArray::new_from_strings(["a"].into_iter(), values, &[0, 1]).unwrap())
}

fn in_struct(values: &ArrayRef) -> ArrayRef {
    Arc::new(StructArray::from(batch([("a", values.clone())])))
}

fn with_feature(key: ArrayRef) -> RecordBatch {
    batch([("x", Arc::new(Float32Array::from_value(1.0, key.len())) as ArrayRef), ("id", key)])
}

/// The column that a table of one file for each of `keys` carries.
fn carried(keys: &[ArrayRef]) -> Result<ArrayRef> {
    let setup = Setup::new();
    for (file, key) in keys.iter().enumerate() {
        setup.arrow(&format!("t/{file}"), &with_feature(key.clone()), ONE_BATCH);
    }
    let table = setup.open(&setup.path("t"))?;
    Ok(setup.carried(&table).expect("a table that opens can be carried")["id"].clone())
}

#[test]
fn types_that_differ_get_one_that_holds_the_values() {
    let zone = |name: &str| Some(name.into());
    let noon = "2024-01-02T12:00:00";
    for (first, second, common) in [
        (("4", Int64), ("0.5", Float32), Some(Float64)),
        ((LONG, Int64), ("3", Float64), Some(Int64)),
        ((LONG, Int64), ("0.5", Float64), None),
        (("18446744073709551615", UInt64), ("-1", Int8), Some(Decimal128(20, 0))),
        (("1234567890123456.78", Decimal64(18, 2)), ("0.125", Decimal128(20, 3)), Some(Decimal128(38, 3))),
        (("1234567890123456.78", Decimal128(18, 2)), ("0.5", Float64), Some(Decimal128(38, 2))),
        ((&LONG.repeat(2), Decimal128(38, 0)), ("0.5", Decimal32(2, 1)), None),
        (("1", Duration(Nanosecond)), ("2", Duration(Microsecond)), Some(Duration(Nanosecond))),
        (("1", Duration(Nanosecond)), (LONG, Duration(Microsecond)), None),
        (
            (noon, Timestamp(Nanosecond, None)),
            ("9999-12-31", Timestamp(Microsecond, None)),
            Some(Timestamp(Microsecond, None)),
        ),
        (
            (noon, Timestamp(Microsecond, None)),
            (noon, Timestamp(Second, zone("UTC"))),
            Some(Timestamp(Microsecond, zone("UTC"))),
        ),
        ((noon, Timestamp(Microsecond, None)), (noon, Timestamp(Microsecond, zone("Asia/Tokyo"))), None),
        (("2024-01-02", Date32), (noon, Timestamp(Microsecond, None)), Some(Timestamp(Microsecond, None))),
        (("12:00:00", Time32(Second)), ("12:00:00.000001", Time64(Microsecond)), Some(Time64(Microsecond))),
        (("7", Int64), ("007", LargeUtf8), Some(Utf8)),
        (("7", Int64), ("7", Binary), None),
    ] {
        let what = format!("{first:?} and {second:?}");
        let keys = [value(first.0, first.1), value(second.0, second.1)];
        for nest in [ArrayRef::clone, in_map, in_struct] {
            let found = carried(&keys.each_ref().map(nest));
            let Some(common) = &common else {
                assert_refused(found, 3, &["\"id\"", "--exclude"]);
                continue;
            };
            let found = found.unwrap_or_else(|error| panic!("{what}: {error}"));
            let values = match found.data_type() {
                Map(..) => found.as_map().values(),
                Struct(_) => found.as_struct().column(0),
                _ => &found,
            };
            assert_eq!(values.data_type(), common, "{what}");
            for (row, key) in keys.iter().enumerate() {
                assert_eq!(&cast(&values.slice(row, 1), key.data_type()).unwrap(), key, "{what}");
            }
        }
    }
}

#[test]
fn numbers_of_any_types_are_kept_or_refused() {
    let types = [
        Int8,
        Int64,
        UInt32,
        UInt64,
        Float32,
        Float64,
        Decimal64(18, 2),
        Decimal128(38, 0),
        Decimal128(30, 9),
    ];
    let mut kept = 0;
    for seed in 0..200 {
        let mut random = Random::new(seed, "carried");
        let mut key = || {
            let numbers =
                ["0", "-3", "0.1", "2.25", "16777217", "9007199254740993", LONG, "18446744073709551615"];
            value(numbers[random.below(numbers.len())], types[random.below(types.len())].clone())
        };
        let keys = [key(), key(), key()];
        match carried(&keys) {
            Err(error) => assert_eq!(error.status(), 3, "seed {seed}"),
            Ok(found) => {
                kept += 1;
                for (row, key) in keys.iter().enumerate() {
                    assert_eq!(&cast(&found.slice(row, 1), key.data_type()).unwrap(), key, "seed {seed}");
                }
            }
        }
    }
    assert!(kept > 150, "{kept}");
}

#[test]
fn a_type_that_parquet_lacks_changes_no_value() {
    let hundreds = Decimal128Array::from(vec![7]).with_precision_and_scale(5, -2).unwrap();
    assert_eq!(&carried(&[Arc::new(hundreds)]).unwrap(), &value("700", Decimal128(38, 0)));
    assert_refused(carried(&[Arc::new(Date64Array::from(vec![86_400_001]))]), 3, &["Date64"]);
}

#[test]
fn categories_may_outgrow_their_keys_and_lose_their_order() {
    let setup = Setup::new();
    let names = |group: usize| StringArray::from_iter_values((0..100).map(|j| format!("{group}-{j}")));
    let chunk = |group| with_feature(Arc::new(DictionaryArray::<Int8Type>::from_iter(&names(group))));
    let fields = chunk(0).schema().fields().clone();
    let schema = Arc::new(Schema::new(vec![
        Field::clone(&fields[0]),
        Field::clone(&fields[1]).with_dict_is_ordered(true),
    ]));
    let mut writer = ArrowWriter::try_new(File::create(setup.path("t")).unwrap(), schema, None).unwrap();
    (0..3).for_each(|group| writer.write(&chunk(group)).unwrap());
    writer.close().unwrap();
    let found = setup.carried(&setup.open(&setup.path("t")).unwrap()).unwrap();
    assert_eq!(found["id"].data_type(), &Dictionary(Int32.into(), Utf8.into()));
    assert_eq!(found.schema().field(0).dict_is_ordered(), Some(false));
    assert_eq!(&cast(&found["id"], &Utf8).unwrap(), &concat(&[&names(0), &names(1), &names(2)]).unwrap());
}

#[test]
fn a_partition_is_typed_only_where_its_spelling_says_no_more() {
    for (values, data_type) in [
        (["7", "-12"], Int32),
        (["03", "11"], Int32),
        (["7", LONG], Int64),
        (["2026-01-31", "2026-02-01"], Date32),
        (["02134", "10001"], Utf8),
        (["01", "1"], Utf8),
        (["+1", "1"], Utf8),
        (["%FE", "%FF"], Utf8),
    ] {
        let setup = Setup::new();
        let paths = values.map(|value| setup.file(&format!("k={value}/t.csv"), "x\n1.5\n"));
        let inputs = Inputs::list(&paths, is_result).unwrap();
        let table =
            Table::open(&inputs, &Selection::default(), None, &setup.scratch, &setup.runtime).unwrap();
        let expected = cast(&StringArray::from(values.to_vec()), &data_type).unwrap();
        assert_eq!(&setup.carried(&table).unwrap()["k"], &expected);
    }
}
