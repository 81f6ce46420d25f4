"""Matrices too large for memory, which tasks read a block at a time.

A matrix is columns × rows, and is either an array or a `Reader`. Every reader keeps the same two
rules, which are checked here at each read:

1. Any run of columns may be read over any run of rows, in any order and any number of times.
2. What comes back has exactly that shape. It may be a view, so the caller must not write to it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from fedscreen.arrays import Array, Floats
from fedscreen.crypto.ring import N
from fedscreen.store.scratch import fetch_into


@dataclass(frozen=True)
class Reader:
    """Columns that are fetched or computed only when they are read. Index it as an array.

    `read(columns, rows)` gets two slices that are not empty and lie within the shape. It travels
    to the workers, so it must be a module's function, or a `partial` of one.
    """

    shape: tuple[int, int]  # columns, rows
    read: Callable[[slice, slice], Array]

    def __getitem__(self, at: tuple[slice, slice]) -> Array:
        columns = range(self.shape[0])[at[0]]
        rows = range(self.shape[1])[at[1]]
        if columns.step != 1 or rows.step != 1:
            raise ValueError("a matrix is read in runs of columns and of rows")
        if not columns or not rows:
            return np.empty((len(columns), len(rows)))
        values = self.read(as_slice(columns), as_slice(rows))
        if values.shape != (len(columns), len(rows)):
            raise ValueError("a matrix gave a block of the wrong shape")
        return values


Matrix: TypeAlias = Array | Reader


def combined(matrix: Matrix, weights: Floats) -> Reader:
    """Weighted sums of the columns: one for each column of `weights`."""
    return Reader((weights.shape[1], matrix.shape[1]), partial(_read_combined, matrix, weights))


def stacked(parts: Sequence[Matrix]) -> Reader:
    """The columns of all these matrices in turn. They must have the same rows and type of value."""
    (rows,) = {part.shape[1] for part in parts}
    return Reader((sum(part.shape[0] for part in parts), rows), partial(_read_stacked, parts))


def in_files(
    files: Sequence[Path], chunks: Sequence[range], shape: tuple[int, int], dtype: str
) -> Reader:
    """A matrix that tasks have stored: each chunk of blocks in a file, as blocks × columns × N."""
    return Reader(shape, partial(_read_files, files, len(chunks[0]), shape[0], dtype))


def by_block(shape: tuple[int, int], make: Callable[[int], Array]) -> Reader:
    """A matrix of which `make` gives any one block, as columns × N."""
    return Reader(shape, partial(_read_by_block, make))


def end_to_end(files: Sequence[Path], shape: tuple[int, int], dtype: str) -> Reader:
    """The rows of all these files in turn. Each holds a whole matrix of this shape."""
    whole = (shape[0], len(files) * shape[1])
    return Reader(whole, partial(_read_end_to_end, files, shape[1], dtype))


def picked(matrix: Matrix, sources: Sequence[int]) -> Matrix:
    """The columns with these numbers, where -1 stands for a column of zeros."""
    if list(sources) == list(range(matrix.shape[0])):
        return matrix
    return Reader((len(sources), matrix.shape[1]), partial(_read_picked, matrix, sources))


def block_count(rows: int) -> int:
    """The blocks of N rows that hold so many."""
    return -(-rows // N)


def read_blocks(matrix: Matrix, blocks: range, columns: slice = slice(None)) -> Array:
    """Blocks × columns × N, padded with zeros. Block t holds the rows from t·N."""
    values = matrix[columns, blocks.start * N : blocks.stop * N]
    if missing := len(blocks) * N - values.shape[1]:
        values = np.pad(values, ((0, 0), (0, missing)))
    return values.reshape(len(values), len(blocks), N).swapaxes(0, 1)


def split(whole: range, size: int) -> list[range]:
    """Consecutive parts of at most `size`, or of one each if `size` is 0."""
    size = max(size, 1)
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def as_slice(span: range) -> slice:
    """The same run, in the form that gives a view of an array."""
    return slice(span.start, span.stop)


def overlaps(lengths: Iterable[int], wanted: slice) -> Iterable[tuple[int, slice]]:
    """For runs of these lengths laid end to end: each that `wanted` meets, and where within it."""
    start = 0
    for index, length in enumerate(lengths):
        within = slice(max(wanted.start - start, 0), min(wanted.stop - start, length))
        if within.start < within.stop:
            yield index, within
        start += length


def _read_combined(matrix: Matrix, weights: Floats, columns: slice, rows: slice) -> Array:
    return weights[:, columns].T @ matrix[:, rows]


def _read_files(
    files: Sequence[Path], file_blocks: int, width: int, dtype: str, columns: slice, rows: slice
) -> Array:
    blocks = range(rows.start // N, block_count(rows.stop))
    out = np.empty((len(blocks), columns.stop - columns.start, N), dtype)
    done = 0
    while done < len(blocks):
        file, within = divmod(blocks[done], file_blocks)
        # With all their columns, a file's blocks lie together and take one read.
        count = file_blocks - within if out.shape[1] == width else 1
        start = (within * width + columns.start) * N
        fetch_into(files[file], start, out[done : done + count].reshape(-1))
        done += count
    skipped = rows.start % N
    by_column = out.swapaxes(0, 1).reshape(out.shape[1], -1)
    return by_column[:, skipped : skipped + rows.stop - rows.start]


def _read_by_block(make: Callable[[int], Array], columns: slice, rows: slice) -> Array:
    parts = overlaps([N] * block_count(rows.stop), rows)
    return np.hstack([make(block)[columns, within] for block, within in parts])


def _read_end_to_end(
    files: Sequence[Path], file_rows: int, dtype: str, columns: slice, rows: slice
) -> Array:
    out = np.empty((columns.stop - columns.start, rows.stop - rows.start), dtype)
    for index, within in overlaps([file_rows] * len(files), rows):
        start = index * file_rows + within.start - rows.start
        for column, values in enumerate(out, columns.start):
            part = values[start : start + within.stop - within.start]
            fetch_into(files[index], column * file_rows + within.start, part)
    return out


def _read_picked(matrix: Matrix, sources: Sequence[int], columns: slice, rows: slice) -> Array:
    wanted = np.array(sources[columns])
    values: Array = np.pad(matrix[: wanted.max() + 1, rows], ((0, 1), (0, 0)))[wanted]
    return values


def _read_stacked(parts: Sequence[Matrix], columns: slice, rows: slice) -> Array:
    widths = (part.shape[0] for part in parts)
    pieces = [parts[index][within, rows] for index, within in overlaps(widths, columns)]
    return np.concatenate(pieces, casting="no")
