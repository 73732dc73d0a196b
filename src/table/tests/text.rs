//! Delimited text, as people and their tools save it.

use arrow::array::AsArray;

use super::*;
use crate::math::Random;

/// Thirty rows of four numbers with two decimals, and those rows as lines with no header.
fn sample() -> (Matrix, String) {
    let mut random = Random::new(0, "text");
    let matrix = Matrix::from_fn(30, 4, |_, _| (random.below(4000) as f32 - 2000.0) / 4.0);
    let lines = matrix
        .iter_rows()
        .map(|row| row.iter().map(|value| format!("{value:.2}")).collect::<Vec<_>>().join(",") + "\n");
    let text = lines.collect();
    (matrix, text)
}

#[test]
fn every_dialect_gives_the_same_numbers() {
    let setup = Setup::new();
    let (matrix, body) = sample();
    let plain = format!("a,b,c,d\n{body}");
    let each_line = |text: &str, change: &dyn Fn(usize, &str) -> String| {
        text.lines().enumerate().map(|(i, line)| change(i, line) + "\n").collect::<String>()
    };
    let numbered = each_line(&body, &|i, line| format!("{i},{line}"));
    let german = |text: &str| text.replace(',', ";").replace('.', ",");
    let texts = [
        ("plain", plain.clone()),
        ("no header", body.clone()),
        ("names like a mark", plain.replacen('a', "PAR1", 1)),
        ("names like another", plain.replacen('a', "ARROW1", 1)),
        ("no last line break", plain.trim_end().into()),
        ("Windows", format!("\u{feff}{}", plain.replace('\n', "\r\n"))),
        ("old Mac", plain.replace('\n', "\r")),
        ("tabs", plain.replace(',', "\t")),
        ("bars", plain.replace(',', "|")),
        ("padding", plain.replace(',', " , ")),
        ("NumPy", format!("# {}", plain.replace(',', " "))),
        ("German", german(&plain)),
        (
            "aligned",
            format!(
                "# a b c d\n{}",
                each_line(&body, &|_, line| line.split(',').map(|cell| format!("{cell:>10}")).collect())
            ),
        ),
        ("inches", each_line(&plain, &|_, line| line.replace(',', "\t") + "\t5\" disk")),
        (
            "two unnamed indexes",
            format!(",,a,b,c,d\n{}", each_line(&body, &|i, line| format!("{},{},{line}", i % 3, i % 7))),
        ),
        ("German with no header", german(&body)),
        ("German with a title", format!("Messung 3, Halle 2\n{}", german(&plain))),
        ("gaps", format!("id,a,b,c,d\n,,,,\n{numbered},,,,\n,,,,\n")),
        (
            "decimal commas in quotes",
            each_line(&plain, &|_, line| format!("\"{}\"", line.replace(',', "\",\"").replace('.', ","))),
        ),
        ("separator line", format!("sep=;\n{}", german(&plain))),
        ("title", format!("Sensor export\n\n{plain}\n  \n")),
        ("padded title", format!("Sensor export,,,\nYear,2026,,\n,,,\n{plain}")),
        ("comments", format!("# made by hand, twice\n{plain}# the end\n")),
        (
            "a list between tabs",
            each_line(&body, &|_, line| line.replace(',', "\t") + "\t1234567890,1234567890,1,2,3"),
        ),
        (
            "quoted commas between spaces",
            each_line(&body, &|_, line| line.replace(',', " ") + " \"Smith, J,\""),
        ),
        (
            "a word above ids",
            each_line(&body, &|i, line| format!("w{},{line}", if i == 0 { "" } else { "7" })),
        ),
        ("many comments", "# sensor 7 ok\n".repeat(120) + &plain),
        ("many gaps", format!("id,a,b,c,d\n{numbered}Total,1,2,3,4\n{}", ",,,,\n".repeat(900))),
        (
            "spaces in names and cells",
            format!("a,b,c,d,store name\n{}", body.replace('\n', ",Store 1234567890123456789012\n")),
        ),
        (
            "quantiles",
            format!(",0.05,0.25,0.5,0.95\n{}", each_line(&body, &|i, line| format!("s{i},{line}"))),
        ),
        ("units", format!("a,b,c,d\nkg,kg,m,s\n{body}")),
        (
            "totals",
            format!("name,a,b,c,d\n{}Total,1,2,3,4\n", each_line(&body, &|i, line| format!("r{i},{line}"))),
        ),
        ("trailing separators", plain.replace('\n', ",\n")),
        ("trailing separators below the header", format!("a,b,c,d\n{}", body.replace('\n', ",\n"))),
        ("pandas index", format!(",a,b,c,d\n{numbered}")),
        ("pandas numbers as names", format!("0,1,2,3\n{body}")),
        ("pandas numbers and index", format!(",0,1,2,3\n{numbered}")),
        ("wavelengths", format!("id,400,410,420,430\n{numbered}")),
        ("R row labels", format!("a,b,c,d\n{numbered}")),
    ];
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin = [b"Temperatur \xb0C,Gr\xf6\xdfe,c,d\n", body.as_bytes()].concat();
    for (what, bytes) in texts
        .map(|(what, text)| (what, text.into_bytes()))
        .into_iter()
        .chain([("UTF-16", utf16), ("Latin-1", latin)])
    {
        let cells =
            setup.cells(&setup.file("t.csv", bytes)).unwrap_or_else(|error| panic!("{what}: {error}"));
        assert_same(&cells, &matrix, what);
    }
}

