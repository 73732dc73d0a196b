import numpy as np
import pytest


@pytest.fixture(scope="session")
def subspaces():
    """A function from sizes to shuffled rows of that many subspaces, and the subspace of each."""

    def draw(sizes, features=30, seed=0):
        random = np.random.default_rng(seed)
        rows = np.vstack(
            [random.normal(size=(size, 3)) @ random.normal(size=(3, features)) for size in sizes]
        )
        rows += random.normal(scale=0.01, size=rows.shape)
        order = random.permutation(len(rows))
        return rows[order].astype(np.float32), np.repeat(range(len(sizes)), sizes)[order]

    return draw


@pytest.fixture(scope="session")
def corrupted():
    """A table of rank 3 in mixed units, with an offset and 3% of its cells spoiled; and the clean table."""
    random = np.random.default_rng(0)
    clean = random.normal(size=(2000, 3)) @ random.normal(size=(3, 40)) + 5
    spoiled = np.where(random.random(clean.shape) < 0.03, random.uniform(-30, 30, clean.shape), 0)
    units = np.geomspace(0.1, 10, 40)
    return (clean + spoiled + random.normal(scale=0.01, size=clean.shape)) * units, clean * units


@pytest.fixture(scope="session")
def nested_blobs():
    """Three families of three groups each."""
    random = np.random.default_rng(0)
    centres = np.repeat(3 * random.normal(size=(3, 20)), 3, axis=0) + 2 * random.normal(size=(9, 20))
    return np.repeat(centres, [150, 140, 130, 120, 110, 100, 90, 80, 70], axis=0) + random.normal(
        size=(990, 20)
    )


@pytest.fixture(scope="session")
def topics():
    """A function to rows like the embeddings of texts about `count` overlapping topics, and their topics."""
    centres = np.random.default_rng(7).normal(size=(12, 64))

    def draw(count, rows, seed):
        random = np.random.default_rng(seed)
        truth = random.integers(count, size=rows)
        cells = 0.2 + (0.7 * centres[truth] + random.normal(size=(rows, 64))) / (1 + np.arange(64) / 16)
        return (cells / np.linalg.norm(cells, axis=1, keepdims=True)).astype(np.float32), truth

    return draw
