"""Ways to read a person on WOE. Each works only with its rule off."""

import numpy as np
import pandas as pd
import pytest
import scorecard
from parties import screen
from readings import advantage, assert_advantage, drop_order, let_one_row_decide, show_every_digit
from views import protected


def flags_and_label(rng, rows, count=16):
    """Rare flags, of which row 0 has every other one, and a label under which all of them pass."""
    flags = {f"f{i}": rng.permutation(rows) < rng.integers(40, 101) for i in range(count)}
    for i, flag in enumerate(flags.values()):
        flag[0] = i % 2
    return flags, 0.1 + 0.5 * np.any(list(flags.values()), axis=0)


ON_WOE = {"label": "y", "binning": "quantile", "min_iv": 0}


@protected
@pytest.mark.parametrize("holder", ["both sides", "the initiator"])
@pytest.mark.thorough_after(2)
def test_two_columns_that_differ_in_one_person(holder, is_protected, monkeypatch):
    """Together they add that person as a column, which raises the VIFs of their flags."""
    if not is_protected:
        show_every_digit(monkeypatch)
    readings, truth, rows = [], [], 6000
    for seed in range(3 if is_protected else 2):
        rng = np.random.default_rng(seed)
        (flags, risk), old = flags_and_label(rng, rows), rng.random(rows) < 0.5
        ours = {"y": rng.random(rows) < risk + 0.2 * old, "old": old}
        twin = {"twin": old ^ (np.arange(rows) == 0)}
        job = screen(
            *((ours, flags | twin) if holder == "both sides" else (ours | twin, flags)), **ON_WOE
        )
        assert len(job.steps) == 1
        readings += [job[name].vif / job[name].vif_final for name in flags]
        truth += [flag[0] for flag in flags.values()]
    assert_advantage(readings, truth, is_protected)


@pytest.mark.parametrize(("is_protected", "runs"), [(True, 1), (False, 1), (True, 5), (False, 2)])
@pytest.mark.thorough_after(2)
def test_two_of_the_participants_flags_that_differ_in_one_row(is_protected, runs, monkeypatch):
    if not is_protected:
        show_every_digit(monkeypatch)
    named = 0
    rows = 3000
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        x, flag = (
            0.8 * rng.standard_normal((14, rows)) + 0.6 * rng.standard_normal(rows),
            rng.random(rows) < 0.1,
        )
        person, ours = (
            rng.choice(np.flatnonzero(~flag)),
            {f"x{i}": column for i, column in enumerate(x)},
        )
        label = x.mean(axis=0) + flag + rng.standard_normal(rows) > 1
        job = screen(
            ours | {"y": label}, {"f": flag, "g": flag | (np.arange(rows) == person)}, **ON_WOE
        )
        woes = np.array([scorecard.job_woes(job[name], pd.Series(v)) for name, v in ours.items()])
        unit = (woes.T - woes.mean(axis=1)) / woes.std(axis=1) / rows**0.5
        duals = np.linalg.solve(unit.T @ unit, unit.T).T
        patterns = duals**2 / (1 - (unit * duals).sum(axis=1, keepdims=True))
        rises = [job[name].vif - job[name].vif_final for name in ours]
        named += ((patterns - rises) ** 2).sum(axis=1).argmin() == person
    assert named == (0 if is_protected else runs)


@protected
def test_the_order_of_drops_among_pairs_that_each_differ_in_one_person(is_protected, monkeypatch):
    if not is_protected:
        let_one_row_decide(monkeypatch)
    rng, rows, people = np.random.default_rng(0), 4096, 6
    ours = {f"a{i}": np.arange(rows) >> i + 3 & 1 for i in range(people)}
    ours |= {f"b{i}": ours[f"a{i}"] ^ (np.arange(rows) == i) for i in range(people)}
    flag = (rng.random(rows) < 0.03) & (np.arange(rows) > 512)
    label = rng.random(rows) < 0.05 + 0.4 * flag + 0.04 * sum(ours.values())
    truth = np.arange(people) % 2 == 1
    jobs = [
        screen(ours | {"y": label}, {"flag": np.append(t, flag[people:])}, **ON_WOE)
        for t in (truth, ~truth)
    ]
    first, second = ([drop_order(job, i) for i in range(people)] for job in jobs)
    assert first == second if is_protected else advantage(first + second, [*truth, *~truth]) > 0.5
