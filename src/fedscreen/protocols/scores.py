"""Each side's part of every row's cell, for scores that are weighted sums of shared WOE columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedscreen.model.arrays import Bytes, Floats
from fedscreen.mpc import weighted_sum
from fedscreen.mpc.session import Session
from fedscreen.protocols.lineup import Lineup
from fedscreen.protocols.ranking import CELL_BITS
from fedscreen.protocols.woe_matrix import WoeMatrix
from fedscreen.workers.scratch import fetch, store

_BITS = 64 - CELL_BITS


def initiate(
    session: Session, matrix: WoeMatrix, weights: Floats, rows: Lineup, own_parts: Sequence[Floats]
) -> list[Bytes]:
    """For each model, this side's part in these rows. Weights and own parts are in cells."""
    whole = (
        np.rint(weights * 2.0 ** (_BITS - matrix.precision.value_bits))
        .astype(np.int64)
        .view(np.uint64)
    )
    files = weighted_sum.initiate(session, matrix.values, whole, matrix.precision.word_bytes)
    parts, is_filled = [], fetch(rows.mask, bool)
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


def participate(session: Session, matrix: WoeMatrix, models: int) -> list[Path]:
    """For each model, a file of this side's part in every place."""
    files = weighted_sum.participate(session, matrix.values, models, matrix.precision.word_bytes)
    parts = []
    for model in range(models):
        cells = [
            fetch(path, np.uint8).reshape(models, -1, 8)[model, :, 7] >> 8 - CELL_BITS
            for path in files
        ]
        parts.append(store(session.workers.scratch, np.concatenate(cells)))
    return parts
