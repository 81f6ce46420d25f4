import numpy as np
import pytest

from fedscreen.crypto import extension
from fedscreen.crypto.randomness import Stream

KEY = bytes(range(32))


@pytest.mark.parametrize("shape", [(128, 1), (128, 300), (512, 70)])
def test_transpose(shape):
    def bits(words):
        return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")

    matrix = Stream(KEY).words(*shape)
    assert np.array_equal(bits(extension.transpose(matrix)), bits(matrix).T)
