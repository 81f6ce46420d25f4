"""The initiator's part of one Newton step from its baseline refitted with the match.

The weights p(1 - p) become a secret subsample, the curvature rows, so that the curvature is a plain
matrix over a mask. Own columns are made orthonormal there, and swept out of the residual in the
clear. They then change only as the participant's features require, so those earn nothing else.
"""

from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.jobs.steps.baseline import Baseline
from fedscreen.mpc.product import Combined
from fedscreen.privacy import guards
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import stored
from fedscreen.protocols.matrix.stored import Stored
from fedscreen.stats import logistic
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import store

_MOST_LEVERAGE = 0.5
_MOST_RESIDUAL = 1 / 20
_PASSES = 4


@dataclass(frozen=True)
class Step:
    curved: RowOrder
    weight: float  # of one curvature row
    columns: Combined  # over the training rows: the orthonormal ones, and last the unit residual
    residual_length: float
    residual_peak: float  # about 1, and what one row can add to a slope at most
    basis: Floats  # from coefficients of the orthonormal columns to those of the baseline's own
    peaks: Floats  # of the orthonormal columns
    is_spread: bool  # whether no one person holds much of the residual


def prepare(workers: Workers, baseline: Baseline, rows: RowOrder, width: int) -> Step:
    """No own column may rest on one curvature row, or have under 20 training rows to itself."""
    odds = baseline.odds_of(rows)
    is_curved, weight = logistic.curvature_rows(odds, baseline.people_of(rows))
    most = min(width, rows.count // guards.SIZE_ROWS_PER_COLUMN)
    for passes_left in reversed(range(_PASSES)):
        parts = baseline.columns(workers, rows, is_curved)
        masked = Stored.of(parts, rows.count)
        basis = logistic.orthonormal(stored.gram(workers, masked), most if passes_left else 1)
        is_lone = stored.leverages(workers, Combined(masked, basis)) > _MOST_LEVERAGE
        if not is_lone.any() or np.array_equal(is_lone, is_curved):
            break
        is_curved &= ~is_lone
    basis, weight = np.pad(basis, ((0, 0), (0, width - basis.shape[1]))), weight / is_curved.sum()

    residual = baseline.is_bad(rows) - logistic.probability(odds)
    whole = Stored.of(
        [*baseline.columns(workers, rows), (store(workers.scratch, residual), None)], rows.count
    )
    slopes = stored.gram(workers, whole)[-1, :-1] @ basis
    residual -= stored.combination(workers, masked, basis @ slopes)
    length = float(np.linalg.norm(residual))
    both = Stored.of([*parts, (store(workers.scratch, residual / length), None)], rows.count)
    weights = np.pad(basis, (0, 1))
    weights[-1, -1] = 1
    columns = Combined(both, weights)
    peaks = stored.peaks(workers, columns)
    is_spread = bool(peaks[-1] ** 2 <= _MOST_RESIDUAL)
    return Step(
        rows.subset(is_curved),
        weight,
        columns,
        length,
        float(abs(residual).max()),
        basis,
        peaks[:-1],
        is_spread,
    )
