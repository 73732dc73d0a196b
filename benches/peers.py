"""subseg beside what one would run instead, on tables that it generates.

    pip install -r benches/requirements.txt
    cargo build --release
    python benches/peers.py embeddings --rows 400000 [--like LABELLED.parquet ...]
    python benches/peers.py blobs --rows 200000 --clusters 5000
    python benches/peers.py subspaces --rows 1000000
    python benches/peers.py decompose --rows 50000

subseg is timed as a whole process, reading and writing included, and the median of three runs is
taken. Each peer is timed once, on a matrix already in memory, and is told the rank if it needs one.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import drawn
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

Array = NDArray[Any]
BINARY = Path(__file__).resolve().parent.parent / "target" / "release" / "subseg"
CLUSTERS, DIMENSION, RANK, NEIGHBORS = 10, 6, 10, 10


def subseg(*arguments: object) -> tuple[dict[str, Any], float]:
    start = time.perf_counter()
    command = [str(part) for part in (BINARY, *arguments, "--json", "--quiet")]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output), time.perf_counter() - start


def median_run(folder: Path, *arguments: object) -> tuple[Path, float]:
    results = [Path(tempfile.mkdtemp(dir=folder), "result") for _ in range(3)]
    return results[0], statistics.median(subseg(*arguments, "-o", result)[1] for result in results)


def segmented(path: Path, *options: object) -> tuple[Array, float]:
    result, seconds = median_run(path.parent, "segment", path, *options)
    return np.asarray(pq.read_table(result / "labels.parquet")["cluster"].fill_null(-1)), seconds


def accuracy(truth: Array, found: Array) -> float:
    """Percent right under the best one-to-one matching.

    Rows in no class are left out, and a row in no cluster is wrong.
    """
    both = (truth >= 0) & (found >= 0)
    overlaps = contingency_matrix(truth[both], found[both])
    return float(100 * overlaps[linear_sum_assignment(overlaps, maximize=True)].sum() / (truth >= 0).sum())


def as_matrix(vectors: Any) -> Array:
    return np.asarray(vectors.combine_chunks().flatten()).reshape(len(vectors), -1)


def report(
    measure: str,
    judge: Callable[[Array], float],
    ours: tuple[Array, float],
    peers: dict[str, Callable[[], Array]],
) -> None:
    print(f"{'':24}{'seconds':>10}{'times slower':>14}{measure:>16}")
    print(f"{'subseg':24}{ours[1]:10.2f}{'':14}{judge(ours[0]):16.4g}", flush=True)
    for name, peer in peers.items():
        start = time.perf_counter()
        found = peer()
        seconds = time.perf_counter() - start
        print(f"{name:24}{seconds:10.2f}{seconds / ours[1]:14.1f}{judge(found):16.4g}", flush=True)


def faiss_and_scikit_learn(rows: Array) -> Array:
    """Project, find neighbours in an inverted file, and cluster the graph with multigrid."""
    import faiss
    from scipy.sparse import csr_matrix
    from sklearn.cluster import spectral_clustering
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import normalize

    rank, count = CLUSTERS * DIMENSION, len(rows)
    points = normalize(PCA(rank, svd_solver="covariance_eigh").fit_transform(normalize(rows)))
    lists = faiss.IndexIVFFlat(faiss.IndexFlatIP(rank), rank, int(count**0.5), faiss.METRIC_INNER_PRODUCT)
    lists.train(points[: 64 * lists.nlist])
    lists.add(points)
    lists.nprobe = 2
    cosines, found = lists.search(points, NEIGHBORS + 1)
    weights = cosines[:, 1:].clip(0).astype(float).ravel()
    starts = np.arange(0, weights.size + 1, NEIGHBORS, dtype=np.int32)
    graph = csr_matrix((weights, found[:, 1:].clip(0).astype(np.int32).ravel(), starts), (count, count))
    labels = spectral_clustering(graph + graph.T, n_clusters=CLUSTERS, eigen_solver="amg", n_init=1)
    return np.asarray(labels)


def faiss_k_means(rows: Array, clusters: int) -> Array:
    import faiss

    model = faiss.Kmeans(rows.shape[1], clusters, min_points_per_centroid=1)
    model.train(rows)
    return np.asarray(model.assign(rows)[1])


def beside_k_means_and_evoc(folder: Path, matrix: Array, truth: Array) -> None:
    import evoc

    path, count = folder / "table.parquet", int(truth.max()) + 1
    vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
    pq.write_table(pa.table({"x": vectors}), path, use_dictionary=False)
    judge = partial(accuracy, truth)

    print(f"Given the count of {count} clusters")
    ours = segmented(path, "--clusters", count)
    report("accuracy", judge, ours, {"FAISS k-means": lambda: faiss_k_means(matrix, count)})
    print("With no count")
    # Its first call compiles it.
    evoc.EVoC().fit(matrix[:3000])
    report("accuracy", judge, segmented(path), {"EVoC": lambda: evoc.EVoC().fit_predict(matrix)})


def subspaces(folder: Path, rows: int) -> None:
    path = folder / "table.parquet"
    subseg(
        "generate", "subspaces", "-o", path, "--rows", rows, "--clusters", CLUSTERS, "--dimension", DIMENSION
    )
    ours = segmented(path, "--clusters", CLUSTERS)
    table = pq.read_table(path)
    matrix, truth = as_matrix(table["x"]), np.asarray(table["label"])
    peers = {"FAISS + scikit-learn": lambda: faiss_and_scikit_learn(matrix)}
    report("accuracy", partial(accuracy, truth), ours, peers)


def decompose(folder: Path, rows: int) -> None:
    import pyrpca
    import rpca

    path = folder / "table.parquet"
    subseg(
        "generate", "low-rank", "-o", path, "--rows", rows, "--features", 300, "--rank", RANK, "--noise", 0
    )
    result, seconds = median_run(folder, "decompose", path, "--keep", "")
    table = pq.read_table(path).flatten()
    matrix, truth = as_matrix(table["x"]).astype(float), as_matrix(table["truth.clean"])

    def alternating_projections() -> Array:
        # It removes the corrupted mean first, which adds one to the rank.
        fitted = rpca.RobustPCA(n_components=RANK + 1, verbose=False)
        fitted.fit(matrix)
        return np.asarray(fitted.mean_ + fitted.low_rank_)

    def whole_matrix_pursuit() -> Array:
        return np.asarray(pyrpca.rpca_pcp_ialm(matrix, 1 / np.sqrt(max(matrix.shape)), verbose=False)[0])

    def error(found: Array) -> float:
        return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))

    ours = as_matrix(pq.read_table(result / "low_rank.parquet")["x"]), seconds
    peers = {"AccAltProj": alternating_projections, "Whole-matrix pursuit": whole_matrix_pursuit}
    report("relative error", error, ours, peers)


def classes_of(path: Path) -> list[Array]:
    """The rows of each class, from a table with one vector column and the truth in `label`."""
    table = pq.read_table(path)
    matrix = as_matrix(next(column for column in table.columns if pa.types.is_nested(column.type)))
    labels = np.asarray(table["label"].combine_chunks().dictionary_encode().indices.fill_null(-1))
    return [matrix[labels == label].astype(np.float32) for label in range(labels.max() + 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["embeddings", "blobs", "subspaces", "decompose"])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--clusters", type=int, default=200, help="for blobs, and embeddings without --like")
    parser.add_argument(
        "--like", type=Path, nargs="+", default=[], help="embeddings whose classes to imitate"
    )
    arguments = parser.parse_args()
    rows, random = arguments.rows, np.random.default_rng(0)
    with tempfile.TemporaryDirectory(dir=BINARY.parent) as name:
        folder = Path(name)
        match arguments.command:
            case "embeddings":
                classes = [members for path in arguments.like for members in classes_of(path)]
                classes = classes or drawn.topics(arguments.clusters, random)
                beside_k_means_and_evoc(folder, *drawn.like(classes, rows, random))
            case "blobs":
                beside_k_means_and_evoc(folder, *drawn.blobs(arguments.clusters, rows, random))
            case "subspaces":
                subspaces(folder, rows)
            case "decompose":
                decompose(folder, rows)


if __name__ == "__main__":
    main()
