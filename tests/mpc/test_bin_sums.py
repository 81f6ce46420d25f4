import numpy as np
import pytest
from parties import protocol
from word_shares import total

from fedscreen.crypto.ring import N
from fedscreen.mpc import (
    bin_sums,
    product,
)
from fedscreen.store.scratch import store


@pytest.mark.parametrize(("rows", "word_bytes"), [(700, 8), (65 * N + 5, 8), (2 * N, 4)])
def test_sums_by_bin_with_weights_an_addend_and_unequal_needs(rows, word_bytes):
    rng = np.random.default_rng(0)
    files = 2 if rows > 2 * N else 35  # over one task's blocks, or over one task's files
    sizes = rng.integers(1, 4, files).tolist()
    needs = rng.integers(1, 4, files).tolist()
    codes = rng.integers(0, 4, (files, rows), np.uint8)
    weights = rng.integers(-16, 17, rows, np.int8)
    x, addend = rng.integers(0, 2, (2, 3, rows))
    fixed = product.FixedPoint(x_bits=44, word_bytes=word_bytes)

    def encryptor(session):
        return bin_sums.ColumnHolder(session, sizes, fixed.reply_bytes).share(x, fixed, "", needs)

    def evaluator(session):
        scratch = session.workers.scratch
        ours = [
            bin_sums.Codes(store(scratch, c), size) for c, size in zip(codes, sizes, strict=True)
        ]
        ours[0] = bin_sums.Codes(ours[0].path, sizes[0], store(scratch, weights))
        end = bin_sums.BinHolder(session, ours, rows, fixed.reply_bytes, "")
        return end.share(3, fixed, (addend << fixed.x_bits).astype(np.uint64), needs)

    expected = [
        (x + addend) @ ((codes[f] == code) * (1 if f else weights)) * (np.arange(3) < needs[f])
        for f in range(files)
        for code in range(sizes[f])
    ]
    assert np.array_equal(
        np.rint(total(protocol(encryptor, evaluator)) / 2**fixed.x_bits), expected
    )
