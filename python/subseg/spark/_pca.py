"""Robust PCA as a Spark ML estimator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from pyspark.ml import Estimator
from pyspark.ml.param.shared import HasFeaturesCol, HasSeed
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, BooleanType, DataType, DoubleType, FloatType, IntegerType

from .. import _native
from .._options import Parameters, Sampling
from ._model import SubsegModel, getter, setter, text, whole_number
from ._passes import Executors

if TYPE_CHECKING:
    from .. import _estimators

_PARAMETERS = Parameters(rank="k")


class _Columns(HasFeaturesCol):
    scoreCol = text("scoreCol", "the column for a row's score; higher is more anomalous")
    anomalousCol = text("anomalousCol", "the column for whether that is past what sound rows reach")
    cleanCol = text("cleanCol", "the column for a row with its gaps filled and its wrong cells repaired")
    corruptedCol = text("corruptedCol", "the column for a row's count of corrupted cells")
    coefficientsCol = text("coefficientsCol", "the column for a row's coordinates in the subspace")

    setScoreCol, getScoreCol = setter("scoreCol"), getter("scoreCol")
    setAnomalousCol, getAnomalousCol = setter("anomalousCol"), getter("anomalousCol")
    setCleanCol, getCleanCol = setter("cleanCol"), getter("cleanCol")
    setCorruptedCol, getCorruptedCol = setter("corruptedCol"), getter("corruptedCol")
    setCoefficientsCol, getCoefficientsCol = setter("coefficientsCol"), getter("coefficientsCol")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(scoreCol="score", anomalousCol="anomalous", cleanCol="clean")
        self._setDefault(corruptedCol="corrupted", coefficientsCol="coefficients")


class RobustPCAModel(SubsegModel, _Columns):
    """Adds `score`, `corrupted`, `coefficients`, `anomalous` and `clean`, each from its row alone.

    A row with too little observed has a null score, and keeps its gaps as NaN.
    """

    # Saved models name their class by this path.
    __module__ = "subseg.spark"
    _COMMAND = "decompose"
    _OUTPUTS: ClassVar[dict[str, tuple[str, DataType]]] = {
        "score": ("scoreCol", FloatType()),
        "corrupted": ("corruptedCol", IntegerType()),
        "coefficients": ("coefficientsCol", ArrayType(FloatType(), containsNull=False)),
        "anomalous": ("anomalousCol", BooleanType()),
        "clean": ("cleanCol", ArrayType(DoubleType(), containsNull=False)),
    }

    @property
    def rank(self) -> int:
        return int(self._description["rank"])

    def toLocal(self) -> _estimators.RobustPCA:
        """The same model as a scikit-learn estimator, which has its components and can save it."""
        from .._estimators import RobustPCA

        return RobustPCA()._adopt(self._model)


class RobustPCA(
    Estimator[RobustPCAModel], _Columns, HasSeed, DefaultParamsReadable["RobustPCA"], DefaultParamsWritable
):
    """Principal components that corrupted cells do not disturb. `explainParams()` describes the arguments."""

    __module__ = "subseg.spark"
    k = whole_number("k", "the rank, not counting the offset; estimated if unset")
    sampling = text("sampling", "adaptive, or uniform for one uniform sample")
    memory = text("memory", "a limit on working memory in the driver's Python process, such as 2GiB")

    setFeaturesCol = setter("featuresCol")
    setSeed = setter("seed")
    setK, getK = setter("k"), getter("k")
    setSampling, getSampling = setter("sampling"), getter("sampling")
    setMemory, getMemory = setter("memory"), getter("memory")

    def __init__(
        self,
        featuresCol: str | None = None,
        k: int | None = None,
        *,
        sampling: Sampling | None = None,
        seed: int | None = None,
        memory: str | None = None,
        scoreCol: str | None = None,
        corruptedCol: str | None = None,
        coefficientsCol: str | None = None,
        anomalousCol: str | None = None,
        cleanCol: str | None = None,
    ) -> None:
        super().__init__()
        self._setDefault(sampling="adaptive", seed=0)
        self.setParams(**{name: value for name, value in locals().items() if self.hasParam(name)})

    def setParams(self, **params: Any) -> RobustPCA:
        """Set any of the constructor's arguments."""
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def _fit(self, dataset: DataFrame) -> RobustPCAModel:
        options = _PARAMETERS.decompose(self.getK(), self.getSampling(), self.getSeed())
        executors = Executors(dataset, self.getFeaturesCol())
        model = _native.distribute_decompose(
            executors, executors.features, options, _PARAMETERS.resources(self.getMemory(), None)
        )
        return self._copyValues(RobustPCAModel(model))
