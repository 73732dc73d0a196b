"""Refits and drift from night to night, on each labelled Parquet table of vectors in a folder.

    pip install -r benches/requirements.txt
    cargo build --release
    python benches/days.py FOLDER

A table has its truth in `label`, and its vectors in `x`. Its rows are dealt into four days and a probe. The
result is a Markdown table of percents, as the mean over the deals.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from peers import Array, as_matrix, subseg
from sklearn.cluster import KMeans

DEALS = 3

# The share of the classes that the first day has, where the others are to be new.
KNOWN_SHARE = 0.7

COLUMNS = ["Kept", "k-means", "After an odd day", "False drift", "Drift on new subjects"]


def save(rows: Array, path: Path) -> Path:
    pq.write_table(pa.table({"x": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])}), path)
    return path


def measure(matrix: Array, truth: Array, seed: int, folder: Path) -> list[float]:
    probe, *days = np.array_split(np.random.default_rng(seed).permutation(len(truth)), 5)
    count = truth.max() + 1
    known = round(KNOWN_SHARE * count)

    def fit(name: str, rows: Array, *options: object) -> Path:
        subseg("segment", save(matrix[rows], folder / "day.parquet"), "-o", folder / name, *options)
        return folder / name

    def apply(model: Path) -> tuple[Array, bool]:
        output = folder / "probed"
        summary, _ = subseg(
            "apply", model, save(matrix[probe], folder / "day.parquet"), "-o", output, "--overwrite"
        )
        has_drifted = any(warning["code"] == "drift" for warning in summary["warnings"])
        return pq.read_table(output / "labels.parquet")["cluster"].to_numpy(), has_drifted

    models = [fit("0", days[0], "--clusters", count)]
    means = [KMeans(count, n_init=1, random_state=seed).fit(matrix[days[0]])]
    for night, rows in enumerate(days[1:], 1):
        models.append(fit(str(night), rows, "--clusters", count, "--previous", models[-1]))
        means.append(KMeans(count, init=means[-1].cluster_centers_, n_init=1).fit(matrix[rows]))
    ours, alarms = (np.array(each) for each in zip(*map(apply, models), strict=True))
    theirs = np.array([each.predict(matrix[probe]) for each in means])

    odd = fit("odd", days[1][truth[days[1]] < known], "--clusters", count, "--previous", models[0])
    after, _ = apply(fit("after", days[2], "--clusters", count, "--previous", odd))
    _, found = apply(fit("few", days[0][truth[days[0]] < known], "--clusters", known))
    shares = [ours[1:] == ours[:-1], theirs[1:] == theirs[:-1], after == ours[0], alarms, found]
    return [100 * float(np.mean(share)) for share in shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    print("| Set | " + " | ".join(COLUMNS) + " |\n" + "|---" * (1 + len(COLUMNS)) + "|")
    for path in sorted(parser.parse_args().folder.glob("*.parquet")):
        table = pq.read_table(path)
        matrix = as_matrix(table["x"]).astype(np.float32)
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        truth = pd.factorize(table["label"].to_pandas())[0]
        figures = []
        for seed in range(DEALS):
            with tempfile.TemporaryDirectory() as folder:
                figures.append(measure(matrix, truth, seed, Path(folder)))
        print(
            f"| {path.stem} | " + " | ".join(f"{each:.0f}" for each in np.mean(figures, axis=0)) + " |",
            flush=True,
        )


if __name__ == "__main__":
    main()
