"""Subspace clustering and robust PCA for tables larger than memory.

`segment`, `decompose`, `sample` and `apply` work on files, out of core. `SubspaceClustering` and `RobustPCA`
are scikit-learn estimators for tables in memory, and `subseg.spark` has their Spark ML counterparts.
"""

from typing import TYPE_CHECKING

from ._commands import apply, decompose, sample, segment
from ._native import VERSION
from ._reporting import SubsegWarning

__version__ = VERSION
__all__ = ["RobustPCA", "SubsegWarning", "SubspaceClustering", "apply", "decompose", "sample", "segment"]

if TYPE_CHECKING:
    from ._estimators import RobustPCA, SubspaceClustering
else:
    # Importing scikit-learn takes a second, which the command and Spark's workers should not pay.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _estimators

        return getattr(_estimators, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
