"""Spark ML estimators over a column of arrays or vectors. Executors make every pass over the rows."""

try:
    import pyspark  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("subseg.spark needs pyspark; install subseg[spark]", name=error.name) from error

from ._clustering import SubspaceClustering, SubspaceClusteringModel
from ._pca import RobustPCA, RobustPCAModel

__all__ = ["RobustPCA", "RobustPCAModel", "SubspaceClustering", "SubspaceClusteringModel"]
