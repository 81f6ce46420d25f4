"""More features pass than the VIF step takes: the strongest go in, and no IV is thrown away."""

import numpy as np
import oracle
import pytest
from parties import normal, screen

from fedscreen.protocols.vif import entry


def graded(prefix, count, label):
    """Features that follow the label ever less closely."""
    noise = normal(" ".join(f"{prefix}{i}" for i in range(count)), len(label))
    return {name: x + label * (1.5 - i / count) for i, (name, x) in enumerate(noise.items())}


def assert_the_strongest_went_in(job, columns, names):
    inside = {name: job[name].iv for name in names if job[name].vif}
    outside = [job[name] for name in names if name not in inside]
    assert {(f.reason, f.kept, f.not_assessed) for f in outside} == {("width", False, None)}
    assert min(inside.values()) >= max(f.iv for f in outside)
    oracle.assert_vifs(job, "vif", oracle.vifs({name: columns[name] for name in job.values("vif")}))
    return len(inside)


@pytest.mark.parametrize(("method", "count"), [("sealed", 20), ("open", 20), ("regression", 20)])
@pytest.mark.thorough_after(1)
def test_the_size_guard_takes_the_initiators_strongest(method, count):
    label = np.arange(400) % 2
    ours, theirs = graded("a", 30, label), graded("b", 2, label)
    job = screen(ours | {"y": label}, theirs, label="y", method=method, values="raw")
    assert assert_the_strongest_went_in(job, ours | theirs, ours) == count


@pytest.mark.parametrize("own", [0, 2])
@pytest.mark.thorough
def test_the_strongest_of_a_long_offer_go_in(own, monkeypatch):
    monkeypatch.setattr(entry, "MAX_SEALED_COLUMNS", 24)
    label = np.arange(2000) % 2
    ours, theirs = graded("a", own, 2 * label), dict(sorted(graded("b", 70, label).items()))
    job = screen(ours | {"y": label}, theirs, label="y", max_vif=50, values="raw")
    assert assert_the_strongest_went_in(job, ours | theirs, ours | theirs) == 24
    local = oracle.vifs({name: theirs[name] for name in theirs if job[name].vif})
    oracle.assert_vifs(job, "vif_local", local | oracle.vifs(ours))


def test_text_features_of_one_width_compete_for_its_slots(monkeypatch):
    monkeypatch.setattr(entry, "MAX_SEALED_COLUMNS", 16)
    label = np.arange(4000) % 2
    scores = graded("t", 8, label)
    theirs = {
        name: np.char.mod("L%d", np.digitize(scores[name], [0, 1] if i % 2 else [0, 0.6, 1.2]))
        for i, name in enumerate(["t7", "t6", "t1", "t0", "t3", "t5", "t4", "t2"])
    } | graded("x", 2, label)
    job = screen({"y": label}, theirs, label="y", keep="t7", match="shared", values="raw")
    assert set(job.values("vif")) == {"t7", "t0", "t1", "t2", "x0", "x1"}
    oracle.assert_vifs(job, "vif", oracle.vifs({name: theirs[name] for name in job.values("vif")}))


def test_dummies_count_and_a_kept_feature_goes_in_first(monkeypatch):
    monkeypatch.setattr(entry, "MAX_SEALED_COLUMNS", 10)
    rng = np.random.default_rng(0)
    theirs = {name: rng.choice(list("abcdef"), 600) for name in ("t", "u", "v")}
    job = screen(normal("x"), theirs, keep="v")
    assert (job.values("df"), job.values("reason")) == (
        {"x": 1, "v": 5},
        {"t": "width", "u": "width"},
    )
    job = screen(normal("x"), theirs, keep=["u", "v", "t"], match="shared")
    assert (job["v"].kept, job["v"].not_assessed_code, job["x"].reason) == (True, "width", "width")


def test_a_match_that_is_smaller_than_hoped_still_gives_a_result():
    ids = [f"k{i}" for i in range(900)]
    ours = normal(" ".join(f"x{i}" for i in range(16))) | {"id": ids[:600]}
    job = screen(ours, normal("b") | {"id": ids[300:]})
    assert job.values("reason") == {"x15": "width"} and len(job.values("vif")) == 16
