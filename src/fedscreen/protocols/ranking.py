"""AUC and ROC of a score that exists only as shares.

The top seven bits of each side's share add up, modulo 128, to the score's cell, give or take the
carry, which rounds it at random. The participant encrypts a 0/1 column for each value of its part.
The initiator sums those by its own part and by class, and the anti-diagonals are shared histograms.
It adds the rows that did not match, whose scores it knows. Everything else follows from the
histograms:

    place of a bad = the share of goods below it, and half of those level with it
    AUC = the mean place
    DeLong variance = Σ over classes of var(place - its place under a reference) / rows

There are two references: the baseline, and the baseline with the match.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.crypto.ring import N
from fedscreen.model.arrays import Bools, Floats, Words
from fedscreen.mpc import cell_product, rounding
from fedscreen.mpc.cell_product import MOST_WEIGHT, Codes
from fedscreen.mpc.product import FixedPoint
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.protocols.stored import Indicators

CELL_BITS = 7
CELLS = 1 << CELL_BITS
STEP = 16  # people in one step of the ROC
WEIGHT = 2 * MOST_WEIGHT  # a baseline's place less a half, times this, is a weight
REFERENCES = 2
_TABLES = 2 * (1 + REFERENCES)  # goods and bads: plain, and weighted by each reference
_STAGE = "Ranking in shares"


@dataclass(frozen=True)
class Known:
    """The initiator's private part. Arrays have a row for the goods and one for the bads."""

    files: list[Codes]  # its part of each matched row's cell: goods, bads, and then weighted
    unmatched: Floats  # counts by cell, and then the same weighted
    matched_rows: Floats
    baseline_auc: float
    variances: Floats  # references × classes: of the weights as places, less their rounding's
    means: Floats  # of the same
    stairs_asked: Bools
    is_asked: bool
    is_matched_asked: bool


@dataclass(frozen=True)
class Ranked:
    """What opens of one model, to the initiator."""

    gain: float  # to three decimals, as is the next
    auc_matched: float | None
    variances: Floats  # of the gain over each reference, to two digits
    stairs: Floats  # the whole steps of matched rows at or below each cell, where asked


def measure(
    session: Session, cells: Path | None, places: int, most_rows: int, known: Known
) -> Ranked:
    """The participant passes its part of each row's cell, and a void `known`."""
    arithmetic, fixed = session.once(Arithmetic), _fixed(most_rows)
    matched = arithmetic.lift(_histograms(session, cells, places, fixed, known), fixed.x_bits)
    rows = np.maximum(known.matched_rows + known.unmatched[:2].sum(axis=1), 1)

    def scaled(x: Shared, factors: Floats) -> Shared:
        return arithmetic.truncate(arithmetic.scale(x, arithmetic.factor("initiator", factors, 54)))

    def times(x: Shared, y: Shared) -> Shared:
        return arithmetic.times(x.reshape(-1, 1), y.reshape(-1)).reshape(*x.shape)

    whole = scaled(
        matched + arithmetic.private(known.unmatched),
        1 / np.append(rows, [rows * WEIGHT] * REFERENCES),
    )
    alone = scaled(matched[:2], 1 / np.maximum(known.matched_rows, 1))
    places_twice = _places_twice(whole[:2])
    weighted = times(whole[:2], places_twice)
    auc_twice, matched_twice = (
        weighted[1].sum(0).reshape(1),
        times(alone[1], _places_twice(alone)[1]).sum(0),
    )
    squared, twice = (Shared.concatenate([x, x]) for x in (times(auc_twice, auc_twice), auc_twice))
    each = np.tile([0, 1], REFERENCES)
    spreads = times(weighted[each] - whole[2:] * 4, places_twice[each]).sum(1) - squared[each]
    spreads += scaled(twice[each], 4 * known.means.reshape(-1))
    spreads += arithmetic.private(4 * known.variances.reshape(-1))
    in_millionths = 2.5e5 / np.maximum(rows - 1, 1)
    variances = scaled(spreads, in_millionths[each]).reshape(REFERENCES, 2).sum(1)

    asked = np.array([known.is_asked, known.is_matched_asked])
    both = Shared.concatenate(
        [auc_twice - arithmetic.private([2 * known.baseline_auc]), matched_twice.reshape(1)]
    )
    gain, auc_matched = (
        rounding.to_units(session, "rounded AUC", both, np.full(2, 0.002), asked) / 2
    )
    opened = rounding.two_digits(session, "rounded AUC", variances, 0.01, asked[[0] * REFERENCES])
    running = (matched[:2, None] * np.tri(CELLS, dtype=np.int64)).sum(2).reshape(-1)
    stairs = rounding.floors(
        session, "ROC steps", running, known.stairs_asked.reshape(-1) / STEP, 0.5 / STEP, 24
    )
    return Ranked(
        float(gain),
        float(auc_matched) if asked[1] else None,
        opened.clip(0) / 1e6,
        stairs.reshape(2, CELLS),
    )


def void() -> Known:
    """What the participant passes for `Known`."""
    return Known(
        [],
        np.zeros((_TABLES, CELLS)),
        np.zeros(2),
        0,
        np.zeros((REFERENCES, 2)),
        np.zeros((REFERENCES, 2)),
        np.zeros((2, CELLS), bool),
        False,
        False,
    )


def traffic(places: int, most_rows: int) -> int:
    """The bytes of one `measure`."""
    fixed = _fixed(most_rows)
    sums = cell_product.traffic(CELLS, _TABLES * CELLS, places, fixed)
    return sums + _TABLES * CELLS * fixed.reply_bytes * N + 5_900_000


def _histograms(
    session: Session, cells: Path | None, places: int, fixed: FixedPoint, known: Known
) -> Words:
    if cells is None:
        evaluator = cell_product.Evaluator(session, known.files, places, fixed.reply_bytes, _STAGE)
        pairs = evaluator.share(CELLS, fixed)
    else:
        encryptor = cell_product.Encryptor(session, [CELLS] * _TABLES, fixed.reply_bytes)
        columns = Indicators([(cells, cell) for cell in range(CELLS)], places)
        pairs = encryptor.share(columns, fixed, _STAGE)
    ours = np.arange(CELLS)[:, None]
    sums: Words = pairs.reshape(_TABLES, CELLS, CELLS)[:, ours, (ours.T - ours) % CELLS].sum(axis=1)
    return sums


def _places_twice(shares: Shared) -> Shared:
    """For a good in each cell, twice the bads' share above it; for a bad, the goods' below it."""
    below = np.tri(CELLS, dtype=np.int64) + np.tri(CELLS, k=-1, dtype=np.int64)
    return (shares[::-1, None] * np.stack([below.T, below])).sum(2)


def _fixed(most_rows: int) -> FixedPoint:
    """The bytes left out add noise, which stays near a ten-thousandth of an AUC."""
    word_bytes = 4 if most_rows < 2**17 else 5 if most_rows < 2**22 else 6
    return FixedPoint(62 - (MOST_WEIGHT * most_rows).bit_length(), 0, 0, np.inf, 0, word_bytes)
