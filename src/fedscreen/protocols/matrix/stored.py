"""Columns in scratch, as the matrices that the encrypted product reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.arrays import Bools, Floats
from fedscreen.mpc.product import Matrix
from fedscreen.protocols.vif.method import ranges
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import fetch, fetch_into

_PIECE_VALUES = 1 << 20


@dataclass(frozen=True)
class Stored:
    """Columns that are read from their files a piece at a time."""

    parts: list[tuple[range, Path, Floats | None]]
    shape: tuple[int, int]

    @classmethod
    def of(cls, parts: Sequence[tuple[Path, Floats | None]], rows: int) -> "Stored":
        """Each file is one column, or holds codes and comes with a table of columns × codes."""
        spans = ranges(1 if table is None else len(table) for _, table in parts)
        padded = [
            (span, path, None if table is None else np.pad(table, ((0, 0), (0, 1))))
            for span, (path, table) in zip(spans, parts, strict=True)
        ]
        return cls(padded, (sum(map(len, spans)), rows))

    def __getitem__(self, at: tuple[slice, slice]) -> Floats:
        wanted, rows = range(self.shape[0])[at[0]], range(self.shape[1])[at[1]]
        out = np.empty((len(wanted), len(rows)))
        for span, path, table in self.parts:
            first, last = max(span.start, wanted.start), min(span.stop, wanted.stop)
            if first >= last:
                continue
            if table is None:
                fetch_into(path, rows.start, out[first - wanted.start])
            else:
                codes = fetch(path, np.uint8, rows.start, len(rows))
                part = out[first - wanted.start : last - wanted.start]
                table[first - span.start : last - span.start].take(codes, 1, part, mode="clip")
        return out


@dataclass(frozen=True)
class Indicators:
    """0/1 columns, each of which says where a file of codes holds one code."""

    cells: Sequence[tuple[Path, int]]
    rows: int
    dtype: str = "u1"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells), self.rows

    def __getitem__(self, at: tuple[slice, slice]) -> Bools:
        cells, rows = self.cells[at[0]], range(self.rows)[at[1]]
        codes = {path: fetch(path, self.dtype, rows.start, len(rows)) for path in dict(cells)}
        return np.stack([codes[path] == code for path, code in cells])


def pieces(x: Matrix) -> list[range]:
    """Of its rows, for a task each."""
    rows, size = range(x.shape[1]), max(_PIECE_VALUES // x.shape[0], 1)
    return [rows[start : start + size] for start in rows[::size]]


def gram(workers: Workers, x: Matrix) -> Floats:
    """XᵀX of our own columns, in the clear."""
    return sum(workers.map(_gram, ((x, rows) for rows in pieces(x))), np.zeros((x.shape[0],) * 2))


def combination(workers: Workers, x: Matrix, weights: Floats) -> Floats:
    """X·weights of our own columns, in the clear."""
    parts = workers.map(_combination, ((x, weights, rows) for rows in pieces(x)))
    return np.concatenate([np.empty(0), *parts])


def leverages(workers: Workers, x: Matrix) -> Floats:
    """Of orthonormal columns."""
    return np.concatenate(list(workers.map(_leverages, ((x, rows) for rows in pieces(x)))))


def peaks(workers: Workers, x: Matrix) -> Floats:
    """Each column's largest magnitude."""
    return np.asarray(np.max(list(workers.map(_peaks, ((x, rows) for rows in pieces(x)))), axis=0))


def _peaks(x: Matrix, rows: range) -> Floats:
    return np.asarray(np.abs(x[:, rows.start : rows.stop]).max(axis=1))


def _gram(x: Matrix, rows: range) -> Floats:
    values: Floats = x[:, rows.start : rows.stop]
    return values @ values.T


def _combination(x: Matrix, weights: Floats, rows: range) -> Floats:
    return np.asarray(weights @ x[:, rows.start : rows.stop])


def _leverages(x: Matrix, rows: range) -> Floats:
    return np.asarray(np.square(x[:, rows.start : rows.stop]).sum(axis=0))
