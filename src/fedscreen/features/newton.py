"""The initiator's part of one Newton step from its own model, worked out in the clear.

The step needs the slope and the curvature of the log-likelihood. The slope along a column is its
product with the residual, y - p, over all the matched training rows. The curvature weights each row
by p(1 - p). Those weights become a secret subsample, the curvature rows, so that the curvature is a
plain product of columns over a mask, times one number.

The own columns are made orthonormal on those rows, and taken out of the residual. They then change
only as the participant's features require, so those features earn nothing for what the own model
could have done alone.

The headline's changes in their coefficients open with no noise, and rest on the curvature rows
alone, of which a rare label leaves few. What protects a person there is not the number of rows, but
that no row has much leverage, and that each change opens in units that one row cannot move it by.
"""

from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.features.own_model import OwnModel
from fedscreen.mpc.blocks import Matrix, combined
from fedscreen.privacy import guards
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import stored
from fedscreen.stats import logistic
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import store

_MOST_LEVERAGE = 0.5  # a curvature row with more is left out, since a column would rest on it
_PASSES = 4  # of leaving such rows out, after which only the constant is kept
_MOST_RESIDUAL = 1 / 20  # of the residual's sum of squares, that one person may hold


@dataclass(frozen=True, kw_only=True)
class NewtonStep:
    curvature_rows: RowOrder
    row_weight: float  # the p(1 - p) that one curvature row stands for
    columns: Matrix  # over the training rows: the orthonormal ones, and last the unit residual
    residual_length: float
    residual_peak: float  # about 1, and what one row can add to a slope at most
    basis: Floats  # from coefficients of the orthonormal columns to those of the model's own
    peaks: Floats  # the largest magnitude in each orthonormal column; 0 if it is only padding
    is_spread: bool  # whether no one person holds much of the residual


def prepare(
    workers: Workers, model: OwnModel, rows: RowOrder, width: int, most_curvature_rows: int
) -> NewtonStep:
    """Over the matched training `rows`, with `width` orthonormal columns, padded with zeros."""
    odds = model.odds_of(rows)
    people = model.people_of(rows)
    is_curvature_row, total_weight = logistic.curvature_rows(odds, people, most_curvature_rows)
    most_columns = min(width, rows.count // guards.SIZE_ROWS_PER_COLUMN)
    for passes_left in reversed(range(_PASSES)):
        parts = model.parts_over(workers, rows, is_curvature_row)
        masked = stored.columns(parts, rows.count)
        gram = stored.gram(workers, masked)
        basis = logistic.orthonormal(gram, most_columns if passes_left else 1)
        is_lone = stored.leverages(workers, combined(masked, basis)) > _MOST_LEVERAGE
        if not is_lone.any() or np.array_equal(is_lone, is_curvature_row):
            break
        is_curvature_row &= ~is_lone
    basis = np.pad(basis, ((0, 0), (0, width - basis.shape[1])))

    # Take from the residual the step that the own columns would make by themselves.
    residual = model.is_bad(rows) - logistic.probability(odds)
    unmasked = [*model.parts_over(workers, rows), (store(workers.scratch, residual), None)]
    own_slopes = stored.gram(workers, stored.columns(unmasked, rows.count))[-1, :-1] @ basis
    residual -= stored.combination(workers, masked, basis @ own_slopes)

    length = float(np.linalg.norm(residual))
    with_residual = [*parts, (store(workers.scratch, residual / length), None)]
    weights = np.pad(basis, (0, 1))
    weights[-1, -1] = 1
    columns = combined(stored.columns(with_residual, rows.count), weights)
    peaks = stored.peaks(workers, columns)
    return NewtonStep(
        curvature_rows=rows.subset(is_curvature_row),
        row_weight=total_weight / is_curvature_row.sum(),
        columns=columns,
        residual_length=length,
        residual_peak=float(abs(residual).max()),
        basis=basis,
        peaks=peaks[:-1],
        is_spread=bool(peaks[-1] ** 2 <= _MOST_RESIDUAL),
    )
