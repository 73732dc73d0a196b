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
        (format!("a,b,c,d\n1,oops,3,4\n{body}"), &["row 0", "\"b\"", "oops"]),
        (format!("a,b,c,d\n{body}1,2,\"3,5\",4\n"), &["row 30", "3,5"]),
        (format!("a,b,c,d\n{body}1,2,inf,4\n"), &["row 30", "infinite"]),
        (format!("a,b,c,d\n{body}1,2"), &["line 32", "2 cells"]),
        (format!("a,b,c,d\n{body}1,2,3,\"4\n{body}"), &["line 32", "never closed"]),
        ("a,b\n1,?\n2,?\n4,5\n3,?\n1,6\n".into(), &["row 0", "\"?\""]),
        ("a\tb\n1,234\t7\n5,678\t2\n".into(), &["\"a\"", "1,234", "thousands"]),
        ("a,b,c,d\n".into(), &["no rows"]),
        (format!("a,b,c\n{body}"), &["line 2", "4 cells"]),
    ] {
        assert_refused(setup.cells(&setup.file("t.csv", text)), 3, words);
    }
}
