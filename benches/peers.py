"""subseg beside what one would run instead, on tables that it generates.

    pip install -r benches/requirements.txt
    cargo build --release
    python benches/peers.py segment --rows 1000000
    python benches/peers.py decompose --rows 50000

subseg is timed as a whole process, reading and writing included, and the median of three runs is
taken. Each peer is timed once, on a matrix already in memory, and is told the rank.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

Array = NDArray[Any]
BINARY = Path(__file__).resolve().parent.parent / "target" / "release" / "subseg"
CLUSTERS, DIMENSION, RANK, NEIGHBORS = 10, 6, 10, 10


def subseg(*arguments: object) -> tuple[dict[str, Any], float]:
    start = time.perf_counter()
    command = [str(part) for part in (BINARY, *arguments, "--json", "--quiet")]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output), time.perf_counter() - start


def median_run(folder: Path, *arguments: object) -> tuple[Path, float]:
    results = [folder / f"result{attempt}" for attempt in range(3)]
    return results[0], statistics.median(subseg(*arguments, "-o", result)[1] for result in results)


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


def segment(folder: Path, rows: int) -> None:
    from sklearn.metrics import adjusted_rand_score

    path = folder / "table.parquet"
    subseg(
        "generate", "subspaces", "-o", path, "--rows", rows, "--clusters", CLUSTERS, "--dimension", DIMENSION
    )
    result, seconds = median_run(folder, "segment", path, "--clusters", CLUSTERS)
    table, labels = pq.read_table(path), np.asarray(pq.read_table(result / "labels.parquet")["cluster"])
    matrix, truth = as_matrix(table["x"]), np.asarray(table["label"])
    peers = {"FAISS + scikit-learn": lambda: faiss_and_scikit_learn(matrix)}
    report("adjusted Rand", lambda found: float(adjusted_rand_score(truth, found)), (labels, seconds), peers)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["segment", "decompose"])
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=BINARY.parent) as folder:
        {"segment": segment, "decompose": decompose}[arguments.command](Path(folder), arguments.rows)


if __name__ == "__main__":
    main()
