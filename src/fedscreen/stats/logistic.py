"""The pieces of a logistic fit, and of one Newton step from it on a subsample."""

import numpy as np

from fedscreen.arrays import Bools, Floats, Words

_LEAST_PIVOT = 0.01


def probability(odds: Floats) -> Floats:
    return 0.5 + np.tanh(odds / 2) / 2


def newton_terms(x: Floats, is_bad: Bools, coefficients: Floats) -> tuple[Floats, Floats, float]:
    """The curvature, slope and log-likelihood of some rows. `x` is columns × rows."""
    odds = coefficients @ x
    p = probability(odds)
    return (
        (x * (p * (1 - p))) @ x.T,
        x @ (is_bad - p),
        -float(np.logaddexp(0, np.where(is_bad, -odds, odds)).sum()),
    )


def curvature_rows(odds: Floats, tie_breaks: Words) -> tuple[Bools, float]:
    """Rows taken in order of odds, as often as their weight p(1 - p); and all the weight."""
    order = np.lexsort([tie_breaks, odds.round(9)])
    p = probability(odds[order])
    weights = np.maximum(p * (1 - p), 1e-12)
    taken = np.empty(len(odds), bool)
    taken[order] = np.diff(np.floor(weights.cumsum() / weights.max() + 0.5), prepend=0) > 0
    return taken, float(weights.sum())


def orthonormal(gram: Floats, most: int) -> Floats:
    """Weights that make orthonormal columns of these in turn, or zeros for one that adds little.

    The first is the constant, and the others are judged by what that leaves of them.
    """
    weights = np.zeros((len(gram), most))
    for k in range(min(len(gram), most)):
        candidate = np.eye(1, len(gram), k)[0] - weights @ (weights.T @ gram[k])
        left, centred = candidate @ gram @ candidate, gram[k, k] - gram[0, k] ** 2 / gram[0, 0]
        if not k or left > _LEAST_PIVOT * centred > 1e-9 * gram[k, k]:
            weights[:, k] = candidate / np.sqrt(left)
    return weights
