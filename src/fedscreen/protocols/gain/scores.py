"""Each side's part of every row's score band, for scores that are weighted sums of shared WOE.

`mpc.weighted_sum` shares the scores, at a scale where the top bits of a word are the band. Both
sides keep only those bits of their shares. That loses a carry at random, by the low bits of the
participant's share, so two rehearsals would differ. Privacy needs neither remedy:

- If the participant knows its row at each position, it takes a new share, whose top bits are fresh
  and whose low bits come from the key of its noise. It sends the difference, which the initiator
  adds to its own share. The new share is secret and uniform, and masks that difference.
- After a join it does not. The carry is then worked out on shares, from the top digits of both
  fractions, by one `mpc.pair_lookup` for each digit.

Neither party learns anything.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fedscreen.arrays import Bytes, Floats, Words
from fedscreen.crypto.randomness import Stream
from fedscreen.link.steps import Step
from fedscreen.mpc import pair_lookup, top_bytes, weighted_sum, words
from fedscreen.mpc.private import owned
from fedscreen.mpc.session import Session
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.gain.ranking import BAND_BITS, BANDS
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix.woe_tables import WoeValues
from fedscreen.store.scratch import fetch, store

MOVED_SCORES = Step("moved scores", "participant", "the difference between two of its shares")

_BITS = 64 - BAND_BITS  # the scale of a score that is measured in bands
_MOVED_BYTES = 4  # which leaves 2^-25 of a band
_OWN_BITS = 32  # the scale that an own part is rounded to
_DIGIT_BITS = 4
_DIGITS = 3  # so one row in 4,096 is still rounded at random
_INPUTS = np.arange(2 << _DIGIT_BITS)  # of a side: twice its digit, plus its share of the carry in
_CARRIES = (_INPUTS[:, None] // 2 + _INPUTS // 2 + (_INPUTS[:, None] ^ _INPUTS) % 2) >> _DIGIT_BITS
_STAGE = "Scoring in shares"


def initiate(
    session: Session,
    values: WoeValues,
    coefficients: Sequence[Mapping[int, float]],
    own_parts: Sequence[Floats],
) -> list[Bytes]:
    """For each model, this side's part in the wanted rows. Both its inputs are in bands."""
    weights = np.zeros((len(coefficients), values.shares.shape[0]))
    for of_model, by_feature in zip(weights, coefficients, strict=True):
        for feature, coefficient in by_feature.items():
            column, unit = owned(values.units)[feature]
            of_model[column] = coefficient * unit
    whole = words.encode(weights, _BITS)
    scores = weighted_sum.initiate(session, values.shares, whole, values.word_bytes)
    parts = []
    for model, own in enumerate(own_parts):
        shares = scores[model : model + 1, :][0]
        if values.is_joined:
            part = _with_carries(session, shares + values.spread(_in_words(own + 0.5), 0))
        else:
            moved = top_bytes.receive(session.channel, MOVED_SCORES, shares.shape, _MOVED_BYTES)
            # Cutting both shares loses a carry, which is one band less the fraction on average.
            part = _top_bits(shares + moved + values.spread(_in_words(own + 1), 0))
        parts.append(part[owned(values.places)])
    return parts


def participate(
    session: Session, values: WoeValues, row_order: RowOrder, models: int, noise: Noise
) -> list[Path]:
    """For each model, a file of this side's part in every position."""
    scores = weighted_sum.participate(session, values.shares, models, values.word_bytes)
    parts = []
    for model in range(models):
        shares = scores[model : model + 1, :][0]
        if values.is_joined:
            part = _with_carries(session, shares)
        else:
            kept = _new_shares(row_order, noise.of("rounding", model))
            top_bytes.send(session.channel, MOVED_SCORES, shares - kept, _MOVED_BYTES)
            part = _top_bits(kept)
        parts.append(store(session.workers.scratch, part))
    return parts


def traffic(positions: int, is_joined: bool) -> int:
    """The bytes of rounding one model's scores."""
    if is_joined:
        return _DIGITS * pair_lookup.traffic(positions, len(_INPUTS))
    return _MOVED_BYTES * positions


def _new_shares(row_order: RowOrder, noise: Noise) -> Words:
    is_filled = fetch(row_order.mask, bool)
    rows = row_order.rows()
    shares = Stream.fresh().words(row_order.positions)
    low = noise.words(rows.max() + 1)[rows] >> np.uint64(BAND_BITS)
    shares[is_filled] = (shares[is_filled] << np.uint64(_BITS)) | low
    return shares


def _with_carries(session: Session, shares: Words) -> Bytes:
    """The lowest bits of a carry's two shares are XOR shares of it, for the next digit."""
    carries = np.zeros(len(shares), np.uint8)
    for place in range(_BITS - _DIGITS * _DIGIT_BITS, _BITS, _DIGIT_BITS):
        digits = (shares >> np.uint64(place)).astype(np.uint8) % 2**_DIGIT_BITS
        inputs = 2 * digits + carries % 2
        if session.initiating:
            found = pair_lookup.initiate(session, _CARRIES, inputs, _STAGE)
        else:
            found = pair_lookup.participate(session, len(_INPUTS), inputs, _STAGE)
        carries = found.astype(np.uint8)
    return (_top_bits(shares) + carries) % BANDS


def _in_words(bands: Floats) -> Words:
    return words.encode(bands % BANDS, _OWN_BITS) << np.uint64(_BITS - _OWN_BITS)


def _top_bits(shares: Words) -> Bytes:
    return (shares >> np.uint64(_BITS)).astype(np.uint8)
