"""What the participant's shares by bin may say, and what they say of a PSI's cause."""

from collections.abc import Sequence

import numpy as np

from fedscreen.model.arrays import Bytes, Floats, Ints
from fedscreen.model.guards import SMALL_CELL
from fedscreen.model.records import SHIFTS, Bin, Shift, ShiftCode
from fedscreen.stats.divergence import ratios

POOLED = 255
_ONE_WAY = 0.6  # of the gap between two cumulative distributions


def percents(counts: Ints) -> Bytes:
    """Cells under 10 rows are pooled. A pool that small joins the largest, lest it be inferred."""
    is_small = counts < SMALL_CELL
    shown, pool = counts.copy(), counts[is_small].sum()
    shown[counts.argmax()] += pool if pool < SMALL_CELL else 0
    return np.where(is_small, POOLED, np.rint(100 * shown / counts.sum())).astype(np.uint8)


def psi_parts(cells: Sequence[Bin], shares: Sequence[float | None], psi: float) -> list[float]:
    """Roughly. Bins that show no share divide what the others leave, by their expected shares."""
    expected, actual = ratios(np.array([cell.rows for cell in cells])), _known(shares)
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
