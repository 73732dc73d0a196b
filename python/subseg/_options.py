"""Python's arguments, checked and put in the form that the native module takes."""

import json
import operator
import os
import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, SupportsIndex, get_args

StrPath = str | os.PathLike[str]
Method = Literal["auto", "lrss"]
Sampling = Literal["adaptive", "uniform"]

# An option of the command line in a message, outside the quotes that names from the data have.
_OPTION = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![^\s(])(?:-(o)|--(header (?:yes|no)|[a-z]+))\b')
_OTHERWISE = {
    "o": "output",
    "overwrite": "overwrite=True",
    "robust": "robust=True",
    "header yes": "header=True",
    "header no": "header=False",
}


class Resources(NamedTuple):
    memory: str | None
    threads: int | None
    scratch: StrPath | None
    spell: Callable[[str], str]


class Parameters:
    """Those of one function or estimator. `names` has those that differ from the command line's options."""

    def __init__(self, **names: str) -> None:
        self._names: Mapping[str, str] = _OTHERWISE | names

    def spell(self, message: str) -> str:
        """`message` with these parameters in place of the options."""

        def parameter(found: re.Match[str]) -> str:
            option = found[1] or found[2]
            return self._names.get(option, option) if option else found[0]

        return _OPTION.sub(parameter, message)

    def resources(
        self, memory: str | int | None, threads: int | None, scratch: StrPath | None = None
    ) -> Resources:
        threads = None if threads == -1 else self.count("threads", threads)
        return Resources(None if memory is None else str(memory), threads, scratch, self.spell)

    def count(self, option: str, value: SupportsIndex | None, least: int = 1) -> int | None:
        """`value` as a plain integer, unless it is `None`."""
        name = self._names.get(option, option)
        if value is None:
            return None
        if isinstance(value, bool) or not isinstance(value, SupportsIndex):
            raise TypeError(f"{name} must be a whole number, not {value!r}")
        if not least <= operator.index(value) < 1 << 64:
            raise ValueError(f"{name} must be at least {least} and below 2**64, not {value!r}")
        return operator.index(value)

    def segment(
        self,
        *,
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
                "clusters": self.count("clusters", clusters),
                "rank": self.count("rank", rank),
                "neighbors": self.count("neighbors", neighbors),
                "method": _choice("method", method, get_args(Method)),
                "robust": bool(robust),
                "previous": None if previous is None else os.fspath(previous),
                "seed": self.count("seed", seed, least=0) or 0,
            }
        )

    def decompose(self, rank: int | None, sampling: str, seed: int) -> str:
        return json.dumps(
            {
                "rank": self.count("rank", rank),
                "sampling": _choice("sampling", sampling, get_args(Sampling)),
                "seed": self.count("seed", seed, least=0) or 0,
            }
        )


def _choice(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")
    return value
