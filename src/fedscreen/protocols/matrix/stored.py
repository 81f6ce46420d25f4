"""One party's columns in scratch files, and what it computes from them in the clear."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from fedscreen.arrays import Bools, Floats
from fedscreen.mpc.blocks import Matrix, Reader, as_slice, overlaps, split
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import fetch, fetch_into

_PIECE_VALUES = 1 << 20  # 8 MB for one task
_LEAST_ROWS = 2048  # or a wide piece would be smaller than its products
T = TypeVar("T")

# A file of doubles, which is one column; or a file of byte codes, with a table of columns × codes.
Part = tuple[Path, Floats | None]


def columns(parts: Sequence[Part], rows: int) -> Reader:
    """The columns of these files in turn. A code past its table stands for zero."""
    widths = [1 if table is None else len(table) for _, table in parts]
    padded = [
        (path, None if table is None else np.pad(table, ((0, 0), (0, 1)))) for path, table in parts
    ]
    return Reader((sum(widths), rows), partial(_read_columns, padded, widths))


def indicators(wanted: Sequence[tuple[Path, int]], rows: int, dtype: str = "u1") -> Reader:
    """0/1 columns, each of which says where one file of codes holds one code."""
    return Reader((len(wanted), rows), partial(_read_indicators, wanted, dtype))


def pieces(x: Matrix) -> list[range]:
    """Runs of the matrix's rows, each the right size for one task."""
    width, rows = x.shape
    return split(range(rows), max(_PIECE_VALUES // width, _LEAST_ROWS)) if width else []


def gram(workers: Workers, x: Matrix) -> Floats:
    """XᵀX: columns × columns."""
    return sum(by_piece(workers, x, _gram), np.zeros((x.shape[0], x.shape[0])))


def combination(workers: Workers, x: Matrix, weights: Floats) -> Floats:
    """X·weights: a value for each row."""
    return np.concatenate([np.empty(0), *by_piece(workers, x, partial(np.matmul, weights))])


def leverages(workers: Workers, x: Matrix) -> Floats:
    """Each row's sum of squares, which is its leverage if the columns are orthonormal."""
    return np.concatenate(list(by_piece(workers, x, _row_squares)))


def peaks(workers: Workers, x: Matrix) -> Floats:
    """Each column's largest magnitude."""
    return np.asarray(np.max(list(by_piece(workers, x, _peaks)), axis=0))


def by_piece(workers: Workers, x: Matrix, task: Callable[[Floats], T]) -> Iterator[T]:
    """The task's result on each of the `pieces`."""
    return workers.map(_on_piece, ((task, x, rows) for rows in pieces(x)))


def _on_piece(task: Callable[[Floats], T], x: Matrix, rows: range) -> T:
    return task(x[:, as_slice(rows)])


def _gram(values: Floats) -> Floats:
    return values @ values.T


def _row_squares(values: Floats) -> Floats:
    return np.asarray(np.square(values).sum(axis=0))


def _peaks(values: Floats) -> Floats:
    return np.asarray(np.abs(values).max(axis=1))


def _read_columns(parts: Sequence[Part], widths: list[int], wanted: slice, rows: slice) -> Floats:
    out = np.empty((wanted.stop - wanted.start, rows.stop - rows.start))
    unfilled = out
    for index, within in overlaps(widths, wanted):
        path, table = parts[index]
        width = within.stop - within.start
        if table is None:
            fetch_into(path, rows.start, unfilled[0])
        else:
            codes = fetch(path, np.uint8, rows.start, out.shape[1])
            table[within].take(codes, axis=1, out=unfilled[:width], mode="clip")
        unfilled = unfilled[width:]
    return out


def _read_indicators(
    wanted: Sequence[tuple[Path, int]], dtype: str, columns: slice, rows: slice
) -> Bools:
    paths = {path for path, _ in wanted[columns]}
    codes = {path: fetch(path, dtype, rows.start, rows.stop - rows.start) for path in paths}
    return np.stack([codes[path] == code for path, code in wanted[columns]])
