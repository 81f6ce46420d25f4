"""The geometry and colours of the page's charts, which the template draws as SVG."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fedscreen.results.records import Bin

WIDTH, HEIGHT = 300, 84
_NEGATIVE, _POSITIVE = (33, 102, 172), (178, 58, 46)


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    height: float
    rate_y: float | None
    is_joined: bool  # whether the bad-rate line runs on to this bar from the one before


def bin_bars(bins: Sequence[Bin], is_ordered: bool) -> list[Bar]:
    slot, tallest = WIDTH / len(bins), max(cell.rows for cell in bins)
    highest = max(cell.bad_rate or 0 for cell in bins) or 1
    return [
        Bar(
            round(slot * (index + 0.5), 1),
            round(min(slot * 0.8, 44), 1),
            round(0.62 * HEIGHT * cell.rows / tallest, 1),
            None
            if cell.bad_rate is None
            else round(HEIGHT - (HEIGHT - 6) * cell.bad_rate / highest, 1),
            is_ordered and index > 0 and cell.kind == bins[index - 1].kind == "value",
        )
        for index, cell in enumerate(bins)
    ]


def log_position(value: float, highest: float) -> float:
    """Per cent of the way from 1 to `highest`, on a logarithmic axis."""
    return round(100 * min(math.log(max(value, 1)) / math.log(highest), 1), 1)


def line(points: Sequence[Sequence[float]], top: float) -> str:
    """As SVG points in a box of 300 by 200, for x up to 1 and y up to `top`."""
    return " ".join(f"{WIDTH * x:.1f},{200 * (1 - y / top):.1f}" for x, y in points)


def column(rows: Sequence[Sequence[float]], place: int) -> list[tuple[float, float]]:
    return [(row[0], row[place]) for row in rows]


def round_top(values: Sequence[float]) -> float:
    """For an axis of four round steps."""
    steps = (step * 10.0**power for power in range(-4, 0) for step in (1, 1.5, 2, 2.5, 4, 5, 7.5))
    return 4 * next(step for step in steps if 4 * step >= max(values))


def interval(low: float, gain: float, high: float, ends: Sequence[float]) -> list[float]:
    """Per cent of the way along an axis that holds all `ends` and zero: of zero, and of these."""
    least, most = min(0, *ends), max(0.001, *ends)
    return [round(100 * (x - least) / (most - least), 1) for x in (0, low, gain, high)]


def trend(
    periods: Sequence[str], psis: Mapping[str, float]
) -> tuple[dict[str, tuple[float, float]], float]:
    """Each period's point, and the PSI at the top."""
    top, step = max(0.3, *psis.values()), WIDTH / len(periods)
    places = {period: round(step * (i + 0.5), 1) for i, period in enumerate(periods)}
    return {period: (places[period], trend_height(psi, top)) for period, psi in psis.items()}, top


def trend_height(psi: float, top: float) -> float:
    return round(HEIGHT - (HEIGHT - 4) * math.sqrt(psi / top), 1)


def paired_bars(rows: Sequence[Sequence[Any]]) -> list[list[tuple[float, ...]]]:
    """The left edge, width and height of two bars for each row, from its second and third cells."""
    slot, tallest = WIDTH / len(rows), max(share or 0 for row in rows for share in row[1:3])
    width = min(0.4 * slot, 24)
    return [
        [
            tuple(
                round(x, 1)
                for x in (
                    slot * (i + 0.5) + width * (side - 1),
                    width,
                    HEIGHT * (share or 0) / tallest,
                )
            )
            for side, share in enumerate(row[1:3])
        ]
        for i, row in enumerate(rows)
    ]


def loss_line(history: Sequence[Sequence[float]]) -> str:
    """The first fit's loss by round, as SVG points."""
    losses = history[0]
    low, span = min(losses), max(losses) - min(losses) or 1
    step = WIDTH / max(len(losses) - 1, 1)
    return " ".join(
        f"{i * step:.1f},{HEIGHT - 2 - (HEIGHT - 4) * (loss - low) / span:.1f}"
        for i, loss in enumerate(losses)
    )


def correlation_colour(r: float) -> bytes:
    return bytes(round(255 + (full - 255) * abs(r)) for full in (_POSITIVE if r > 0 else _NEGATIVE))


def correlation_image(matrix: Sequence[Sequence[float]]) -> str:
    """A PNG with a pixel for each pair, for a matrix too large to print."""
    from PIL import Image

    pixels = bytes(round(100 * r) + 100 for row in matrix for r in row)
    image, file = Image.frombytes("P", (len(matrix),) * 2, pixels), io.BytesIO()
    image.putpalette(b"".join(correlation_colour(level / 100) for level in range(-100, 101)))
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
