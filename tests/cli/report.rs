//! `report.html`.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{ArrayRef, Float32Array, RecordBatch, StringArray};
use subseg::math::Matrix;
use subseg::{Error, Event, Job, Observer, Runtime};

use crate::harness::Sandbox;
use crate::random::{Random, product};

const COMMANDS: [&str; 2] = ["segment", "decompose"];

/// The page of a run, which must have pictures, and only proper numbers in them.
fn page(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.run(&format!("{arguments} -o r --overwrite"));
    let page = fs::read_to_string(sandbox.path("r/report.html")).unwrap();
    assert!(page.matches("<svg").count() + page.matches("data:image/").count() >= 4, "{arguments}");
    let mut pictures = page.split("<svg").skip(1).map(|rest| rest.split("</svg>").next().unwrap());
    assert!(pictures.all(|svg| !svg.contains("NaN") && !svg.contains("inf")), "{arguments}: {page}");
    page
}

/// The card with this title.
fn card<'a>(page: &'a str, title: &str) -> &'a str {
    page.split(&format!("<h2>{title}</h2>")).nth(1).unwrap().split("</section>").next().unwrap()
}

fn low_rank(rows: usize, features: usize) -> Matrix {
    let mut random = Random::new(0);
    let clean: Matrix = product(&random.gaussian(rows, 2), &random.gaussian(2, features));
    clean.map(|value| value + 0.01 * random.normal() as f32)
}

#[test]
fn names_stay_text_and_carried_values_stay_out() {
    let sandbox = Sandbox::new();
    let rows = low_rank(300, 12);
    let feature =
        |j| (format!("\"><b>{j}"), Arc::new(Float32Array::from_iter_values(rows.column(j))) as ArrayRef);
    let note = ("<note>".to_owned(), Arc::new(StringArray::from(vec!["secret"; 300])) as ArrayRef);
    fs::create_dir_all(sandbox.path("t/owner=secret")).unwrap();
    sandbox.write(
        "t/owner=secret/<file>.parquet",
        &RecordBatch::try_from_iter((0..12).map(feature).chain([note])).unwrap(),
    );
    for command in COMMANDS {
        let page = page(&sandbox, &format!("{command} t"));
        for name in ["&lt;file&gt;.parquet", "&quot;&gt;&lt;b&gt;11", "&lt;note&gt;"] {
            assert!(page.contains(name), "{command}: {name}");
        }
        for absent in ["<file>", "<b>11", "<note>", "secret", "<script", "http:", "https:"] {
            assert!(!page.contains(absent), "{command}: {absent}");
        }
    }
}

#[test]
fn tiny_tables_have_a_page() {
    let sandbox = Sandbox::new();
    for (rows, features) in [(1, 1), (1, 6), (2, 2), (40, 1), (5, 30)] {
        sandbox.save("t.parquet", &low_rank(rows, features));
        for command in COMMANDS {
            assert!(page(&sandbox, &format!("{command} t.parquet")).contains(&format!(" in {rows} row")));
        }
    }
}

#[test]
fn warnings_come_first() {
    let sandbox = Sandbox::new();
    sandbox.save("t.parquet", &Random::new(0).gaussian(1500, 20));
    for command in COMMANDS {
        let page = page(&sandbox, &format!("{command} t.parquet"));
        assert!(page.find("no_structure").unwrap() < page.find("<dl").unwrap(), "{command}");
    }
}

#[test]
fn files_are_cut_short_and_every_cluster_is_in_the_tree() {
    let sandbox = Sandbox::new();
    let rows = low_rank(1500, 8);
    fs::create_dir(sandbox.path("t")).unwrap();
    for file in 0..50 {
        sandbox.save(&format!("t/{file:02}.parquet"), &rows.select_rows(30 * file..30 * (file + 1)));
    }
    let page = page(&sandbox, "segment t --clusters 150");
    let tree = card(&page, "Clusters");
    assert!((0..150).all(|cluster| tree.matches(&format!("<summary><b>{cluster}</b>")).count() == 1));
    assert!(card(&page, "Map of the rows").contains("their groups at level"));
    assert!(card(&page, "Input").contains("and 38 more") && page.len() < 300_000, "{}", page.len());
}

