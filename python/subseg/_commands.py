"""The commands that read files and write a result folder. Each returns the content of `summary.json`."""

import json
import os
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from . import _native
from ._options import Method, Parameters, Sampling, StrPath

Inputs = StrPath | Iterable[StrPath]
Names = str | Iterable[str] | None
Values = float | Iterable[float] | None
Header = bool | Literal["yes", "no"] | None
Summary = dict[str, Any]

_PARAMETERS = Parameters()
_HEADERS: dict[Header, bool | None] = {None: None, True: True, False: False, "yes": True, "no": False}


class Files(NamedTuple):
    inputs: list[StrPath]
    output: StrPath
    overwrite: bool
    features: list[str] | None
    exclude: list[str]
    keep: list[str] | None
    missing: list[float]
    header: bool | None
    describe: str | None = None


def segment(
    input: Inputs,
    output: StrPath,
    *,
    clusters: int | None = None,
    rank: int | None = None,
    neighbors: int | None = None,
    method: Method = "auto",
    robust: bool = False,
    previous: StrPath | None = None,
    describe: str | None = None,
    features: Names = None,
    exclude: Names = None,
    keep: Names = None,
    missing: Values = None,
    header: Header = None,
    overwrite: bool = False,
    memory: str | int | None = None,
    threads: int | None = None,
    seed: int = 0,
    scratch: StrPath | None = None,
) -> Summary:
    """Give each row its cluster, and its place in a tree of them, as `subseg segment` does.

    `input` is a file, a folder or a glob, or several. `output` gets `labels.parquet` and the model.
    `clusters`, `rank` and `neighbors` are chosen from the data when `None`. `memory`, in bytes or like
    `"2GiB"`, limits what the call adds to the interpreter's own. `missing` has the values that stand for no
    reading, and `header` says whether a text file's first line holds names. `previous` is an earlier result
    to start from, and `describe` a text column to describe clusters by.
    """
    files = _files(input, output, overwrite, features, exclude, keep, missing, header)
    options = _PARAMETERS.segment(
        clusters=clusters,
        rank=rank,
        neighbors=neighbors,
        method=method,
        seed=seed,
        robust=robust,
        previous=previous,
    )
    return _summary(
        _native.segment(
            files._replace(describe=describe), options, _PARAMETERS.resources(memory, threads, scratch)
        )
    )


def decompose(
    input: Inputs,
    output: StrPath,
    *,
    rank: int | None = None,
    sampling: Sampling = "adaptive",
    no_clean: bool = False,
    no_low_rank: bool = False,
    features: Names = None,
    exclude: Names = None,
    keep: Names = None,
    missing: Values = None,
    header: Header = None,
    overwrite: bool = False,
    memory: str | int | None = None,
    threads: int | None = None,
    seed: int = 0,
    scratch: StrPath | None = None,
) -> Summary:
    """Find a table's bad cells and rows and fill its gaps, as `subseg decompose` does.

    The folder `output` gets `clean.parquet` (unless `no_clean`), `low_rank.parquet` (unless `no_low_rank`),
    `sparse.parquet`, `scores.parquet` and the model. The options that it shares with `segment` mean the same.
    """
    files = _files(input, output, overwrite, features, exclude, keep, missing, header)
    options = _PARAMETERS.decompose(rank, sampling, seed)
    parts = not no_clean, not no_low_rank
    return _summary(_native.decompose(files, options, parts, _PARAMETERS.resources(memory, threads, scratch)))


def sample(
    input: Inputs,
    output: StrPath,
    *,
    rank: int | None = None,
    sampling: Sampling = "adaptive",
    features: Names = None,
    exclude: Names = None,
    keep: Names = None,
    missing: Values = None,
    header: Header = None,
    overwrite: bool = False,
    memory: str | int | None = None,
    threads: int | None = None,
    seed: int = 0,
    scratch: StrPath | None = None,
) -> Summary:
    """Find the few rows and features that span a table, as `subseg sample` does.

    The folder `output` gets `sample.parquet` and the model that `decompose` would find.
    """
    files = _files(input, output, overwrite, features, exclude, keep, missing, header)
    options = _PARAMETERS.decompose(rank, sampling, seed)
    return _summary(_native.sample(files, options, _PARAMETERS.resources(memory, threads, scratch)))


def apply(
    result: StrPath,
    input: Inputs,
    output: StrPath,
    *,
    describe: str | None = None,
    no_clean: bool = False,
    no_low_rank: bool = False,
    features: Names = None,
    exclude: Names = None,
    keep: Names = None,
    missing: Values = None,
    header: Header = None,
    overwrite: bool = False,
    memory: str | int | None = None,
    threads: int | None = None,
    scratch: StrPath | None = None,
) -> Summary:
    """Run new rows through a model in one pass, as `subseg apply` does.

    `result` is an earlier result folder, or a file that an estimator saved. The folder `output` gets what the
    command that made the model writes.
    """
    files = _files(input, output, overwrite, features, exclude, keep, missing, header)
    parts = not no_clean, not no_low_rank
    return _summary(
        _native.apply(
            result, files._replace(describe=describe), parts, _PARAMETERS.resources(memory, threads, scratch)
        )
    )


def _files(
    input: Inputs,
    output: StrPath,
    overwrite: bool,
    features: Names,
    exclude: Names,
    keep: Names,
    missing: Values,
    header: Header,
) -> Files:
    if hasattr(input, "shape"):
        raise TypeError("input must be paths; for a table in memory, use SubspaceClustering or RobustPCA")
    inputs = [input] if isinstance(input, str | os.PathLike) else list(input)
    if not inputs:
        raise ValueError("input is an empty list; name at least one file")
    codes = [] if missing is None else missing if isinstance(missing, Iterable) else [missing]
    # Not 0, which equals False, and to pandas means that the first line is the header.
    if not isinstance(header, bool | str | None) or header not in _HEADERS:
        raise ValueError(f"header must be True, False or None, not {header!r}")
    columns = _names(features), _names(exclude) or [], _names(keep)
    return Files(inputs, output, bool(overwrite), *columns, list(codes), _HEADERS[header])


def _names(names: Names) -> list[str] | None:
    if isinstance(names, str):
        return [name for name in names.split(",") if name]
    return None if names is None else list(names)


def _summary(text: str) -> Summary:
    summary: Summary = json.loads(text)
    return summary
