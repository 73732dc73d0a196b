"""Passes over a data frame. The native module decides what each does; this only carries bytes."""

import json
import math
import warnings
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, NumericType, StructField, StructType

from .. import _native
from .._arrow import decode, encode
from .._options import Parameters
from .._reporting import SubsegWarning

# Partials that one task, or the driver, merges. With one, it bounds the driver's memory.
FAN_IN = 8

# Spark runs a task on each core.
ON_EXECUTOR = Parameters().resources(memory=None, threads=1)


def by_position(frame: DataFrame) -> DataFrame:
    """`frame` with plain names. Spark resolves columns by name, which a dot or a repeat breaks."""
    return frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))


def features_index(frame: DataFrame, name: str) -> int:
    """The place of the features' column, once its type is known to suit."""
    if frame.columns.count(name) != 1:
        raise ValueError(f"featuresCol is {name!r}, which must be exactly one of {frame.columns}")
    kind = frame.schema[frame.columns.index(name)].dataType
    is_array = isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType)
    if not (is_array or isinstance(kind, VectorUDT)):
        raise TypeError(
            f"the column {name!r} is of {kind.simpleString()}, not a vector or an array of numbers; "
            "make one with VectorAssembler or pyspark.sql.functions.array"
        )
    return frame.columns.index(name)


class Executors:
    """Runs a task on every partition of the features, and merges the partials in a tree."""

    def __init__(self, frame: DataFrame, name: str, length: int | None = None) -> None:
        """The vectors have `length`, or else that of the first."""
        self._name = name
        self._frame = by_position(frame).select(f"c{features_index(frame, name)}")
        if length is None:
            first = self._frame.where(self._frame[0].isNotNull()).first()
            if first is None:
                raise ValueError(f"the table has no rows, or {name!r} is null in all of them")
            length = len(first[0])
        self.features = json.dumps({"Vector": {"name": name, "length": length}})

    def __call__(self, task: bytes) -> bytes:
        name = self._name

        def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            streams = (encode(batch.rename_columns([name])) for batch in batches)
            partial = _native.run_task(task, lambda: next(streams, None), ON_EXECUTOR)
            yield pa.record_batch({"partial": pa.array([partial], pa.binary())})

        partials = self._frame.mapInArrow(run, "partial binary").rdd.map(lambda row: bytes(row[0]))
        if not partials.getNumPartitions():
            raise ValueError("the table has no rows")
        depth = math.ceil(math.log(max(partials.getNumPartitions(), 2), FAN_IN))
        return partials.treeReduce(lambda one, other: _native.merge(one, other), depth)


def transform(frame: DataFrame, name: str, model: bytes, added: dict[str, StructField]) -> DataFrame:
    """`frame` with more columns. `added` has a field for each of the native module's that is wanted."""
    index, taken = features_index(frame, name), {column.lower() for column in frame.columns}
    for field in added.values():
        if field.name.lower() in taken:
            raise ValueError(
                f"there is already a column {field.name!r}; drop it, or name the output otherwise"
            )
        taken.add(field.name.lower())

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            features = encode(batch.select([index]).rename_columns([name]))
            with warnings.catch_warnings():
                # One batch says nothing of the frame's drift.
                warnings.filterwarnings("ignore", "drift", SubsegWarning)
                found = decode(_native.transform(model, features, ON_EXECUTOR))
            if "clean" in added:
                rows = decode(_native.clean(model, features, False, ON_EXECUTOR)).column("clean")
                found = found.append_column("clean", rows.cast(pa.list_(rows.type.value_field)))
            for source in added:
                batch = batch.append_column(found.field(source), found.column(source))
            yield batch

    plain = by_position(frame)
    outputs = [StructField(source, field.dataType) for source, field in added.items()]
    joined = plain.mapInArrow(run, StructType([*plain.schema.fields, *outputs]))
    return joined.toDF(*frame.columns, *(field.name for field in added.values()))
