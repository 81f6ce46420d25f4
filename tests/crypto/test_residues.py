import numpy as np
import pytest
from dealing import integers
from hypothesis import given

from fedscreen.crypto import residues
from fedscreen.crypto.residues import MODULI, M


@given(integers(123))
def test_residues_round_trip(values):
    assert residues.split(values).T.tolist() == [[v % m for m in MODULI] for v in values]
    assert residues.join(residues.split(values)).tolist() == [v % M for v in values]


@pytest.mark.parametrize("bits", [0, 1, 27, 32, 34, 54, 64, 100])
def test_shifting_residues_is_shifting_the_number(bits):
    edges = [0, 1, 2**32, 2**64 - 1, 2**90, M // 2, M - 2**95, M - 2**90, M - 2, M - 1]
    values = np.array([*edges, *residues.join(residues.uniform(600))], object)
    found = residues.join(residues.shifted(residues.split(values), bits))
    assert found.tolist() == (values >> bits).tolist()
