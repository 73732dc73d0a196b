"""`segment` as a Spark ML estimator."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pyspark.ml import Estimator
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasFeaturesCol, HasPredictionCol, HasSeed
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, BooleanType, DataType, FloatType, IntegerType

from .. import _native
from .._options import Method, Parameters, StrPath
from ._model import SubsegModel, getter, setter, text, whole_number
from ._passes import Executors

if TYPE_CHECKING:
    from .. import _estimators

_PARAMETERS = Parameters(clusters="k")


class _Columns(HasFeaturesCol, HasPredictionCol):
    residualCol = text("residualCol", "the column for a row's distance to its subspace, over its length")
    outlierCol = text("outlierCol", "the column for whether a row fits no cluster")
    pathCol = text("pathCol", "the column for a row's group at each level of the tree, coarsest first")
    confidenceCol = text("confidenceCol", "the column for how sure a row's cluster is, from 0 to 1")

    setPredictionCol = setter("predictionCol")
    setResidualCol, getResidualCol = setter("residualCol"), getter("residualCol")
    setOutlierCol, getOutlierCol = setter("outlierCol"), getter("outlierCol")
    setPathCol, getPathCol = setter("pathCol"), getter("pathCol")
    setConfidenceCol, getConfidenceCol = setter("confidenceCol"), getter("confidenceCol")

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

    @property
    def summary(self) -> dict[str, Any] | None:
        """What `summary.json` would say of the clusters. A model of 0.1 has none."""
        summary: dict[str, Any] | None = self._description["summary"]
        return summary

    def evaluate(self, dataset: DataFrame) -> dict[str, Any]:
        """The `shares` of `dataset` beside the `baseline`, and the clusters `grown` and `shrunk`.

        It makes one pass and warns of `drift`, as `apply` does. `transform` is lazy, so it cannot.
        """
        executors = Executors(dataset, self.getFeaturesCol(), self._length)
        resources = _PARAMETERS.resources(memory=None, threads=None)
        findings: dict[str, Any] = json.loads(
            _native.distribute_comparison(executors, executors.features, self._model, resources)
        )
        return findings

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
    previous: Param[Any] = Param(
        Params._dummy(), "previous", "a model to start from, or its result folder or file on the driver"
    )

    setFeaturesCol = setter("featuresCol")
    setSeed = setter("seed")
    setK, getK = setter("k"), getter("k")
    setRank, getRank = setter("rank"), getter("rank")
    setNeighbors, getNeighbors = setter("neighbors"), getter("neighbors")
    setMethod, getMethod = setter("method"), getter("method")
    setSampleRows, getSampleRows = setter("sampleRows"), getter("sampleRows")
    setMemory, getMemory = setter("memory"), getter("memory")
    setScratch, getScratch = setter("scratch"), getter("scratch")
    setPrevious, getPrevious = setter("previous"), getter("previous")

    def __init__(
        self,
        featuresCol: str | None = None,
        k: int | None = None,
        *,
        rank: int | None = None,
        neighbors: int | None = None,
        method: Method | None = None,
        seed: int | None = None,
        previous: SubspaceClusteringModel | StrPath | None = None,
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

    def write(self) -> MLWriter:
        if not isinstance(self.getPrevious(), str | None):
            raise TypeError(
                "an estimator is saved with previous as a string; give the path of toLocal().save()"
            )
        return super().write()

    def _fit(self, dataset: DataFrame) -> SubspaceClusteringModel:
        executors = Executors(dataset, self.getFeaturesCol())
        sample_rows = _PARAMETERS.count("sampleRows", self.getSampleRows())
        resources = _PARAMETERS.resources(self.getMemory(), None, self.getScratch())
        with tempfile.TemporaryDirectory(dir=self.getScratch()) as folder:
            options = _PARAMETERS.segment(
                clusters=self.getK(),
                rank=self.getRank(),
                neighbors=self.getNeighbors(),
                method=self.getMethod(),
                seed=self.getSeed(),
                previous=self._previous_path(Path(folder)),
            )
            model = _native.distribute_segment(executors, executors.features, options, sample_rows, resources)
        return self._copyValues(SubspaceClusteringModel(model))

    def _previous_path(self, folder: Path) -> StrPath | None:
        previous = self.getPrevious()
        if isinstance(previous, SubspaceClusteringModel):
            (folder / "previous").write_bytes(previous._model)
            return folder / "previous"
        if not isinstance(previous, str | os.PathLike | None):
            raise TypeError(f"previous must be a SubspaceClusteringModel or a path, not {previous!r}")
        return previous
