"""The geometry and colours of the page's charts, which the template draws as SVG."""

import base64
import math
import struct
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fedscreen.report.table import Table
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


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    is_logarithmic: bool = False

    @classmethod
    def around(cls, values: Iterable[float | None], steps: int = 4) -> "Axis":
        """With about so many round steps, which hold these and zero."""
        known = [0, *(value for value in values if value is not None)]
        span = max(known) - min(known) or 0.01
        power = 10 ** math.floor(math.log10(span / steps))
        step = next(k * power for k in (1, 2, 5, 10) if k * power * steps >= span)
        first = math.floor(min(known) / step)
        last = max(math.ceil(max(known) / step), first + 1)
        return cls([round(k * step, 10) for k in range(first, last + 1)])

    @classmethod
    def of_vifs(cls, highest: float) -> "Axis":
        """It ends at 1,000, where any higher VIF is drawn."""
        ticks: list[float] = [1, 2, 5, 10, 20, 50, 100] if highest <= 100 else [1, 10, 100, 1000]
        return cls(ticks[: bisect_left(ticks, highest) + 1], is_logarithmic=True)

    def at(self, value: float) -> float:
        """Per cent of the way along."""
        places = [self.ticks[0], min(max(value, self.ticks[0]), self.ticks[-1]), self.ticks[-1]]
        start, place, end = map(math.log, places) if self.is_logarithmic else places
        return round(100 * (place - start) / (end - start), 2)


def line(points: Iterable[Sequence[float]], up: Axis) -> str:
    """As SVG points in a plot, for x up to 1."""
    return " ".join(f"{WIDTH * x:.1f},{PLOT_HEIGHT * (1 - up.at(y) / 100):.1f}" for x, y in points)


def worst_first(table: Table) -> Table:
    """A heat map with its rows in order of their highest figures."""
    rows = sorted(table.rows, key=lambda row: -max(c for c in row if isinstance(c, float)))
    return replace(table, rows=rows)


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
