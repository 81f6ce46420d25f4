"""Each side's part of every row's cell, for scores that are weighted sums of shared WOE columns.

Both sides cut their shares, which rounds a score at random, by the participant's low bits. It draws
those with its noise, so that a rehearsal can repeat, and moves the rest of its share across.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedscreen.arrays import Bytes, Floats
from fedscreen.crypto.randomness import Stream
from fedscreen.mpc import top_bytes, weighted_sum
from fedscreen.mpc.session import Session
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.gain.ranking import CELL_BITS
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix.woe_matrix import WoeMatrix
from fedscreen.store.scratch import fetch, store

_BITS = 64 - CELL_BITS
_MOVED_BYTES = 4


def initiate(
    session: Session,
    matrix: WoeMatrix,
    weights: Floats,
    rows: RowOrder,
    own_parts: Sequence[Floats],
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
        moved = top_bytes.receive(session.channel, "moved scores", (rows.positions,), _MOVED_BYTES)
        # Cutting both shares loses a carry, which is one cell less the fraction on average.
        added = np.rint((own + 1) % 2**CELL_BITS * 2.0**32).astype(np.uint64) << np.uint64(
            _BITS - 32
        )
        shares = (shares[: rows.positions] + moved)[is_filled] + added
        parts.append((shares >> np.uint64(_BITS)).astype(np.uint8))
    return parts


def participate(
    session: Session, matrix: WoeMatrix, row_order: RowOrder, models: int, noise: Noise
) -> list[Path]:
    """For each model, a file of this side's part in every place."""
    files = weighted_sum.participate(session, matrix.values, models, matrix.precision.word_bytes)
    parts, is_filled, rows = [], fetch(row_order.mask, bool), row_order.rows()
    for model in range(models):
        shares = np.concatenate([fetch(path, "<u8").reshape(models, -1)[model] for path in files])
        kept = Stream.fresh().words(row_order.positions)
        low = noise.of("rounding", model).words(rows.max() + 1)[rows] >> np.uint64(CELL_BITS)
        kept[is_filled] = kept[is_filled] << np.uint64(_BITS) | low
        top_bytes.send(
            session.channel, "moved scores", shares[: row_order.positions] - kept, _MOVED_BYTES
        )
        parts.append(store(session.workers.scratch, (kept >> np.uint64(_BITS)).astype(np.uint8)))
    return parts
