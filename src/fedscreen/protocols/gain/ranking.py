"""The AUC and ROC of a score that exists only as shares.

Scores are cut into 128 bands. The top seven bits of each side's share, its part, add up modulo 128
to the row's band (`scores`). The participant encrypts a 0/1 column for each value of its part. The
initiator sums those by its own part and by class, and the sums along the anti-diagonals are shares
of a histogram of the goods and one of the bads. It adds the rows that did not match, whose scores
it knows. Everything else follows from the histograms:

    placement of a bad = the fraction of goods below it, and half of those level with it
    AUC = the mean placement
    DeLong's variance of a gain = Σ over classes of var(placement - r) / rows

Here r is a row's placement under a reference, which the initiator knows. There are two references:
its own model, and that model refitted with the match. Histograms weighted by r give the covariance.
The same ciphertexts serve each segment, as further histograms over some of the rows.

With the participant's noise, the initiator learns the gain in AUC to three decimals and, for one
model, the goods and bads in ten wide bands. One person moves a variance by too much of it for any
noise to leave it useful. So only with exact counts does it learn the variances, the AUC of the
matched rows, and the counts in all 128 bands. The participant learns nothing.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, final

import numpy as np

from fedscreen.arrays import Floats, Ints
from fedscreen.crypto.ring import N
from fedscreen.link.steps import Step
from fedscreen.mpc import bin_sums, pair_lookup, rounding
from fedscreen.mpc.bin_sums import MOST_WEIGHT, Codes
from fedscreen.mpc.private import Private, derived, owned
from fedscreen.mpc.product import FixedPoint
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Arithmetic, Shared
from fedscreen.mpc.words import WordShares
from fedscreen.privacy import promise
from fedscreen.privacy.noise import Noise
from fedscreen.protocols.matrix import stored

ROUNDED_AUC = Step(
    "rounded AUC", "participant", "a model's AUC; with exact counts, its variances too", ("gain",)
)
ROC_BANDS = Step("ROC bands", "participant", "the goods and bads in bands of score", ("gain",))

BAND_BITS = 7
BANDS = 1 << BAND_BITS
WEIGHT_SCALE = 2 * MOST_WEIGHT  # r - ½, times this and rounded, is a row's weight
_MANY_ROWS = 2**15
_EITHER = np.array([[0, 1], [1, 1]])
_COUNT_BITS = 28  # no band holds more rows
_RECIPROCAL_BITS = 54  # so that one over such a count keeps 26 bits
_STAGE = "Ranking in shares"


@dataclass(frozen=True)
class RankingSizes:
    """What both sides know of one AUC."""

    positions: int
    most_rows: int  # that can have matched
    auc_noise: float  # its deviation times the rows of the smaller class; 0 with exact counts
    kind: Literal["headline", "model", "segment"]

    @property
    def references(self) -> int:
        """Those over which the gain's variance opens."""
        if self.auc_noise:
            return 0
        return 1 if self.kind == "segment" else 2

    @property
    def histograms(self) -> int:
        """Of goods and of bads: plain, and weighted by each reference."""
        return 2 * (1 + self.references)

    @property
    def wide_bands(self) -> int:
        """The runs of bands whose counts open."""
        if self.auc_noise:
            return promise.ROC_BANDS if self.kind == "headline" else 0
        return 0 if self.kind == "segment" else BANDS

    @property
    def has_short_words(self) -> bool:
        """The initiator's parts are uniform, so each has about 1/128 of the rows.

        Words that need room for only one part's count can be a byte shorter. The room for a band's
        count is then made on shares, which pays once the rows are many.
        """
        return bool(self.auc_noise) and self.most_rows >= _MANY_ROWS

    @property
    def fixed_point(self) -> FixedPoint:
        """The bytes left out add an error, of about a ten-thousandth of an AUC at most."""
        word_bytes = 4 if self.most_rows < 2**17 else 5 if self.most_rows < 2**22 else 6
        largest_sum = self.most_rows * (1 if self.auc_noise else MOST_WEIGHT)
        if self.has_short_words:
            word_bytes -= 1
            mean = self.most_rows // BANDS
            largest_sum = mean + 12 * math.isqrt(mean)  # a part passes it once in 2^80
        return FixedPoint(x_bits=62 - largest_sum.bit_length(), y_bits=0, word_bytes=word_bytes)


@final
@dataclass(frozen=True, kw_only=True)
class HeldOutRows:
    """What the initiator knows of the rows to rank. The classes are the goods, then the bads."""

    parts: list[Codes]  # its part of each matched row's band, for each histogram
    unmatched: Floats  # histograms × bands
    matched_rows: Floats  # in each class
    own_auc: float
    weight_means: Floats  # references × classes: of r - ½
    weight_variances: Floats  # the same, less the variance of its rounding
    wide_band_of: Ints  # each band
    is_asked: bool  # if not, the model or segment is only padding, and nothing opens

    @property
    def rows(self) -> Floats:
        return np.asarray(self.matched_rows + self.unmatched[:2].sum(axis=1)).clip(1)


