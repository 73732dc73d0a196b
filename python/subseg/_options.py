"""Python's arguments, checked and put in the form that the native module takes."""

import json
import operator
import os
from typing import Literal, NamedTuple, SupportsIndex

StrPath = str | os.PathLike[str]
Method = Literal["auto", "lrss"]
Sampling = Literal["adaptive", "uniform"]


class Resources(NamedTuple):
    memory: str | None
    threads: int | None
    scratch: StrPath | None


def resources(memory: str | int | None, threads: int | None, scratch: StrPath | None = None) -> Resources:
    return Resources(None if memory is None else str(memory), count("threads", threads), scratch)


def count(name: str, value: SupportsIndex | None, least: int = 1) -> int | None:
    """`value` as a plain integer, unless it is `None`."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= operator.index(value) < 1 << 64:
        raise ValueError(f"{name} must be at least {least} and below 2**64, not {value!r}")
    return operator.index(value)


def segment_options(
    clusters: int | None,
    rank: int | None,
    neighbors: int | None,
    method: str,
    seed: int,
    robust: bool = False,
    previous: StrPath | None = None,
) -> str:
    return json.dumps(
        {
            "clusters": count("the count of clusters", clusters),
            "rank": count("the rank", rank),
            "neighbors": count("the count of neighbors", neighbors),
            "method": method,
            "robust": bool(robust),
            "previous": None if previous is None else os.fspath(previous),
            "seed": count("the seed", seed, least=0) or 0,
        }
    )


def decompose_options(rank: int | None, sampling: str, seed: int) -> str:
    return json.dumps(
        {"rank": count("the rank", rank), "sampling": sampling, "seed": count("the seed", seed, least=0) or 0}
    )
