"""`segment` beside k-means, Leiden and EVoC, on each labelled Parquet table in a folder.

    pip install -r benches/requirements.txt
    cargo build --release
    python benches/accuracy.py FOLDER

A table has its truth in `label`, which is null for a row in no class, and either one vector column or a
column for each feature. The peers get such columns standardised. The result is a Markdown table of the
percent of rows that are right under the best one-to-one matching, as the mean over the seeds.
"""

import argparse
import random
import tempfile
from pathlib import Path

import evoc
import igraph
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from peers import Array, accuracy, as_matrix, subseg
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph

LEIDEN_NEIGHBORS = 15
COLUMNS = ["subseg", "k-means", "subseg, no count", "Leiden", "EVoC", "subseg's best level", "EVoC's best"]


def segment(path: Path, *options: object) -> tuple[Array, Array, list[str]]:
    """Each row's cluster, its group at each level, and the columns that were features."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "result")
        summary, _ = subseg("segment", path, "-o", output, "--keep", "", *options)
        paths = pq.read_table(output / "labels.parquet")["cluster_path"].to_pylist()
    levels = np.array([path or [-1] * len(summary["levels"]) for path in paths]).T
    features = [column["name"] for column in summary["columns"] if column["role"] == "feature"]
    return levels[summary["level"]], levels, features


def rows_for_peers(table: pa.Table) -> Array:
    if pa.types.is_nested(table.schema.types[0]):
        return as_matrix(table.column(0)).astype(np.float32)
    frame = table.to_pandas()
    return np.array(((frame - frame.mean()) / frame.std()).fillna(0), np.float32, order="C")


def leiden(rows: Array, seed: int) -> Array:
    random.seed(seed)
    edges = np.transpose(kneighbors_graph(rows, LEIDEN_NEIGHBORS).nonzero())
    return np.array(igraph.Graph(len(rows), edges).community_leiden("modularity").membership)


def measure(path: Path, truth: Array, seed: int) -> list[float]:
    count = truth.max() + 1
    told, _, features = segment(path, "--clusters", count, "--seed", seed)
    untold, levels, _ = segment(path, "--seed", seed)
    rows = rows_for_peers(pq.read_table(path, columns=features))
    centres = KMeans(count, n_init=1, random_state=seed).fit_predict(rows)
    density = evoc.EVoC(random_state=seed).fit(rows)
    single = [
        accuracy(truth, found) for found in (told, centres, untold, leiden(rows, seed), density.labels_)
    ]
    return single + [
        max(accuracy(truth, found) for found in tree) for tree in (levels, density.cluster_layers_)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    print("| Set | Rows | Classes |", " | ".join(COLUMNS), "|\n|" + "---|" * (3 + len(COLUMNS)))
    lines = []
    for path in sorted(arguments.folder.glob("*.parquet")):
        if "label" in pq.read_schema(path).names:
            truth = pd.factorize(pq.read_table(path, columns=["label"])["label"].to_pandas())[0]
            lines.append(np.mean([measure(path, truth, seed) for seed in range(arguments.seeds)], axis=0))
            figures = " | ".join(f"{figure:.1f}" for figure in lines[-1])
            print(f"| {path.stem} | {len(truth):,} | {truth.max() + 1} | {figures} |", flush=True)
    if not lines:
        parser.error(f"{arguments.folder} has no Parquet table with a column `label`")
    print("| Mean | | |", " | ".join(f"{figure:.1f}" for figure in np.mean(lines, axis=0)), "|")


if __name__ == "__main__":
    main()
