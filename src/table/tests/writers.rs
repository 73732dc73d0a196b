//! Sound files that some writer makes in a way of its own.

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::{Int32Type, Schema, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};
use arrow::ipc::writer::DictionaryHandling;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::data_type::{FloatType, Int32Type as StoredInt32, Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{WriterPropertiesBuilder, WriterVersion};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use super::*;

type Group<'a> = SerializedRowGroupWriter<'a, File>;

/// A Parquet file with no Arrow schema but what `properties` have.
fn raw(
    setup: &Setup,
    columns: &str,
    properties: WriterPropertiesBuilder,
    fill: impl Fn(&mut Group),
) -> PathBuf {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {columns} }}")).unwrap());
    let file = File::create(setup.path("raw")).unwrap();
    let mut writer = SerializedFileWriter::new(file, schema, Arc::new(properties.build())).unwrap();
    let mut group = writer.next_row_group().unwrap();
    fill(&mut group);
    group.close().unwrap();
    writer.close().unwrap();
    setup.path("raw")
}

/// Writes the next leaf. `levels` are those of definition and of repetition.
fn put<T: parquet::data_type::DataType>(group: &mut Group, values: &[T::T], levels: [Option<&[i16]>; 2]) {
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, levels[0], levels[1]).unwrap();
    column.close().unwrap();
}

fn noted(key: &str, value: String) -> WriterPropertiesBuilder {
    WriterProperties::builder().set_key_value_metadata(Some(vec![KeyValue::new(key.into(), value)]))
}

/// Replaces the last stretch of a file that is `old`.
fn patch(path: &Path, old: &[u8], new: &[u8]) {
    let mut bytes = std::fs::read(path).unwrap();
    let at = bytes.windows(old.len()).rposition(|window| window == old).unwrap();
    bytes[at..at + old.len()].copy_from_slice(new);
    std::fs::write(path, bytes).unwrap();
}

fn ones(rows: usize) -> ArrayRef {
    Arc::new(Float32Array::from_value(1.0, rows))
}

#[test]
fn int96_times_keep_their_zone_year_and_nanoseconds() {
    const LAST_DAY: i64 = 2_932_896;
    let setup = Setup::new();
    let read = |writer: &str, day: i64, nanoseconds: u32| {
        let time = Int96::from(vec![nanoseconds, 0, 2_440_588 + day as u32]);
        let columns = "required float x; required int96 at; required group valid { required int96 until; }";
        let path = raw(&setup, columns, noted(writer, "4".into()), |group| {
            put::<FloatType>(group, &[1.0], [None; 2]);
            (0..2).for_each(|_| put::<Int96Type>(group, &[time], [None; 2]));
        });
        let carried = setup.carried(&setup.open(&path).unwrap()).unwrap();
        assert_eq!(&carried["at"], carried["valid"].as_struct().column(0));
        carried["at"].clone()
    };
    let micros = |day: i64| PrimitiveArray::<TimestampMicrosecondType>::from(vec![day * 86_400_000_000]);
    assert_eq!(
        read("org.apache.spark.version", LAST_DAY, 0).as_primitive(),
        &micros(LAST_DAY).with_timezone("UTC")
    );
    assert_eq!(read("hive", LAST_DAY, 0).as_primitive(), &micros(LAST_DAY));
    assert_eq!(read("hive", 1, 0).as_primitive(), &micros(1));
    assert_eq!(read("hive", 0, 1001).as_primitive::<TimestampNanosecondType>().value(0), 1001);
}

#[test]
fn an_array_of_duckdb_is_a_vector() {
    let setup = Setup::new();
    let columns = "optional group v (LIST) { repeated group array { optional float element; } }";
    let properties = WriterProperties::builder().set_created_by("DuckDB version v1.2.1".into());
    let cells = [1.0, 2.0, 3.0, 4.0];
    let levels = [Some(&[3; 4][..]), Some(&[0, 1, 0, 1])];
    let path = raw(&setup, columns, properties, |group| put::<FloatType>(group, &cells, levels));
    assert_same(&setup.cells(&path).unwrap(), &Matrix::from_vec(2, 2, cells.into()), "");
}

#[test]
fn a_version_2_page_may_count_values_as_rows() {
    let setup = Setup::new();
    let columns = "optional group v (LIST) { repeated group list { optional float element; } }";
    let properties = WriterProperties::builder().set_writer_version(WriterVersion::PARQUET_2_0);
    let levels = [Some(&[3, 3, 0, 3, 3][..]), Some(&[0, 1, 0, 0, 1])];
    let path =
        raw(&setup, columns, properties, |group| put::<FloatType>(group, &[1.0, 2.0, 3.0, 4.0], levels));
    // Five values, one null and three rows, as Thrift writes them.
    patch(&path, &[0x15, 10, 0x15, 2, 0x15, 6], &[0x15, 10, 0x15, 2, 0x15, 10]);
    let expected = Matrix::from_vec(3, 2, vec![1.0, 2.0, f32::NAN, f32::NAN, 3.0, 4.0]);
    assert_same(&setup.cells(&path).unwrap(), &expected, "");
}

