"""Turning a feature into centred unit-length columns, and the measures that its guards use."""

import numpy as np

from fedscreen.arrays import Floats, Ints
from fedscreen.config.limits import MAX_COLUMNS
from fedscreen.privacy import promise
from fedscreen.stats.bins import frequent

_EXACT = 1e-10  # a direction with less variance than this is a dependency


def commonest(present: Floats) -> float:
    """The commonest value. It is exact wherever fewer differ from it than any guard asks for."""
    # A value that fills all but T rows is the commonest among any 2T + 1 of them.
    values, counts = np.unique(present[: 6 * MAX_COLUMNS + 1], return_counts=True)
    return float(values[counts.argmax()]) if len(values) else np.nan


def standardise(values: Floats) -> Floats:
    """Centred and of unit length, with missing values at the mean. All zeros if nothing varies."""
    missing = np.flatnonzero(np.isnan(values))
    low = np.fmin.reduce(values)
    high = np.fmax.reduce(values)
    if not low < high:
        return np.zeros(len(values))
    # Shifting and scaling first keeps the digits of columns that are huge, tiny or far from zero.
    column: Floats = values - (low / 2 + high / 2)
    column /= high / 2 - low / 2
    column[missing] = 0
    column -= column.sum() / (len(values) - len(missing))
    column[missing] = 0
    column *= 1 / np.linalg.norm(column)
    return column


def effective_support(unit_column: Floats) -> float:
    """(Σd²)²/Σd⁴: about a third of the rows of a normal column, and the carriers of a rare flag."""
    squares = unit_column * unit_column
    return float(1 / total) if (total := squares @ squares) else 0.0


def inverse(gram: Floats) -> Floats:
    """The pseudo-inverse. Row k combines the columns into what the others leave of column k."""
    return np.linalg.pinv(gram, rtol=_EXACT / max(len(gram), 1), hermitian=True).astype(np.float64)


def level_groups(counts: Ints, rows: int, least: int, deviation: float) -> Ints:
    """The group of each level and of the pool, from the commonest levels in descending order.

    Levels under `least` rows are pooled too, and a pool under that joins the commonest level.
    """
    named = len(frequent(counts, promise.surely_some(least, deviation)))
    group = np.minimum(np.arange(len(counts) + 1), named)
    if rows - counts[:named].sum() < promise.surely_some(least, deviation, named):
        group[group == named] = 0
    return group


def dummies(group: Ints, sizes: Floats) -> Floats:
    """Orthonormal centred dummies, as a table with a column for each level and for the pool."""
    others = np.argsort(-sizes, kind="stable")[1:]
    centred = (others[:, None] == group) - sizes[others, None] / sizes.sum()
    gram = np.diag(sizes[others]) - np.outer(sizes[others], sizes[others]) / sizes.sum()
    # Dividing by the Cholesky factor is Gram-Schmidt in this order.
    return np.linalg.solve(np.linalg.cholesky(gram), centred).astype(np.float64)