#[test]
fn unobserved_cells_and_rows_keep_their_place() {
    let setup = Setup::new();
    let nan = f32::NAN;
    let cells = setup.cells(&setup.file("t.csv", "a,b\n,\n1.5,NA\nnull,2\nN/A,nan\n\n3,4.5\n")).unwrap();
    assert_same(&cells, &Matrix::from_vec(5, 2, vec![nan, nan, 1.5, nan, nan, 2.0, nan, nan, 3.0, 4.5]), "");
}

#[test]
fn carried_text_stays_as_typed() {
    let setup = Setup::new();
    let text = "id,zip,label,when,note,x\n00007,01234,3,2026-01-31,\"a, \"\"b\"\"\nc\",1.5\n1.10,98765,4,2026-02-01,NA,2.5\n";
    let table = setup.open(&setup.file("t.csv", text)).unwrap();
    let carried = setup.carried(&table).unwrap();
    let typed = |name: &str| carried[name].as_string::<i32>().iter().flatten().collect::<Vec<_>>();
    assert_eq!(
        [typed("id"), typed("zip"), typed("note")],
        [["00007", "1.10"], ["01234", "98765"], ["a, \"b\"\nc", "NA"]]
    );
    assert_eq!((carried["label"].data_type(), table.columns()[3].role), (&DataType::Int64, Role::Time));
    assert_eq!(table.features(), &Features::Named(vec!["x".into()]));
}

#[test]
fn what_is_wrong_or_in_doubt_is_shown() {
    let setup = Setup::new();
    let (_, body) = sample();
    let long = body.repeat(3000);
    for (text, words) in [
        (format!("a,b,c,d\n{long}\n1,2,1.2.3,4\n"), &["row 90000", "line 90003", "\"c\"", "1.2.3"][..]),
        (format!("12,20,100,?\n{body}"), &["--header"]),
        (format!("a,b,c,d\n1,oops,3,4\n{body}"), &["row 0", "\"b\"", "oops"]),
        (format!("a,b,c,d\n{body}1,2,\"3,5\",4\n"), &["row 30", "3,5"]),
        (format!("a,b,c,d\n{body}1,2,inf,4\n"), &["row 30", "infinite"]),
        (format!("a,b,c,d\n{body}1,2"), &["line 32", "2 cells"]),
        (format!("a,b,c,d\n{body}1,2,3,\"4\n{body}"), &["line 32", "never closed"]),
        ("a,b\n1,?\n2,?\n4,5\n3,?\n1,6\n".into(), &["row 0", "\"?\""]),
        ("a\tb\n1,234\t7\n5,678\t2\n".into(), &["\"a\"", "1,234", "thousands"]),
        ("a,b,c,d\n".into(), &["no rows"]),
        (format!("# note,\"open\na,b,c,d\n{body}"), &["line 1", "never closed"]),
        (format!("a,b,c\n{body}"), &["line 2", "4 cells"]),
    ] {
        assert_refused(setup.cells(&setup.file("t.csv", text)), 3, words);
    }
    let late = [b"a,b,c,d\n", long.as_bytes(), b"1,2,3,\xb0\n"].concat();
    assert_refused(setup.cells(&setup.file("t.csv", late)), 3, &["line 90002", "UTF-8"]);
}

