"""scikit-learn estimators. A fitted one holds the bytes of the model file that the command line writes."""

from __future__ import annotations

import json
import numbers
import os
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from . import _native
from ._arrow import decode, encode
from ._options import Method, Parameters, Resources, Sampling, StrPath

# An array, or a data frame of pandas, polars or Arrow.
Rows = Any
Seed = int | np.random.RandomState | None
_Self = TypeVar("_Self", bound="_Estimator")


class _Estimator(BaseEstimator):
    """What both estimators do with tables and with their model."""

    _COMMAND: ClassVar[str]
    _PARAMETERS: ClassVar[Parameters]
    random_state: Seed
    memory: str | int | None
    threads: int | None

    @classmethod
    def load(cls: type[_Self], result: StrPath) -> _Self:
        """A fitted estimator from a result folder of the command line, or from a file that `save` wrote."""
        return cls()._adopt(_native.read_model(result))

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the model to a file, which `load`, `subseg.apply` and `subseg apply` take."""
        check_is_fitted(self)
        with Path(path).open("wb" if overwrite else "xb") as file:
            file.write(self.model_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _adopt(self: _Self, model: bytes) -> _Self:
        description = json.loads(_native.describe(model))
        if description["command"] != self._COMMAND:
            name = type(self).__name__
            raise ValueError(
                f"this is a model of {description['command']}, and {name} needs {self._COMMAND}'s"
            )
        self.model_ = model
        if names := description["features"].get("Named"):
            self.n_features_in_, self.feature_names_in_ = len(names), np.array(names, dtype=object)
        else:
            self.n_features_in_ = description["features"]["Vector"]["length"]
            self.__dict__.pop("feature_names_in_", None)
        self._show(description)
        return self

    def _show(self, description: dict[str, Any]) -> None:
        """Set the attributes that are particular to the kind of model."""
        raise NotImplementedError

    def _seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _resources(self) -> Resources:
        return self._PARAMETERS.resources(self.memory, self.threads, getattr(self, "scratch", None))

    def _table(self, X: Rows, *, fitting: bool) -> bytes:
        """The features of `X`: its one vector column, its columns by name, or else its cells by position."""
        named = [] if fitting else list(getattr(self, "feature_names_in_", []))
        frame = _frame(X, set(named))
        if frame is not None:
            present = set(frame.schema.names)
            if known := [name for name in named if name in present]:
                return encode(frame.select(known))
            vectors = [field.name for field in frame.schema if _is_vector(field.type)]
            if len(vectors) > 1:
                raise ValueError(f"X has several vector columns, {vectors}; select one")
            if vectors or named or fitting:
                return encode(frame.select(vectors) if vectors else frame)
        cells = check_array(X, dtype=[np.float64, np.float32], order="C", ensure_all_finite="allow-nan")
        if not fitting and cells.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {cells.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return encode(
            pa.table({"x": pa.FixedSizeListArray.from_arrays(pa.array(cells.ravel()), cells.shape[1])})
        )

    def _apply(self, X: Rows) -> pa.RecordBatch:
        check_is_fitted(self)
        return decode(_native.transform(self.model_, self._table(X, fitting=False), self._resources()))


def _frame(X: Rows, features: set[str]) -> pa.Table | None:
    """`X` as an Arrow table, if it is a data frame whose columns have names, or a column of vectors.

    In pandas a name may be of any type, and counts as it prints. Where none is a string or one of a model's
    `features`, they only number the columns.
    """
    if hasattr(X, "iloc") and X.ndim == 2:
        if any(known := [str(name) in features for name in X.columns]):
            X = X.loc[:, known]
        elif not any(isinstance(name, str) for name in X.columns):
            return None
        return pa.Table.from_pandas(X.set_axis(list(map(str, X.columns)), axis=1), preserve_index=False)
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):
        column: Any = pa.chunked_array(X if hasattr(X, "__arrow_c_stream__") else [pa.array(X)])
        if pa.types.is_struct(column.type):
            return pa.Table.from_struct_array(column)
        if _is_vector(column.type):
            return pa.table({"x": column})
    return None


def _is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_nested(getattr(kind, "storage_type", kind))


def _numbers(column: pa.Array[Any]) -> NDArray[Any]:
    """A column as an array of its own, with NaN for nulls."""
    return column.to_numpy(zero_copy_only=False, writable=True)


class SubspaceClustering(ClusterMixin, _Estimator):
    """Group rows into a tree of clusters, by their positions or by the subspaces that they lie in.

    Parameters
    ----------
    n_clusters : int, default=None
        Estimated when `None`.
    rank : int, default=None
        The rank of the whole table; estimated when `None`.
    n_neighbors : int, default=None
        Edges kept for each row; chosen when `None`.
    method : {"auto", "lrss"}, default="auto"
        "lrss" is the paper's embedding and weights, with no later refit.
    robust : bool, default=False
        Whether sparse corruptions are removed first.
    previous : SubspaceClustering, bytes or path, default=None
        A fitted estimator, its `model_`, a result folder or a model file. The fit starts from its clusters,
        which keep their numbers.
    random_state : int, RandomState or None, default=0
        An integer is the command line's `--seed`.
    memory : str or int, default=None
        A limit on working memory, such as "2GiB", beside `X` and one copy of it.
    threads : int, default=None
        All usable cores when `None` or -1. It does not change the result.
    scratch : path, default=None
        Where spill files go; the system's temporary folder when `None`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, numbered from the largest but for `previous`; -1 for a row of zeros, or with too
        little observed.
    residuals_ : ndarray of shape (n_samples,)
        Each row's distance to its cluster's subspace or nearest centre, over its length.
    outliers_ : ndarray of shape (n_samples,)
        Whether the row fits no cluster. `labels_` still has the nearest.
    paths_ : ndarray of shape (n_samples, n_levels)
        Each row's group at each level of the tree, coarsest first; -1 where `labels_` is.
    confidences_ : ndarray of shape (n_samples,)
        From 0 to 1: low between clusters, and for a row in none.
    n_clusters_ : int
    summary_ : dict
        What `summary.json` says of the clusters. The model holds it, so `load` has it too.
    model_ : bytes
        The content of the model's file.
    """

    _COMMAND = "segment"
    _PARAMETERS = Parameters(clusters="n_clusters", neighbors="n_neighbors", seed="random_state")

    def __init__(
        self,
        n_clusters: int | None = None,
        random_state: Seed = 0,
        *,
        rank: int | None = None,
        n_neighbors: int | None = None,
        method: Method = "auto",
        robust: bool = False,
        previous: SubspaceClustering | bytes | StrPath | None = None,
        memory: str | int | None = None,
        threads: int | None = None,
        scratch: StrPath | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state
        self.rank = rank
        self.n_neighbors = n_neighbors
        self.method = method
        self.robust = robust
        self.previous = previous
        self.memory = memory
        self.threads = threads
        self.scratch = scratch

    def fit(self, X: Rows, y: object = None) -> SubspaceClustering:
        """Find the clusters of `X`, in which NaN and null are unobserved cells."""
        options = self._PARAMETERS.segment(
            clusters=self.n_clusters,
            rank=self.rank,
            neighbors=self.n_neighbors,
            method=self.method,
            seed=self._seed(),
            robust=self.robust,
        )
        table = self._table(X, fitting=True)
        model, stream = _native.fit_segment(table, options, self._previous_model(), self._resources())
        self._adopt(model)
        labels = decode(stream)
        self.labels_ = _clusters(labels)
        self.residuals_ = _numbers(labels.column("residual"))
        self.outliers_ = _numbers(labels.column("outlier"))
        self.confidences_ = _numbers(labels.column("cluster_confidence"))
        self.paths_ = _paths(labels, len(self.summary_["levels"]))
        return self

    def predict(self, X: Rows) -> NDArray[np.int32]:
        """Each row's nearest cluster, or -1 for a row of zeros or with too little observed.

        It warns of `drift` if the rows are unlike the fitted ones, as `label` and `score` do.
        """
        return _clusters(self._apply(X))

    def label(self, X: Rows) -> pa.Table:
        """The columns of `labels.parquet`, from `cluster` to `cluster_confidence`."""
        return pa.Table.from_batches([self._apply(X)])

    def score(self, X: Rows, y: object = None) -> float:
        """The mean squared residual of the rows that have a cluster, negated: higher is better."""
        return -float(np.nanmean(_numbers(self._apply(X).column("residual")) ** 2, dtype=np.float64))

    def __sklearn_clone__(self) -> SubspaceClustering:
        # A clone of `previous` would not be fitted.
        clone: SubspaceClustering = super().__sklearn_clone__()
        clone.previous = self.previous
        return clone

    def _previous_model(self) -> bytes | None:
        if isinstance(self.previous, SubspaceClustering):
            check_is_fitted(
                self.previous, msg="previous is not fitted; fit it or, in a search, give its model_"
            )
            # Each night's estimator would otherwise hold all those before it, with their rows' labels.
            self.previous = SubspaceClustering()._adopt(self.previous.model_)
            return self.previous.model_
        if isinstance(self.previous, bytes):
            return self.previous
        if not isinstance(self.previous, str | os.PathLike | None):
            raise TypeError(f"previous must be a fitted SubspaceClustering or a path, not {self.previous!r}")
        return None if self.previous is None else _native.read_model(self.previous)

    def _show(self, description: dict[str, Any]) -> None:
        self.n_clusters_ = len(description["clusters"])
        if description["summary"]:
            self.summary_ = description["summary"]


def _clusters(labels: pa.RecordBatch) -> NDArray[np.int32]:
    return _numbers(labels.column("cluster").fill_null(-1))


def _paths(labels: pa.RecordBatch, levels: int) -> NDArray[np.int32]:
    groups = _numbers(cast("pa.ListArray[Any]", labels.column("cluster_path")).flatten())
    paths = np.full((labels.num_rows, levels), -1, np.int32)
    paths[_clusters(labels) >= 0] = groups.reshape(-1, levels)
    return paths


class RobustPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """Principal components that corrupted and missing cells do not disturb.

    `clean(X)` is `X` with its gaps filled and its wrong cells repaired. `inverse_transform(transform(X))` is
    its low-rank part.

    Parameters
    ----------
    n_components : int, default=None
        The rank, not counting the offset; estimated when `None`.
    random_state : int, RandomState or None, default=0
        An integer is the command line's `--seed`.
    sampling : {"adaptive", "uniform"}, default="adaptive"
        "uniform" is one uniform sample of rows and features, which misses rare directions.
    memory : str or int, default=None
        A limit on working memory, such as "2GiB", beside `X` and one copy of it.
    threads : int, default=None
        All usable cores when `None` or -1. It does not change the result.

    Attributes
    ----------
    n_components_ : int
    components_ : ndarray of shape (n_components_, n_features_in_)
        In the input's units, strongest first. `components_ / scale_` is orthonormal.
    center_ : ndarray of shape (n_features_in_,)
        A point of the subspace.
    scale_ : ndarray of shape (n_features_in_,)
        Each feature's standard unit.
    noise_ : ndarray of shape (n_features_in_,)
        The standard deviation of each feature's sound cells around their fit, which is a little above that
        of its noise; NaN for one that was observed too seldom to model.
    model_ : bytes
        The content of the model's file.
    """

    _COMMAND = "decompose"
    _PARAMETERS = Parameters(rank="n_components", seed="random_state")

    def __init__(
        self,
        n_components: int | None = None,
        random_state: Seed = 0,
        *,
        sampling: Sampling = "adaptive",
        memory: str | int | None = None,
        threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.random_state = random_state
        self.sampling = sampling
        self.memory = memory
        self.threads = threads

    def fit(self, X: Rows, y: object = None) -> RobustPCA:
        """Find the subspace of `X`, in which NaN and null are unobserved cells."""
        options = self._PARAMETERS.decompose(self.n_components, self.sampling, self._seed())
        return self._adopt(_native.fit_decompose(self._table(X, fitting=True), options, self._resources()))

    def clean(self, X: Rows, *, ordered: bool = True) -> NDArray[np.float64]:
        """The features of `X`, with gaps filled and wrong cells repaired, and every other cell as it is.

        A gap that cannot be filled is NaN. If the fitted rows predicted their neighbours, these are taken to
        do so too: give `ordered=False` for rows that are shuffled, or picked from a table.
        """
        check_is_fitted(self)
        table = self._table(X, fitting=False)
        vectors: Any = decode(_native.clean(self.model_, table, ordered, self._resources())).column("clean")
        return _numbers(vectors.flatten()).reshape(-1, self.n_features_in_)

    def transform(self, X: Rows) -> NDArray[np.float64]:
        """Each row's coefficients, fitted robustly; NaN for a row with too little observed."""
        lists: Any = self._apply(X).column("coefficients")
        fitted = _numbers(lists.is_valid())
        coefficients = np.full((len(lists), self.n_components_), np.nan)
        coefficients[fitted] = _numbers(lists.flatten()).reshape(fitted.sum(), self.n_components_)
        return coefficients

    def inverse_transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """The low-rank rows that these coefficients give, in the input's units."""
        check_is_fitted(self)
        coefficients = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_features=0)
        if coefficients.shape[1] != self.n_components_:
            raise ValueError(f"X has {coefficients.shape[1]} columns, and the rank is {self.n_components_}")
        return np.asarray(coefficients @ self.components_ + self.center_)

    def score_samples(self, X: Rows) -> NDArray[np.float64]:
        """The `score` of `scores.parquet`, negated: as usual in scikit-learn, lower is more anomalous."""
        return -_numbers(self._apply(X).column("score")).astype(np.float64)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _show(self, description: dict[str, Any]) -> None:
        self.n_components_: int = description["rank"]
        self.center_, self.scale_ = np.array(description["centre"]), np.array(description["scale"])
        self.components_ = np.reshape(description["basis"], (-1, len(self.scale_))) * self.scale_
        self.noise_ = np.array(description["noise"], dtype=np.float64) * self.scale_
