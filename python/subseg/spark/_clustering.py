"""`segment` as a Spark ML estimator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from pyspark.ml import Estimator
from pyspark.ml.param.shared import HasFeaturesCol, HasPredictionCol, HasSeed
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, BooleanType, DataType, FloatType, IntegerType

from .. import _native
from .._options import Method, count, resources, segment_options
from ._model import SubsegModel, optional, text, whole_number
from ._passes import Executors

if TYPE_CHECKING:
    from .. import _estimators


class _Columns(HasFeaturesCol, HasPredictionCol):
    residualCol = text("residualCol", "the column for a row's distance to its subspace, over its length")
    outlierCol = text("outlierCol", "the column for whether a row fits no cluster")
    pathCol = text("pathCol", "the column for a row's group at each level of the tree, coarsest first")
    confidenceCol = text("confidenceCol", "the column for how sure a row's cluster is, from 0 to 1")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(predictionCol="cluster", residualCol="residual", outlierCol="outlier")
        self._setDefault(pathCol="cluster_path", confidenceCol="cluster_confidence")


class SubspaceClusteringModel(SubsegModel, _Columns):
    """Adds `cluster`, `residual`, `outlier`, `cluster_path` and `cluster_confidence`.

    A null or all-zero row has no cluster, residual or path.
    """

    # Saved models name their class by this path.
    __module__ = "subseg.spark"
    _COMMAND = "segment"
    _OUTPUTS: ClassVar[dict[str, tuple[str, DataType]]] = {
        "cluster": ("predictionCol", IntegerType()),
        "residual": ("residualCol", FloatType()),
        "outlier": ("outlierCol", BooleanType()),
        "cluster_path": ("pathCol", ArrayType(IntegerType())),
        "cluster_confidence": ("confidenceCol", FloatType()),
    }

    @property
    def numClusters(self) -> int:
        return len(self._description["clusters"])

    def toLocal(self) -> _estimators.SubspaceClustering:
        """The same model as a scikit-learn estimator, whose `save` writes it for the command line."""
        from .._estimators import SubspaceClustering

        return SubspaceClustering()._adopt(self._model)


class SubspaceClustering(
    Estimator[SubspaceClusteringModel],
    _Columns,
    HasSeed,
    DefaultParamsReadable["SubspaceClustering"],
    DefaultParamsWritable,
):
    """Group rows into a tree of clusters. `explainParams()` describes the arguments."""

    __module__ = "subseg.spark"
    k = whole_number("k", "the count of clusters; estimated if unset")
    rank = whole_number("rank", "the rank of the whole table; estimated if unset")
    neighbors = whole_number("neighbors", "edges kept for each row; chosen if unset")
    method = text("method", "auto, or lrss for the paper's embedding and weights")
    sampleRows = whole_number("sampleRows", "the most rows in the driver's graph; chosen if unset")
    memory = text("memory", "a limit on working memory in the driver's Python process, such as 2GiB")
    scratch = text("scratch", "a folder on the driver for spill files; the temporary one if unset")

    def __init__(
        self,
        featuresCol: str | None = None,
        k: int | None = None,
        *,
        rank: int | None = None,
        neighbors: int | None = None,
        method: Method | None = None,
        seed: int | None = None,
        sampleRows: int | None = None,
        memory: str | None = None,
        scratch: str | None = None,
        predictionCol: str | None = None,
        residualCol: str | None = None,
        outlierCol: str | None = None,
        pathCol: str | None = None,
        confidenceCol: str | None = None,
    ) -> None:
        super().__init__()
        self._setDefault(method="auto", seed=0)
        self.setParams(**{name: value for name, value in locals().items() if self.hasParam(name)})

    def setParams(self, **params: Any) -> SubspaceClustering:
        """Set any of the constructor's arguments."""
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def _fit(self, dataset: DataFrame) -> SubspaceClusteringModel:
        k, rank, neighbors, rows, memory, scratch = (
            optional(self, param)
            for param in (self.k, self.rank, self.neighbors, self.sampleRows, self.memory, self.scratch)
        )
        options = segment_options(k, rank, neighbors, self.getOrDefault(self.method), self.getSeed())
        executors = Executors(dataset, self.getFeaturesCol())
        model = _native.distribute_segment(
            executors,
            executors.features,
            options,
            count("sampleRows", rows),
            resources(memory, None, scratch),
        )
        return self._copyValues(SubspaceClusteringModel(model))