#[test]
fn the_separator_is_found_whatever_the_width_and_the_words() {
    let setup = Setup::new();
    for seed in 0..300 {
        let mut random = Random::new(seed, "dialects");
        let separator = [",", ", ", ";", "\t", " | ", " ", "    "][random.below(7)];
        let mark = if !separator.contains(',') && random.below(3) == 0 { "," } else { "." };
        let words = ["r7", "2026-01-31", "2026-01-31 12:00:00", "Room 12 north", "a:b/c"];
        let words = words[random.below(if separator.trim_matches(' ').is_empty() { 2 } else { 5 })];
        let rows = [3, 40][random.below(2)];
        let width = [2, 9, 120, 400][random.below(4)];
        let matrix = Matrix::from_fn(rows, width, |_, _| random.below(4000) as f32 - 1999.75);
        let line = |cells: Vec<String>| cells.join(separator) + "\n";
        let header = line((0..=width).map(|j| format!("f{j}")).collect());
        let mut text = ["", &header, &format!("Sensor export\n\n{header}")][random.below(3)].to_owned();
        for row in matrix.iter_rows() {
            let numbers = row.iter().map(|value| value.to_string().replace('.', mark));
            text += &line([words.to_owned()].into_iter().chain(numbers).collect());
        }
        let cells =
            setup.cells(&setup.file("t.csv", text)).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_same(&cells, &matrix, &format!("seed {seed}"));
    }
}

#[test]
fn a_first_line_of_numbers_is_names_or_a_row_or_a_question() {
    let setup = Setup::new();
    let mut random = Random::new(0, "header");
    let mut body = |decimals: usize| -> String {
        let mut cell =
            |j| format!("{:.decimals$}{}", 4000.0 * random.uniform(), if j == 7 { "\n" } else { "," });
        (0..30 * 8).map(|place| cell(place % 8)).collect()
    };
    let (reals, counts) = (body(2), body(0));
    for (first, body, expected) in [
        ("0,1,2,3,4,5,6,7", &counts, Some(true)),
        ("2001,2002,2003,2004,2005,2006,2007,2008", &counts, Some(true)),
        ("1960,1990,2000,2010,2015,2018,2019,2020", &reals, Some(true)),
        ("400.12,401.37,402.61,403.86,405.1,406.35,407.6,408.84", &reals, Some(true)),
        ("0,0,0,0,0,0,0,0", &reals, Some(false)),
        ("17,1203,5,88,3000,41,960,2", &counts, Some(false)),
        ("9e9,8.5e9,9.1e9,7e9,8e9,9.9e9,6e9,7.5e9", &reals, Some(false)),
        ("1.5,20.25,33.1,470.0,512.9,2000.1,2100.7,3900.2", &reals, None),
        (",1.5,20.25,33.1,470.0,512.9,2000.1,2100.7", &reals, Some(false)),
        ("17,1203,5,88,3000,41,960,2", &reals, None),
        ("773869,767541,767542,717447,717446,717445,773062,767620", &counts, None),
    ] {
        let path = setup.file("t.csv", format!("{first}\n{body}"));
        let has_header = |header| {
            Ok(setup.open_with(&path, &Selection { header, ..Selection::default() }, None)?.rows() == 30)
        };
        match expected {
            Some(_) => assert_eq!(has_header(None).ok(), expected, "{first}"),
            None => assert_refused(has_header(None), 3, &["--header yes", "t.csv"]),
        }
        assert!(has_header(Some(true)).unwrap() && !has_header(Some(false)).unwrap(), "{first}");
    }
}

