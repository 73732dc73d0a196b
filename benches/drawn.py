"""Large tables whose classes are known, for `peers.py`."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]

# The n-th largest class has a share in proportion to n to the minus this.
SIZE_POWER = 0.7
# In each cell of a unit row, so that no class lies exactly in the span of its examples.
NOISE = 0.01


def unit(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True), np.float32)


def like(classes: list[Array], rows: int, random: Generator) -> tuple[Array, Array]:
    """Unit rows from a Gaussian for each of `classes`, which are example rows, and the class of each."""
    shares = (1.0 + random.permutation(len(classes))) ** -SIZE_POWER
    sizes = random.multinomial(rows, shares / shares.sum())
    parts = []
    for examples, size in zip(map(unit, classes), sizes, strict=True):
        centre = examples.mean(axis=0)
        factor = (examples - centre) / np.sqrt(len(examples))
        spread = random.normal(size=(size, len(factor))) @ factor
        parts.append(unit(random.normal(centre + spread, NOISE)))
    order = random.permutation(rows)
    return np.concatenate(parts)[order], np.repeat(np.arange(len(classes)), sizes)[order]


def topics(count: int, random: Generator) -> list[Array]:
    """Examples that stand in for sentence embeddings: families of ten topics, and a falling spectrum."""
    spectrum = 1 / np.sqrt(8 + np.arange(384))
    families = random.normal(size=(count // 10 + 1, 384))
    centres = families[np.arange(count) // 10] + 0.8 * random.normal(size=(count, 384))
    return [spectrum * random.normal(centre, 1.2, size=(60, 384)) for centre in centres]


def blobs(count: int, rows: int, random: Generator) -> tuple[Array, Array]:
    """Equally likely round clusters in 128 features."""
    truth = random.integers(count, size=rows)
    return random.normal(random.normal(size=(count, 128))[truth], 0.7).astype(np.float32), truth
