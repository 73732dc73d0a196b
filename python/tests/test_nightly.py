"""`docs/nightly.sh`, with the `subseg` and `duckdb` that are installed beside this interpreter."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SCRIPT = Path(__file__).parents[2] / "docs" / "nightly.sh"
NAMES = ["apple", "birch", "cedar", "daisy"]


def write_day(root, day, rows, truth):
    """Three files, of which the one in a subfolder is read first, and one is not read at all."""
    ids = np.random.default_rng(0).permutation(len(rows))
    table = pa.table({"post id": ids.astype(str), "name": np.take(NAMES, truth), "x": list(rows)})
    table = table.append_column("row", [ids]).append_column("cluster", [ids])
    parts = {"a late/part.parquet": table[:200], "it's.parquet": table[200:], "_retry.parquet": table[:50]}
    for name, part in parts.items():
        path = root / f"data/day={day}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(part, path)


def night(root, *arguments, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path} | variables
    return subprocess.run([SCRIPT, *arguments], cwd=root, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("variables", [{}, {"KEY": "post id"}])
def test_every_row_gets_its_own_label_night_after_night(tmp_path, subspaces, variables):
    rows, truth = subspaces([900, 750, 600, 200])
    known = np.flatnonzero(truth < 3)
    days = {"01": known[0::3], "02": known[1::3], "03": np.r_[known[2::3], np.flatnonzero(truth == 3)]}
    options = ["--describe", "name", "--neighbors", "10", "--method=auto", "--memory", "256MiB"]
    for day, chosen in days.items():
        write_day(tmp_path, day, rows[chosen], truth[chosen])
        # The second is a retry.
        for done in [night(tmp_path, day, *options, **variables) for _ in range(2)]:
            assert done.returncode == 0, done.stderr
            assert ("ALERT: these rows differ" in done.stderr) == (day == "03")
        joined = pq.read_table(tmp_path / f"joined/{day}.parquet").to_pydict()
        assert len(joined["name"]) == len(chosen)
        assert [NAMES[cluster] for cluster in joined["cluster"]] == joined["name"]
    assert sorted(path.name for path in (tmp_path / "models").iterdir()) == ["day=01", "day=03"]
    assert json.loads((tmp_path / "models/day=03/summary.json").read_text())["numbers"]["new"] == [3]
    words = pq.read_table(tmp_path / "labels/day=02/clusters.parquet")["words"]
    assert words.to_pylist() == [["apple"], ["birch"], ["cedar"]]


def test_a_failure_is_passed_on_and_joins_nothing(tmp_path, subspaces):
    write_day(tmp_path, "01", *subspaces([300, 200]))
    repeated = night(tmp_path, "01", KEY="name")
    assert (repeated.returncode, "KEY repeats" in repeated.stderr) == (1, True)
    absent = night(tmp_path, "02")
    assert (absent.returncode, "ALERT: data/day=02" in absent.stderr) == (3, True)
    assert not list((tmp_path / "joined").iterdir())


def test_a_refit_that_fails_still_joins_the_labels(tmp_path, subspaces):
    write_day(tmp_path, "01", *subspaces([300, 200]))
    write_day(tmp_path, "02", *subspaces([205], seed=1))
    assert [night(tmp_path, day, "--clusters", k).returncode for day, k in [("01", "2"), ("02", "300")]] == [
        0,
        3,
    ]
    assert all(pq.read_table(tmp_path / "joined/02.parquet")["outlier"].to_pylist())
