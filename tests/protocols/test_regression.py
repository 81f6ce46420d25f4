import numpy as np
import oracle
import pytest
from parties import attempt, normal, screen

from fedscreen.crypto.randomness import Stream
from fedscreen.crypto.ring import N
from fedscreen.errors import InputError
from fedscreen.protocols.vif import regression


def related():
    ours, theirs = normal("a b c"), normal("d e")
    theirs["d"] = theirs["d"] * 0.6 + ours["a"] - 0.5 * ours["b"]
    theirs["e"] += ours["c"] + 0.3 * theirs["d"]
    return ours, theirs


def test_the_loss_falls_to_the_sum_of_the_residuals():
    ours, theirs = related()
    (history,) = screen(ours, theirs, method="regression", max_vif=100).result.loss_history
    assert history[0] == pytest.approx(5)
    assert np.all(np.diff(history) < 1e-7)
    assert history[-1] == pytest.approx(sum(1 / v for v in oracle.vifs(ours | theirs).values()))


def test_ridge_is_in_the_loss_but_not_in_the_rss():
    ours, theirs = related()
    job = screen(ours, theirs, method="regression", ridge=0.2, max_vif=100)
    r, loss = np.corrcoef(list((ours | theirs).values())), 0
    for j, feature in enumerate(job.result.features):
        others, target = np.delete(np.delete(r, j, 0), j, 1), np.delete(r[j], j)
        weights = np.linalg.solve(others + 0.2 * np.eye(4), target)
        rss = 1 - 2 * weights @ target + weights @ others @ weights
        assert feature.vif == pytest.approx(1 / rss, rel=1e-4)
        loss += rss + 0.2 * weights @ weights
    assert job.result.loss_history[0][-1] == pytest.approx(loss)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.thorough_after(1)
def test_dependencies_within_and_across_the_parties(seed):
    z = normal("a b c d e f", seed=seed)
    ours = {"a": z["a"], "b": z["b"], "sum": z["a"] + z["b"], "c": z["c"]}
    theirs = {
        "d": z["d"],
        "mix": z["c"] - 0.3 * z["d"],
        "near": z["a"] + 0.01 * z["e"],
        "f": z["f"],
    }
    job = screen(ours, theirs, method="regression")
    assert job.steps[:2] == ["mix", "sum"]
    assert {n for n, vif in job.values("vif").items() if vif == 1e6} == {
        "a",
        "b",
        "sum",
        "c",
        "d",
        "mix",
    }
    survivors = {name: (ours | theirs)[name] for name in job.values("vif_final")}
    oracle.assert_vifs(job, "vif_final", oracle.vifs(survivors))


def test_not_converging_is_an_error_on_both_sides(monkeypatch):
    monkeypatch.setattr(regression, "max_rounds", lambda columns: 2)
    job = attempt("screen", *related(), method="regression")
    for error in (job.result, job.answered):
        assert isinstance(error, InputError) and "did not converge" in str(error)


def test_text_is_not_assessed():
    job = screen(normal("a"), normal("b") | {"t": ["x", "y"] * 300}, method="regression")
    assert (job["t"].kept, job["t"].vif) == (True, None)
    assert "text" in job["t"].not_assessed


@pytest.mark.parametrize("is_protected", [True, False])
def test_per_row_values_travel_only_as_ciphertexts(is_protected, monkeypatch):
    if not is_protected:
        monkeypatch.setattr(Stream, "ternary", lambda self, *shape: np.zeros(shape))
    messages = screen(*related(), method="regression").transcript.messages()
    start = next(i for i, m in enumerate(messages) if m.get("step") == "prediction lengths")
    pieces = [m for m in messages[start:] if "step" in m]
    long = {m["step"] for m in pieces if np.prod(m["shape"]) > 5 * 5}
    assert long == {"ciphertexts", "reply polynomials"}
    rows = [
        np.frombuffer(m["data"], np.uint64).reshape(2, -1, N)[1, :, :600]
        for m in pieces
        if m["step"] == "ciphertexts"
    ]
    assert oracle.looks_uniform(np.vstack(rows).tobytes()) == is_protected
