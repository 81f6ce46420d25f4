"""The geometry and colours of the page's charts, which the template draws as SVG."""

import base64
import math
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from fedscreen.results import Bin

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

    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    palette = b"".join(correlation_colour(level / 100) for level in range(-100, 101))
    pixels = b"".join(bytes([0, *(round(100 * r) + 100 for r in row)]) for row in matrix)
    header = struct.pack(">IIBBBBB", len(matrix), len(matrix), 8, 3, 0, 0, 0)
    chunks = (
        (b"IHDR", header),
        (b"PLTE", palette),
        (b"IDAT", zlib.compress(pixels)),
        (b"IEND", b""),
    )
    image = b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*parts) for parts in chunks)
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"