@dataclass(frozen=True)
class Ranked:
    """What opens of one model, over all the held-out rows or a segment."""

    gain: float  # over the own model, to three decimals
    counts: Floats  # classes × wide bands, of the matched rows
    auc_matched: float | None = None
    variances: Floats | None = None  # of the gain over each reference, to two digits


def measure(
    session: Session,
    figures: Sequence[RankingSizes],
    ours: Private[Sequence[HeldOutRows]],
    participants_parts: Private[Path],
    participants_noise: Private[Noise],
) -> list[Private[Ranked]]:
    """Rank one model, over all the held-out rows and then over each segment.

    The participant passes a file of its part at each position, and its noise.
    """
    ranked = []
    for index, matched in enumerate(_histograms(session, figures, ours, participants_parts)):
        noise = participants_noise
        if noise and index:
            noise = noise.of("segment", index)
        ranked.append(_rank(session, figures[index], matched, ours[index] if ours else None, noise))
    return ranked


def traffic(figures: Sequence[RankingSizes]) -> int:
    """About the bytes of one `measure`."""
    fixed = figures[0].fixed_point
    sums = sum(sizes.histograms for sizes in figures) * BANDS
    product = bin_sums.traffic(BANDS, sums, figures[0].positions, fixed)
    on_shares = sum(1_500_000 + 2_500_000 * sizes.references for sizes in figures)
    room = pair_lookup.traffic(sums * BANDS, 2) if figures[0].has_short_words else 0
    return product + sums * fixed.reply_bytes * N + room + on_shares


def _rank(
    session: Session,
    sizes: RankingSizes,
    matched: Shared,
    ours: Private[HeldOutRows],
    participants_noise: Private[Noise],
) -> Private[Ranked]:
    arithmetic = session.once(Arithmetic)

    # 1. The histograms, as fractions of each class.
    everyone = matched.plus(ours and ours.unmatched)
    totals = ours and np.append(ours.rows, [ours.rows * WEIGHT_SCALE] * sizes.references)
    fractions = _over(arithmetic, everyone, totals)

    # 2. The AUC and the counts, with noise. Placements are doubled, which keeps the halves whole.
    placed = _each_times(arithmetic, fractions[:2], _doubled_placements(fractions[:2]))
    doubled_auc = placed[1].sum(0).reshape(1)
    drawn = Shared.zeros(1)
    if participants_noise:
        drawn = drawn.plus(participants_noise.of("AUC").normal(1) * sizes.auc_noise)
    noisy_auc = doubled_auc + _over(arithmetic, drawn, ours and ours.rows.min() / 2)
    gain = _open_thousandths(session, noisy_auc.minus(ours and 2 * ours.own_auc), ours)
    counts = _open_counts(session, sizes.wide_bands, matched[:2], ours, participants_noise)
    if sizes.auc_noise:
        return ours and Ranked(owned(gain), owned(counts))

    # 3. With exact counts, the variances and a model's AUC of the matched rows alone.
    variances = _open_variances(session, fractions, placed, ours)
    auc_matched = None
    if sizes.kind != "segment":
        alone = _over(arithmetic, matched[:2], ours and np.maximum(ours.matched_rows, 1))
        doubled_alone = _each_times(arithmetic, alone[1], _doubled_placements(alone)[1]).sum(0)
        auc_matched = _open_thousandths(session, doubled_alone.reshape(1), ours)
    return ours and Ranked(owned(gain), owned(counts), auc_matched, variances)


def _histograms(
    session: Session,
    figures: Sequence[RankingSizes],
    ours: Private[Sequence[HeldOutRows]],
    participants_parts: Private[Path],
) -> Iterator[Shared]:
    """For each figure, histograms × bands of the matched rows."""
    fixed = figures[0].fixed_point
    positions = figures[0].positions
    if ours:
        parts = [codes for rows in ours for codes in rows.parts]
        summer = bin_sums.BinHolder(session, parts, positions, fixed.reply_bytes, _STAGE)
        by_parts = summer.share(BANDS, fixed)
    else:
        values = [(owned(participants_parts), part) for part in range(BANDS)]
        files = [BANDS] * sum(sizes.histograms for sizes in figures)
        encryptor = bin_sums.ColumnHolder(session, files, fixed.reply_bytes)
        by_parts = encryptor.share(stored.indicators(values, positions), fixed, _STAGE)
    if figures[0].has_short_words:
        by_parts = _with_room(session, by_parts)
    first = np.arange(BANDS)[:, None]
    second = (np.arange(BANDS) - first) % BANDS  # the part that makes up each band with the first
    by_both = by_parts.reshape(-1, BANDS, BANDS)
    histograms = by_both.linear(lambda sums: sums[:, first, second].sum(axis=1))
    for sizes in figures:
        yield session.once(Arithmetic).lift(histograms[: sizes.histograms])
        histograms = histograms[sizes.histograms :]


