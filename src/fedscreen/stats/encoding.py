"""Turning a feature into centred unit-length columns, and the measures that its guards use."""

import re

import numpy as np

from fedscreen.model.arrays import Bools, Floats, Ints
from fedscreen.model.limits import MAX_COLUMNS
from fedscreen.stats.bins import SMALL_CELL, frequent

MAX_LEVERAGE = 0.5
_CODE_LIKE = re.compile(r"-?(9{2,}[6-9]|8{3,}|7{3,})|-99")


def support(present: Floats) -> int:
    """How many values differ from the commonest; exact up to the most that a guard asks for."""
    if not len(present):
        return 0
    # A value that fills all but T rows is the commonest among any 2T + 1 of them.
    values, counts = np.unique(present[: 6 * MAX_COLUMNS + 1], return_counts=True)
    return int(np.count_nonzero(present != values[counts.argmax()]))


def standardise(values: Floats) -> Floats:
    """Centred and of unit length, with missing values at the mean. All zeros if nothing varies."""
    missing = np.flatnonzero(np.isnan(values))
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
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


def without_outliers(values: Floats) -> tuple[Floats, list[int]]:
    """Standardise, while any value that carries over half of the variance counts as missing."""
    outliers: list[int] = []
    while True:
        column = standardise(values)
        extreme = max(int(column.argmax()), int(column.argmin()), key=lambda i: abs(column[i]))
        if column[extreme] ** 2 <= MAX_LEVERAGE:
            return column, outliers
        values = values if outliers else values.copy()
        values[extreme] = np.nan
        outliers.append(extreme)


def whitening(gram: Floats) -> tuple[Floats, bool]:
    """W such that a row z has leverage ‖W·z‖², less 1/n; and whether W is finished.

    A Gram matrix cannot resolve a direction with a variance under 1e-12, so those are stretched
    only by 1e6. Whitening the result once more reaches what the encrypted product can resolve.
    """
    variances, directions = np.linalg.eigh(gram)
    return (directions / np.sqrt(np.maximum(variances, 1e-12))).T, bool(np.all(variances > 1e-12))


def second_whitening(gram: Floats) -> Floats:
    """For the Gram matrix of columns that `whitening` left unfinished. What is left is rounding."""
    variances, directions = np.linalg.eigh(gram)
    real = variances > 1e-6  # a length of 1e-9 before the first pass
    whiten: Floats = (directions[:, real] / np.sqrt(variances[real])).T
    return whiten


def has_leverage(block: Floats, whiten: Floats, rows: int) -> Bools:
    whitened = whiten @ block
    high: Bools = np.einsum("ij,ij->j", whitened, whitened) + 1 / rows > MAX_LEVERAGE
    return high


def dummies(counts: Ints, pooled: int, least: int) -> Floats:
    """Orthonormal centred dummies, as a table with one column for each level and one for the pool.

    `counts` are the commonest levels in descending order, and `pooled` the rows of all the others.
    Levels under `least` rows are pooled too, and a pool under that joins the commonest level.
    """
    named = len(frequent(counts, least))
    group = np.minimum(np.arange(len(counts) + 1), named)
    sizes = np.bincount(group, [*counts, pooled])
    if sizes[-1] < least:
        group[group == named] = 0
        sizes = np.bincount(group, [*counts, pooled])
    others = np.argsort(-sizes, kind="stable")[1:]
    centred = (others[:, None] == group) - sizes[others, None] / sizes.sum()
    gram = np.diag(sizes[others]) - np.outer(sizes[others], sizes[others]) / sizes.sum()
    # Dividing by the Cholesky factor is Gram-Schmidt in this order.
    return np.linalg.solve(np.linalg.cholesky(gram), centred).astype(np.float64)


def likely_code(present: Floats) -> float | None:
    """A spike at an extreme such as -999 or 9999, which is probably not a quantity."""
    for extreme in (present.min(), present.max()) if len(present) else ():
        if _CODE_LIKE.fullmatch(f"{extreme:.15g}"):
            rows = np.count_nonzero(present == extreme)
            if max(SMALL_CELL, 0.005 * len(present)) <= rows < len(present):
                return float(extreme)
    return None
