"""AUC and ROC of a score that exists only as shares.

The top seven bits of each side's share add up, modulo 128, to the score's cell, give or take the
carry, which rounds it at random. The participant encrypts a 0/1 column for each value of its part.
The initiator sums those by its own part and by class, and the anti-diagonals are shared histograms.
It adds the rows that did not match, whose scores it knows. Everything else follows from the
histograms:

    place of a bad = the share of goods below it, and half of those level with it
    AUC = the mean place
    DeLong variance = Σ over classes of var(place - its place under a reference) / rows

There are two references: the baseline, and the baseline with the match. With noise, only the AUC
and the counts in some bands of cells open. One person moves a variance by too much of it for any
noise to leave it useful, so that needs exact counts, as does the AUC of the matched rows.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.arrays import Floats, Ints, Words
from fedscreen.crypto.ring import N
from fedscreen.mpc import cell_product, rounding
from fedscreen.mpc.cell_product import MOST_WEIGHT, Codes
from fedscreen.mpc.product import FixedPoint
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.matrix.stored import Indicators

CELL_BITS = 7
CELLS = 1 << CELL_BITS
WEIGHT = 2 * MOST_WEIGHT  # a baseline's place less a half, times this, is a weight
REFERENCES = 2
_NOISY_BANDS = 10
_STAGE = "Ranking in shares"


@dataclass(frozen=True)
class Terms:
    """What both sides know of one model's ranking."""

    positions: int
    most_rows: int
    auc_noise: float  # times the rows of the smaller class; 0 if the counts are exact
    is_headline: bool

    @property
    def tables(self) -> int:
        """Of goods and of bads: plain, and with exact counts weighted by each reference."""
        return 2 if self.auc_noise else 2 * (1 + REFERENCES)

    @property
    def bands(self) -> int:
        return _NOISY_BANDS * self.is_headline if self.auc_noise else CELLS

    @property
    def fixed(self) -> FixedPoint:
        """The bytes left out add an error, which stays under a ten-thousandth of an AUC."""
        word_bytes = 4 if self.most_rows < 2**17 else 5 if self.most_rows < 2**22 else 6
        most = self.most_rows * (1 if self.auc_noise else MOST_WEIGHT)
        return FixedPoint(62 - most.bit_length(), 0, 0, np.inf, 0, word_bytes)


@dataclass(frozen=True)
class Known:
    """The initiator's private part. Arrays have a row for the goods and one for the bads."""

    files: list[Codes]  # its part of each matched row's cell: goods, bads, and then weighted
    unmatched: Floats  # counts by cell, and then the same weighted
    matched_rows: Floats
    baseline_auc: float
    variances: Floats  # references × classes: of the weights as places, less their rounding's
    means: Floats  # of the same
    bands: Ints  # each cell's
    is_asked: bool

    @classmethod
    def void(cls) -> "Known":
        """What the participant passes."""
        tables, moments = np.zeros((2 * (1 + REFERENCES), CELLS)), np.zeros((REFERENCES, 2))
        return cls([], tables, np.zeros(2), 0, moments, moments, np.zeros(CELLS, np.int64), False)

    @property
    def rows(self) -> Floats:
        return np.asarray(self.matched_rows + self.unmatched[:2].sum(axis=1)).clip(1)


@dataclass(frozen=True)
class Ranked:
    """What opens of one model, to the initiator."""

    gain: float  # to three decimals, as is the next
    auc_matched: float | None
    variances: Floats | None  # of the gain over each reference, to two digits
    counts: Floats  # of the matched goods and bads in each band


def measure(
    session: Session, terms: Terms, cells: Path | None, known: Known, noise: Noise
) -> Ranked:
    """The participant passes its part of each row's cell."""
    arithmetic = session.once(Arithmetic)
    matched = arithmetic.lift(_histograms(session, terms, cells, known), terms.fixed.x_bits)
    divisors = np.append(known.rows, [known.rows * WEIGHT] * REFERENCES)[: terms.tables]
    everyone = matched + arithmetic.private(known.unmatched[: terms.tables])
    whole = _scaled(arithmetic, everyone, 1 / divisors)
    weighted = _times(arithmetic, whole[:2], _places_twice(whole[:2]))
    drawn = Shared.of(noise.of("AUC").normal(1) * terms.auc_noise)
    auc_twice = weighted[1].sum(0).reshape(1) + _scaled(arithmetic, drawn, 2 / known.rows.min())
    gain = _thousandths(session, auc_twice - arithmetic.private([2 * known.baseline_auc]), known)
    counts = _by_band(session, terms.bands, matched[:2], known, noise.of("ROC"))
    if terms.auc_noise:
        return Ranked(gain, None, None, counts)
    alone = _scaled(arithmetic, matched[:2], 1 / np.maximum(known.matched_rows, 1))
    matched_twice = _times(arithmetic, alone[1], _places_twice(alone)[1]).sum(0).reshape(1)
    variances = _variances(session, whole, weighted, known)
    return Ranked(gain, _thousandths(session, matched_twice, known), variances, counts)


