//! Unattended runs: retries, kills, signals, locks and logs.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command};

use serde_json::Value;

use crate::harness::Sandbox;

pub const JOB: &str = "segment t.parquet --clusters 4";

pub fn with_table(rows: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!(
        "generate subspaces -o t.parquet --rows {rows} --features 24 --clusters 4 --dimension 3"
    ));
    sandbox
}

pub fn signal(child: &Child, name: &str) {
    assert!(Command::new("kill").args([name, &child.id().to_string()]).status().unwrap().success());
}

/// Starts the job and freezes it as soon as it has logged the end of `stage`.
pub fn frozen_after(sandbox: &Sandbox, output: &str, stage: &str) -> Child {
    let mut child = sandbox.command(&format!("{JOB} -o {output} --threads 1 --log json")).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["stage"] == stage));
    signal(&child, "-STOP");
    child
}

fn stages(summary: &Value) -> Vec<&str> {
    summary["stages"].as_array().unwrap().iter().map(|stage| stage["name"].as_str().unwrap()).collect()
}

#[test]
fn a_killed_run_resumes_without_repeating_its_stages() {
    let sandbox = with_table(60_000);
    sandbox.run(&format!("{JOB} -o whole"));
    for damage in [false, true] {
        let mut child = frozen_after(&sandbox, "r", "table 2");
        sandbox.refuses(&format!("{JOB} -o r"), 2, &["another run"]);
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(!sandbox.path("r").exists());
        if damage {
            fs::write(sandbox.path(".r.subseg/scratch/points"), "not the embedding").unwrap();
        }

        let summary = sandbox.run(&format!("{JOB} -o r --threads 2 --memory 200MiB"));
        let repeated = ["sketch", "embed", "table 1"].map(|stage| stages(&summary).contains(&stage));
        assert_eq!(repeated, [false, damage, false], "{}", summary["resumed"]);
        assert_eq!(sandbox.read("r/labels.parquet"), sandbox.read("whole/labels.parquet"));
        assert_eq!(sandbox.names(), ["r", "t.parquet", "whole"]);
        fs::remove_dir_all(sandbox.path("r")).unwrap();
    }
}

#[test]
fn a_signal_stops_the_run_and_other_options_start_afresh() {
    let sandbox = with_table(60_000);
    for (name, status) in [("-TERM", 143), ("-INT", 130)] {
        let child = frozen_after(&sandbox, "r", "embed");
        signal(&child, name);
        signal(&child, "-CONT");
        assert_eq!(child.wait_with_output().unwrap().status.code(), Some(status));
        assert!(!sandbox.path("r").exists());
        let summary = sandbox.run(&format!("{JOB} -o r --seed 1"));
        assert_eq!(summary["resumed"], serde_json::json!([]));
        fs::remove_dir_all(sandbox.path("r")).unwrap();
    }
}

#[test]
fn an_input_that_shrinks_is_named() {
    let sandbox = with_table(60_000);
    let mut child = frozen_after(&sandbox, "r", "embed");
    fs::File::options().write(true).open(sandbox.path("t.parquet")).unwrap().set_len(1000).unwrap();
    signal(&child, "-CONT");
    let mut log = String::new();
    child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert!(child.wait().unwrap().code() == Some(3) && log.contains("t.parquet"), "{log}");
    assert_eq!(sandbox.names(), ["t.parquet"]);
}

#[test]
fn so_is_one_that_is_replaced_by_another_of_its_size_and_time() {
    let sandbox = with_table(60_000);
    let child = frozen_after(&sandbox, "r", "embed");
    let [table, twin] = ["t.parquet", "twin"].map(|name| sandbox.path(name));
    fs::copy(&table, &twin).unwrap();
    fs::File::open(&twin).unwrap().set_modified(table.metadata().unwrap().modified().unwrap()).unwrap();
    fs::rename(twin, table).unwrap();
    signal(&child, "-CONT");
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.code() == Some(3) && String::from_utf8_lossy(&output.stderr).contains("it changed")
    );
}

#[test]
fn any_count_of_threads_runs_and_a_lack_of_descriptors_is_named() {
    let sandbox = with_table(600);
    assert_eq!(sandbox.run(&format!("{JOB} -o r --threads {}", usize::MAX))["clusters"], 4);
    // Wherever they run out.
    let log = |descriptors| {
        let script = format!("ulimit -n {descriptors}; exec \"$0\" {JOB} -o r{descriptors} --quiet");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_subseg")]).current_dir(sandbox.path(""));
        let output = shell.output().unwrap();
        (output.status.code() != Some(0))
            .then(|| (output.status.code(), String::from_utf8(output.stderr).unwrap()))
    };
    let failures = Vec::from_iter((4..12).filter_map(log).filter(|(_, log)| log.contains("error:")));
    assert!(!failures.is_empty());
    assert!(
        failures.iter().all(|(status, log)| *status == Some(4) && log.contains("ulimit -n")),
        "{failures:?}"
    );
}

#[test]
fn a_retry_does_nothing_and_nothing_foreign_is_replaced() {
    let sandbox = with_table(600);
    let first = sandbox.run(&format!("{JOB} -o r"));
    assert_eq!(sandbox.run(&format!("{JOB} -o r --threads 1")), first);
    sandbox.refuses(&format!("{JOB} -o r --seed 1"), 2, &["--overwrite"]);
    sandbox.refuses(&format!("{JOB} -o t.parquet --overwrite"), 2, &["is a file"]);
    sandbox.refuses(&format!("{JOB} -o . --overwrite"), 2, &["not a result"]);
    fs::write(sandbox.path("r/notes.txt"), "mine").unwrap();
    sandbox.refuses(&format!("{JOB} -o r --seed 1 --overwrite"), 2, &["notes.txt"]);
    assert_eq!(sandbox.run("inspect r"), first);

    fs::remove_file(sandbox.path("r/notes.txt")).unwrap();
    fs::write(sandbox.path("r/labels.parquet"), "damaged").unwrap();
    sandbox.refuses("inspect r", 3, &["labels.parquet", "checksum"]);
    sandbox.refuses(&format!("{JOB} -o r"), 2, &["labels.parquet", "--overwrite"]);
    assert_eq!(sandbox.run(&format!("{JOB} -o r --overwrite"))["outputs"][0], first["outputs"][0]);
}

#[test]
fn a_closed_pipe_is_a_message_and_loses_no_result() {
    let sandbox = with_table(600);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = sandbox.command(&format!("{JOB} -o r")).stdout(writer).output().unwrap();
    assert!(
        output.status.code() == Some(4)
            && String::from_utf8_lossy(&output.stderr).contains("standard output")
    );
    assert_eq!(sandbox.run("inspect r")["clusters"], 4);
}

#[test]
fn names_cannot_forge_lines_of_the_log() {
    let sandbox = Sandbox::new();
    let run = sandbox.attempt("segment a\nerror:\u{1b}[31m.parquet -o r");
    assert!(run.status == 3 && run.stderr.lines().count() == 1 && !run.stderr.contains('\u{1b}'), "{run:?}");
}

#[test]
fn the_demo_the_manual_and_the_completions_run() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run("demo -o demo")["accuracy"].as_f64().unwrap() > 0.99);
    assert!(sandbox.attempt("man").stdout.contains(r"\-\-clusters"));
    assert!(sandbox.attempt("completions bash").stdout.contains("--clusters"));
}
