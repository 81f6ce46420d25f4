"""Each side's part of every row's score band, for scores that are weighted sums of shared WOE.

`mpc.weighted_sum` shares the scores, at a scale where the top bits of a word are the band. Both
sides keep only those bits of their shares. That rounds a score up or down at random, by the low
bits of the participant's share, so two rehearsals would differ. The participant therefore takes a
new share, whose top bits are fresh and whose low bits come from the key of its noise. It sends the
difference, which the initiator adds to its own share. Privacy does not need this step.

Neither party learns anything: the new share is secret and uniform, and masks that difference.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedscreen.arrays import Bytes, Floats, Words
from fedscreen.crypto.randomness import Stream
from fedscreen.link.steps import Step
from fedscreen.mpc import top_bytes, weighted_sum, words
from fedscreen.mpc.private import owned
from fedscreen.mpc.session import Session
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.gain.ranking import BAND_BITS
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix.woe_matrix import WoeShares
from fedscreen.store.scratch import fetch, store

MOVED_SCORES = Step("moved scores", "participant", "the difference between two of its shares")

_BITS = 64 - BAND_BITS  # the scale of a score that is measured in bands
_MOVED_BYTES = 4  # which leaves 2^-25 of a band
_OWN_BITS = 32  # the scale that an own part is rounded to


def initiate(
    session: Session,
    matrix: WoeShares,
    weights: Floats,
    rows: RowOrder,
    own_parts: Sequence[Floats],
) -> list[Bytes]:
    """For each model, this side's part in these rows. Weights and own parts are in bands."""
    precision = matrix.precision
    whole = words.encode(weights, _BITS - precision.value_bits)
    scores = weighted_sum.initiate(session, owned(matrix.values), whole, precision.word_bytes)
    is_filled = fetch(rows.mask, bool)
    parts = []
    for model, own in enumerate(own_parts):
        moved = top_bytes.receive(session.channel, MOVED_SCORES, (rows.positions,), _MOVED_BYTES)
        shares = (scores[model : model + 1, :][0] + moved)[is_filled]
        # Cutting both shares loses a carry, which is one band less the fraction on average.
        added = words.encode((own + 1) % 2**BAND_BITS, _OWN_BITS) << np.uint64(_BITS - _OWN_BITS)
        parts.append(_top_bits(shares + added))
    return parts


def participate(
    session: Session, matrix: WoeShares, row_order: RowOrder, models: int, noise: Noise
) -> list[Path]:
    """For each model, a file of this side's part in every position."""
    word_bytes = matrix.precision.word_bytes
    scores = weighted_sum.participate(session, owned(matrix.values), models, word_bytes)
    is_filled = fetch(row_order.mask, bool)
    rows = row_order.rows()
    parts = []
    for model in range(models):
        kept = Stream.fresh().words(row_order.positions)
        low = noise.of("rounding", model).words(rows.max() + 1)[rows] >> np.uint64(BAND_BITS)
        kept[is_filled] = (kept[is_filled] << np.uint64(_BITS)) | low
        moved = scores[model : model + 1, :][0] - kept
        top_bytes.send(session.channel, MOVED_SCORES, moved, _MOVED_BYTES)
        parts.append(store(session.workers.scratch, _top_bits(kept)))
    return parts


def _top_bits(shares: Words) -> Bytes:
    return (shares >> np.uint64(_BITS)).astype(np.uint8)