#[test]
fn categories_of_any_type_are_carried_as_their_values() {
    let setup = Setup::new();
    for (stored, values) in
        [("(UNKNOWN)", DataType::Null), ("(DECIMAL(5,1))", DataType::Decimal128(5, 1)), ("", DataType::Int32)]
    {
        let category = Field::new_dictionary("kind", DataType::Int8, values.clone(), true);
        let hint =
            encode_arrow_schema(&Schema::new(vec![Field::new("x", DataType::Float32, false), category]));
        let columns = format!("required float x; optional int32 kind {stored};");
        let path = raw(&setup, &columns, noted(ARROW_SCHEMA_META_KEY, hint), |group| {
            put::<FloatType>(group, &[1.0], [None; 2]);
            put::<StoredInt32>(group, &[], [Some(&[0]), None]);
        });
        let carried = setup.carried(&setup.open(&path).unwrap()).unwrap();
        assert_eq!(&carried["kind"], &new_null_array(&values, 1));
    }
}

#[test]
fn a_column_of_an_unknown_type_spoils_no_other() {
    let setup = Setup::new();
    let odd: ArrayRef = Arc::new(Int16Array::from(vec![7; 3]));
    let wait = cast(&Int64Array::from(vec![5; 3]), &DataType::Duration(TimeUnit::Microsecond)).unwrap();
    let nested = Arc::new(StructArray::from(batch([("odd", odd), ("known", ones(3))])));
    let arrow = setup.arrow(
        "arrow",
        &batch([("odd", nested as ArrayRef), ("x", ones(3)), ("wait", wait.clone())]),
        ONE_BATCH,
    );
    // The integer's bits and its sign.
    patch(&arrow, &[16, 0, 0, 0, 0, 0, 0, 1], &[128, 0, 0, 0, 0, 0, 0, 1]);
    let day = Arc::new(Date32Array::from(vec![7; 3]));
    let parquet = setup.parquet(
        "parquet",
        &batch([("odd", day as ArrayRef), ("x", ones(3)), ("wait", wait.clone())]),
        None,
    );
    // After its name, the converted type becomes a field id, and the logical type one that is reserved.
    patch(&parquet, b"odd\x25\x0c\x4c\x6c\0", b"odd\x55\x0c\x1c\x9c\0");
    for path in [arrow, parquet] {
        let table = setup.open(&path).unwrap();
        assert_eq!(setup.warnings(), ["not_carried"]);
        assert_eq!(setup.scan(&table, View::default()).unwrap().values(), [1.0; 3]);
        assert_eq!(setup.carried(&table).unwrap().columns(), std::slice::from_ref(&wait));
    }
}

#[test]
fn dictionary_deltas_take_memory_in_proportion() {
    let reserved = |batches: usize| {
        let setup = Setup::new();
        let names = StringArray::from_iter_values((0..batches).map(|row| format!("name {row}")));
        let grown = |row: usize| {
            let kind =
                DictionaryArray::<Int32Type>::new(vec![row as i32].into(), Arc::new(names.slice(0, row + 1)));
            batch([("x", ones(1)), ("kind", Arc::new(kind))])
        };
        let options = IpcWriteOptions::default().with_dictionary_handling(DictionaryHandling::Delta);
        let file = File::create(setup.path("t")).unwrap();
        let mut writer = StreamWriter::try_new_with_options(file, &grown(0).schema(), options).unwrap();
        (0..batches).for_each(|row| writer.write(&grown(row)).unwrap());
        writer.finish().unwrap();
        let table = setup.open(&setup.path("t")).unwrap();
        let kinds = setup.carried(&table).unwrap();
        assert_eq!(cast(&kinds["kind"], &DataType::Utf8).unwrap().as_string(), &names);
        setup.runtime.reserved()
    };
    assert!(reserved(2000) < 5 * reserved(500));
}

#[test]
fn a_stream_may_end_without_its_mark() {
    let setup = Setup::new();
    let path =
        setup.arrow("t", &batch([("x", ones(5))]), Ipc { batch_rows: 2, is_stream: true, codec: None });
    let whole = std::fs::read(path).unwrap();
    assert_eq!(setup.cells(&setup.file("t", &whole[..whole.len() - 8])).unwrap().rows(), 5);
    assert_eq!(setup.warnings(), ["no_end_mark"]);
    assert_refused(setup.open(&setup.file("t", whole.repeat(2))), 3, &["a file of its own"]);
}

#[test]
fn an_array_may_name_its_type_in_any_of_numpys_ways() {
    let setup = Setup::new();
    let cells = [1.0f64, 2.0];
    for descr in ["=f8", "|f8", "f8", "<d", "float64"] {
        let path = setup.npy("t", descr, Order::C, "1L, 2L", bytemuck::cast_slice(&cells));
        assert_eq!(setup.cells(&path).unwrap().values(), [1.0, 2.0], "{descr}");
    }
    assert_refused(setup.open(&setup.npy("t", "<f8", Order::C, "1, 1", &[0; 16])), 3, &["a file of its own"]);
}
