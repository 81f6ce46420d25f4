"""A party's columns for the collinearity step, after the support and leverage guards."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.jobs.steps.profile import Levels, Numbers, Preparation, Profile, encode_without
from fedscreen.model.arrays import Floats, Ints
from fedscreen.mpc.product import Combined, Matrix
from fedscreen.protocols.elimination import ranges
from fedscreen.stats import encoding
from fedscreen.workers.pool import Workers
from fedscreen.workers.scratch import fetch, fetch_into

_TASK_CELLS = 1 << 23
_READ_CELLS = 1 << 20


@dataclass(frozen=True)
class Stored:
    """Columns in scratch. A text feature is stored as codes, with a table of its dummies."""

    parts: list[tuple[range, Path, Floats | None]]
    shape: tuple[int, int]

    def __getitem__(self, at: tuple[slice, slice]) -> Floats:
        wanted, rows = range(self.shape[0])[at[0]], range(self.shape[1])[at[1]]
        out = np.empty((len(wanted), len(rows)))
        for span, path, dummies in self.parts:
            first, last = max(span.start, wanted.start), min(span.stop, wanted.stop)
            if first >= last:
                continue
            if dummies is None:
                fetch_into(path, rows.start, out[first - wanted.start])
            else:
                codes = fetch(path, np.uint8, rows.start, len(rows))
                table = dummies[first - span.start : last - span.start]
                table.take(codes, axis=1, out=out[first - wanted.start : last - wanted.start])
        return out


@dataclass(frozen=True)
class FeatureMatrix:
    matrix: Stored
    gram: Floats
    widths: list[int]  # 0 for a feature that fails the support guard
    blanked: list[int]  # positions among the matched rows that the leverage guard made missing


def build(
    profiles: Sequence[Profile], supports: Sequence[int], preparation: Preparation, workers: Workers
) -> FeatureMatrix:
    """`supports` are the least that each feature needs."""
    encoded = [profile.encoded for profile in profiles]
    outliers = [row for part in encoded if isinstance(part, Numbers) for row in part.outliers]
    blanked: list[int] = []
    while True:
        widths = [part.width(least) for part, least in zip(encoded, supports, strict=True)]
        parts = [
            (span, part.path, part.dummies(least) if isinstance(part, Levels) else None)
            for span, part, least in zip(ranges(widths), encoded, supports, strict=True)
            if span
        ]
        matrix = Stored(parts, (sum(widths), preparation.matched.count))
        gram, longest_row = _gram(matrix, workers)
        extreme = (
            [] if preparation.trim_outliers else _with_leverage(matrix, gram, longest_row, workers)
        )
        if not extreme:
            return FeatureMatrix(matrix, gram, widths, outliers + blanked)
        blanked += extreme
        encoded = list(
            workers.map(encode_without, ((p.column, preparation, blanked) for p in profiles))
        )


def _gram(matrix: Matrix, workers: Workers) -> tuple[Floats, float]:
    """The correlations, and the greatest squared length of a row."""
    gram, longest = np.zeros((matrix.shape[0],) * 2), 0.0
    for part, length in workers.map(_partial_gram, ((matrix, rows) for rows in _tasks(matrix))):
        gram += part
        longest = max(longest, length)
    return gram, longest


def _with_leverage(matrix: Stored, gram: Floats, longest_row: float, workers: Workers) -> list[int]:
    whiten, is_finished = encoding.whitening(gram)
    if not is_finished:
        whiten = encoding.second_whitening(_gram(Combined(matrix, whiten.T), workers)[0]) @ whiten
    greatest_stretch = np.max(np.sum(whiten**2, axis=1), initial=0)
    if longest_row * greatest_stretch + 1 / matrix.shape[1] <= encoding.MAX_LEVERAGE:
        return []  # no row can pass, so the second reading is saved
    found = workers.map(_partial_leverage, ((matrix, whiten, rows) for rows in _tasks(matrix)))
    return [int(row) for rows in found for row in rows]


def _tasks(matrix: Matrix) -> list[range]:
    return _pieces(range(matrix.shape[1] if matrix.shape[0] else 0), matrix, _TASK_CELLS)


def _pieces(rows: range, matrix: Matrix, cells: int) -> list[range]:
    step = max(cells // max(matrix.shape[0], 1), 2048)
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def _partial_gram(matrix: Matrix, rows: range) -> tuple[Floats, float]:
    gram, longest = np.zeros((matrix.shape[0],) * 2), 0.0
    for piece in _pieces(rows, matrix, _READ_CELLS):
        block = matrix[:, piece.start : piece.stop]
        gram += block @ block.T
        longest = max(longest, float(np.einsum("ij,ij->j", block, block).max()))
    return gram, longest


def _partial_leverage(matrix: Stored, whiten: Floats, rows: range) -> Ints:
    high = [
        encoding.has_leverage(matrix[:, piece.start : piece.stop], whiten, matrix.shape[1])
        for piece in _pieces(rows, matrix, _READ_CELLS)
    ]
    return rows.start + np.flatnonzero(np.concatenate(high))
