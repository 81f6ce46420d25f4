"""The pieces of the own model: a score as columns, a logistic fit, and one Newton step from it."""

import numpy as np

from fedscreen.arrays import Bools, Floats, Words
from fedscreen.privacy.guards import SMALL_CELL, SUPPORT
from fedscreen.results.gain import TermKind

Meaning = tuple[
    TermKind, float | None
]  # of a column: its kind, and where it bends or what it flags
_LEAST_PIVOT = 0.01  # the share of a column's variance that earlier ones must leave
_LOGISTIC_DEVIATION = np.pi / np.sqrt(3)
_BENDS = (-1.0, 0.0, 1.0)  # in deviations
_BEND_SCALE = 0.25  # small, so that the penalty keeps the line straight unless the rows insist
_END_VALUES = 5  # bureaus write several codes beyond one end, such as 9001 to 9003
_SPIKE = 5  # times the rows of a usual value


def probability(odds: Floats) -> Floats:
    return 0.5 + np.tanh(odds / 2) / 2


def newton_sums(x: Floats, is_bad: Bools, coefficients: Floats) -> tuple[Floats, Floats, float]:
    """The curvature, slope and log-likelihood of some rows. `x` is columns × rows."""
    odds = coefficients @ x
    p = probability(odds)
    return (
        (x * (p * (1 - p))) @ x.T,
        x @ (is_bad - p),
        -float(np.logaddexp(0, np.where(is_bad, -odds, odds)).sum()),
    )


def curvature_rows(odds: Floats, tie_breaks: Words, most: int) -> tuple[Bools, float]:
    """A subsample that stands in for the weights p(1 - p), and the sum of those weights.

    In order of odds, it has every row of the highest weight, every second of half that, and so on.
    If that would be over `most` rows, all are thinned alike.
    """
    order = np.lexsort([tie_breaks, odds.round(9)])
    p = probability(odds[order])
    weights = np.maximum(p * (1 - p), 1e-12)
    taken = np.empty(len(odds), bool)
    each = max(weights.max(), weights.sum() / most)
    taken[order] = np.diff(np.floor(weights.cumsum() / each + 0.5), prepend=0) > 0
    return taken, float(weights.sum())


def orthonormal(gram: Floats, most: int) -> Floats:
    """Weights that make orthonormal columns of these in turn, or zeros for one that adds little.

    The first is the constant, and the others are judged by what that leaves of them.
    """
    weights = np.zeros((len(gram), most))
    for k in range(min(len(gram), most)):
        candidate = np.eye(1, len(gram), k)[0] - weights @ (weights.T @ gram[k])
        left = candidate @ gram @ candidate
        centred = gram[k, k] - gram[0, k] ** 2 / gram[0, 0]
        if not k or left > _LEAST_PIVOT * centred > 1e-9 * gram[k, k]:
            weights[:, k] = candidate / np.sqrt(left)
    return weights


def score_columns(
    values: Floats, codes: tuple[float, ...], is_training: Bools
) -> dict[Meaning, Floats]:
    """An existing score as columns of a regression, which depend on its order and not its scale.

    They are a line in the log-odds of its rank, three bends, and flags for the blanks, the declared
    codes and the values at either end. There are none if nearly all training rows have one value.
    """
    is_blank = np.isnan(values)
    distinct, counts = np.unique(values[~is_blank & ~np.isin(values, codes)], return_counts=True)
    is_end = np.zeros(len(distinct), bool)
    is_end[:_END_VALUES] = is_end[-_END_VALUES:] = True
    usual = np.median(counts[~is_end]) if not is_end.all() else np.inf
    spikes = distinct[is_end & (counts >= max(SUPPORT, _SPIKE * usual))]
    line = _line(values, ~is_blank & ~np.isin(values, [*codes, *spikes]), is_training)
    if line is None:
        return {}
    flags: dict[Meaning, Bools] = {("blank", None): is_blank}
    flags |= {("value", float(v)): values == v for v in np.union1d(codes, distinct[is_end])}
    common = [key for key, flag in flags.items() if flag[is_training].sum() >= SMALL_CELL]
    return {
        ("rank", None): line,
        **{key: flags[key].astype(np.float64) for key in common},
        **{("bend", at): _BEND_SCALE * np.abs(line - at) for at in _BENDS},
    }


def _line(values: Floats, is_ranked: Bools, is_training: Bools) -> Floats | None:
    """Zero in the other rows, and clipped so that nobody stands out."""
    _, index, counts = np.unique(values[is_ranked], return_inverse=True, return_counts=True)
    shares = ((counts.cumsum() - counts / 2) / counts.sum())[index]
    ranked = np.log(shares / (1 - shares)) / _LOGISTIC_DEVIATION
    ordered = np.sort(ranked[is_training[is_ranked]])
    if len(ordered) < 2 * SUPPORT or ordered[SUPPORT - 1] == ordered[-SUPPORT]:
        return None
    line = np.zeros(len(values))
    line[is_ranked] = ranked.clip(ordered[SUPPORT - 1], ordered[-SUPPORT])
    return line
