//! One table gives one result, however it is stored.

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::{Float64Type, Int8Type, Int32Type};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::WriterVersion;

use super::*;
use crate::math::Random;

fn pick<T: Clone>(random: &mut Random, options: &[T]) -> T {
    options[random.below(options.len())].clone()
}

/// Small integers, which every type holds exactly, with some rows and cells unobserved.
fn random_matrix(random: &mut Random) -> Matrix {
    let (rows, cols) = pick(random, &[(1, 3), (9000, 1), (9000, 3), (5000, 37), (1500, 300), (40, 3000)]);
    let mut matrix =
        Matrix::from_fn(rows, cols, |i, _| if i % 500 < 50 { 0.0 } else { random.below(100) as f32 });
    for _ in 0..pick(random, &[0, 0, 2, 200]).min(rows - 1) {
        let row = 1 + random.below(rows - 1);
        matrix[(row, random.below(cols))] = f32::NAN;
        if random.below(3) == 0 {
            matrix.row_mut(row).fill(f32::NAN);
        }
    }
    matrix
}

fn spark(matrix: &Matrix) -> ArrayRef {
    let sparse = |i: &usize| i % 3 == 1;
    let places = |i: usize| (0..matrix.cols()).filter(move |&j| !sparse(&i) || matrix[(i, j)] != 0.0);
    let rows = || 0..matrix.rows();
    let indices = rows().map(|i| sparse(&i).then(|| places(i).map(|j| Some(j as i32))));
    let values = rows().map(|i| Some(places(i).map(move |j| Some(f64::from(matrix[(i, j)])))));
    Arc::new(StructArray::from(batch([
        ("type", Arc::new(rows().map(|i| i8::from(!sparse(&i))).collect::<Int8Array>()) as ArrayRef),
        (
            "size",
            Arc::new(rows().map(|i| sparse(&i).then_some(matrix.cols() as i32)).collect::<Int32Array>()),
        ),
        ("indices", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(indices))),
        ("values", Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(values))),
    ])))
}

fn random_number_type(random: &mut Random) -> DataType {
    use DataType::*;
    pick(random, &[Float16, Float32, Float32, Float64, Int8, UInt8, Int16, UInt32, Int64, Decimal128(12, 3)])
}

fn random_columns(random: &mut Random, matrix: &Matrix) -> Vec<(String, ArrayRef)> {
    let retyped = |(name, column): (_, ArrayRef)| (name, cast(&column, &random_number_type(random)).unwrap());
    columns(matrix).into_iter().map(retyped).collect()
}

fn random_vectors(random: &mut Random, matrix: &Matrix) -> Vec<(String, ArrayRef)> {
    let item = random_number_type(random);
    let observed = matrix.iter_rows().map(|row| {
        row.iter()
            .any(|value| !value.is_nan())
            .then(|| row.iter().map(|&value| (!value.is_nan()).then_some(value)))
    });
    let lists = ListArray::from_iter_primitive::<arrow::datatypes::Float32Type, _, _>(observed);
    let column = match random.below(5) {
        0 => spark(matrix),
        1 => cast(&lists, &DataType::new_list(item, true)).unwrap(),
        2 => cast(&lists, &DataType::new_large_list(item, true)).unwrap(),
        3 => cast(&lists, &DataType::new_fixed_size_list(item, matrix.cols() as i32, true)).unwrap(),
        _ => vectors(matrix),
    };
    vec![("x".into(), column)]
}

/// Columns of many types, none of which is taken for a feature.
fn extras(rows: usize) -> Vec<(String, ArrayRef)> {
    let text: StringArray =
        (0..rows).map(|i| (i % 7 != 0).then(|| "word ".repeat(i % 11) + &i.to_string())).collect();
    let mut tags = ListBuilder::new(StringBuilder::new());
    (0..rows).for_each(|i| {
        tags.append_option((i % 5 != 0).then(|| (0..i % 4).map(|tag| Some(format!("t{tag}")))))
    });
    let flags: ArrayRef =
        Arc::new((0..rows).map(|i| (i % 13 != 0).then_some(i % 3 == 0)).collect::<BooleanArray>());
    let tags: ArrayRef = Arc::new(tags.finish());
    let extras: [(&str, ArrayRef); 6] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows as i64))),
        ("view", cast(&text, &DataType::Utf8View).unwrap()),
        ("text", Arc::new(text)),
        ("nested", Arc::new(StructArray::from(batch([("tags", tags), ("flag", flags.clone())])))),
        ("flag", flags),
        (
            "kind",
            Arc::new(
                (0..rows).map(|i| ["red", "green", "blue"][i % 3]).collect::<DictionaryArray<Int8Type>>(),
            ),
        ),
    ];
    extras.into_iter().map(|(name, array)| (name.to_owned(), array)).collect()
}

