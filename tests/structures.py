"""Columns that are hard on a VIF."""

import itertools

import numpy as np


def structure(seed, weight):
    """Correlated columns, a chain of near-dependencies, and an exact one with this weight."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((12, 700)) + rng.uniform(0, 1, (12, 3)) @ rng.standard_normal((3, 700))
    z /= z.std(axis=1, keepdims=True)
    order = rng.permutation(12)
    for earlier, later in itertools.pairwise(order[:4]):
        z[later] = z[earlier] + 10 ** rng.uniform(-2, -0.5) * z[later]
    z[order[4]] = z[order[5]] + weight * z[order[6]]
    return {f"x{i:02}": column for i, column in enumerate(z)}
