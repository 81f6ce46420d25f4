"""What the participant's histogram may say, and what its shares by bin say of a PSI's cause."""

from collections.abc import Sequence

import numpy as np

from fedscreen.arrays import Bools, Bytes, Floats, Ints
from fedscreen.privacy import promise
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.results.drift import SHIFTS, Shift, ShiftCode
from fedscreen.results.features import Bin
from fedscreen.stats.divergence import Histogram

POOLED = 255  # sent in place of the percent of a bin with few rows
_ONE_WAY = 0.6  # of the gap between two cumulative distributions


def rounded_size(rows: int) -> int:
    """The nearest power of two, which is all that is told of a sample's size."""
    return int(2 ** round(np.log2(rows)))


def noisy(counts: Floats, rows: int, deviation: float) -> tuple[Histogram, Bools]:
    """The participant's histogram and its rare bins, from noisy counts and its `rounded_size`.

    A bin aimed at one person in each of many columns would average the noise away. So under noise
    a rare bin gets a fixed share, and is left out of the total unless such bins add up to much.
    """
    if not deviation:
        return Histogram.of(counts), counts == 0
    is_rare = counts < promise.SURE * deviation
    pool = counts[is_rare].sum()
    total = counts[~is_rare].sum()
    total += pool if pool > promise.SURE * promise.spread(deviation, is_rare.sum()) else 0
    total = max(total, rows / 2)
    fixed = min(promise.SURE / 2 * deviation / rows, 1 / len(counts))
    added = np.where(is_rare, 0, deviation**2 + promise.STRANGERS * counts / total)
    left = added * (1 - counts / total).clip(0)
    return Histogram(np.where(is_rare, fixed * total, counts), total, added, left), is_rare


def are_rare(expected: Histogram, rows: int, deviation: float) -> Bools:
    """The bins expected to be rare in so many rows. One that is so on both sides adds nothing."""
    return np.asarray((expected.rows == 0) | (expected.shares * rows < promise.SURE * deviation))


def error(expected: Histogram, rows: int, deviation: float, psi: float) -> float:
    """About the deviation that noise gives a PSI, for a sample of this `rounded_size`."""
    shares = expected.shares[~are_rare(expected, rows, deviation)]
    if not (deviation and len(shares)):
        return 0
    excess = (deviation**2 + promise.STRANGERS * shares) * (1 - shares) / (shares * rows**2)
    return float(np.sqrt((excess**2).sum() * (2 + 4 * psi / (excess.sum() or 1))))


def percents(histogram: Histogram, is_rare: Bools) -> Bytes:
    whole = np.rint(100 * histogram.shares.clip(max=1))
    return np.where(is_rare | (histogram.rows < SMALL_CELL), POOLED, whole).astype(np.uint8)


def psi_parts(rows: Ints, shares: Sequence[float | None], psi: float) -> list[float]:
    """Each bin's part of the PSI, roughly, from the reference's rows and the participant's shares.

    Bins that show no share divide what the others leave, by their expected shares.
    """
    expected = Histogram.of(rows).shares
    actual = np.array([share or 0.0 for share in shares])
    parts = (actual - expected) * np.log(np.where(actual > 0, actual / expected, 1))
    unknown = expected * (actual == 0)
    parts += max(psi - parts.sum(), 0) * unknown / max(unknown.sum(), 0.01)
    return [round(part, 3) for part in parts.tolist()]


def cause(
    bins: Sequence[Bin], rows: Ints, shares: Sequence[float | None], is_ordered: bool
) -> Shift:
    """The change that moved most rows: of blanks, a code or unseen levels, or among values."""
    expected = rows / rows.sum()
    actual = np.array([share or 0.0 for share in shares])
    moved = np.abs(actual - expected)
    is_value = np.array([each.kind == "value" for each in bins])
    valued = expected[is_value].sum(), actual[is_value].sum()
    change = actual[is_value] / max(valued[1], 1e-9) - expected[is_value] / max(valued[0], 1e-9)
    moved_among_values = np.abs(change).sum() / 2 * min(valued)
    code: ShiftCode = "bin"
    if (moved * ~is_value).max() >= moved_among_values:
        i = int((moved * ~is_value).argmax())
        has_risen = actual[i] > expected[i]
        if bins[i].kind == "missing":
            code = "blanks-rose" if has_risen else "blanks-fell"
        elif bins[i].kind == "other" and has_risen:
            code = "unseen-values" if is_ordered else "unseen-levels"
    else:
        i = int((moved * is_value).argmax())
        gaps = np.cumsum(change)
        if is_ordered and abs(gaps.sum()) > _ONE_WAY * np.abs(gaps).sum():
            code = "down" if gaps.sum() > 0 else "up"
    if code == "bin" and shares[i] is None:
        code = "emptied"
    before = round(float(expected[i]), 2)
    after = float(actual[i])
    text = SHIFTS[code].format(bin=bins[i].label, before=before, after=after)
    return Shift(code, text, bins[i].label, before, after)
