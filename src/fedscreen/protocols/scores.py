"""Each side's part of every row's cell, for scores that are weighted sums of shared WOE columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedscreen.model.arrays import Bytes, Floats
from fedscreen.mpc import weighted_sum
from fedscreen.mpc.product import Matrix
from fedscreen.mpc.session import Session
from fedscreen.protocols.lineup import Lineup
from fedscreen.protocols.ranking import CELL_BITS
from fedscreen.protocols.woe_matrix import VALUE_BITS
from fedscreen.workers.scratch import fetch, store

_BITS = 64 - CELL_BITS


def initiate(
    session: Session, values: Matrix, weights: Floats, rows: Lineup, own_parts: Sequence[Floats]
) -> list[Bytes]:
    """For each model, this side's part in these rows. Weights and own parts are in cells."""
    whole = np.rint(weights * 2.0 ** (_BITS - VALUE_BITS)).astype(np.int64).view(np.uint64)
    files, is_filled = weighted_sum.initiate(session, values, whole), fetch(rows.mask, bool)
    parts = []
    for model, own in enumerate(own_parts):
        shares = np.concatenate(
            [fetch(path, "<u8").reshape(len(whole), -1)[model] for path in files]
        )
        # Cutting both shares loses a carry, which is one cell less the fraction on average.
        added = np.rint((own + 1) % 2**CELL_BITS * 2.0**32).astype(np.uint64) << np.uint64(
            _BITS - 32
        )
        parts.append(
            (shares[: rows.places][is_filled] + added >> np.uint64(_BITS)).astype(np.uint8)
        )
    return parts


def participate(session: Session, values: Matrix, models: int) -> list[Path]:
    files, parts = weighted_sum.participate(session, values, models), []
    for model in range(models):
        cells = [
            fetch(path, np.uint8).reshape(models, -1, 8)[model, :, 7] >> 8 - CELL_BITS
            for path in files
        ]
        parts.append(store(session.workers.scratch, np.concatenate(cells)))
    return parts