def traffic(terms: Terms) -> int:
    """The bytes of one `measure`."""
    sums = cell_product.traffic(CELLS, terms.tables * CELLS, terms.positions, terms.fixed)
    on_shares = 1_500_000 if terms.auc_noise else 6_500_000
    return sums + terms.tables * CELLS * terms.fixed.reply_bytes * N + on_shares


def _by_band(session: Session, bands: int, matched: Shared, known: Known, noise: Noise) -> Floats:
    if not bands:
        return np.empty((2, 0))
    arithmetic, is_in = session.once(Arithmetic), known.bands == np.arange(bands)[:, None]
    repeated = matched.transpose()[np.tile(np.arange(CELLS), bands)]
    counts = arithmetic.scale(repeated, arithmetic.flags(is_in)).reshape(bands, CELLS, 2).sum(1)
    counts += Shared.of(np.rint(noise.normal(bands, 2) * noise.deviation))
    asked = np.full(2 * bands, float(known.is_asked))
    return (
        rounding.floors(session, "ROC bands", counts.reshape(-1), asked, 0.5, 28).reshape(-1, 2).T
    )


def _variances(session: Session, whole: Shared, weighted: Shared, known: Known) -> Floats:
    arithmetic, each = session.once(Arithmetic), np.tile([0, 1], REFERENCES)
    places_twice, auc_twice = _places_twice(whole[:2])[each], weighted[1].sum(0).reshape(1)
    spreads = _times(arithmetic, weighted[each] - whole[2:] * 4, places_twice).sum(1)
    spreads -= _times(arithmetic, auc_twice, auc_twice)[each * 0]
    spreads += _scaled(arithmetic, auc_twice[each * 0], 4 * known.means.reshape(-1))
    spreads += arithmetic.private(4 * known.variances.reshape(-1))
    in_millionths = 2.5e5 / np.maximum(known.rows - 1, 1)
    variances = _scaled(arithmetic, spreads, in_millionths[each]).reshape(REFERENCES, 2).sum(1)
    asked = np.full(REFERENCES, known.is_asked)
    return np.maximum(rounding.two_digits(session, "rounded AUC", variances, 0.01, asked), 0) / 1e6


def _thousandths(session: Session, twice: Shared, known: Known) -> float:
    units, asked = np.array([0.002]), np.array([known.is_asked])
    return float(rounding.to_units(session, "rounded AUC", twice, units, asked)[0] / 2)


def _scaled(arithmetic: Arithmetic, x: Shared, factors: Floats) -> Shared:
    return arithmetic.truncate(arithmetic.scale(x, arithmetic.factor("initiator", factors, 54)))


def _times(arithmetic: Arithmetic, x: Shared, y: Shared) -> Shared:
    return arithmetic.times(x.reshape(-1, 1), y.reshape(-1)).reshape(*x.shape)


def _histograms(session: Session, terms: Terms, cells: Path | None, known: Known) -> Words:
    fixed, size = terms.fixed, terms.fixed.reply_bytes
    if cells is None:
        files = known.files[: terms.tables]
        pairs = cell_product.Evaluator(session, files, terms.positions, size, _STAGE).share(
            CELLS, fixed
        )
    else:
        columns = Indicators([(cells, cell) for cell in range(CELLS)], terms.positions)
        pairs = cell_product.Encryptor(session, [CELLS] * terms.tables, size).share(
            columns, fixed, _STAGE
        )
    ours = np.arange(CELLS)[:, None]
    sums: Words = pairs.reshape(-1, CELLS, CELLS)[:, ours, (ours.T - ours) % CELLS].sum(axis=1)
    return sums


def _places_twice(shares: Shared) -> Shared:
    """For a good in each cell, twice the bads' share above it; for a bad, the goods' below it."""
    below = np.tri(CELLS, dtype=np.int64) + np.tri(CELLS, k=-1, dtype=np.int64)
    return (shares[::-1, None] * np.stack([below.T, below])).sum(2)