#[test]
fn parts_with_no_header_line_up_though_some_are_empty() {
    let setup = Setup::new();
    let nan = f32::NAN;
    for (part, text) in ["", ",,\n1.5,2.5,3.5\n4.5,5.5,6.5\n", "7.5,,9.5\n"].iter().enumerate() {
        setup.file(&format!("t/part-{part}.csv"), text);
    }
    let expected = Matrix::from_vec(4, 3, vec![nan, nan, nan, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, nan, 9.5]);
    assert_same(&setup.cells(&setup.path("t")).unwrap(), &expected, "");
    setup.file("t/part-3.parquet", "");
    assert_refused(setup.open(&setup.path("t")), 3, &["part-3.parquet", "empty"]);
}

#[test]
fn a_carried_cell_gets_a_type_only_if_that_loses_nothing() {
    let setup = Setup::new();
    let selection = Selection { features: Some(vec!["x".into()]), ..Selection::default() };
    for files in [
        &[&["true", "false", "1"][..]][..],
        &[&["true", "true", "true", "1", "1"]],
        &[&["12345678901234567890", "1"]],
        &[&["12345678901234.56789", "1.5"]],
        &[&["007", "1.5"]],
        &[&["1700000000.1234567", "1700000000.1234568"]],
        &[&["+14155550100", "1"]],
        &[&["TRUE"], &["1.50", "2"]],
        &[&["1.10", "NA"], &["TRUE"], &["v2"]],
    ] {
        let _ = std::fs::remove_dir_all(setup.path("t"));
        for (file, cells) in files.iter().enumerate() {
            setup.file(&format!("t/{file}.csv"), format!("x,c\n0.5,{}\n", cells.join("\n0.5,")));
        }
        let carried = setup.carried(&setup.open_with(&setup.path("t"), &selection, None).unwrap()).unwrap();
        assert_eq!(Vec::from_iter(carried["c"].as_string::<i32>().iter().flatten()), files.concat());
    }
}

#[test]
fn a_quote_in_a_cell_is_kept_however_it_is_escaped() {
    let setup = Setup::new();
    let first = "1.5,a\n".repeat(20_000);
    for (cell, expected) in [
        (r#""""Hi""""#, r#""Hi""#),
        (r#""say \"a, b\"""#, r#"say "a, b""#),
        (r#""C:\dir\""#, r"C:\dir\"),
        (r#""x\""y""#, r#"x\"y"#),
        (r#""27\"""#, r#"27""#),
        (r#""{""a"":""\""b\"", c""}""#, r#"{"a":"\"b\", c"}"#),
        (r#" "padded""#, "padded"),
    ] {
        let table = setup.open(&setup.file("t.csv", format!("x,c\n{first}2.5,{cell}\n"))).unwrap();
        assert_eq!(setup.carried(&table).unwrap()["c"].as_string::<i32>().value(20_000), expected);
    }
}

#[test]
fn leading_zeros_in_one_file_make_codes_in_all() {
    let setup = Setup::new();
    setup.file("t/0.csv", "x,zip\n1.5,02134\n");
    setup.file("t/1.csv", "x,zip\n2.5,94110\n3.5,10001\n");
    let carried = setup.carried(&setup.open(&setup.path("t")).unwrap()).unwrap();
    assert_eq!(
        Vec::from_iter(carried["zip"].as_string::<i32>().iter().flatten()),
        ["02134", "94110", "10001"]
    );
}

#[test]
fn what_is_not_read_as_it_looks_gets_a_warning() {
    let setup = Setup::new();
    for (text, code) in [
        ("a,b\n1,2\n3,5\n,\n,\n", "empty_rows"),
        ("a,b\n1,2 kg\n3,5 kg\n", "numbers_as_text"),
        ("2001,2002,2003,2004\n1.5,0.5,2.5,0.5\n", "numeric_header"),
    ] {
        setup.open(&setup.file("t.csv", text)).unwrap();
        assert_eq!(setup.warnings(), [code]);
    }
}
