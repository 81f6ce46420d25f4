"""Forward selection on a matrix that the test deals out, against least squares."""

import numpy as np
import pytest
from dealing import deal_reals, opened, private

from fedscreen.privacy.noise import Noise
from fedscreen.protocols.gain import forward
from fedscreen.protocols.gain.forward import EntryRules, Forward

EXACT = Noise(0, bytes(32))


def problem():
    """Two own columns, a residual, and the participant's: strong, its echo, two weak, and more."""
    a, b, c, d, e, f, g, noise = np.random.default_rng(0).standard_normal((8, 2000))
    own = np.linalg.qr(np.column_stack([np.ones(2000), a]))[0]
    theirs = np.column_stack([b + 0.5 * a, b + 0.5 * a + 0.3 * c, d + 0.5 * b, e, f, g, c])
    theirs = (theirs - theirs.mean(axis=0)) / theirs.std(axis=0) / 2000**0.5
    theirs[:, 5] *= 0.1  # too rare
    residual = 0.9 * b + 0.3 * d + 0.15 * e + 0.3 * g - 0.2 * c + noise
    return own, theirs, residual - own @ (own.T @ residual)


@pytest.mark.parametrize("is_wide", [False, True])
def test_order_statistics_and_coefficients(is_wide, monkeypatch):
    if is_wide:
        monkeypatch.setattr(forward, "_WIDE", 0)
        monkeypatch.setattr(forward, "_TRIPLE_ROUNDS", 4)
    own, theirs, residual = problem()
    rules = EntryRules(
        wanted=np.arange(7) < 6,
        bars=np.full(7, 12.0),
        tie_priority=np.arange(7),
        max_vif=5,
        least_variance=0.05,
        noise_variances=np.zeros(7),
        row_reaches=np.full(7, 0.01),
    )

    def run(session, corner, cross, slope):
        noise = private(session, EXACT, "participant")
        spans, peaks = (private(session, np.ones(count)) for count in cross.shape)
        selector = Forward(session, corner, cross, slope, noise, spans, peaks, 0)
        (sweep,) = selector.select([private(session, rules)])
        scales = private(session, np.isin(np.arange(7), [0, 2]) * 1.0)
        coefficients = selector.coefficients(sweep, private(session, 2), scales)
        changes = selector.own_changes(coefficients, private(session, np.ones(2)))
        return sweep.found and (sweep.found, coefficients, changes)

    products = (deal_reals(theirs.T @ x) for x in (theirs, own, residual))
    found, coefficients, changes = opened(run, *products)
    assert found.order == [0, 2, 3]
    assert np.flatnonzero(found.is_collinear).tolist() == [1]
    assert np.flatnonzero(found.is_too_rare).tolist() == [5]
    fits = [
        np.linalg.lstsq(np.hstack([own, theirs[:, found.order[:n]]]), residual) for n in range(4)
    ]
    added = -np.diff([fit[1][0] for fit in fits])
    assert found.added.tolist() == [float(f"{chi2:.2g}") for chi2 in added]
    assert coefficients[[0, 2]].tolist() == [float(f"{c:.2g}") for c in fits[2][0][2:]]
    assert changes == pytest.approx(-own.T @ theirs @ coefficients, rel=0.05, abs=0.005)