#[test]
fn the_map_parts_subspaces_whatever_the_threads() {
    let sandbox = Sandbox::new();
    sandbox.run("generate subspaces -o t.parquet --rows 12000 --features 30 --clusters 5 --dimension 4");
    let one = page(&sandbox, "segment t.parquet --threads 1");
    fs::remove_dir_all(sandbox.path("r")).unwrap();
    let map = card(&one, "Map of the rows");
    assert_eq!(map, card(&page(&sandbox, "segment t.parquet --threads 3"), "Map of the rows"));

    let mut dots: Vec<(usize, f64, f64)> = Vec::new();
    for (cluster, path) in map.split("class=\"dots").skip(1).enumerate() {
        for dot in path.split('"').nth(2).unwrap().split_terminator("h0") {
            let (x, y) = dot[1..].split_once(' ').unwrap();
            dots.push((cluster, x.parse().unwrap(), y.parse().unwrap()));
        }
    }
    let strays =
        dots.iter().filter(|a| dots.iter().any(|b| a.0 != b.0 && (a.1 - b.1).hypot(a.2 - b.2) < 10.0));
    assert!(dots.len() > 900 && dots[dots.len() - 1].0 == 4 && strays.count() < 10);
}

#[test]
fn a_planted_corruption_leads_the_worst_rows_and_features() {
    let sandbox = Sandbox::new();
    let mut rows = low_rank(9000, 20);
    (0..9000).step_by(45).for_each(|row| rows[(row, 7)] += 3.0);
    (rows[(8123, 7)], rows[(40, 7)], rows[(5000, 3)]) = (90.0, -60.0, 30.0);
    sandbox.save("t.parquet", &rows);
    let whole = page(&sandbox, "decompose t.parquet");
    let lean = page(&sandbox, "decompose t.parquet --no-low-rank");
    let lines: Vec<&str> = card(&whole, "Worst rows").split("<tr>").skip(2).collect();
    for (line, (row, feature)) in lines.iter().zip([(8123, 7), (40, 7), (5000, 3)]) {
        assert!(line.contains(&format!(">{row}<")) && line.contains(&format!("x[{feature}]")), "{line}");
    }
    assert_eq!(lines.len(), 10);
    let worst = card(&whole, "Worst cells").split("<tr>").nth(2).unwrap();
    assert!(worst.contains(">8123<") && worst.contains("x[7]") && worst.contains(">90.0<"), "{worst}");
    assert!(card(&whole, "Features").split("<tr>").nth(2).unwrap().contains("x[7]"));
    assert_eq!(card(&whole, "The table and its parts"), card(&lean, "The table and its parts"));
}

/// Stops a run as its last stage starts.
#[derive(Default)]
struct Interrupter(AtomicBool);

impl Observer for Interrupter {
    fn notify(&self, event: Event) {
        self.0.fetch_or(matches!(event, Event::Started { stage: "write" | "fit rows", .. }), Relaxed);
    }

    fn cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[test]
fn a_resumed_run_has_the_same_pictures() {
    let sandbox = Sandbox::new();
    sandbox.run("generate subspaces -o t.parquet --rows 3000 --features 30 --clusters 3 --dimension 3");
    for (command, checkpoint, picture) in
        [("segment", "label", "Map of the rows"), ("decompose", "model", "The table and its parts")]
    {
        let job = Job::new(sandbox.path("t.parquet"), sandbox.path(command));
        let run = |runtime: Runtime| match command {
            "segment" => subseg::segment(&job, &Default::default(), &runtime),
            _ => subseg::decompose(&job, &Default::default(), true, &runtime),
        };
        let stopped = run(Runtime::default().with_observer(Arc::new(Interrupter::default())));
        assert!(matches!(stopped, Err(Error::Cancelled)), "{command}");
        assert!(run(Runtime::default()).unwrap().resumed.iter().any(|stage| stage == checkpoint));

        let resumed = fs::read_to_string(job.output.join("report.html")).unwrap();
        assert_eq!(card(&resumed, picture), card(&page(&sandbox, &format!("{command} t.parquet")), picture));
        assert!(card(&resumed, "Stages").contains("Taken from a checkpoint"));
    }
}