def _with_room(session: Session, counts: WordShares) -> WordShares:
    """The same counts, within ±2^62 as words, at a scale that lets 128 of them be added up.

    With an offset they lie in [0, 2^63), so the shares wrapped if either has its top bit set.
    Each side shifts its own share, and takes off its share of that wrap.
    """
    offset = np.uint64(2**62 if session.initiating else 0)
    words = counts.raw.reshape(-1) + offset
    tops = (words >> np.uint64(63)).astype(np.uint8)
    if session.initiating:
        wraps = pair_lookup.initiate(session, _EITHER, tops, _STAGE)
    else:
        wraps = pair_lookup.participate(session, len(_EITHER), tops, _STAGE)
    shift = np.uint64(BAND_BITS)
    words = (words >> shift) - (offset >> shift) - (wraps.astype(np.uint64) << (64 - shift))
    return WordShares(words.reshape(counts.shape), counts.bits - BAND_BITS)


def _doubled_placements(fractions: Shared) -> Shared:
    """Classes × bands: twice the fraction of bads above a good, and of goods below a bad."""
    below = np.tri(BANDS, dtype=np.int64) + np.tri(BANDS, k=-1, dtype=np.int64)
    return (fractions[::-1, None] * np.stack([below.T, below])).sum(2)


def _open_thousandths(
    session: Session, doubled: Shared, ours: Private[HeldOutRows]
) -> Private[float]:
    """Half of one number, to three decimals."""
    opened = rounding.nearest(session, ROUNDED_AUC, doubled, ours and np.array(500 * ours.is_asked))
    return derived(opened, lambda opened: float(opened[0] / 1000))


def _open_counts(
    session: Session,
    wide_bands: int,
    matched: Shared,
    ours: Private[HeldOutRows],
    participants_noise: Private[Noise],
) -> Private[Floats]:
    """Classes × wide bands. The participant cannot tell which bands each of those holds."""
    if not wide_bands:
        return ours and np.empty((2, 0))
    is_in = ours and ours.wide_band_of == np.arange(wide_bands)[:, None]
    repeated = matched.transpose()[np.tile(np.arange(BANDS), wide_bands)]
    kept = session.once(Arithmetic).keep_rows(repeated, is_in)
    counts = kept.reshape(wide_bands, BANDS, 2).sum(1)
    if participants_noise:
        noise = participants_noise.of("ROC")
        counts = counts.plus(np.rint(noise.normal(wide_bands, 2) * noise.deviation))
    asked = ours and np.full(2 * wide_bands, float(ours.is_asked))
    opened = rounding.nearest(session, ROC_BANDS, counts.reshape(-1), asked, _COUNT_BITS)
    return derived(opened, lambda opened: opened.reshape(-1, 2).T)


def _open_variances(
    session: Session, fractions: Shared, placed: Shared, ours: Private[HeldOutRows]
) -> Private[Floats]:
    """DeLong's variance of the gain over each reference. With p the placement and w = r - ½,

    4·var(p - r) = E[(2p - 4w)·2p] - (2·AUC)² + 4·E[w]·(2·AUC) + 4·var(w)
    """
    arithmetic = session.once(Arithmetic)
    references = fractions.shape[0] // 2 - 1
    classes = np.tile([0, 1], references)  # of each weighted histogram
    each = np.zeros_like(classes)  # repeats one number for them all
    doubled_auc = placed[1].sum(0).reshape(1)
    placements = _doubled_placements(fractions[:2])[classes]
    spreads = _each_times(arithmetic, placed[classes] - fractions[2:] * 4, placements).sum(1)
    spreads -= _each_times(arithmetic, doubled_auc, doubled_auc)[each]
    means = ours and 4 * ours.weight_means
    spreads += arithmetic.times_private(doubled_auc[each], means, _RECIPROCAL_BITS)
    spreads = spreads.plus(ours and 4 * ours.weight_variances.reshape(-1))
    divisors = ours and 4e-6 * np.maximum(ours.rows - 1, 1)[classes]
    millionths = _over(arithmetic, spreads, divisors).reshape(references, 2).sum(1)
    asked = ours and np.full(references, ours.is_asked)
    opened = rounding.two_digits(session, ROUNDED_AUC, millionths, 0.01, asked)
    return derived(opened, lambda opened: np.maximum(opened, 0) / 1e6)


def _over(arithmetic: Arithmetic, x: Shared, divisors: Private[Floats]) -> Shared:
    """Each row over its own private number."""
    return arithmetic.times_private(x, derived(divisors, lambda d: 1 / d), _RECIPROCAL_BITS)


def _each_times(arithmetic: Arithmetic, x: Shared, y: Shared) -> Shared:
    return arithmetic.times(x.reshape(-1, 1), y.reshape(-1)).reshape(*x.shape)
