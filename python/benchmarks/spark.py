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
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyspark.sql import DataFrame, SparkSession

import subseg
from subseg.spark import RobustPCA, SubspaceClustering

PARTITIONS = (1, 3, 10)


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
    for name, sizes, noise in ("rare", [30_000] * 4 + [60, 40], 0.02), ("noisy", [20_000] * 6, 0.7):
        rows = np.vstack([random.normal(size=(size, 4)) @ random.normal(size=(4, 64)) for size in sizes])
        rows += random.normal(scale=noise, size=rows.shape)
        yield name, rows.astype(np.float32), np.repeat(range(len(sizes)), sizes)
    rows, truth = load_digits(return_X_y=True)
    yield "digits", rows.astype(np.float32), truth


def partitioned(spark: SparkSession, rows: NDArray[np.float32], count: int, folder: Path) -> DataFrame:
    """`rows` in a new order, as that many files and partitions."""
    folder.mkdir()
    for index, part in enumerate(np.array_split(np.random.default_rng(count).permutation(rows), count)):
        vectors = pa.FixedSizeListArray.from_arrays(part.ravel(), part.shape[1])
        pq.write_table(pa.table({"features": vectors}), folder / f"{index}.parquet", use_dictionary=False)
    return spark.read.parquet(str(folder))


def agreement() -> None:
    from sklearn.metrics import adjusted_rand_score as ari

    spark = session("local[2]")
    # No file is split, and no two share a partition.
    spark.conf.set("spark.sql.files.openCostInBytes", 1 << 27)
    with tempfile.TemporaryDirectory() as folder:
        for name, rows, truth in tables():
            k = len(set(truth))
            frames = [partitioned(spark, rows, count, Path(folder, f"{name}{count}")) for count in PARTITIONS]
            alone = subseg.SubspaceClustering(k).fit_predict(rows)
            print(f"{name}, one machine: ARI {ari(truth, alone):.4f}")
            found = []
            for frame in frames:
                found.append(SubspaceClustering(k=k).fit(frame).toLocal().predict(rows))
                print(
                    f"  {frame.rdd.getNumPartitions()} partitions: ARI {ari(truth, found[-1]):.4f}, "
                    f"against one machine {ari(alone, found[-1]):.4f}; "
                    f"{np.sum(found[-1] != found[0])} labels differ from one partition's"
                )
            if name == "rare":
                models = [RobustPCA().fit(frame).toLocal() for frame in frames]
                ranks = [model.n_components_ for model in (subseg.RobustPCA().fit(rows), *models)]
                print(f"  ranks {ranks}; distinct models: {len({model.model_ for model in models})}")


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
