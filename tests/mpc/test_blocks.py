import pickle

import numpy as np
import pytest

from fedscreen.crypto.ring import N
from fedscreen.mpc import (
    blocks,
)
from fedscreen.protocols.hidden_raw import moments
from fedscreen.protocols.match.row_order import RowOrder
from fedscreen.protocols.matrix import stored
from fedscreen.store.scratch import store

ROWS = 3 * N + 100
VALUES = np.random.default_rng(0).standard_normal((5, ROWS))
CODES = np.random.default_rng(0).integers(0, 4, ROWS, np.uint8)
TABLE = np.arange(6.0).reshape(2, 3) + 1


def in_files(folder):
    chunks = blocks.split(range(4), 3)
    files = [store(folder, blocks.read_blocks(VALUES, chunk)) for chunk in chunks]
    return blocks.in_files(files, chunks, VALUES.shape, "<f8"), VALUES


def stored_columns(folder):
    parts = [(store(folder, CODES), TABLE), (store(folder, VALUES[0]), None)]
    return stored.columns(parts, ROWS), np.vstack([TABLE[:, CODES % 3] * (CODES < 3), VALUES[0]])


def indicators(folder):
    path = store(folder, CODES)
    return stored.indicators([(path, 3), (path, 0)], ROWS), np.array([CODES == 3, CODES == 0])


def zero_padded(folder):
    is_filled = (CODES > 0) & (np.arange(ROWS) // N % 2 == 0)
    order = RowOrder.of(folder, [np.where(is_filled, np.arange(ROWS), -1)])
    expected = VALUES[[3, 0, 0]] * is_filled * [[1], [0], [1]]
    return order.zero_padded(blocks.picked(VALUES[:, is_filled], [3, -1, 0])), expected


def by_block(_):
    return blocks.by_block(
        VALUES.shape, np.split(VALUES, [N, 2 * N, 3 * N], axis=1).__getitem__
    ), VALUES


def end_to_end(folder):
    parts = np.split(VALUES[:, : ROWS // 3 * 3], 3, axis=1)
    files = [store(folder, part) for part in parts]
    return blocks.end_to_end(files, parts[0].shape, "<f8"), np.hstack(parts)


def stacked(_):
    return blocks.stacked([VALUES[:2], VALUES[:0], VALUES[2:]]), VALUES


def combined(_):
    return blocks.combined(VALUES[:2], TABLE), TABLE.T @ VALUES[:2]


def powers(_):
    supports = np.array([4.0, 9.0, 25.0])[:, None]
    expected = np.stack([VALUES[:3] ** 3 * supports**0.5, VALUES[:3] ** 4 * supports], axis=1)
    return moments._powers(VALUES[:3], supports[:, 0], lower=3), expected.reshape(6, -1)


@pytest.mark.parametrize(
    "make",
    [
        in_files,
        by_block,
        stored_columns,
        indicators,
        zero_padded,
        end_to_end,
        stacked,
        combined,
        powers,
    ],
)
def test_any_run_of_columns_can_be_read_over_any_run_of_rows(make, tmp_path):
    reader, expected = make(tmp_path)
    reader = pickle.loads(pickle.dumps(reader))  # as it reaches a worker of a cluster
    assert reader.shape == expected.shape
    for columns in (slice(None), slice(1, 2), slice(1, 4), slice(0, 0)):
        for rows in (
            slice(None),
            slice(5, 9),
            slice(N + 1, 2 * N),
            slice(N - 1, 9 * N),
            slice(3 * N, None),
        ):
            found = reader[columns, rows]
            assert found.shape == expected[columns, rows].shape
            assert np.allclose(found, expected[columns, rows], rtol=1e-12, atol=1e-12)


def test_a_block_of_the_wrong_shape_is_an_error():
    with pytest.raises(ValueError, match="wrong shape"):
        blocks.Reader((2, 9), lambda columns, rows: np.zeros((2, 9)))[:1, :]


def test_a_read_with_gaps_is_an_error():
    with pytest.raises(ValueError, match="in runs"):
        blocks.stacked([VALUES])[::2, :]


def test_words_and_reals_cannot_be_stacked():
    with pytest.raises(TypeError):
        blocks.stacked([VALUES, VALUES.astype(np.uint64)])[:, :]