fn write_randomly(setup: &Setup, random: &mut Random, name: &str, batch: &RecordBatch) {
    let rows = pick(random, &[97, 1000, 1 << 20]);
    if random.below(3) == 0 {
        let codec =
            pick(random, &[None, None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)]);
        setup.arrow(name, batch, Ipc { batch_rows: rows, is_stream: random.below(2) == 0, codec });
        return;
    }
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::SNAPPY,
        Compression::ZSTD(Default::default()),
        Compression::LZ4_RAW,
    ];
    let mut properties = WriterProperties::builder()
        .set_compression(pick(random, &codecs))
        .set_writer_version(pick(random, &[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_dictionary_enabled(random.below(2) == 0)
        .set_dictionary_page_size_limit(pick(random, &[200, MIB]))
        .set_max_row_group_row_count(Some(rows))
        .set_write_batch_size(pick(random, &[50, 1024]))
        .set_data_page_size_limit(pick(random, &[300, 20_000, MIB]));
    if random.below(4) == 0 {
        properties = properties.set_column_encoding("f0".into(), Encoding::BYTE_STREAM_SPLIT);
    }
    setup.parquet(name, batch, Some(properties.build()));
}

/// Scans and reads `table`, whole and through a random view.
fn check(setup: &Setup, random: &mut Random, table: &Table, matrix: &Matrix, what: &str) {
    assert_same(&setup.scan(table, View::default()).unwrap(), matrix, what);
    let count = 1 + random.below(matrix.cols());
    let mut features = random.choose(matrix.cols(), count);
    features.sort_unstable();
    let centre: Vec<f64> = features.iter().map(|_| random.normal()).collect();
    let factor: Vec<f64> = features.iter().map(|_| random.normal()).collect();
    let view = View { features: Some(&features), centre: Some(&centre), factor: Some(&factor), codes: &[] };
    let expected = Matrix::from_fn(matrix.rows(), count, |i, j| {
        ((f64::from(matrix[(i, features[j])]) - centre[j]) * factor[j]) as f32
    });
    assert_same(&setup.scan(table, view).unwrap(), &expected, what);

    let share = pick(random, &[2, 50, 1000]);
    let rows: Vec<usize> = (0..matrix.rows()).filter(|_| random.below(share) == 0).collect();
    let stage = setup.runtime.uncounted_stage("read");
    assert_same(&table.read(&stage, &rows, view).unwrap(), &expected.select_rows(rows.clone()), what);
    let doubles = table.read::<f64>(&stage, &rows, View::default()).unwrap();
    assert_same(&doubles.cast(), &matrix.select_rows(rows), what);
}

#[test]
fn parquet_and_arrow_in_any_layout() {
    for seed in 0..40 {
        let random = &mut Random::new(seed, "layouts");
        let setup = Setup::with(Runtime::new(Some(1024 * MIB), Some(1 + random.below(4))));
        let matrix = random_matrix(random);
        let random_features = if random.below(2) == 0 { random_columns } else { random_vectors };
        let extras = extras(matrix.rows());
        let cut = pick(random, &[0, matrix.rows() / 3]);
        for (name, rows) in [("t/a", 0..cut), ("t/b", cut..matrix.rows())] {
            let features = random_features(random, &matrix.select_rows(rows.clone()));
            let extras =
                extras.iter().map(|(name, array)| (name.clone(), array.slice(rows.start, rows.len())));
            write_randomly(&setup, random, name, &batch(features.into_iter().chain(extras)));
        }
        let table = setup.open(&setup.path("t")).unwrap();
        check(&setup, random, &table, &matrix, &format!("seed {seed}"));
        let carried = setup.carried(&table).unwrap();
        for (name, expected) in &extras {
            let plain = if name == "kind" { &DataType::Utf8 } else { expected.data_type() };
            let found = cast(&carried[name], plain).unwrap();
            assert!(*found == *cast(expected, plain).unwrap(), "seed {seed}, {name}");
        }
    }
}

#[test]
fn npy_text_and_memory() {
    for seed in 0..12 {
        let random = &mut Random::new(seed, "layouts");
        let setup = Setup::new();
        let matrix = random_matrix(random);
        let shape = format!("{}, {}", matrix.rows(), matrix.cols());
        let big_endian: Vec<u8> =
            matrix.values().iter().flat_map(|&value| f64::from(value).to_be_bytes()).collect();
        let header = (0..matrix.cols()).map(|j| format!("f{j}")).collect::<Vec<_>>().join(",");
        let lines =
            matrix.iter_rows().map(|row| row.iter().map(f32::to_string).collect::<Vec<_>>().join(",") + "\n");
        let transposed = matrix.transposed();
        let fortran = bytemuck::cast_slice(transposed.values());
        let tables = [
            setup.open(&setup.npy("c", "<f4", Order::C, &shape, bytemuck::cast_slice(matrix.values()))),
            setup.open(&setup.npy("fortran", "<f4", Order::Fortran, &shape, fortran)),
            setup.open(&setup.npy("big", ">f8", Order::C, &shape, &big_endian)),
            setup.open(&setup.file("text", header + "\n" + &lines.collect::<String>())),
            Table::from_batches(vec![batch(columns(&matrix))], &Selection::default(), None, &setup.runtime),
            Ok(Table::from_matrix(matrix.cast::<f64>())),
        ];
        for (place, table) in tables.into_iter().enumerate() {
            check(&setup, random, &table.unwrap(), &matrix, &format!("seed {seed}, table {place}"));
        }
    }
}

#[test]
fn the_later_axes_of_an_array_are_flattened_in_c_order() {
    let setup = Setup::new();
    let fortran: Vec<u8> = (0..24).map(|at| at % 2 * 12 + at / 2 % 3 * 4 + at / 6).collect();
    let expected = Matrix::from_fn(2, 12, |i, j| (12 * i + j) as f32);
    assert_same(
        &setup.cells(&setup.npy("a", "|u1", Order::Fortran, "2, 3, 4", &fortran)).unwrap(),
        &expected,
        "",
    );
}

/// Older writers end a page in the middle of a row, which this crate's writer never does.
#[test]
fn rows_that_straddle_pages() {
    use parquet::column::page::{CompressedPage, Page, PageWriter};
    use parquet::column::writer::ColumnCloseResult;
    use parquet::file::metadata::ColumnChunkMetaData;
    use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};

    for (page_levels, null_row) in [(7, None), (1000, None), (7, Some(4500)), (1000, Some(4500))] {
        let random = &mut Random::new(0, "straddle");
        let setup = Setup::new();
        let cell = |i, j| if Some(i) == null_row { f32::NAN } else { (11 * i + j) as f32 };
        let matrix = Matrix::from_fn(6000, 11, cell);
        let levels: Vec<(u8, f32)> = matrix
            .iter_rows()
            .flat_map(|row| row.iter().enumerate().take(if row[0].is_nan() { 1 } else { 11 }))
            .map(|(j, &value)| (u8::from(j > 0), value))
            .collect();
        let mut chunk = TrackedWrite::new(vec![]);
        for page in levels.chunks(page_levels) {
            let runs = |level: fn(&(u8, f32)) -> u8| {
                [
                    (2 * page.len() as u32).to_le_bytes().to_vec(),
                    page.iter().flat_map(|cell| [2, level(cell)]).collect(),
                ]
                .concat()
            };
            let values =
                page.iter().filter(|cell| !cell.1.is_nan()).flat_map(|cell| cell.1.to_le_bytes()).collect();
            let buf =
                [runs(|cell| cell.0), runs(|cell| if cell.1.is_nan() { 0 } else { 2 }), values].concat();
            let length = buf.len();
            let rle = Encoding::RLE;
            let page = Page::DataPage {
                buf: buf.into(),
                num_values: page.len() as u32,
                encoding: Encoding::PLAIN,
                def_level_encoding: rle,
                rep_level_encoding: rle,
                statistics: None,
            };
            SerializedPageWriter::new(&mut chunk).write_page(CompressedPage::new(page, length)).unwrap();
        }
        let chunk = bytes::Bytes::from(chunk.into_inner().unwrap());
        let schema =
            "message m { optional group x (LIST) { repeated group list { required float element; } } }";
        let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
        let mut writer =
            SerializedFileWriter::new(File::create(setup.path("t")).unwrap(), schema, Arc::default())
                .unwrap();
        let metadata = ColumnChunkMetaData::builder(writer.schema_descr().column(0))
            .set_total_compressed_size(chunk.len() as i64)
            .build()
            .unwrap();
        let closed = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: 6000,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        let mut group = writer.next_row_group().unwrap();
        group.append_column(&chunk, closed).unwrap();
        group.close().unwrap();
        writer.close().unwrap();
        let table = setup.open(&setup.path("t")).unwrap();
        check(&setup, random, &table, &matrix, &format!("{page_levels} levels to a page"));
    }
}

#[test]
fn pages_that_do_not_fit_the_budget_go_through_scratch() {
    let random = &mut Random::new(0, "staged");
    let matrix: Matrix = random.gaussian(30_000, 120);
    for (memory, staged) in [(1024, false), (64, true)] {
        let setup = Setup::with(Runtime::new(Some(memory * MIB), Some(2)));
        let table = setup.open(&setup.parquet("wide", &batch(columns(&matrix)), None)).unwrap();
        check(&setup, random, &table, &matrix, "wide");
        assert_eq!(table.staged_bytes() > 0, staged);
    }
}

#[test]
fn many_small_wide_files_share_their_staged_copies() {
    let random = &mut Random::new(0, "staged");
    let setup = Setup::with(Runtime::new(Some(96 * MIB), Some(2)));
    let matrix: Matrix = random.gaussian(600, 2500);
    let groups = WriterProperties::builder().set_max_row_group_row_count(Some(20)).build();
    for file in 0..10 {
        let item = if file == 4 { DataType::Float64 } else { DataType::Float32 };
        let rows = columns(&matrix.select_rows(60 * file..60 * file + 60));
        let rows = batch(rows.into_iter().map(|(name, column)| (name, cast(&column, &item).unwrap())));
        setup.parquet(&format!("t/{file}.parquet"), &rows, Some(groups.clone()));
    }
    let table = setup.open(&setup.path("t")).unwrap();
    check(&setup, random, &table, &matrix, "wide");
    assert!(table.staged_bytes() > 0);
}

#[test]
fn slices_fetch_a_small_share_of_the_file() {
    let setup = Setup::new();
    let matrix = Random::new(0, "slices").gaussian::<f32>(40_000, 50);
    let small_pages =
        WriterProperties::builder().set_dictionary_enabled(false).set_data_page_size_limit(4096).build();
    let wide = batch(columns(&matrix));
    let batches = Ipc { batch_rows: 10_000, ..ONE_BATCH };
    let all = (0..40_000).collect::<Vec<_>>();
    for path in [setup.arrow("arrow", &wide, batches), setup.parquet("parquet", &wide, Some(small_pages))] {
        let table = setup.open(&path).unwrap();
        for (rows, features) in [(&[5, 6, 30_000][..], None), (&all, Some(&[3, 40][..]))] {
            let view = View { features, ..View::default() };
            let cells = table.read::<f32>(&setup.runtime.uncounted_stage("read"), rows, view).unwrap();
            let fetched = setup.runtime.journal().stages.pop().unwrap().bytes_read as usize;
            let expected = 4 * cells.values().len()..4 * matrix.values().len() / 8;
            assert!(expected.contains(&fetched), "{fetched} of {path:?}");
        }
    }
}

#[test]
fn long_text_is_carried_in_bounded_slices() {
    let setup = Setup::new();
    let long = "x".repeat(100_000);
    let text: StringArray =
        (0..3000).map(|i| Some(if (2000..2200).contains(&i) { &*long } else { "short" })).collect();
    let table = batch([("x", vectors(&Matrix::zeros(3000, 2))), ("text", Arc::new(text) as ArrayRef)]);
    for path in [setup.arrow("arrow", &table, ONE_BATCH), setup.parquet("parquet", &table, None)] {
        let table = setup.open(&path).unwrap();
        let mut carried = table.carried(&setup.runtime).unwrap();
        let mut row = 0;
        while row < 3000 {
            let slice = carried.next(3000).unwrap();
            assert!(
                slice.column(0).as_string::<i32>().iter().flatten().map(str::len).sum::<usize>() <= 2 * MIB
            );
            row += slice.num_rows();
        }
        carried.seek(2199);
        assert_eq!(carried.next(1).unwrap().column(0).as_string::<i32>().value(0), long);
    }
}
