"""The geometry and colours of the page's charts, which the template draws as SVG."""

import base64
import math
import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fedscreen.results.features import Bin

WIDTH = 300
HEIGHT = 84  # of a card's chart
PLOT_HEIGHT = 200  # of the two plots of `evaluate`
_BLUE = (33, 102, 172)
_RED = (178, 58, 46)


@dataclass(frozen=True)
class Bar:
    x: float  # of its middle
    width: float
    height: float
    rate_y: float | None
    is_joined: bool  # whether the bad-rate line runs on to this bar from the one before


def bin_bars(bins: Sequence[Bin], is_ordered: bool) -> list[Bar]:
    """The bins' rows as bars, low enough to leave room for their bad rates."""
    step = WIDTH / len(bins)
    most_rows = max(bin_.rows for bin_ in bins)
    top_rate = max(bin_.bad_rate or 0 for bin_ in bins) or 1

    def rate_y(rate: float | None) -> float | None:
        return None if rate is None else round(HEIGHT - (HEIGHT - 6) * rate / top_rate, 1)

    return [
        Bar(
            x=round(step * (index + 0.5), 1),
            width=round(min(step * 0.8, 44), 1),
            height=round(0.62 * HEIGHT * bin_.rows / most_rows, 1),
            rate_y=rate_y(bin_.bad_rate),
            is_joined=is_ordered and index > 0 and bin_.kind == bins[index - 1].kind == "value",
        )
        for index, bin_ in enumerate(bins)
    ]


def log_position(value: float, highest: float) -> float:
    """Per cent of the way from 1 to `highest`, on a logarithmic axis."""
    return round(100 * min(math.log(max(value, 1)) / math.log(highest), 1), 1)


def line(points: Sequence[Sequence[float]], top: float) -> str:
    """As SVG points in a plot, for x up to 1 and y up to `top`."""
    return " ".join(f"{WIDTH * x:.1f},{PLOT_HEIGHT * (1 - y / top):.1f}" for x, y in points)


def column(rows: Sequence[Sequence[float]], position: int) -> list[tuple[float, float]]:
    return [(row[0], row[position]) for row in rows]


def round_top(values: Sequence[float]) -> float:
    """For an axis of four round steps."""
    steps = (step * 10.0**power for power in range(-4, 0) for step in (1, 1.5, 2, 2.5, 4, 5, 7.5))
    return 4 * next(step for step in steps if 4 * step >= max(values))


def interval(low: float, gain: float, high: float, ends: Sequence[float]) -> list[float]:
    """Per cent of the way along an axis that holds all `ends` and zero: of zero, and of these."""
    least = min(0, *ends)
    most = max(0.001, *ends)
    return [round(100 * (x - least) / (most - least), 1) for x in (0, low, gain, high)]


def worst_first(rows: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
    """The rows of a heat map, by their highest figures."""
    return sorted(rows, key=lambda row: -max(cell for cell in row if isinstance(cell, float)))


def trend(
    periods: Sequence[str], psis: Mapping[str, float]
) -> tuple[dict[str, tuple[float, float]], float]:
    """Each period's point, and the PSI at the top, which leaves both limits in view."""
    top = max(0.3, *psis.values())
    xs = {period: round(WIDTH / len(periods) * (i + 0.5), 1) for i, period in enumerate(periods)}
    return {period: (xs[period], trend_height(psi, top)) for period, psi in psis.items()}, top


def trend_height(psi: float, top: float) -> float:
    return round(HEIGHT - (HEIGHT - 4) * math.sqrt(psi / top), 1)


def paired_bars(rows: Sequence[Sequence[Any]]) -> list[list[tuple[float, float, float]]]:
    """The left edge, width and height of two bars for each row, from its second and third cells."""
    step = WIDTH / len(rows)
    width = min(0.4 * step, 24)
    top = max(share or 0 for row in rows for share in row[1:3])

    def bar(left: float, share: float | None) -> tuple[float, float, float]:
        return round(left, 1), round(width, 1), round(HEIGHT * (share or 0) / top, 1)

    return [
        [bar(step * (index + 0.5) - width, row[1]), bar(step * (index + 0.5), row[2])]
        for index, row in enumerate(rows)
    ]


def loss_line(losses: Sequence[float]) -> str:
    """One fit's loss by round, as SVG points."""
    low = min(losses)
    span = max(losses) - low or 1
    step = WIDTH / max(len(losses) - 1, 1)
    return " ".join(
        f"{i * step:.1f},{HEIGHT - 2 - (HEIGHT - 4) * (loss - low) / span:.1f}"
        for i, loss in enumerate(losses)
    )


def correlation_colour(r: float) -> bytes:
    """From blue at -1, through white, to red at 1."""
    return bytes(round(255 + (full - 255) * abs(r)) for full in (_RED if r > 0 else _BLUE))


def correlation_image(matrix: Sequence[Sequence[float]]) -> str:
    """A PNG with a pixel for each pair, as a data URL, for a matrix too large to print."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    # 8 bits a pixel, colour type 3 (a palette), and zeros for the only or plainest other choices.
    header = struct.pack(">IIBB3x", len(matrix), len(matrix), 8, 3)
    palette = b"".join(correlation_colour(percent / 100) for percent in range(-100, 101))
    # Each line starts with its filter, 0 for none.
    lines = b"".join(bytes([0, *(round(100 * r) + 100 for r in row)]) for row in matrix)
    chunks = {b"IHDR": header, b"PLTE": palette, b"IDAT": zlib.compress(lines), b"IEND": b""}
    png = b"\x89PNG\r\n\x1a\n" + b"".join(chunk(kind, data) for kind, data in chunks.items())
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
