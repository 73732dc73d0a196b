"""The figures in docs/spark.md. Run `spark.py agreement`, or `spark.py memory ROWS` (Linux only)."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import SparkSession

import subseg
from subseg.spark import RobustPCA, SubspaceClustering

PARTITIONS = (1, 4, 16)


def session(master: str) -> SparkSession:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    builder = SparkSession.builder.master(master).config("spark.ui.enabled", False)
    builder = builder.config("spark.ui.showConsoleProgress", False).config("spark.log.level", "ERROR")
    for name in "bindAddress", "host":
        builder = builder.config(f"spark.driver.{name}", "127.0.0.1")
    return builder.getOrCreate()


def tables() -> Iterator[tuple[str, NDArray[np.float32], NDArray[np.int64]]]:
    from sklearn.datasets import load_digits

    random = np.random.default_rng(0)
    for name, sizes, noise in ("rare", [50_000] * 6 + [60, 40], 0.02), ("noisy", [25_000] * 8, 0.7):
        rows = np.vstack([random.normal(size=(size, 4)) @ random.normal(size=(4, 64)) for size in sizes])
        rows += random.normal(scale=noise, size=rows.shape)
        yield name, rows.astype(np.float32), np.repeat(range(len(sizes)), sizes)
    rows, truth = load_digits(return_X_y=True)
    yield "digits", rows.astype(np.float32), truth


def agreement() -> None:
    from sklearn.metrics import adjusted_rand_score as ari

    spark = session("local[2]")
    for name, rows, truth in tables():
        k = len(set(truth))
        vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]).cast(pa.list_(pa.float32()))
        frame = spark.createDataFrame(pa.table({"features": vectors}))
        alone, local_pca = subseg.SubspaceClustering(k).fit_predict(rows), subseg.RobustPCA().fit(rows)
        print(f"{name}, one machine: ARI {ari(truth, alone):.4f}; rank {local_pca.n_components_}")
        first = first_pca = None
        for count in PARTITIONS:
            labels = SubspaceClustering(k=k).fit(frame.repartition(count)).toLocal().predict(rows)
            pca = RobustPCA().fit(frame.repartition(count)).toLocal()
            if first is None:
                first, first_pca = labels, pca.model_
            print(
                f"  {count} partitions: ARI {ari(truth, labels):.4f}, against one machine "
                f"{ari(alone, labels):.4f}, {np.sum(labels != first)} labels differ from one partition's; "
                f"rank {pca.n_components_}, the same bytes: {pca.model_ == first_pca}",
                flush=True,
            )


def peak(process: int) -> str:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return f"{int(kibibytes) >> 10} MiB"


def memory(rows: str) -> None:
    """Executors are processes of their own here, so that the driver's JVM holds no partition."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/table.parquet"
        shape = ["--rows", rows, "--features", "64", "--clusters", "8"]
        subprocess.run(
            [sys.executable, "-m", "subseg", "generate", "subspaces", "-o", path, *shape], check=True
        )
        spark = session("local-cluster[2,1,1024]")
        spark.conf.set("spark.sql.files.minPartitionNum", 2)
        frame, started = spark.read.parquet(path), time.monotonic()
        model = SubspaceClustering("x").fit(frame)
        fitted = time.monotonic()
        pairs = model.transform(frame).groupBy("label", "cluster").count().collect()
        print(f"{rows} rows in {frame.rdd.getNumPartitions()} partitions: {model.numClusters} clusters")
        print(f"rows in a wrong cluster: {sum(sorted(pair[2] for pair in pairs)[:-8])}")
        print(f"fit {fitted - started:.0f} s, transform {time.monotonic() - fitted:.0f} s")
        print(f"rank by RobustPCA: {RobustPCA('x').fit(frame).rank}")
        print(
            f"driver's peak: Python {peak(os.getpid())}, JVM {peak(spark._jvm.ProcessHandle.current().pid())}"
        )
        spark.stop()


if __name__ == "__main__":
    {"agreement": agreement, "memory": memory}[sys.argv[1]](*sys.argv[2:])
