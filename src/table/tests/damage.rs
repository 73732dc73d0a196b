//! Files that cannot be used end in a message with their place, and never in a panic.

use arrow::array::{ListArray, StringArray};
use arrow::datatypes::Float32Type;
use parquet::basic::Compression;

use super::*;
use crate::math::Random;

/// A small table in each binary layout.
fn samples(setup: &Setup) -> Vec<PathBuf> {
    let matrix: Matrix = Random::new(0, "damage").gaussian(12, 3);
    let names: ArrayRef = Arc::new((0..12).map(|i| Some(format!("row {i}"))).collect::<StringArray>());
    let table = batch([("x", vectors(&matrix)), ("name", names)]);
    let snappy = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .build();
    vec![
        setup.parquet("dictionary", &table, None),
        setup.parquet("snappy", &table, Some(snappy)),
        setup.arrow("file", &table, Ipc { batch_rows: 8, ..ONE_BATCH }),
        setup.arrow("stream", &table, Ipc { batch_rows: 8, is_stream: true, codec: None }),
        setup.arrow("feather", &table, Ipc { codec: Some(CompressionType::ZSTD), ..ONE_BATCH }),
        setup.npy("npy", "<f4", Order::C, "12, 3", bytemuck::cast_slice(matrix.values())),
    ]
}

fn read_all(setup: &Setup, bytes: &[u8]) -> Result<usize> {
    let table = setup.open(&setup.file("altered", bytes))?;
    setup.scan(&table, View::default())?;
    Ok(setup.carried(&table)?.num_rows())
}

/// But for one between the batches of a stream, which leaves a sound stream and gets a warning.
#[test]
fn every_cut_is_refused() {
    let setup = Setup::new();
    for path in samples(&setup) {
        let bytes = std::fs::read(path).unwrap();
        assert_eq!(read_all(&setup, &bytes).unwrap(), 12);
        for length in 0..bytes.len() {
            match read_all(&setup, &bytes[..length]) {
                Ok(rows) => {
                    assert!([8, 12].contains(&rows) && setup.warnings().ends_with(&["no_end_mark".into()]))
                }
                refusal => assert_refused(refusal, 3, &["altered"]),
            }
        }
    }
}

/// These formats have no checksum over their values, so a changed number cannot be noticed. A change
/// to anything else must be refused, or leave the rows where they are.
#[test]
fn no_altered_byte_panics_or_shifts_rows() {
    let setup = Setup::new();
    let mut random = Random::new(0, "damage");
    for path in samples(&setup) {
        let bytes = std::fs::read(&path).unwrap();
        for place in 0..bytes.len() {
            let mut altered = bytes.clone();
            altered[place] ^= 1 + random.below(255) as u8;
            match read_all(&setup, &altered) {
                Ok(rows) => assert_eq!(rows, 12, "byte {place} of {path:?}"),
                Err(error) => assert!([3, 4].contains(&error.status()), "byte {place} of {path:?}: {error}"),
            }
        }
    }
}

#[test]
fn an_infinity_is_named_even_under_a_factor_of_zero() {
    let setup = Setup::new();
    let mut matrix = Matrix::zeros(9000, 4);
    setup.parquet("t/a.parquet", &batch(columns(&matrix)), None);
    matrix[(5417, 2)] = f32::NEG_INFINITY;
    setup.parquet("t/b.parquet", &batch(columns(&matrix)), None);
    let table = setup.open(&setup.path("t")).unwrap();
    let view = View { factor: Some(&[0.0; 4]), ..View::default() };
    let words = ["b.parquet", "row 5417", "\"f2\"", "infinite"];
    assert_refused(setup.scan(&table, view), 3, &words);
    assert_refused(table.read::<f64>(&setup.runtime.uncounted_stage("read"), &[3, 14_417], view), 3, &words);
}

#[test]
fn a_value_beyond_single_precision_needs_a_factor() {
    let setup = Setup::new();
    let table = Table::from_matrix(Matrix::from_vec(2, 1, vec![1e60, 2e60]));
    assert_refused(setup.scan(&table, View::default()), 3, &["row 0", "32-bit"]);
    let scaled = View { factor: Some(&[1e-60]), ..View::default() };
    assert_eq!(setup.scan(&table, scaled).unwrap().values(), [1.0, 2.0]);
}

#[test]
fn a_ragged_vector_is_named_even_where_another_makes_up_for_it() {
    let setup = Setup::new();
    for (short, long) in [(5233, None), (5233, Some(8000)), (5233, Some(5234))] {
        let length = |row| 4 - usize::from(row == short) + usize::from(Some(row) == long);
        let lists = ListArray::from_iter_primitive::<Float32Type, _, _>(
            (0..9000).map(|row| Some(vec![Some(1.0); length(row)])),
        );
        let table = batch([("x", Arc::new(lists) as ArrayRef)]);
        let pages = WriterProperties::builder().set_data_page_row_count_limit(1000).build();
        let stream = Ipc { batch_rows: 2000, is_stream: true, codec: None };
        for path in [setup.parquet("parquet", &table, Some(pages)), setup.arrow("arrow", &table, stream)] {
            assert_refused(setup.cells(&path), 3, &["row 5233", "\"x\"", "length 3"]);
        }
    }
}

#[test]
fn a_file_that_shrinks_during_a_scan_is_named() {
    let setup = Setup::with(Runtime::new(None, Some(1)));
    let matrix: Matrix = Random::new(0, "shrink").gaussian(40_000, 32);
    let path = setup.npy("shrinking", "<f4", Order::C, "40000, 32", bytemuck::cast_slice(matrix.values()));
    let shrink = |(): &mut (), _: Block| {
        File::options().write(true).open(&path).unwrap().set_len(1000).unwrap();
        Ok(())
    };
    let stage = &setup.runtime.uncounted_stage("scan");
    let scan = Scan { stage, view: View::default(), state_bytes: 0, result_bytes: 0 };
    let outcome = setup.open(&path).unwrap().scan(scan, || (), shrink, Ok);
    assert_refused(outcome, 3, &["shrinking", "changed during the run"]);
}

#[test]
fn what_is_no_table_or_past_a_limit_is_refused() {
    let setup = Setup::with(Runtime::new(Some(64 * MIB), Some(1)));
    let noise: Vec<u8> = (0..9000).map(|place| crate::math::hash(1, place) as u8).collect();
    for (path, words) in [
        (setup.path("absent"), "no such file"),
        (setup.file("gzip", [0x1f, 0x8b, 8, 0]), "unpack"),
        (setup.file("noise", noise), "not Parquet"),
        (setup.file("notes/README.md", "# Data").with_file_name(""), "no table"),
        (setup.file("line", format!("a,b\n1,2\n3,{}\n", "4".repeat(2 * MIB))), "line 3 is longer"),
        (setup.npy("complex", "<c8", Order::C, "1, 1", &[0; 8]), "<c8"),
        (setup.npy("wide", "<f4", Order::C, "0, 100000000", &[]), "100000000 features"),
        (setup.npy("none", "<f4", Order::C, "0, 3", &[]), "no rows"),
    ] {
        assert_refused(setup.cells(&path), 3, &[words, path.to_str().unwrap()]);
    }
}
