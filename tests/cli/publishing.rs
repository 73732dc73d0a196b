//! Where a result goes: who may read it, and what is in its way.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use crate::harness::Sandbox;
use crate::nightly::{JOB, frozen_after, signal, with_table};

fn mode(sandbox: &Sandbox, name: &str) -> u32 {
    sandbox.path(name).metadata().unwrap().mode() & 0o7777
}

fn set_mode(sandbox: &Sandbox, name: &str, mode: u32) {
    fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn what_is_replaced_keeps_its_mode_and_group() {
    let sandbox = with_table(600);
    fs::create_dir(sandbox.path("r")).unwrap();
    set_mode(&sandbox, "r", 0o700);
    sandbox.run(&format!("{JOB} -o r"));
    assert_eq!(mode(&sandbox, "r"), 0o700);

    let kept = [("r", 0o750), ("r/labels.parquet", 0o640), ("r/summary.json", 0o400), ("t.parquet", 0o600)];
    for (name, mode) in kept {
        // Only root can choose any group. Others keep their own.
        let _ = chown(sandbox.path(name), None, Some(4321));
        set_mode(&sandbox, name, mode);
    }
    let groups = || kept.map(|(name, _)| sandbox.path(name).metadata().unwrap().gid());
    let before = groups();
    sandbox.run("generate subspaces -o t.parquet --rows 500 --overwrite");
    assert_eq!(sandbox.run(&format!("{JOB} -o r --overwrite"))["rows"], 500);
    assert_eq!((kept.map(|(name, _)| (name, mode(&sandbox, name))), groups()), (kept, before));
}

#[test]
fn the_work_is_private_and_outlasts_a_failure_to_publish() {
    let sandbox = with_table(60_000);
    fs::create_dir(sandbox.path(".r.subseg")).unwrap();
    set_mode(&sandbox, ".r.subseg", 0o755);
    let child = frozen_after(&sandbox, "r", "embed");
    assert_eq!([".r.subseg", ".r.subseg/scratch"].map(|name| mode(&sandbox, name) & 0o777), [0o700; 2]);
    fs::write(sandbox.path("r"), "in the way").unwrap();
    signal(&child, "-CONT");
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(2));
    fs::remove_file(sandbox.path("r")).unwrap();
    assert_eq!(sandbox.run(&format!("{JOB} -o r"))["resumed"], serde_json::json!(["sketch", "cut", "label"]));
}

#[test]
fn a_place_that_cannot_take_a_result_is_refused_before_the_work() {
    let sandbox = with_table(600);
    symlink("unmounted/results", sandbox.path("link")).unwrap();
    for output in ["link", "link/", "link/tonight"] {
        sandbox.refuses(&format!("{JOB} -o {output}"), 2, &["link to something that is not there"]);
    }
    fs::create_dir(sandbox.path("here")).unwrap();
    let output =
        sandbox.command("segment ../t.parquet -o .").current_dir(sandbox.path("here")).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(2) && log.lines().count() == 1 && log.contains("current folder"),
        "{log}"
    );
    assert_eq!(sandbox.names(), ["here", "link", "t.parquet"]);
}
