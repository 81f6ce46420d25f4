import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedscreen.mpc import bit_fields


@given(st.lists(st.integers(1, 8), min_size=1, max_size=70))
def test_fields_lie_side_by_side_and_come_back(widths):
    fields = np.random.default_rng(0).integers(0, 256, (len(widths), 5), np.uint8)
    kept = fields % 2 ** np.array(widths)[:, None]
    words = bit_fields.pack(fields, widths)
    starts = np.cumsum([0, *widths[:-1]]).tolist()
    for row, values in zip(words, kept.T.tolist(), strict=True):
        whole = sum(value << start for value, start in zip(values, starts, strict=True))
        assert row.tobytes() == whole.to_bytes(8 * bit_fields.word_count(widths), "little")
    assert np.array_equal(bit_fields.unpack(words, widths), kept)
