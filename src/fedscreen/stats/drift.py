"""What the participant's histogram may say, and what its shares by bin say of a PSI's cause."""

from collections.abc import Sequence

import numpy as np

from fedscreen.arrays import Bools, Bytes, Floats
from fedscreen.privacy import promise
from fedscreen.privacy.guards import SMALL_CELL
from fedscreen.results.records import SHIFTS, Bin, Shift, ShiftCode
from fedscreen.stats.divergence import Histogram

POOLED = 255
_ONE_WAY = 0.6  # of the gap between two cumulative distributions


def rounded_size(rows: int) -> int:
    """The nearest power of two, which is all that is told of a sample's size."""
    return int(2 ** round(np.log2(rows)))


def noisy(counts: Floats, rows: int, deviation: float) -> tuple[Histogram, Bools]:
    """From its counts with their noise; and which bins are rare. It has `about` so many rows.

    A bin aimed at one person in each of many columns would average the noise away. So under noise
    a rare bin gets a fixed share, and is left out of the total unless such bins add up to much.
    """
    if not deviation:
        return Histogram.of(counts), counts == 0
    is_rare = counts < promise.SURE * deviation
    pool, total = counts[is_rare].sum(), counts[~is_rare].sum()
    total += pool if pool > promise.SURE * promise.spread(deviation, is_rare.sum()) else 0
    total, fixed = max(total, rows / 2), min(promise.SURE / 2 * deviation / rows, 1 / len(counts))
    added = np.where(is_rare, 0, deviation**2 + promise.STRANGERS * counts / total)
    left = added * (1 - counts / total).clip(0)
    return Histogram(np.where(is_rare, fixed * total, counts), total, added, left), is_rare


def are_rare(expected: Histogram, rows: int, deviation: float) -> Bools:
    """Where that is so on both sides, a bin adds nothing."""
    return np.asarray((expected.rows == 0) | (expected.shares * rows < promise.SURE * deviation))


def error(expected: Histogram, rows: int, deviation: float, psi: float) -> float:
    """About the deviation that noise gives a PSI, for a sample of `about` so many rows."""
    shares = expected.shares[~are_rare(expected, rows, deviation)]
    if not (deviation and len(shares)):
        return 0
    excess = (deviation**2 + promise.STRANGERS * shares) * (1 - shares) / (shares * rows**2)
    return float(np.sqrt((excess**2).sum() * (2 + 4 * psi / (excess.sum() or 1))))


def percents(histogram: Histogram, is_rare: Bools) -> Bytes:
    whole = np.rint(100 * histogram.shares.clip(max=1))
    return np.where(is_rare | (histogram.rows < SMALL_CELL), POOLED, whole).astype(np.uint8)


def psi_parts(cells: Sequence[Bin], shares: Sequence[float | None], psi: float) -> list[float]:
    """Roughly. Bins that show no share divide what the others leave, by their expected shares."""
    expected, actual = Histogram.of(np.array([cell.rows for cell in cells])).shares, _known(shares)
    parts = (actual - expected) * np.log(np.where(actual > 0, actual / expected, 1))
    unknown = expected * (actual == 0)
    parts += max(psi - parts.sum(), 0) * unknown / max(unknown.sum(), 0.01)
    return [round(part, 3) for part in parts.tolist()]


def cause(cells: Sequence[Bin], shares: Sequence[float | None], is_ordered: bool) -> Shift:
    """The change that moved most rows: of blanks, a code or unseen levels, or among values."""
    rows, actual = np.array([cell.rows for cell in cells]), _known(shares)
    expected, is_value = rows / rows.sum(), np.array([cell.kind == "value" for cell in cells])
    before, after = (
        side[is_value] / max(side[is_value].sum(), 1e-9) for side in (expected, actual)
    )
    among = np.abs(after - before).sum() / 2 * min(expected[is_value].sum(), actual[is_value].sum())
    moved, gaps = np.abs(actual - expected), np.cumsum(after - before)
    code: ShiftCode = "bin"
    if (moved * ~is_value).max() >= among:
        place = int((moved * ~is_value).argmax())
        has_risen = actual[place] > expected[place]
        if cells[place].kind == "missing":
            code = "blanks-rose" if has_risen else "blanks-fell"
        elif cells[place].kind == "other" and has_risen:
            code = "unseen-values" if is_ordered else "unseen-levels"
    else:
        place = int((moved * is_value).argmax())
        if is_ordered and abs(gaps.sum()) > _ONE_WAY * np.abs(gaps).sum():
            code = "down" if gaps.sum() > 0 else "up"
    code = "emptied" if code == "bin" and shares[place] is None else code
    label, start, end = cells[place].label, round(float(expected[place]), 2), float(actual[place])
    return Shift(code, SHIFTS[code].format(bin=label, before=start, after=end), label, start, end)


def _known(shares: Sequence[float | None]) -> Floats:
    return np.array([share or 0.0 for share in shares])


about = rounded_size
