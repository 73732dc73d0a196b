//! `--describe`.

use std::fs;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DictionaryArray, RecordBatch, StringArray, StringViewArray};
use arrow::datatypes::{Int32Type, Int64Type};

use crate::harness::Sandbox;
use crate::random::embeddings;

const SUBJECTS: [&str; 4] = ["Äpfel", "Birnen", "Kirschen", "груши"];

/// The text of a row, whose topic is `row % 4`.
fn text(row: usize) -> Option<String> {
    let tail = if row % 4 == 3 { "<script> ".repeat(1000) } else { String::new() };
    (!row.is_multiple_of(7)).then(|| format!("How to sell {}, {row} of them? {tail}", SUBJECTS[row % 4]))
}

fn save(sandbox: &Sandbox, name: &str, titles: ArrayRef) {
    sandbox.save(name, &embeddings(&Vec::from_iter((0..titles.len()).map(|row| row % 4)), 0));
    let vectors = sandbox.read(name)["x"].clone();
    sandbox.write(name, &RecordBatch::try_from_iter([("title", titles), ("x", vectors)]).unwrap());
}

fn texts(list: ArrayRef) -> Vec<Option<String>> {
    list.as_string::<i32>().iter().map(|text| text.map(String::from)).collect()
}

#[test]
fn each_cluster_has_its_word_and_its_typical_texts() {
    let sandbox = Sandbox::new();
    let titles = || (0..1200).map(text);
    let plain = StringArray::from_iter(titles());
    save(&sandbox, "coded.parquet", Arc::new(DictionaryArray::<Int32Type>::from_iter(&plain)));
    save(&sandbox, "views.parquet", Arc::new(StringViewArray::from_iter(titles())));
    for command in ["segment coded.parquet --clusters 4 -o r", "apply r views.parquet --keep= -o applied"] {
        let summary = sandbox.run(&format!("{command} --describe title"));
        let result = command.rsplit(' ').next().unwrap();
        let groups = sandbox.read(&format!("{result}/clusters.parquet"));
        let levels = groups["level"].as_primitive::<Int32Type>();
        for line in (0..groups.num_rows()).filter(|&line| summary["level"] == levels.value(line)) {
            let list = |name: &str| groups[name].as_list::<i32>().value(line);
            let rows: Vec<usize> = list("typical_rows")
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .map(|&row| row as usize)
                .collect();
            assert!(
                texts(list("words"))[..2.min(list("words").len())]
                    .contains(&Some(SUBJECTS[rows[0] % 4].to_lowercase()))
            );
            assert!(!texts(list("words")).contains(&Some("sell".into())));
            for (example, whole) in texts(list("examples")).into_iter().zip(rows.into_iter().map(text)) {
                let cut =
                    |whole: String| if whole.len() > 4096 { format!("{}…", &whole[..4096]) } else { whole };
                assert_eq!(example, whole.map(cut));
            }
        }
        let page = fs::read_to_string(sandbox.path(&format!("{result}/report.html"))).unwrap();
        assert!(page.contains("kirschen") && page.contains("&lt;script&gt;") && !page.contains("<script"));
        for name in ["summary.json", "model.subseg"] {
            let bytes = fs::read(sandbox.path(&format!("{result}/{name}"))).unwrap();
            assert!(!bytes.windows(7).any(|bytes| bytes == b"irschen"), "{name}");
        }
    }
    assert!(sandbox.read("applied/labels.parquet").column_by_name("title").is_none());
    sandbox.run("apply r views.parquet -o plain");
    assert!(sandbox.read("plain/clusters.parquet").column_by_name("words").is_none());
    assert!(!fs::read_to_string(sandbox.path("plain/report.html")).unwrap().contains("irschen"));
}

#[test]
fn a_text_file_is_described_by_a_column_that_is_not_carried() {
    let sandbox = Sandbox::new();
    let line = |row: usize| {
        format!(
            "{},{},{}\n",
            SUBJECTS[row % 2],
            50.5 * (row % 2) as f32 + (row as f32).sin(),
            (row as f32 * 0.7).cos()
        )
    };
    fs::write(sandbox.path("t.csv"), "fruit,a,b\n".to_owned() + &String::from_iter((0..400).map(line)))
        .unwrap();
    sandbox.run("segment t.csv -o r --clusters 2 --exclude fruit --describe fruit");
    assert!(fs::read_to_string(sandbox.path("r/report.html")).unwrap().contains("birnen"));

    sandbox.refuses("segment t.csv -o s --describe a", 2, &["--describe \"a\"", "\"fruit\""]);
    sandbox.refuses("segment t.csv -o s --describe fruits", 2, &["--describe", "\"fruit\""]);
    sandbox.run("decompose t.csv -o d");
    sandbox.refuses("apply d t.csv -o s --describe fruit", 2, &["--describe", "decompose"]);
}
