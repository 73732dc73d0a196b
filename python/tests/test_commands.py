import json
import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import subseg


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def truth(subspaces):
    rows, truth = subspaces([500, 400, 300])
    pd.DataFrame(rows).add_prefix("f").assign(label=truth, note="text").to_parquet("table.parquet")
    return truth


def clusters(result):
    return pq.read_table(f"{result}/labels.parquet")["cluster"].to_numpy()


def test_segment_returns_the_summary_and_apply_repeats_it(truth, caplog):
    with caplog.at_level(logging.INFO, "subseg"):
        summary = subseg.segment(Path("table.parquet"), "result", memory="200MiB", keep="label", threads=1)
    assert summary == json.loads(Path("result/summary.json").read_text())
    assert (summary["clusters"], summary["options"]["memory"]) == (3, 200 << 20)
    assert any(line.startswith("sketch") for line in caplog.messages)
    assert "note" not in pq.read_schema("result/labels.parquet").names
    subseg.apply("result", ["table.parquet"], "again")
    assert (clusters("result") == truth).all()
    assert (clusters("again") == truth).all()


def test_decompose_and_sample_find_one_rank(corrupted):
    np.save("table.npy", corrupted[0])
    assert subseg.decompose("table.npy", "parts", no_low_rank=True)["rank"] == 3
    assert subseg.sample("table.npy", "slices")["rank"] == 3
    assert {path.stem for path in Path("parts").glob("*.parquet")} == {"clean", "sparse", "scores"}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"input": "absent.parquet"}, FileNotFoundError, "absent.parquet"),
        ({"input": []}, ValueError, "empty"),
        ({"input": np.zeros((3, 3))}, TypeError, "SubspaceClustering"),
        ({"output": "table.parquet"}, FileExistsError, "table.parquet"),
        ({"clusters": 0}, ValueError, "at least 1"),
        ({"clusters": 2.5}, TypeError, "whole number"),
        ({"clusters": 5000}, ValueError, "distinct"),
        ({"method": "best"}, ValueError, "lrss"),
        ({"features": ["g*"]}, ValueError, "matches no column"),
        ({"header": 0}, ValueError, "True, False or None"),
        ({"memory": "plenty"}, ValueError, "512MiB"),
        ({"memory": 1 << 20}, MemoryError, "too small"),
    ],
)
@pytest.mark.usefixtures("truth")
def test_errors_are_built_in_ones(arguments, error, message):
    with pytest.raises(error, match=message):
        subseg.segment(**{"input": "table.parquet", "output": "result", **arguments})
    assert not Path("result").exists()


def test_a_warning_has_its_code_and_points_at_the_caller():
    np.save("noise.npy", np.random.default_rng(0).normal(size=(1000, 20)))
    with pytest.warns(subseg.SubsegWarning) as caught:
        subseg.decompose("noise.npy", "result")
    assert [(each.message.code, each.filename) for each in caught] == [("no_structure", __file__)]


def test_another_thread_runs_meanwhile_and_can_interrupt(subspaces, caplog):
    np.save("long.npy", subspaces([100_000] * 3)[0])
    started = threading.Event()

    def interrupt():
        if started.wait(60):
            os.kill(os.getpid(), signal.SIGINT)

    caplog.handler.addFilter(lambda _: started.set())
    threading.Thread(target=interrupt, daemon=True).start()
    with caplog.at_level(logging.INFO, "subseg"), pytest.raises(KeyboardInterrupt):
        subseg.segment("long.npy", "result")
    caplog.handler.filters.clear()
    assert not Path("result").exists()


def test_the_command_is_installed(truth):
    command = Path(sys.executable).with_name("subseg")
    done = subprocess.run(
        [command, "segment", "table.parquet", "-o", "result", "--json"], capture_output=True
    )
    assert (done.returncode, json.loads(done.stdout)["subseg"]) == (0, subseg.__version__)
    assert (clusters("result") == truth).all()
    assert subprocess.run([command, "segment", "absent", "-o", "other"], capture_output=True).returncode == 3


def test_missing_values_are_gaps_and_the_clean_table_may_be_skipped(corrupted, tmp_path):
    rows = corrupted[1].copy()
    rows[::10, 0] = 0
    np.save(tmp_path / "rows.npy", rows)
    summary = subseg.decompose(tmp_path / "rows.npy", tmp_path / "out", missing=0, no_clean=True)
    assert summary["missing_cells"] == 200
    assert not (tmp_path / "out/clean.parquet").exists()


def test_a_line_of_numbers_that_could_be_names_asks_for_header(corrupted, tmp_path):
    rows = corrupted[1]
    path = tmp_path / "detectors.csv"
    pd.DataFrame(rows, columns=np.random.default_rng(0).permutation(rows.shape[1]) + 7000).to_csv(
        path, index=False
    )
    with pytest.raises(ValueError, match="header=True or header=False"):
        subseg.sample(path, tmp_path / "out")
    assert subseg.sample(path, tmp_path / "out", header=True)["rows"] == len(rows)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_threads_keep_to_the_budget():
    rng = np.random.default_rng(0)
    np.save("rows.npy", np.tanh(rng.normal(size=(60_000, 6)) @ rng.normal(size=(6, 128))).astype(np.float32))
    script = """if True:
        import re, numpy, subseg
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        numpy.empty(30 << 20, "u1")  # Once a large block is freed, glibc keeps more in each arena.
        segment, before = subseg.segment, peak()
        segment("rows.npy", "many", clusters=10, threads=32, memory="128MiB")
        print(peak() - before)
    """
    added = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    assert int(added) << 10 <= 128 << 20
