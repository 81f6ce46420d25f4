import numpy as np
import pytest
from dealing import compute, deal, value

from fedscreen.mpc import triple


def test_growing_matrix_across_pieces_of_its_triple(monkeypatch):
    monkeypatch.setattr(triple, "PIECE", 3)
    rng = np.random.default_rng(1)
    v, c = (rng.integers(-(2**40), 2**40, shape).astype(object) for shape in ((4, 8), (8,)))

    def operation(arithmetic, columns, weights):
        matrix, products = triple.GrowingMatrix(arithmetic, 4, 4), []
        for s in range(8):
            matrix.append(columns[:, s])
            products.append(matrix.times(weights[: s + 1]))
        with pytest.raises(ValueError, match="twice"):
            matrix.times(weights)
        return products

    for s, shares in enumerate(zip(*compute(operation, deal(v), deal(c)), strict=True), 1):
        assert value(shares) == v[:, :s].dot(c[:s]).tolist()
