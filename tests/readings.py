"""How much a party's readings say of single people, and ways to switch off what hides them."""

import numpy as np

from fedscreen.privacy import digits
from fedscreen.protocols.vif import lone_rows, sealed


def show_every_digit(monkeypatch):
    monkeypatch.setattr(digits, "MOST_DIGITS", 7)
    monkeypatch.setattr(digits, "allowed", lambda support, rows: 7)
    monkeypatch.setattr(digits, "ceiling", lambda rows: 999_999)
    monkeypatch.setattr(sealed, "_VIF_ERROR", 1)
    monkeypatch.setattr(digits, "edges", lambda support, trusted_vif: [1e9, 1e9])
    let_one_row_decide(monkeypatch)


def let_one_row_decide(monkeypatch):
    monkeypatch.setattr(lone_rows.LoneRows, "update_bounds", lambda self, live: {})
    monkeypatch.setattr(lone_rows.LoneRows, "nearly_dependent", lambda self: [])


def advantage(readings, truth):
    """The most by which a threshold on the readings picks set flags more often than clear ones."""
    readings, truth = np.array(readings, float), np.array(truth, bool)
    return max(
        abs((readings[truth] > edge).mean() - (readings[~truth] > edge).mean()) for edge in readings
    )


def assert_advantage(readings, truth, is_protected):
    """With few readings the bound would allow no difference at all. Use `assert_alike` for that."""
    assert len(readings) >= 24, "too few readings to measure an advantage"
    found = advantage(readings, truth)
    assert found <= 0.15 if is_protected else found > 0.5


def assert_alike(readings, truth, is_protected):
    """Under the rule everybody's reading is the same, and without it the readings tell."""
    assert len(set(readings)) == 1 if is_protected else advantage(readings, truth) > 0.5


def drop_order(job, i):
    return [int(name[1:]) for name in job.steps].index(i)
